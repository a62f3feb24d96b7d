"""`lockstep test`, which replays a strategy's cases against a scripted model."""

import json
import re

import pytest

from lockstep.diagnostics import Log
from lockstep.scripted import cases
from lockstep.spec.strategy import built_ins
from lockstep_runtime.proof import scores
from lockstep_runtime.proof.suite import FailedBuild
from support import shop
from support.repos import commit, git, lockstep, make_repo, write_files

ASK = "on: manual\ndeny-tools: [run]\nstages: [{prompt: Answer.}]\noutputs: [comment]\n"
TURN = "turns: [{summary: Done.}]\n"
EXPECT = "expect: {status: succeeded}\n"
CASE = TURN + EXPECT


def replayed(folder, *args, exit_code=0):
    result = lockstep(folder, "test", *args, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def refusal(folder, *args):
    result = lockstep(folder, "test", *args)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return result.stderr


def carrying(case, strategy=ASK):
    return {"s/strategy.yml": strategy, "s/cases/a.yml": case}


@pytest.mark.slow
@pytest.mark.parametrize("name", built_ins())
def test_each_built_ins_cases_pass_and_cover_both_success_and_another_status(tmp_path, name):
    found = replayed(tmp_path, name)["cases"]
    assert {case["record"]["status"] for case in found} > {"succeeded"}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("printed", ["nan", "-inf", "fast"])
def test_a_score_that_is_no_number_never_passes(tmp_path, printed):
    case = f"""\
entry: {{test: "true", score: cat score, score-goal: lower}}
files: {{score: "5"}}
turns:
  - {{tool: write_file, input: {{path: score, content: {printed}}}}}
  - summary: Better.
  - summary: Better.
  - summary: Better.
expect: {{status: failed, reason: not a finite number, proof: none}}
"""
    improve = (shop.DATA / "specs/strategies/improve/strategy.yml").read_text()
    write_files(tmp_path, carrying(case, improve))
    assert replayed(tmp_path, "s")["ok"]


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        (TURN + "expect: {status: failed}", "status: expected failed, got succeeded"),
        (TURN + "expect: {status: succeeded, proof: strong}", "proof: expected strong, got none"),
        (TURN + "expect: {status: succeeded, changed: a.py}", "changed: expected ['a.py'], got []"),
        (TURN + "expect: {status: succeeded, labels: [bug]}", "labels: expected ['bug'], got []"),
        (TURN + "expect: {status: succeeded, review: 'a:1'}", "review: expected ['a:1'], got []"),
        (TURN + "expect: {status: succeeded, reason: luck}", "reason: expected it to hold 'luck'"),
        (TURN + "expect: {status: succeeded, findings: [x]}", "findings: expected ['x'] among []"),
        ("turns: [{summary: A}, {summary: B}]\n" + EXPECT, "the script is not used up: the run took 1 of 2"),
        ("turns: [{summary: A}]\nexpect: {status: succeeded, code: turns-used}", "code: expected turns-used"),
        ("turns: [{tool: list_files}]\nexpect: {status: errored}", "the script ran out"),
    ],
)
def test_a_case_that_is_not_met_fails_and_says_how(tmp_path, case, problem):
    write_files(tmp_path, carrying(case))
    (found,) = replayed(tmp_path, "s", exit_code=1)["cases"]
    (reported,) = found["problems"]
    assert reported.startswith(problem)


def test_a_script_that_ran_out_names_the_call_that_was_refused(tmp_path):
    write_files(tmp_path, carrying("turns: [{tool: read_file, input: {path: ../a}}]\n" + EXPECT))
    (found,) = replayed(tmp_path, "s", exit_code=1)["cases"]
    assert found["problems"][-1] == "a call failed: Refused: ../a is outside the repository."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "reason", "output"),
    [
        ("true", "the check `cat missing` exited with 1", "| cat: missing: No such file"),
        ("echo oops; exit 3", "could not run, because the build `echo oops; exit 3` exited with 3", "| oops"),
    ],
)
def test_a_script_that_ran_out_names_the_command_that_failed(tmp_path, build, reason, output):
    strategy = "on: manual\nstages: [{prompt: Answer., checks: [cat missing]}]\noutputs: [comment]\n"
    write_files(tmp_path, carrying(f"entry: {{build: '{build}'}}\n{CASE}", strategy))
    shown = lockstep(tmp_path, "test", "s").stdout
    assert reason in shown and output in shown and "provider" not in shown, shown


def test_a_score_is_not_blamed_for_a_failed_build():
    failure = scores._score_or_failure(FailedBuild(3, "oops", 0.1, build="make"))
    assert failure.reason == "the score command could not run, because the build exited with 3"


def test_progress_names_the_file_whatever_the_order_of_the_arguments(tmp_path):
    turns = "turns: [{tool: read_file, input: {end_line: 1, path: a.md}}, {summary: Done.}]\n"
    write_files(tmp_path, carrying("files: {a.md: text}\n" + turns + EXPECT))
    assert "read_file a.md" in lockstep(tmp_path, "test", "s", "-v").stderr


