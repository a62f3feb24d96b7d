"""What a manager reads in a report: budgets, the causes of failures, and merges."""

import csv
import io
import json
from datetime import UTC, date, datetime, timedelta

import pytest

from lockstep.reporting import budgets, display
from lockstep.reporting.aggregate import Run, summarise
from lockstep.reporting.csv_report import as_csv
from lockstep.reporting.html_report import as_html
from lockstep.reporting.text import as_text
from support.doctor_runs import compiled
from support.orgs import Org
from support.records import NOON, fill_ledger, make_record
from support.repos import lockstep, make_repo
from support.specs import FIX, resolved

TENTH = date(2027, 2, 10)
RUNS = [
    Run(make_record("1", "parked", cost_usd=1)),
    Run(make_record("2", cost_usd=3, carried_usd=1, resumes="1", branch="a", proof="strong"), "merged"),
    Run(make_record("3", cost_usd=1, branch="a", proof="weak"), "merged"),  # a revision
    Run(make_record("4", cost_usd=2, branch="b", proof="strong", model="claude-opus-5-6"), "closed"),
    Run(make_record("5", cost_usd=1, branch="c", proof="weak", strategy="implement"), "open"),
    Run(make_record("6", "blocked", code="setup-failed")),
    Run(make_record("7", "blocked", code="setup-failed", strategy="implement")),
    Run(make_record("8", "failed", cost_usd=5, code="from-a-later-version")),
    Run(make_record("9", "errored", cost_usd=1)),
]


@pytest.mark.parametrize(
    ("spent", "limit", "projected", "outlook"),
    [
        (50, 200, 140, "within budget"),
        (50, 140, 140, "within budget"),
        (50, 100, 140, "runs out on 20 February"),
        (50, 50, 140, "used up"),
        (0, 0, 0, "used up"),
        (0, 10, 0, "within budget"),
        (50, None, 140, "projection only"),
    ],
)
def test_a_month_is_projected_from_its_days_so_far(spent, limit, projected, outlook):
    budget = budgets.monthly("app", spent, TENTH, limit, "monthly-usd")
    assert (budget.projected_usd, display.outlook(budget)) == (projected, outlook)
    assert outlook in as_html(summarise(RUNS, None, TENTH, [budget]), "app", [])


def test_a_budget_counts_this_months_shadow_runs_and_unmeasured_calls():
    tenth = datetime(2027, 2, 10, 1, tzinfo=UTC)
    records = [
        make_record(started=tenth, cost_usd=3, carried_usd=1, unmeasured_usd=0.5),
        make_record(started=tenth - timedelta(days=9), cost_usd=8, mode="shadow"),
        make_record(started=tenth - timedelta(days=10), cost_usd=100),
        make_record(started=tenth - timedelta(days=365), cost_usd=100),
    ]
    spec = f"limits: {{daily-usd: 8}}\n{FIX}  review:\n    limits: {{monthly-usd: 20}}\n"
    plans = list(resolved(spec).plans.values())
    month, day = budgets.of_repository("app", budgets.spend_by_day(records, TENTH), plans, TENTH)
    assert (display.budget_name(month), month.limit_usd, month.spent_usd) == ("app, for review", 20, 10.5)
    assert (day.strategies, day.spent_usd, day.highest_day_usd, day.outlook) == (
        (),
        2.5,
        8,
        "reached earlier",
    )


def test_merges_by_strategy_model_and_proof_level():
    live = summarise(RUNS).live
    assert (live.total.merge_rate, live.total.usd_per_merged) == (pytest.approx(1 / 3, abs=1e-6), 13)
    assert {name: each.merge_rate for name, each in live.strategies.items()} == {"fix": 0.5, "implement": 0}
    assert live.models["claude-opus-5-6"].merge_rate == 0
    assert [(name, each.spend_usd, each.usd_per_merged) for name, each in live.proofs.items()] == [
        ("strong", 6, 6),
        ("weak", 1, None),
        ("no proposal", 6, None),
    ]


