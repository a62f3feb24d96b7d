"""Builds the context that the model gets before its first turn, fetched with the read token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lockstep_runtime import outputs
from lockstep_runtime.errors import LockstepError
from lockstep_runtime.forge import activity, attachments
from lockstep_runtime.job.context import Job
from lockstep_runtime.job.pull_diff import diff_of
from lockstep_runtime.plan import Context
from lockstep_runtime.record import Finding
from lockstep_runtime.text.hidden_text import visible_text
from lockstep_runtime.text.truncate import cut_middle
from lockstep_runtime.triggers import BY_KIND
from lockstep_runtime.triggers.approval import Approval
from lockstep_runtime.triggers.instructions import instructions_for
from lockstep_runtime.triggers.note_permission import why_no_notes
from lockstep_runtime.work.context import diffs, history, memory, repository_overview, sources
from lockstep_runtime.work.text_screen import Screen, untrusted

SUBJECT_CHARACTERS = 150_000
SHOWN_CHARACTERS = 20_000  # of each item of `context`
HELD_CHARACTERS = 2_000_000

_SOURCES: dict[Context, Callable[[Job, Approval], str]] = {
    "thread": sources.thread,
    "reviews": sources.reviews,
    "ci-log": sources.ci_log,
    "commits": history.commits,
    "merged-pull-requests": history.merged_pulls,
    "similar-issues": sources.similar_issues,
    "alerts": sources.alerts,
}


@dataclass
class Briefing:
    """The context of a run: the text and images of the first message, and the data that tools need."""

    subject: str = ""  # what the run is about; it is the same in every stage
    diff: str = ""
    whole: dict[str, str] = field(default_factory=dict)  # the full texts for `read_context`, by name
    images: tuple[tuple[str, bytes], ...] = ()
    why_no_notes: str | None = None


def build_briefing(job: Job, approval: Approval, screen: Screen, paths: Sequence[str]) -> Briefing:
    """Fetch, screen and assemble the run's context. `paths` lists the files of the base commit."""
    plan = job.plan
    briefing = Briefing(why_no_notes=why_no_notes(job, approval))
    wants_diff = BY_KIND[job.event.kind].shows_conversation or "diff" in plan.context or outputs.reviews(plan)
    if approval.pull and wants_diff:
        briefing.diff = diff_of(job, approval.pull)
        briefing.whole["diff"] = job.secrets.redact(diffs.format_whole(briefing.diff))
    needed = _required_texts(approval, briefing.diff)
    if job.event.comment and (lines := sources.commented_lines(job.event.comment)):
        needed["commented-lines"] = lines
    asked = instructions_for(job, approval)
    if "command" in asked:  # a reply that quotes a stranger also quotes the stranger's hidden text
        asked["command"] = visible_text(asked["command"])
    screen.admit(needed | asked)
    if approval.ticket:
        screen.admit_hidden(approval.ticket.body, "ticket")
    for comment in approval.comments:
        screen.admit_hidden(comment.body, "comments")
    parts = list(repository_overview.repository_sections(job, approval, paths, screen))
    if plan.memory:
        parts += memory.memory_sections(job, screen)
    parts.append(_opening(job, approval))
    for source, text in needed.items():
        parts.append(untrusted(cut_middle(job.secrets.redact(text), SUBJECT_CHARACTERS), source))
    for name in plan.context:
        if name in _SOURCES and (text := _fetched(job, approval, name, screen)):
            briefing.whole[name] = text
            parts.append(_shown(name, text, screen))
    parts += (cut_middle(job.secrets.redact(text), SUBJECT_CHARACTERS) for text in asked.values())
    briefing.subject = "\n\n".join(parts)
    # The scanner cannot read a picture.
    if (forge := activity.remote_forge(job.forge)) and approval.number and not screen.blocks:
        texts = [
            *asked.values(),
            *(needed.get(k, "") for k in ("ticket", "comments")),
            briefing.whole.get("thread", ""),
        ]
        briefing.images = tuple(attachments.images(forge, approval.number, "\n".join(texts)))
    return briefing


def _required_texts(approval: Approval, diff: str) -> dict[str, str]:
    """Return the untrusted texts that the run cannot do without, keyed by their source."""
    ticket = approval.ticket
    texts = {
        "ticket": f"{ticket.title}\n\n{visible_text(ticket.body)}" if ticket else "",
        "comments": sources.format_comments(approval.comments),
        "diff": diffs.format_within_limit(diff, SUBJECT_CHARACTERS - 5_000) if diff else "",
        "answer": visible_text(approval.answer or ""),
    }
    return {source: text for source, text in texts.items() if text}


def _opening(job: Job, approval: Approval) -> str:
    """Return the sentence that tells the model what the run is about."""
    if job.event.failure:
        where = f" of the branch {approval.branch}" if approval.branch else ""
        return f"The project's CI failed on the commit{where} that is checked out."
    if approval.merge and approval.merge.is_pick:
        return "This pull request was merged. Another branch is checked out, with its change cherry-picked."
    if approval.merge:
        return "This pull request's head is checked out, with its base branch merged in."
    if approval.revises:
        return "This pull request is your earlier work, and is checked out. Address its review comments."
    if approval.pull:
        return "The work is about this pull request, whose head is checked out."
    if job.event.tag:
        return f"The work is about the tag {job.event.tag}."
    if approval.ticket:
        return "The work is about this ticket."
    return f"This run has no ticket. Today is {approval.at:%Y-%m-%d}."


def _fetched(job: Job, approval: Approval, name: Context, screen: Screen) -> str:
    """Fetch and redact one item of `context`. If that fails, record a finding and return the error."""
    try:
        text = _SOURCES[name](job, approval)
    except LockstepError as error:
        screen.state.findings.note(Finding("context.unavailable", where=name, text=str(error)[:300]))
        text = f"This could not be fetched: {error}"
    return cut_middle(job.secrets.redact(text), HELD_CHARACTERS)


def _shown(name: str, text: str, screen: Screen) -> str:
    """Return an item of `context` as the prompt shows it: shortened and marked untrusted, or withheld."""
    shown = cut_middle(text, SHOWN_CHARACTERS) if name == "ci-log" else text[:SHOWN_CHARACTERS]
    if findings := screen.blocking(shown, name):
        return f"The {name} is withheld: it matches {', '.join(finding.id for finding in findings)}."
    more = (
        f"\nThat is a part of {len(text):,} characters; read_context has them all." if shown != text else ""
    )
    return untrusted(shown, name) + more