def test_an_empty_folder_of_cases_is_not_an_error(tmp_path):
    write_files(tmp_path, {"lockstep.yml": "forge: github\nstrategies:\n  s: {use: ./s}\n", **carrying(CASE)})
    (tmp_path / "lockstep-cases").mkdir()
    assert len(replayed(tmp_path)["cases"]) == 1


def test_the_manuals_strategy_passes_the_manuals_case(tmp_path):
    page = (shop.DATA / "docs/reference/strategies.md").read_text()
    write_files(tmp_path, dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL)))
    assert lockstep(tmp_path, "compile", "--strict").exit_code == 0
    assert len(replayed(tmp_path, "./docs")["cases"]) == 1


def test_a_strategy_without_cases_fails_the_command(tmp_path):
    spec = "forge: github\nstrategies:\n  bare: {use: ./bare.yml}\n"
    write_files(tmp_path, {"lockstep.yml": spec, "bare.yml": ASK, **carrying(CASE)})
    assert replayed(tmp_path, exit_code=1) == {"ok": False, "cases": [], "without_cases": ["bare"]}
    assert not replayed(tmp_path, "s", "bare", exit_code=1)["ok"]
    assert "did you mean `bare`?" in refusal(tmp_path, "baree")


@pytest.mark.parametrize("argument", ["", "ours", "s", "s/", "s/strategy.yml", "s/cases", "s/cases/a.yml"])
def test_a_case_can_be_selected_by_entry_folder_or_file(tmp_path, argument):
    saved = b"\xef\xbb\xbf" + CASE.replace("\n", "\r\n").encode()
    write_files(
        tmp_path, {"lockstep.yml": "forge: github\nstrategies:\n  ours: {use: ./s}\n", **carrying(saved)}
    )
    assert (
        lockstep(tmp_path, "test", *argument.split()).stdout == "ok   s/cases/a.yml\n\n1 passed, 0 failed\n"
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tiket: {title: A}", "3:1: error[unknown-key]: unknown key `tiket`"),
        ("test: make", "indent it under `entry:`"),
        ("entry: {setup: make}", "3:9: error[misplaced-key]: `setup` does not belong here"),
        ("entry: {sandbox: {network: host}}", "must stay in the sandbox"),
        ("entry: {env: {A: b}}", "must stay in the sandbox"),
        ("entry: {outputs: [labels]}", "3:19: error[labels-not-listed]: the `labels` output has no labels"),
        (
            "files: {../out: x}",
            "3:9: error[case-files-invalid]: `../out` is not a file of the case's repository",
        ),
        ("files: {/tmp/out: x}", "is not a file of"),
        ("files: {a/../../out: x}", "is not a file of"),
        ("change: {.GIT/config: x}", "is not a file of"),
        ("files: {a: x, a/b: y}", "`a` is both a file and a folder"),
        ("files: {a: [x]}", "expected text, found a list"),
        ("from: ../../..", "3:7: error[case-files-invalid]: `../../..` holds no file that a case may use"),
        ("from: ../link", "holds no file"),
        ("commit: abcdef0", "3:9: error[unknown-revision]: this repository has no revision"),
        ("commit: abcdef0\nfiles: {}", "`commit` and `files` cannot be used together"),
        ("strategy: fix", "there is no lockstep.yml"),
    ],
)
def test_a_bad_case_is_refused_with_its_place_and_nothing_runs(tmp_path, line, expected):
    write_files(tmp_path, {"private/notes": "x"})
    repo = make_repo(tmp_path / "repo", {**carrying(f"{CASE}{line}\n"), "s/cases/good.yml": CASE})
    (repo / "s/link").symlink_to(tmp_path / "private")
    assert expected in refusal(repo, "s")


def test_a_shared_strategys_cases_are_those_of_its_pin(tmp_path):
    shared = make_repo(tmp_path / "shared.git", carrying(f"from: ../../fixture\n{CASE}") | {"fixture/a": "x"})
    spec = f"forge: github\nstrategies:\n  ask:\n    use: file://{shared}//s@trunk\n"
    app = make_repo(tmp_path / "app", {"lockstep.yml": spec})
    assert lockstep(app, "compile").exit_code == 0
    commit(shared, {"s/cases/a.yml": "turns: []\n" + EXPECT})
    assert len(replayed(app)["cases"]) == 1
    assert not replayed(app, "../shared.git/s", exit_code=1)["ok"]


