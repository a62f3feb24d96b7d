"""The stages in order: the engine works on each until its check is met."""

from dataclasses import dataclass, field
from functools import partial

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import FinishedStage
from lockstep_runtime.ledger.parking import Parked
from lockstep_runtime.plan import Stage
from lockstep_runtime.record import RAN_OUT, Finding
from lockstep_runtime.text.cutting import named
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.work import closing, prompts
from lockstep_runtime.work.checks import Checker
from lockstep_runtime.work.context import Briefing
from lockstep_runtime.work.ending import Ended
from lockstep_runtime.work.engines.engine import Engine, Task
from lockstep_runtime.work.model.meter import Meter
from lockstep_runtime.work.proof import Miss, Prover, doubts
from lockstep_runtime.work.state import State
from lockstep_runtime.work.strays import strays
from lockstep_runtime.work.tools import Toolbox

SECOND_CHANCES = 2
WARN_AT_TURNS_LEFT = 3
WARN_AT_SECONDS_LEFT = 90


def run_stages(
    approval: Approval, briefing: Briefing, engine: Engine, toolbox: Toolbox, checker: Checker, meter: Meter
) -> None:
    plan, state, workspace = checker.plan, checker.state, checker.workspace
    dialogue = _Dialogue(engine, toolbox, checker, state)
    # A resumed run keeps its model, in every stage that does not name its own.
    remaining = plan.stages[len(state.finished) :]
    usual_model = plan.model if remaining[0].model else state.model
    for stage in remaining:
        state.stage, state.idle_turns, state.actions, state.account = stage.name, 0, [], ""
        task = Task(
            stage.name,
            state.model if approval.parked and stage is remaining[0] else stage.model or usual_model,
            prompts.system(plan),
            briefing.subject,
            partial(prompts.task, plan, stage, approval, state, workspace),
            toolbox.definitions(stage),
            partial(toolbox.dispatch, stage),
            partial(_advice, meter, checker.prover),
            images=briefing.images,
        )
        try:
            dialogue.until_met(stage, task)
        except Ended as ended:
            if ended.status not in RAN_OUT or not _is_proven_anyway(checker, dialogue.missed):
                raise
            state.note(Finding("run.ran_out", where=stage.name, text=ended.reason))
            break
        _finish(stage, checker)
    if left := dialogue.stray_files():
        checker.prover.doubt(doubts.strays(left))
        state.note(Finding("change.stray_files", count=len(left), text=named(left)))


@dataclass
class _Dialogue:
    """What the runtime says to the engine between its answers."""

    engine: Engine
    toolbox: Toolbox
    checker: Checker
    state: State
    missed: str | None = None  # the tree that missed this stage's check last
    _told_of: set[str] = field(default_factory=set)

    def until_met(self, stage: Stage, task: Task) -> None:
        self.missed, misses = None, 0
        last = self._heard(self.engine.work(task))
        self.checker.look()
        if (untold := set(self.stray_files()) - self._told_of) and stage.write not in ("none", "tests"):
            self._told_of |= untold
            last = self._heard(
                self.engine.go_on(prompts.STRAYS.format(files=self._shown(named(sorted(untold)))))
            )
            self.checker.look()
        while miss := self.checker.check(stage):
            self.state.failure, self.missed, misses = miss.output, self.state.tree, misses + 1
            last = self._heard(self.engine.go_on(self._second_chance(stage, miss, misses)))
            self.checker.look()
        if stage is self.checker.plan.stages[-1] and not closing.is_structured(last):
            self.state.note(Finding(f"{self.checker.plan.strategy}.unstructured", "info", where=stage.name))

    def stray_files(self) -> list[str]:
        plan, workspace = self.checker.plan, self.checker.workspace
        change = workspace.git.change_between(workspace.base_tree, self.state.tree)
        ran = [each for each in self.state.actions if each.startswith("run ")] if plan.runs_tests else []
        return strays(plan.project, workspace, change, [*ran, *self._told_of])

    def _heard(self, reply: str) -> str:
        self.state.account = closing.amended(self.state.account, reply)
        return reply

    def _second_chance(self, stage: Stage, miss: Miss, misses: int) -> str:
        # With no time left for another check, this is running out, and no verdict on the change.
        if self.checker.prover.seconds_before_check() < 0:
            minutes = self.checker.plan.limits.minutes
            raise Ended("timed-out", f"too little of the {minutes:g} minutes is left to check again")
        if misses > SECOND_CHANCES:
            raise Ended("failed", miss.reason)
        may_be_right = (
            stage.until in ("tests-fail", "tests-mended")
            or self.state.tree == self.checker.workspace.base_tree
        )
        way_out = prompts.OR_CONCLUDE if may_be_right and "conclude" in stage.tools else ""
        return prompts.MISSED.format(evidence=self._shown(f"{miss.reason}\n\n{miss.output}")) + way_out

    def _shown(self, text: str) -> str:
        return self.toolbox.screen.result(text, "check")


def _finish(stage: Stage, checker: Checker) -> None:
    state, workspace = checker.state, checker.workspace
    change = workspace.git.change_between(workspace.base_tree, state.tree)
    state.finished.append(FinishedStage(stage.name, state.account, change))
    state.stage_start, state.failure = state.tree, ""


def _is_proven_anyway(checker: Checker, missed: str | None) -> bool:
    """Checks need no model. Those of this stage and all later ones run on the files as they are."""
    state, prover = checker.state, checker.prover
    left = checker.plan.stages[len(state.finished) :]
    if not checker.plan.runs_tests or any(stage.until == "tests-fail" for stage in left):
        return False
    try:
        checker.look()
        if state.tree in (missed, checker.workspace.base_tree):
            return False
        for stage in left:
            if miss := checker.check(stage):
                state.failure = miss.output
                return False
            state.stage_start = state.tree
    except Ended:
        return False
    if prover.proof().level == "none":
        return False
    # Only a check can say that a stage was done, and only of one that the model worked on.
    prover.doubt(
        doubts.unfinished([each.name for each in left if each is not left[0] or each.until == "answer"])
    )
    _finish(left[0], checker)
    state.stage = left[-1].name
    return True


def _advice(meter: Meter, prover: Prover) -> str | None:
    """To finish, so that a run that is nearly done does not run out instead."""
    if 0 < meter.turns_left <= WARN_AT_TURNS_LEFT:
        return f"Turns left: {meter.turns_left}. Your closing message takes one."
    if meter.state.budget.is_nearly_spent:
        return "The budget is nearly spent: the money may last for a few more turns. Finish now."
    if prover.seconds_before_check() < WARN_AT_SECONDS_LEFT:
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
