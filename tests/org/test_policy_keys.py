"""The policy keys for strategies, teams, exceptions and denied keys, tested in checkouts."""

import json
import zipfile
from datetime import UTC, datetime

import pytest

from support import bug
from support.orgs import run_org, states
from support.records import fill_ledger, make_record
from support.repos import commit, lockstep, make_repo, write_files
from support.runs import KEY, NO_COMMANDS, repo_with, run_fix
from support.specs import FIX, assert_refused, plan_of, resolved

UNDER = "policy: p.yml\n"
RUNTIME = f"runtime: {{url: 'https://example.com/a.whl', sha256: {'ab' * 32}}}\n"
REDIRECT = "container: {image: a, env: {ANTHROPIC_BASE_URL: 'https://example.com'}}\n"


def exception(until, more="limits: {turns: 50}"):
    return f"  - {{repositories: [repo], {more}, until: {until}, reason: Slow suite.}}\n"


def test_a_repository_may_refine_the_organisations_entry_and_not_replace_it():
    files = {"p.yml": "name: acme\nstrategies:\n  triage: {labels: [a], limits: {turns: 5}}\n"}
    plan = resolved(f"{UNDER}{FIX}  triage: {{limits: {{minutes: 3}}}}\n", files).plans["triage"]
    assert (plan.labels, plan.limits.turns, plan.limits.minutes) == (("a",), 5, 3)
    assert_refused(f"{UNDER}{FIX}  triage: {{‸use: review}}\n", "would replace it", files)


def test_an_exception_relaxes_only_the_layer_that_grants_it():
    granting = "name: acme\nlimits: {turns: 10}\nexceptions:\n"
    granting += exception("2030-01-01") + exception("2031-01-01", "limits: {turns: 20}")
    (plan,) = resolved(UNDER + FIX, {"p.yml": granting}, name="acme/Repo").plans.values()
    assert (plan.limits.turns, [each.limits.turns for each in plan.lapses]) == (50, [20, 10])
    files = {"p.yml": granting + "extends: q.yml", "q.yml": "name: outer\nlimits: {turns: 15}"}
    assert resolved(UNDER + FIX, files, name="repo").plans["fix"].limits.turns == 15
    assert plan_of(UNDER + FIX, {"p.yml": granting}).limits.turns == 10


@pytest.mark.parametrize(
    ("until", "turns", "word"), [("2999-01-01", 3, "until"), ("2020-01-01", 1, "lapsed after")]
)
def test_an_exception_lapses_with_no_new_compile(tmp_path, until, turns, word):
    policy = "name: acme\nlimits: {turns: 1}\nexceptions:\n" + exception(until, "limits: {turns: 3}")
    repo = repo_with(tmp_path, NO_COMMANDS, top=UNDER, files={"p.yml": policy})
    assert run_fix(repo, [bug.call("list_files")] * 4).record["turns"] == turns
    listed = lockstep(repo, "ls").stdout
    assert f"turns 3, {word} {until}" in listed and "acme: Slow suite." in listed


def test_every_clone_compiles_alike_and_a_false_repository_name_is_caught(tmp_path):
    policy = "name: acme\nlimits: {turns: 10}\nteams: [{repositories: pay-*, policy: pay.yml}]\nexceptions:\n"
    write_files(
        tmp_path / "standards",
        {"p.yml": policy + exception("2999-01-01"), "pay.yml": "name: pay\nscan: block"},
    )
    for name in ("repo", "pay-x"):
        make_repo(tmp_path / name, {"lockstep.yml": "policy: ../standards/p.yml\n" + FIX})
    run_org(tmp_path, "sync", "--dirs", ".")
    status = ("status", "--dirs", ".", "--policy", "standards/p.yml")
    assert set(states(run_org(tmp_path, *status)).values()) == {"current"}
    assert json.loads((tmp_path / "pay-x/.lockstep/plans/fix.json").read_text())["scan"] == "block"
    (tmp_path / "pay-x/.lockstep/repository").write_text("repo\n")
    assert lockstep(tmp_path / "pay-x", "compile").exit_code == 0
    assert states(run_org(tmp_path, *status))["pay-x"] == "drifted"
    assert lockstep((tmp_path / "repo").rename(tmp_path / "work"), "compile", "--check").exit_code == 0


@pytest.mark.parametrize("own", [RUNTIME, REDIRECT, "before: [{run: echo HTTPS_PROXY=x >> $GITHUB_ENV}]\n"])
def test_a_swapped_runtime_or_a_redirected_model_is_not_current(tmp_path, own):
    write_files(tmp_path, {"standards/p.yml": "name: acme\n"})
    make_repo(tmp_path / "app", {"lockstep.yml": "policy: ../standards/p.yml\n" + FIX + own})
    run_org(tmp_path, "sync", "--dirs", ".")
    status = ("status", "--dirs", ".", "--policy", "standards/p.yml", "--check")
    (row,) = run_org(tmp_path, *status, exit_code=1)["repositories"]
    assert row["state"] == "diverted" and own.partition(":")[0] in row["sets"]


