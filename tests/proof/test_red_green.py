"""The red and green checks, with real test runs."""

import pytest

from lockstep_runtime.deadline import Ended
from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import Stage
from lockstep_runtime.proof import prover as proof_module
from lockstep_runtime.proof import suite
from support import tiny
from support.proof_harness import CALC, FIX, REPRODUCER, TINY_CALC, open_harness

pytestmark = pytest.mark.slow

RED = "tests/test_bug.py::test_negative"
OLD_TESTS = CALC["tests/test_calc.py"]
BUILD = Stage("build", "", "any", "tests-pass")


def counted(tmp_path, command="python -m pytest"):
    """A test command that notes each of its runs outside the workspace."""
    return {"test": f"echo >>{tmp_path}/runs; {command}"}, lambda: len((tmp_path / "runs").read_text())


def test_red_then_green_is_strong_and_no_tree_is_run_twice_without_cause(tmp_path):
    project, runs = counted(tmp_path)
    failing = {
        "tests/test_old.py": "def test_old():\n    assert False\n",
        "tests/test_gone.py": "import gone\n",
    }
    with open_harness(tmp_path / "repo", CALC | failing, project=project) as harness:
        harness.prover.baseline()
        tried = harness.prover.try_tests(harness.write(REPRODUCER))
        assert tried.startswith(f"Failing: {RED}\n")
        assert "assert 3 == 1" in tried
        assert "does not block: tests/test_old.py::test_old, tests/test_gone.py" in tried
        assert harness.finish(0, {}) is None
        assert harness.prover.proof().level == "none"
        assert harness.finish(1, FIX) is None
        proof = harness.prover.proof()
        assert harness.prover.reserve_seconds() > 2 * proof.receipts[0].seconds
    assert (proof.level, proof.red_to_green, proof.doubts) == ("strong", (RED,), ())
    assert [receipt.check for receipt in proof.receipts] == [
        "base",
        "red",
        "rerun",
        "green",
        "rerun",
        "rerun",
        "red",
    ]
    assert (proof.receipts[3].tree, proof.receipts[4].tree) == (harness.start, harness.workspace.base_tree)
    assert runs() == sum(receipt.runs for receipt in proof.receipts)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Failed checks change nothing, so each stage's cases share a workspace."""
    with (
        open_harness(tmp_path_factory.mktemp("a"), CALC) as fresh,
        open_harness(tmp_path_factory.mktemp("b"), CALC) as red,
    ):
        assert red.finish(0, REPRODUCER) is None
        yield fresh, red


def failure_of(harness, stage, files):
    kept = tuple(harness.changed().values())
    failure = harness.finish(stage, files)
    harness.workspace.restore(kept)
    assert harness.prover.proof().level == "none"
    return failure.reason


NEW = REPRODUCER["tests/test_bug.py"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tests/bug.py": NEW}, "no new test was collected"),
        ({"tests/test_bug.py": NEW.replace("== 1", "== 3")}, f"{RED} already passes"),
        (REPRODUCER | FIX, "this stage changed calc.py, so it may have fixed the bug"),
        (
            {"tests/test_bug.py": "import pytest\n" + NEW.replace("def", "@pytest.mark.xfail\ndef")},
            "is skipped",
        ),
        ({"tests/test_bug.py": "def test_x(:\n"}, "has a syntax error"),
        ({"tests/test_bug.py": "import os\ndef test_x():\n    os._exit(1)\n"}, "stopped before its end"),
    ],
)
def test_a_change_that_is_not_red_fails_the_check_with_its_reason(shared, files, expected):
    assert expected in failure_of(shared[0], 0, files)


