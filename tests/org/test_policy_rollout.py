"""An organisation's everyday tasks, each done with one edit to the standards repository."""

import csv
import io
import json
import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from lockstep.org import waves
from lockstep.org.clone import BRANCH
from lockstep_runtime.formats import decode
from lockstep_runtime.ledger import halt
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import Plan
from support.campaigns import RENAME, renaming, runners, sync_and_merge
from support.everyday import Team
from support.orgs import Org, in_parallel, policy, spec, states
from support.records import make_record
from support.repos import lockstep, make_repo

NOW = datetime.now(UTC)
TEAMS = """\
teams:
  - {repositories: ["pay-*"], policy: payments.yml}
  - {name: web, repositories: ["web-*"], shared-monthly-usd: 20}
"""
PAYMENTS = "name: payments\nextends: policy.yml\nlimits: {turns: 7}\nshared-monthly-usd: 10\n"


def plan_in(repo, name="fix"):
    return decode(repo.read(f".lockstep/plans/{name}.json"), Plan, name)


@pytest.mark.e2e
def test_teams_exceptions_campaigns_and_budgets_work_across_six_repositories(forgejo_site, monkeypatch):
    org, names = Org(forgejo_site), ["etl", "pay-a", "pay-b", "pay-c", "web-a", "app-a"]
    repos = dict(zip(names, in_parallel(org.add, names), strict=True))

    rules = TEAMS + "strategies:\n  rename: {use: ./rename.yml}\n"
    org.standards.push({"policy.yml": policy(3, rules), "payments.yml": PAYMENTS, "rename.yml": RENAME})
    assert sync_and_merge(org, repos) == sorted(names)
    assert all(plan_in(repo, "rename").on.manual for repo in repos.values())
    assert [name for name in names if plan_in(repos[name]).limits.turns == 7] == ["pay-a", "pay-b", "pay-c"]

    until = (NOW + timedelta(days=5)).date()
    granted = f"repositories: [etl], limits: {{budget-usd: 10}}, until: {until}, reason: Slow."
    rules += f"exceptions:\n  - {{{granted}}}\n"
    org.set_budget(3, rules)
    sync_and_merge(org, repos)
    granted = plan_in(repos["etl"])
    assert [granted.on_day(until + timedelta(days=n)).limits.budget_usd for n in (0, 1)] == [5, 3]
    assert (plan_in(repos["pay-a"]).limits.turns, plan_in(repos["pay-a"]).limits.budget_usd) == (7, 3)

    repos["pay-b"].push({".lockstep/repository": repos["etl"].name})
    rows = {row["name"].partition("/")[2]: row for row in org.status(exit_code=1)["repositories"]}
    assert [name for name in names if rows[name]["state"] != "current"] == ["pay-b"]
    assert "claims the name" in rows["pay-b"]["detail"] and rows["etl"]["notes"] == [
        f"an exception lapses after {until}"
    ]
    assert sync_and_merge(org, repos) == ["pay-b"]

    done = runners(monkeypatch, repos, renaming, interrupt_after=5)
    migrate = ("run", "rename", "--input", "to=new", "--budget-usd", "20", "--wave", "4")
    assert lockstep(org.site.folder, "org", *migrate, *org.flags, env=org.env).exit_code == 1
    assert org.run(*migrate)["counts"] == {"succeeded": 6, "exempt": 1} and sorted(done) == sorted(names)
    assert all(
        [pull.title for pull in repo.pulls() if pull.is_open] == ["rename: Use the new one"]
        for repo in repos.values()
    )

    for name in ("pay-a", "pay-c", "web-a"):
        org.spend(repos[name], make_record("1", started=NOW, cost_usd=6))
    halted = states(org.run("budget", "--policy", org.source))
    assert [name for name in names if halted[name] == "halted"] == ["pay-a", "pay-b", "pay-c"]
    assert states(org.status(exit_code=1))["pay-b"] == "halted"
    org.standards.push({"payments.yml": PAYMENTS.replace("usd: 10", "usd: 50")})
    assert org.run("budget", "--policy", org.source)["counts"] == {"running": 3, "cleared": 3, "exempt": 1}


