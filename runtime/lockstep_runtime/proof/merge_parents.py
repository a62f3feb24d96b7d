"""Compares a resolved merge with its two parents.

The workspace's base is only a provisional merge, so a failure there excuses nothing. A parent's failure does.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from lockstep_runtime import projects
from lockstep_runtime.git.merge import Merge, edits_outside_conflicts
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.proof import edit_analysis, old_tests, project_checks, verdicts
from lockstep_runtime.proof.format_results import format_failures
from lockstep_runtime.proof.problems import CheckFailure, Doubt
from lockstep_runtime.proof.proof_runner import ProofRunner
from lockstep_runtime.proof.results import Results
from lockstep_runtime.proof.verdicts import ProofState
from lockstep_runtime.text.truncate import join_names


@dataclass(frozen=True)
class MergeParents:
    """A merge, and the means to run commands on the commits that it joins."""

    merge: Merge
    paths: tuple[str, ...]  # those in which the merge differs from the pull request's branch
    # Makes a commit's files available to the workspace for a `with` block, and gives its tree.
    lend: Callable[[str], AbstractContextManager[str]]
    _results: dict[str, Results] = field(default_factory=dict)  # by commit

    def results(self, runner: ProofRunner) -> list[Results]:
        """Return the suite's results on each parent."""
        return [self._results_on(runner, commit) for commit in (self.merge.ours, self.merge.theirs)]

    def check(self, runner: ProofRunner, green: ProofState) -> ProofState | CheckFailure:
        """Return `green` as the proof of a merge, or why the merge is worse than its parents."""
        final = green.results
        parents = self.results(runner)
        failure = (
            new_failures(parents, final, green.flaky)
            or self._lost_tests(runner, parents, final)
            or self._failing_checks(runner, final.tree)
            or self._unneeded_edits(runner, parents, final.tree)
        )
        if failure:
            return failure
        # Nobody wrote the provisional merge, so a test that fails only there shows no fix.
        doubts = (
            *green.doubts,
            *half_excused(parents, final, green.flaky),
            *self._altered_tests(runner, final),
        )
        return replace(green, red_to_green=(), seen_failing=(), doubts=doubts)

    def _results_on(self, runner: ProofRunner, commit: str) -> Results:
        if commit not in self._results:
            with self.lend(commit) as tree:
                self._results[commit] = runner.results("base", tree)
        return self._results[commit]

    def _lost_tests(
        self, runner: ProofRunner, parents: Sequence[Results], final: Results
    ) -> CheckFailure | None:
        if not lost_tests(parents, final, None):  # The ancestor's suite is run only if it can matter.
            return None
        if lost := lost_tests(parents, final, self._results_on(runner, self.merge.ancestor)):
            reason = f"{join_names(lost)} passes on one side of the merge, and is now skipped or gone"
            return CheckFailure(reason, "Keep the tests of both sides.", code="merge-loses-test")
        return None

    def _altered_tests(self, runner: ProofRunner, final: Results) -> list[Doubt]:
        """Return a doubt if a test of either branch passes only as the resolution has rewritten it."""
        if runner.joined(tests=self.merge.tree, source=final.tree) == final.tree:  # no test was edited
            return []
        ancestor = self._results_on(runner, self.merge.ancestor)
        sides = (self.merge.ours, self.merge.theirs)
        rewritten = [self._rewritten_by(runner, commit) for commit in sides]
        failing: list[Test] = []
        for commit, by_itself, by_other in zip(sides, rewritten, reversed(rewritten), strict=True):
            wanted = [
                test
                for test in verdicts.passing(self._results_on(runner, commit)).values()
                if test.id in by_itself
                or not _cases(ancestor, test)
                # The usual proof covers an older test, but only if the provisional merge passes it.
                or (test.id not in by_other and runner.base.outcome(test.id) != "passed")
            ]
            if wanted:
                with self.lend(commit) as tree:
                    as_written = runner.joined(tests=tree, source=final.tree)
                    failing += old_tests.fail_as_written(runner, as_written, wanted)
        if not failing:
            return []
        names = join_names(dict.fromkeys(test.id for test in failing))
        return [
            Doubt(
                code="merge-alters-test",
                text=f"{names} fails on the merged code as one of the two branches wrote it.",
                remedy="Keep the behaviour that it asserts, unless the other branch meant to change that.",
            )
        ]

    def _rewritten_by(self, runner: ProofRunner, commit: str) -> set[str]:
        """Return the ids of the tests whose text one branch has changed since the common ancestor."""
        tests = self._results_on(runner, self.merge.ancestor).tests.values()
        with self.lend(self.merge.ancestor) as before, self.lend(commit) as after:
            edits = runner.edits(before, after)
        return {test.id for test in edit_analysis.rewritten_tests(tests, edits, runner.project)}

    def _failing_checks(self, runner: ProofRunner, tree: str) -> CheckFailure | None:
        """Report the checks that fail on `tree` and on neither parent."""
        edited = [file.path for file in runner.git.change_between(runner.base_tree, tree)]
        checks = projects.checks_for(runner.plan, [*self.paths, *edited])
        results = [(command, runner.checked(tree, command)) for command in checks]
        failed = [(command, result) for command, result in results if result.exit_code]
        for commit in (self.merge.ours, self.merge.theirs) if failed else ():
            with self.lend(commit) as parent:
                failed = [each for each in failed if not runner.checked(parent, each[0]).exit_code]
        return project_checks.failure_of(failed)

    def _unneeded_edits(
        self, runner: ProofRunner, parents: Sequence[Results], tree: str
    ) -> CheckFailure | None:
        """Refuse edits to files that had no conflict, unless a test or a check fails without those edits."""
        undo = edits_outside_conflicts(runner.git, self.merge, tree)
        if not undo:
            return None
        without = runner.git.tree_with(tree, undo)
        if new_failures(parents, runner.results("red", without), ()) or self._failing_checks(runner, without):
            return None
        return CheckFailure(
            f"{join_names(file.path for file in undo)} had no conflict, and the tests pass without that edit",
            "A merge commit may hold nothing else. Put those files back as git merged them.",
            code="merge-has-extra-edits",
        )


