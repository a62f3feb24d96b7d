"""Run a stage: the engine works in a workspace until the stage's check passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lockstep_runtime import answers
from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import Change, FinishedStage
from lockstep_runtime.plan import Stage
from lockstep_runtime.proof import doubts
from lockstep_runtime.proof.problems import CheckFailure, Doubt
from lockstep_runtime.proof.prover import ProofMark, Prover
from lockstep_runtime.record import RAN_OUT, Finding
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.work import closing_message, merging, prompts
from lockstep_runtime.work.checks import Checker, describe_doubts
from lockstep_runtime.work.context.briefing import Briefing
from lockstep_runtime.work.engines.engine import Engine, Task
from lockstep_runtime.work.meter import Meter
from lockstep_runtime.work.person import Person
from lockstep_runtime.work.state import State
from lockstep_runtime.work.strays import find_stray_files
from lockstep_runtime.work.tools.toolbox import Toolbox

SECOND_CHANCES = 2
# Endings that a person or the model chose. They hold even while a passing change is being corrected.
DELIBERATE = ("halted", "parked", "concluded")
WARN_AT_TURNS_LEFT = 3
WARN_AT_SECONDS_LEFT = 90


@dataclass(eq=False)
class Worker:
    """Runs stages with one engine in one workspace. Each candidate has its own worker."""

    approval: Approval
    briefing: Briefing
    engine: Engine
    toolbox: Toolbox
    checker: Checker
    meter: Meter
    person: Person
    model: str  # for a stage that names none
    ran_out: bool = False  # a limit was reached, but the files passed every remaining check
    delivered_messages: int = 0  # how many of the person's messages the model has been given
    merge_failure: CheckFailure | None = None  # why git's own merge does not finish the current stage
    _failed_tree: str | None = None  # the last tree that failed this stage's check
    _formatting: str = ""  # what the formatter did after the engine's last reply
    _reported_strays: set[str] = field(default_factory=set)
    _told: set[Doubt] = field(default_factory=set)  # the doubts that the model has had a chance to remove
    _reopen: Callable[[str], None] = lambda wish: None  # resumes the last stage after a review

    @property
    def state(self) -> State:
        return self.checker.state

    def finish_without_model(self, stage: Stage) -> bool:
        """Finish `stage` and return True if the run starts from a merge that already passes its check."""
        merge = self.approval.merge
        state = self.state
        plan = self.checker.plan
        # Only the first stage that runs the tests is about the merge. Any other has a purpose of its own.
        if merge is None or stage is not next(each for each in plan.stages if each.goal.runs_tests):
            return False
        state.stages.begin(stage.name)
        unchecked = self.checker.prover.mark()
        self.merge_failure = merging.describe_conflicts(merge) or self.checker.check(stage)
        if self.merge_failure:
            state.stages.record_failure(self.merge_failure.output)
            return False
        if plan.answer and stage is plan.stages[-1]:  # only the model can give an answer
            self.checker.prover.rewind(unchecked)
            return False
        _finish(stage, self.checker)
        return True

    def do(self, stage: Stage) -> None:
        """Run `stage` until its check passes. Raise `Ended` if it cannot be finished."""
        state = self.state
        plan = self.checker.plan
        # A resumed run keeps its model.
        parked = self.approval.parked
        is_resumed = parked and len(state.stages.finished) == len(parked.pause.finished)
        state.stages.begin(stage.name)
        state.trees.reset_idle_turns()
        state.history.begin_stage()
        task = Task(
            stage.name,
            state.models.current if is_resumed else stage.model or self.model,
            prompts.system(plan, self.person.is_present),
            self.briefing.subject,
            self.toolbox.definitions(stage),
            _WorkerHost(self, stage),
            stage.effort or plan.effort,
            self.briefing.images,
        )
        mark = self.checker.prover.mark()
        start = state.stages.start_tree
        done = len(state.stages.finished)

        def reopen(wish: str) -> None:
            self.checker.prover.rewind(mark)
            state.stages.reopen(stage.name, start, done)
            state.trees.reset_idle_turns()
            self._complete_stage(
                stage, task, lambda: self.engine.continue_stage(prompts.REVIEWED.format(words=wish))
            )

        self._reopen = reopen
        self._complete_stage(stage, task, lambda: self.engine.work(task))

    def close(self) -> None:
        """After the last stage, let a watching person review the change, and report any stray files."""
        state = self.state
        workspace = self.checker.workspace
        screen = self.toolbox.screen
        while self.person.is_present and state.trees.current != workspace.base_tree:
            patch = workspace.git.run("diff-tree", "-p", workspace.base_tree, state.trees.current).decode(
                errors="replace"
            )
            proof = self.checker.prover.proof()
            summary = "\n".join([state.stages.summary, "", f"Proof: {proof.level}", *proof.doubts])
            if (request := self.person.review(*map(screen.secrets.redact, (summary, patch)))) is None:
                break
            screen.log("person", "review", request)
            self._reopen(screen.secrets.redact(request))
        if stray_paths := self.stray_files():
            self.checker.prover.add_doubts(doubts.stray_files(stray_paths))
            state.findings.note(
                Finding("change.stray_files", count=len(stray_paths), text=join_names(stray_paths))
            )
        self.checker.prover.finish()

    def _complete_stage(self, stage: Stage, task: Task, begin: Callable[[], str]) -> None:
        """Finish the stage. If the run reaches a limit, accept files that pass the remaining checks."""
        # Some conflicts leave no markers, so git's own result must not pass just because a limit is reached.
        self._failed_tree = self.state.stages.start_tree if self.merge_failure else None
        self.ran_out = False
        try:
            self._until_met(stage, task, begin)
        except Ended as ended:
            if ended.status not in RAN_OUT or not _is_proven_anyway(self.checker, self._failed_tree):
                raise
            self.state.findings.note(
                Finding(
                    "run.ran_out",
                    where=self.state.where if self.state.candidate else stage.name,
                    text=ended.reason,
                )
            )
            self.ran_out = True
        else:
            _finish(stage, self.checker)
        self.merge_failure = None

    def _until_met(self, stage: Stage, task: Task, begin: Callable[[], str]) -> None:
        """Call `begin`, then send the engine each failed check until the check passes."""
        reply = self._handle_reply(begin())
        failures = 0
        unreported = set(self.stray_files()) - self._reported_strays
        if unreported and stage.write not in ("none", "tests"):
            self._reported_strays |= unreported
            files = self._shown(join_names(sorted(unreported)))
            reply = self._handle_reply(self._continue(prompts.STRAYS.format(files=files)))
        if early := self.checker.early_check_failure(stage):
            evidence = self._shown(f"{early.reason}\n\n{early.output}")
            reply = self._handle_reply(self._continue(prompts.EARLY.format(evidence=evidence)))
        unchecked = self.checker.prover.mark()
        while failure := self.checker.check(stage):
            tree = self.state.trees.current
            self.state.stages.record_failure(failure.output)
            self._failed_tree = tree
            failures += 1
            message = self._retry_prompt(stage, failure, failures)
            reply = self._handle_reply(self._again(stage, task, message, failure))
        self._offer_correction(stage, unchecked)
        if stage is self.checker.plan.stages[-1] and not closing_message.is_structured(reply):
            self.state.findings.note(
                Finding(f"{self.checker.plan.strategy}.unstructured", "info", where=stage.name)
            )

    def _offer_correction(self, stage: Stage, unchecked: ProofMark) -> None:
        """Tell the model once what would remove the doubts about its change, and let it try.

        The check has passed, so nothing is lost by trying: if the model reaches a limit, or its correction
        fails the check or only adds doubts, the stage ends with the change as it was. `unchecked` marks the
        start of the checks.
        """
        checker = self.checker
        prover = checker.prover
        state = self.state
        correctable = [each for each in prover.current_doubts() if each.remedy and each not in self._told]
        if not correctable:
            return
        self._told.update(correctable)
        checked = prover.mark()
        codes = {each.code for each in prover.current_doubts()}
        tree = state.trees.current
        summary = state.stages.summary
        answer = state.stages.answer
        try:
            if self.meter.turns_left <= 0 or prover.seconds_before_check() <= 0:
                return
            checker.announce(f"the proof would be weak: {join_names(each.code for each in correctable)}")
            prover.rewind(unchecked)  # the model's test runs have to see the stage as unfinished
            state.trees.reset_idle_turns()
            message = prompts.WEAK.format(doubts=self._shown(describe_doubts(correctable)))
            self._handle_reply(self._continue(message))
            if state.trees.current == tree:
                prover.rewind(checked)
                return
            failure = checker.check(stage)
            codes_now = {each.code for each in prover.current_doubts()}
            if failure:
                reason = failure.reason
            elif codes_now > codes:
                reason = f"it removed no doubt, and added {join_names(sorted(codes_now - codes))}"
            else:
                return
        except Ended as ended:
            if ended.status in DELIBERATE:
                raise
            reason = ended.reason
        checker.workspace.revert(tree)
        state.trees.record(tree)
        state.stages.record_summary(summary)
        state.stages.record_answer(answer)
        prover.rewind(checked)
        state.findings.note(Finding("proof.correction_dropped", "info", where=stage.name, text=reason[:300]))

    def _again(self, stage: Stage, task: Task, message: str, failure: CheckFailure) -> str:
        """Send `message` to the engine and return its reply, escalating to a stronger model if planned."""
        state = self.state
        stronger = self.checker.plan.escalate
        if stronger is None or stronger == state.models.current:
            return self._continue(message)
        text = f"{state.models.current} gave way to {stronger}: {failure.reason}"
        state.findings.note(Finding("model.escalated", "info", where=state.where, text=text[:300]))
        self.model = stronger
        state.stages.record_summary("")
        return self.engine.work(replace(task, model=stronger, host=_EscalatedHost(self, stage, message)))

    def instructions(self, stage: Stage, is_new: bool = True) -> str:
        """Return the prompt for `stage`. `is_new` says that the conversation saw no earlier stage."""
        checker = self.checker
        standing = (
            checker.prover.describe_test_results()
            if is_new or self.state.history.tested_tree != self.state.stages.start_tree
            else ""
        )
        suite = standing and self.toolbox.screen.result(standing, "tests")
        instructions = prompts.task(
            checker.plan, stage, self.approval, self.state, checker.workspace, suite, is_new
        )
        if failure := self.merge_failure:
            evidence = self._shown(f"{failure.reason}\n\n{failure.output}")
            instructions += f"\n\n{prompts.MERGED.format(evidence=evidence)}"
        words = self.toolbox.screen.secrets.redact(
            "\n".join(self.person.messages()[: self.delivered_messages])
        )
        earlier = prompts.EARLIER.format(words=words) if is_new and words else ""
        return "\n\n".join(filter(None, [instructions, earlier, self._take_new_messages()]))

    def advice(self) -> str | None:
        """Return the person's new messages and any warning about limits, for the model's next turn."""
        sharers = self.checker.plan.candidates if self.state.candidate else 1
        warning = _warning(self.meter, self.checker.prover, sharers)
        return "\n\n".join(filter(None, [self._take_new_messages(), warning])) or None

    def _take_new_messages(self) -> str:
        """Return the person's unread messages as a prompt, and mark them as read."""
        new = self.person.messages()[self.delivered_messages :]
        self.delivered_messages += len(new)
        if not new:
            return ""
        words = "\n".join(new)
        self.toolbox.screen.log("person", "", words)
        return prompts.INTERJECTED.format(words=self.toolbox.screen.secrets.redact(words))

    def stray_files(self) -> list[str]:
        """Return the paths of new files that look like scratch work."""
        plan = self.checker.plan
        workspace = self.checker.workspace
        merge = self.approval.merge
        start = merge.tree if merge else workspace.base_tree
        change = workspace.git.change_between(start, self.state.trees.current)
        ran = (
            [each for each in self.state.history.actions if each.startswith("run ")]
            if plan.runs_tests
            else []
        )
        return find_stray_files(plan, workspace, change, [*ran, *self._reported_strays])

    def _handle_reply(self, reply: str) -> str:
        """Record the engine's reply, pass on any new messages from the person, and return the last reply."""
        reply = self._record_reply(reply)
        self._formatting = self.checker.format()
        if words := self._take_new_messages():
            return self._handle_reply(self._continue(words))
        return reply

    def _record_reply(self, reply: str) -> str:
        """Record the reply's summary and answer. Send a wrong answer back, and return the last reply."""
        plan = self.checker.plan
        log = self.state.stages
        earlier = log.summary
        log.record_summary(closing_message.update_summary(earlier, reply))
        if not plan.answer or log.current != plan.stages[-1].name:
            return reply
        failures = 0
        given = closing_message.fields_of(reply)
        while problems := list(answers.problems({"summary": "text", **plan.answer}, given)):
            failures += 1
            reason = f"the answer is not valid: {'; '.join(problems)}"
            if failures > SECOND_CHANCES:
                raise Ended("failed", reason, code="answer-invalid")
            self.checker.announce(reason, code="answer-invalid")
            reply = self.engine.continue_stage(prompts.WRONG_ANSWER.format(problems="\n".join(problems)))
            given = closing_message.fields_of(reply)
            if given.get("summary"):
                log.record_summary(closing_message.update_summary(earlier, reply))
        log.record_answer({name: given[name] for name in plan.answer})
        return reply

    def _continue(self, message: str) -> str:
        """Send `message` to the engine, with what the formatter has done since its last reply."""
        formatting = self._formatting and self._shown(self._formatting)
        return self.engine.continue_stage("\n\n".join(filter(None, [formatting, message])))

    def _retry_prompt(self, stage: Stage, failure: CheckFailure, failures: int) -> str:
        """Return the prompt that reports a failed check. Raise `Ended` if no retry is possible."""
        # With no time left for another check, the run has timed out. The change has not failed.
        if self.checker.prover.seconds_before_check() < 0:
            minutes = self.checker.plan.limits.minutes
            raise Ended(
                "timed-out",
                f"too little of the {minutes:g} minutes is left to check again",
                code="deadline-reached",
            )
        if failures > SECOND_CHANCES:
            raise Ended("failed", failure.reason, code=failure.code)
        may_be_right = (
            stage.goal.may_find_nothing or self.state.trees.current == self.checker.workspace.base_tree
        )
        way_out = prompts.OR_CONCLUDE if may_be_right and "conclude" in stage.tools else ""
        return (
            prompts.NOT_DONE.format(evidence=self._shown(f"{failure.reason}\n\n{failure.output}")) + way_out
        )

    def _shown(self, text: str) -> str:
        return self.toolbox.screen.result(text, "check")


