"""Makes unittest, and the runners that are built on it, write each outcome as a line of JSON.

It also narrows the run to the tests that lockstep selected, if there is a selection.
It runs under the project's Python, which may be old, and imports nothing of lockstep's.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import traceback
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SETTINGS = json.loads(os.environ.get("LOCKSTEP_UNITTEST") or "{}")
_PYTEST_SETTINGS = "LOCKSTEP_PYTEST"
_INSIDE_SUITE = "LOCKSTEP_INSIDE_UNITTEST"
_SNAPSHOTS = f"{__name__}_django"  # The virtualenv has django_snapshot.py under this name.
_MESSAGE_CHARACTERS = 3000
# Starting Django's workers, each with its own database, takes longer than this many tests usually do.
_FEW_TESTS = 20


def _is_outermost() -> bool:
    """Return False in a parallel run's workers, whose parent reports, and in a run that a test started."""
    return bool(_SETTINGS) and _INSIDE_SUITE not in os.environ and "PYTEST_CURRENT_TEST" not in os.environ


def _write(event: str, test_id: str = "", message: str = "") -> None:
    line = json.dumps({"event": event, "id": test_id, "message": message[-_MESSAGE_CHARACTERS:]})
    # A test may have replaced `open` with a mock that is still in place when its result arrives.
    file = os.open(_SETTINGS["report"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    try:
        os.write(file, f"{line}\n".encode())
    finally:
        os.close(file)


def _in_repository(file: str | None) -> str:
    """Return the file's path from the repository's root, or "" if it is not one of the project's own."""
    path = os.path.relpath(os.path.realpath(file), os.path.realpath(_SETTINGS["root"])) if file else "../"
    return "" if path.startswith("../") or "/site-packages/" in path else path


def _file_of_module(name: str) -> str:
    """Return the file of the module that a dotted name leads to. The module need not be importable."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        stem = "/".join(parts[:length])
        for file in (Path(folder, stem + end) for folder in sys.path for end in (".py", "/__init__.py")):
            if file.is_file():
                return _in_repository(str(file)) or name
    return name


def _test_id(test: Any) -> str:
    """Return an id in pytest's form, `file::Class::method`."""
    if hasattr(test, "_dt_test"):  # a doctest
        file, name = test._dt_test.filename, test.id()
    else:
        module = type(test).__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        name = re.sub(rf"^{re.escape(module)}\.([\w<>.]+)\.(?=\w)", r"\1::", test.id())
    return f"{_in_repository(file) or type(test).__module__}::{name}"


def _function(test_id: str) -> str:
    """Return the id without the parameters that some libraries add to it."""
    file, _, name = test_id.partition("::")
    return file + "::" + re.split(r"[(\[]", name)[0]


def _is_from_loader(test: Any) -> bool:
    """Return whether `test` stands for a module that failed to import, or that skipped itself."""
    return type(test).__module__ == "unittest.loader"


def _tests_in(suite: Any) -> Iterator[Any]:
    for each in suite:
        if isinstance(each, unittest.BaseTestSuite):
            yield from _tests_in(each)
        elif hasattr(each, "id"):
            yield each


class _Selection:
    """The tests and the test files that lockstep asked for."""

    def __init__(self, selection: dict[str, Any]) -> None:
        self.ids = set(selection["ids"])
        self._files = set(selection["files"])
        self._names = set(selection["names"])
        self._paths = self._files | {each.split("::")[0] for each in self.ids}
        # A broad selection finds a test that another file's `load_tests` adds, such as a doctest.
        self._needs_every_file = selection["broad"]

    def needs(self, file: str) -> bool:
        return self._needs_every_file or _in_repository(file) in self._paths

    def apply(self, suite: Any) -> None:
        """Remove the other tests from `suite`."""
        # An id that was not found may have parameters that differ on each run.
        functions = set(map(_function, self.ids.difference(map(_test_id, _tests_in(suite)))))

        def is_wanted(test: Any) -> bool:
            if isinstance(test, unittest.BaseTestSuite):
                return prune(test)
            if _is_from_loader(test):
                return bool(self._paths)
            test_id = _test_id(test)
            file, *names = _function(test_id).split("::")
            is_in_file = file in self._files and not (self._names and self._names.isdisjoint(names))
            return is_in_file or test_id in self.ids or _function(test_id) in functions

        def prune(group: Any) -> bool:
            members = getattr(group, "subsuites", group._tests)  # Django's parallel suite has its own list.
            members[:] = filter(is_wanted, members)
            return bool(members)

        prune(suite)


def _read_selection() -> _Selection | None:
    if not (_is_outermost() and Path(_SETTINGS["selection"]).exists()):
        return None
    return _Selection(json.loads(Path(_SETTINGS["selection"]).read_text(encoding="utf-8")))


def _describe(error: Any) -> str:
    """Return the traceback of a `sys.exc_info()` tuple, without unittest's own frames."""
    entries = "".join(traceback.format_exception(*error))
    return re.sub(r'(?m)^  File ".*/unittest/\w+\.py", .*\n(    .*\n)*', "", entries)


class _Reporter:
    """Reports what a `TestResult` is told, before the result itself hears it."""

    def __init__(self, suite: Any) -> None:
        # A suite forgets each test that it has run, and a test may change the working directory.
        self._ids = {test.id(): _test_id(test) for test in _tests_in(suite) if not _is_from_loader(test)}

    def listen_to(self, result: Any) -> None:
        listeners = {
            "addSuccess": lambda test: self._report("passed", test),
            "addError": self._failed,
            "addFailure": self._failed,
            "addSubTest": self._subtest_ended,
            "addSkip": lambda test, reason: self._report("skipped", test, str(reason)),
            "addExpectedFailure": lambda test, error: self._report("skipped", test, "expected to fail"),
            "addUnexpectedSuccess": lambda test: self._report("failed", test, "expected to fail, but passed"),
        }
        for name, listener in listeners.items():
            if hasattr(result, name):
                setattr(result, name, self._both(listener, getattr(result, name)))

    @staticmethod
    def _both(listener: Any, method: Any) -> Any:
        def call(*arguments: Any, **named: Any) -> Any:
            listener(*arguments, *named.values())
            return method(*arguments, **named)

        return call

    def _subtest_ended(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            self._failed(test, error, f"{subtest}\n")

    def _failed(self, test: Any, error: Any, heading: str = "") -> None:
        if _is_from_loader(test):
            _write("broken", _file_of_module(test._testMethodName), str(error[1]))
        else:
            self._report("failed", test, heading + _describe(error))

    def _report(self, event: str, test: Any, message: str = "") -> None:
        if _is_from_loader(test):
            return
        if isinstance(test, unittest.case._SubTest):  # type: ignore[attr-defined]
            test = test.test_case
        # The outcome of a class's or a module's fixture is the outcome of each of its tests.
        if fixture := re.fullmatch(r"(?:setUp|tearDown)(?:Class|Module) \((.+)\)", test.id()):
            ids = [each for name, each in self._ids.items() if name.startswith(f"{fixture[1]}.")]
        else:
            ids = [self._ids.get(test.id()) or _test_id(test)]
        for each in ids:
            _write(event, each, message)


@contextlib.contextmanager
def _inside_suite() -> Iterator[None]:
    """Keep a runner that one of the tests starts out of the report."""
    pytest_settings = os.environ.pop(_PYTEST_SETTINGS, None)
    os.environ[_INSIDE_SUITE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_INSIDE_SUITE, None)
        if pytest_settings:
            os.environ[_PYTEST_SETTINGS] = pytest_settings


def patch_unittest(module: Any) -> None:
    """Report the outermost suite that runs, whichever runner calls it, and apply any selection."""
    call_suite = module.BaseTestSuite.__call__
    load_by_name = module.TestLoader.loadTestsFromName
    is_running = False  # The variable alone would not do, because a test may clear the environment.

    def run_and_report(suite: Any, result: Any, *more: Any, **named: Any) -> Any:
        nonlocal is_running
        if is_running or not _is_outermost():
            return call_suite(suite, result, *more, **named)
        if selection := _read_selection():
            selection.apply(suite)
        result.failfast = suite.failfast = False  # Stopping early would hide the other tests' outcomes.
        _Reporter(suite).listen_to(result)
        _write("start")
        is_running = True
        try:
            with _inside_suite():
                returned = call_suite(suite, result, *more, **named)
        finally:
            is_running = False
        if not getattr(result, "shouldStop", False):
            _write("finish")
        return returned

    def load_or_report(loader: Any, name: str, *more: Any, **named: Any) -> Any:
        try:
            return load_by_name(loader, name, *more, **named)
        except Exception:  # unittest survives only an ImportError in a module that the command names.
            if not is_running and _is_outermost():
                _write("start")
                _write("broken", _file_of_module(name), _describe(sys.exc_info()))
            raise

    module.BaseTestSuite.__call__ = run_and_report
    module.TestLoader.loadTestsFromName = load_or_report
    if selection := _read_selection():
        _skip_other_files(module, selection)


def _skip_other_files(module: Any, selection: _Selection) -> None:
    """Keep discovery from importing the other test files, and from failing if it then finds no test."""
    matches_pattern = module.TestLoader._match_path
    run_tests = module.TestProgram.runTests

    def is_test_file(loader: Any, name: str, path: str, pattern: str) -> bool:
        return bool(matches_pattern(loader, name, path, pattern)) and (
            not _is_outermost() or selection.needs(path)
        )

    def run_even_no_tests(program: Any) -> None:
        try:
            run_tests(program)
        except SystemExit as stop:
            # Python 3.12 exits with 5 if no test ran, but a later command of the same script may have them.
            sys.exit(0 if stop.code == 5 else stop.code)

    module.TestLoader._match_path = is_test_file
    module.TestProgram.runTests = run_even_no_tests


def patch_django(module: Any) -> None:
    """Make a run of selected tests start quickly, and let a parallel run survive a failure."""
    build_suite = module.DiscoverRunner.build_suite
    setup_databases = module.DiscoverRunner.setup_databases

    def build_selected_suite(runner: Any, *arguments: Any, **named: Any) -> Any:
        selection = _read_selection()
        if selection and len(selection.ids) <= _FEW_TESTS:
            runner.parallel = 1
        suite = build_suite(runner, *arguments, **named)
        if selection:
            selection.apply(suite)
        return suite

    def set_up_databases(runner: Any, *arguments: Any, **named: Any) -> Any:
        if not _is_outermost() or runner.keepdb:
            return setup_databases(runner, *arguments, **named)
        folder = Path(_SETTINGS["databases"])
        with __import__(_SNAPSHOTS).reusing_migrations(folder, _in_repository, bool(_read_selection())):
            return setup_databases(runner, *arguments, **named)

    module.DiscoverRunner.build_suite = build_selected_suite
    module.DiscoverRunner.setup_databases = set_up_databases
    _send_errors_as_text(module.RemoteTestResult)


def _send_errors_as_text(remote_result: Any) -> None:
    """Make Django's workers send the text of an error that cannot be pickled.

    Without the package tblib no traceback can be, so the first failing test would end the whole run.
    """
    import pickle  # Django has imported it by now, and no other run needs it.

    def can_be_sent(value: Any) -> bool:
        try:
            pickle.loads(pickle.dumps(value))
        except Exception:
            return False
        return True

    def as_text(error: Any, heading: str = "") -> Any:
        return AssertionError, AssertionError(heading + _describe(error)), None

    def sending_text(add: Any) -> Any:
        return lambda result, test, error: add(result, test, error if can_be_sent(error) else as_text(error))

    add_subtest = remote_result.addSubTest

    def add_subtest_or_text(result: Any, test: Any, subtest: Any, error: Any) -> None:
        if error is None or can_be_sent((subtest, error)):
            add_subtest(result, test, subtest, error)
        else:
            result.addFailure(test, as_text(error, f"{subtest}\n"))

    remote_result.addError = sending_text(remote_result.addError)
    remote_result.addFailure = sending_text(remote_result.addFailure)
    remote_result.addSubTest = add_subtest_or_text
