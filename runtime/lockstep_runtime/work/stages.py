"""One engine in one workspace: it works on a stage until the check is met."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import Change, FinishedStage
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
from lockstep_runtime.work.person import Person
from lockstep_runtime.work.proof import Miss, Prover, doubts
from lockstep_runtime.work.state import State
from lockstep_runtime.work.strays import strays
from lockstep_runtime.work.tools import Toolbox

SECOND_CHANCES = 2
WARN_AT_TURNS_LEFT = 3
WARN_AT_SECONDS_LEFT = 90


@dataclass(eq=False)
class Worker:
    approval: Approval
    briefing: Briefing
    engine: Engine
    toolbox: Toolbox
    checker: Checker
    meter: Meter
    person: Person
    model: str  # for a stage that names none
    ran_out: bool = False  # and the files met every check that was left
    heard: int = 0  # of the person's interjections
    _missed: str | None = None  # the tree that missed this stage's check last
    _told_of: set[str] = field(default_factory=set)
    _reopen: Callable[[str], None] = lambda wish: None  # takes the last stage up again

    @property
    def state(self) -> State:
        return self.checker.state

    def do(self, stage: Stage) -> None:
        state, plan = self.state, self.checker.plan
        # A resumed run keeps its model.
        is_resumed = self.approval.parked and len(state.finished) == len(self.approval.parked.pause.finished)
        state.stage, state.idle_turns, state.actions, state.account = stage.name, 0, [], ""
        task = Task(
            stage.name,
            state.model if is_resumed else stage.model or self.model,
            prompts.system(plan, self.person.is_present),
            self.briefing.subject,
            lambda: self._instructions(stage),
            self.toolbox.definitions(stage),
            lambda name, given: self.toolbox.dispatch(stage, name, given),
            self._advice,
            stage.effort or plan.effort,
            self.briefing.images,
            lambda: self._instructions(stage, is_new=False),
            lambda: self.toolbox.recall(stage),
        )
        rewind, start, done = self.checker.prover.mark(), state.stage_start, len(state.finished)

        def reopen(wish: str) -> None:
            rewind()
            state.stage, state.stage_start, state.idle_turns = stage.name, start, 0
            del state.finished[done:]
            self._settle(stage, task, lambda: self.engine.go_on(prompts.REVIEWED.format(words=wish)))

        self._reopen = reopen
        self._settle(stage, task, lambda: self.engine.work(task))

    def close(self) -> None:
        """After the last stage."""
        state, workspace, screen = self.state, self.checker.workspace, self.toolbox.screen
        while self.person.is_present and state.tree != workspace.base_tree:
            patch = workspace.git.run("diff-tree", "-p", workspace.base_tree, state.tree).decode(
                errors="replace"
            )
            proof = self.checker.prover.proof()
            told = "\n".join([state.account, "", f"Proof: {proof.level}", *proof.doubts])
            if (wish := self.person.review(*map(screen.secrets.redact, (told, patch)))) is None:
                break
            screen.log("person", "review", wish)
            self._reopen(screen.secrets.redact(wish))
        if left := self.stray_files():
            self.checker.prover.doubt(doubts.strays(left))
            state.note(Finding("change.stray_files", count=len(left), text=named(left)))

    def _settle(self, stage: Stage, task: Task, begin: Callable[[], str]) -> None:
        self._missed, self.ran_out = None, False
        try:
            self._until_met(stage, task, begin)
        except Ended as ended:
            if ended.status not in RAN_OUT or not _is_proven_anyway(self.checker, self._missed):
                raise
            self.state.note(
                Finding(
                    "run.ran_out",
                    where=self.state.where if self.state.candidate else stage.name,
                    text=ended.reason,
                )
            )
            self.ran_out = True
        else:
            _finish(stage, self.checker)

    def _until_met(self, stage: Stage, task: Task, begin: Callable[[], str]) -> None:
        last, misses = self._heard(begin()), 0
        if (untold := set(self.stray_files()) - self._told_of) and stage.write not in ("none", "tests"):
            self._told_of |= untold
            files = self._shown(named(sorted(untold)))
            last = self._heard(self.engine.go_on(prompts.STRAYS.format(files=files)))
        while miss := self.checker.check(stage):
            self.state.failure, self._missed, misses = miss.output, self.state.tree, misses + 1
            last = self._heard(self._again(task, self._second_chance(stage, miss, misses), miss))
        if stage is self.checker.plan.stages[-1] and not closing.is_structured(last):
            self.state.note(Finding(f"{self.checker.plan.strategy}.unstructured", "info", where=stage.name))

    def _again(self, task: Task, message: str, miss: Miss) -> str:
        state, stronger = self.state, self.checker.plan.escalate
        if stronger is None or stronger == state.model:
            return self.engine.go_on(message)
        text = f"{state.model} gave way to {stronger}: {miss.reason}"
        state.note(Finding("model.escalated", "info", where=state.where, text=text[:300]))
        self.model, state.account = stronger, ""

        def told() -> str:
            return f"{task.instructions()}\n\n{prompts.ESCALATED}{message}"

        return self.engine.work(replace(task, model=stronger, instructions=told, sequel=told))

    def _instructions(self, stage: Stage, is_new: bool = True) -> str:
        checker = self.checker
        standing = checker.prover.standing() if is_new or self.state.tested != self.state.stage_start else ""
        suite = standing and self.toolbox.screen.result(standing, "tests")
        told = prompts.task(checker.plan, stage, self.approval, self.state, checker.workspace, suite, is_new)
        words = self.toolbox.screen.secrets.redact("\n".join(self.person.said()[: self.heard]))
        earlier = prompts.EARLIER.format(words=words) if is_new and words else ""
        return "\n\n".join(filter(None, [told, earlier, self._interjected()]))

    def _advice(self) -> str | None:
        sharers = self.checker.plan.candidates if self.state.candidate else 1
        warning = _warning(self.meter, self.checker.prover, sharers)
        return "\n\n".join(filter(None, [self._interjected(), warning])) or None

    def _interjected(self) -> str:
        new = self.person.said()[self.heard :]
        self.heard += len(new)
        if not new:
            return ""
        self.toolbox.screen.log("person", "", words := "\n".join(new))
        return prompts.INTERJECTED.format(words=self.toolbox.screen.secrets.redact(words))

    def stray_files(self) -> list[str]:
        plan, workspace = self.checker.plan, self.checker.workspace
        change = workspace.git.change_between(workspace.base_tree, self.state.tree)
        ran = [each for each in self.state.actions if each.startswith("run ")] if plan.runs_tests else []
        return strays(plan.project, workspace, change, [*ran, *self._told_of])

    def _heard(self, reply: str) -> str:
        self.state.account = closing.amended(self.state.account, reply)
        self.checker.look()
        return self._heard(self.engine.go_on(words)) if (words := self._interjected()) else reply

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


def _warning(meter: Meter, prover: Prover, sharers: int) -> str | None:
    """To finish, so that a run that is nearly done does not run out instead."""
    if 0 < meter.turns_left <= WARN_AT_TURNS_LEFT * sharers:
        return f"Turns left: {max(meter.turns_left // sharers, 1)}. Your closing message takes one."
    if meter.state.budget.is_nearly_spent:
        return "The budget is nearly spent: the money may last for a few more turns. Finish now."
    if prover.seconds_before_check() < WARN_AT_SECONDS_LEFT:
        return "Time is nearly up, and the checks need some of it. Finish now."
    return None


def restore(finished: Sequence[FinishedStage], change: Change, checker: Checker) -> None:
    """Lay work from elsewhere on the base. Its stages are checked again, since no proof comes with it."""
    state, workspace = checker.state, checker.workspace
    for stage, done in zip(checker.plan.stages, finished, strict=False):
        state.stage = stage.name
        state.look(workspace.git.tree_with(workspace.base_tree, done.change))
        if miss := checker.check(stage):
            raise Refused(f"the finished stage {stage.name} no longer meets its check: {miss.reason}")
        state.finished.append(done)
        state.stage_start = state.tree
    workspace.restore(change)
    state.look(workspace.snapshot())
