"""What Node's runners report: TAP as they print it, and Jest's JSON, in which our reporter writes."""

import json

import pytest

from lockstep_runtime.languages.node.jest_json import read_jest_json
from lockstep_runtime.languages.tap import read_tap

TAPE = """\
> tape test/*.js
TAP version 13
# adds
ok 1 should be equal
# keeps the sign
ok 2 is a number
not ok 3 should be equal
  ---
    expected: 1
    actual: |-
      ok 4 only looks like a result
  ...
# SKIP later
"""
SUBTESTS = """\
TAP version 13
# Subtest: calc
    # Subtest: adds
    ok 1 - adds
    # Subtest: divides
    not ok 2 - divides # TODO
    1..2
ok 1 - calc
# Subtest: test/gone.js
not ok 2 - test/gone.js
  ---
  exitCode: 1
  ...
1..2
"""


def outcomes(report):
    return {test.id: test.outcome for test in report.tests}


def test_tape_names_a_test_by_the_comment_above_its_assertions():
    report = read_tap(TAPE + "\n1..3\n# tests 3\n# fail 1\n")
    assert outcomes(report) == {"adds": "passed", "keeps the sign": "failed", "later": "skipped"}
    assert (report.finished, "expected: 1" in report.tests[1].message) == (None, True)


def test_tape_that_ends_in_an_exception_fails_the_test_that_threw():
    report = read_tap("TAP version 13\r\n# adds\r\nok 1 fine\r\n# throws\r\nTypeError: x is undefined\r\n")
    assert (outcomes(report), report.finished) == ({"adds": "passed", "throws": "failed"}, False)


def test_subtests_nest_and_a_file_that_does_not_load_is_no_test():
    report = read_tap(SUBTESTS)
    assert outcomes(report) == {"calc::adds": "passed", "calc::divides": "skipped", "calc": "passed"}
    assert list(report.broken) == ["test/gone.js"]


def test_avas_test_is_named_as_in_its_source_so_that_a_rename_is_seen():
    (test,) = read_tap("TAP version 13\nok 1 - parse \u203a keeps order\n1..1\n").tests
    assert (test.id, test.name) == ("parse \u203a keeps order", "keeps order")


@pytest.mark.parametrize("read", [read_tap, read_jest_json])
def test_other_output_is_no_report(read):
    assert read("ok 1 - printed by a test\n{}\n") is None


def test_jest_json_gives_outcomes_retries_and_files_that_do_not_load():
    cases = [
        {"title": "adds", "status": "passed", "ancestorTitles": ["calc"]},
        {"title": "signs", "status": "failed", "failureMessages": ["expected 1", None]},
        {"title": "later", "status": "todo"},
        {"title": "races", "status": "passed", "invocations": 2},
    ]
    files = [
        {"name": "/repo/a.test.js", "status": "failed", "assertionResults": cases},
        {"name": "/repo/b.test.js", "status": "failed", "message": "Cannot find module"},
    ]
    report = read_jest_json(json.dumps({"root": "/repo", "testResults": files}))
    assert [(test.id, test.outcome, test.flaky) for test in report.tests] == [
        ("a.test.js::calc::adds", "passed", False),
        ("a.test.js::signs", "failed", False),
        ("a.test.js::later", "skipped", False),
        ("a.test.js::races", "passed", True),
    ]
    assert report.broken == {"b.test.js": "Cannot find module"}
