"""Run a strategy with `on.each` on this machine: one run for each ticket that a sweep would choose."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from lockstep.local.run import RunOptions, local_job
from lockstep_runtime.forge.connect import from_checkout
from lockstep_runtime.git.repository import Git
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.plan import Plan
from lockstep_runtime.record import Record
from lockstep_runtime.triggers import due_tickets


def sweep(
    git: Git, plan: Plan, options: RunOptions, run: Callable[[Job], Record], note: Callable[[str], None]
) -> Iterator[tuple[Job, Record]]:
    """Call `run` for each ticket in turn, and yield its job and record. Stop where a sweep in CI would."""
    forge, remote = from_checkout(git, plan.forge, os.environ)
    # A trial run published nothing, so its ticket is still to be done by a run that publishes.
    ledgers = [Ledger(git, remote)] if options.publish else [Ledger(git, remote), Ledger(git, None)]
    numbers = due_tickets.choose(plan, forge, ledgers)
    if not numbers:
        note("no matching ticket is new or has changed; to run on one anyway, give --ticket N")
    for position, number in enumerate(numbers, 1):
        job = local_job(git, plan, replace(options, ticket=number), note)
        assert job.event.ticket
        if reason := due_tickets.mismatch(plan, job.event.ticket, datetime.now(UTC)):
            note(f"#{number} needs no run, because {reason}")
            continue
        note(f"ticket {position} of {len(numbers)}: #{number}")
        record = run(job)
        yield job, record
        if due_tickets.was_stopped(job, record):
            return
