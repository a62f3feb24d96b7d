"""Read JUnit XML, which most test runners can write, each in its own dialect."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from msgspec.structs import replace

from lockstep_runtime.languages.reports import (
    JAVASCRIPT_JUNIT,
    MESSAGE_CHARACTERS,
    NODE_TEST_JUNIT,
    Outcome,
    SuiteReport,
    Test,
    without_parameters,
)

_JAVASCRIPT = re.compile(rb'name="(Mocha Tests|jest tests|vitest tests)"')
_PROBLEMS = ("failure", "error", "rerunFailure", "rerunError")
_NOT_RUN = re.compile(r"disabled|skip(ped)?|ignored|pending|suppressed|not[ _-]?(run|executed)|untested")
_FAILED = re.compile(r"fail(ed|ure)?|error(ed)?")
# These runners list a test once however often they try it, so two cases of one name are two tests.
_LISTS_ONCE = re.compile(_JAVASCRIPT.pattern + rb'|surefire-test-report|classname="test"')
# Runners copy their tests' colour codes and other control characters, which XML forbids in any spelling.
_COLOUR = re.compile(rb"(\x1b|&#0*27;|&#x0*1[bB];)\[[\d;]*[A-Za-z]")
_CONTROL = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]"
    rb"|&#0*([0-8]|1[124-9]|2\d|3[01]|6553[45]);|&#x0*([0-8bcef]|1[\da-f]|fff[ef]|d[89a-f][\da-f]{2});",
    re.IGNORECASE,
)


class _NoDoctype(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ParseError("a report may declare no entities")


def read_junit(documents: Iterable[bytes], root: Path, *, command_failed: bool = False) -> SuiteReport | None:
    """Merge JUnit documents into one report, skipping malformed documents.

    Return None if none could be read.
    """
    same_name_groups: list[list[Test]] = []
    broken: dict[str, str] = {}
    documents_read = 0
    for document in documents:
        if (cases := cases_in(document)) is None:
            continue
        documents_read += 1
        places: dict[object, list[Test]] = defaultdict(list)
        lists_once = _LISTS_ONCE.search(document)
        is_javascript = bool(_JAVASCRIPT.search(document))
        for case, suites in cases:
            test = _with_address(_junit_test(case, suites, root), case, suites, is_javascript=is_javascript)
            if not _is_whole_file(test, case, suites, root):
                places[case if lists_once else (test.id, test.unit, case.get("line"), suites)].append(test)
            elif test.outcome == "failed":
                broken[test.name] = test.message
        same_name_groups += places.values()
    tests = [test for each in same_name_groups for test in _as_retries(each)]
    if command_failed and not broken and all(test.outcome != "failed" for test in tests):
        # The runner counted the failures, so they were not retries.
        tests = [test for each in same_name_groups for test in each]
    return SuiteReport("junit", tuple(tests), broken) if documents_read else None


def cases_in(document: bytes) -> list[tuple[Element, tuple[str, ...]]] | None:
    """Return each `testcase` element with the names of its suites, or None if the document is malformed."""
    parser = XMLParser(target=_NoDoctype())
    try:
        parser.feed(_as_xml(document))
        return list(_cases(parser.close(), ()))
    except (ParseError, ValueError, LookupError, RecursionError):
        return None


def _as_xml(document: bytes) -> bytes:
    """Return the document without the invalid bytes and control characters that an XML parser rejects."""
    if not re.match(rb"\s*<\?xml[^>]*encoding=.(?!utf-?8)", document, re.IGNORECASE):
        document = document.decode(errors="replace").encode()  # a test may print any bytes
    return _CONTROL.sub(b"", _COLOUR.sub(b"", document)).lstrip()


def _cases(element: Element, suites: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    """Yield each `testcase` element with the names of the suites around it."""
    if element.tag == "testcase" and element.get("classname") == "test":
        # Node escapes a quotation mark in a name twice.
        element.set("name", element.get("name", "").replace("&quot;", '"'))
        yield element, tuple(suite.replace("&quot;", '"') for suite in suites)
    elif element.tag == "testcase":
        yield element, suites
    elif element.tag in ("testsuites", "testsuite"):
        own = (element.get("name", ""),) if element.tag == "testsuite" else ()
        for child in element:
            yield from _cases(child, suites + own)


def _as_retries(cases: list[Test]) -> list[Test]:
    """Merge cases of the same name into one test if they look like retries.

    Only a failure is retried, so cases in any other order are different tests.
    """
    *earlier, last = cases
    if earlier and last.outcome != "skipped" and all(test.outcome == "failed" for test in earlier):
        return [replace(last, flaky=last.outcome == "passed")]
    return cases


def _junit_test(case: Element, suites: tuple[str, ...], root: Path) -> Test:
    problems = [child for child in case if child.tag in _PROBLEMS]
    outcome = outcome_of(case)
    message = "\n".join((child.text or "").strip() or child.get("message", "") for child in problems)
    if outcome == "skipped" and (skip := case.find("skipped")) is not None:
        message = skip.get("message") or (skip.text or "").strip()
    name, file, owner = (case.get(key, "").replace(f"{root}/", "") for key in ("name", "file", "classname"))
    # Node calls every class "test", and tells tests apart by their nested suites.
    scope = [file, *suites] if owner in ("", "test", name) else [owner]
    prefix = "".join(f"{part}::" for part in scope if part)
    short = re.sub(r"(\(.*\))?(\[.*\])?$", "", name).split("::")[-1].split(" > ")[-1] or name
    function = prefix + without_parameters(name)
    flaky = outcome == "passed" and any(child.tag in ("flakyFailure", "flakyError") for child in case)
    return Test(prefix + name, outcome, short, function, file, message[:MESSAGE_CHARACTERS], flaky)


def _with_address(test: Test, case: Element, suites: tuple[str, ...], *, is_javascript: bool) -> Test:
    """Return `test` with the names by which the runner that wrote the report selects it."""
    name, owner = case.get("name", ""), case.get("classname", "")
    if is_javascript:  # The name is the titles of the suites and the test, joined by spaces or by " > ".
        return replace(test, runner=JAVASCRIPT_JUNIT, address=tuple(name.strip().split(" > ")))
    if owner == "test":
        return replace(test, runner=NODE_TEST_JUNIT, address=(*suites, name))
    return replace(test, address=(owner, name))


def outcome_of(case: Element) -> Outcome:
    statuses = [case.get(key, "").lower() for key in ("status", "result")]
    statuses += [key for key, value in case.items() if value.lower() == "true"]
    # Node runs a test that is marked as to do, and does not count its failure.
    if any(map(_NOT_RUN.fullmatch, statuses)) or case.find("skipped[@type='todo']") is not None:
        return "skipped"
    if any(child.tag in _PROBLEMS for child in case) or any(map(_FAILED.fullmatch, statuses)):
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def _is_whole_file(test: Test, case: Element, suites: tuple[str, ...], root: Path) -> bool:
    """Return whether the case stands for a file.

    Runners report a file that does not load as one test, named after the file.
    """
    if case.find("error[@message='collection failure']") is not None:
        return True
    if not re.search(r"\.[cm]?[jt]sx?$", test.name):
        return False
    name, owner = case.get("name", ""), case.get("classname")
    if owner == "test" and not suites:  # Node, which also lists a file that holds no test
        return name.startswith(f"{root}/") or case.find("failure[@message='test failed']") is not None
    is_own_suite = suites[-1:] == (name,) and owner in (name, "Test suite failed to run")
    return is_own_suite and test.outcome == "failed"
