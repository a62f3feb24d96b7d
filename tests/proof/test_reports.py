"""Reading test reports. The sample files imitate their runners' formats, and no runner wrote them."""

import json
import re
from pathlib import Path

import pytest

from lockstep.build import plan_for
from lockstep_runtime.languages.go import read_go
from lockstep_runtime.languages.junit import read_junit
from lockstep_runtime.languages.python.runners import PYTEST
from lockstep_runtime.languages.rust import read_cargo
from lockstep_runtime.proof.results import by_id
from support.proof_harness import open_harness
from support.repos import lockstep, make_repo

REPORTS = Path(__file__).parent / "reports"


def outcomes(report):
    return {test_id: test.outcome for test_id, test in by_id(report.tests).items()}


def junit(*documents):
    return read_junit(documents, Path("/repo"))


def suite(*cases, name="s"):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'.encode(errors="surrogateescape")


def case(inside="", name="t", classname="C", **attributes):
    more = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f'<testcase name="{name}" classname="{classname}"{more}>{inside}</testcase>'


def outcome_list(report):
    return ["flaky" if test.flaky and test.outcome == "passed" else test.outcome for test in report.tests]


PASSED, FAILED = case(), case("<failure/>")


@pytest.mark.parametrize(
    ("written", "outcome"),
    [
        (case(status="disabled"), "skipped"),
        (case(status="notrun"), "skipped"),
        (case(status="run", result="suppressed"), "skipped"),
        (case(status="SKIPPED"), "skipped"),
        (case(ignored="true"), "skipped"),
        (case("<failure/>", status="disabled"), "skipped"),
        (case('<skipped type="todo"/><failure/>'), "skipped"),
        (case("<skipped/><error/>"), "failed"),
        (case(status="failed"), "failed"),
        (case("<failure/><rerunFailure/><rerunError/>"), "failed"),
        (case("<flakyFailure/>"), "flaky"),
        (case("<flakyError/>"), "flaky"),
        (case(status="run", result="completed", skipped="false"), "passed"),
    ],
)
def test_each_junit_form_of_an_outcome_is_read(written, outcome):
    assert outcome_list(junit(suite(written))) == [outcome]


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ([suite(FAILED, case(name="other"), case("<error/>"), PASSED)], ["flaky", "passed"]),
        ([suite(FAILED, FAILED)], ["failed"]),
        ([suite(PASSED, FAILED)], ["passed", "failed"]),
        ([suite(FAILED, PASSED, PASSED)], ["failed", "passed", "passed"]),
        ([suite(FAILED, case("<skipped/>"))], ["failed", "skipped"]),
        ([suite(case("<failure/>", file="a"), case(file="b"))], ["failed", "passed"]),
        ([suite(case("<failure/>", line=1), case(line=9))], ["failed", "passed"]),
        ([suite(FAILED), suite(PASSED)], ["failed", "passed"]),
        ([suite(FAILED, PASSED, name="Mocha Tests")], ["failed", "passed"]),
    ],
    ids=["retried", "in-vain", "order", "thrice", "skip", "files", "lines", "reports", "runner"],
)
def test_a_name_listed_twice_is_a_retry_unless_the_report_tells_them_apart(documents, expected):
    assert outcome_list(junit(*documents)) == expected


@pytest.mark.parametrize(("exit_code", "counts"), [(0, "0 failed, 1 passed"), (1, "1 failed, 1 passed")])
def test_a_failure_that_fails_the_command_was_no_retry(tmp_path, exit_code, counts):
    project = {"test": f"cp written r.xml; exit {exit_code}", "reports": ("r.xml",)}
    with open_harness(tmp_path, {"written": suite(FAILED, PASSED).decode()}, project=project) as harness:
        assert counts in harness.prover.try_tests(harness.workspace.base_tree)


@pytest.mark.parametrize(("last", "expected"), [("passed", "flaky"), ("failed", "failed")])
def test_a_pytest_rerun_that_passes_is_marked_flaky(last, expected):
    events = [{"event": event, "id": "test_a.py::test_a"} for event in ("start", "rerun", last, "finish")]
    assert outcome_list(PYTEST.read("\n".join(map(json.dumps, events)))) == [expected]


