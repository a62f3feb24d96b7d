"""Replay a past commit through the plan, to learn whether lockstep would have proposed it."""

from contextlib import nullcontext
from dataclasses import dataclass

from msgspec.structs import replace

from lockstep.backtest import hints
from lockstep.backtest.cases import Case
from lockstep.backtest.history import Fix, is_merged
from lockstep.backtest.jobs import BacktestContext, admitted_case, job_on
from lockstep.backtest.playback import Playback, Script, script_for
from lockstep.backtest.real_tests import (
    RedGreenResults,
    SkipCommit,
    SuiteRunner,
    Unrunnable,
    newly_passing,
    red_to_green,
)
from lockstep.backtest.sides import is_code
from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import LockstepError, Refused
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.work.job import work
from lockstep_runtime.work.observer import Observer
from lockstep_runtime.work.state import Progress
from lockstep_runtime.workspace.carried_caches import CarriedCaches
from lockstep_runtime.workspace.checkout import Workspace

_TICKET = Ticket(None, "A past fix", "")
_NO_DAILY_LIMIT = 1e9  # a replay spends nothing


@dataclass
class _ReplayObserver(Observer):
    """Shows a replay's progress, and judges its result while the workspace still exists."""

    setting: BacktestContext
    fix: Fix
    job: Job
    script: Script
    case: Case | None = None  # the result, if the run got as far as having a workspace

    def on_progress(self, progress: Progress) -> None:
        self.setting.show(progress)

    def on_finish(self, handoff: HandOff, workspace: Workspace, prover: Prover) -> None:
        case = admitted_case(self.fix, self.job, handoff)
        suite_runner = SuiteRunner(self.setting, workspace, prover.suite)
        was_red = case.status == "succeeded" and any(each.check == "red" for each in handoff.proof.receipts)
        if not (was_red or handoff.stage is None or case.status in ("halted", "timed-out")):
            case = _with_own_tests(case, suite_runner, self.fix, self.script)
        self.case = case


def replay(carried: CarriedCaches, setting: BacktestContext, fix: Fix) -> Case:
    """Run the work job with the real commit in place of the model, and return the result."""
    assert fix.parent
    plan = replace(setting.plan, limits=replace(setting.plan.limits, daily_usd=_NO_DAILY_LIMIT))
    job = job_on(setting.git, plan, fix.parent, _TICKET)
    script = script_for(plan, fix.sides, setting.git.files(fix.parent))
    observer = _ReplayObserver(setting, fix, job, script)
    handoff = work(
        job,
        observer,
        no_sandbox=setting.no_sandbox,
        opener=lambda engine_context: nullcontext(Playback(script, engine_context)),
        carried=carried,
    )
    case = observer.case or admitted_case(fix, job, handoff)
    return replace(case, left_out=tuple(map(str, script.left_out.values())))


def _with_own_tests(case: Case, suite_runner: SuiteRunner, fix: Fix, script: Script) -> Case:
    """Refine a result by running the commit's own tests, which may skip the commit or add a hint."""
    try:
        turn = red_to_green(suite_runner, fix, may_set_up=is_merged(suite_runner.setting.git, fix.commit))
        refusals = [] if case.status == "succeeded" else _relevant_refusals(suite_runner, fix, script, turn)
    except SkipCommit as why:
        return Case(fix.commit, fix.subject, "skipped", reason=str(why), code=why.code)
    except (LockstepError, Ended) as error:
        if case.status == "succeeded":
            return case
        output = error.output if isinstance(error, Unrunnable) else ""
        return replace(case, reason=str(error), code=error.code, output=output or case.output)
    if refusals:
        named = "; ".join(map(str, refusals[:3]))
        reason = f"the fix needs a file that no stage may write: {named}. Without it, {case.reason}"
        return replace(case, reason=reason, code=refusals[0].code)
    base = suite_runner.run((), "on the parent")
    if case.status != "succeeded" and set(newly_passing(turn.red, turn.green)) <= set(base.ids("failed")):
        return replace(case, mend=hints.FAILED_ALREADY)
    return replace(case, mend=hints.NEW_SETUP) if turn.needs_own_setup else case


def _relevant_refusals(
    suite_runner: SuiteRunner, fix: Fix, script: Script, turn: RedGreenResults
) -> list[Refused]:
    """Return why files were left out, likeliest cause first, if leaving them out affected the tests."""
    if not script.left_out:
        return []
    tests = {file.path for file in fix.sides.tests}
    allowed = suite_runner.run([*script.changes.values()][-1], "on what the stages may write")
    if not tests & script.left_out.keys() and not newly_passing(allowed, turn.green):
        return []
    paths = sorted(
        script.left_out, key=lambda path: (path not in tests, path.startswith("."), not is_code(path))
    )
    return [script.left_out[path] for path in paths]
