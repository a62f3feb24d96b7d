"""Decide whether a stage is done, from the workspace's real diff and not from what the model claims."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from lockstep_runtime import projects
from lockstep_runtime.git.merge import Merge
from lockstep_runtime.git.repository import Git
from lockstep_runtime.handoff import Change
from lockstep_runtime.plan import Plan, Stage
from lockstep_runtime.proof.problems import CheckFailure, Doubt
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.proof.stage_check import KEEP_TESTS
from lockstep_runtime.record import Finding
from lockstep_runtime.rules.conflicts import conflict_problems
from lockstep_runtime.rules.paths import (
    PLAIN_MODES,
    change_problems,
    is_test_side,
    patch_problems,
    size_problems,
)
from lockstep_runtime.rules.secrets import MASK, mask_problem
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.work import oversize
from lockstep_runtime.work.state import Announce, State
from lockstep_runtime.workspace.checkout import Workspace

NAMED_PROBLEMS = 5


@dataclass(frozen=True)
class Checker:
    """Checks a stage's diff against the rules, and its `until` goal against the proof."""

    plan: Plan
    workspace: Workspace
    prover: Prover
    state: State
    revises: bool
    announce: Announce
    checkpoint: Callable[[], None] = lambda: None
    log: Callable[[str, str, str, bool], None] = lambda *_: None
    # For a run that starts from a merge: the conflicts that a tree leaves unresolved.
    unresolved: Callable[[str], list[str]] = lambda tree: []

    def for_merge(self, source: Git, merge: Merge) -> "Checker":
        """Return a checker that also refuses conflict markers. `source` holds the merged commits."""
        return replace(self, unresolved=partial(conflict_problems, source, merge, self.workspace.git))

    def snapshot(self) -> None:
        """Snapshot the workspace and save a checkpoint.

        Call this before a check, because an engine may change files without using lockstep's tools.
        """
        self.state.trees.record(self.workspace.snapshot())
        self.checkpoint()

    def format(self) -> str:
        """Snapshot the workspace, and run `format` on the files that the current stage has changed.

        Return what the model should know about it, or "" if there is nothing to tell.
        """
        self.snapshot()
        if not any(project.format for project in self.plan.all_projects):
            return ""
        git = self.workspace.git
        tree = self.state.trees.current
        whole = git.change_between(self.workspace.base_tree, tree)
        if too_large(self.plan, self.workspace, tree, whole):
            return ""
        # An earlier stage's files were formatted then, and this stage may not be allowed to change them.
        own = {file.path for file in git.change_between(self.state.stages.start_tree, tree)}
        paths = [file.path for file in whole if file.path in own and file.mode in PLAIN_MODES]
        formatted = self.prover.formatter.format(tree, paths, projects.formatters_for(self.plan, paths))
        notes = list(formatted.problems)
        for problem in notes:
            self.state.findings.note(Finding("format.failed", "warning", where="format", text=problem[:300]))
        if formatted.tree == tree:
            return "\n".join(notes)
        if patch_problems(self.plan, git, self.workspace.base_tree, formatted.tree):
            text = "Formatting would make the patch larger than `limits.patch-kb`, so it was left out."
            self.state.findings.note(Finding("format.too_large", "warning", where="format", text=text))
            return "\n".join(notes)
        names = join_names(file.path for file in self.workspace.revert(formatted.tree))
        self.snapshot()
        self.announce(f"formatted: {names}")
        return "\n".join([*notes, f"The formatter changed {names}. Read a file again before you edit it."])

    def early_check_failure(self, stage: Stage) -> CheckFailure | None:
        """Return how the projects' `checks` fail now, if no later stage could correct this stage's tests.

        This is only advice, because a test of code that does not exist yet may rightly fail a type checker.
        """
        later = self.plan.stages[self.plan.stages.index(stage) + 1 :]
        are_frozen = all(each.write in KEEP_TESTS for each in later) and not self.plan.is_final(stage)
        if not (self.plan.has_checks and stage.goal.writes_reproducer and are_frozen):
            return None
        if diff_problems(self.plan, stage, self.workspace, self.state):
            return None
        return self.prover.try_checks(self.state.trees.current)

    def check(self, stage: Stage) -> CheckFailure | None:
        """Return why `stage` is not done, or None if it is. The result is also announced and logged."""
        self.announce(f"checking: {stage.until}")
        failure = self._failure(stage)
        if failure:
            self.announce(f"not met: {failure.reason}", failure.code)
        else:
            self.announce(f"met: {stage.until}")
        self.log(
            "check",
            stage.until,
            f"{failure.reason}\n\n{failure.output}".strip() if failure else "met",
            bool(failure),
        )
        return failure

    def preview_check(self) -> str:
        """Tell the model what the current stage's check would say, or return "" if that costs too much.

        The test runs are cached, so the real check does not repeat them.
        """
        stage = self.plan.stages[len(self.state.stages.finished)]
        prover = self.prover
        if (
            stage.repeat > 1
            or not prover.suite.known(self.state.trees.current)
            or prover.seconds_before_check() < 0
        ):
            return ""
        mark = prover.mark()
        try:
            failure = self._failure(stage, preview=True)
            doubts = prover.current_doubts()
            failing = prover.failing_checks
        finally:
            prover.rewind(mark)
        if failure:
            # The test results that follow this preview do not show what a linter said.
            output = f"\n\n{failure.output}" if failure.code == "check-command-fails" else ""
            return f"The stage's check would not pass: {failure.reason}.{output}"
        verdict = " ".join(["The stage's check would pass.", *failing])
        return f"{verdict} The proof would be weak:\n{describe_doubts(doubts)}" if doubts else verdict

    def _failure(self, stage: Stage, preview: bool = False) -> CheckFailure | None:
        state = self.state
        if problems := diff_problems(self.plan, stage, self.workspace, state):
            reason = "; ".join(problems[:NAMED_PROBLEMS])
            change = self.workspace.git.change_between(self.workspace.base_tree, state.trees.current)
            is_too_large = too_large(self.plan, self.workspace, state.trees.current, change)
            advice = "Undo what this stage may not change."
            return CheckFailure(
                reason, advice, code="change-too-large" if is_too_large else "change-not-allowed"
            )
        if stage.goal.runs_tests and (conflicts := self.unresolved(state.trees.current)):
            return CheckFailure("; ".join(conflicts[:NAMED_PROBLEMS]), code="conflict-unresolved")
        if state.trees.current == self.workspace.base_tree and stage.change == "optional":
            return None
        if state.trees.current == self.workspace.base_tree and self._change_is_due(stage):
            return CheckFailure("no file was changed, and this stage needs a change", code="no-change")
        return self.prover.check(stage, state.stages.start_tree, state.trees.current, preview=preview)

    def _change_is_due(self, stage: Stage) -> bool:
        """Return whether the workspace must differ from the base by the end of `stage`."""
        if self.prover.merge_parents:  # the provisional merge may happen to be the right one
            return False
        writing = [each for each in self.plan.stages if each.write != "none" and each.change == "required"]
        if stage not in writing or (self.revises and stage.goal.writes_reproducer):
            return False
        return stage.goal.runs_tests or stage == writing[-1]


