"""The `Approval` of a run, and the checks on users and comments that the triggers share."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge.interface import Comment, Forge, Pull, Ticket
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import Frozen
from lockstep_runtime.job.context import Job

if TYPE_CHECKING:
    from lockstep_runtime.git.merge import Merge
    from lockstep_runtime.ledger.parked_runs import Parked

OUR_MARKER = "<!-- lockstep:"
NO_ANSWER = "The label was put back without an answer. Go on, using your own judgement."
_AUTOMATIC_USERS = tuple(forge.automatic_user for forge in FORGES.values())


class Ignored(Refused):
    """A refusal that is not reported on the ticket, because nobody is waiting for the run."""


class Repeated(Ignored):
    """A refusal that is not reported on the ticket, because another run handles the same approval."""


class Objection(NamedTuple):
    """One reason to refuse a run, with its error code."""

    text: str
    code: str


class Approval(Frozen, frozen=True, kw_only=True):
    """Who started a run and when, the commit that it starts from, and the text that it may see."""

    how: str
    at: datetime
    base: str
    ticket: Ticket | None = None
    comments: tuple[Comment, ...] = ()
    pull: Pull | None = None
    revises: bool = False
    branch: str | None = None  # the branch of this repository to work on, if it is not the target
    authors: tuple[str, ...] = ()  # the users to check against `on.authors`, if not the approver
    attempt: int = 0
    chain: tuple[int, ...] = ()  # the tickets of earlier attempts, oldest first
    parked: "Parked | None" = None
    answer: str | None = None
    key: str | None = None  # the write job claims this in the ledger, so an approval gives one run
    is_exclusive: bool = False  # the run may not start while another of its strategy works on the ticket
    label_event: int | None = None  # the run stops if this labelling is undone
    merged_with: str | None = None  # the second parent, if the run makes a merge commit
    merge: "Merge | None" = None  # what git made of the merge or the cherry-pick that the run starts from

    @property
    def work_base(self) -> str:
        """The commit that the workspace starts from, and that the hand-off's change applies to."""
        return self.merge.work_base if self.merge else self.base

    @property
    def number(self) -> int | None:
        return self.ticket.number if self.ticket else None


def from_event(job: Job, how: str) -> Approval:
    """Return a basic approval, dated now, for the event's commit, ticket and pull request."""
    event = job.event
    return Approval(how=how, at=datetime.now(UTC), base=event.head, ticket=event.ticket, pull=event.pull)


def by_anyone(job: Job, key: str, is_on: bool) -> tuple[Approval, list[Objection]]:
    """Return the approval for a trigger that anyone can fire, and the reasons to refuse it.

    The spec itself is the approval: whoever committed it chose to run on these events.
    """
    reasons = (
        []
        if is_on
        else [Objection(f"{job.plan.strategy} has no `{key}` trigger", code="trigger-not-matched")]
    )
    if outputs.commits(job.plan):
        reasons.append(
            Objection(
                "a trigger that anyone can fire cannot lead to a pull request", code="unsafe-for-strangers"
            )
        )
    author = job.event.ticket.author if job.event.ticket else ""
    return replace(from_event(job, f"{key}:{job.event.sender}"), authors=(author,)), reasons


def with_conversation(job: Job, approval: Approval, ticket: Ticket, number: int) -> Approval:
    """Add the comments as of the approval and, if a parked run is waiting, that run and its answer."""
    # Every compile loads this module, and importing the ledger at the top would slow it down.
    from lockstep_runtime.ledger import parked_runs

    approval = replace(approval, comments=comments_for(job, approval, number))
    parked = parked_runs.find_resumable(job.ledger, job.plan.strategy, number, job.run)
    if parked is None or job.plan.mode == "shadow" or (approval.pull and approval.pull.head != parked.base):
        return approval
    marker = parked_runs.question_marker(parked.record.run)
    comments = job.forge.comments(number)
    question_index = next((at for at, comment in enumerate(comments) if marker in comment.body), None)
    since = comments[question_index:] if question_index is not None else comments
    # On a pull request the answer leads to a push, which nobody reviews first.
    reporter = None if approval.pull and outputs.commits(job.plan) else ticket.author
    answers = [
        comment.body
        for comment in _unchanged_since(job, since, approval.at)
        if OUR_MARKER not in comment.body
        and (question_index is not None or comment.created >= parked.record.started.replace(microsecond=0))
        and (comment.author == reporter or is_writer(job, comment.author))
    ]
    return replace(approval, parked=parked, answer="\n\n".join(answers) or NO_ANSWER)


def comments_for(job: Job, approval: Approval, number: int) -> tuple[Comment, ...]:
    """Return the ticket's comments as of the approval.

    If the run can commit to a pull request, review comments are included and only writers' comments are kept.
    """
    comments = job.forge.comments(number)
    if approval.ticket and approval.ticket.is_pull and outputs.commits(job.plan):
        everything = sorted([*comments, *job.forge.review_comments(number)], key=lambda c: c.created)
        writers = {user for user in {comment.author for comment in everything} if is_writer(job, user)}
        comments = [c for c in everything if c.author in writers and OUR_MARKER not in c.body]
    return _unchanged_since(job, comments, approval.at)


def _unchanged_since(job: Job, comments: Iterable[Comment], moment: datetime) -> tuple[Comment, ...]:
    """Return the comments that were neither written nor edited after `moment`.

    A comment from the same second as `moment` is kept only if its author has write access. So is a comment on
    a line that was updated later.
    """

    def is_unchanged(comment: Comment) -> bool:
        if max(comment.created, comment.updated) < moment:
            return True
        # A push that changes or deletes a line also updates the comments on it, which is no edit.
        touched = comment.created if comment.path else max(comment.created, comment.updated)
        return touched <= moment and is_writer(job, comment.author)

    return tuple(filter(is_unchanged, comments))


def context_comments(job: Job, approval: Approval, comments: Iterable[Comment]) -> tuple[Comment, ...]:
    """Return the comments that the run may be shown as context.

    If the run can commit to a pull request, comments by people without write access are left out.
    """
    shown = _unchanged_since(job, comments, approval.at)
    if not (approval.pull and outputs.commits(job.plan)):
        return shown
    people = {each.author for each in shown if not each.by_bot}
    writers = {user for user in people if is_writer(job, user)}
    # A bot may repeat what an outsider told it, so its comments count only if a writer asked for the run.
    includes_bots = job.event.kind != "ci-failed"
    return tuple(each for each in shown if (each.by_bot and includes_bots) or each.author in writers)


def is_bot(user: str) -> bool:
    return user.endswith("[bot]") or user in _AUTOMATIC_USERS


def is_by_insider(forge: Forge, post: Ticket | Pull) -> bool:
    """Whether the post's author has write access, or is a bot, which acts only where it was installed."""
    return post.by_bot or forge.can_write(post.author)


def is_writer(job: Job, user: str) -> bool:
    """Whether `user` is a person, not a bot, with write access."""
    return bool(user) and not is_bot(user) and job.forge.can_write(user)


def not_a_writer(job: Job, user: str, *, labelled: bool = False) -> Iterator[Objection]:
    """Yield the reason why `user` may not approve a run, if there is one.

    `labelled` means that the ticket's history shows the user adding a label after its creation.
    """
    if is_bot(user):
        yield Objection(f"{user} is a bot, and only a person can approve a run", code="not-a-writer")
    elif not job.forge.can_write(user, labelled=labelled):
        if doubt := job.forge.write_access_doubt(user):
            yield Objection(doubt, code="writer-not-confirmed")
        else:
            yield Objection(f"{user} does not have write access to this repository", code="not-a-writer")
