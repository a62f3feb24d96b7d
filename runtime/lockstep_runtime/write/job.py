"""The write job: judge the hand-off, claim the approval, publish, comment, record.

The record comes last and ends the run. Until then the job can be run again, and does only what is left.
A failure that a re-run can mend is raised; any other goes on the record.
"""

import contextlib

from msgspec.structs import replace

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge import Ticket
from lockstep_runtime.formats import decode, digest, encode
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import begun_path, change_path, parking
from lockstep_runtime.record import Finding, Record
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.write import inert, wording
from lockstep_runtime.write.admission import ACTED_ON
from lockstep_runtime.write.bounds import SENTENCE, SUMMARY, bounded_text
from lockstep_runtime.write.publishing import Publisher, rerun_can_help
from lockstep_runtime.write.verdict import Verdict, judge, unjudged

UNFINISHED = "the write job did not finish; run that job again"
FAILING_OUTPUT = 4_000


def write(job: Job, artifact: bytes | None) -> Record:
    job.ledger.refresh()
    if record := job.ledger.find(job.run):
        return record
    begun = _begun(job)
    try:
        verdict = _claimed(job, judge(job, artifact, begun))
    except LockstepError as error:
        verdict = Verdict(unjudged(job, artifact, f"the write job could not check the run: {error}", begun))
        if rerun_can_help(job, error):
            with contextlib.suppress(LockstepError):
                _begin(job, verdict.record)
            raise
    record = replace(verdict.record, kept_change=bool(verdict.admitted and verdict.admitted.change))
    if job.plan.mode == "live":
        _begin(job, record)
        record = _tell(job, verdict, record)
    job.ledger.save(record, _kept(job, verdict, record))
    return record


def _begun(job: Job) -> Record | None:
    data = job.ledger.read(begun_path(job.run))
    return None if data is None else decode(data, Record, begun_path(job.run))


def _begin(job: Job, record: Record) -> None:
    """Stands for the run until its record does, so that the spend counts even if this job dies."""
    unfinished = replace(record, status="errored", decided=False, reason=UNFINISHED, kept_change=False)
    job.ledger.add({begun_path(job.run): encode(unfinished)}, f"Begin to write {job.run}")


def _claimed(job: Job, verdict: Verdict) -> Verdict:
    """Two runs can both be approved. Only the first to claim the approval writes."""
    approval, handoff = verdict.approval, verdict.admitted
    keys = [approval.key] if approval and approval.key else []
    # A run that never got to work leaves the parked one for the next try.
    if approval and approval.parked and handoff and _worked(approval.parked.record, handoff):
        keys.append(parking.claim_key(approval.parked.record.run))
    for key in keys:
        if not job.ledger.claim(key, job.run):
            reason = f"run {job.ledger.holder(key)} has used this approval"
            lost = replace(verdict.record, status="blocked", decided=False, reason=reason, approved=None)
            return Verdict(lost, quiet=True)
    return verdict


def _worked(parked: Record, handoff: HandOff) -> bool:
    return handoff.turns > parked.turns or handoff.status in ACTED_ON


def _tell(job: Job, verdict: Verdict, record: Record) -> Record:
    """All the writes but the ledger's."""
    if verdict.approval is None:
        return record if verdict.quiet else _tell_refusal(job, record)
    publisher, handoff = Publisher(job, verdict.approval, record), verdict.admitted
    if handoff and record.status in ACTED_ON:
        publisher.publish(handoff)
    if verdict.approval.number and (body := _comment(job, publisher, handoff)):
        with publisher.step("comment"):
            job.forge.comment(verdict.approval.number, body, f"{job.run}:comment")
    parked = verdict.approval.parked
    if record.status == "parked" or (parked and handoff and _worked(parked.record, handoff)):
        publisher.swap_labels()
    return publisher.record


def _comment(job: Job, publisher: Publisher, handoff: HandOff | None) -> str | None:
    record, news = publisher.record, publisher.news
    if "comment" not in job.plan.outputs and record.status != "parked":
        return None
    summary = inert.prose(handoff.summary, SUMMARY) if handoff and not record.branch else None
    parts: list[str | None]
    if record.status == "parked":
        parts = [f"**The `{record.strategy}` run has a question.**", *news]
    elif record.status == "succeeded":
        parts = [None if publisher.reviewed else summary, *news, wording.kept_change(record)]
        if not any(parts) and publisher.reviewed:
            return None
        parts = parts if any(parts) else [wording.ending(record)]
    else:
        failure = handoff.failure if handoff and record.status == "failed" else ""
        output = f"<details><summary>Failing output</summary>\n\n{inert.block(failure, FAILING_OUTPUT)}"
        parts = [
            wording.ending(record),
            *news,
            f"The model's own account, unchecked:\n\n{summary}" if summary and record.decided else None,
            f"{output}\n\n</details>" if failure else None,
            wording.kept_change(record),
        ]
    return wording.paragraphs(*parts, wording.footer(record))


def _tell_refusal(job: Job, record: Record) -> Record:
    """Anyone may be able to cause this, so a ticket hears each reason once, and nothing of a hand-off."""
    if record.ticket is None or "comment" not in job.plan.outputs:
        return record
    body = wording.paragraphs(wording.ending(record), wording.footer(record))
    try:
        job.forge.comment(record.ticket, body, f"{record.strategy}:refused:{digest(record.reason.encode())}")
    except LockstepError as error:
        if rerun_can_help(job, error):
            raise
        text = bounded_text(str(error), SENTENCE, job.secrets)
        finding = Finding("write.failed", "error", where="comment", text=text)
        return replace(record, findings=(*record.findings, finding))
    return record


def _kept(job: Job, verdict: Verdict, record: Record) -> dict[str, bytes]:
    """What the ledger keeps beside the record."""
    handoff, approval, files = verdict.admitted, verdict.approval, {}
    if handoff and record.kept_change:
        files[change_path(job.run)] = job.git.patch(record.head, str(handoff.tree))
    if handoff and handoff.pause and approval and record.status == "parked":
        files |= parking.files(
            parking.Parked(
                record=record,
                base=approval.base,
                change=handoff.change,
                pause=handoff.pause,
                ticket=_without_secrets(job, approval),
                pull=approval.pull and replace(approval.pull, title="", body=""),
            )
        )
    return files


def _without_secrets(job: Job, approval: Approval) -> Ticket | None:
    if approval.ticket is None:
        return None
    title, body = (job.secrets.redact(text) for text in (approval.ticket.title, approval.ticket.body))
    return replace(approval.ticket, title=title, body=body)
