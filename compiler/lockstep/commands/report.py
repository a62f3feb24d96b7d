"""`lockstep report`: spend, budgets, merges and failures."""

import math
import os
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

import click

from lockstep import build
from lockstep.commands.common.ledger_options import local_option, since_option, warn
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.files import Folder
from lockstep.reporting import budgets
from lockstep.reporting.aggregate import Run, summarise
from lockstep.reporting.budgets import BudgetUse
from lockstep.reporting.csv_report import as_csv
from lockstep.reporting.html_report import as_html
from lockstep.reporting.lookup import read_history
from lockstep.reporting.merges import runs_with_states
from lockstep.reporting.text import as_text
from lockstep.spec.remote import offline
from lockstep_runtime.errors import BadInput
from lockstep_runtime.git.repository import Git
from lockstep_runtime.text.log import sanitize_line


@click.command("report")
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, allow_dash=True),
    is_flag=False,
    flag_value="lockstep-report.html",
    metavar="[FILE]",
    help="Write a page with charts to FILE, or to lockstep-report.html. With -, print it.",
)
@click.option(
    "--csv",
    "sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a table for a spreadsheet to this file.",
)
@since_option
@local_option
@json_option
def command(page: str | None, sheet: Path | None, since: date | None, local: bool, as_json: bool) -> None:
    """Sum up spend, budgets, merges and failures."""
    if page == "-" and as_json:
        raise click.UsageError("--json and `--html -` cannot share standard output; give the page a file")
    git = Git.around(Path.cwd())
    history = read_history(git, local=local)
    runs, unanswered = runs_with_states(git, history, since, os.environ)
    today = datetime.now(UTC).date()
    used, unread = _budgets(git.path, runs, today, is_whole=not history.warnings)
    warnings = history.warnings + unanswered + unread
    warn(warnings)
    report = summarise(runs, since, today, used)
    if page == "-":
        click.echo(as_html(report, git.path.name, warnings).encode(), nl=False)
    elif page is not None:
        Path(page).write_bytes(as_html(report, git.path.name, warnings).encode())
        say(f"Wrote {page}", err=as_json)
    if sheet:
        sheet.write_bytes(as_csv(report))
        say(f"Wrote {sheet}", err=as_json or page == "-")
    if as_json:
        say_json(report)
    elif page is None and sheet is None:
        say(as_text(report))


def _budgets(root: Path, runs: list[Run], today: date, is_whole: bool) -> tuple[list[BudgetUse], list[str]]:
    """Return the repository's budgets and any warnings. The month is projected even if it has no limit."""
    files = Folder(root)
    plans, warnings = budgets.committed_plans(files)
    if not plans:
        # `lockstep run` needs no compiled plan, and the ledger can be read even if the spec is broken.
        with suppress(BadInput):
            plans = list(build.resolve(files, fetch=offline).plans.values())
    days = budgets.spend_by_day((run.record for run in runs), today)
    used = budgets.of_repository(root.name, days, plans, today, is_whole)
    if not any(budget.period == "month" for budget in used):
        used.append(budgets.monthly(root.name, math.fsum(days.values()), today, is_whole=is_whole))
    return used, [sanitize_line(warning) for warning in warnings]