@pytest.mark.slow
def test_a_campaign_keeps_to_its_budget_stops_after_a_bad_wave_and_runs_once(github_site, monkeypatch):
    org = Org(github_site)
    org.set_budget(3, f"strategies:\n  rename:\n{textwrap.indent(RENAME, '    ')}")
    repos = {name: org.add(name) for name in "ab"}
    sync_and_merge(org, repos)
    script = {"a": [{"status": 400}], "b": renaming("b")}
    done, migrate = (
        runners(monkeypatch, repos, script.get),
        ("run", "rename", "--input", "to=x", "--wave", "1"),
    )
    assert states(org.run(*migrate, "--budget-usd", "0.5", exit_code=1))["a"] == "deferred" and done == []
    found = states(org.run(*migrate, "--budget-usd", "9", exit_code=1))
    assert (found["a"], found["b"]) == ("errored", "deferred")
    script["a"] = renaming("a")
    assert org.run(*migrate, "--budget-usd", "9", "--retry")["counts"]["succeeded"] == 2
    again = Team(repos["b"], "rename").run(
        repos["b"].event("maintainer", inputs=repos["b"].dispatches()[0][2])
    )
    assert (again.record.status, again.requests) == ("blocked", [])
    assert org.run(*migrate, "--budget-usd", "9")["counts"]["succeeded"] == 2 and done == ["a", "a", "b"]


@pytest.mark.slow
def test_a_strategy_that_becomes_required_gets_a_pull_request(github_site):
    org = Org(github_site)
    app = org.add("app")
    org.set_budget(3, "require: [triage]")
    assert states(org.sync())["app"] == "opened"
    assert app.read("lockstep.yml", BRANCH) == app.read("lockstep.yml") + b"  triage:\n"


@pytest.mark.slow
def test_the_organisations_sync_keeps_a_pull_request_from_a_teams_sync(github_site):
    org = Org(github_site)
    app = org.add("app")
    org.standards.push({"payments.yml": PAYMENTS})
    org.run("sync", "--init", "--policy", org.source.replace("policy.yml", "payments.yml"))
    org.set_budget(2)
    assert states(org.sync())["app"] == "left" and b"payments" in app.read("lockstep.yml", BRANCH)
    app.merge(1)
    assert sync_and_merge(org, {"app": app}) == ["app"]
    assert (plan_in(app).limits.turns, plan_in(app).limits.budget_usd) == (7, 2)


@pytest.mark.slow
def test_clearing_lifts_only_the_organisations_own_halt(github_site):
    org = Org(github_site)
    frozen, _ = org.add("frozen"), org.add("app")
    halt.set_halt(frozen._scratch, frozen._direct(), "an incident")
    org.run("halt", "--reason", "audit")
    text = [row["detail"] for row in org.run("halt", "--status")["repositories"]]
    assert text[:2] == ["by `lockstep org halt`: audit", "by `lockstep halt`: an incident"]
    assert states(org.run("halt", "--clear")) == {"app": "cleared", "frozen": "left", "standards": "exempt"}
    assert states(org.status(exit_code=1))["frozen"] == "halted"
    org.run("halt", "--clear", "--all")
    assert org.status()["repositories"][0]["lockstep"]


@pytest.mark.slow
def test_a_budget_halt_is_lifted_only_by_raising_the_budget(github_site, tmp_path):
    org = Org(github_site)
    org.set_budget(3, "shared-monthly-usd: 100")
    for name in "ab":
        org.spend(repo := org.add(name), make_record(name, cost_usd=60, started=NOW))
    Ledger(repo._scratch, repo._direct()).add({"records/2020-01-01/torn.json": b"{"}, "Tear")
    keep = ("budget", "--policy", org.source)
    assert states(org.run(*keep, "--only", "a")) == {"a": "halted"}
    (tmp_path / "team.yml").write_text("name: team\nshared-monthly-usd: 500\n")
    assert states(org.run("budget", "--policy", tmp_path / "team.yml"))["a"] == "left"
    org.run("halt", "--reason", "audit")
    cleared = states(org.run("halt", "--clear"))
    assert (cleared["a"], cleared["b"]) == ("left", "cleared")
    org.set_budget(3, "shared-monthly-usd: 500")
    assert states(org.run(*keep))["a"] == "cleared"


@pytest.mark.slow
def test_a_run_that_left_no_record_counts_against_the_budget_on_retry(github_site, monkeypatch):
    org = Org(github_site)
    org.set_budget(3, f"strategies:\n  rename:\n{textwrap.indent(RENAME, '    ')}")
    sync_and_merge(org, {"a": (repo := org.add("a"))})
    monkeypatch.setattr(waves, "SPARE_MINUTES", -1000)
    for _ in range(4):
        org.run("run", "rename", "--input", "to=x", "--budget-usd", "2.5", "--retry", exit_code=1)
    assert len(repo.dispatches()) == 2


