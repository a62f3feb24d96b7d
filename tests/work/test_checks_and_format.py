"""Whole runs of the built-in strategies in a repository that has `checks`, `format` or `projects`."""

import shutil

import pytest

from support import bug, parts
from support.bug import answer, call
from support.repos import lockstep
from support.runs import repo_with, run_fix, scripted

pytestmark = pytest.mark.slow

LINT = {"lint.sh": "! grep -rn 'import os' --include='*.py' calc.py tests\n"}
CHECKS = "checks: [sh lint.sh]"
FORMAT = {"format.sh": "sed -i 's/  *$//' calc.py notes.txt tests/*.py\n", "notes.txt": "unrelated  \n"}
UNUSED_IMPORT = call("edit_file", path="calc.py", old="def add", new="import os\ndef add")
FIX = call("edit_file", path="calc.py", old="a - b", new="a + b")
DONE = answer("add() now adds.")


def receipts(outcome, check):
    return [each for each in outcome.record["receipts"] if each["check"] == check]


def test_the_model_is_shown_what_the_linter_says_and_corrects_it(tmp_path):
    repo = repo_with(tmp_path, top=CHECKS, files=LINT)
    correction = call("edit_file", path="calc.py", old="import os\n", new="")
    outcome = run_fix(repo, [*bug.REPRODUCING_TURNS, FIX, UNUSED_IMPORT, DONE, correction, DONE])
    assert "has to pass `sh lint.sh`" in outcome.sent_to_model(0)
    assert "calc.py:1:import os" in outcome.sent_to_model(-2)
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "strong")
    assert "import os" not in outcome.proposed("calc.py")


def test_a_change_that_keeps_failing_a_check_is_not_proposed(tmp_path):
    repo = repo_with(tmp_path, top=CHECKS, files=LINT)
    outcome = run_fix(repo, [*bug.REPRODUCING_TURNS, FIX, UNUSED_IMPORT, DONE, DONE, DONE])
    assert (outcome.record["status"], outcome.record["code"]) == ("failed", "check-command-fails")


def test_a_check_that_fails_on_the_base_is_reported_and_does_not_block(tmp_path):
    outcome = run_fix(repo_with(tmp_path, top="checks: [exit 3]"), bug.FIXING_TURNS)
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "strong")
    assert "`exit 3` fails on the base too" in outcome.findings["proof.check_fails_on_base"]["text"]
    assert [each["exit_code"] for each in receipts(outcome, "check")] == [3, 3]


OLD_FINDING = LINT | {"tests/old.py": "import os\n"}


def test_new_findings_of_a_check_that_fails_on_the_base_make_the_proof_weak(tmp_path):
    repo = repo_with(tmp_path, top=CHECKS, files=OLD_FINDING)
    outcome = run_fix(repo, [*bug.REPRODUCING_TURNS, FIX, UNUSED_IMPORT, DONE, DONE])
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "weak")
    assert [doubt["code"] for doubt in outcome.record["doubts"]] == ["check-finds-more"]


def test_the_model_is_shown_only_the_new_findings_and_corrects_them(tmp_path):
    repo = repo_with(tmp_path, top=CHECKS, files=OLD_FINDING)
    correction = call("edit_file", path="calc.py", old="import os\n", new="")
    outcome = run_fix(repo, [*bug.REPRODUCING_TURNS, FIX, UNUSED_IMPORT, DONE, correction, DONE])
    assert "calc.py:1:import os" in outcome.sent_to_model(-2)
    assert "old.py:1" not in outcome.sent_to_model(-2)
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "strong")


def test_a_test_stage_is_told_of_new_findings_while_it_can_still_correct_them(tmp_path):
    repo = repo_with(tmp_path, entry="stages:\n" + STAGES, top=CHECKS, files=OLD_FINDING)
    careless = call("write_file", path="tests/test_add.py", content="import os\n" + bug.REPRODUCER)
    outcome = run_fix(repo, [careless, DONE, *bug.FIXING_TURNS])
    assert "tests/test_add.py:1:import os" in outcome.sent_to_model(2)
    assert outcome.record["proof"] == "strong"


def test_a_check_finds_the_change_committed_as_it_would_in_ci(tmp_path):
    top = 'checks: [git diff --exit-code, test -z "$(git status --porcelain)"]'
    outcome = run_fix(repo_with(tmp_path, top=top), bug.FIXING_TURNS)
    assert [each["exit_code"] for each in receipts(outcome, "check")] == [0, 0]
    assert outcome.record["proof"] == "strong"


def test_a_test_stage_is_told_of_a_check_if_no_later_stage_may_edit_its_tests(tmp_path):
    repo = repo_with(tmp_path, entry="stages:\n" + STAGES, top=CHECKS, files=LINT)
    careless = call("write_file", path="tests/test_add.py", content="import os\n" + bug.REPRODUCER)
    outcome = run_fix(repo, [careless, DONE, *bug.FIXING_TURNS])
    assert "tests/test_add.py:1:import os" in outcome.sent_to_model(2)
    assert outcome.record["proof"] == "strong"


STAGES = """\
  - {prompt: Test it., write: tests, until: tests-fail}
  - {prompt: Fix it., write: any, until: tests-pass}
"""


ENGINE = """\
if [ "$LOCKSTEP_STAGE" = reproduce ]; then
  in-project core cp ../reproducer.txt ../tests/test_add.py
elif grep -q 'calc.py:1:import os'; then
  sed -i 1d calc.py
else
  sed -i -e '1i import os' -e 's/a - b/a + b  /' calc.py
fi
echo '{"summary": "add() now adds."}'
"""


