"""Trying `answer` and `after` on a laptop: with `lockstep run`, `lockstep after` and cases."""

import json
from pathlib import Path

import pytest

from support.bug import call
from support.repos import git, lockstep, write_files
from support.runs import KEY, NO_COMMANDS, repo_with, run_fix

pytestmark = pytest.mark.slow

KEYS = """\
    answer: {severity: [low, high], hours: number, reason: text}
    after:
      page:
        secrets: [PAGER_URL]
        env: {TEAM: "pay-${{ vars.REGION }}"}
        run: cp "$LOCKSTEP_RESULT" ../seen.json; env > ../env
      stop: {shell: python, run: "raise SystemExit(3)"}
      mourn: {when: failed, run: touch ../mourned}
"""
SPEC = NO_COMMANDS.replace("    stages:\n", f"{KEYS}    stages:\n")
ANSWER = {"hours": 1e-07, "reason": "true", "severity": "high"}
TURNS = [
    call("write_file", path="notes.txt", content="a\n"),
    {"text": json.dumps({"summary": "Urgent.", **ANSWER})},
]
ENV = {
    "PAGER_URL": "made-up",
    "REGION": "eu",
    "ANTHROPIC_API_KEY": KEY,
    "GITHUB_TOKEN": "made-up-forge-token",
}


def test_a_local_run_saves_the_result_and_only_the_command_runs_a_job(tmp_path):
    repo = repo_with(tmp_path, SPEC)
    run = run_fix(repo, TURNS, env=ENV)
    name = run.record["run"]
    assert f"lockstep after {name} page" in run.stderr and "CI would skip the job `mourn`" in run.stderr
    saved = Path(run.stderr.partition("LOCKSTEP_RESULT: ")[2].strip()).read_text()
    assert json.loads(saved)["record"] == run.record
    assert lockstep(repo, "after", name, "--result").stdout == saved

    def refusal(*arguments, env=ENV):
        return lockstep(repo, "after", name, *arguments, env=env).stderr

    assert "needs PAGER_URL, REGION" in refusal(env={})
    assert "did you mean `page`?" in refusal("pages")
    assert "runs-disabled" in refusal(env=ENV | {"LOCKSTEP_DISABLE": "1"})
    git(repo, "checkout", "-q", run.record["branch"])
    assert "after-on-change" in refusal()
    git(repo, "checkout", "-q", "trunk")
    assert not (tmp_path / "seen.json").exists()

    assert lockstep(repo, "after", name, "page", env=ENV).exit_code == 0
    assert (tmp_path / "seen.json").read_text() == saved
    env = (tmp_path / "env").read_text()
    assert "PAGER_URL=made-up" in env and "TEAM=pay-eu" in env and KEY not in env and "forge-token" not in env
    every = lockstep(repo, "after", name, env=ENV)
    assert every.exit_code == 1 and "`stop` failed with exit code 3" in every.stderr
    assert not (tmp_path / "mourned").exists()


def test_a_recorded_case_holds_the_answer_and_the_jobs_that_would_start(tmp_path):
    repo = repo_with(tmp_path, SPEC)
    case = repo / "lockstep-cases/urgent.yml"
    run_fix(repo, TURNS, "--record", case)
    assert "after:\n    - page\n    - stop" in case.read_text()
    replayed = lockstep(repo, "test", case)
    assert replayed.exit_code == 0, replayed.output
    assert not (tmp_path / "env").exists()


def test_a_strategys_case_scripts_and_checks_its_answer(tmp_path):
    strategy = "on: {label: a}\ndeny-tools: [run, run_tests]\nstages: [{prompt: Rate it.}]\noutputs: []\n"
    strategy += "answer: {urgent: boolean}\nafter: {page: {run: a, secrets: [PAGER_URL]}}\n"
    case = "files: {a.txt: a}\nticket: {title: Down}\nturns: [{summary: Yes., answer: {urgent: true}}]\n"
    expect = "expect: {status: succeeded, answer: {urgent: %s}, after: [page]}\n"
    repo = repo_with(
        tmp_path, files={"rate/strategy.yml": strategy, "rate/cases/a.yml": case + expect % "true"}
    )
    passed = lockstep(repo, "test", "rate")
    assert passed.exit_code == 0, passed.output
    write_files(repo, {"rate/cases/a.yml": case + expect % "false"})
    assert "answer.urgent: expected False, got True" in lockstep(repo, "test", "rate").output
