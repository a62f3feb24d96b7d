"""Decides which tickets a sweep works on, and notes each run so that no ticket is paid for twice."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import Forge, ForgeError, Ticket
from lockstep_runtime.forge.labels import has_label
from lockstep_runtime.forge.rest import RestForge
from lockstep_runtime.job import ticket_state
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import sweeps
from lockstep_runtime.ledger.store import Ledger
from lockstep_runtime.ledger.sweeps import Visit
from lockstep_runtime.plan import Plan, TicketSelection
from lockstep_runtime.record import Record, Tokens
from lockstep_runtime.text.truncate import pluralize


def choose(plan: Plan, forge: RestForge, ledgers: list[Ledger]) -> list[int]:
    """Return the numbers of the tickets to work on, in order, up to `max`.

    The oldest come first. A ticket on which earlier runs broke off goes behind the others, so that it cannot
    keep them out for ever.
    """
    selection = plan.on.each or TicketSelection()
    visits = sweeps.visits(ledgers, plan.strategy, plan.mode)
    now = datetime.now(UTC)
    untried: list[int] = []
    retries: dict[int, int] = {}
    for ticket in activity.open_issues(forge, selection.label):
        if len(untried) == selection.max:
            break
        if ticket.number is None or mismatch(plan, ticket, now):
            continue
        earlier = _since_last_change(plan, forge, ticket, visits[ticket.number])
        if not earlier:
            untried.append(ticket.number)
        elif not any(visit.is_paid for visit in earlier):
            retries[ticket.number] = len(earlier)
    return [*untried, *sorted(retries, key=lambda number: retries[number])][: selection.max]


def mismatch(plan: Plan, ticket: Ticket, now: datetime) -> str | None:
    """Return why `on.each` does not select the ticket, or None if it does."""
    selection = plan.on.each or TicketSelection()
    if ticket.is_pull or not ticket.is_open:
        return "it is not an open issue"
    if selection.label and not has_label(ticket.labels, selection.label):
        return f"it does not have the label {selection.label}"
    if not plan.on.allows_author(ticket.author):
        return "its author is not among the `authors`"
    idle_time = now - (ticket.updated or now)
    if selection.idle_days and idle_time / timedelta(days=1) < selection.idle_days:
        return f"it was active in the last {pluralize(selection.idle_days, 'day')}"
    return None


def why_not_due(job: Job, ticket: Ticket) -> str | None:
    """Return why a ticket that a sweep chose needs no run after all, or None."""
    if reason := mismatch(job.plan, ticket, datetime.now(UTC)):
        return reason
    visits = sweeps.visits([job.ledger], job.plan.strategy, job.plan.mode)[ticket.number or 0]
    if any(visit.is_paid for visit in _since_last_change(job.plan, job.forge, ticket, visits)):
        return "it has not changed since an earlier run"
    return None


def _since_last_change(plan: Plan, forge: Forge, ticket: Ticket, visits: Sequence[Visit]) -> list[Visit]:
    """Return the visits that found the ticket as it is now."""
    if not visits:
        return []
    # The outline saves a call to the forge for each unchanged ticket, of which there may be thousands.
    outline = ticket_state.outline_of(plan, ticket)
    state = next((visit.state for visit in visits if visit.outline == outline), None)
    state = state or ticket_state.state_of(plan, forge, ticket)
    return [visit for visit in visits if visit.state == state]


def was_stopped(job: Job, record: Record) -> bool:
    """Whether the run ended for a reason that would stop a run on any ticket, such as the daily budget."""
    reservation = job.ledger.reservation(job.run)
    if record.status == "halted" or (reservation and reservation.refused):
        return True
    limits = job.plan.limits
    usual_usd = min(limits.budget_usd, limits.daily_usd, limits.monthly_usd)
    return record.status == "over-budget" and reservation is not None and 0 < reservation.usd < usual_usd


def visit_files(job: Job, record: Record) -> dict[str, bytes]:
    """Return the ledger file that notes this run on its ticket, if the strategy has `on.each`.

    A run that was stopped is not noted, so its ticket keeps its place for the next sweep.
    """
    reservation = job.ledger.reservation(job.run) if job.plan.on.each else None
    if not (record.ticket and reservation and reservation.ticket_state) or was_stopped(job, record):
        return {}
    outline = None
    with suppress(ForgeError):  # the next sweep then reads the ticket's comments
        ticket = job.forge.ticket(record.ticket)
        if ticket.is_open and ticket_state.state_of(job.plan, job.forge, ticket) == reservation.ticket_state:
            outline = ticket_state.outline_of(job.plan, ticket)
    visit = Visit(
        ticket=record.ticket,
        mode=job.plan.mode,
        state=reservation.ticket_state,
        is_paid=record.decided or record.tokens != Tokens(),
        outline=outline,
    )
    return sweeps.visit_files(job.plan.strategy, job.run, visit)
