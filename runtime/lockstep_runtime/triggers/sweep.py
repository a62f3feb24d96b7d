"""Carries out a sweep: chooses its tickets, approves the run on each, and starts one run after another.

Each run starts the next when it has its record. Runs that started together would each reserve a whole
budget, so the daily budget would refuse most of them, and not the newest ones.
"""

import os
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import ForgeError
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import halt, sweeps
from lockstep_runtime.ledger.sweeps import Sweep
from lockstep_runtime.record import Record
from lockstep_runtime.triggers import due_tickets, each, manual
from lockstep_runtime.triggers.approval import Approval, Ignored, from_event

# After these refusals the sweep is void, or another run is carrying it on.
_FINAL_CODES = ("sweep-not-found", "approval-expired", "approval-used", "plan-mismatch")


def begin(job: Job, approval: Approval) -> str:
    """Choose the tickets of an approved sweep, and start the first run. Return a sentence for the log."""
    if reason := halt.disabled(os.environ):
        raise Refused(reason, code="runs-disabled")
    if reason := halt.halted(job.git, job.remote):
        raise Refused(reason, code="runs-halted")
    forge = activity.remote_forge(job.forge)
    assert forge
    sweep = sweeps.load(job.ledger, job.plan.strategy, job.run)  # this job may be running again
    if sweep is None:
        if not (tickets := due_tickets.choose(job.plan, forge, [job.ledger])):
            return "no matching ticket is new or has changed"
        started_by = approval.how.rpartition(":")[2]
        sweep = Sweep(
            strategy=job.plan.strategy,
            run=job.run,
            started_by=started_by,
            at=approval.at,
            tickets=tuple(tickets),
        )
        sweeps.save(job.ledger, sweep)
    _start_first_due(job, sweep, sweep.tickets)
    return f"these tickets get a run, one after another: {', '.join(f'#{n}' for n in sweep.tickets)}"


def approval_for(job: Job) -> Approval:
    """Return the approval that a sweep gives this run, or raise Ignored."""
    ticket = job.event.ticket
    sweep = sweeps.load(job.ledger, job.plan.strategy, job.event.request) if job.plan.on.each else None
    if not (sweep and ticket and ticket.number and ticket.number in sweep.tickets):
        raise Ignored("the ledger holds no sweep that chose this ticket", code="sweep-not-found")
    # A run that has begun goes on, or a late change to its ticket would lose what it has paid for.
    if job.ledger.reservation(job.run) is None:
        hours = job.plan.limits.approval_hours
        if datetime.now(UTC) - sweep.at > timedelta(hours=hours):
            raise Ignored(f"the sweep began more than {hours:g} hours ago", code="approval-expired")
        if reason := due_tickets.why_not_due(job, ticket):
            raise Ignored(f"#{ticket.number} needs no run, because {reason}", code="ticket-not-due")
    return replace(
        from_event(job, f"swept:{sweep.started_by}"),
        comments=tuple(job.forge.comments(ticket.number)),
        authors=(ticket.author,),
        key=sweep.claim_key(ticket.number),
        is_exclusive=True,
    )


def start_next(job: Job, record: Record) -> None:
    """Start the run on the sweep's next ticket, unless this run's ending shows that the sweep must stop."""
    sweep = sweeps.load(job.ledger, job.plan.strategy, job.event.request)
    if sweep is None or record.ticket is None or record.ticket not in sweep.tickets:
        return
    if record.code not in _FINAL_CODES and not due_tickets.was_stopped(job, record):
        _start_first_due(job, sweep, sweep.tickets[sweep.tickets.index(record.ticket) + 1 :])


def _start_first_due(job: Job, sweep: Sweep, numbers: tuple[int, ...]) -> None:
    """Start a run on the first of these tickets that still needs one, unless an earlier try has done so."""
    in_use = {reservation.approval for reservation in job.ledger.in_flight()}
    for number in numbers:
        key = sweep.claim_key(number)
        if key in in_use or job.ledger.holder(key):
            return
        if _is_due(job, number):
            manual.request_run(job, number, each.TRIGGER.kind, sweep.run)
            return


def _is_due(job: Job, number: int) -> bool:
    try:
        return due_tickets.why_not_due(job, job.forge.ticket(number)) is None
    except ForgeError as error:
        if error.status not in (301, 404, 410):  # it was transferred or deleted
            raise
        return False
