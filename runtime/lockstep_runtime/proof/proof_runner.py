"""Make the proof's runs, and keep a receipt of each."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal

from msgspec.structs import replace

from lockstep_runtime.deadline import Deadline, Ended
from lockstep_runtime.handoff import File
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.plan import Plan
from lockstep_runtime.projects import Command
from lockstep_runtime.proof import edit_analysis, error_rates, sides
from lockstep_runtime.proof.formatting import Formatter
from lockstep_runtime.proof.problems import Doubt
from lockstep_runtime.proof.reading.judge_files import JudgeFiles
from lockstep_runtime.proof.reading.tree_texts import TreeTexts
from lockstep_runtime.proof.repository_suite import RepositorySuite
from lockstep_runtime.proof.results import Results
from lockstep_runtime.record import Receipt
from lockstep_runtime.sandbox import Result
from lockstep_runtime.workspace.checkout import Workspace

Check = Literal["base", "red", "green", "old-tests", "rerun"]
# A key names one run. Its first item is the purpose, and runs with the same purpose and result are merged.
Receipts = dict[tuple[Hashable, ...], Receipt]

MARGIN_SECONDS = 5.0
SLOW_SECONDS = 30.0  # a suite that takes this long is run whole only where a proof needs it


class ProofRunner:
    """Runs tests and commands on git trees for the proof.

    The prover can rewind `receipts`. Everything else here lasts for the whole run, so that offering the same
    tree again does not give a flaky test or a noisy score another chance.
    """

    def __init__(self, plan: Plan, workspace: Workspace, suite: RepositorySuite, deadline: Deadline) -> None:
        self.git = workspace.git
        self.plan = plan
        self.project = plan.project
        self.suite = suite
        self.formatter = Formatter(workspace, deadline)
        self.base_tree = workspace.base_tree
        self.base_paths = workspace.base_paths
        # A large tree is slow to read, and the model often tries its last tree before it offers it.
        self.texts = lru_cache(maxsize=2)(partial(TreeTexts, self.git))
        self.judge_files = lru_cache(maxsize=1)(self._find_judge_files)
        self.receipts: Receipts = {}
        self.check_seconds: dict[str, float] = {}  # how long each check took the last time, by its name
        self._checks: dict[str, Command] = {}  # those that have run, by name
        self._narrows = True  # False once a run that asked for some tests has run them all
        # What was wrong with a reproducer on a tree, by the tree and the reproducer's name.
        self.unreliable: dict[tuple[str, str], Doubt] = {}
        # The scores that were measured in turns, by the pair of trees.
        self.scores: dict[tuple[str, str], tuple[list[float], list[float]]] = {}
        self._candidates = plan.candidates
        self._deadline = deadline
        self._cache: dict[Hashable, Results] = {}
        self._attempts: dict[str, dict[str, int]] = defaultdict(dict)

    @property
    def base(self) -> Results:
        """The results of the whole suite on the base."""
        return self.suite.results(self.base_tree)

    def results(self, check: Check, tree: str) -> Results:
        """Return the cached results of the whole suite on `tree`."""
        return self._recorded((check, tree), check, self.suite.results(tree))

    def repeated(self, tree: str, number: int) -> Results:
        """Return the cached results of the whole suite's repetition `number` on `tree`."""
        if (tree, number) not in self._cache:
            self._cache[tree, number] = self.suite.run(tree)
        return self._recorded(("whole", tree, number), "rerun", self._cache[tree, number])

    def selected(
        self,
        check: Check | None,
        tree: str,
        tests: Sequence[Test] = (),
        *,
        files: Sequence[str] = (),
        names: Sequence[str] = (),
        number: int = 0,
    ) -> Results:
        """Return the cached results of repetition `number` of some tests on `tree`.

        `files` selects all the tests in those files or, if `names` is given, the tests with those names.
        Without `check`, the run leaves no receipt.
        """
        key = (tree, frozenset(test.id for test in tests), tuple(files), tuple(names), number)
        if key not in self._cache:
            self._cache[key] = self.suite.run_selected(tree, tests, files=files, names=names)
            if tests and self._cache[key].report:
                self._narrows = self._cache[key].narrowed
        return self._recorded((check, key), check, self._cache[key]) if check else self._cache[key]

    def can_select(self, tests: Sequence[Test]) -> bool:
        """Return whether `tests` can run without the rest of the suite."""
        return self._narrows and self.suite.can_narrow(tests)

    def fresh(self, check: Check, tree: str, tests: Sequence[Test] | None) -> Results:
        """Run `tests` on `tree` now, or the whole suite if `tests` is None."""
        results = self.suite.run(tree) if tests is None else self.suite.run_selected(tree, tests)
        return self._recorded(("fresh", len(self.receipts)), check, results)

    def fresh_suite(self, check: Check, tree: str, project: str) -> Results:
        """Run the whole suite of one project on `tree` now."""
        return self._recorded(("fresh", len(self.receipts)), check, self.suite.run_project(tree, project))

    def checked(self, tree: str, command: Command) -> Result:
        """Return the cached result of the check `command` on `tree`."""
        self._checks[command.name] = command
        result = self.suite.command(tree, command.text, command.project.name)
        self.check_seconds[command.name] = result.seconds
        self.receipts["check", tree, command.name] = _command_receipt("check", tree, command, result)
        return result

    def is_check(self, name: str) -> bool:
        """Return whether `name` is that of a check that has run, as opposed to the id of a test."""
        return name in self._checks

    def fresh_command(self, check: Check, tree: str, name: str) -> bool:
        """Run the check with this name again on `tree`, and return whether it passed."""
        command = self._checks[name]
        result = self.suite.run_command(tree, command.text, command.project.name)
        self.receipts["fresh", len(self.receipts)] = _command_receipt(check, tree, command, result)
        return result.exit_code == 0

    def joined(self, *, tests: str, source: str) -> str:
        """Return a tree with the test side of the tree `tests` and the source side of the tree `source`."""
        change = sides.tests_from(self.git, self.project, tests, onto=source)
        return self.git.tree_with(source, change) if change else source

    def tree_with_texts(self, tree: str, texts: Mapping[str, str | None]) -> str:
        """Return `tree` with the texts of some changed files replaced. None stands for the base's file."""
        files = []
        for file in self.git.change_between(tree, self.base_tree):
            if file.path in texts:
                text = texts[file.path]
                files.append(file if text is None else File(file.path, file.mode or "100644", text.encode()))
        return self.git.tree_with(tree, tuple(files))

    def edits(self, old_tree: str, new_tree: str) -> list[edit_analysis.FileEdit]:
        """Return the old and new text of each file that differs between two trees."""
        return edit_analysis.edits(self.git, old_tree, new_tree)

    def error_rate(self, subject: str, tree: str) -> float:
        """Return the error rate for the repeats of `subject` on `tree`. Each new tree gets a smaller rate."""
        attempts = self._attempts[subject]
        return error_rates.rate_for(attempts.setdefault(tree, len(attempts) + 1), self._candidates)

    def spare_seconds(self) -> float:
        """Return how long further runs may take without putting the hand-off at risk."""
        try:
            return self._deadline.left() - min(MARGIN_SECONDS, self._deadline.seconds / 10)
        except Ended as ended:
            if ended.status != "timed-out":
                raise
            return 0.0

    def merged_receipts(self) -> tuple[Receipt, ...]:
        """Return the receipts, with one for all the runs that had the same purpose and the same result."""
        merged: dict[Hashable, Receipt] = {}
        for (purpose, *_), receipt in self.receipts.items():
            key = (purpose, replace(receipt, seconds=0.0))
            if earlier := merged.pop(key, None):
                seconds = round(earlier.seconds + receipt.seconds, 3)
                merged[key] = replace(receipt, seconds=seconds, runs=earlier.runs + receipt.runs)
            else:
                merged[key] = receipt
        return tuple(merged.values())

    def _find_judge_files(self, tree: str) -> JudgeFiles:
        base = self.base_tree
        edits = self.edits(base, tree)
        services = [each.command for each in self.plan.services.values() if each.command]
        return JudgeFiles(
            self.project, self.texts(base), self.texts(tree), edits, self.plan.projects, services
        )

    def _recorded(self, key: tuple[Hashable, ...], check: Check, results: Results) -> Results:
        commands = {project.name: project.test for project in self.plan.all_projects}
        for name, part in results.by_project.items():
            counts = Counter(test.outcome for test in part.tests.values())
            self.receipts[*key, name] = Receipt(
                check,
                part.tree,
                commands[name] or "",
                part.exit_code,
                round(part.seconds, 3),
                passed=counts["passed"],
                failed=counts["failed"] + len(part.broken),
                skipped=counts["skipped"],
                selected=part.narrowed,
                project=name,
            )
        return results


def _command_receipt(check: Check | Literal["check"], tree: str, command: Command, result: Result) -> Receipt:
    return Receipt(check, tree, command.text, result.exit_code, result.seconds, project=command.project.name)
