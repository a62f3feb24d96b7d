"""Renders a report as text for the terminal."""

from collections.abc import Callable, Mapping, Sequence

import click

from lockstep.reporting.aggregate import KINDS, Cause, Proposal, Report, Section, Totals
from lockstep.reporting.budgets import BudgetUse
from lockstep.reporting.display import (
    budget_name,
    budget_spent,
    clipped,
    format_time,
    meaning,
    merge_rate,
    merged,
    outlook,
    table,
    tally,
    usd,
)
from lockstep_runtime.text.truncate import pluralize

MAX_ROWS = 20


def as_text(report: Report) -> str:
    since = f" since {report.since}" if report.since else ""
    live, shadow = report.live, report.shadow
    if not (live.total.runs or shadow.total.runs):
        return f"No runs{since or ' yet'}."
    blocks = [_headline(f"Runs{since}", live)] if live.total.runs else []
    blocks += _budgets(report)
    if live.total.runs:
        blocks += _tables(live)
    if report.proposals:
        blocks.append(_proposals(report.proposals))
    if shadow.total.runs:
        blocks += [_headline(f"Shadow runs{since} (counted apart)", shadow), *_tables(shadow)]
    return "\n\n".join("\n".join(block) for block in blocks)


def _headline(title: str, section: Section) -> list[str]:
    total = section.total
    unmeasured = f", and up to {usd(total.unmeasured_usd)} assumed" if total.unmeasured_usd else ""
    lines = [
        click.style(title, bold=True),
        f"  {pluralize(total.runs, 'run')}: {tally(total.endings)}",
        f"  {usd(total.spend_usd)} spent{unmeasured}",
    ]
    if total.proposals:
        each = f"{pluralize(total.proposals, 'proposal')} at {usd(total.usd_per_proposal)} each"
        lines.append(f"  {each}: {tally(total.states)}")
    if total.usd_per_merged is not None:
        lines.append(
            f"  merge rate {merge_rate(total)}, at {usd(total.usd_per_merged)} per merged pull request"
        )
    return lines


def _tables(section: Section) -> list[list[str]]:
    """Return the section's tables. The first of each kind has a title above it."""
    by_week = {"week": section.weeks}
    merges = section.merge_breakdowns | by_week if section.total.proposals else {}
    kinds = {
        "Merges and their cost": [_merges(by, rows) for by, rows in merges.items()],
        "Why runs were blocked or failed": [_causes(section.causes)] if section.causes else [],
        "How runs ended": [_endings(by, rows) for by, rows in (section.breakdowns | by_week).items()],
    }
    blocks = []
    for title, tables in kinds.items():
        if tables:
            blocks += [[click.style(title, bold=True), *tables[0]], *tables[1:]]
    return blocks


def _budgets(report: Report) -> list[list[str]]:
    def monthly_row(budget: BudgetUse) -> list[str]:
        return [usd(budget.limit_usd), budget_spent(budget), usd(budget.projected_usd)]

    def daily_row(budget: BudgetUse) -> list[str]:
        return [usd(budget.limit_usd), budget_spent(budget), usd(budget.highest_day_usd)]

    blocks = []
    for period, head, figures in (
        ("month", ["monthly budget", "limit", "spent so far", "projected"], monthly_row),
        ("day", ["daily budget", "limit", "spent today", "highest day"], daily_row),
    ):
        found = [budget for budget in report.budgets if budget.period == period]
        rows = [[clipped(budget_name(each), 60), *figures(each), outlook(each)] for each in found[:MAX_ROWS]]
        if rows:
            lines = table([*head, "outlook"], rows, right=head[1:])
            blocks.append(lines + _more(len(found) - len(rows), "less urgent"))
    if blocks and report.today:
        blocks[0].insert(
            0, click.style(f"Budgets for {report.today:%B %Y}, up to day {report.today.day}", bold=True)
        )
    return blocks


def _merges(by: str, groups: Mapping[str, Totals]) -> list[str]:
    def figures(totals: Totals) -> list[str]:
        counts = [usd(totals.spend_usd), f"{totals.proposals:,}", merged(totals), merge_rate(totals)]
        return [*counts, usd(totals.usd_per_proposal), usd(totals.usd_per_merged)]

    head = ["spend", "proposals", "merged", "merge rate", "cost per proposal", "cost per merge"]
    return _by_group(by, groups, head, figures)


def _endings(by: str, groups: Mapping[str, Totals]) -> list[str]:
    def figures(totals: Totals) -> list[str]:
        return [*(f"{number:,}" for number in (totals.runs, *totals.kinds.values())), usd(totals.spend_usd)]

    return _by_group(by, groups, ["runs", *KINDS, "spend"], figures)


def _by_group(
    by: str, groups: Mapping[str, Totals], head: list[str], figures: Callable[[Totals], list[str]]
) -> list[str]:
    shown = list(groups.items())[: MAX_ROWS if by == "repository" else None]
    rows = [[clipped(name, 50 if by == "repository" else 30), *figures(totals)] for name, totals in shown]
    return table([by, *head], rows, right=head) + _more(len(groups) - len(shown), "that spent less")


def _causes(causes: Sequence[Cause]) -> list[str]:
    rows = [
        [
            clipped(cause.code or "(no code)", 40),
            f"{cause.runs:,}",
            usd(cause.spend_usd),
            ", ".join(cause.endings),
            clipped(meaning(cause), 100),
        ]
        for cause in causes[:MAX_ROWS]
    ]
    lines = table(("error code", "runs", "spend", "ended as", "meaning"), rows, right=("runs", "spend"))
    return [*lines, *_more(len(causes) - len(rows), "rarer"), "`lockstep explain CODE` says what to do."]


def _more(count: int, which: str) -> list[str]:
    return [f"and {count:,} {which}; --csv lists them"] if count else []


def _proposals(proposals: Sequence[Proposal]) -> list[str]:
    rows = [
        (
            clipped(
                f"{p.repo or ''}#{p.pull_request}" if p.pull_request else f"{p.repo or ''} {p.branch}", 60
            ),
            format_time(p.started),
            clipped(p.strategy, 30),
            p.state,
            clipped(p.summary, 50),
        )
        for p in proposals[-MAX_ROWS:]
    ]
    lines = table(("proposal", "started (UTC)", "strategy", "state", "summary"), rows)
    if len(proposals) > MAX_ROWS:
        lines.append(f"and {len(proposals) - MAX_ROWS:,} earlier; --json and --html list them all")
    if any(proposal.state == "unknown" for proposal in proposals):
        lines.append("unknown: git shows no merge, and the forge did not say (set LOCKSTEP_TOKEN to ask it)")
    return lines
