"""Configure lockstep's plugins for pytest and unittest, and read the events that both write."""

import json
import re
from functools import partial

from lockstep_runtime.formats import Frozen
from lockstep_runtime.languages.language import Runner, Selector, SuiteRun
from lockstep_runtime.languages.python import pytest_plugin, unittest_hook
from lockstep_runtime.languages.reports import Outcome, SuiteReport, Test, json_lines
from lockstep_runtime.languages.selection import Narrowing, Selection

PYTEST_PLUGIN = "lockstep_pytest"
# The names of a runner's files in the scratch folder.
_EVENTS = "{}.jsonl"
_SELECTION = "{}-selection.json"
DATABASES = "django-databases"  # the folder, in the scratch folder, of the snapshots of test databases
_SEVERITY = ("passed", "skipped", "failed")


class _Event(Frozen, frozen=True):
    event: str
    id: str = ""
    message: str = ""


def read_events(runner: str, text: str) -> SuiteReport | None:
    """Parse the events that the plugin for `runner` wrote. Return None if that runner never started."""
    tests: dict[str, Test] = {}
    broken = {}
    retried = set()
    starts = 0
    finishes = 0
    outcomes: dict[str, Outcome] = {"passed": "passed", "failed": "failed", "skipped": "skipped"}
    for line in json_lines(text.split("\n"), _Event):
        if line.event == "start":
            starts += 1
        elif line.event == "finish":
            finishes += 1
        elif line.event == "broken":
            broken[line.id] = line.message
        elif line.event == "rerun":  # pytest-rerunfailures says so in place of "failed"
            retried.add(line.id)
            tests.pop(line.id, None)
        elif outcome := outcomes.get(line.event):
            file, separator, inside = line.id.partition("::")
            function = file + separator + re.split(r"\[" if runner == "pytest" else r"[(\[]", inside)[0]
            flaky = outcome == "passed" and line.id in retried
            name = function.split("::")[-1]
            test = Test(line.id, outcome, name, function, file, line.message, flaky, address=(line.id,))
            # A test's setup, subtests and teardown each report an outcome, and the worst counts.
            tests[line.id] = max(tests.get(line.id, test), test, key=lambda t: _SEVERITY.index(t.outcome))
    return SuiteReport(runner, tuple(tests.values()), broken, starts == finishes) if starts else None


def _settings(runner: str, run: SuiteRun) -> str:
    settings = {
        "root": str(run.root),
        "report": str(run.scratch / _EVENTS.format(runner)),
        "selection": str(run.scratch / _SELECTION.format(runner)),
        "databases": str(run.scratch / DATABASES),
    }
    return json.dumps(settings)


def _pytest_env(run: SuiteRun) -> dict[str, str]:
    env = {pytest_plugin.SETTINGS_VARIABLE: _settings("pytest", run)}
    if "autoload" in f"{run.command} {list(run.env)}".lower():
        env["PYTEST_PLUGINS"] = ",".join(filter(None, [run.env.get("PYTEST_PLUGINS"), PYTEST_PLUGIN]))
    return env


def _unittest_env(run: SuiteRun) -> dict[str, str]:
    return {unittest_hook.SETTINGS_VARIABLE: _settings("unittest", run)}


def _has_syntax_error(margin: str, unit: str, message: str) -> bool:
    """Return whether the traceback ends in `unit`. `margin` matches what the runner puts before a line."""
    last_place = (
        rf'{re.escape(unit)}", line \d+\n({margin} .*\n){{0,3}}{margin} *(Syntax|Indentation|Tab)Error'
    )
    return bool(re.search(last_place, message))


def _narrow(runner: str, run: SuiteRun, selection: Selection) -> Narrowing:
    """Write the selection to a file for the plugin. A variable could not hold thousands of ids."""
    wanted = {
        "ids": [test.address[0] for test in selection.tests],
        "files": list(selection.files),
        "names": sorted(selection.names),
        "broad": selection.broad,
    }
    return Narrowing(files={_SELECTION.format(runner): json.dumps(wanted)})


PYTEST = Runner(
    "pytest",
    partial(read_events, "pytest"),
    file=_EVENTS.format("pytest"),
    env=_pytest_env,
    own_junit=b'<testsuite name="pytest"',
    has_syntax_error=partial(_has_syntax_error, "E"),
)
PYTEST_SELECTOR = Selector(("pytest",), (".py",), partial(_narrow, "pytest"))
UNITTEST = Runner(
    "unittest",
    partial(read_events, "unittest"),
    file=_EVENTS.format("unittest"),
    env=_unittest_env,
    yields_to=("junit",),
    has_syntax_error=partial(_has_syntax_error, ""),
)
UNITTEST_SELECTOR = Selector(("unittest",), (".py",), partial(_narrow, "unittest"))
