"""`lockstep report`: its totals, and its text and HTML forms."""

import json
from datetime import UTC, date, datetime, timedelta
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockstep.reporting import charts
from lockstep.reporting.aggregate import KINDS, STATUSES, Run, summarise
from lockstep.reporting.html_report import as_html
from lockstep_runtime.record import Receipt
from support.records import NOON, fill_ledger, made_up_records, make_record
from support.repos import commit, git, lockstep

RECORDS = [
    make_record("1", "parked", cost_usd=1, started=NOON - timedelta(days=7)),
    make_record("2", cost_usd=3, carried_usd=1, resumes="1", branch="lockstep/a", summary="Keep the sign."),
    make_record("3", cost_usd=1, branch="lockstep/a"),  # a revision
    make_record("4", "over-budget", cost_usd=5, unmeasured_usd=0.25),
    make_record("5", strategy="implement", cost_usd=1, branch="lockstep/b", pull_request=9),
    make_record("6", strategy="review", cost_usd=7, mode="shadow"),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def bars(self):
        return [attributes for tag, attributes in self.tags if tag == "rect"]


def states(checkout):
    proposals = json.loads(lockstep(checkout.path, "report", "--json").stdout)["proposals"]
    return {proposal["run"]: proposal["state"] for proposal in proposals}


def test_resumed_runs_and_revisions_count_once_and_shadow_runs_apart():
    report = summarise(Run(record) for record in RECORDS)
    total = report.live.total
    assert (total.runs, total.spend_usd, total.proposals, total.usd_per_proposal) == (5, 10, 2, 5)
    assert (total.endings["succeeded"], total.kinds["ran out"], total.unmeasured_usd) == (3, 1, 0.25)
    assert {name: t.usd_per_proposal for name, t in report.live.strategies.items()} == {
        "fix": 9,
        "implement": 1,
    }
    assert {name: t.usd_per_proposal for name, t in report.live.weeks.items()} == {
        "2026-W48": None,
        "2026-W49": 4.5,
    }
    assert (report.shadow.total.spend_usd, list(report.shadow.strategies)) == (7, ["review"])


def test_every_status_is_of_one_kind_and_only_succeeded_is_success():
    assert sorted(status for statuses in KINDS.values() for status in statuses) == sorted(STATUSES)
    total = summarise(Run(make_record(status, status)) for status in STATUSES).live.total
    assert (total.kinds["succeeded"], total.kinds["ran out"]) == (1, 3)


def test_weeks_are_iso_weeks_in_utc():
    moments = ["2027-01-03T23:00:00Z", "2027-01-04T01:00:00+02:00", "2027-01-04T00:00:00Z"]
    report = summarise(Run(make_record(started=datetime.fromisoformat(text))) for text in moments)
    assert {week: totals.runs for week, totals in report.live.weeks.items()} == {"2026-W53": 2, "2027-W01": 1}


def test_the_same_branch_in_two_repositories_is_two_proposals():
    record = make_record(branch="lockstep/fix-1")
    report = summarise([Run(record, "merged", "acme/a"), Run(record, "open", "acme/b")])
    assert [(p.repo, p.state) for p in report.proposals] == [("acme/a", "merged"), ("acme/b", "open")]


def test_a_revision_of_a_proposal_from_before_since_is_no_new_proposal():
    runs = [Run(make_record(str(n), branch="b", started=NOON + timedelta(days=n))) for n in (0, 1)]
    total = summarise(runs, date(2026, 12, 2)).live.total
    assert (total.runs, total.proposals) == (1, 0)


@given(st.permutations(list(made_up_records(25))))
def test_group_totals_add_up_and_do_not_depend_on_record_order(records):
    report = summarise(Run(record) for record in records)
    assert report == summarise(Run(record) for record in made_up_records(25))
    for groups in ("strategies", "weeks"):
        parts = [t for section in (report.live, report.shadow) for t in getattr(section, groups).values()]
        assert sum(t.runs for t in parts) == 25
        assert sum(t.spend_usd for t in parts) == pytest.approx(sum(r.cost_usd for r in records))


def test_the_text_report(clone, origin, snapshot):
    checkout = clone()
    assert lockstep(checkout.path, "report").stdout == "No runs yet.\n"
    fill_ledger(origin, RECORDS)
    blocks = lockstep(checkout.path, "report").stdout.split("\n\n")
    assert "\n\n".join(block for block in blocks if not block.startswith("Budgets for")) == snapshot


def test_since_takes_days_weeks_and_dates(clone):
    checkout, now = clone(), datetime.now(UTC)
    fill_ledger(checkout.path, [make_record(str(n), started=now - timedelta(days=n)) for n in (1, 10, 40)])
    for since, runs in {"5d": 1, "2 Weeks": 2, "2020-w01": 3, "2999-01-01": 0}.items():
        report = json.loads(lockstep(checkout.path, "report", "--json", "--since", since).stdout)
        assert report["live"]["total"]["runs"] == runs


def test_git_shows_what_was_merged_and_leaves_the_rest_unknown(clone):
    checkout, records = clone(), []
    folder, hour_ago = checkout.path, datetime.now(UTC) - timedelta(hours=1)
    for name in ("squashed", "merged", "waiting"):
        git(folder, "checkout", "-q", "-b", f"lockstep/{name}", "origin/trunk")
        commit(folder, {name: name})
        green = Receipt("green", git(folder, "rev-parse", "HEAD^{tree}"), "pytest", 0)
        receipts = () if name == "merged" else (green,)
        records.append(make_record(name, branch=f"lockstep/{name}", receipts=receipts, started=hour_ago))
    git(folder, "checkout", "-q", "trunk")
    git(folder, "merge", "-q", "--squash", "lockstep/squashed")
    commit(folder)
    git(folder, "branch", "-D", "lockstep/squashed")
    git(folder, "merge", "-q", "--no-edit", "lockstep/merged")
    fill_ledger(folder, records)
    expected = {"squashed": "merged", "merged": "merged", "waiting": "unknown"}
    assert states(checkout) == expected

    git(folder, "checkout", "-q", "lockstep/waiting")  # looking at a proposal is not merging it
    assert states(checkout) == expected
    git(folder, "remote", "remove", "origin")
    assert states(checkout)["waiting"] == "unknown"


def test_html_goes_to_a_default_file_a_named_one_or_standard_output(clone):
    folder = clone().path
    fill_ledger(folder, RECORDS)
    assert lockstep(folder, "report", "--html").stdout == "Wrote lockstep-report.html\n"
    assert json.loads(lockstep(folder, "report", "--html", "r.html", "--json").stdout)["since"] is None
    printed = lockstep(folder, "report", "--html", "-").stdout_bytes
    assert printed == (folder / "r.html").read_bytes() == (folder / "lockstep-report.html").read_bytes()
    assert printed.lstrip().startswith(b"<!doctype html>")
    assert lockstep(folder, "report", "--html", "no/such/folder.html").exit_code == 2


def test_the_html_report_has_no_scripts_or_external_resources_whatever_records_contain():
    text = '"><script>x</script><img src=x>'
    record = make_record(text, strategy=text, branch=text, summary=text)
    page = Page(as_html(summarise([Run(record, repo=text)]), text, [text]))
    assert text in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "img", "link", "iframe", "a"}
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert "url(" not in page.text and "@import" not in page.text