def describe_doubts(doubts: Iterable[Doubt]) -> str:
    """Return a list for the model of each doubt and what would remove it."""
    return "\n".join(f"- {doubt.text} {doubt.remedy}".rstrip() for doubt in doubts)


def diff_problems(plan: Plan, stage: Stage, workspace: Workspace, state: State) -> list[str]:
    """Return a message for each rule that the stage's changes break, such as a protected path."""
    own = workspace.git.change_between(state.stages.start_tree, state.trees.current)
    whole = workspace.git.change_between(workspace.base_tree, state.trees.current)
    excess = too_large(plan, workspace, state.trees.current, whole)
    problems = [oversize.explain_size(workspace, whole), *excess] if excess else []
    problems += change_problems(plan, (stage.write,), own)
    problems += _late_test_edits(plan, stage, own) + _written_masks(
        workspace.git, state.stages.start_tree, own
    )
    problems += workspace.problems(own)
    return list(dict.fromkeys(filter(None, [*problems, workspace.unstorable])))


def too_large(plan: Plan, workspace: Workspace, tree: str, change: Change) -> list[str]:
    """Return a message for each size limit exceeded by `change`, the whole diff from the base to `tree`."""
    return size_problems(plan, change) or patch_problems(plan, workspace.git, workspace.base_tree, tree)


def _late_test_edits(plan: Plan, stage: Stage, change: Change) -> list[str]:
    """Return a message for each test file that a `write: any` stage edited after the test stage.

    A stage that can reconfigure the test runner must not also change the tests.
    """
    earlier = plan.stages[: plan.stages.index(stage)]
    if stage.write != "any" or not any(each.goal.writes_reproducer for each in earlier):
        return []
    edited = (file.path for file in change if is_test_side(plan.project, file.path))
    return [f"{path} is a test file, and the test stage is over" for path in edited]


def _written_masks(git: Git, start: str, change: Change) -> list[str]:
    """Return a message for each file into which the model wrote a redacted secret's placeholder."""
    masked = [file for file in change if MASK.search(file.content.decode(errors="replace"))]
    before = git.blobs(f"{start}:{file.path}" for file in masked)
    problems = (
        mask_problem(file.path, old or b"", file.content) for file, old in zip(masked, before, strict=True)
    )
    return list(filter(None, problems))
