"""Every write but the ledger's: the admitted outputs, and then the ticket's one comment."""

from msgspec.structs import replace

from lockstep_runtime.errors import LockstepError
from lockstep_runtime.formats import digest
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job import Job
from lockstep_runtime.record import Finding, Record
from lockstep_runtime.write import inert, wording
from lockstep_runtime.write.bounds import SENTENCE, SUMMARY, bounded_text
from lockstep_runtime.write.publish.publisher import Publisher
from lockstep_runtime.write.verdict import ACTED_ON, Verdict, rerun_can_help

FAILING_OUTPUT = 4_000


def publish(job: Job, verdict: Verdict, record: Record) -> Record:
    """Returns `record`, with what was written and what could not be."""
    if verdict.approval is None or verdict.outrun:
        return record if verdict.quiet else _tell_refusal(job, record)
    publisher, handoff = Publisher(job, verdict.approval, record), verdict.admitted
    if handoff and record.status in ACTED_ON:
        publisher.publish(handoff)
    if verdict.approval.number and (body := _comment(job, publisher, handoff)):
        with publisher.step("comment"):
            job.forge.comment(verdict.approval.number, body, f"{job.run}:comment")
    if record.status == "parked" or verdict.continued:
        publisher.swap_labels()
    return publisher.record


def _comment(job: Job, publisher: Publisher, handoff: HandOff | None) -> str | None:
    record, news = publisher.record, publisher.news
    if "comment" not in job.plan.outputs and record.status != "parked":
        return None
    summary = wording.report(job, handoff.summary, SUMMARY) if handoff and not record.branch else None
    parts: list[str | None]
    if record.status == "parked":
        parts = [f"**The `{record.strategy}` run has a question.**", *news]
    elif record.status == "succeeded":
        parts = [None if publisher.reviewed else summary, *news, wording.kept_change(record)]
        may_be_silent = any(stage.change == "optional" for stage in job.plan.stages) or not job.plan.commits
        if not any(parts) and (publisher.reviewed or (may_be_silent and not job.event.comment)):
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
    body = wording.paragraphs(wording.ending(record), wording.kept_change(record), wording.footer(record))
    about = job.run if record.kept_change else digest(record.reason.encode())
    try:
        job.forge.comment(record.ticket, body, f"{record.strategy}:refused:{about}")
    except LockstepError as error:
        if rerun_can_help(job, error):
            raise
        text = bounded_text(str(error), SENTENCE, job.secrets)
        finding = Finding("write.failed", "error", where="comment", text=text)
        return replace(record, findings=(*record.findings, finding))
    return record
