"""Builds a run's record from the verdict. Saves it provisionally before publishing, and again after."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lockstep_runtime import __version__
from lockstep_runtime.forge.interface import Ticket
from lockstep_runtime.formats import encode
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.ledger import notes, parked_runs
from lockstep_runtime.ledger.store import LedgerDeclined, change_path, draft_path, provisional_record_path
from lockstep_runtime.record import DECIDED, Finding, Record, Tokens
from lockstep_runtime.text.limits import NAME, SENTENCE, SUMMARY
from lockstep_runtime.triggers import due_tickets
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.gate import is_trusted
from lockstep_runtime.triggers.instructions import instructions_for, recorded_inputs
from lockstep_runtime.write.bounds import bounded_reason, bounded_text
from lockstep_runtime.write.markdown_parts import NOT_KEPT
from lockstep_runtime.write.verdict import Verdict, allows_model

UNFINISHED = "the write job did not finish; run that job again"
RECORDED_SUMMARY = 2_000
# Time for installing, and for the write job to find a runner.
SLACK = timedelta(hours=1)
ORPHANED = timedelta(days=90)  # how long a killed local run may wait for the next command to find it


def save_provisional(job: Job, verdict: Verdict, record: Record) -> Record:
    """Save a provisional record and the change, so that the cost and the work survive if this job dies."""
    unfinished = replace(record, status="errored", decided=False, reason=UNFINISHED, code="write-unfinished")
    files = {draft_path(job.run): verdict.kept.patch} if verdict.kept and record.kept_change else {}
    try:
        job.ledger.add(
            files | {provisional_record_path(job.run): encode(unfinished)}, f"Begin to write {job.run}"
        )
    except LedgerDeclined as error:
        if not files:
            raise
        return save_provisional(job, verdict, _without_change(job, record, error))
    return record


def save(job: Job, verdict: Verdict, record: Record) -> Record:
    """Save the final record and return it. If the ledger rejects the change, save the record without it."""
    try:
        job.ledger.save(record, _kept(job, verdict, record))
    except LedgerDeclined as error:
        if not record.kept_change:
            raise
        return save(job, verdict, _without_change(job, record, error))
    return record


def _without_change(job: Job, record: Record, error: LedgerDeclined) -> Record:
    """Return `record` with a finding that its change could not be kept.

    A push rule, such as a scan for secrets, can refuse the diff on every ref.
    """
    finding = Finding(NOT_KEPT, "error", text=bounded_text(str(error), SENTENCE, job.secrets))
    return replace(record, kept_change=False, findings=(*record.findings, finding))


def draft(job: Job, verdict: Verdict, provisional: Record | None) -> Record:
    """Build the run's record. A hand-off that was not admitted supplies only its spend and findings."""
    status = verdict.status
    approval = verdict.approval
    handoff = verdict.handoff
    plan = job.plan
    ticket = approval.ticket if approval else job.event.ticket
    own = handoff if handoff and handoff.run == job.run else None
    trusted = own if verdict.is_admitted else None
    parked = approval.parked.record if approval and approval.parked else None
    pause = trusted.pause if trusted and status == "parked" else None
    is_model_allowed = own is not None and allows_model(plan, approval, own.model)
    refusal = (Finding("write.refused", "error"),) if approval and handoff and not verdict.is_admitted else ()
    return Record(
        run=job.run,
        strategy=plan.strategy,
        status=status,
        decided=status in DECIDED,
        reason=bounded_reason(verdict.reason, job.secrets),
        code=verdict.code,
        ticket=ticket.number if ticket else None,
        attempt=approval.attempt if approval else 0,
        started=provisional.started if provisional else _started(job, own),
        seconds=own.seconds if own else 0.0,
        approved=bounded_text(approval.how, NAME, job.secrets)
        if approval and not verdict.lost_claim
        else None,
        head=verdict.kept.base if verdict.kept else approval.base if approval else job.event.head,
        plan=job.plan_digest,
        policy=plan.policy,
        mode=plan.mode,
        model=own.model if own and is_model_allowed else plan.model,
        engine=plan.engine.kind,
        sandbox=trusted.sandbox if trusted else None,
        proof=trusted.proof.level if trusted and trusted.status == "succeeded" else "none",
        doubts=trusted.proof.coded_doubts if trusted and trusted.status == "succeeded" else (),
        receipts=trusted.proof.receipts if trusted else (),
        turns=own.turns if own else 0,
        tokens=own.tokens if own else Tokens(),
        cost_usd=own.cost_usd if own else 0.0,
        resumes=parked.run if parked else None,
        # If the hand-off's cost is below the parked run's, it does not include that run's, so all of it is
        # new.
        carried_usd=parked.cost_usd if parked and own and own.cost_usd >= parked.cost_usd else 0.0,
        unmeasured_usd=(own.unmeasured_usd + _replaced_usd(provisional, own))
        if own
        else _unknown_usd(job, handoff),
        kept_change=verdict.kept is not None,
        summary=bounded_text(trusted.summary, RECORDED_SUMMARY, job.secrets) if trusted else "",
        answer=trusted.answer if trusted and status == "succeeded" else {},
        question=bounded_text(pause.question, SUMMARY, job.secrets) if pause else "",
        findings=(*(own.findings if own else ()), *refusal),
        url=job.url,
        inputs=recorded_inputs(job, approval),
        campaign=job.event.campaign,
        lockstep=__version__,
        candidates=trusted.candidates if trusted else None,
    )


