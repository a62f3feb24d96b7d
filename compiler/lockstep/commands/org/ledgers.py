"""`lockstep org report` and `org history`, which read every repository's ledger."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import click
import msgspec

from lockstep.commands.common.ledger_options import limit_option, since_option, strategy_option, warn
from lockstep.commands.common.org_options import Scope, with_scope
from lockstep.commands.common.output import say, say_json
from lockstep.commands.org.rows import OK_STATES, failed
from lockstep.org import budget_report
from lockstep.org.budgets import spent_this_month
from lockstep.org.members import Member, Row
from lockstep.org.standard import OrgPolicy, read_org_policy
from lockstep.reporting.aggregate import STATUSES, Run, summarise
from lockstep.reporting.budgets import BudgetUse, spend_by_day
from lockstep.reporting.csv_report import as_csv
from lockstep.reporting.explain import audit_listing
from lockstep.reporting.html_report import as_html
from lockstep.reporting.text import as_text
from lockstep_runtime.ledger.store import day_of
from lockstep_runtime.record import Record
from lockstep_runtime.text.log import sanitize_line

_FILE = click.Path(dir_okay=False, path_type=Path)


def _warnings(rows: Sequence[Row]) -> list[str]:
    """Print and return a warning for each repository whose ledger could not be fully read."""
    found = [
        sanitize_line(f"{row.name}: {row.detail}")
        for row in rows
        if row.detail and row.state not in OK_STATES
    ]
    warn(found)
    return found


@click.command()
@click.option("--policy", metavar="SOURCE", help="The policy, for its teams and its shared budgets.")
@click.option("--html", "page", type=_FILE, help="Write a page with charts to this file.")
@click.option("--csv", "sheet", type=_FILE, help="Write a table for a spreadsheet to this file.")
@since_option
@with_scope
def report(
    scope: Scope, policy: str | None, page: Path | None, sheet: Path | None, since: date | None, as_json: bool
) -> None:
    """Sum up the ledgers of all repositories."""
    runs: dict[str, list[Run]] = {}
    standard = read_org_policy(policy, scope.site) if policy else None
    today = datetime.now(UTC).date()
    spent: dict[str, float] = {}  # this month, by the name of each repository that was read
    partial: set[str] = set()  # the repositories whose ledger may hold more than was read
    budgets: list[BudgetUse] = []

    def read(member: Member) -> Row:
        found, warnings = member.runs(since)
        home = member.home
        team = (
            (", ".join(standard.teams_of(member.full_name)) or "(no team)")
            if standard and standard.teams
            else None
        )
        runs[member.name] = [Run(run.record, run.state, member.name, team, home) for run in found]
        days = spend_by_day((run.record for run in found), today)
        spent[member.name] = math.fsum(days.values())
        if warnings:
            partial.add(member.name)
        own, unread = budget_report.own_budgets(member, days, today, is_whole=not warnings)
        budgets.extend(own)
        return Row(member.name, "read", "; ".join(warnings + unread))

    rows = scope.each(read)
    is_whole = all(member.name in spent and member.name not in partial for member in scope.members)
    budgets.append(budget_report.overall(f"All of {scope.name}", spent, today, is_whole))
    if standard and budget_report.has_shared_budgets(standard):
        shared, more_rows = _shared_budgets(scope, standard, spent, partial, today)
        budgets += shared
        rows += more_rows
    warnings = _warnings(rows)
    summed = summarise([run for name in sorted(runs) for run in runs[name]], since, today, budgets)
    if page:
        page.write_bytes(as_html(summed, scope.name, warnings).encode())
    if sheet:
        sheet.write_bytes(as_csv(summed))
    for path in filter(None, (page, sheet)):
        say(f"Wrote {path}", err=as_json)
    if as_json:
        say_json(summed)
    elif not (page or sheet):
        say(as_text(summed))
    sys.exit(int(failed(rows)))


def _shared_budgets(
    scope: Scope, standard: OrgPolicy, spent: dict[str, float], partial: set[str], today: date
) -> tuple[list[BudgetUse], list[Row]]:
    """Return the shared budgets, and a row for each further repository that was read for them.

    They also count archived repositories, and those that `--only` leaves out of the report.
    """
    spent, partial = dict(spent), set(partial)

    def read(member: Member) -> Row:
        spent[member.name], problems = spent_this_month(member, today)
        if problems:
            partial.add(member.name)
        return Row(member.name, "read", "; ".join(problems))

    reported = {member.name for member in scope.members}
    others = [member for member in scope.spenders if member.name not in reported]
    rows = replace(scope, members=others, set_aside=()).each(read) if others else []
    full_names = {member.name: member.full_name for member in scope.spenders}
    by_full_name = {full: spent.get(name, 0.0) for name, full in full_names.items()}
    unsure = {full for name, full in full_names.items() if name in partial or name not in spent}
    return budget_report.shared_budgets(standard, list(by_full_name), by_full_name, unsure, today), rows


@click.command()
@click.option(
    "--approver", multiple=True, metavar="LOGIN", help="List only the runs that this person approved."
)
@strategy_option
@click.option(
    "--status",
    multiple=True,
    type=click.Choice(STATUSES, case_sensitive=False),
    metavar="STATUS",
    help="List only the runs with this status.",
)
@since_option
@limit_option
@with_scope
def history(
    scope: Scope,
    approver: tuple[str, ...],
    strategy: tuple[str, ...],
    status: tuple[str, ...],
    since: date | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List who approved which run, in every repository, oldest first."""
    found: list[tuple[str, Record]] = []
    approvers = {login.removeprefix("@").casefold() for login in approver}

    def read(member: Member) -> Row:
        records, warnings = member.records()
        found.extend(
            (member.name, record)
            for record in records
            if (not approvers or (record.approved or "").partition(":")[2].casefold() in approvers)
            and (not strategy or record.strategy in strategy)
            and (not status or record.status in status)
            and (since is None or day_of(record) >= since)
        )
        return Row(member.name, "read", "; ".join(warnings))

    rows = scope.each(read)
    _warnings(rows)
    found = sorted(found, key=lambda each: (each[1].started, each[0]))
    if limit:
        found = found[-limit:]
    if as_json:
        say_json([{"repository": name, **msgspec.to_builtins(record)} for name, record in found])
    else:
        say(audit_listing(found) if found else "No run matches.")
    sys.exit(int(failed(rows)))
