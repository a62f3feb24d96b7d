"""Formats a record's values for a terminal or a web page."""

import functools
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from lockstep import error_catalogue
from lockstep.reporting.aggregate import Cause, Totals
from lockstep.reporting.budgets import SHARED_KEY, BudgetUse
from lockstep_runtime.record import Status
from lockstep_runtime.text.log import sanitize_line
from lockstep_runtime.text.truncate import cut

_COLOURS: dict[Status, str] = {
    "succeeded": "green",
    "concluded": "green",
    "failed": "red",
    "errored": "red",
    "parked": "cyan",
}


def clipped(text: str, width: int) -> str:
    """Return `text` as one sanitized line, cut to `width`."""
    return cut(sanitize_line(text), width)


def usd(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def format_time(when: datetime) -> str:
    """Format a time in UTC, to the minute."""
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def tally(counts: Mapping[Any, int]) -> str:
    """Format the counts that are not zero, as in "3 succeeded, 1 failed"."""
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def merged(totals: Totals) -> str:
    """Format the number of merged proposals, noting any whose state is unknown."""
    known, unknown = totals.states["merged"], totals.states["unknown"]
    if not totals.proposals:
        return "-"
    if unknown == totals.proposals:
        return "unknown"
    return f"{known:,} + {unknown:,} unknown" if unknown else f"{known:,}"


def merge_rate(totals: Totals) -> str:
    """Format the merge rate, which is only a lower bound while the state of some proposal is unknown."""
    if totals.merge_rate is None:
        return "unknown" if totals.proposals else "-"
    return f"{'at least ' if totals.states['unknown'] else ''}{percent(totals.merge_rate)}"


def percent(share: float) -> str:
    """Format a share, without rounding it to none or to all."""
    if 0 < share < 0.01:
        return "<1%"
    return "99%" if 0.99 < share < 1 else f"{share:.0%}"


def budget_name(budget: BudgetUse) -> str:
    """Say whose spend a budget bounds."""
    if budget.strategies:
        return f"{budget.name}, for {', '.join(budget.strategies)}"
    return f"{budget.name} (shared)" if budget.key == SHARED_KEY else budget.name


def budget_spent(budget: BudgetUse) -> str:
    return f"{'' if budget.is_whole else 'at least '}{usd(budget.spent_usd)}"


def outlook(budget: BudgetUse) -> str:
    """Say in words how a budget stands."""
    if budget.runs_out:
        return f"runs out on {budget.runs_out.day} {budget.runs_out:%B}"
    if budget.limit_usd is None:
        return "projection only"
    if budget.outlook == "within budget" and not budget.is_whole:
        return "not fully known"
    return budget.outlook


def meaning(cause: Cause) -> str:
    """Return what the cause's error code means."""
    if cause.code is None:
        return "The records of these runs have no error code."
    known = _explanations().get(cause.code)
    return known.cause if known else "This version of lockstep does not know the code."


def remedy(cause: Cause) -> str:
    """Return what to do about the cause."""
    known = _explanations().get(cause.code or "")
    return known.fix if known else "`lockstep history --explain RUN` gives a run's own reason."


@functools.cache
def _explanations() -> dict[str, error_catalogue.Explanation]:
    return {each.code: each for each in error_catalogue.load()}


def coloured(status: Status) -> str:
    return click.style(status, fg=_COLOURS.get(status, "yellow"))


def table(head: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()) -> list[str]:
    """Return the lines of an aligned table. `right` names the columns to align on the right."""
    all_rows = [[click.style(name, bold=True) for name in head], *rows]
    sizes = [[len(click.unstyle(cell)) for cell in row] for row in all_rows]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    lines = []
    for row, row_sizes in zip(all_rows, sizes, strict=True):
        cells = []
        for name, cell, size, width in zip(head, row, row_sizes, widths, strict=True):
            padding = " " * (width - size)
            cells.append(padding + cell if name in right else cell + padding)
        lines.append("  ".join(cells).rstrip())
    return lines
