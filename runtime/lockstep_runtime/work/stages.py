"""The stages in order: the engine works on each until its check is met."""

from functools import partial

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import FinishedStage
from lockstep_runtime.ledger.parking import Parked
from lockstep_runtime.record import Finding
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.work import prompts
from lockstep_runtime.work.checks import Checker
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.engines.engine import Engine, Task
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.prompts import summary_in
from lockstep_runtime.work.proof import Miss, Prover
from lockstep_runtime.work.tools import Toolbox

SECOND_CHANCES = 2
WARN_AT_TURNS_LEFT = 3
WARN_AT_SECONDS_LEFT = 90


def run_stages(
    approval: Approval, subject: str, engine: Engine, toolbox: Toolbox, checker: Checker, meter: Meter
) -> None:
    plan, state, workspace = checker.plan, checker.state, checker.workspace

    def second_chance(miss: Miss, misses: int) -> str:
        # With no time left for another check, this is running out, and no verdict on the change.
        if meter.deadline.left() < checker.prover.reserve_seconds():
            minutes = meter.deadline.minutes
            raise Ended("timed-out", f"too little of the {minutes:g} minutes is left to check again")
        if misses > SECOND_CHANCES:
            raise Ended("failed", miss.reason)
        return prompts.MISSED.format(
            evidence=toolbox.screen.result(f"{miss.reason}\n\n{miss.output}", "check")
        )

    # A resumed run keeps its model, in every stage that does not name its own.
    remaining = plan.stages[len(state.finished) :]
    usual_model = plan.model if remaining[0].model else state.model
    for stage in remaining:
        state.stage, state.idle_turns, state.actions = stage.name, 0, []
        task = Task(
            stage.name,
            state.model if approval.parked and stage is remaining[0] else stage.model or usual_model,
            prompts.system(plan),
            subject,
            partial(prompts.task, plan, stage, approval, state, workspace),
            toolbox.definitions(stage),
            partial(toolbox.dispatch, stage),
            partial(_advice, meter, checker.prover),
        )
        state.closing, misses = engine.work(task), 0
        while miss := checker.check_workspace(stage):
            state.failure, misses = miss.output, misses + 1
            state.closing = engine.go_on(second_chance(miss, misses))
        if stage is remaining[-1] and summary_in(state.closing) is None:
            state.note(Finding(f"{plan.strategy}.unstructured", "info", where=stage.name))
        change = workspace.git.change_between(workspace.base_tree, state.tree)
        state.finished.append(FinishedStage(stage.name, summary_in(state.closing) or state.closing, change))
        state.stage_start, state.failure = state.tree, ""


def _advice(meter: Meter, prover: Prover) -> str | None:
    """To finish, so that a run that is nearly done does not run out instead."""
    if 0 < meter.turns_left <= WARN_AT_TURNS_LEFT:
        return f"Turns left: {meter.turns_left}. Your closing message takes one."
    if meter.deadline.left() < prover.reserve_seconds() + WARN_AT_SECONDS_LEFT:
        return "Time is nearly up, and the checks need some of it. Finish now."
    return None


def restore(parked: Parked, checker: Checker) -> None:
    """Lay the parked work on the base. Its stages are checked again: the ledger holds no proof."""
    state, workspace = checker.state, checker.workspace
    for stage, done in zip(checker.plan.stages, parked.pause.finished, strict=False):
        state.stage = stage.name
        state.look(workspace.git.tree_with(workspace.base_tree, done.change))
        if miss := checker.check(stage):
            raise Refused(f"the parked run's stage {stage.name} no longer meets its check: {miss.reason}")
        state.finished.append(done)
        state.stage_start = state.tree
    workspace.restore(parked.change)
    state.look(workspace.snapshot())
