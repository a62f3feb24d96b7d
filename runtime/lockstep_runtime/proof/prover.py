"""The proof: test runs, made by the runtime itself, that show whether a change meets its stages' goals."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from lockstep_runtime import projects
from lockstep_runtime.deadline import Deadline, Ended
from lockstep_runtime.errors import Refused
from lockstep_runtime.handoff import Proof
from lockstep_runtime.plan import Plan, Stage
from lockstep_runtime.proof import (
    affected_tests,
    base_failures,
    baseline,
    doubts,
    format_results,
    project_checks,
    scores,
)
from lockstep_runtime.proof.formatting import Formatter
from lockstep_runtime.proof.merge_parents import MergeParents
from lockstep_runtime.proof.problems import CheckFailure, Doubt
from lockstep_runtime.proof.proof_runner import MARGIN_SECONDS, SLOW_SECONDS, ProofRunner, Receipts
from lockstep_runtime.proof.repository_suite import RepositorySuite
from lockstep_runtime.proof.results import Results
from lockstep_runtime.proof.stage_check import Established, StageCheck
from lockstep_runtime.proof.suite import SuiteHung
from lockstep_runtime.proof.unneeded_hunks import unneeded_hunks
from lockstep_runtime.proof.verdicts import ProofState, passing
from lockstep_runtime.record import Finding, ProofLevel
from lockstep_runtime.text.truncate import join_names
from lockstep_runtime.workspace.checkout import Workspace

LISTED_TESTS = 200
USUAL_REPEATS = 8
ONLY_SOME = (
    "The suite is slow, so only the affected tests ran: those that you wrote or must fix, and those named "
    "after a changed file. The stage's check runs them all, and tells you of any that fails."
)


@dataclass(frozen=True)
class ProofMark:
    """A moment to which a `Prover` can be rewound."""

    established: Established
    receipts: Receipts


class Prover:
    """Checks each stage's goal by running the project's commands, and collects the results as a proof."""

    def __init__(
        self,
        plan: Plan,
        workspace: Workspace,
        deadline: Deadline,
        revising: bool = False,
        suite: RepositorySuite | None = None,
    ) -> None:
        self._plan = plan
        self._has_tests = bool(projects.test_commands(plan))
        self._workspace = workspace
        self._revising = revising
        self._suite = suite or RepositorySuite(plan, workspace, deadline)
        self._deadline = deadline
        self._runner = ProofRunner(plan, workspace, self._suite, deadline)
        self._established = Established()
        self._round_seconds = 0.0  # what one run of the suite and the score took on the base
        self._parent_has_test = False  # a test passes on a parent of the merge
        self._unneeded_hunks: tuple[str, ...] = ()
        self.expects_fix = False  # the request names a bug, so keeping behaviour is not enough
        self.ci_log = ""  # the log of the failed CI run that started this run, if one did
        self.merge_parents: MergeParents | None = None  # set if the change is to become a merge commit

    @property
    def suite(self) -> RepositorySuite:
        return self._suite

    @property
    def formatter(self) -> Formatter:
        return self._runner.formatter

    @property
    def failing_checks(self) -> tuple[str, ...]:
        """A sentence for each check that fails on the base and on the tree that was checked last."""
        return self._established.failing_checks

    def baseline(self) -> None:
        """Run the suite and the score on the base. A run that could prove nothing is refused here."""
        if not self._plan.runs_tests or self._established.state:
            return
        if not self._has_tests:
            raise Refused(
                "this strategy runs tests, and the spec has no `test` command", code="suite-cannot-run"
            )
        started = time.monotonic()
        tree = self._workspace.base_tree
        base = self._runner.results("base", tree)
        lacks = " ".join(doubts.missing_paths(self._workspace.missing))
        if self.merge_parents:  # the base is a provisional merge, which need not even load
            current, incoming = self.merge_parents.results(self._runner)
            self._parent_has_test = bool(current.ids("passed") or incoming.ids("passed"))
            baseline.refuse_unusable_suites(self._plan, incoming, self._workspace.base_paths, lacks)
        elif not any(stage.goal.fixes_base_failure for stage in self._plan.stages):
            baseline.refuse_unusable_suites(self._plan, base, self._workspace.base_paths, lacks)
        if self._plan.measures_score:
            scores.require_base_score(self._runner)
        sandbox = self._workspace.sandbox
        is_tightened = sandbox.network == "loopback" and sandbox.lacks
        unchecked = tuple(doubts.stopped_by_sandbox(base, sandbox.lacks)) if is_tightened else ()
        self._established.state = ProofState(base, passing(base), doubts=unchecked)
        times = max(stage.repeat for stage in self._plan.stages)
        if self.merge_parents:  # a check does not run the suites of the parents again
            started = time.monotonic() - base.seconds
        self._round_seconds = (time.monotonic() - started) * (1 + (times - 1) / 2.5)
        self._established.base_failures = base_failures.sample_failures(
            chain([base], (self._runner.repeated(tree, number) for number in range(1, times)))
        )

    def reserve_seconds(self) -> float:
        """Return the time that a stage's check may need: a full run, a rerun, the repeats and a margin."""
        if not self._round_seconds:
            return 0.0
        tenth = self._deadline.seconds / 10
        repeats = min(USUAL_REPEATS * self._round_seconds, tenth)
        checks = sum(self._runner.check_seconds.values())
        return 2.5 * self._round_seconds + checks + repeats + min(MARGIN_SECONDS, tenth)

    def seconds_before_check(self) -> float:
        """Return the seconds left until the check must start. The result may be negative."""
        return self._deadline.left() - self.reserve_seconds()

    def spare_seconds(self, wanted: float) -> float:
        """Return how many of the `wanted` seconds a tool may take and still leave time for the check."""
        return min(max(min(wanted, self.seconds_before_check()), 1), self._deadline.left())

    def add_doubts(self, found: Iterable[Doubt]) -> None:
        """Record reasons why the proof is weak that no test run can show."""
        self._established.run_doubts += tuple(found)

    def try_tests(self, tree: str, everything: bool = False) -> str:
        """Run the tests on `tree` and describe the results for the model.

        If the suite is slow, only the affected tests run, unless `everything` is set.
        """
        if not self._has_tests:
            return "This project has no test command."
        try:
            some = None if everything else self._run_affected(tree)
            results = some or self._suite.results(tree)
        except SuiteHung as hung:
            return f"No result: {hung.failure.reason}.\n\n{hung.failure.output}"
        summary = format_results.format_outcome(results, self._suite.known(self._workspace.base_tree))
        return f"{summary}\n\n{ONLY_SOME}" if results.narrowed else summary

    def try_checks(self, tree: str) -> CheckFailure | None:
        """Return how `tree` fails the projects' `checks`, as advice. This leaves no receipt."""
        change = self._workspace.git.change_between(self._workspace.base_tree, tree)
        checks = projects.checks_for(self._plan, [file.path for file in change])
        mark = self.mark()
        try:
            failure = project_checks.new_failure(self._runner, checks, tree)
            return failure or project_checks.worse_than_base(self._runner, checks, tree)
        finally:
            self.rewind(mark)

    def describe_test_results(self) -> str:
        """Describe the test results on the base and at the last stage's check."""
        if self._established.state is None:
            return ""
        results = self._established.state.results
        base = self._suite.results(self._workspace.base_tree)
        summary = f"On the base, the suite takes {base.seconds:.0f} s: {format_results.format_counts(base)}."
        if results is not base:
            outcome = format_results.format_outcome(results, base)
            return f"{summary}\nAs the files are at the start of this stage:\n{outcome}"
        failing = [*base.ids("failed"), *base.broken]
        return f"{summary} Failing already: {join_names(failing, 10)}" if failing else summary

    def mark(self) -> ProofMark:
        """Return what the checks have established so far, for `rewind`."""
        return ProofMark(replace(self._established), dict(self._runner.receipts))

    def rewind(self, mark: ProofMark) -> None:
        """Go back to what was established at `mark`. The same mark can be used again.

        The cached results are kept, so that a flaky test does not get another chance.
        """
        self._established = replace(mark.established)
        self._runner.receipts = dict(mark.receipts)

    def check(
        self, stage: Stage, start_tree: str, tree: str, *, preview: bool = False
    ) -> CheckFailure | None:
        """Return why `tree` does not complete `stage`, or None if it does.

        A failed check changes nothing that later checks rely on. A `preview` leaves out the repeats, so it
        proves nothing, and the caller has to rewind afterwards.
        """
        self.baseline()
        self._established.last_tree = tree
        draft = replace(self._established)
        check = StageCheck(
            plan=self._plan,
            workspace=self._workspace,
            runner=self._runner,
            established=draft,
            stage=stage,
            start_tree=start_tree,
            tree=tree,
            is_revision=self._revising,
            is_preview=preview,
            ci_log=self.ci_log,
            merge_parents=self.merge_parents,
        )
        try:
            failure = check.run()
        except SuiteHung as hung:
            return hung.failure
        if failure is None:
            self._established = draft
        return failure

    def finish(self) -> None:
        """After the last check, find the hunks that no test needs. This never changes the proof's level."""
        green_tree = self._established.green_tree
        if not (green_tree and self._proven and self._proven.red_to_green):
            return
        try:
            self._unneeded_hunks = unneeded_hunks(green_tree)
        except Ended as ended:
            if ended.status != "timed-out":
                raise

    def current_doubts(self) -> tuple[Doubt, ...]:
        """Return every reason why the proof of the tree that was checked last is weak."""
        if (state := self._proven) is None:
            return ()
        found = [*state.doubts, *self._established.run_doubts]
        if not (self._shows_a_difference(state) or state.results.report is None or self._may_be_kept()):
            found.append(doubts.no_reproducer(can_add_one=self.expects_fix and self._plan.may_keep_behaviour))
        return tuple(dict.fromkeys(found))

    def proof(self) -> Proof:
        """Return the proof of the tree that was checked last. Its level is `none` unless it is green."""
        receipts = self._runner.merged_receipts()
        changed = self._tests_changed()[:LISTED_TESTS]
        if (state := self._proven) is None:
            unseen = (*self._established.failing_checks, *self._established.rejudged_checks)
            return Proof(tests_changed=changed, receipts=receipts, unseen=unseen)
        found = self.current_doubts()
        doubt_texts = tuple(doubt.text for doubt in found)
        level: ProofLevel = "strong" if self._shows_a_difference(state) else "kept"
        return Proof(
            level="weak" if found else level,
            red_to_green=tuple(dict.fromkeys(state.red_to_green))[:LISTED_TESTS],
            tests_changed=changed,
            doubts=doubt_texts,
            doubt_codes=tuple(doubt.code for doubt in found),
            receipts=receipts,
            unseen=(
                *(each for each in self._established.failing_checks if each not in doubt_texts),
                *doubts.missing_paths(self._workspace.missing),
                *doubts.unchecked_tests(self._runner.base, state.results),
                *doubts.flaky_on_both(state.flaky),
                *state.unseen,
            ),
            unneeded_hunks=self._unneeded_hunks,
        )

    def findings(self) -> tuple[Finding, ...]:
        """Return notes on the existing tests and reproducers that the change edited, and on flaky tests."""
        proven = self._established.proven
        warnings = {
            "proof.tests_changed": self._tests_changed(),
            "proof.reproducer_corrected": proven.corrected if proven else (),
        }
        found = [
            Finding(name, "warning", len(ids), "tests", join_names(ids))
            for name, ids in warnings.items()
            if ids
        ]
        if failing := self._established.failing_checks:
            found.append(Finding("proof.check_fails_on_base", "warning", len(failing), "checks", failing[0]))
        if proven and (flaky := set(proven.flaky)):
            found.append(Finding("proof.flaky_tests", "info", len(flaky), "tests", join_names(sorted(flaky))))
        return tuple(found)

    @property
    def _proven(self) -> ProofState | None:
        """The state of the tree that was checked last, if that tree is green."""
        state = self._established.proven
        if state is None or state.results.tree != self._established.last_tree:
            return None
        # A test of a name that a refactoring adds cannot load on the old source. That shows no fix, and
        # it must not make the proof weaker than it would be with no new test.
        if {doubt.code for doubt in state.doubts} == {"no-failed-assertion"} and self._may_be_kept():
            return replace(state, red_to_green=(), doubts=())
        return state

    def _shows_a_difference(self, state: ProofState) -> bool:
        return bool(state.red_to_green or self._established.scored_tree)

    def _may_be_kept(self) -> bool:
        """Return whether it is enough that the base's tests still pass, of which there has to be one."""
        has_old_test = bool(self._runner.base.ids("passed")) or self._parent_has_test
        return self._plan.may_keep_behaviour and has_old_test and not self.expects_fix

    def _tests_changed(self) -> tuple[str, ...]:
        base = self._suite.known(self._workspace.base_tree)
        state = self._established.proven or self._established.state
        if not (state and base):
            return ()
        return tuple(each for each in dict.fromkeys(state.tests_changed) if each in base.tests)

    def _run_affected(self, tree: str) -> Results | None:
        """If the suite is slow, run only the tests that the change affects. Otherwise return None."""
        state = self._established.state
        if state is None or self._suite.known(tree):
            return None
        if self._runner.base.report is None or self._runner.base.seconds < SLOW_SECONDS:
            return None
        return affected_tests.run(self._runner, tree, list(state.red.values()))
