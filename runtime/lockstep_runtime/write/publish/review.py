"""A review that only comments, only on lines that the pull request's diff has, and only once on each."""

from lockstep_runtime.forge import ForgeError, Pull
from lockstep_runtime.forge.diffs import commentable_lines
from lockstep_runtime.formats import digest
from lockstep_runtime.handoff import HandOff, ReviewComment
from lockstep_runtime.job import Job
from lockstep_runtime.job.pull_diff import diff_of
from lockstep_runtime.record import Record
from lockstep_runtime.rules.paths import path_problem
from lockstep_runtime.write import inert, wording
from lockstep_runtime.write.bounds import SUMMARY

FOLDED = 30_000


def submit(job: Job, pull: Pull, handoff: HandOff, record: Record) -> None:
    marks = {comment: _mark(job, pull, comment) for comment in handoff.review}
    is_first = {comment: job.ledger.read(mark) in (None, job.run.encode()) for comment, mark in marks.items()}
    new = [comment for comment in handoff.review if is_first[comment]]
    if handoff.review and not new:
        return
    lines = _lines(job, pull) if new else {}
    try:
        _post(job, pull, handoff, record, new, lines)
    except ForgeError as error:
        if error.status != 422 or not lines:  # GitHub may know no line of a file whose diff is too large
            raise
        _post(job, pull, handoff, record, new, {})
    job.ledger.add({marks[comment]: job.run.encode() for comment in new}, f"Note the remarks of {job.run}")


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
    body = wording.paragraphs(
        None if record.status == "succeeded" else wording.ending(record),
        wording.report(job, handoff.summary, SUMMARY),
        "### Outside the diff" if others else None,
        *(
            f"**{inert.code(f'{c.path}:{c.line}')}**\n\n{wording.report(job, c.body, FOLDED // len(others))}"
            for c in others
        ),
        wording.footer(record),
    )
    # One click commits a suggestion, so there is none for a file that no change may touch.
    said = [wording.report(job, c.body, SUMMARY, not path_problem(job.plan, c.path)) for c in inline]
    comments = [ReviewComment(c.path, c.line, text or "…") for c, text in zip(inline, said, strict=True)]
    job.forge.review(pull, body, comments, f"{job.run}:review")


def _mark(job: Job, pull: Pull, comment: ReviewComment) -> str:
    """A line is known by its text and by how many like it stand above, since a push moves its number."""
    content = job.git.blobs([f"{pull.head}:{comment.path}"])[0] if comment.path.isprintable() else None
    rows = [row.strip() for row in (content or b"").split(b"\n")]
    text = rows[comment.line - 1] if 0 < comment.line <= len(rows) else str(comment.line).encode()
    place = digest(repr((comment.path, text, rows[: comment.line].count(text))).encode())
    return f"remarks/{job.plan.strategy}/{pull.number}/{place[:32]}"


def _lines(job: Job, pull: Pull) -> dict[str, set[int]]:
    """The forge gives only the diff of the present head. After a push, its lines are not those reviewed."""
    diff = diff_of(job, pull)
    return commentable_lines(diff) if job.forge.pull(pull.number).head == pull.head else {}
