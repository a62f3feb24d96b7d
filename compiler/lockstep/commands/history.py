"""`lockstep history`: list the ledger's records, explain one, or print its diff."""

import os
from datetime import date
from pathlib import Path

import click

from lockstep.commands.common.ledger_options import (
    limit_option,
    local_option,
    since_option,
    strategy_option,
    warn,
)
from lockstep.commands.common.output import json_option, say, say_json, say_patch
from lockstep.reporting.aggregate import STATUSES
from lockstep.reporting.explain import explain, listing
from lockstep.reporting.lookup import pick, read_history
from lockstep.reporting.patch import patch_from_record
from lockstep_runtime.git.repository import Git
from lockstep_runtime.ledger.store import day_of


@click.command("history")
@click.option("--explain", "explained", metavar="RUN", help="Show one run in full.")
@click.option(
    "--steps",
    "artifact",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="With --explain, show its tool calls and checks. FILE is its artifact, if you have downloaded that.",
)
@click.option("--patch", "patched", metavar="RUN", help="Print one run's diff, for `git apply`.")
@strategy_option
@click.option(
    "--status",
    multiple=True,
    type=click.Choice(STATUSES, case_sensitive=False),
    metavar="STATUS",
    help=f"Only runs with this status: {', '.join(STATUSES)}.",
)
@click.option(
    "--ticket",
    type=lambda text: int(text.removeprefix("#")),
    metavar="N",
    help="List only this ticket's runs.",
)
@since_option
@limit_option
@local_option
@json_option
def command(
    explained: str | None,
    artifact: str | None,
    patched: str | None,
    strategy: tuple[str, ...],
    status: tuple[str, ...],
    ticket: int | None,
    since: date | None,
    limit: int | None,
    local: bool,
    as_json: bool,
) -> None:
    """List the records in this clone's ledger and origin's, oldest first.

    RUN is a run's id, the start of one, or a strategy's name for its latest run among those that the
    filters leave.
    """
    if patched is not None and (as_json or explained is not None):
        raise click.UsageError("--patch prints a diff alone; leave out --explain and --json")
    if artifact is not None and explained is None:
        raise click.UsageError("--steps shows the steps of one run; name the run with --explain RUN")
    git = Git.around(Path.cwd())
    history = read_history(git, local=local)
    warn(history.warnings)
    entries = [
        (ledger, record)
        for ledger, record in history.entries
        if (not strategy or record.strategy in strategy)
        and (not status or record.status in status)
        and (ticket is None or record.ticket == ticket)
        and (since is None or day_of(record) >= since)
    ]
    if limit:
        entries = entries[-limit:]
    records = [record for _, record in entries]
    if patched is not None:
        say_patch(patch_from_record(*pick(entries, patched)))
    elif explained is not None:
        _, record = pick(entries, explained)
        if artifact is not None:
            # This loads the write job and an HTTP client, which would slow down every listing.
            from lockstep.reporting import steps

            found = steps.steps_of(git, record, artifact, {} if local else os.environ)
            if as_json:
                say_json({"record": record, "steps": found})
            else:
                say(f"{explain(record)}\n\n{steps.shown(found)}")
        elif as_json:
            say_json(record)
        else:
            say(explain(record, next((r.run for _, r in history.entries if r.resumes == record.run), None)))
    elif as_json:
        say_json(records)
    elif records:
        say(listing(records))
    else:
        say(f"None of the {len(history.entries):,} runs matches." if history.entries else "No runs yet.")
