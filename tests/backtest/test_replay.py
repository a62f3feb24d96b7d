"""`lockstep backtest` with no key: the real commit plays the model."""

import json
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from lockstep.backtest import hints
from lockstep.backtest.cases import Case, summarise
from lockstep.backtest.text import format_report
from lockstep_runtime.proof.sides import with_tests_of
from support.fix_history import DOUBLES, SPEC, backtest, file_with_test, footprint
from support.repos import commit, git, lockstep


@pytest.mark.slow
def test_the_report_has_a_table_a_total_and_the_cause_of_each_failure(repo, commits):
    (repo / "calc.py").write_text("half an edit")
    before = footprint(repo)
    result = lockstep(repo, "backtest")
    rows = [line.split()[:3] for line in result.stdout.split("\n\n")[0].strip().splitlines()[1:]]
    assert rows == [
        [commits["unseen"][:10], "failed", "-"],
        [commits["double"][:10], "proposed", "strong"],
        [commits["tidy"][:10], "skipped", "-"],
        [commits["add"][:10], "proposed", "strong"],
    ]
    assert "cause  [commit-tests-not-run] `test` never ran the commit's tests: test_one\n" in result.stdout
    assert "hint  Widen `test`" in result.stdout and result.stdout.count("hint  ") == 1
    assert "do not go from red to green: they pass without its source" in result.stdout
    assert "2 of 3 of your own fixes would have been proposed.\nSkipped" in result.stdout
    assert "[4/4]" in result.stderr and "\x1b" not in result.output
    assert (result.exit_code, footprint(repo)) == (0, before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "status", "code", "hint"),
    [
        ("protect: [calc.py]", "failed", "protected-path-changed", "Take it out of `protect`"),
        ("setup: exit 3", "blocked", "setup-failed", "Correct `setup`"),
    ],
)
def test_a_fix_that_the_spec_blocks_is_reported_with_a_code_and_a_hint(
    repo, commits, key, status, code, hint
):
    (repo / "lockstep.yml").write_text(f"{SPEC}{key}\n")
    printed, _ = backtest(repo, "--commit", commits["add"][:8])
    (case,) = printed["cases"]
    fixed = [case[key] for key in ("commit", "status", "proof", "resolved", "cost_usd")]
    assert fixed == [commits["add"], status, "none", None, 0]
    assert case["code"] == code and hint in case["mend"]
    assert (printed["summary"]["tried"], printed["summary"]["proposed"]) == (1, 0)


@pytest.mark.slow
def test_the_proposed_tree_can_be_rebuilt_from_the_real_commit(repo):
    (repo / "lockstep.yml").unlink()
    files = {
        "calc.py": f"{DOUBLES}def half(a):\n    return a // 2\n",
        ".github/workflows/ci.yml": "on: push\n",  # no stage may write this
        **file_with_test("half", "half(4) == 2"),
    }
    fix = commit(repo, files)
    (repo / "lockstep.yml").write_text(SPEC)
    (case,) = backtest(repo, "--commit", fix)[0]["cases"]
    subprocess.run(["git", "apply", "--cached"], cwd=repo, input=case["difference"], text=True, check=True)
    assert git(repo, "diff", "--cached", "--name-only") == ".github/workflows/ci.yml"
    assert git(repo, "write-tree") == case["tree"]


def test_every_code_that_has_a_hint_is_in_the_catalogue():
    catalogue = Path(__file__).parents[2] / "specs/errors"
    codes = {code for path in catalogue.glob("*.toml") for code in tomllib.loads(path.read_text())}
    assert hints.BY_CODE.keys() - codes == set()


def test_a_kept_proof_is_not_counted_as_a_draft():
    cases = [Case("0" * 40, "A change", "succeeded", level) for level in ("strong", "kept", "weak")]
    assert format_report(cases, summarise(cases), live=False).endswith("proposed, 1 as a draft.")


def test_a_hint_depends_on_the_code_and_on_what_other_programs_print():
    assert hints.for_miss("check-failed", "the function returns 3 after the deadline") == hints.UNKNOWN
    assert "`limits.turns`" in hints.for_miss("turns-used", "No module named yaml")
    assert "Install" in hints.for_miss("suite-cannot-run", "No module named yaml")
    assert "Correct `setup` or `test`" in hints.for_miss("suite-cannot-run")


