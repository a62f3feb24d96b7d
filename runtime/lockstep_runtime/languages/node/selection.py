"""Describe a selection to `selector.cjs`, and find the files of tests whose reports name none."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from lockstep_runtime.formats import Frozen
from lockstep_runtime.languages.language import Selector, SuiteRun
from lockstep_runtime.languages.node.jest_json import read_jest_json
from lockstep_runtime.languages.reports import JAVASCRIPT_JUNIT, NODE_TEST_JUNIT, Test, json_lines
from lockstep_runtime.languages.selection import Narrowing, Selection

RESULTS = "node.jsonl"
SELECTION = "node-selection.json"
TEST_FILES = "node-test-files.jsonl"
_FROM_PACKAGES = ("node", JAVASCRIPT_JUNIT)  # the reports of Jest, Vitest, Mocha and Jasmine
_FROM_NODE_TEST = ("node-test", "tap", NODE_TEST_JUNIT)
SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")


class _FileTests(Frozen, frozen=True):
    """One line of `reporter.cjs`'s record: a file, and the titles of each test that it defines."""

    file: str
    tests: tuple[tuple[str, ...], ...]


def _keys(test: Test) -> tuple[str, ...]:
    """Return a test's titles without the characters that Node's reporters escape or drop.

    `reporter.cjs` does the same to the real titles, so that the two can be compared.
    """
    return tuple(re.sub(r'&quot;|\\[bfnrtv]|[\\"\x00-\x20]', "", title) for title in test.address)


def _with_files(tests: Sequence[Test], recorded: str) -> list[Test]:
    """Give each test whose report names no file the files that define a test of its name."""
    if all(test.files for test in tests):
        return list(tests)
    by_keys: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for line in json_lines(recorded.split("\n"), _FileTests):
        for keys in line.tests:
            by_keys[keys].add(line.file)
    by_title: dict[str, set[str]] = defaultdict(set)
    if report := read_jest_json(recorded):
        for test in report.tests:
            by_title[" ".join(test.address)].update(test.files)

    def located(test: Test) -> Test:
        if test.runner in _FROM_NODE_TEST:
            return replace(test, files=tuple(sorted(by_keys[_keys(test)])))
        if test.runner == JAVASCRIPT_JUNIT:
            return replace(test, files=tuple(sorted(by_title[" ".join(test.address)])))
        return test

    return [located(test) for test in tests]


def _narrow(run: SuiteRun, selection: Selection) -> Narrowing:
    def describe(reports: tuple[str, ...]) -> dict[str, object]:
        tests = [
            {
                "titles": _keys(test) if reports is _FROM_NODE_TEST else test.address,
                "files": [str(run.root / file) for file in test.files],
            }
            for test in selection.tests
            if test.runner in reports
        ]
        files = [str(run.root / file) for file in selection.files]
        return {"tests": tests, "files": files, "broad": selection.broad}

    wanted = {"packages": describe(_FROM_PACKAGES), "nodeTest": describe(_FROM_NODE_TEST)}
    return Narrowing(files={SELECTION: json.dumps(wanted)})


SELECTOR = Selector(
    (*_FROM_PACKAGES, *_FROM_NODE_TEST),
    SUFFIXES,
    _narrow,
    records=(TEST_FILES, RESULTS),
    with_files=_with_files,
)