@dataclass(frozen=True)
class _WorkerHost:
    """The `StageHost` through which an engine reaches its worker during one stage."""

    worker: Worker
    stage: Stage

    def instructions(self) -> str:
        return self.worker.instructions(self.stage)

    def follow_up_instructions(self) -> str:
        return self.worker.instructions(self.stage, is_new=False)

    def recall(self) -> str:
        return self.worker.toolbox.recall(self.stage)

    def call_tool(self, name: str, arguments: object) -> tuple[str, bool]:
        return self.worker.toolbox.dispatch(self.stage, name, arguments)

    def advice(self) -> str | None:
        return self.worker.advice()


@dataclass(frozen=True)
class _EscalatedHost(_WorkerHost):
    """The host for a stronger model that takes over a stage. Its instructions end with the failed check."""

    retry_prompt: str

    def instructions(self) -> str:
        return f"{super().instructions()}\n\n{prompts.ESCALATED}{self.retry_prompt}"

    def follow_up_instructions(self) -> str:
        return self.instructions()


def _finish(stage: Stage, checker: Checker) -> None:
    """Record `stage` as finished, and start the next stage from the current tree."""
    state = checker.state
    workspace = checker.workspace
    change = workspace.git.change_between(workspace.base_tree, state.trees.current)
    state.stages.finish(stage.name, change, state.trees.current)


