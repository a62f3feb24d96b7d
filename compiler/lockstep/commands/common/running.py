"""Options and printing shared by the commands that run a strategy on this machine."""

import sys
from collections.abc import Iterable

import click

from lockstep.commands.common.output import say, say_json
from lockstep.local import after_jobs
from lockstep.reporting.explain import explain
from lockstep_runtime.forge.local import LocalForge
from lockstep_runtime.job.context import Job
from lockstep_runtime.record import EXIT_ZERO, Record
from lockstep_runtime.work.state import Progress

no_sandbox_option = click.option(
    "--no-sandbox", is_flag=True, help="Run the model's commands as you, with no sandbox. The record says so."
)


def show_progress(progress: Progress) -> None:
    say(click.style(f"  {progress}", dim=True), err=True)


def show_note(text: str) -> None:
    say(f"{click.style('note', fg='cyan', bold=True)}: {text}", err=True)


def finish(job: Job, record: Record, as_json: bool) -> None:
    """Print the run's record and any unsent outputs, and exit with the code for its status."""
    if as_json:
        say_json(record)
    else:
        say(f"\n{explain(record)}")
    _show_unsent(job, record)
    sys.exit(0 if record.status in EXIT_ZERO else 1)


def finish_several(runs: Iterable[tuple[Job, Record]], as_json: bool) -> None:
    """Print each run as it ends, or all as one JSON list, and exit with 0 only if each run would."""
    records = []
    for job, record in runs:
        records.append(record)
        if not as_json:
            say(f"\n{explain(record)}")
        _show_unsent(job, record)
    if as_json:
        say_json(records)
    sys.exit(0 if all(record.status in EXIT_ZERO for record in records) else 1)


def _show_unsent(job: Job, record: Record) -> None:
    if isinstance(job.forge, LocalForge):
        for path in job.forge.files:
            show_note(f"not sent to the forge: {path}")
    for note in after_jobs.leave_for_later(job, record):
        show_note(note)