@pytest.mark.slow
def test_org_report_groups_spend_and_org_history_filters_by_approver(github_site, tmp_path):
    org = Org(github_site)
    org.standards.push({"policy.yml": policy(3, TEAMS), "payments.yml": PAYMENTS})
    app, expensive = github_site.repo("app"), github_site.repo("pay-dear")
    for number in range(1, 5):
        expensive.push({f"{number}.txt": "x"}, f"b{number}")
        expensive.open_pull(f"b{number}")
    expensive.merge(2)
    formula = "=cmd|' /C calc'!A0 <script>"
    org.spend(
        expensive,
        *(
            make_record(str(n), cost_usd=2, branch=f"b{n}", pull_request=n, summary=formula)
            for n in range(1, 5)
        ),
    )
    org.spend(app, make_record("9", cost_usd=1, approved="commanded:Ada", engine="codex"))
    before = len(app.calls)
    live = org.run(
        "report", "--policy", org.source, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"
    )["live"]
    assert sum("/pulls" in each.path for each in app.calls[before:]) == 1
    assert list(live["repositories"]) == ["acme/pay-dear", "acme/app"] and list(live["teams"]) == [
        "payments",
        "(no team)",
    ]
    assert (live["teams"]["payments"]["usd_per_merged"], live["engines"]["codex"]["spend_usd"]) == (8, 1)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig"))))
    assert (rows[-1]["summary"], rows[-1]["url"]) == (
        f"'{formula}",
        f"{expensive.web_url}/acme/pay-dear/issues/4",
    )
    assert "<script>" not in (tmp_path / "a.html").read_text()
    text = lockstep(tmp_path, "org", "report", *org.flags, env=org.env).stdout
    assert text.index("acme/pay-dear") < text.index("acme/app")
    listed = lockstep(
        tmp_path, "org", "history", "--approver", "ada", "--json", *org.flags, env=org.env
    ).stdout
    assert [(each["repository"], each["run"]) for each in json.loads(listed)] == [("acme/app", "9")]


@pytest.mark.slow
def test_org_doctor_finds_and_fixes_problems_across_the_organisation(github_site):
    org = Org(github_site)
    app = org.add("app")
    github_site.hub.repo_named(app.name).actions_may_open_pulls = False
    for flags, more in (((), {"labels"}), (("--fix",), set())):
        findings = org.run("doctor", *flags, exit_code=1)["repositories"][0]["findings"]
        assert {f["check"] for f in findings if f["status"] == "problem"} == {
            "secrets",
            "pull-requests",
            *more,
        }
    assert app.labels() == ["ai-generated"]


def test_org_doctor_gives_the_same_advice_once(tmp_path):
    app = make_repo(
        tmp_path / "app", {"lockstep.yml": "forge: github\ntest: 'true'\nstrategies:\n  review:\n"}
    )
    assert lockstep(app, "compile").exit_code == 0
    shown = lockstep(tmp_path, "org", "doctor", "--dirs", ".").stdout
    (advice,) = (line for line in shown.splitlines() if "LOCKSTEP_TOKEN" in line)
    assert advice.startswith("To do[") and f"{advice}\n  This concerns: actions, secrets, labels" in shown


def test_a_sync_reports_the_warnings_that_the_new_policy_causes(tmp_path):
    entry = "{on: manual, stages: [{prompt: Migrate., write: [migrations/]}], outputs: [pull-request]}"
    app = make_repo(tmp_path / "app", {"lockstep.yml": f"forge: github\nstrategies:\n  migrate: {entry}\n"})
    assert lockstep(app, "compile").exit_code == 0
    sync = ("org", "sync", "--dirs", ".", "--policy", "policy.yml", "--init")
    (tmp_path / "policy.yml").write_text("name: acme\nprotect: [migrations/]\n")
    assert "warning[path-protected]: `migrations/` is protected" in lockstep(tmp_path, *sync).stdout
    (tmp_path / "policy.yml").write_text("name: acme\nprotect: [migrations/, secrets/]\n")
    assert "warning" not in lockstep(tmp_path, *sync).stdout


def test_status_and_removal_say_whose_settings_and_files_they_mean(tmp_path):
    text = "forge: github\nsetup: make\nstrategies:\n  review:\n"
    app = make_repo(tmp_path / "app", {"lockstep.yml": text})
    (tmp_path / "policy.yml").write_text("name: acme\n")
    assert lockstep(app, "compile").exit_code == 0
    status = lockstep(tmp_path, "org", "status", "--dirs", ".", "--policy", "policy.yml")
    assert "sets its own setup" in status.stdout
    preview = lockstep(tmp_path, "org", "sync", "--dirs", ".", "--remove", "--dry-run")
    assert "lockstep's uncommitted files are saved" in preview.stdout
    assert "unless you have run `lockstep halt`" in lockstep(app, "remove", "--local").stdout


@pytest.mark.slow
def test_only_the_first_pull_request_introduces_lockstep(github_site):
    org = Org(github_site)
    new, old = github_site.repo("new", {"lockstep.yml": spec(org.source)}), org.add("old", usd=4)
    org.sync()
    for text in (
        "coding agent",
        "up to $3.00 a run",
        "`ANTHROPIC_API_KEY`",
        "`ai-generated`",
        "doctor --smoke",
    ):
        assert text in new.pulls()[0].body and text not in old.pulls()[0].body
