"""Backtest commits one after the other, until all are done or something stops the backtest."""

import signal
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from lockstep.backtest import hints
from lockstep.backtest.cases import Case
from lockstep.backtest.history import Fix, skip_reason
from lockstep.backtest.real_tests import SkipCommit, Unrunnable
from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.job.signals import interrupt_once
from lockstep_runtime.plan import Plan

INTERRUPTED = "a person interrupted the backtest"


class Stop(Exception):
    """Ends the backtest after `case`, because no further commit can be tried."""

    def __init__(self, reason: str, case: Case) -> None:
        super().__init__(reason)
        self.case = case


def try_each(
    fixes: Sequence[Fix],
    plan: Plan,
    attempt: Callable[[Fix], Case],
    before: Callable[[int, Fix], None],
    after: Callable[[Case], None],
) -> tuple[list[Case], str | None]:
    """Call `attempt` on each commit. Return the results, and the reason for stopping early, if any."""
    cases: list[Case] = []
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    try:
        with interrupt_once(
            INTERRUPTED, *(each for each in stops if signal.getsignal(each) != signal.SIG_IGN)
        ):
            for number, fix in enumerate(fixes, 1):
                before(number, fix)
                started = time.monotonic()
                stopped = None
                try:
                    case = try_commit(fix, plan, attempt)
                except Stop as stop:
                    case, stopped = stop.case, str(stop)
                cases.append(replace(case, seconds=round(time.monotonic() - started, 1)))
                after(case)
                if stopped or case.status == "halted":
                    return cases, stopped or case.reason
    except KeyboardInterrupt as interrupt:
        return cases, str(interrupt)
    return cases, None


def try_commit(fix: Fix, plan: Plan, attempt: Callable[[Fix], Case]) -> Case:
    """Try one commit, turn expected errors into a result, and add a hint if the spec caused the failure."""
    try:
        if why := skip_reason(fix, plan):
            raise SkipCommit(why, code="commit-not-a-fix")
        case = attempt(fix)
    except SkipCommit as no_fix:
        return Case(fix.commit, fix.subject, "skipped", reason=str(no_fix), code=no_fix.code)
    except Ended as ended:
        case = Case(fix.commit, fix.subject, ended.status, reason=ended.reason, code=ended.code)
    except LockstepError as error:
        output = error.output if isinstance(error, Unrunnable) else ""
        case = Case(fix.commit, fix.subject, "errored", reason=str(error), code=error.code, output=output)
        if isinstance(error, Refused):
            case = replace(case, status="blocked")
    # A live model's own failure is not the spec's fault, unless a limit cut it short.
    caused_by_spec = case.resolved is None or case.status in ("exhausted", "over-budget", "timed-out")
    if caused_by_spec and case.status not in ("succeeded", "halted", "skipped") and not case.mend:
        # When the base's suite cannot run, its output follows the first line of the reason.
        output = case.output or case.reason.partition("\n")[2]
        return replace(case, mend=hints.for_miss(case.code, output))
    return case
