"""Take a change from red to green, and prove red again whenever its tests change."""

from dataclasses import dataclass, replace

from lockstep_runtime.proof import doubts, edit_analysis, edited_tests, old_tests, red_runs
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.proof.proof_runner import SLOW_SECONDS, ProofRunner
from lockstep_runtime.proof.red_green_checker import RedGreenChecker
from lockstep_runtime.proof.results import Results
from lockstep_runtime.proof.suite import SuiteHung
from lockstep_runtime.proof.verdicts import ProofState

# A green check can fail in these ways because of what the red run assumed about tests that it left out.
_DEPEND_ON_ASSUMPTIONS = ("test-no-longer-runs", "test-now-skipped")


@dataclass(frozen=True)
class Reproduction:
    """The states before and after the test stage, from which red can be proved again."""

    before: ProofState
    red: ProofState
    is_optional: bool  # the stage could do without a failing test


def check_red(
    checker: RedGreenChecker, before: ProofState, tree: str, *, optional: bool
) -> ProofState | CheckFailure:
    """Check that a test newly fails on `tree`. Return the new state, or why the check failed."""
    runner = checker.runner
    results = red_runs.run_written_tests(runner, before.results, tree)
    verdict = checker.red(before, results, optional=optional)
    if not (results.narrowed and isinstance(verdict, CheckFailure) and verdict.code == "no-test-fails"):
        return verdict
    # The stage may have changed a helper or a data file, or its test may fail only after other tests.
    edits = runner.edits(before.results.tree, tree)
    files, _ = red_runs.selection(runner, before.results, edits)
    if len(files) == len(edits) and runner.base.seconds >= SLOW_SECONDS:
        return verdict
    return checker.red(before, runner.results("red", tree), optional=optional)


def check_green(
    checker: RedGreenChecker,
    state: ProofState,
    reproduction: Reproduction | None,
    tree: str,
    *,
    tests_are_frozen: bool,
) -> ProofState | CheckFailure:
    """Check that the required tests pass on `tree`. Return the new state, or why the check failed."""
    runner = checker.runner
    if reproduction is None:
        final = runner.results("green", tree)
        return checker.green(_without_removed_tests(runner, state, final), final, tests_are_frozen=False)
    first = reproduction.red
    red_tree = first.results.tree
    red: ProofState | CheckFailure = state
    if not tests_are_frozen:
        red_tree = runner.joined(tests=tree, source=first.results.tree)
        red = first
    if red_tree != first.results.tree:
        red = check_red(checker, reproduction.before, red_tree, optional=reproduction.is_optional)
    if isinstance(red, CheckFailure):
        return replace(red, reason=f"with the tests as they are now and the source as it was, {red.reason}")

    final = runner.results("green", tree)

    def green_after(red: ProofState) -> ProofState | CheckFailure:
        required = _without_tests_replaced_before_the_fix(runner, red, final)
        return checker.green(required, final, tests_are_frozen=tests_are_frozen)

    verdict = green_after(red)
    if red.results.narrowed and isinstance(verdict, CheckFailure) and verdict.code in _DEPEND_ON_ASSUMPTIONS:
        whole = checker.red(reproduction.before, runner.results("red", red_tree), optional=True)
        if not isinstance(whole, CheckFailure) and whole.red.keys() >= red.red.keys():
            verdict = green_after(whole)
    if isinstance(verdict, CheckFailure) or red_tree == first.results.tree:
        return verdict
    return _with_edited_reproducers(checker, verdict, first, red)


def _without_tests_replaced_before_the_fix(
    runner: ProofRunner, red: ProofState, final: Results
) -> ProofState:
    """Return `red` without requiring the tests that neither the red run nor a clean `final` run lists.

    A JUnit file does not say whether its run finished, so the red check cannot tell a test that was cut off
    from a row of a table that the test stage renamed. `old_tests.account_for` raises a doubt about each.
    """
    report = red.results.report
    if report is None or report.finished is not None or final.exit_code:
        return red
    if not any(edit.old for edit in runner.edits(runner.base_tree, red.results.tree)):
        return red
    listed = red.results.tests.keys() | final.tests.keys()
    return replace(red, expected={each: test for each, test in red.expected.items() if each in listed})


def _without_removed_tests(runner: ProofRunner, state: ProofState, final: Results) -> ProofState:
    """Return `state` without requiring the base's tests that edits to their own files took out of `final`.

    A refactoring may move or rename tests, so this must not fail the check. `old_tests.account_for` runs
    them as they were written, and raises a doubt about any that has really gone.
    """
    reproducers = set(state.red_to_green)
    absent = [
        test
        for test in state.expected.values()
        if test.id in runner.base.tests and test.id not in final.tests and test.id not in reproducers
    ]
    if not absent:
        return state
    old_tree = runner.joined(tests=runner.base_tree, source=final.tree)
    removed = {
        test.id
        for edit in runner.edits(old_tree, final.tree)
        for test in edited_tests.defined_in(edit.path, edit.old, absent)
    }
    return replace(
        state, expected={each: test for each, test in state.expected.items() if each not in removed}
    )


def with_own_reproducers(checker: RedGreenChecker, before: ProofState, green: ProofState) -> ProofState:
    """For a stage that wrote both tests and a fix, add the tests that fail without the fix."""
    runner = checker.runner
    final = green.results
    red_tree = runner.joined(tests=final.tree, source=before.results.tree)
    if red_tree in (before.results.tree, final.tree) or final.report is None:
        return green
    try:
        results = red_runs.run_written_tests(runner, before.results, red_tree)
        red = checker.red(before, results, optional=False)
        shown = red if isinstance(red, CheckFailure) else checker.green(red, final, tests_are_frozen=False)
    except SuiteHung:  # the stage never promised a failing test, so its check still passes
        return green
    if isinstance(shown, CheckFailure):
        return green
    return replace(
        green,
        red_to_green=(*green.red_to_green, *shown.red_to_green),
        seen_failing=shown.seen_failing,
        has_own_red=True,
        doubts=(*green.doubts, *shown.doubts),
    )


def _with_edited_reproducers(
    checker: RedGreenChecker, green: ProofState, first: ProofState, again: ProofState
) -> ProofState:
    """Return `green` with the reproducers that a later stage corrected, and a doubt if it weakened one.

    A stage may correct a small mistake in a reproducer, but may not weaken one that its fix does not pass.
    `first` is the red state of the test stage, and `again` is the red state with the edited tests.
    """
    runner = checker.runner
    edits = runner.edits(first.results.tree, again.results.tree)
    reproducers = list(first.red.values())
    weakened = [test for test in reproducers if again.results.outcome(test.id) in ("passed", "skipped")]
    # A new name for the test itself looks like a corrected spelling, but can hide it from the runner.
    all_still_run = all(test.id in again.results.tests for test in reproducers)
    if reproducers and not (again.red and all_still_run and edit_analysis.only_corrects(edits)):
        as_first_written = runner.joined(tests=first.results.tree, source=green.results.tree)
        weakened += old_tests.fail_as_written(runner, as_first_written, reproducers)
    kept = green.doubts
    if reproducers and not weakened:
        # A test that was added later may not load on the old source. The reproducers did, and failed.
        kept = tuple(doubt for doubt in kept if doubt.code != "no-failed-assertion")
    corrected = edit_analysis.rewritten_tests(reproducers, edits, runner.project)
    return replace(
        green,
        corrected=tuple(test.id for test in corrected),
        doubts=(*doubts.weakened_reproducers(list(dict.fromkeys(test.id for test in weakened))), *kept),
    )
