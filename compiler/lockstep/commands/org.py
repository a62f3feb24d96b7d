"""`lockstep org`: many repositories at once."""

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import click

from lockstep.changes.text import as_text as changes_as_text
from lockstep.changes.text import tally as changes_tally
from lockstep.commands.common.ledger_options import since_option, warn
from lockstep.commands.common.org_options import Scope, scoped
from lockstep.commands.common.output import say, say_json
from lockstep.org import members
from lockstep.org.members import Member, Row
from lockstep.org.proposal import Allowance
from lockstep.org.standard import Renewal, read_standard
from lockstep.reporting.display import table, tally
from lockstep.reporting.page import as_html
from lockstep.reporting.sums import Run, summarise
from lockstep.reporting.text import as_text
from lockstep_runtime.text.log import inert_line

_FINE = ("current", "exempt", "skipped", "unchanged")
_POLICY_HELP = "The organisation's own copy of its policy: a file, or URL//path@ref."


def _finish(rows: Sequence[Row], as_json: bool, ok: bool, **facts: object) -> None:
    counts = dict(Counter(row.state for row in rows).most_common())
    if as_json:
        say_json({"ok": ok, **facts, "counts": counts, "repositories": rows})
        return
    cells = [
        (
            inert_line(row.name),
            click.style(row.state, fg="green" if row.state in _FINE else "yellow"),
            inert_line(" ".join((row.detail or changes_tally(row.changes), row.pull_request or ""))),
        )
        for row in rows
    ]
    say("\n".join([*table(("repository", "state", ""), cells), "", f"{tally(counts)}."]))


def _failed(rows: Sequence[Row]) -> bool:
    return any(row.state == "failed" for row in rows)


@click.group("org")
def command() -> None:
    """Audit and regenerate many repositories."""


@command.command()
@click.option("--policy", required=True, metavar="SOURCE", help=_POLICY_HELP)
@click.option("--check", is_flag=True, help="Exit 1 unless every repository is current or exempt.")
@scoped
def status(scope: Scope, policy: str, check: bool, as_json: bool) -> None:
    """Judge each repository against the policy. Runs none of its code."""
    standard = read_standard(policy, scope.site)
    renewal = Renewal(standard, scope.site, others=False)
    rows = scope.each(lambda member: members.status(member, standard, renewal), "unreadable", compiles=True)
    ok = all(row.state in _FINE for row in rows)
    _finish(rows, as_json, ok, policy=standard.name)
    sys.exit(int(check and not ok))


@command.command()
@click.option("--policy", metavar="SOURCE", help=_POLICY_HELP)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@click.option("--max-prs", type=click.IntRange(0), metavar="N", help="Open at most this many pull requests.")
@click.option("--init", is_flag=True, help="Start a spec, and name the policy, where either is missing.")
@scoped
def sync(
    scope: Scope, policy: str | None, dry_run: bool, max_prs: int | None, init: bool, as_json: bool
) -> None:
    """Regenerate each repository: in one pull request, or with --dirs in place."""
    if max_prs is not None and not scope.site:
        raise click.UsageError("--dirs opens no pull requests, so --max-prs does not apply; try --only")
    standard = read_standard(policy, scope.site) if policy else None
    if init and scope.site and standard and not standard.address.url:
        raise click.UsageError("--init names the policy in each spec, so give --policy as URL//path@ref")
    renewal, allowance = Renewal(standard, scope.site, others=True), Allowance(max_prs)
    rows = scope.each(
        lambda member: members.sync(member, renewal, allowance, init=init, dry_run=dry_run), compiles=True
    )
    if dry_run and not as_json:
        for row in (row for row in rows if row.changes):
            say(f"{click.style(inert_line(row.name), bold=True)}\n{changes_as_text(row.changes)}\n")
    _finish(rows, as_json, not _failed(rows), dry_run=dry_run)
    if dry_run and not as_json:
        say("This was a dry run: nothing was written.")
    sys.exit(int(_failed(rows)))


@command.command()
@click.option("--clear", is_flag=True, help="Let runs start again.")
@click.option("--reason", "why", default="", metavar="TEXT", help="Why. It may be public.")
@scoped
def halt(scope: Scope, clear: bool, why: str, as_json: bool) -> None:
    """Stop every run in every repository, or let them start again."""
    if clear and why:
        raise click.UsageError("give only one of --clear and --reason")
    rows = scope.each(lambda member: members.halt(member, why, clear=clear))
    _finish(rows, as_json, not _failed(rows))
    sys.exit(int(_failed(rows)))


@command.command()
@click.option(
    "--html", "page", type=click.Path(dir_okay=False, path_type=Path), help="Write one page with charts."
)
@since_option
@scoped
def report(scope: Scope, page: Path | None, since: date | None, as_json: bool) -> None:
    """Sum up the ledgers of all repositories."""
    runs: dict[str, list[Run]] = {}

    def read(member: Member) -> Row:
        found, warnings = member.runs(since)
        runs[member.name] = [Run(run.record, run.state, member.name) for run in found]
        return Row(member.name, "read", "; ".join(warnings))

    rows = scope.each(read)
    warnings = [
        inert_line(f"{row.name}: {row.detail}") for row in rows if row.detail and row.state not in _FINE
    ]
    warn(warnings)
    summed = summarise([run for name in sorted(runs) for run in runs[name]], since)
    if page:
        page.write_bytes(as_html(summed, scope.name, warnings).encode())
        say(f"Wrote {page}", err=as_json)
    if as_json:
        say_json(summed)
    elif page is None:
        say(as_text(summed))
    sys.exit(int(_failed(rows)))
