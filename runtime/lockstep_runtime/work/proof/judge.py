"""The two checks that the suite decides. Each gives a miss, or the standing that it leaves."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lockstep_runtime.git import Git
from lockstep_runtime.paths import INLINE_TESTS, RUNNER_CONFIG, matches
from lockstep_runtime.work.proof import sources, verdicts
from lockstep_runtime.work.proof.results import Results, Test, named
from lockstep_runtime.work.proof.verdicts import Miss, Standing, details, passing


@dataclass(frozen=True)
class Judge:
    git: Git
    test_files: tuple[str, ...]
    base: Results
    # Runs a tree again: at least the given tests, or all of them.
    rerun: Callable[[str, Sequence[Test]], Results]

    @property
    def exit_codes_only(self) -> bool:
        return self.base.report is None and self.base.exit_code == 0

    def red(self, standing: Standing, after: Results, *, optional: bool) -> Standing | Miss:
        before = standing.results
        edits = sources.edits(self.git, before.tree, after.tree)
        rewritten = sources.rewritten(before.tests.values(), edits, self.test_files)
        red, unloadable = verdicts.newly_failing(before, after), verdicts.newly_broken(before, after)
        doubts = []
        if typos := [unit for unit in unloadable if _has_own_syntax_error(unit, after)]:
            return Miss(
                f"{named(typos)} has a syntax error, which no fix can mend", details(after, [], typos)
            )
        if red:
            again = self._confirmed(after, red)
            steady = [test for test in red if _fails_in(test, again)]
            if not steady and not unloadable:
                flaky = named(test.id for test in red)
                return Miss(
                    f"{flaky} failed once and then passed, so it is flaky", details(after, [red[0].id])
                )
            doubts += _flaky([test for test in red if not _fails_in(test, again)])
            red = steady
        elif self.exit_codes_only and unloadable and self.rerun(after.tree, ()).exit_code == 0:
            return Miss("the test command failed once and then passed, so it is flaky", details(after, []))
        if not (red or unloadable or optional):
            if after.report is None:
                return Miss("the test command still exits with 0, so no test fails", details(after, []))
            source = [edit.path for edit in edits if _changes_source(edit, self.test_files)]
            return verdicts.why_not_red(before, after, [each.test for each in rewritten], source)

        red_ids = {test.id for test in red}
        touched = {each.test.id for each in rewritten}
        missing, renamed = verdicts.not_passing(standing.expected.values(), before, after)
        dropped = [test for test in missing if _was_dropped(test, before, after, test.id in touched)]
        # Adding a failing assertion to a test takes nothing away from it.
        harmless = {each.test.id for each in rewritten if each.only_grew} & red_ids
        changed = [*(test.id for test in dropped), *(each.test.id for each in rewritten)]
        changed += [test.id for test in missing if test.id in red_ids]
        if doubted := [each for each in dict.fromkeys(changed) if each not in harmless]:
            doubts.append(f"The test stage dropped or changed existing tests: {named(doubted)}.")
        # A test that a crash or a broken file kept from running is still owed.
        settled = red_ids | {test.id for test in dropped}
        expected = {test.id: test for test in missing if test.id not in settled}
        expected |= {
            each: test for each, test in passing(after).items() if self.base.outcome(each) != "failed"
        }
        return replace(
            standing,
            results=after,
            expected=expected,
            red={**standing.red, **{test.id: test for test in red}},
            unloadable=(*standing.unloadable, *unloadable),
            owes_green=bool(red or unloadable),
            tests_changed=(*standing.tests_changed, *changed),
            doubts=(*standing.doubts, *doubts, *_unstable(renamed), *_reconfigured(edits)),
        )

    def green(self, standing: Standing, after: Results, *, tests_are_fixed: bool) -> Standing | Miss:
        before = standing.results
        edits = sources.edits(self.git, before.tree, after.tree)
        if self.exit_codes_only and after.report is None and not standing.expected and not standing.red:
            return self._green_by_exit_code(standing, after)
        owed = {**standing.expected, **standing.red}
        changed = [each.test.id for each in sources.rewritten(owed.values(), edits, self.test_files)]
        missing, renamed = verdicts.not_passing(owed.values(), before, after)
        failing = [
            test for test in verdicts.newly_failing(before, after) if self.base.outcome(test.id) != "failed"
        ]
        doubts = []
        regressed = [test for test in failing if test.id in standing.expected]
        if regressed and len(regressed) == len(failing) == len(missing):
            again = self.rerun(after.tree, ())
            if all(again.outcome(test.id) == "passed" for test in (*regressed, *passing(after).values())):
                doubts += _flaky(regressed)
                missing, failing = [], []
        if miss := verdicts.why_not_green(standing, after, missing, failing):
            return miss
        if changed and tests_are_fixed:
            return Miss(f"{named(changed)} was changed, which only the test stage may do", "")
        if after.exit_code and not (after.ids("failed") or after.broken):
            if self.base.exit_code != after.exit_code or self.base.ids("failed") or not self.base.tests:
                reason = f"no test failed, but the test command exited with {after.exit_code}"
                return Miss(reason, details(after, []))
            doubts.append(
                f"The test command exits with {after.exit_code}, as on the base, though no test fails."
            )

        turned = self._turned_green(standing, after)
        loaded = self._loaded(standing, after)
        if standing.unloadable and not loaded:
            return Miss(
                f"{named(standing.unloadable)} now loads, but none of its new tests passes",
                details(after, []),
            )
        if loaded and not standing.red:
            doubts.append(
                f"Before the change, {named(standing.unloadable)} did not import or compile, "
                "so no assertion was seen to fail."
            )
        if turned := turned + loaded:
            again = self._confirmed(after, turned)
            if flaky := [test.id for test in turned if _fails_in(test, again)]:
                return Miss(
                    f"{named(flaky)} passed once and then failed, so it is flaky", details(again, flaky)
                )
        if changed:
            doubts.append(f"Existing tests were changed along with the source: {named(changed)}.")
        return Standing(
            after,
            passing(after),
            red_to_green=(*standing.red_to_green, *(test.id for test in turned)),
            tests_changed=(*standing.tests_changed, *changed),
            doubts=(*standing.doubts, *doubts, *_unstable(renamed), *_reconfigured(edits)),
        )

    def _green_by_exit_code(self, standing: Standing, after: Results) -> Standing | Miss:
        if after.exit_code:
            return Miss(f"the test command exited with {after.exit_code}", details(after, []))
        if standing.owes_green and (again := self.rerun(after.tree, ())).exit_code:
            return Miss("the test command passed once and then failed, so it is flaky", details(again, []))
        doubt = (
            "Only exit codes were read, so a skipped or missing test would go unseen. "
            "Name the suite's JUnit files in `reports`; for Go, use `go test -json`."
        )
        return Standing(after, {}, doubts=(*standing.doubts, doubt))

    def _turned_green(self, standing: Standing, after: Results) -> list[Test]:
        """The reproducers or, where no stage wrote any, the failing tests that the change mends."""
        before = standing.results
        failed = (
            standing.red
            if standing.owes_green
            else {each: before.tests[each] for each in before.ids("failed")}
        )
        renamed = {test.function for test in failed.values() if test.id not in after.tests}
        return [
            test
            for test in passing(after).values()
            if test.id in failed or (test.function in renamed and test.id not in before.tests)
        ]

    def _loaded(self, standing: Standing, after: Results) -> list[Test]:
        """The passing tests that the test stage wrote in files that did not load."""
        if not standing.unloadable:
            return []
        edits = sources.edits(self.git, self.base.tree, standing.results.tree)
        changed = {
            each.test.id for each in sources.rewritten(self.base.tests.values(), edits, self.test_files)
        }
        return [
            test
            for test in passing(after).values()
            if test.id not in standing.results.tests
            and (test.id not in self.base.tests or test.id in changed)
        ]

    def _confirmed(self, results: Results, tests: list[Test]) -> Results:
        """A second run of `tests`. A test may act otherwise alone, so only a full run overrules."""
        again = self.rerun(results.tree, tests)
        agrees = all(_fails_in(test, again) == (test.outcome == "failed") for test in tests)
        is_whole = len(again.tests) >= len(results.tests)
        return again if agrees or is_whole else self.rerun(results.tree, ())


def _fails_in(test: Test, results: Results) -> bool:
    if test.id in results.tests:
        return results.outcome(test.id) != "passed"
    return bool(results.functions("failed")[test.function]) or not results.functions("passed")[test.function]


def _was_dropped(test: Test, before: Results, after: Results, touched: bool) -> bool:
    if test.id in after.tests:
        return after.outcome(test.id) == "skipped"
    if touched or (after.report and after.report.finished and test.unit not in after.broken):
        return True
    moved = any(each.name == test.name and each.id not in before.tests for each in after.tests.values())
    return moved or any(each.function == test.function for each in after.tests.values())


def _has_own_syntax_error(unit: str, results: Results) -> bool:
    last_place = rf'{re.escape(unit)}", line \d+\n(E .*\n){{0,3}}E +(Syntax|Indentation|Tab)Error'
    return bool(re.search(last_place, results.broken.get(unit, "")))


def _changes_source(edit: sources.Edit, test_files: tuple[str, ...]) -> bool:
    if matches(test_files, edit.path):
        return False
    if matches(INLINE_TESTS, edit.path):
        old, new = (re.split(r"#\[(cfg\(test\)|test)\]", text)[0].strip() for text in (edit.old, edit.new))
        return old != new
    return True


def _flaky(tests: list[Test]) -> list[str]:
    return (
        [f"Flaky: {named(test.id for test in tests)} failed, then passed on the same tree."] if tests else []
    )


def _unstable(tests: list[Test]) -> list[str]:
    functions = dict.fromkeys(test.function for test in tests)
    return (
        [f"The ids of {named(functions)} differ between runs, so only their numbers were compared."]
        if tests
        else []
    )


def _reconfigured(edits: list[sources.Edit]) -> list[str]:
    paths = [edit.path for edit in edits if matches(RUNNER_CONFIG, edit.path)]
    return [f"The change edits {named(paths)}, which can decide what the tests check."] if paths else []