@pytest.mark.parametrize(
    "noise",
    ["\x1b[1;31m", "&#27;[0m", "&#x1B;[2K", "\x00", "&#0;", "&#x8;", "&#xFFFF;", "&#xD83D;", "\uffff"],
)
def test_characters_that_xml_forbids_do_not_make_a_report_unreadable(noise):
    (test,) = junit(b"\n" + suite(case(f"<failure>a&#10;{noise}b</failure>", name=f"t{noise}"))).tests
    assert (test.id, test.outcome, test.message) == ("C::t", "failed", "a\nb")


def test_bytes_are_read_in_the_declared_encoding_or_replaced():
    latin = suite(case(name="caf\udce9"))
    declared = b'<?xml version="1.0" encoding="ISO-8859-1"?>' + latin
    assert [test.name for test in junit(latin, declared).tests] == ["caf\ufffd", "café"]


def test_a_test_named_like_a_file_is_a_test():
    report = junit(
        suite(case(name="index.js"), case("<failure/>", name="fixtures/a.ts", classname="a.test.ts")),
        suite(case(name="b.jsx", classname="test"), name="b.jsx"),
        f"<testsuites>{case('<failure/>', name='vue.js', classname='test')}</testsuites>".encode(),
    )
    assert (outcome_list(report), report.broken) == (["passed", "failed", "passed", "failed"], {})


@pytest.mark.parametrize(
    "document",
    [
        suite(case("<failure/>", name="a b.test.js", classname="a b.test.js"), name="a b.test.js"),
        suite(case("<error/>", name="a b.test.js", classname="Test suite failed to run"), name="a b.test.js"),
        case('<failure message="test failed"/>', name="a b.test.js", classname="test").encode(),
    ],
    ids=["vitest", "jest", "node"],
)
def test_a_file_that_does_not_load_is_no_test(document):
    report = junit(document)
    assert (report.tests, list(report.broken)) == ((), ["a b.test.js"])


def test_maven_gradle_and_nextest_reports_are_read():
    report = junit(*(path.read_bytes() for path in sorted(REPORTS.iterdir())))
    assert outcomes(report) == {
        "shop.CalcTest::adds": "passed",
        "shop.CalcTest::sums(int)[1]": "passed",
        "shop.CalcTest::negative": "failed",
        "shop.CalcTest::divides": "failed",
        "shop.CalcTest::later": "skipped",
        "shop.CartTest::totals()": "passed",
        "shop.CartTest::negative()": "failed",
        "shop.CartTest::later()": "skipped",
        "calc::tests::adds": "passed",
        "calc::tests::negative": "failed",
    }
    assert {test.name for test in report.tests} == {"adds", "sums", "negative", "divides", "later", "totals"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "fixture", "folder", "red"),
    [
        ("pom.xml", "maven.xml", "target/surefire-reports", "shop.CalcTest::negative"),
        ("build.gradle", "gradle.xml", "build/test-results/test", "shop.CartTest::negative()"),
    ],
)
def test_the_globs_that_init_writes_find_every_modules_reports(tmp_path, mark, fixture, folder, red):
    failing = (REPORTS / fixture).read_text()
    base = re.sub(r'(?s)<testcase name="negative.*?</testcase>', "", failing)
    lockstep(
        make_repo(tmp_path, {mark: "", "one": base, "two": (REPORTS / "nextest.xml").read_text()}), "init"
    )
    # The report with the new test is used only where the test side has that test, as with a real runner.
    test = (
        f"mkdir -p {folder} api/{folder}; cp two api/{folder}/TEST-b.xml; "
        "if [ ! -e tests/new ]; then report=one; elif [ -d src ]; then report=tests/passing; "
        f"else report=tests/new; fi; cp $report {folder}/TEST-a.xml"
    )
    with open_harness(
        tmp_path, project={"test": test, "reports": plan_for(tmp_path, "fix").project.reports}
    ) as harness:
        reports = {"tests/new": failing, "tests/passing": re.sub(r"(?s)<failure.*</failure>", "", failing)}
        proof = harness.prove(reports, {"src/Calc.java": "class Calc {}\n"})
    assert (proof.level, proof.red_to_green) == ("strong", (red,))
    assert proof.receipts[0].passed == {"pom.xml": 3, "build.gradle": 2}[mark]


