"""Runs the project's commands on a tree, each from what `setup` left."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lockstep_runtime.plan import Project
from lockstep_runtime.text.cutting import tail
from lockstep_runtime.work.ending import Deadline
from lockstep_runtime.work.proof import readers
from lockstep_runtime.work.proof.results import Results, Runner, SuiteReport, Test, by_id
from lockstep_runtime.work.proof.verdicts import Miss
from lockstep_runtime.work.sandbox import Result
from lockstep_runtime.work.workspace import Workspace, folders
from lockstep_runtime.work.workspace.python import PLUGIN, pytest_plugin

REPORT_BYTES = 64 * 1024 * 1024  # for all of one run's reports together
REPORT_FILES = 10_000
# A suite has hung once it takes this many times as long as on the base, plus these seconds.
HANG_FACTOR, HANG_SECONDS = 10, 120.0


class Hung(Exception):
    def __init__(self, seconds: float, output: str) -> None:
        reason = (
            f"the tests were stopped after {seconds:.0f} seconds, far longer than they take on the base. "
            "A test that shows a hang has to fail by a time limit of its own"
        )
        self.miss = Miss(reason, tail(output, 60))


class Suite:
    def __init__(self, project: Project, workspace: Workspace, deadline: Deadline) -> None:
        self._project, self._workspace, self._deadline = project, workspace, deadline
        self._results: dict[str, Results] = {}
        self._reruns: dict[tuple[str, tuple[str, ...]], Results] = {}
        self._commands: dict[tuple[str, str], Result] = {}
        self._hangs: dict[str, Hung] = {}
        self._runner: Runner | None = None

    def known(self, tree: str) -> Results | None:
        return self._results.get(tree)

    def results(self, tree: str) -> Results:
        """The whole suite on `tree`, run at most once."""
        if tree not in self._results:
            self._results[tree] = self.run(tree)
        return self._results[tree]

    def again(self, tree: str, only: tuple[str, ...]) -> Results:
        """A second run, kept so that offering the same tree again is no new throw of the dice."""
        if (tree, only) not in self._reruns:
            self._reruns[tree, only] = self.run(tree, only)
        return self._reruns[tree, only]

    def command(self, tree: str, command: str) -> Result:
        """Another command on `tree`, run at most once."""
        if (tree, command) not in self._commands:
            with self._workspace.pristine(tree):
                self._commands[tree, command] = self._execute(command, {})
        return self._commands[tree, command]

    def selection(self, tests: Sequence[Test]) -> list[str]:
        """What makes the runner run these tests and few others. Empty where it has no way to."""
        if self._runner == "pytest":
            return sorted({test.unit for test in tests})
        return sorted({test.name for test in tests}) if self._runner == "go" else []

    def run(self, tree: str, only: Sequence[str] = ()) -> Results:
        if tree in self._hangs:
            raise self._hangs[tree]
        workspace, command = self._workspace, self._project.test or ""
        log, events = workspace.scratch / "output.log", workspace.scratch / "pytest.jsonl"
        env = self._runner_env(events, only)
        with workspace.pristine(tree):
            folders.remove(*filter(_is_report, self._report_paths()))
            # Through a file, because a result keeps only the ends of a long output.
            script = '(eval "$LOCKSTEP_TEST") 2>&1 | tee "$LOCKSTEP_LOG"; exit "${PIPESTATUS[0]}"'
            env |= {"LOCKSTEP_TEST": command, "LOCKSTEP_LOG": str(log)}
            result = self._execute(script, env, self._patience(tree))
            if result.exit_code is None:
                self._hangs[tree] = Hung(result.seconds, result.output)
                raise self._hangs[tree]
            report = self._read(events, log)
        output = result.output
        if report:
            self._runner = self._runner or report.runner
            report = self._redacted(report)
            output = readers.go_as_text(output) if report.runner == "go" else output
        tests = by_id(report.tests if report else ())
        return Results(tree, result.exit_code, output, result.seconds, report, tests)

    def _patience(self, tree: str) -> float:
        base = self.known(self._workspace.base_tree)
        return HANG_FACTOR * base.seconds + HANG_SECONDS if base and tree != base.tree else math.inf

    def _execute(self, command: str, env: Mapping[str, str], patience: float = math.inf) -> Result:
        """The exit code is None only where `patience` ran out before the deadline."""
        left = self._deadline.left()
        result = self._workspace.run(command, min(left, patience), env)
        if result.exit_code is None and left <= patience:
            raise self._deadline.passed()
        return result

    def _runner_env(self, events: Path, only: Sequence[str]) -> dict[str, str]:
        usual = self._workspace.env
        asked = {"root": str(self._workspace.root), "report": str(events), "only": list(only)}
        env = {pytest_plugin.ASKED: json.dumps(asked)}
        if "autoload" in f"{self._project.test} {list(usual)}".lower():
            env["PYTEST_PLUGINS"] = ",".join(filter(None, [usual.get("PYTEST_PLUGINS"), PLUGIN]))
        if only and self._runner == "go":
            env["GOFLAGS"] = f"{usual.get('GOFLAGS', '')} -run=^({'|'.join(map(re.escape, only))})$"
        return env

    def _read(self, events: Path, log: Path) -> SuiteReport | None:
        text = b"".join(_contents([events])).decode(errors="replace")
        from_pytest = readers.read_pytest(text)
        documents = _contents(filter(_is_report, self._report_paths()))
        if from_pytest:  # its own JUnit file would count each test twice
            documents = (each for each in documents if b'<testsuite name="pytest"' not in each[:500])
        from_files = readers.read_junit(documents, self._workspace.root)
        output = b"".join(_contents([log])).decode(errors="replace")
        from_output = readers.read_go(output) or (None if from_files else readers.read_cargo(output))
        # One command may start several runners, as `make test` does in a repository of two languages.
        reports = [report for report in (from_pytest, from_files, from_output) if report]
        if len(reports) < 2:
            return reports[0] if reports else None
        tests = tuple(test for report in reports for test in report.tests)
        broken = {unit: message for report in reports for unit, message in report.broken.items()}
        return SuiteReport(
            "junit", tests, broken, False if from_pytest and not from_pytest.finished else None
        )

    def _report_paths(self) -> list[Path]:
        project = self._workspace.project
        found = {path for glob in self._project.reports for path in project.glob(glob.removeprefix("/"))}
        places = sorted(path.parent.resolve() / path.name for path in found)
        inside = (path for path in places if path.is_relative_to(self._workspace.root))
        return [path for path in dict.fromkeys(inside) if path.is_symlink() or not path.is_dir()][
            :REPORT_FILES
        ]

    def _redacted(self, report: SuiteReport) -> SuiteReport:
        redact = self._workspace.secrets.redact
        tests = (
            replace(test, message=redact(test.message)) if test.message else test for test in report.tests
        )
        broken = {unit: redact(message) for unit, message in report.broken.items()}
        return replace(report, tests=tuple(tests), broken=broken)


def _is_report(path: Path) -> bool:
    """A wide glob also matches files such as pom.xml."""
    if (file := folders.open_plain(path)) is None:
        return False
    with file:
        return b"<testsuite" in file.read(65536)


def _contents(paths: Iterable[Path]) -> Iterator[bytes]:
    room = REPORT_BYTES
    for path in paths:
        if file := folders.open_plain(path):
            with file:
                content = file.read(room + 1)
            if len(content) <= room:
                room -= len(content)
                yield content
