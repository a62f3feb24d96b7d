"""A review that only comments, and only on lines that the pull request's diff has."""

from lockstep_runtime.forge import ForgeError, Pull
from lockstep_runtime.forge.diffs import commentable_lines
from lockstep_runtime.handoff import HandOff, ReviewComment
from lockstep_runtime.job import Job
from lockstep_runtime.record import Record
from lockstep_runtime.write import inert, wording
from lockstep_runtime.write.bounds import SUMMARY

FOLDED = 30_000
_DIFF_TOO_LARGE = (406, 422)


def submit(job: Job, pull: Pull, handoff: HandOff, record: Record) -> None:
    lines = _lines(job, pull) if handoff.review else {}
    inline = [c for c in handoff.review if c.line in lines.get(c.path, ())]
    others = [c for c in handoff.review if c.line not in lines.get(c.path, ())]
    body = wording.paragraphs(
        None if record.status == "succeeded" else wording.ending(record),
        inert.prose(handoff.summary, SUMMARY),
        "### Outside the diff" if others else None,
        *(
            f"**{inert.code(f'{c.path}:{c.line}')}**\n\n{inert.prose(c.body, FOLDED // len(others))}"
            for c in others
        ),
        wording.footer(record),
    )
    comments = [ReviewComment(c.path, c.line, inert.prose(c.body, SUMMARY) or "…") for c in inline]
    job.forge.review(pull, body, comments, f"{job.run}:review")


def _lines(job: Job, pull: Pull) -> dict[str, set[int]]:
    """The forge gives only the diff of the present head. After a push, its lines are not those reviewed."""
    try:
        diff = job.forge.pull_diff(pull.number)
    except ForgeError as error:
        if error.status in _DIFF_TOO_LARGE:
            return {}
        raise
    return commentable_lines(diff) if job.forge.pull(pull.number).head == pull.head else {}
