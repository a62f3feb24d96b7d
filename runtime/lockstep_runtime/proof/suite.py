"""Run a project's commands on a git tree, each starting from the files that `setup` left."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lockstep_runtime import projects
from lockstep_runtime.deadline import Deadline
from lockstep_runtime.errors import Refused
from lockstep_runtime.languages import RUNNERS, TEST_SUPPORT
from lockstep_runtime.languages.language import SuiteRun
from lockstep_runtime.languages.reports import Test
from lockstep_runtime.languages.selection import SHIMS, Selection
from lockstep_runtime.plan import Plan, Project
from lockstep_runtime.proof import selected_runs
from lockstep_runtime.proof.problems import CheckFailure
from lockstep_runtime.proof.report_reader import FullOutput, ReportReader
from lockstep_runtime.proof.results import Results, by_id
from lockstep_runtime.proof.selected_runs import Width
from lockstep_runtime.rules.paths import matches
from lockstep_runtime.sandbox import Result
from lockstep_runtime.text.truncate import join_names, tail
from lockstep_runtime.workspace import folders, toolchains
from lockstep_runtime.workspace.checkout import Workspace

# A suite has hung once it takes this many times as long as on the base, plus these seconds.
HANG_FACTOR, HANG_SECONDS = 10, 120.0

T = TypeVar("T")


class SuiteHung(Exception):
    """The suite hung or hit a resource limit and was stopped, so it has no test results."""

    def __init__(self, result: Result) -> None:
        output = tail(result.output, 60)
        if result.capped:
            reason = f"the test command was stopped: {result.capped}"
            self.failure = CheckFailure(reason, output, code="suite-over-limit")
        else:
            reason = (
                f"the tests were stopped after {result.seconds:.0f} seconds, "
                "far longer than they take on the base. "
                "A test that shows a hang has to fail by a time limit of its own"
            )
            self.failure = CheckFailure(reason, output, code="suite-hung")


@dataclass(frozen=True)
class FailedBuild(Result):
    """The result of a command that never ran, because the `build` before it failed."""

    build: str = ""


class Suite:
    """Runs one project's test suite and other commands on git trees, and caches the results."""

    def __init__(self, plan: Plan, project: Project, workspace: Workspace, deadline: Deadline) -> None:
        self._plan = plan
        self._project = project
        self._workspace = workspace
        self._deadline = deadline
        self._results: dict[str, Results] = {}
        self._commands: dict[tuple[str, str], Result] = {}
        self._hangs: dict[object, SuiteHung] = {}
        self._selectors = [
            each.selector for each in toolchains.used_by(workspace.base_paths) if each.selector
        ]
        self._reports = ReportReader(workspace, project, self._selectors)
        # The test functions and files that an exact selection has missed, and how wide a run finds them.
        self._widths: dict[str, Width] = {}
        self._not_narrowed: set[str] = set()  # the test functions whose runner has ignored a selection

    def known(self, tree: str) -> Results | None:
        """Return the cached results for `tree`, or None if the suite has not run on it."""
        return self._results.get(tree)

    def results(self, tree: str) -> Results:
        """Return the results of the whole suite on `tree`, running it only if they are not cached."""
        if tree not in self._results:
            self._results[tree] = self.run(tree)
        return self._results[tree]

    def command(self, tree: str, command: str) -> Result:
        """Return the result of another command on `tree`, running it only if the result is not cached."""
        if (tree, command) not in self._commands:
            self._commands[tree, command] = self.run_command(tree, command)
        return self._commands[tree, command]

    def run_command(self, tree: str, command: str) -> Result:
        """Build `tree` and run another command on it. The run is always a fresh one."""
        return self._with_working_servers(lambda: self._run_command_once(tree, command))

    def _run_command_once(self, tree: str, command: str) -> Result:
        with self._workspace.pristine(tree):
            script = command
            if command in self._project.checks:
                self._workspace.commit_for_tools(tree)
                # As in a step of CI, a line that passes must not hide an earlier line that failed.
                script = f"set -e; {command}"
            elif any(command in stage.checks for stage in self._plan.stages):
                script = _failing_if_any_line_fails(command)
            return self._failed_build(command) or self._execute(script, {})

    def _with_working_servers(self, run: Callable[[], T]) -> T:
        """Make a proof run, and make it once more if a server died during it.

        Results are cached. Such a failure would otherwise sink a good tree, or excuse a check on the base.
        """
        result = run()
        return run() if self._workspace.has_lost_server else result

    def run(self, tree: str) -> Results:
        """Build `tree` and run the whole suite on it afresh. Raise `SuiteHung` if it hangs."""
        return self._run(tree, None)

    def can_narrow(self, tests: Sequence[Test]) -> bool:
        """Return False if `run_selected` is known to run the whole suite for these tests."""
        width = self._first_width(Selection(tuple(tests)), self.known(self._workspace.base_tree))
        return width < Width.WHOLE_SUITE and self._not_narrowed.isdisjoint(test.function for test in tests)

    def may_run(self, path: str) -> bool:
        """Return False if the runners that reported on the base cannot load a test file such as `path`."""
        base = self.known(self._workspace.base_tree)
        runners = {test.runner for test in base.tests.values()} if base else set()
        used = [each for each in self._selectors if runners.intersection(each.reports)]
        return not used or any(path.endswith(each.suffixes) for each in used)

    def run_selected(
        self,
        tree: str,
        tests: Sequence[Test] = (),
        *,
        files: Sequence[str] = (),
        names: Sequence[str] = (),
        seconds: float = math.inf,
    ) -> Results:
        """Run `tests`, and the tests in `files`, on `tree`. The run is always a fresh one.

        If `names` is given, a runner may leave out the tests of `files` that have other names. If a runner
        does not find the tests, it is asked for their whole functions or files, and after that the whole
        suite runs. Raise `SuiteHung` if a run hangs or takes longer than `seconds`.
        """
        if not (tests or files):
            return Results(tree, 1, "", 0.0, None, {}, narrowed=True, problem=selected_runs.NOTHING_SELECTED)
        selection = Selection(tuple(tests), self._test_files(tree, files), frozenset(names))
        base = self.known(self._workspace.base_tree)
        whole = self.known(tree)
        width: Width | None = self._first_width(selection, base)
        missed: set[str] = set()
        while width is not None:
            if width is Width.WHOLE_SUITE:
                results = self._run(tree, None, seconds)
                self._results.setdefault(tree, results)
            else:
                results = self._run(
                    tree, selection.broadened() if width is Width.BROAD else selection, seconds
                )
            results = selected_runs.match(results, selection, width, base, whole)
            still_missed = selected_runs.missed(results, selection)
            self._widths |= dict.fromkeys(missed - still_missed, width)
            missed = still_missed
            width = selected_runs.next_width(results, selection, width, base, whole)
        if not (results.narrowed or results.problem or files):
            self._not_narrowed |= {test.function for test in tests}
        return results

    def _test_files(self, tree: str, paths: Sequence[str]) -> dict[str, str]:
        """Return the text of each of `paths` that exists in `tree` and that some runner can select."""
        suffixes = tuple(suffix for each in self._selectors for suffix in each.suffixes)
        paths = [path for path in paths if path.endswith(suffixes) and not matches(TEST_SUPPORT, path)]
        blobs = self._workspace.git.blobs(f"{tree}:{path}" for path in paths) if paths else []
        return {path: blob.decode(errors="replace") for path, blob in zip(paths, blobs, strict=True) if blob}

    def _first_width(self, selection: Selection, base: Results | None) -> Width:
        """Return the narrowest kind of run that is not already known to miss part of the selection."""
        reports = {name for each in self._selectors for name in each.reports}
        # For a file, the runners of the base's tests are the best guide.
        known = selection.tests or (base.tests.values() if base else ())
        is_selectable = [test.runner in reports for test in known]
        has_only_exit_codes = base is not None and base.report is None and base.exit_code == 0
        if not selection or has_only_exit_codes or (is_selectable and not any(is_selectable)):
            return Width.WHOLE_SUITE
        keys = [*(test.function for test in selection.tests), *selection.files]
        return max(self._widths.get(key, Width.EXACT) for key in keys)

    def _run(self, tree: str, selection: Selection | None, seconds: float = math.inf) -> Results:
        """Build `tree`, and run the test command for the selection, or else for the whole suite."""
        return self._with_working_servers(lambda: self._run_once(tree, selection, seconds))

    def _run_once(self, tree: str, selection: Selection | None, seconds: float) -> Results:
        key = tree, selection.key if selection else None, seconds
        if key in self._hangs:
            raise self._hangs[key]
        workspace = self._workspace
        name = self._project.name
        run = SuiteRun(workspace.root, workspace.scratch, self._project.test or "", workspace.env_of(name))
        env = {key: value for runner in RUNNERS.values() for key, value in runner.env(run).items()}
        is_whole_base = tree == workspace.base_tree and not selection
        with workspace.pristine(tree, suite_of=name):
            if failed := self._failed_build(run.command):
                return Results(
                    tree, failed.exit_code or 1, failed.output, failed.seconds, None, {}, built=False
                )
            self._reports.remove_stale_reports()
            if selection:
                env |= self._narrow(run, selection)
            log = FullOutput()
            limit = min(seconds, math.inf if is_whole_base else self._hang_limit_seconds())
            result = self._execute(_failing_if_any_line_fails(run.command), env, limit, log.add)
            if result.capped and is_whole_base:
                raise Refused(
                    f"the suite cannot run on the base: {result.capped}, or raise that limit",
                    code="suite-over-limit",
                )
            if result.exit_code is None or result.capped:
                self._hangs[key] = SuiteHung(result)
                raise self._hangs[key]
            report = self._reports.read(log.text(), failed=result.exit_code != 0)
        output = result.output
        if report and report.runner in RUNNERS:
            output = RUNNERS[report.runner].as_text(output)
        tests = by_id(report.tests if report else ())
        return Results(tree, result.exit_code, output, result.seconds, report, tests)

    def _failed_build(self, command: str) -> FailedBuild | None:
        """Run the build that `command` needs, and return its result only if it failed.

        Nothing may run after a failed build, because it would test what an earlier build left.
        """
        for project in projects.builders_for(self._plan, projects.Command(self._project, command)):
            # A build from nothing may take far longer than the base's, which `setup` has often done already.
            result = self._execute(f"set -e -o pipefail\n{project.build}", {}, project=project)
            if result.exit_code == 0:
                self._workspace.note_build()
                continue
            message = (
                "The build failed, so nothing else ran: "
                f"`{join_names([project.build or ''])}` exited with {result.exit_code}."
            )
            output = f"{result.output.rstrip()}\n{message}".lstrip()
            return FailedBuild(result.exit_code, output, result.seconds, build=project.build or "")
        return None

    def _hang_limit_seconds(self) -> float:
        """Return the seconds after which the suite counts as hung."""
        base = self.known(self._workspace.base_tree)
        return HANG_FACTOR * base.seconds + HANG_SECONDS if base else math.inf

    def _execute(
        self,
        command: str,
        env: Mapping[str, str],
        limit: float = math.inf,
        on_output: Callable[[bytes], None] | None = None,
        project: Project | None = None,
    ) -> Result:
        """Run `command`. The exit code is None only if `limit` seconds passed before the deadline."""
        left = self._deadline.left()
        name = (project or self._project).name
        result = self._workspace.run(command, min(left, limit), env, on_output, project=name)
        if result.exit_code is None and left <= limit:
            raise self._deadline.passed()
        return result

    def _narrow(self, run: SuiteRun, selection: Selection) -> dict[str, str]:
        """Write the files that make each runner run its part of the selection, and return the variables."""
        env: dict[str, str] = {}
        for selector in self._selectors:
            narrowing = selector.narrow(run, selection.part(selector.reports, selector.suffixes))
            env |= narrowing.env
            for name, text in narrowing.files.items():
                self._write_to_scratch(name, text, 0o644)
            for name, text in narrowing.shims.items():
                self._write_to_scratch(f"{SHIMS}/{name}", text, 0o755)
                env["PATH"] = f"{run.scratch / SHIMS}:{run.env.get('PATH', os.defpath)}"
        return env

    def _write_to_scratch(self, name: str, text: str, mode: int) -> None:
        path = self._workspace.scratch / name
        # The build has run the change's code, which may have left a link that leads out of the sandbox.
        if not folders.has_no_symlinks(path):
            return
        folders.remove(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            return  # The runner is not narrowed then, which its results show.
        path.write_text(text, encoding="utf-8", errors="replace")
        path.chmod(mode)
        self._workspace.wrote(path)


def _failing_if_any_line_fails(command: str) -> str:
    """Return a script that runs every line of `command`, and fails if any of them did.

    Bash would report only the last line. `set -e` would not do either, because an old failure in the first
    runner would then hide the tests of the second.
    """
    if "\n" not in command.strip():
        return command
    return f"trap 'lockstep_status=$?' ERR; {command}\n\nexit ${{lockstep_status:-$?}}"
