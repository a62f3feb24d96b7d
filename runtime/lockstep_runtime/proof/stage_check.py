"""One check of one stage: the runs that its goal can ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import median

from lockstep_runtime import projects
from lockstep_runtime.plan import Plan, Stage
from lockstep_runtime.projects import Command
from lockstep_runtime.proof import (
    base_failures,
    doubts,
    edit_analysis,
    old_tests,
    project_checks,
    red_green,
    repeats,
    scores,
)
from lockstep_runtime.proof.conditions import CONDITIONS
from lockstep_runtime.proof.green_tree import GreenTree
from lockstep_runtime.proof.merge_parents import MergeParents
from lockstep_runtime.proof.problems import CheckFailure, Doubt
from lockstep_runtime.proof.proof_runner import ProofRunner
from lockstep_runtime.proof.red_green import Reproduction
from lockstep_runtime.proof.red_green_checker import RedGreenChecker
from lockstep_runtime.proof.verdicts import ProofState
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.workspace.checkout import Workspace

# After a test stage, a stage with one of these `write` values must leave the tests as they are.
KEEP_TESTS = ("none", "source", "any")


@dataclass
class Established:
    """Everything that the prover has learnt from its checks, apart from the receipts.

    A mark holds a shallow copy, so assign a new value to a field and never change the old value in place.
    """

    state: ProofState | None = None
    proven: ProofState | None = None  # the last green state, with all of its doubts
    green_tree: GreenTree | None = None  # what the conditions saw of that state
    reproduction: Reproduction | None = None
    score_reference: str | None = None  # the tree whose score the change has beaten, and must go on beating
    scored_tree: str | None = None  # the last tree that beat it
    last_tree: str | None = None  # the tree that was checked last
    run_doubts: tuple[Doubt, ...] = ()
    failing_checks: tuple[str, ...] = ()  # a sentence for each check that fails on the base and on that tree
    # In a plan that runs no tests: a sentence for each check that passes only by its own edited rules.
    rejudged_checks: tuple[str, ...] = ()
    # What always fails on the base, and what fails there only at times.
    base_failures: tuple[set[str], set[str]] = field(default_factory=lambda: (set(), set()))


@dataclass
class StageCheck:
    """Makes the runs that a goal asks for, and updates `established` with what they show."""

    plan: Plan
    workspace: Workspace
    runner: ProofRunner
    established: Established  # a copy, which the prover keeps only if the check passes
    stage: Stage
    start_tree: str
    tree: str
    is_revision: bool
    is_preview: bool  # the result only advises the model, so the repeats are left out
    ci_log: str
    merge_parents: MergeParents | None = None
    _green: ProofState | None = None
    _comparison: scores.Comparison | None = None

    @property
    def _before(self) -> ProofState:
        assert self.established.state, "the suite runs on the base before any check that needs it"
        return self.established.state

    @property
    def _checker(self) -> RedGreenChecker:
        return RedGreenChecker(self.runner, excuses_flaky_tests=self.stage.repeat == 1)

    @cached_property
    def _project_checks(self) -> list[Command]:
        """The `checks` of the repository and of the projects that this tree can affect."""
        if not self.plan.has_checks:
            return []
        change = self.runner.git.change_between(self.runner.base_tree, self.tree)
        return projects.checks_for(self.plan, [file.path for file in change])

    def _checks_of(self, stages: Sequence[Stage]) -> tuple[Command, ...]:
        """Return the `checks` of `stages` and of the projects, each once."""
        own = (Command(self.plan.project, text) for stage in stages for text in stage.checks)
        return tuple({command.name: command for command in (*own, *self._project_checks)}.values())

    def run(self) -> CheckFailure | None:
        """Check the stage's `checks` and its goal. Return why the stage is not done, or None if it is."""
        if failure := self._altered_tests():
            return failure
        for command in self.stage.checks:
            if failure := self.command_passes(command):
                return failure
        # While a later stage can still change the tree, it need not pass them yet.
        checks = self._project_checks if self.plan.is_final(self.stage) else []
        if failure := project_checks.new_failure(self.runner, checks, self.tree):
            return failure
        self.established.failing_checks = tuple(
            project_checks.failing_already(self.runner, checks, self.tree)
        )
        if checks and not self.plan.runs_tests:  # Otherwise this is one of the proof's conditions.
            self.established.rejudged_checks = tuple(
                project_checks.passing_by_own_rules(self.runner, checks, self.tree)
            )
        return self.stage.goal.check(self) or self._finish_green()

    def command_passes(self, command: str) -> CheckFailure | None:
        check = Command(self.plan.project, command)
        result = self.runner.checked(self.tree, check)
        return project_checks.failure_of([(check, result)] if result.exit_code else [])

    def a_test_newly_fails(self) -> CheckFailure | None:
        before = self._before
        if self.start_tree != before.results.tree:  # an earlier stage changed files, and nothing ran on them
            before = replace(before, results=self.runner.results("base", self.start_tree))
        red = red_green.check_red(self._checker, before, self.tree, optional=self.is_revision)
        if isinstance(red, CheckFailure):
            return red
        self.established.state = red
        self.established.proven = None
        self.established.reproduction = Reproduction(before, red, self.is_revision)
        return None

    def tests_pass(self) -> CheckFailure | None:
        self.runner.error_rate("reproducers", self.tree)  # A tree that fails has used up an attempt too.
        verdict = red_green.check_green(
            self._checker,
            self._before,
            self.established.reproduction,
            self.tree,
            tests_are_frozen=self.stage.write in KEEP_TESTS,
        )
        if self.merge_parents and not isinstance(verdict, CheckFailure):
            verdict = self.merge_parents.check(self.runner, verdict)
        return self._accept(verdict)

    def tests_still_pass(self) -> CheckFailure | None:
        proven = self.established.proven
        return self.tests_pass() if proven and proven.results.tree != self.tree else None

    def look_for_reproducers(self) -> None:
        has_time = self.runner.spare_seconds() > 2 * self.runner.base.seconds
        if self._green and has_time and not (self.established.reproduction or self.merge_parents):
            self._green = red_green.with_own_reproducers(self._checker, self._before, self._green)

    def a_base_failure_is_fixed(self) -> CheckFailure | None:
        assert self._green, "a goal asks for `tests_pass` first"
        return self._accept(
            base_failures.check_fixed(self.runner, self._green, self._checks_of([self.stage]))
        )

    def score_improves(self) -> CheckFailure | None:
        return self._beats(self.established.scored_tree or self.runner.base_tree)

    def _accept(self, verdict: ProofState | CheckFailure) -> CheckFailure | None:
        if isinstance(verdict, CheckFailure):
            return verdict
        self._green = verdict
        return None

    def _beats(self, reference: str) -> CheckFailure | None:
        """Check that this tree's score is better than the score of the tree `reference`."""
        measure = scores.estimate if self.is_preview else scores.compare
        comparison = measure(self.runner, reference, self.tree)
        if isinstance(comparison, CheckFailure):
            return comparison
        if not comparison.is_better:
            reason = (
                f"the score is {median(comparison.after):.12g}, "
                f"and it has to be {self.plan.project.score_goal} than {median(comparison.before):.12g}"
            )
            return CheckFailure(reason, code="score-not-better")
        self._comparison = comparison
        self.established.score_reference = reference
        self.established.scored_tree = self.tree
        return None

    def _beats_base_score(self, tree: str) -> bool:
        measure = scores.estimate if self.is_preview else partial(scores.compare, record=False)
        comparison = measure(self.runner, self.runner.base_tree, tree)
        return (
            not isinstance(comparison, CheckFailure) and comparison.is_better and comparison.is_beyond_noise
        )

    def _finish_green(self) -> CheckFailure | None:
        """If the tests passed, make the runs that follow for every goal, and collect the doubts."""
        established = self.established
        if self._green is None:
            return None
        if self.stage.repeat > 1:
            again = partial(self.runner.repeated, self.tree)
            stable = base_failures.check_stable(
                self._green, self.stage.repeat, again, established.base_failures
            )
            if failure := self._accept(stable):
                return failure
        # A stage that follows a gain must not lose it.
        reference = None if self._comparison else established.score_reference
        if reference and (failure := self._beats(reference)):
            return failure

        first_red = established.reproduction.red if established.reproduction else None
        proven = old_tests.account_for(self.runner, self._green, first_red)
        green_tree = self._green_tree(proven)
        found = [doubt for condition in CONDITIONS for doubt in condition(green_tree)]
        if self._comparison and not self._comparison.is_beyond_noise:
            found.append(doubts.score_within_noise(self._comparison.before, self._comparison.after))
        proven = replace(proven, doubts=(*proven.doubts, *found))
        if not self.is_preview:
            needs_red = any(stage.goal.fixes_base_failure or stage.repeat > 1 for stage in green_tree.stages)
            needs_red |= bool(first_red and first_red.owes_green)
            proven = repeats.confirm(self.runner, proven, needs_red=needs_red)
        established.state = self._green
        established.proven = proven
        established.green_tree = self._green_tree(proven)
        return None

    def _green_tree(self, state: ProofState) -> GreenTree:
        reproduction = self.established.reproduction
        stages = self.plan.stages[: self.plan.stages.index(self.stage) + 1]
        return GreenTree(
            project=self.plan.project,
            workspace=self.workspace,
            suite=self.runner.suite,
            runner=self.runner,
            stages=stages,
            checks=self._checks_of(stages),
            base=self.runner.base,
            final=state.results,
            reproducers=tuple(state.reproducers),
            first_red_tree=reproduction.red.results.tree if reproduction else None,
            is_scored=self.established.scored_tree is not None,
            seconds_left=self.runner.spare_seconds,
            beats_base_score=self._beats_base_score,
            ci_log=self.ci_log,
        )

    def _altered_tests(self) -> CheckFailure | None:
        """Fail the check if this stage edited lines that the test stage wrote in source files."""
        reproduction = self.established.reproduction
        if reproduction is None or self.stage.goal.writes_reproducer:
            return None
        test_tree = reproduction.red.results.tree
        written = self.runner.edits(reproduction.before.results.tree, test_tree)
        later = self.runner.edits(test_tree, self.tree)
        if self.stage.write not in KEEP_TESTS:  # the test runs judge its tests, except those in doc comments
            written = edit_analysis.source_side(written, self.plan.project)
            later = edit_analysis.source_side(later, self.plan.project)
        if paths := edit_analysis.altered_hunks(written, later):
            reason = f"this stage altered lines that the test stage wrote in {join_names(paths)}"
            return CheckFailure(reason, code="test-edited-late")
        return None
