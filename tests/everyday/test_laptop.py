"""The flags of `lockstep run` that stand in for each trigger's event."""

import textwrap

import pytest

from support import shop
from support.bug import answer, call
from support.everyday import FAILING_TEST, FIX_EDIT, example
from support.repos import commit, git, lockstep, make_repo
from support.runs import scripted


def repo_with(tmp_path, entry, files=None):
    spec = f"{shop.TOP}strategies:\n{textwrap.indent(entry, '  ')}"
    return make_repo(tmp_path / "repo", shop.FILES | {"lockstep.yml": spec} | (files or {}))


@pytest.mark.slow
def test_ci_log_flag_stands_in_for_failed_ci_and_head_does_not_move(tmp_path):
    repo = repo_with(tmp_path, "mend:", FAILING_TEST)
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbf\x1b[31mFAILED\x1b[0m test_sum\r\n")
    before, run = (
        git(repo, "rev-parse", "HEAD"),
        scripted(repo, [FIX_EDIT, answer("A b")], "run", "mend", "--ci-log", tmp_path / "log"),
    )
    assert "FAILED test_sum" in run.sent_to_model(0) and run.changed() == ["bill.py"]
    assert git(repo, "rev-parse", "HEAD") == before


@pytest.mark.parametrize(
    ("name", "flags", "included", "excluded"),
    [
        ("comment-bot", ["--comment", "/ask why?"], "asks:\n/ask why?", "Second"),
        ("docs", ["--since", "HEAD~1"], "Third", "Second"),
        ("release-notes", ["--tag", "v2"], "since the tag v1", "First"),
        ("migration", ["--input", "from=a=b", "--input", "to=c"], "from: a=b\nto: c", "Third"),
    ],
)
def test_a_flag_stands_in_for_the_event(tmp_path, name, flags, included, excluded):
    repo = repo_with(tmp_path, example(name))
    for message in ("First", "Second", "Third"):
        git(repo, "commit", "--allow-empty", "-m", message)
    git(repo, "tag", "-am", "One", "v1", "HEAD~2")
    run = scripted(repo, [answer("Done.")], "run", name, *flags)
    assert (
        run.record["status"] == "succeeded"
        and included in run.sent_to_model(0)
        and excluded not in run.sent_to_model(0)
    )


def test_unknown_and_missing_inputs_are_refused_before_any_model_call(tmp_path):
    repo = repo_with(tmp_path, example("migration"))
    result = lockstep(repo, "run", "migration", "--input", "form=a")
    assert (
        result.exit_code == 2 and "no input `form`" in result.stderr and "`to` needs a value" in result.stderr
    )


@pytest.mark.slow
def test_a_fix_that_leaves_a_test_flaky_fails_the_run(tmp_path):
    luck = "import random\n\n\ndef test_luck():\n    assert random.random() < 0.5\n"
    repo = repo_with(tmp_path, example("flaky-test").replace("repeat: 10", "repeat: 30"))
    commit(repo, {"tests/test_luck.py": luck})
    (tmp_path / "t.md").write_text("Flaky")
    turns = [call("edit_file", path="tests/test_luck.py", old="0.5", new="0.4"), *[answer("Steadier.")] * 3]
    run = scripted(repo, turns, "run", "flaky-test", "--ticket-file", tmp_path / "t.md")
    assert (run.record["status"], run.record["branch"]) == ("failed", None)


@pytest.mark.slow
def test_a_resumed_run_still_has_its_inputs(tmp_path):
    repo, inputs = repo_with(tmp_path, example("migration")), ("--input", "from=old", "--input", "to=new")
    parked = scripted(repo, [call("ask_person", question="All of them?")], "run", "migration", *inputs)
    resumed = scripted(repo, [answer("")], "resume", parked.record["run"], "--answer", "Yes.")
    assert "from: old\nto: new" in resumed.sent_to_model(0)
    assert parked.record["inputs"] == resumed.record["inputs"] == {"from": "old", "to": "new"}
    assert "from=old to=new" in lockstep(repo, "history").stdout
    assert "input     to=new" in lockstep(repo, "history", "--explain", "migration").stdout
