"""Options shared by the commands that read the ledger."""

import re
from datetime import UTC, date, datetime, timedelta

import click

from lockstep.commands.common.output import say
from lockstep_runtime.text.log import sanitize_line


def _parse_day(ctx: click.Context, param: click.Parameter, value: str | None) -> date | None:
    if value is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+) ?(d|days?|w|weeks?)", value.strip().lower()):
            return datetime.now(UTC).date() - timedelta(days=int(ago[1]) * (7 if ago[2][0] == "w" else 1))
        return date.fromisoformat(value.strip().upper())
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"`{sanitize_line(value)}` is not a day; write it as 2026-12-01, 2026-W49, 30d or 8w"
        ) from None


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"{click.style('warning', fg='yellow', bold=True)}: {warning}", err=True)


since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=_parse_day,
    help="Include only runs from this UTC day on, such as 2026-12-01, 2026-W49, 30d or 8w.",
)
local_option = click.option("--local", is_flag=True, help="Read only this clone's ledger; use no network.")
strategy_option = click.option(
    "--strategy", multiple=True, metavar="NAME", help="List only this strategy's runs."
)
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="List only the latest N runs."
)
