"""Publishes a run to the forge: its admitted outputs, and then a single comment on the ticket."""

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.formats import digest
from lockstep_runtime.handoff import HandOff
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.proposals import open_proposals
from lockstep_runtime.outputs import push
from lockstep_runtime.record import Finding, Record
from lockstep_runtime.text.limits import SENTENCE, SUMMARY
from lockstep_runtime.triggers import BY_KIND, destination
from lockstep_runtime.write import markdown_parts, sanitize
from lockstep_runtime.write.bounds import bounded_text
from lockstep_runtime.write.publish import branch_notice
from lockstep_runtime.write.publish.publisher import Publisher
from lockstep_runtime.write.verdict import PUBLISHED_STATUSES, Verdict, rerun_can_help

FAILING_OUTPUT = 4_000


def publish(job: Job, verdict: Verdict, record: Record) -> Record:
    """Publish the run, and return `record` updated with the writes that succeeded and failed."""
    if record.status not in PUBLISHED_STATUSES and not BY_KIND[job.event.kind].posts_failures:
        return record
    if verdict.approval is None or verdict.lost_claim:
        return record if verdict.quiet else _post_refusal(job, record)
    publisher = Publisher(job, verdict.approval, record)
    handoff = verdict.admitted
    if handoff and record.status in PUBLISHED_STATUSES:
        publisher.publish(handoff)
    if _has_audience(publisher) and (body := _comment(job, publisher, handoff)):
        with publisher.step("comment"):
            if number := publisher.conversation():
                job.forge.comment(number, body, f"{job.run}:comment")
    if record.status == "parked" or verdict.continued:
        publisher.swap_labels()
    if handoff and not verdict.approval.number:
        return _with_unposted_answer(job, publisher.record, handoff)
    return publisher.record


def _with_unposted_answer(job: Job, record: Record, handoff: HandOff) -> Record:
    """Put the model's whole answer in the record, for a run that has no ticket to post it on."""
    unposted = [output for output in outputs.enabled(job.plan) if output.needs_ticket]
    if not unposted or record.status not in PUBLISHED_STATUSES:
        return record
    text = " ".join(filter(None, (output.unposted_text(handoff) for output in unposted)))
    # These runs show their summary elsewhere, but not what the model chose to do to a ticket.
    if not text and (job.event.kind in ("local", "ci-failed") or record.branch):
        return record
    finding = Finding(markdown_parts.NO_TICKET, "info", text=bounded_text(text, SENTENCE, job.secrets))
    summary = bounded_text(handoff.summary, SUMMARY, job.secrets)
    return replace(record, summary=summary, findings=(*record.findings, finding))


def _has_audience(publisher: Publisher) -> bool:
    """Whether there is anyone to post a comment for.

    A run without a ticket notifies only a branch's author, and only if the run did something or a person must
    act.
    """
    record = publisher.record
    if publisher.approval.number:
        return True
    if branch_notice.failed_branch(publisher.job) is None or record.pull_request:
        return False  # a pull request that the run opened mentions the author itself
    did_something = publisher.must_announce or record.turns > 0 or record.unmeasured_usd > 0
    return did_something or (record.status == "blocked" and _waits_for_offers(publisher))


def _waits_for_offers(publisher: Publisher) -> bool:
    """Whether proposals for other branches fill `max-open`, so that none can be opened for this branch."""
    job = publisher.job
    branch = publisher.approval.branch
    if not outputs.counts_proposals(job.plan) or destination.existing_branch(job, publisher.approval):
        return False
    bases = []
    with publisher.step("count the open proposals"):
        bases = [pull.base_branch for pull in open_proposals(job)]
    return branch not in bases and len(bases) >= max(job.plan.limits.max_open, 1)


def _comment(job: Job, publisher: Publisher, handoff: HandOff | None) -> str | None:
    """Return the body of the run's comment, or None if it should post no comment."""
    record, news = publisher.record, publisher.news
    announces = publisher.must_announce and push.may_announce(job.plan)
    if not outputs.comments(job.plan) and record.status != "parked" and not announces:
        return None
    is_reported_elsewhere = record.branch or publisher.must_announce
    summary = (
        markdown_parts.report(job, handoff.summary, SUMMARY)
        if handoff and not is_reported_elsewhere
        else None
    )
    parts: list[str | None]
    if record.status == "parked":
        parts = [f"**The `{record.strategy}` run has a question.**", *news]
    elif record.status == "succeeded":
        parts = [None if publisher.reviewed else summary, *news, markdown_parts.kept_change(record)]
        may_be_silent = any(stage.change == "optional" for stage in job.plan.stages) or not outputs.commits(
            job.plan
        )
        if not any(parts) and (publisher.reviewed or (may_be_silent and not job.event.comment)):
            return None
        parts = parts if any(parts) else [markdown_parts.outcome_text(record)]
    else:
        failure = handoff.failure if handoff and record.status == "failed" else ""
        output = f"<details><summary>Failing output</summary>\n\n{sanitize.block(failure, FAILING_OUTPUT)}"
        parts = [
            markdown_parts.outcome_text(record),
            *news,
            f"The model's own account, unchecked:\n\n{summary}" if summary and record.decided else None,
            f"{output}\n\n</details>" if failure else None,
            markdown_parts.kept_change(record),
        ]
    return markdown_parts.paragraphs(branch_notice.greeting(job), *parts, markdown_parts.footer(record))


def _post_refusal(job: Job, record: Record) -> Record:
    """Comment on the ticket that the run was refused.

    Anyone may be able to cause a refusal, so each reason is posted only once, and nothing from the hand-off
    is included.
    """
    loses_a_push = record.kept_change and outputs.pushes(job.plan) and push.may_announce(job.plan)
    if not outputs.comments(job.plan) and not loses_a_push:
        return record
    body = markdown_parts.paragraphs(
        branch_notice.greeting(job),
        markdown_parts.outcome_text(record),
        markdown_parts.kept_change(record),
        markdown_parts.footer(record),
    )
    key = job.run if record.kept_change else digest(record.reason.encode())
    try:
        if number := record.ticket or branch_notice.open_ticket(job):
            job.forge.comment(number, body, f"{record.strategy}:refused:{key}")
    except LockstepError as error:
        if rerun_can_help(job, error):
            raise
        text = bounded_text(str(error), SENTENCE, job.secrets)
        finding = Finding("write.failed", "error", where="comment", text=text)
        return replace(record, findings=(*record.findings, finding))
    return record