def _is_proven_anyway(checker: Checker, failed_tree: str | None) -> bool:
    """Return whether the files pass the checks of this stage and all later stages as they are.

    Checks need no model, so they can run after a limit is reached. If they pass, this stage is recorded as
    finished.
    """
    state = checker.state
    prover = checker.prover
    remaining = checker.plan.stages[len(state.stages.finished) :]
    if not checker.plan.runs_tests or any(stage.goal.writes_reproducer for stage in remaining):
        return False
    if checker.plan.answer and not state.stages.answer:
        return False  # whatever reads a successful run's answer relies on its fields
    try:
        checker.format()
        if state.trees.current in (failed_tree, checker.workspace.base_tree):
            return False
        for stage in remaining:
            if failure := checker.check(stage):
                state.stages.record_failure(failure.output)
                return False
            state.stages.start_from(state.trees.current)
    except Ended:
        return False
    if prover.proof().level == "none":
        return False
    # A stage counts as finished only if the model worked on it and a check can confirm its goal.
    prover.add_doubts(
        doubts.unfinished(
            [each.name for each in remaining if each is not remaining[0] or not each.goal.runs_tests]
        )
    )
    _finish(remaining[0], checker)
    state.stages.move_to(remaining[-1].name)
    return True


def _warning(meter: Meter, prover: Prover, sharers: int) -> str | None:
    """Return a warning to finish if turns, money or time are low, so that a nearly done run completes."""
    if 0 < meter.turns_left <= WARN_AT_TURNS_LEFT * sharers:
        return f"Turns left: {max(meter.turns_left // sharers, 1)}. Your closing message takes one."
    if meter.state.budget.is_nearly_spent:
        return "The budget is nearly spent: the money may last for a few more turns. Finish now."
    if prover.seconds_before_check() < WARN_AT_SECONDS_LEFT:
        return "Time is nearly up, and the checks need some of it. Finish now."
    return None


def restore(finished: Sequence[FinishedStage], change: Change, checker: Checker) -> None:
    """Apply the work of a parked run or another candidate to the base.

    Its finished stages are checked again, because no proof comes with it.
    """
    state = checker.state
    workspace = checker.workspace
    for stage, done in zip(checker.plan.stages, finished, strict=False):
        state.stages.move_to(stage.name)
        state.trees.record(workspace.git.tree_with(workspace.base_tree, done.change))
        if failure := checker.check(stage):
            raise Refused(
                f"the finished stage {stage.name} no longer meets its check: {failure.reason}",
                code="parked-run-outdated",
            )
        state.stages.add_finished(done, state.trees.current)
    workspace.restore(change)
    state.trees.record(workspace.snapshot())
