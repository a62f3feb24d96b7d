"""Posts a comment-only review. Inline comments go only on lines in the diff, and are never repeated."""

import re

from lockstep_runtime.forge.diffs import commentable_lines
from lockstep_runtime.forge.interface import ForgeError, Pull
from lockstep_runtime.formats import digest
from lockstep_runtime.handoff import HandOff, ReviewComment
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.pull_diff import diff_of
from lockstep_runtime.ledger.store import safe_name
from lockstep_runtime.record import Record
from lockstep_runtime.rules.guides import protecting_guides
from lockstep_runtime.rules.paths import path_problem
from lockstep_runtime.text.limits import SUMMARY
from lockstep_runtime.triggers import BY_KIND
from lockstep_runtime.write import markdown_parts, sanitize

FOLDED = 30_000


def submit(job: Job, pull: Pull, handoff: HandOff, record: Record) -> None:
    """Post the review without the comments that earlier runs made, and note the new ones in the ledger."""
    places = {comment: _place(job, pull, comment) for comment in handoff.review}
    new = [comment for comment, place in places.items() if not _was_said(job, place, comment.body)]
    if handoff.review and not new and not BY_KIND[job.event.kind].by_writer:
        return
    lines = _lines(job, pull) if new else {}
    try:
        _post(job, pull, handoff, record, new, lines)
    except ForgeError as error:
        if error.status != 422 or not lines:  # GitHub may know no line of a file whose diff is too large
            raise
        _post(job, pull, handoff, record, new, {})
    ledger_files = {f"{places[comment]}{safe_name(job.run)}": comment.body.encode() for comment in new}
    job.ledger.add(ledger_files, f"Note the remarks of {job.run}")


def _was_said(job: Job, place: str, body: str) -> bool:
    """Whether an earlier run made a comment in much the same words at the same place."""
    earlier = (text for path, text in job.ledger.under(place).items() if path != place + safe_name(job.run))
    words = set(re.findall(r"\w+", body.casefold()))
    others = (set(re.findall(r"\w+", text.decode(errors="replace").casefold())) for text in earlier)
    return any(len(words & each) >= min(len(words), len(each)) / 2 for each in others)


def _post(
    job: Job,
    pull: Pull,
    handoff: HandOff,
    record: Record,
    new: list[ReviewComment],
    lines: dict[str, set[int]],
) -> None:
    inline = [c for c in new if c.line in lines.get(c.path, ())]
    others = [c for c in new if c not in inline]
    body = markdown_parts.paragraphs(
        None if record.status == "succeeded" else markdown_parts.outcome_text(record),
        markdown_parts.report(job, handoff.summary, SUMMARY),
        "### Outside the diff" if others else None,
        *(
            f"**{sanitize.code(f'{c.path}:{c.line}')}**\n\n"
            f"{markdown_parts.report(job, c.body, FOLDED // len(others))}"
            for c in others
        ),
        markdown_parts.footer(record),
    )
    # One click commits a suggestion, so there is none for a file that no change may touch.
    plan = protecting_guides(job.plan, job.git, job.event.head)
    bodies = [markdown_parts.report(job, c.body, SUMMARY, not path_problem(plan, c.path)) for c in inline]
    comments = [ReviewComment(c.path, c.line, text or "…") for c, text in zip(inline, bodies, strict=True)]
    job.forge.review(pull, body, comments, f"{job.run}:review")


def _place(job: Job, pull: Pull, comment: ReviewComment) -> str:
    """Return the ledger folder for comments on this line.

    A push can change a line's number, so the line is identified by its text and by how many identical lines
    are above it.
    """
    content = job.git.blobs([f"{pull.head}:{comment.path}"])[0] if comment.path.isprintable() else None
    rows = [row.strip() for row in (content or b"").split(b"\n")]
    text = rows[comment.line - 1] if 0 < comment.line <= len(rows) else str(comment.line).encode()
    place = digest(repr((comment.path, text, rows[: comment.line].count(text))).encode())
    return f"remarks/{job.plan.strategy}/{pull.number}/{place[:32]}/"


def _lines(job: Job, pull: Pull) -> dict[str, set[int]]:
    """Return the lines that can take a comment, by path, or nothing if the head has moved since the review.

    The forge gives only the diff of the current head, whose lines may differ from those reviewed.
    """
    diff = diff_of(job, pull)
    return commentable_lines(diff) if job.forge.pull(pull.number).head == pull.head else {}
