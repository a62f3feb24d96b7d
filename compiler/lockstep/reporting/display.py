"""How a record's values read in a terminal or on a page."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from lockstep.reporting.sums import Totals
from lockstep_runtime.record import Status
from lockstep_runtime.text.cutting import cut
from lockstep_runtime.text.log import inert_line

_COLOURS: dict[Status, str] = {
    "succeeded": "green",
    "concluded": "green",
    "failed": "red",
    "errored": "red",
    "parked": "cyan",
}


def clipped(text: str, width: int) -> str:
    return cut(inert_line(text), width)


def usd(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def tally(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def merged(totals: Totals) -> str:
    known, unknown = totals.states["merged"], totals.states["unknown"]
    if not totals.proposals:
        return "-"
    if unknown == totals.proposals:
        return "unknown"
    return f"{known:,} + {unknown:,} unknown" if unknown else f"{known:,}"


def coloured(status: Status) -> str:
    return click.style(status, fg=_COLOURS.get(status, "yellow"))


def table(head: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()) -> list[str]:
    """Lines of aligned columns. `right` names those that hold numbers."""
    everything = [[click.style(name, bold=True) for name in head], *rows]
    sizes = [[len(click.unstyle(cell)) for cell in row] for row in everything]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    return [
        "  ".join(
            " " * (width - size) + cell if name in right else cell + " " * (width - size)
            for name, cell, size, width in zip(head, row, row_sizes, widths, strict=True)
        ).rstrip()
        for row, row_sizes in zip(everything, sizes, strict=True)
    ]