def test_the_empty_page_says_so():
    page = Page(as_html(summarise([]), "widgets", []))
    assert "No runs yet" in page.text and not page.bars()


@pytest.mark.parametrize(
    "records",
    [[make_record()], [make_record(mode="shadow", cost_usd=0.0001)], list(made_up_records(400, days=2000))],
    ids=["one free run", "one shadow run", "five years"],
)
def test_every_bar_stays_inside_its_chart(records):
    bars = Page(as_html(summarise(Run(record) for record in records), "widgets", [])).bars()
    assert bars
    for bar in bars:
        assert 0 <= float(bar["y"]) <= float(bar["y"]) + float(bar["height"]) <= charts.HEIGHT + 0.02
        assert 0 <= float(bar["x"][:-1]) <= 100 - float(bar["width"][:-1])


def test_bars_are_in_proportion_and_quiet_weeks_keep_their_place():
    runs = [
        Run(make_record(cost_usd=cost, started=NOON + timedelta(weeks=n))) for n, cost in ((0, 4), (2, 1))
    ]
    chart = charts.weekly(summarise(runs).live.weeks, lambda totals: {"spent": totals.spend_usd}, str, 0.01)
    heights = [[piece.height for piece in bar.pieces] for bar in chart.bars[-3:]]
    assert heights == [[charts.HEIGHT], [], [charts.HEIGHT / 4]]