def fixed(more):
    return {"calc.py": FIX["calc.py"] + more}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"calc.py": CALC["calc.py"] + "\n"}, f"{RED} still fails"),
        (fixed("def double(a): return 0"), "test_double passed before the change and now fails"),
        (fixed("import pytest\ndef double(a): pytest.skip()"), "test_double has to pass and is now skipped"),
        ({"calc.py": "import os\nos._exit(0)\n"}, "stopped before it had reported every test"),
        (fixed("import os\ndef double(a): os._exit(0)"), "stopped before it had reported every test"),
        ({"calc.py": "import atexit, os\natexit.register(os._exit, 0)\n" + CALC["calc.py"]}, "still fails"),
        (
            fixed("import atexit, os\natexit.register(os._exit, 3)"),
            "no test failed, but the test command exited",
        ),
        (FIX | {"tests/test_calc.py": None}, "has to pass and no longer runs"),
        ({"pytest.ini": "[pytest]\naddopts = -k 'not negative'\n"}, f"{RED} has to pass and no longer runs"),
        ({"tests/test_bug.py": NEW.replace("== 1", "== 3")}, "only the test stage may"),
        (fixed("import missing"), "does not import or compile"),
        (FIX | {"tests/test_more.py": "def test_more():\n    assert False\n"}, "test_more fails"),
    ],
)
def test_a_change_that_is_not_green_fails_the_check_with_its_reason(shared, files, expected):
    assert expected in failure_of(shared[1], 1, files)


@pytest.mark.parametrize(("body", "level"), [("double(2) == 4", "strong"), ("double(2)", "weak")])
def test_the_test_stage_may_rename_and_correct_tests_and_they_are_listed(tmp_path, body, level):
    rewritten = OLD_TESTS.replace("test_double", "test_twice").replace("(1, 2) == 3", "(-1, 2) == 1")
    rewritten = rewritten.replace("double(2) == 4", body)
    with open_harness(tmp_path, TINY_CALC) as harness:
        proof = harness.prove({"tests/test_calc.py": rewritten}, FIX)
        (finding,) = harness.prover.findings()
    assert set(proof.tests_changed) == {"tests/test_calc.py::test_add", "tests/test_calc.py::test_double"}
    assert (proof.level, finding.id, finding.count) == (level, "proof.tests_changed", 2)


def test_a_failing_assertion_added_to_a_test_is_listed_and_no_doubt(tmp_path):
    grown = OLD_TESTS.replace("== 3\n", "== 3\n    assert calc.add(-1, 2) == 1\n")
    with open_harness(tmp_path, TINY_CALC) as harness:
        proof = harness.prove({"tests/test_calc.py": grown}, FIX)
    assert (proof.level, proof.tests_changed) == ("strong", ("tests/test_calc.py::test_add",))


def test_a_file_that_does_not_import_is_red_if_its_tests_later_pass(tmp_path):
    tests = f"from calc import half\n{OLD_TESTS}\n\ndef test_half():\n    assert half(4) == 2\n"
    with open_harness(tmp_path, TINY_CALC) as harness:
        assert harness.finish(0, {"tests/test_calc.py": tests}) is None
        assert "test_half fails" in harness.finish(1, fixed("def half(a): return 0")).reason
        assert harness.finish(1, fixed("def half(a): return a / 2")) is None
        proof = harness.prover.proof()
    assert (proof.level, proof.red_to_green, proof.tests_changed) == (
        "weak",
        ("tests/test_calc.py::test_half",),
        (),
    )
    assert "no assertion was seen to fail" in proof.doubts[0]


def fails_on_run(tmp_path, number):
    return f"def test_flaky():\n    assert len(open('{tmp_path}/runs').read()) != {number}\n"


def test_a_flaky_reproducer_is_not_red(tmp_path):
    with open_harness(tmp_path / "repo", TINY_CALC, project=counted(tmp_path, tiny.COMMAND)[0]) as harness:
        assert "so it is flaky" in harness.finish(0, {"tests/test_bug.py": fails_on_run(tmp_path, 2)}).reason


UNSTABLE = """\
import calc, pytest, uuid

@pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(getattr(calc, "CASES", 3))])
def test_names(name):
    assert name
"""


