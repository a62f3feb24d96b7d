"""Reads per-test results. Code under test wrote all of it, so nothing here is trusted to be well formed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import msgspec

from lockstep_runtime.formats import Frozen
from lockstep_runtime.work.proof.results import Outcome, SuiteReport, Test, without_parameters

T = TypeVar("T")
MESSAGE_CHARACTERS = 3000
_SEVERITY = ("passed", "skipped", "failed")


class _PytestLine(Frozen, frozen=True):
    event: str
    id: str = ""
    message: str = ""


class _GoLine(Frozen, frozen=True, rename="pascal"):
    action: str
    package: str = ""
    import_path: str = ""
    test: str = ""
    output: str = ""


def _decoded(lines: Iterable[str], kind: type[T]) -> Iterator[T]:
    for line in lines:
        if line.startswith("{"):
            try:
                yield msgspec.json.decode(line, type=kind)
            except (ValueError, RecursionError):
                continue


def read_pytest(text: str) -> SuiteReport | None:
    tests: dict[str, Test] = {}
    broken, starts, finishes = {}, 0, 0
    outcomes: dict[str, Outcome] = {"passed": "passed", "failed": "failed", "skipped": "skipped"}
    for line in _decoded(text.split("\n"), _PytestLine):
        starts += line.event == "start"
        finishes += line.event == "finish"
        if line.event == "broken":
            broken[line.id] = line.message
        elif outcome := outcomes.get(line.event):
            function = line.id.split("[")[0]
            test = Test(
                line.id, outcome, function.split("::")[-1], function, line.id.split("::")[0], line.message
            )
            # Its set-up, its subtests and its tear-down each report, and the worst counts.
            tests[line.id] = max(tests.get(line.id, test), test, key=lambda t: _SEVERITY.index(t.outcome))
    return SuiteReport("pytest", tuple(tests.values()), broken, starts == finishes) if starts else None


def read_go(output: str) -> SuiteReport | None:
    outcomes: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    ended: dict[tuple[str, str], Outcome] = {}
    for line in _decoded(output.split("\n"), _GoLine):
        key = (line.package or line.import_path.split(" ")[0].removesuffix(".test"), line.test)
        said[key].append(line.output)
        if line.action == "run":
            ended[key] = "failed"  # unless it reports otherwise: a crash leaves no last word
        elif line.action in outcomes:
            ended[key] = outcomes[line.action]
    # Before Go 1.24 a build failure is plain text.
    for package in re.findall(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]", output, re.MULTILINE):
        ended[package, ""] = "failed"
    tests = []
    for (package, name), outcome in ended.items():
        if name:
            message = "".join(said[package, name])[:MESSAGE_CHARACTERS] if outcome == "failed" else ""
            top, slash, _ = name.partition("/")
            tests.append(
                Test(f"{package}::{name}", outcome, top, f"{package}::{top}{slash}", package, message)
            )
    explained = {test.unit for test in tests if test.outcome == "failed"}
    broken = {
        package: "".join(said[package, ""])[:MESSAGE_CHARACTERS]
        for (package, name), outcome in ended.items()
        if not name and outcome == "failed" and package not in explained
    }
    return SuiteReport("go", tuple(tests), broken) if ended else None


def go_as_text(output: str) -> str:
    """What `go test` would have printed without -json."""
    lines = output.splitlines(keepends=True)
    return "".join(next((each.output for each in _decoded([line], _GoLine)), line) for line in lines)


_CARGO_TARGET = re.compile(r"\s+(?:Running (?:unittests )?(\S+) \(.*/([^/]+)-\w+\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"test (.+?) \.\.\. (ok|FAILED|ignored)\b")


def read_cargo(output: str) -> SuiteReport | None:
    outcomes: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
    messages = dict(
        re.findall(r"^---- (.+) stdout ----\n((?:(?!---- |failures:).*\n)*)", output, re.MULTILINE)
    )
    tests, unit, running, targets = [], "", False, 0
    for line in output.split("\n"):
        if target := _CARGO_TARGET.match(line):
            unit, running, targets = f"{target[2]} {target[1]}" if target[1] else target[3], True, targets + 1
        elif line == "failures:" or line.startswith("test result:"):
            running = False  # what follows is the tests' own printing
        elif re.fullmatch(r"running \d+ tests?", line):
            running = True
        elif running and (found := _CARGO_TEST.match(line)):
            # A documentation test is named by its line, which any fix above it moves.
            name = re.sub(r" \(line \d+\)", "", found[1])
            short = name.split(" - ")[0].split("::")[-1]
            message = messages.get(found[1].removesuffix(" - should panic"), "")[:MESSAGE_CHARACTERS]
            tests.append(Test(f"{unit}::{name}", outcomes[found[2]], short, f"{unit}::{name}", unit, message))
    return SuiteReport("cargo", tuple(tests)) if targets else None


class _NoDoctype(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ParseError("a report may declare no entities")


def read_junit(documents: Iterable[bytes], root: Path) -> SuiteReport | None:
    tests: list[Test] = []
    broken: dict[str, str] = {}
    read = 0
    for document in documents:
        parser = XMLParser(target=_NoDoctype())
        try:
            # Runners copy colour codes into their reports, which XML forbids.
            parser.feed(re.sub(rb"[\x01-\x08\x0b\x0c\x0e-\x1f]", b"", document))
            cases = list(_cases(parser.close(), ()))
        except (ParseError, ValueError, LookupError, RecursionError):
            continue
        read += 1
        for case, suites in cases:
            test = _junit_test(case, suites, root)
            if not _is_whole_file(test, case):
                tests.append(test)
            elif test.outcome == "failed":
                broken[test.name] = test.message
    return SuiteReport("junit", tuple(tests), broken) if read else None


def _cases(element: Element, suites: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    if element.tag == "testcase":
        yield element, suites
    elif element.tag in ("testsuites", "testsuite"):
        own = (element.get("name", ""),) if element.tag == "testsuite" else ()
        for child in element:
            yield from _cases(child, suites + own)


def _junit_test(case: Element, suites: tuple[str, ...], root: Path) -> Test:
    problems = [child for child in case if child.tag in ("failure", "error")]
    outcome: Outcome = "skipped" if case.find("skipped") is not None else "failed" if problems else "passed"
    message = "\n".join((child.text or "").strip() or child.get("message", "") for child in problems)
    name, file, owner = (case.get(key, "").replace(f"{root}/", "") for key in ("name", "file", "classname"))
    # Node calls every class "test", and tells tests apart by their nested suites.
    scope = [file, *suites] if owner in ("", "test", name) else [owner]
    prefix = "".join(f"{part}::" for part in scope if part)
    short = re.sub(r"(\(.*\))?(\[.*\])?$", "", name).split("::")[-1].split(" > ")[-1] or name
    function = prefix + without_parameters(name)
    return Test(prefix + name, outcome, short, function, file, message[:MESSAGE_CHARACTERS])


def _is_whole_file(test: Test, case: Element) -> bool:
    """Runners report a file that does not load as one test, named after the file."""
    error = case.find("error")
    if error is not None and error.get("message") == "collection failure":
        return True
    return bool(re.fullmatch(r"\S+\.[cm]?[jt]sx?", test.name))