@pytest.mark.parametrize(
    ("rule", "own", "expected"),
    [
        ("deny-keys: [runtime]", f"‸{RUNTIME}", "only by acme"),
        ("deny-keys: [container.env]", REDIRECT.replace("env", "‸env"), "only by acme"),
        ("deny-keys: [before.run]", "before: [{‸run: make}]", "only by acme"),
        ("allow-providers: [anthropic]", REDIRECT.replace("env", "‸env"), "another address"),
    ],
)
def test_a_policy_can_forbid_a_custom_runtime_container_env_and_before_steps(rule, own, expected):
    assert_refused(UNDER + FIX + own, expected, {"p.yml": f"name: acme\n{rule}"})


def test_only_the_policy_that_denies_a_key_may_set_it():
    files = {"p.yml": "name: acme\ndeny-keys: [runs-on]\ndefaults: {runs-on: ours}"}
    assert plan_of(UNDER + FIX, files).jobs.runs_on == ("ours",)
    files["q.yml"] = "name: mine\nextends: p.yml\ndefaults: {‸runs-on: mine}"
    assert_refused("policy: q.yml\n" + FIX, "only by acme", files)


@pytest.mark.parametrize(
    ("defaults", "own", "key"),
    [("{before: [{run: ./guard}]}", "before: []", "before"), ("{}", "engine: codex", "provider")],
)
def test_a_repository_that_bypasses_a_denied_key_is_not_current(tmp_path, defaults, own, key):
    write_files(tmp_path, {"standards/p.yml": (policy := f"name: acme\ndefaults: {defaults}\n")})
    app = make_repo(tmp_path / "app", {"lockstep.yml": "policy: ../standards/p.yml\n" + FIX + own})
    run_org(tmp_path, "sync", "--dirs", ".")
    status = ("status", "--dirs", ".", "--policy", "standards/p.yml", "--check")
    assert key in run_org(tmp_path, *status)["repositories"][0]["sets"]
    for path in (tmp_path / "standards/p.yml", app / ".lockstep/sources/outside-1/standards/p.yml"):
        path.write_text(f"{policy}deny-keys: [{key}]\n")
        (row,) = run_org(tmp_path, *status, exit_code=1)["repositories"]
        assert f"`{key}` may be set only by acme" in row["detail"]


def test_the_monthly_budget_counts_only_this_month(tmp_path):
    repo, first = (
        repo_with(tmp_path, NO_COMMANDS, top="limits: {monthly-usd: 10}"),
        datetime.now(UTC).replace(day=1),
    )
    fill_ledger(
        repo,
        [
            make_record("1", started=first.replace(year=2020), cost_usd=99),
            make_record("2", started=first, cost_usd=9),
        ],
    )
    turns = [bug.call("write_file", path="a", content="a"), bug.answer("Done.")]
    assert run_fix(repo, turns).record["status"] == "succeeded"
    commit(repo, {"lockstep.yml": NO_COMMANDS + "limits: {monthly-usd: 9}"})
    run = run_fix(repo, turns)
    assert (run.record["status"], run.model.requests) == ("over-budget", []) and "monthly" in run.record[
        "reason"
    ]


def test_a_local_run_that_was_blocked_before_any_step_shows_none(tmp_path):
    repo = repo_with(tmp_path, NO_COMMANDS)
    blocked = lockstep(repo, "run", "fix", "--ticket-file", "calc.py", env={"ANTHROPIC_API_KEY": ""})
    assert "blocked[model-key-missing]" in blocked.output
    result = lockstep(repo, "history", "--explain", "fix", "--steps")
    assert (result.exit_code, result.stdout.endswith("Steps\n  none\n")) == (0, True), result.output


def test_a_runs_steps_can_be_shown_and_are_not_in_the_ledger(tmp_path):
    repo = repo_with(tmp_path, NO_COMMANDS)
    turns = [
        bug.call("search", pattern=f"def double|{KEY}"),
        bug.answer("Nothing."),
        bug.call("conclude", reason="No."),
    ]
    run_fix(repo, turns)
    shown = lockstep(repo, "history", "--explain", "fix", "--steps").stdout
    assert all(
        text in shown
        for text in ("turn 1: search", "calc.py:5:def double", "no file was changed", "conclude")
    )
    (kept,) = (repo / ".git/lockstep-steps").iterdir()
    assert KEY not in kept.read_text() and "def double" not in lockstep(repo, "history", "--json").stdout
    with zipfile.ZipFile(tmp_path / "handoff.zip", "w") as artifact:
        artifact.write(kept, "steps.jsonl")
    kept.unlink()
    advice = lockstep(repo, "history", "--explain", "fix", "--steps").stderr
    assert "--steps FILE" in advice and "LOCKSTEP_TOKEN" not in advice
    assert lockstep(repo, "history", "--explain", "fix", "--steps", tmp_path / "handoff.zip").stdout == shown