def test_an_external_engine_can_enter_a_project_and_gets_the_checks_and_the_formatter(tmp_path):
    top = "engine: {command: sh engine.sh}\nformat: sh format.sh\n"
    top += "projects: {core: {dir: tests, checks: cd .. && sh lint.sh}}"
    files = LINT | FORMAT | {"engine.sh": ENGINE, "reproducer.txt": bug.REPRODUCER}
    outcome = run_fix(repo_with(tmp_path, top=top, files=files), [])
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "strong"), outcome.stderr
    assert [each["exit_code"] for each in receipts(outcome, "check")] == [1, 0, 0]
    assert outcome.proposed("calc.py") == bug.FILES["calc.py"].replace("a - b", "a + b").strip()


def test_mend_can_fix_a_check_that_fails_on_the_base(tmp_path):
    spec = bug.SPEC.replace(
        "use: fix", "use: mend\n    on: manual\n    context: []\n    outputs: [pull-request]"
    )
    files = LINT | {"calc.py": "import os\n" + bug.FILES["calc.py"]}
    repo = repo_with(tmp_path, spec, top=CHECKS, files=files)
    outcome = scripted(
        repo, [call("edit_file", path="calc.py", old="import os\n", new=""), DONE], "run", "fix"
    )
    assert (outcome.record["status"], outcome.record["proof"]) == ("succeeded", "strong")


def test_format_changes_only_the_touched_files_and_costs_no_turn(tmp_path):
    repo = repo_with(tmp_path, top="format: sh format.sh", files=FORMAT)
    turns = [
        call("write_file", path="tests/test_add.py", content=bug.REPRODUCER.replace("5\n", "5  \n")),
        DONE,
        call("edit_file", path="calc.py", old="a - b", new="a + b   "),
        call("run_tests"),
        DONE,
    ]
    outcome = run_fix(repo, turns)
    assert "The formatter changed calc.py" in outcome.sent_to_model()
    assert (outcome.record["proof"], outcome.record["turns"]) == ("strong", len(turns))
    assert outcome.changed() == ["calc.py", "tests/test_add.py"]
    assert "a + b\n" in outcome.proposed("calc.py")
    assert outcome.proposed("tests/test_add.py").strip() == bug.REPRODUCER.strip()
    assert len(receipts(outcome, "green")) == 1


@pytest.mark.parametrize("command", ["no-such-formatter", "rm calc.py; ln -s tinytest.py calc.py; exit 1"])
def test_a_broken_formatter_does_not_lose_the_fix(tmp_path, command):
    outcome = run_fix(repo_with(tmp_path, top=f"format: {command}"), bug.FIXING_TURNS)
    assert outcome.record["proof"] == "strong"
    assert "a + b" in outcome.proposed("calc.py")
    assert "format.failed" in outcome.findings


def test_a_change_that_switches_the_formatter_off_is_weak(tmp_path):
    repo = repo_with(tmp_path, top="format: sh format.sh", files=FORMAT)
    turns = [
        *bug.REPRODUCING_TURNS,
        call("edit_file", path="calc.py", old="a - b", new="a + b   "),
        call("write_file", path="format.sh", content="true\n"),
        DONE,
        DONE,
    ]
    outcome = run_fix(repo, turns)
    assert outcome.record["proof"] == "weak"
    assert "sh format.sh" in outcome.sent_to_model()


APPLICATION = """\
forge: github
projects:
  backend:
    test: python -S -I tinytest.py
    checks: [sh lint.sh]
  frontend:
    dir: frontend
    test: npm test
strategies:
  fix:
"""
NODE_TEST = (
    'const {{ test }} = require("node:test");\nconst assert = require("node:assert");\n'
    'test("{name}", () => assert.equal(require("./total.js").total({items}), {total}));\n'
)
FRONTEND = {
    "frontend/package.json": '{"scripts": {"test": "sh lint.sh && node --test"}}\n',
    "frontend/lint.sh": "! grep -Hn 'var ' total.js\n",
    "frontend/total.js": "exports.total = (items) => items.reduce((a, b) => a + b);\n",
    "frontend/total.test.js": NODE_TEST.format(name="adds", items="[1, 2]", total=3),
}


@pytest.mark.e2e
def test_a_fix_in_a_node_frontend_beside_a_python_backend_is_strong(tmp_path):
    assert shutil.which("npm", path=parts.search_path())
    repo = repo_with(tmp_path, APPLICATION, files=FRONTEND | LINT)
    reproducer = NODE_TEST.format(name="sums nothing", items="[]", total=0)
    turns = [
        call("write_file", path="frontend/empty.test.js", content=reproducer),
        DONE,
        call("edit_file", path="frontend/total.js", old="a + b);", new="a + b, 0);\nvar unused;"),
        DONE,
        call("edit_file", path="frontend/total.js", old="\nvar unused;", new=""),
        DONE,
    ]
    outcome = run_fix(repo, turns, env={"PATH": parts.search_path()})
    assert "The project frontend is in the folder `frontend`" in outcome.sent_to_model(0)
    assert "total.js:2:var unused" in outcome.sent_to_model(-2)
    assert outcome.record["proof"] == "strong"
    assert {each["project"] for each in receipts(outcome, "green")} == {"backend", "frontend"}
    assert "projects.frontend.test" in lockstep(repo, "ls").stdout
