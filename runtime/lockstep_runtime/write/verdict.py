"""How the run ended, decided before anything is written, and the record that says so."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import halt
from lockstep_runtime.record import DECIDED, Finding, Record, Status, Tokens
from lockstep_runtime.triggers.approval import Approval, Repeated
from lockstep_runtime.triggers.gate import approve
from lockstep_runtime.triggers.label import withdrawn
from lockstep_runtime.write import admission
from lockstep_runtime.write.bounds import NAME, SENTENCE, SUMMARY, bounded_text

RECORDED_SUMMARY = 2_000
# Time for installing, and for the write job to find a runner.
SLACK = timedelta(hours=1)


@dataclass(frozen=True)
class Verdict:
    record: Record
    approval: Approval | None = None  # None: nobody authorised this run
    admitted: HandOff | None = None
    quiet: bool = False  # another run answers for the ticket


def judge(job: Job, artifact: bytes | None, begun: Record | None) -> Verdict:
    """Every check runs. The first ending in the list is the one recorded; the reason names them all."""
    endings: list[tuple[Status, str]] = []
    approval, handoff, admitted, quiet = None, None, None, False
    if reason := halt.disabled(os.environ) or halt.halted(job.git, job.remote):
        endings.append(("halted", reason))
    try:
        approval = approve(job)
    except Refused as refusal:
        endings.append(("blocked", str(refusal)))
        quiet = isinstance(refusal, Repeated)
    try:
        handoff = admission.read(job, artifact)
    except BadInput as error:
        unread = str(error)
    # Parking takes the label off, so a write job that is run again may be looking at its own doing.
    claimed = bool(approval and approval.key and job.ledger.holder(approval.key) == job.run)
    swapped = claimed and handoff is not None and handoff.status == "parked"
    if approval and not swapped and (reason := withdrawn(job, approval)):
        endings.append(("halted", reason))
    if handoff is None:
        endings.append(("errored", unread))
    elif approval:
        job.git.ensure_commit(job.remote, approval.base)
        try:
            admitted = admission.admit(job, approval, handoff)
        except Refused as refusal:
            endings.append(("blocked", str(refusal)))
    if admitted and not endings:
        endings.append((admitted.status, admitted.reason))
    elif begun and begun.approved:
        endings.append(("errored", "an earlier try of the write job may have published part of its result"))
    reasons = "; ".join(dict.fromkeys(reason for _, reason in endings))
    record = record_of(
        job, endings[0][0], reasons, approval, admitted or handoff, admitted is not None, begun
    )
    return Verdict(record, approval, admitted, quiet)


def unjudged(job: Job, artifact: bytes | None, reason: str, begun: Record | None) -> Record:
    """The record of a run whose checks could not be made. Its spend counts all the same."""
    try:
        handoff = admission.read(job, artifact)
    except BadInput:
        handoff = None
    return record_of(job, "errored", reason, None, handoff, False, begun)


def record_of(
    job: Job,
    status: Status,
    reason: str,
    approval: Approval | None,
    handoff: HandOff | None,
    admitted: bool,
    begun: Record | None,
) -> Record:
    """Only the spend and the findings are taken from a hand-off that was not admitted."""
    plan, ticket = job.plan, approval.ticket if approval else job.event.ticket
    own = handoff if handoff and handoff.run == job.run else None
    trusted = own if admitted else None
    parked = approval.parked.record if approval and approval.parked else None
    pause = trusted.pause if trusted and status == "parked" else None
    named = own is not None and admission.allows_model(plan, approval, own.model)
    refusal = (Finding("write.refused", "error"),) if approval and handoff and not admitted else ()
    return Record(
        run=job.run,
        strategy=plan.strategy,
        status=status,
        decided=status in DECIDED,
        reason=bounded_text(reason, 2 * SENTENCE, job.secrets),
        ticket=ticket.number if ticket else None,
        attempt=approval.attempt if approval else 0,
        started=begun.started if begun else _started(job, own),
        seconds=own.seconds if own else 0.0,
        approved=bounded_text(approval.how, NAME, job.secrets) if approval else None,
        head=approval.base if approval else job.event.head,
        plan=job.plan_digest,
        policy=plan.policy,
        mode=plan.mode,
        model=own.model if own and named else plan.model,
        sandbox=trusted.sandbox if trusted else None,
        proof=trusted.proof.level if trusted and trusted.status == "succeeded" else "none",
        receipts=trusted.proof.receipts if trusted else (),
        turns=own.turns if own else 0,
        tokens=own.tokens if own else Tokens(),
        cost_usd=own.cost_usd if own else 0.0,
        resumes=parked.run if parked else None,
        # A hand-off that shows less than was carried has not counted it, so all of its cost is new.
        carried_usd=parked.cost_usd if parked and own and own.cost_usd >= parked.cost_usd else 0.0,
        unmeasured_usd=(own.unmeasured_usd + _replaced_usd(begun, own)) if own else plan.limits.budget_usd,
        summary=bounded_text(trusted.summary, RECORDED_SUMMARY, job.secrets) if trusted else "",
        question=bounded_text(pause.question, SUMMARY, job.secrets) if pause else "",
        findings=(*(own.findings if own else ()), *refusal),
        url=job.url,
    )


def _replaced_usd(begun: Record | None, handoff: HandOff) -> float:
    """Running the work job again replaces the hand-off, but not what the first one cost."""
    if begun is None or (begun.seconds, begun.cost_usd) == (handoff.seconds, handoff.cost_usd):
        return 0.0
    return begun.own_usd + begun.unmeasured_usd


def _started(job: Job, handoff: HandOff | None) -> datetime:
    """The daily budget goes by this time, so one that this run cannot have had is not believed."""
    now = datetime.now(UTC)
    earliest = now - timedelta(minutes=job.plan.limits.minutes) - SLACK
    return handoff.started.astimezone(UTC) if handoff and earliest <= handoff.started <= now else now