def test_node_names_by_suite_counts_repeats_and_reports_a_broken_file():
    report = junit(
        b'<testsuites><testsuite name="add"><testcase name="works" classname="test"/></testsuite>'
        b'<testcase name="works" classname="test"><failure>\x1b[31mno</failure></testcase>'
        b'<testcase name="works" classname="test"/>'
        b'<testcase name="/repo/test/new.test.js" classname="test"><failure/></testcase>'
        b'<testcase name="/repo/test/helper.js" classname="test"/></testsuites>'
    )
    assert outcomes(report) == {"add::works": "passed", "works": "passed", "works #2": "failed"}
    assert list(report.broken) == ["test/new.test.js"]


@pytest.mark.parametrize(
    "document",
    [
        b"",
        b"<testsuite><testcase",
        b'<?xml version="1.0" encoding="nonsense"?><testsuite/>',
        b'<!DOCTYPE a [<!ENTITY e "x">]><testsuite><testcase name="&e;"/></testsuite>',
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
    ],
    ids=["empty", "cut", "encoding", "entity", "deep"],
)
def test_a_report_that_is_not_plain_xml_is_not_read(document):
    assert junit(document) is None


@pytest.mark.parametrize(
    "command",
    ["true", "ln -s {outside} r.xml", "ln -s {outside.parent} sub", "mkfifo r.xml", "truncate -s 9G r.xml"],
)
def test_stale_linked_and_huge_reports_are_not_read(tmp_path, command):
    passing = '<testsuite><testcase name="a"/></testsuite>'
    (outside := tmp_path / "r.xml").write_text(passing)
    project = {"test": command.format(outside=outside), "reports": ("r.xml", "sub/*.xml")}
    with open_harness(tmp_path / "repo", {"r.xml": passing}, project=project) as harness:
        assert harness.prover.try_tests(harness.workspace.base_tree).startswith(
            "The test command exited with 0"
        )
        assert harness.changed() == {}
    assert outside.exists()


def test_go_counts_a_crash_as_a_failure_and_a_build_error_as_broken():
    events = [
        {"Action": "run", "Package": "a", "Test": "TestOk"},
        {"Action": "pass", "Package": "a", "Test": "TestOk"},
        {"Action": "run", "Package": "a", "Test": "TestExit/case"},
        {"Action": "fail", "Package": "a"},
        {"Action": "build-output", "ImportPath": "b [b.test]", "Output": "undefined: Sub\n"},
        {"Action": "fail", "Package": "b"},
    ]
    report = read_go("\n".join(["{noise", *map(json.dumps, events), "FAIL\tc [build failed]"]))
    assert outcomes(report) == {"a::TestOk": "passed", "a::TestExit/case": "failed"}
    assert report.broken == {"b": "undefined: Sub\n", "c": ""}


CARGO = """\
     Running unittests src/lib.rs (target/debug/deps/calc-0123abcd)

running 2 tests
test tests::slow ... ignored, later
test tests::negative ... FAILED

failures:

---- tests::negative stdout ----
test tests::printed ... ok

failures:
test result: FAILED. 0 passed; 1 failed; 1 ignored
   Doc-tests calc

running 1 test
test src/lib.rs - add (line 3) ... ok
"""


def test_cargo_output_is_read_per_test():
    assert read_cargo("running 2 tests\n..\ntest result: ok. 2 passed\n") is None
    assert outcomes(read_cargo(CARGO)) == {
        "calc src/lib.rs::tests::slow": "skipped",
        "calc src/lib.rs::tests::negative": "failed",
        "calc::src/lib.rs - add": "passed",
    }


def test_a_cargo_target_that_did_not_compile_is_broken_although_documentation_tests_ran():
    error = 'error: could not compile `calc` (test "outside") due to 1 previous error\n'
    assert list(read_cargo(error + CARGO).broken) == ['calc (test "outside")']
    assert not read_cargo(CARGO + error).broken  # a test printed it


def test_a_wide_glob_leaves_other_xml_files_alone(tmp_path):
    test = """cat pom.xml && echo '<testsuite><testcase name="a"/></testsuite>' >r.xml"""
    with open_harness(
        tmp_path, {"pom.xml": "<project/>"}, project={"test": test, "reports": ("*.xml",)}
    ) as harness:
        assert harness.prover.try_tests(harness.workspace.base_tree).startswith("0 failed, 1 passed")


def test_nodes_twice_escaped_quotation_marks_are_read_as_written():
    quoted = "&amp;quot;x&amp;quot;"
    report = junit(suite(case(name=quoted, classname="test"), case(name=quoted), name=f"in {quoted}"))
    assert [test.id for test in report.tests] == ['in "x"::"x"', "C::&quot;x&quot;"]
