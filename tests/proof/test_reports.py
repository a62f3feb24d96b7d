"""The report files here follow their runners' layouts. No runner wrote them."""

import json
import re
from pathlib import Path

import pytest

from lockstep.build import plan_for
from lockstep_runtime.languages.go import read_go
from lockstep_runtime.languages.junit import read_junit
from lockstep_runtime.languages.rust import read_cargo
from lockstep_runtime.work.proof.results import by_id
from support.proving import bench
from support.repos import lockstep, make_repo

REPORTS = Path(__file__).parent / "reports"


def outcomes(report):
    return {test_id: test.outcome for test_id, test in by_id(report.tests).items()}


def junit(*documents):
    return read_junit(documents, Path("/repo"))


def test_maven_gradle_and_nextest():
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
    test = f"mkdir -p {folder} api/{folder}; cp one {folder}/TEST-a.xml; cp two api/{folder}/TEST-b.xml"
    with bench(tmp_path, project={"test": test, "reports": plan_for(tmp_path, "fix").project.reports}) as b:
        proof = b.prove({"one": failing}, {"one": re.sub(r"(?s)<failure.*</failure>", "", failing)})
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
    with bench(tmp_path / "repo", {"r.xml": passing}, project=project) as b:
        assert b.prover.try_tests(b.workspace.base_tree).startswith("The test command exited with 0")
        assert b.changed() == {}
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


def test_cargo_output():
    assert read_cargo("running 2 tests\n..\ntest result: ok. 2 passed\n") is None
    assert outcomes(read_cargo(CARGO)) == {
        "calc src/lib.rs::tests::slow": "skipped",
        "calc src/lib.rs::tests::negative": "failed",
        "calc::src/lib.rs - add": "passed",
    }


def test_a_wide_glob_leaves_other_xml_files_alone(tmp_path):
    test = """cat pom.xml && echo '<testsuite><testcase name="a"/></testsuite>' >r.xml"""
    with bench(tmp_path, {"pom.xml": "<project/>"}, project={"test": test, "reports": ("*.xml",)}) as b:
        assert b.prover.try_tests(b.workspace.base_tree).startswith("0 failed, 1 passed")