def _unknown_usd(job: Job, handoff: HandOff | None) -> float:
    """Return the most that the run can have spent, for when it left no hand-off of its own."""
    if job.never_began and handoff is None:
        return 0.0
    if reservation := job.ledger.reservation(job.run):
        return reservation.usd
    return 0.0 if job.needs_reservation else job.plan.limits.budget_usd


def _replaced_usd(provisional: Record | None, handoff: HandOff) -> float:
    """Return the cost of an earlier try of the work job, whose hand-off a re-run has replaced."""
    if provisional is None or (provisional.seconds, provisional.cost_usd) == (
        handoff.seconds,
        handoff.cost_usd,
    ):
        return 0.0
    return provisional.own_usd + provisional.unmeasured_usd


def _started(job: Job, handoff: HandOff | None) -> datetime:
    """Return the hand-off's start time if it is plausible, and otherwise the current time.

    The daily budget depends on this time, so the hand-off is not simply trusted.
    """
    now = datetime.now(UTC)
    slack = ORPHANED if job.event.kind == "local" else SLACK
    is_plausible = (
        handoff and now - timedelta(minutes=job.plan.limits.minutes) - slack <= handoff.started <= now
    )
    return handoff.started.astimezone(UTC) if handoff and is_plausible else now


def _kept(job: Job, verdict: Verdict, record: Record) -> dict[str, bytes]:
    """Return the files to store in the ledger beside the record: the patch, notes and parked state."""
    handoff = verdict.admitted
    approval = verdict.approval
    files = due_tickets.visit_files(job, record)
    if verdict.kept and record.kept_change:
        files[change_path(job.run)] = verdict.kept.patch
    if handoff and record.status not in ("halted", "blocked"):
        files |= notes.files(handoff.remembered, record)
    if handoff and handoff.pause and approval and record.status == "parked":
        files |= parked_runs.files(
            parked_runs.Parked(
                record=record,
                base=approval.base,
                change=handoff.change,
                pause=handoff.pause,
                ticket=_without_secrets(job, approval),
                pull=approval.pull and replace(approval.pull, title="", body=""),
                branch=approval.branch,
                asked={k: job.secrets.redact(text) for k, text in instructions_for(job, approval).items()},
                is_trusted=is_trusted(job, approval),
            )
        )
    return files


def _without_secrets(job: Job, approval: Approval) -> Ticket | None:
    if approval.ticket is None:
        return None
    title, body = (job.secrets.redact(text) for text in (approval.ticket.title, approval.ticket.body))
    return replace(approval.ticket, title=title, body=body)
