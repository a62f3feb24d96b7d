"""The red and green checks, which compare test results with earlier results."""

from dataclasses import dataclass, replace

import msgspec

from lockstep_runtime.languages import RUNNERS
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.proof import doubts, edit_analysis, edited_tests, flaky_tests, verdicts
from lockstep_runtime.proof.edit_analysis import FileEdit
from lockstep_runtime.proof.format_results import format_failures, format_unexplained
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.proof.proof_runner import ProofRunner
from lockstep_runtime.proof.results import Results, suite_name
from lockstep_runtime.proof.verdicts import ProofState, passing
from lockstep_runtime.text.truncate import join_names

NAMED_TESTS = 3


@dataclass(frozen=True)
class RedGreenChecker:
    """Decides whether results are red or green, and reruns tests where one result is not enough."""

    runner: ProofRunner
    excuses_flaky_tests: bool = True  # False for a stage that has to pass many times in a row

    @property
    def base(self) -> Results:
        return self.runner.base

    def red(self, state: ProofState, after: Results, *, optional: bool) -> ProofState | CheckFailure:
        """Return the next state if a test newly and repeatably fails in `after`, or else why none does.

        If `optional` is set, the check also passes when no test fails.
        """
        before = state.results
        edits = self.runner.edits(before.tree, after.tree)
        rewritten = edit_analysis.rewritten_tests(before.tests.values(), edits, self.runner.project)

        unloadable = verdicts.newly_broken(before, after)
        if failure := _syntax_error(after, unloadable):
            return failure

        failing = verdicts.tests_newly("failed", before, after)
        rewritten_ids = {test.id for test in rewritten}
        # Removing a marker such as `xfail` alters a test, although its body is as it was.
        skipped = [test for test in failing if before.outcome(test.id) == "skipped"]
        unmarked = {t.id for edit in edits for t in edited_tests.defined_in(edit.path, edit.old, skipped)}
        altered_ids = rewritten_ids | unmarked
        written = [test for test in failing if test.id in altered_ids or test.id not in before.tests]
        red = flaky_tests.still_failing(self.runner, after, written)
        if not (written or unloadable):
            # An edit to a table or a data file alters a test without touching its text.
            red = self._altered_from_outside(before, after, failing)
        if failure := self._flaky_red(after, written, red, unloadable):
            return failure
        if not (red or unloadable or optional):
            return self._nothing_red(before, after, edits, rewritten)

        red_ids = {test.id for test in red}
        unreliable = [test.id for test in written if test.id not in red_ids]
        missing, _ = verdicts.not_passing(state.expected.values(), before, after)
        dropped = _dropped(missing, before, after, rewritten_ids)
        return replace(
            state,
            results=after,
            expected=self._still_required(after, missing, settled={*red_ids, *dropped}),
            red={**state.red, **{test.id: test for test in red}},
            unloadable=(*state.unloadable, *unloadable),
            owes_green=bool(red or unloadable),
            tests_changed=(*state.tests_changed, *dropped, *(test.id for test in rewritten)),
            doubts=(
                *state.doubts,
                *map(doubts.reproducer_passes_without_fix, unreliable[:NAMED_TESTS]),
                *doubts.reproducer_not_written([] if written else red, edits),
            ),
        )

    def green(
        self, state: ProofState, after: Results, *, tests_are_frozen: bool
    ) -> ProofState | CheckFailure:
        """Return the next state if every required test passes in `after`, or else why the check failed.

        If `tests_are_frozen` is set, those tests must also be unedited.
        """
        before = state.results
        required = {**state.expected, **state.red}
        if self.base.report is None and after.report is None and not required:
            return self._green_by_exit_code(state, after)

        diagnosis = self._diagnose(state, after)
        if not diagnosis.regressed:
            after = self._excusing(after, [*diagnosis.flaky, *diagnosis.suspicious], state)
        missing, renamed = verdicts.not_passing(required.values(), before, after)
        failing = self._newly_failing(before, after)
        if failure := verdicts.why_not_green(state, after, missing, failing):
            return failure

        edits = self.runner.edits(before.tree, after.tree)
        changed = [t.id for t in edit_analysis.rewritten_tests(required.values(), edits, self.runner.project)]
        if changed and tests_are_frozen:
            reason = f"{join_names(changed)} was changed, which only the test stage may do"
            return CheckFailure(reason, code="test-edited-late")
        if failure := self._new_exit_code(after) or self._hidden_regression(after):
            return failure

        loaded = self._loaded(state, after)
        # A project that gives only an exit code has no test to show. That is a doubt, and not a failure.
        silent = [suite_name(name) for name, part in after.by_project.items() if part.report is None]
        unloadable = [unit for unit in state.unloadable if unit not in silent]
        if unloadable and not (loaded or self._only_old_tests_load_again(state, after)):
            reason = f"{join_names(unloadable)} now loads, but none of its new tests passes"
            return CheckFailure(reason, format_failures(after, []), code="reproducer-still-fails")

        source = edit_analysis.source_side(edits, self.runner.project)
        turned_green = [test.id for test in self._turned_green(state, after)]
        flaky = [test.id for test in after.tests.values() if test.flaky]
        # A second test stage may have removed or skipped a reproducer that an earlier stage made pass.
        earlier = [e for e in state.red_to_green if after.outcome(e) == "passed" or self.runner.is_check(e)]
        return ProofState(
            after,
            passing(after),
            red_to_green=(*earlier, *turned_green, *(test.id for test in loaded)),
            seen_failing=(*state.seen_failing, *(turned_green if state.owes_green else ())),
            has_own_red=state.has_own_red or state.owes_green,
            flaky_on_base=state.flaky_on_base,
            tests_changed=(*state.tests_changed, *changed),
            corrected=state.corrected,
            flaky=(*state.flaky, *(each for each in flaky if each in self.base.tests)),
            doubts=(
                *state.doubts,
                *doubts.weakened_reproducers([each for each in state.red_to_green if each not in earlier]),
                *doubts.made_flaky([test.id for test in diagnosis.suspicious]),
                *(doubts.reproducer_flaky(each) for each in flaky if each not in self.base.tests),
                *doubts.failing_command(after),
                *doubts.no_failed_assertion(() if state.red else unloadable, source),
                *doubts.unstable_ids([test for test in renamed if test.id in state.red]),
            ),
        )

    def _altered_from_outside(self, before: Results, after: Results, failing: list[Test]) -> list[Test]:
        """Return the old tests that fail because of this stage, and not by chance or for lack of others."""
        if not after.narrowed:
            return flaky_tests.still_failing(self.runner, after, failing, times=2)
        return flaky_tests.failing_only_on(
            self.runner, failing, bad_tree=after.tree, good_tree=before.tree, rounds=2
        )

    def _flaky_red(
        self, after: Results, failing: list[Test], red: list[Test], unloadable: list[str]
    ) -> CheckFailure | None:
        """Fail the check if everything that failed in `after` passed on a rerun."""
        if failing and not (red or unloadable):
            reason = f"{join_names(test.id for test in failing)} failed once and then passed, so it is flaky"
            return CheckFailure(reason, format_failures(after, [failing[0].id]), code="reproducer-flaky")
        has_only_exit_code = self.base.report is None and unloadable and not failing
        if has_only_exit_code and self.runner.repeated(after.tree, 1).exit_code == 0:
            reason = "the test command failed once and then passed, so it is flaky"
            return CheckFailure(reason, format_failures(after, []), code="reproducer-flaky")
        return None

    def _nothing_red(
        self, before: Results, after: Results, edits: list[FileEdit], rewritten: list[Test]
    ) -> CheckFailure:
        if after.report is None:
            reason = "the test command still exits with 0, so no test fails"
            return CheckFailure(reason, format_failures(after, []), code="no-test-fails")
        source = [edit.path for edit in edit_analysis.source_side(edits, self.runner.project)]
        return verdicts.why_not_red(before, after, rewritten, source)

    def _still_required(self, after: Results, missing: list[Test], settled: set[str]) -> dict[str, Test]:
        """Return the tests that must pass later.

        These are the tests that pass now, and the tests that a crash or a broken file kept from running.
        """
        unseen = {test.id: test for test in missing if test.id not in settled}
        return unseen | {
            each: test for each, test in passing(after).items() if self.base.outcome(each) != "failed"
        }

    def _newly_failing(self, before: Results, after: Results) -> list[Test]:
        failing = verdicts.tests_newly("failed", before, after)
        return [test for test in failing if self.base.outcome(test.id) != "failed"]

    def _diagnose(self, state: ProofState, after: Results) -> flaky_tests.Diagnosis:
        """Rerun the old tests that fail in `after`, unless the check fails whatever they would show."""
        failed = [after.tests[each] for each in after.ids("failed")]
        old = [test for test in failed if self.base.outcome(test.id) == "passed"]
        fails_anyway = (
            any(test.id in state.red for test in failed)
            or any(test.id not in self.base.tests for test in self._newly_failing(state.results, after))
            or any(unit not in self.base.broken for unit in after.broken)
        )
        if fails_anyway or not (old and self.excuses_flaky_tests):
            return flaky_tests.Diagnosis()
        return flaky_tests.diagnose(self.runner, after, old)

    def _excusing(self, after: Results, flaky: list[Test], state: ProofState) -> Results:
        """Return `after` as it would have been if the `flaky` tests had passed."""
        if not flaky:
            return after
        excused = {test.id: msgspec.structs.replace(test, outcome="passed", flaky=True) for test in flaky}
        after = replace(after, tests={**after.tests, **excused})
        # A runner that stops at the first failure has left out the tests that came after the flaky one.
        for number in range(1, flaky_tests.WHOLE_RERUNS + 1):
            missing, _ = verdicts.not_passing(
                [*state.expected.values(), *state.red.values()], state.results, after
            )
            if not missing and not (after.report and after.report.finished is False):
                break
            again = self.runner.repeated(after.tree, number)
            after = replace(after, tests={**passing(again), **after.tests}, report=again.report)
        return after if after.ids("failed") or after.broken else replace(after, exit_code=0)

    def _hidden_regression(self, after: Results) -> CheckFailure | None:
        if ids := [test.id for test in flaky_tests.hidden_regressions(self.runner, after)]:
            reason = f"{join_names(ids)} usually passes before the change, and now fails every time"
            return CheckFailure(reason, format_failures(after, ids), code="test-regressed")
        return None

    def _new_exit_code(self, after: Results) -> CheckFailure | None:
        """Fail the check if the command fails with no failing test, unless it did so on the base too."""
        for name, part in after.by_project.items():
            base = self.base.by_project[name]
            # A project with no results on either tree must not sink a fix that another project's tests show.
            has_no_results = after.tests and not (base.tests or part.tests)
            is_alike = has_no_results or (base.tests and not base.ids("failed"))
            as_on_base = base.exit_code == part.exit_code and is_alike
            if part.fails_unexplained and not as_on_base:
                command = f"the test command of {name}" if name else "the test command"
                reason = f"no test failed, but {command} exited with {part.exit_code}"
                return CheckFailure(reason, format_unexplained(part), code="test-command-fails")
        return None

    def _green_by_exit_code(self, state: ProofState, after: Results) -> ProofState | CheckFailure:
        if after.exit_code:
            return CheckFailure(after.exited, format_failures(after, []), code="test-command-fails")
        if state.owes_green and (again := self.runner.repeated(after.tree, 1)).exit_code:
            reason = "the test command passed once and then failed, so it is flaky"
            return CheckFailure(reason, format_failures(again, []), code="reproducer-flaky")
        return ProofState(after, {}, doubts=(*state.doubts, doubts.EXIT_CODES_ONLY))

    def _turned_green(self, state: ProofState, after: Results) -> list[Test]:
        """Return the reproducers that now pass or, if no stage wrote any, the tests that were fixed."""
        before = state.results
        failed = (
            state.red if state.owes_green else {each: before.tests[each] for each in before.ids("failed")}
        )
        renamed = {test.function for test in failed.values() if test.id not in after.tests}
        return [
            test
            for test in passing(after).values()
            if test.id in failed or (test.function in renamed and test.id not in before.tests)
        ]

    def _loaded(self, state: ProofState, after: Results) -> list[Test]:
        """Return the passing tests that the test stage wrote in files that did not load before the fix."""
        if not state.unloadable:
            return []
        edits = self.runner.edits(self.base.tree, state.results.tree)
        rewritten = edit_analysis.rewritten_tests(self.base.tests.values(), edits, self.runner.project)
        changed = {test.id for test in rewritten}
        # An old test whose id differs on each run is not a new test.
        unstable = {test.function for test in self.base.tests.values() if test.id not in after.tests}
        unstable -= {test.function for test in rewritten}
        return [
            test
            for test in passing(after).values()
            if test.id not in state.results.tests and test.function not in unstable
            if test.id not in self.base.tests or test.id in changed
        ]

    def _only_old_tests_load_again(self, state: ProofState, after: Results) -> bool:
        """Return whether the test stage kept old tests from loading, as with a new import, and they now pass.

        They passed on the base, so they are no reproducers and cannot make the proof strong.
        """
        edits = [edit for edit in self.runner.edits(self.base.tree, state.results.tree) if edit.old]
        if not edits or verdicts.tests_newly("skipped", self.base, after):
            return False
        old = [test for test in passing(after).values() if test.id in self.base.tests]
        # A run of selected tests assumes that the others passed, if its report does not name their files.
        return any(test.id not in state.results.tests for test in old) or any(
            edited_tests.defined_in(edit.path, edit.new, old) for edit in edits
        )


def _dropped(missing: list[Test], before: Results, after: Results, rewritten: set[str]) -> list[str]:
    """Return the ids of the tests that were skipped, removed or renamed, and not cut off by a crash."""
    new_names = {test.name for test in after.tests.values() if test.id not in before.tests}
    functions = {test.function for test in after.tests.values()}
    has_finished = bool(after.report and after.report.finished)

    def was_dropped(test: Test) -> bool:
        if test.id in after.tests:
            return after.outcome(test.id) == "skipped"
        if test.id in rewritten or (has_finished and test.unit not in after.broken):
            return True
        return test.name in new_names or test.function in functions

    return [test.id for test in missing if was_dropped(test)]


def _syntax_error(results: Results, unloadable: list[str]) -> CheckFailure | None:
    invalid = [
        unit
        for unit in unloadable
        if any(runner.has_syntax_error(unit, results.broken.get(unit, "")) for runner in RUNNERS.values())
    ]
    if not invalid:
        return None
    reason = f"{join_names(invalid)} has a syntax error, which no change to the source can fix"
    return CheckFailure(reason, format_failures(results, [], invalid), code="test-has-syntax-error")