def test_a_package_under_src_needs_no_install(tmp_path):
    files = {"src/calc/__init__.py": CALC["calc.py"], "tests/test_calc.py": CALC["tests/test_calc.py"]}
    with open_harness(tmp_path, files) as harness:
        assert harness.prove(REPRODUCER, {"src/calc/__init__.py": FIX["calc.py"]}).level == "strong"


def test_a_reproducer_that_hangs_fails_the_check_and_the_run_goes_on(tmp_path, monkeypatch):
    with open_harness(tmp_path, TINY_CALC) as harness:
        harness.prover.baseline()
        with monkeypatch.context() as patch:
            patch.setattr("lockstep_runtime.proof.suite.Suite._hang_limit_seconds", lambda *_: 1)
            (path,) = REPRODUCER
            failure = harness.finish(0, {path: "def test_loops():\n    while True:\n        pass\n"})
        assert "has to fail by a time limit of its own" in failure.reason
        assert harness.finish(0, REPRODUCER) is None


def test_unstable_ids_are_compared_by_function_and_count(tmp_path):
    with open_harness(tmp_path, CALC | {"tests/test_ids.py": UNSTABLE}) as harness:
        assert harness.finish(0, REPRODUCER) is None
        assert "no longer runs" in harness.finish(1, fixed("CASES = 2")).reason
        assert harness.finish(1, FIX) is None
        proof = harness.prover.proof()
    assert (proof.level, proof.tests_changed) == ("strong", ())
    assert "their cases were only counted" in proof.unseen[0]


@pytest.mark.parametrize(
    "command", ["make -s test", "pytest -x tests/test_calc.py && pytest -x tests/test_bug.py"]
)
def test_pytest_reports_however_it_is_started(tmp_path, command):
    files = {
        "Makefile": "test:\n\tPYTHONPATH=. pytest -x\n",
        "conftest.py": "",
        "tests/test_bug.py": "def test_a(): pass",
    }
    with open_harness(tmp_path, CALC | files, project={"test": command}) as harness:
        assert "1 failed, 2 passed" in harness.prover.try_tests(harness.write(REPRODUCER))


def test_pytest_reports_under_xdist_with_plugins_loaded_as_usual(tmp_path):
    with open_harness(
        tmp_path, CALC, project={"test": "python -m pytest -n 1 -p no:hypothesispytest", "env": {}}
    ) as harness:
        assert "1 failed, 2 passed" in harness.prover.try_tests(harness.write(REPRODUCER))


SCRIPT = {"test": "for t in tests/*.sh; do sh $t || exit; done"}
SCRIPTS = {"tests/a.sh": "true", "value": "1"}


def test_exit_codes_alone_are_weak(tmp_path):
    with open_harness(tmp_path, SCRIPTS, project=SCRIPT) as harness:
        assert "still exits with 0" in harness.finish(0, {"tests/b.sh": "true"}).reason
        assert harness.finish(0, {"tests/b.sh": "grep -q 2 value"}) is None
        assert "exited with 1" in harness.finish(1, {"value": "3"}).reason
        assert harness.finish(1, {"value": "2"}) is None
        proof = harness.prover.proof()
    assert (proof.level, len(proof.doubts)) == ("weak", 1)


@pytest.mark.parametrize("command", ["python -m pytest", "python -m pytest tests"])
def test_a_base_with_no_tests_can_get_a_strong_proof(tmp_path, command):
    with open_harness(tmp_path, {"calc.py": CALC["calc.py"]}, project={"test": command}) as harness:
        assert harness.prove(REPRODUCER, FIX).level == "strong"