@pytest.mark.parametrize("source", ["file://{}//s@trunk", "{}/s", "../shared/s/cases/a.yml"])
def test_a_shared_case_cannot_use_this_repositorys_spec_or_skip_the_sandbox(tmp_path, source):
    app = make_repo(tmp_path / "app", {"lockstep.yml": f"{shop.TOP}setup: make\nstrategies:\n  fix:\n"})
    shared = make_repo(tmp_path / "shared", carrying(CASE))
    assert "so it needs a sandbox" in refusal(app, source.format(shared), "--no-sandbox")
    commit(shared, carrying(f"strategy: fix\ncommit: {git(app, 'rev-parse', 'HEAD')}\n{CASE}"))
    assert "cannot use this repository's spec" in refusal(app, source.format(shared))


def test_a_case_with_its_own_files_gets_no_setup_and_no_extra_readable_paths(tmp_path):
    write_files(tmp_path, {"opened/file": "x"})
    spec = f"""\
forge: github
setup: touch {tmp_path}/set-up
sandbox: {{read: [{tmp_path}/opened]}}
strategies:
  own:
    on: manual
    stages: [{{prompt: Look., checks: ["test -f a && ! cat {tmp_path}/opened/file"]}}]
    outputs: []
"""
    turns = f"turns: [{{tool: run, input: {{command: touch {tmp_path}/out}}}}, {{summary: Done.}}]\n"
    case = f"strategy: own\nfiles: {{a: x}}\n{turns}{EXPECT}"
    app = make_repo(tmp_path / "app", {"lockstep.yml": spec, "lockstep-cases/a.yml": case})
    assert len(replayed(app)["cases"]) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app", "opened"]


def test_a_commit_that_was_only_fetched_is_not_set_up(tmp_path):
    app = make_repo(tmp_path, {"lockstep.yml": "forge: github\nstrategies:\n  triage:\n"})
    other = git(app, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "a stranger's")
    write_files(app, {"case.yml": f"strategy: triage\ncommit: {other}\n{CASE}"})
    assert "case.yml:2:9: error[commit-not-in-history]: this commit is not in HEAD's history" in refusal(
        app, "case.yml"
    )


def test_a_case_with_a_change_tests_a_revision(tmp_path):
    case = """\
files: {docs/a.md: old, docs/b.md: old}
change: {docs/a.md: teh new, docs/b.md: null}
turns:
  - {tool: edit_file, input: {path: docs/a.md, old: teh, new: 1.10}}
  - summary: Done.
expect: {status: succeeded, changed: [docs/a.md]}
"""
    write_files(tmp_path, carrying(case, shop.DOCS))
    assert replayed(tmp_path, "s")["ok"]


def test_only_an_mcp_tools_arguments_are_typed():
    arguments = "{a: 1.10, b: '2', c: [true]}"
    text = f"turns: [{{calls: [{{tool: run, input: {arguments}}}, {{tool: s__t, input: {arguments}}}]}}]\n"
    (turn,) = cases.turns_of(cases.load("a.yml", (text + EXPECT).encode(), Log()))
    assert [call["input"] for call in turn["calls"]] == [
        {"a": "1.10", "b": "2", "c": ("true",)},
        {"a": 1.1, "b": "2", "c": [True]},
    ]


def test_a_script_that_ran_out_has_a_code_of_its_own(tmp_path):
    write_files(tmp_path, carrying("turns: [{tool: list_files}]\n" + EXPECT))
    (found,) = replayed(tmp_path, "s", exit_code=1)["cases"]
    assert found["record"]["code"] == "script-ran-out"
    assert "provider" not in found["record"]["reason"]


def app_with_a_case_of_its_own_files(folder, top, stage):
    spec = f"forge: github\n{top}\nstrategies:\n  own: {{on: manual, stages: [{stage}], outputs: []}}\n"
    case = f"strategy: own\nfiles: {{a: x}}\n{CASE}"
    return make_repo(folder, {"lockstep.yml": spec, "lockstep-cases/a.yml": case})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "check"),
    [
        ("build: python migrate.py\nservices: {db: {use: postgres}}", "test -f a"),
        ("build: cp a built", "test -f built"),
    ],
)
def test_a_case_with_its_own_files_keeps_the_build_unless_the_spec_has_services(tmp_path, top, check):
    app = app_with_a_case_of_its_own_files(tmp_path, top, f"{{prompt: Look., checks: [{check}]}}")
    assert replayed(app)["ok"]


@pytest.mark.slow
def test_a_blocked_case_with_its_own_files_says_what_a_commit_would_give_it(tmp_path):
    top, stage = "build: cat missing\ntest: 'true'", "{prompt: Look., write: [a], until: tests-pass}"
    (found,) = replayed(app_with_a_case_of_its_own_files(tmp_path, top, stage), exit_code=1)["cases"]
    assert found["problems"][-1].startswith("without `commit`, a case gets none of your files")


def test_a_command_that_writes_nothing_does_not_speak_of_changed_files(tmp_path):
    write_files(tmp_path, carrying("tiket: {}\n" + CASE))
    assert refusal(tmp_path, "s").endswith("\n1 error.\n")