def new_failures(parents: Sequence[Results], final: Results, flaky: Iterable[str]) -> CheckFailure | None:
    """Report what fails on the merge, and on neither of its parents."""
    excused = {*flaky, *(each for parent in parents for each in _failures(parent))}
    new = [each for each in _failures(final) if each not in excused]
    if not new:
        return None
    tests = [each for each in new if each in final.tests]
    output = format_failures(final, tests, [each for each in new if each in final.broken])
    reason = f"{join_names(new)} fails on the merge, and on neither of the two branches"
    return CheckFailure(reason, output, code="merge-breaks-test")


def half_excused(parents: Sequence[Results], final: Results, flaky: Iterable[str]) -> list[Doubt]:
    """Return a doubt about the tests that fail on the merge as on one parent, but pass on the other."""
    failed = set(final.ids("failed")) - set(flaky)
    tests = sorted(each for each in failed if any(parent.outcome(each) == "passed" for parent in parents))
    if not tests:
        return []
    text = f"{join_names(tests)} fails on the merge and on one of the two branches, but passes on the other."
    return [Doubt(code="merge-keeps-failure", text=text)]


def lost_tests(parents: Sequence[Results], final: Results, ancestor: Results | None) -> list[str]:
    """Return the tests that pass on a parent and do not run on the merge.

    A test that ran on `ancestor` is left out if the other parent removed it or skips it.
    """
    lost: list[Test] = []
    for parent, other in zip(parents, reversed(parents), strict=True):
        missing, _ = verdicts.not_passing(verdicts.passing(parent).values(), parent, final)
        for test in missing:
            if final.outcome(test.id) == "failed":
                continue
            was_dropped = ancestor and _cases(other, test) < _cases(ancestor, test)
            was_replaced = ancestor and test.id in ancestor.tests and test.id not in other.tests
            if not (was_dropped or was_replaced):
                lost.append(test)
    return list(dict.fromkeys(test.id for test in lost))


def _cases(results: Results, test: Test) -> int:
    """Count the cases of the test's function that ran. Ids may differ from run to run."""
    return results.functions("passed")[test.function] + results.functions("failed")[test.function]


def _failures(results: Results) -> list[str]:
    return [*results.ids("failed"), *results.broken, *results.unexplained_failures]