# With -S, Python does not load lockstep's reporter from the virtualenv, so only the exit code is left.
@pytest.mark.parametrize(("python", "level"), [("python", "strong"), ("python -S", "weak")])
def test_a_base_with_no_tests_gets_a_weak_proof_only_without_results(tmp_path, python, level):
    case = "import calc, unittest\nclass T(unittest.TestCase):\n"
    case += "    def test_negative(self): assert calc.add(-1, 2) == 1\n"
    project = {"test": f"{python} -m unittest discover -s tests"}
    with open_harness(tmp_path, {"calc.py": CALC["calc.py"]}, project=project) as harness:
        assert harness.prove({"tests/test_bug.py": case}, FIX).level == level


def test_a_hanging_reproducer_fails_the_check_and_is_waited_for_once(tmp_path, monkeypatch):
    project = {"test": f"echo >>{tmp_path}/runs; {SCRIPT['test']}"}
    with open_harness(tmp_path / "repo", SCRIPTS, project=project) as harness:
        with monkeypatch.context() as patch:
            patch.setattr(suite, "HANG_FACTOR", 1)
            patch.setattr(suite, "HANG_SECONDS", 2)
            assert "time limit of its own" in harness.finish(0, {"tests/b.sh": "sleep 600"}).reason
            assert "were stopped" in harness.prover.try_tests(harness.workspace.snapshot())
        assert len((tmp_path / "runs").read_text()) == 2
        assert harness.prove({"tests/b.sh": "grep -q 2 value"}, {"value": "2"}).level == "weak"


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        (CALC, "no-such-runner", "(?s)exited with 127.*in `setup`.*no-such-runner: command not found"),
        (CALC | {"calc.py": "import absent"}, "python -m pytest", "(?s)did not load.*in `setup`.*'absent'"),
        (CALC, "python -m pytest --no-such-flag", "unrecognized arguments"),
        (CALC, "exit 1", "`reports`"),
        (CALC, "python -m pytest tsets", "not found: tsets"),
        ({"src/calc.py": "", "tests/test_calc.py": "import calc"}, "pytest", "PYTHONPATH: src"),
        (
            {"test_calc.py": "import unittest\nclass T(unittest.TestCase):\n    def test(self): assert 0\n"},
            "python -S -m unittest",
            "run the same tests with `python -m pytest`",
        ),
    ],
)
def test_a_suite_that_cannot_run_is_refused(tmp_path, files, command, expected):
    with (
        open_harness(tmp_path, files, project={"test": command}) as harness,
        pytest.raises(Refused, match=expected),
    ):
        harness.prover.baseline()


def test_the_deadline_ends_a_hanging_suite(tmp_path):
    with (
        pytest.raises(Ended, match="deadline"),
        open_harness(tmp_path, CALC, project={"test": "sleep 60"}, minutes=0.03) as harness,
    ):
        harness.prover.baseline()


@pytest.mark.parametrize(("base", "level"), [(TINY_CALC, "kept"), (TINY_CALC | REPRODUCER, "strong")])
def test_with_no_test_stage_only_a_fixed_test_is_strong(tmp_path, base, level):
    with open_harness(tmp_path, base, stages=(BUILD,)) as harness:
        assert harness.finish(0, FIX) is None
        assert harness.prover.proof().level == level


def test_a_revision_needs_no_red(tmp_path):
    with open_harness(tmp_path, TINY_CALC, revising=True) as harness:
        proof = harness.prove({}, FIX)
    assert (proof.level, proof.doubts) == (
        "weak",
        ("No test was seen to fail before the change and pass after it.",),
    )


def test_a_later_stage_that_changes_files_is_checked_again(tmp_path):
    with open_harness(
        tmp_path, TINY_CALC | REPRODUCER, stages=(BUILD, Stage("tidy", "", "any", "answer"))
    ) as harness:
        assert harness.finish(0, FIX) is None
        assert "now fails" in harness.finish(1, {"calc.py": CALC["calc.py"]}).reason
        assert harness.prover.proof().level == "none"
        assert harness.finish(1, fixed("# Tidy.\n")) is None
        proof = harness.prover.proof()
    greens = [receipt.tree for receipt in proof.receipts if receipt.check == "green"]
    assert (proof.level, greens[-1]) == ("strong", harness.start)