@pytest.mark.slow
def test_a_weak_replay_is_proposed_and_gives_the_code_of_each_doubt(repo):
    (repo / "lockstep.yml").unlink()
    files = {
        "calc.py": f"{DOUBLES}def half(a):\n    return a // 2\n",
        **file_with_test("half", "half(4) == 2"),
    }
    fix = commit(repo, files | {"tests/test_old.py": ""})
    (repo / "lockstep.yml").write_text(SPEC)
    (case,) = backtest(repo, "--commit", fix)[0]["cases"]
    assert (case["status"], case["proof"], case["doubt_codes"]) == ("succeeded", "weak", ["test-dropped"])
    assert "doubt  [test-dropped] " in lockstep(repo, "backtest", "--commit", fix).stdout


@pytest.mark.slow
def test_commits_from_long_before_head_are_tried_only_by_name(repo, commits, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z")
    commit(repo, {"README.md": "Much later.\n"})
    printed, result = backtest(repo)
    assert (printed["cases"], "there is no fix to replay" in result.stderr) == ([], True)
    assert backtest(repo, "--commit", commits["add"])[0]["summary"]["proposed"] == 1


@pytest.mark.slow
def test_a_fix_for_an_already_failing_test_gets_a_hint_to_use_tests_pass(repo):
    commit(repo, file_with_test("half", "half(4) == 2"))
    fixed_files = {
        "calc.py": f"{DOUBLES}def half(a):\n    return a // 2\n",
        **file_with_test("tidy", "add(1, 0) == 1"),
    }
    (case,) = backtest(repo, "--commit", commit(repo, fixed_files))[0]["cases"]
    assert (case["status"], "one `tests-pass` stage" in case["mend"]) == ("failed", True)


@pytest.mark.slow
def test_ctrl_c_keeps_the_finished_cases(repo, commits, tmp_path):
    (repo / "lockstep.yml").write_text(f"{SPEC}setup: sleep 60\n")
    (temporary := tmp_path / "tmp").mkdir()
    named = [f"--commit={commits[name]}" for name in ("docs", "add", "double")]
    argv = ["env", "--default-signal", f"TMPDIR={temporary}", sys.executable, "-m", "lockstep", "backtest"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*argv, *named, "--json"], cwd=repo, **pipes) as process:
        next(line for line in process.stderr if "setting up" in line)
        process.send_signal(signal.SIGINT)
        printed = json.loads(process.communicate()[0])
    assert [case["status"] for case in printed["cases"]] == ["skipped", "halted"]
    assert (process.returncode, printed["stopped"]) == (1, "a person interrupted the backtest")
    assert (printed["summary"]["tried"], list(temporary.iterdir())) == (0, [])


@pytest.mark.slow
def test_setup_never_runs_on_a_commit_that_was_merely_fetched(repo, tmp_path):
    (repo / "lockstep.yml").unlink()
    files = {"calc.py": f"{DOUBLES}TWO = 3\n", "stranger": "", **file_with_test("two", "TWO == 2")}
    first, second = commit(repo, files), commit(repo)
    git(repo, "reset", "-q", "--hard", f"{first}^")
    (repo / "lockstep.yml").write_text(f"{SPEC}setup: test ! -e stranger || touch {tmp_path}/ran\n")
    (case,) = backtest(repo, "--commit", first)[0]["cases"]
    assert case["status"] == "skipped" and "do not pass on the whole commit" in case["reason"]
    assert "is not in HEAD's history" in lockstep(repo, "backtest", "--commit", second).stderr
    assert not (tmp_path / "ran").exists()


def test_a_shallow_clone_gets_a_hint_to_unshallow(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repo}", "shallow")
    (tmp_path / "shallow/lockstep.yml").write_text(SPEC)
    printed, result = backtest(tmp_path / "shallow")
    assert printed["cases"] == [] and "git fetch --unshallow" in result.stderr


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("--commit nowhere", "names no commit"),
        ("--commit HEAD:calc.py", "names no commit"),
        ("--commit HEAD --last 1", "not both"),
        ("--last 0", "not in the range"),
        ("--budget-usd 5", "are for --live"),
        ("--live --budget-usd nan", "needs an amount"),
        ("--live", "set ANTHROPIC_API_KEY"),
    ],
)
def test_bad_input_is_refused_before_any_work(repo, args, expected):
    result = lockstep(repo, "backtest", *args.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr and "[1/" not in result.stderr


def test_inline_tests_are_separated_from_the_fix_in_the_same_file():
    def rust(sign, *names):
        tests = "".join(f"    #[test]\n    fn {name}() {{}}\n" for name in names)
        return (
            f"fn add(a: u8) -> u8 {{\n    a {sign} 1\n}}\n\n#[cfg(test)]\nmod tests {{\n{tests}}}\n".encode()
        )

    assert with_tests_of("lib.rs", rust("-", "old"), rust("+", "old", "new")) == rust("-", "old", "new")
