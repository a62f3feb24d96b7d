"""The commits, one after the other, for as long as nothing says stop."""

import signal
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from lockstep.local.backtest import mends
from lockstep.local.backtest.cases import Case
from lockstep.local.backtest.history import Fix, why_unfit
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.job.signals import interrupting
from lockstep_runtime.plan import Project

INTERRUPTED = "a person interrupted the backtest"


class Stop(Exception):
    """No further commit can be tried."""


def try_each(
    fixes: Sequence[Fix],
    project: Project,
    attempt: Callable[[Fix], Case],
    before: Callable[[int, Fix], None],
    after: Callable[[Case], None],
) -> tuple[list[Case], str | None]:
    """The cases, and why the rest were not tried."""
    cases: list[Case] = []
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    try:
        with interrupting(INTERRUPTED, *(each for each in stops if signal.getsignal(each) != signal.SIG_IGN)):
            for number, fix in enumerate(fixes, 1):
                before(number, fix)
                cases.append(case := _timed(fix, project, attempt))
                after(case)
                if case.status == "halted":
                    return cases, case.reason
    except (KeyboardInterrupt, Stop) as stop:
        return cases, str(stop)
    return cases, None


def _timed(fix: Fix, project: Project, attempt: Callable[[Fix], Case]) -> Case:
    if why := why_unfit(fix, project):
        return Case(fix.commit, fix.subject, "skipped", reason=why)
    started = time.monotonic()
    try:
        case = attempt(fix)
    except LockstepError as error:
        case = Case(fix.commit, fix.subject, "errored", reason=str(error))
    if case.status not in ("succeeded", "skipped", "halted") and not case.mend:
        case = replace(case, mend=mends.for_miss(case.reason, case.output))
    return replace(case, seconds=round(time.monotonic() - started, 1))