def test_checks_run_on_the_tree_and_need_no_suite(tmp_path):
    stages = (Stage("edit", "", "any", "answer", checks=("grep 2 value || cat ~/planted",)),)
    with open_harness(tmp_path, SCRIPTS, project={"test": None}, stages=stages) as harness:
        harness.sh("touch ~/planted")
        assert "the check `grep 2 value" in harness.finish(0, {"value": "3"}).reason
        assert harness.finish(0, {"value": "2"}) is None
        proof = harness.prover.proof()
    assert (proof.level, [receipt.exit_code for receipt in proof.receipts]) == ("none", [1, 0])


IMPROVE = (Stage("improve", "", "source", "score-improves"),)


@pytest.mark.parametrize(("goal", "worse", "better"), [("higher", "-1", "1e-3"), ("lower", "1", "-.5")])
def test_a_score_must_be_measured_and_strictly_better(tmp_path, goal, worse, better):
    project = SCRIPT | {"score": "sh score", "score_goal": goal}
    with open_harness(
        tmp_path, SCRIPTS | {"score": "echo 9; echo 0"}, project=project, stages=IMPROVE
    ) as harness:
        for score in ("0.0", worse):
            assert f"has to be {goal} than 0" in harness.finish(0, {"score": f"echo {score}"}).reason
        for score in ("nan", "-inf", "1e999", "", f"{better} ms"):
            assert "not a finite number" in harness.finish(0, {"score": f"echo {score}"}).reason
        assert "exited with 1" in harness.finish(0, {"score": f"echo {better}; false"}).reason
        assert "test command" in harness.finish(0, {"score": f"echo {better}", "tests/a.sh": "false"}).reason
        assert harness.finish(0, {"tests/a.sh": "true"}) is None
        assert harness.prover.proof().receipts[-1].score == float(better)


def test_a_base_with_no_score_is_refused(tmp_path):
    project = SCRIPT | {"score": "echo fast"}
    with (
        open_harness(tmp_path, SCRIPTS, project=project, stages=IMPROVE) as harness,
        pytest.raises(Refused, match="no score"),
    ):
        harness.prover.baseline()


def test_on_a_slow_suite_only_the_affected_tests_are_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(proof_module, "SLOW_SECONDS", 0)
    with open_harness(tmp_path, TINY_CALC) as harness:
        harness.prover.baseline()
        tree = harness.write(REPRODUCER)
        assert "1 failed, 0 passed" in harness.prover.try_tests(tree)
        assert "1 failed, 2 passed" in harness.prover.try_tests(tree, everything=True)


def test_pytests_own_junit_file_does_not_count_its_tests_twice(tmp_path):
    with open_harness(
        tmp_path, CALC, project={"test": "python -m pytest --junitxml=r.xml", "reports": ("r.xml",)}
    ) as harness:
        assert harness.prover.try_tests(harness.workspace.base_tree).startswith("0 failed, 2 passed")


def table_of_sums(*rows):
    """Return a test file with a test for each row, whose name appears nowhere in the file."""
    text = f"""\
import calc

for a, b, total in {list(rows)}:
    def check(a=a, b=b, total=total):
        assert calc.add(a, b) == total
    globals()[f"test_sum_{{total}}"] = check
"""
    return {"tests/test_table.py": text}


def test_a_row_that_the_test_stage_replaces_is_a_doubt_and_no_refusal_under_junit(tmp_path):
    project = {"test": tiny.JUNIT_COMMAND, "reports": ("junit.xml",)}
    with open_harness(tmp_path, TINY_CALC | table_of_sums((1, 2, 3), (2, 2, 4)), project=project) as harness:
        harness.prover.baseline()
        assert harness.finish(0, table_of_sums((1, 2, 3), (-1, 2, 1))) is None
        assert harness.finish(1, FIX) is None
        proof = harness.prover.proof()
    assert (proof.level, proof.doubt_codes) == ("weak", ("test-dropped",))


