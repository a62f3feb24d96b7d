"""JUnit XML, which most runners can write."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from lockstep_runtime.languages.reports import MESSAGE_CHARACTERS, Outcome, SuiteReport, Test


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
    function = prefix + _without_parameters(name)
    return Test(prefix + name, outcome, short, function, file, message[:MESSAGE_CHARACTERS])


def _is_whole_file(test: Test, case: Element) -> bool:
    """Runners report a file that does not load as one test, named after the file."""
    error = case.find("error")
    if error is not None and error.get("message") == "collection failure":
        return True
    return bool(re.fullmatch(r"\S+\.[cm]?[jt]sx?", test.name))


def _without_parameters(name: str) -> str:
    return re.sub(r"\[.*\]|\(.*\)|\b(0x)?[0-9a-f-]*\d[0-9a-f-]*\b", "", name).strip()