@pytest.mark.parametrize(
    ("states", "shown"),
    [(["merged", "unknown"], "at least 50%"), (["unknown"], "unknown"), (["merged"] * 300 + ["open"], "99%")],
)
def test_a_merge_rate_claims_no_more_than_is_known(states, shown):
    runs = [Run(make_record(str(n), branch=str(n)), state) for n, state in enumerate(states)]
    assert display.merge_rate(summarise(runs).live.total) == shown


def test_failures_are_grouped_by_code_and_explained_in_every_form():
    report = summarise(RUNS)
    assert [(each.code, each.endings, each.spend_usd, each.latest_run) for each in report.live.causes] == [
        ("setup-failed", {"blocked": 2}, 0, "7"),
        ("from-a-later-version", {"failed": 1}, 5, "8"),
        (None, {"errored": 1}, 1, "9"),
    ]
    for form in (as_text(report), as_html(report, "app", []), as_csv(report).decode()):
        assert "setup-failed" in form and "command exited with an error" in form


def test_a_code_from_a_record_stays_text():
    report = summarise([Run(make_record("<b>", "failed", code="=1+<script>", strategy="<img>"))])
    page = as_html(report, "app", [])
    assert not [tag for tag in ("<script>", "<img>", "run: <b>") if tag in page]
    assert b"error code,'=1+<script>" in as_csv(report)


def test_report_reads_the_limits_whatever_since_says_and_survives_a_broken_plan(tmp_path):
    repo = make_repo(tmp_path / "app", {"lockstep.yml": f"limits: {{monthly-usd: 9000}}\n{FIX}"})
    fill_ledger(repo, [make_record(cost_usd=2, started=datetime.now(UTC))])

    def limits():
        result = lockstep(repo, "report", "--json", "--since", "2999-01-01", "--csv", tmp_path / "a.csv")
        found = json.loads(result.stdout)["budgets"]
        return {(each["key"], each["limit_usd"], each["spent_usd"]) for each in found}, result.stderr

    assert limits()[0] == {("monthly-usd", 9000, 2), ("daily-usd", 50, 2)}
    compiled(repo, more="limits: {daily-usd: 7}")
    assert limits()[0] == {(None, None, 2), ("daily-usd", 7, 2)}
    rows = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
    assert [row["limit_usd"] for row in rows if row["by"] == "daily budget"] == ["7.0"]

    (repo / ".lockstep/plans/fix.json").write_text("{")
    (repo / "lockstep.yml").write_text("[")
    found, warnings = limits()
    assert found == {(None, None, 2)} and "budgets of a strategy are left out" in warnings


@pytest.mark.slow
def test_org_report_counts_a_shared_budget_as_org_budget_does(github_site):
    org = Org(github_site)
    repos = [org.add(name) for name in ("pay-one", "pay-two", "idle")]
    org.set_budget(3, 'teams: [{name: payments, repositories: ["pay-*"], shared-monthly-usd: 10}]')
    for repo, cost in zip(repos[:2], (4, 8), strict=True):
        org.spend(repo, make_record("1", cost_usd=cost, started=datetime.now(UTC)))
    org.spend(repos[2], make_record("1", cost_usd=99, started=NOON - timedelta(days=90)))

    found = org.run("report", "--policy", org.source, "--only", "pay-one", "--only", "idle")["budgets"]
    assert [(each["name"], each["key"], each["spent_usd"]) for each in found] == [
        (f"All of {github_site.org}", None, 4),
        ("payments", "shared-monthly-usd", 12),
        (repos[0].name, "daily-usd", 4),
    ]
    assert found[1]["outlook"] == "used up"


def test_a_clean_backport_is_not_counted_as_the_models_merge():
    paid = Run(make_record("1", turns=9, cost_usd=2, branch="a", commit="a" * 40), "closed")
    picked = Run(make_record("2", strategy="backport", branch="b", commit="b" * 40), "merged")
    rates = {name: each.merge_rate for name, each in summarise([paid, picked]).live.models.items()}
    assert rates == {"claude-sonnet-5-6": 0, "no model": 1}