JUNIT = {"test": tiny.JUNIT_COMMAND, "reports": ("junit.xml",)}
MOVED_IMPORT = {"tests/test_calc.py": "import sums\n" + OLD_TESTS}
MOVED_MODULE = {"sums.py": "from calc import add\n"}


@pytest.mark.parametrize(("files", "project"), [(CALC, {}), (TINY_CALC, JUNIT)], ids=["pytest", "junit"])
def test_old_tests_that_only_load_again_give_a_weak_proof(tmp_path, files, project):
    with open_harness(tmp_path, files, project=project) as harness:
        harness.prover.baseline()
        proof = harness.prove(MOVED_IMPORT, MOVED_MODULE)
    assert (proof.level, proof.red_to_green) == ("weak", ())
    assert "no-reproducer" in proof.doubt_codes


def test_old_tests_that_load_again_do_not_sink_a_real_reproducer(tmp_path):
    with open_harness(tmp_path, CALC) as harness:
        harness.prover.baseline()
        proof = harness.prove(MOVED_IMPORT | REPRODUCER, MOVED_MODULE | FIX)
    assert proof.red_to_green == (RED,)


@pytest.mark.parametrize(
    "tests",
    [
        {"tests/test_new.py": "import sums\n"},
        {
            "tests/test_calc.py": MOVED_IMPORT["tests/test_calc.py"]
            + "\nimport pytest\n@pytest.mark.skip\ndef test_new():\n    assert False\n"
        },
    ],
    ids=["no test", "skipped test"],
)
def test_a_file_that_loads_again_is_refused_if_what_was_written_does_not_run(tmp_path, tests):
    with open_harness(tmp_path, CALC) as harness:
        harness.prover.baseline()
        assert harness.finish(0, tests) is None
        assert harness.finish(1, MOVED_MODULE).code == "reproducer-still-fails"


def test_a_failing_row_that_vanishes_with_the_fix_is_refused_under_junit(tmp_path):
    rows = table_of_sums((1, 2, 3), (-1, 2, 1))["tests/test_table.py"]
    vanishing = rows.replace(
        "    globals()", "    if a > 0 or not hasattr(calc, 'FIXED'):\n        globals()"
    )
    with open_harness(tmp_path, TINY_CALC | table_of_sums((1, 2, 3), (2, 2, 4)), project=JUNIT) as harness:
        harness.prover.baseline()
        assert harness.finish(0, {"tests/test_table.py": vanishing}) is None
        failure = harness.finish(1, {"calc.py": TINY_CALC["calc.py"] + "FIXED = True\n"})
    assert failure.code == "test-no-longer-runs"


@pytest.mark.parametrize("project", [{}, JUNIT], ids=["own report", "junit"])
def test_a_second_test_stage_that_drops_the_first_reproducer_gives_a_weak_proof(tmp_path, project):
    def table(**rows):
        lines = (f"globals()['test_' + {name!r}] = lambda: check({claim})\n" for name, claim in rows.items())
        return {"tests/test_table.py": "import calc\ndef check(claim):\n    assert claim\n" + "".join(lines)}

    old, first, second = "calc.add(1, 2) == 3", "calc.add(-1, 2) == 1", "calc.add(-2, 2) == 2"
    with open_harness(tmp_path, TINY_CALC | table(old=old), project=project) as harness:
        harness.prover.baseline()
        harness.prove(table(old=old, first=first), FIX)
        undone = {"calc.py": CALC["calc.py"].replace("abs(a) + b", "0 if a == -1 else max(a, 0) + b")}
        proof = harness.prove(table(old=old, second=second), undone)
    assert (proof.level, proof.red_to_green) == ("weak", ("tests/test_table.py::test_second",))
    assert "reproducer-weakened" in proof.doubt_codes
