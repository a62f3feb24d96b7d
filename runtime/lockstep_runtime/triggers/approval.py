"""Who may start a run, and what it may see. Both jobs ask; nothing here writes.

Each trigger has a function that returns the approval as it would be, and the reasons against it.
Every check runs, so none can hide another.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lockstep_runtime.errors import Refused
from lockstep_runtime.forge import Comment, Pull, Ticket
from lockstep_runtime.forge.labels import attempt_of, folded
from lockstep_runtime.formats import Frozen
from lockstep_runtime.job import Job
from lockstep_runtime.ledger import grants, parking
from lockstep_runtime.ledger.parking import Parked
from lockstep_runtime.triggers import label_history

OUR_MARKER = "<!-- lockstep:"
NO_ANSWER = "The label was put back without an answer. Go on, using your own judgement."
_AUTOMATIC_USERS = ("github-actions", "forgejo-actions", "gitea-actions")


class Repeated(Refused):
    """Another run answers for this approval, so the ticket need not hear of this one."""


class Approval(Frozen, frozen=True, kw_only=True):
    how: str
    at: datetime
    base: str
    ticket: Ticket | None = None
    comments: tuple[Comment, ...] = ()
    pull: Pull | None = None
    revises: bool = False
    attempt: int = 0
    chain: tuple[int, ...] = ()  # the tickets of earlier attempts, oldest first
    parked: Parked | None = None
    answer: str | None = None
    key: str | None = None  # what the write job claims in the ledger, so that there is one run
    label_event: int | None = None  # the run stops if this labelling is undone

    @property
    def number(self) -> int | None:
        return self.ticket.number if self.ticket else None


Weighed = tuple[Approval, list[str]]


def approve(job: Job) -> Approval:
    weigh = {"label": _by_label, "dispatch": _by_dispatch, "local": _by_keyboard}
    approval, reasons = weigh.get(job.event.kind, _by_trigger)(job)
    approval = _with_context(job, approval)
    reasons += _pull_problems(job, approval)
    # A write job that is run again finishes what it was approved to begin, though time has passed.
    if approval.key is None or job.ledger.holder(approval.key) != job.run:
        reasons += _staleness(job, approval)
    if repeats := list(_repeats(job, approval)):
        raise Repeated("; ".join(repeats + reasons))
    if reasons:
        raise Refused("; ".join(reasons))
    return approval


def withdrawn(job: Job, approval: Approval) -> str | None:
    """Why the approval no longer stands, if the label has come off since, even to go on again."""
    label = job.plan.on.label
    if approval.label_event is None or approval.number is None or label is None:
        return None
    events = label_history.history(job.forge, approval.number, label)
    since = next((events[at:] for at, event in enumerate(events) if event.id == approval.label_event), None)
    if since is None:
        return f"the label {label} is gone from the ticket's history"
    return next((f"{event.actor} took the label {label} off" for event in since if not event.added), None)


def _now() -> datetime:
    return datetime.now(UTC)


def _from_event(job: Job, how: str) -> Approval:
    event = job.event
    return Approval(how=how, at=_now(), base=event.head, ticket=event.ticket, pull=event.pull)


def _by_label(job: Job) -> Weighed:
    event, label = job.event, job.plan.on.label
    approval = _from_event(job, f"labeled:{event.sender}")
    reasons = list(_not_a_writer(job, event.sender))
    if label is None or folded(event.label or "") != folded(label):
        return approval, [*reasons, f"the label {event.label} does not start {job.plan.strategy}"]
    if event.ticket is None or event.ticket.number is None:
        return approval, [*reasons, "the event names no ticket"]
    events = label_history.history(job.forge, event.ticket.number, label)
    labelled = label_history.behind(events, event.ticket)
    if labelled is None:
        return approval, [*reasons, f"the ticket's history does not show {label} going on"]
    if folded(labelled.actor) != folded(event.sender):
        reasons.append(f"the ticket's history says that {labelled.actor} put {label} on, not {event.sender}")
    if label_history.came_with_ticket(labelled, events, event.ticket):
        if grants.MARKER in event.ticket.body:
            raise Repeated("lockstep filed this ticket with its label, and starts its run by dispatch")
        job.git.ensure_commit(job.remote, event.head)
        if template := label_history.template_with(job.git, event.head, label):
            reasons.append(
                f"{label} came with the new ticket, and the template {template} applies it; "
                "to approve a run, take the label off and put it on again"
            )
    key = f"label-{job.plan.strategy}-{event.ticket.number}-{labelled.id}"
    approval = replace(approval, at=labelled.at, key=key, label_event=labelled.id)
    return _with_conversation(job, approval, event.ticket, event.ticket.number), reasons


def _by_dispatch(job: Job) -> Weighed:
    plan, event, ticket = job.plan, job.event, job.event.ticket
    number = ticket.number if ticket else None
    grant = grants.load(job.ledger, plan.strategy, number) if number else None
    # Whoever filed an attempt's ticket is lockstep's own identity, which may well have write access.
    if ticket and grant and (not plan.on.manual or _is_bot(event.sender) or event.sender == ticket.author):
        return _by_grant(job, grant, ticket)
    reasons = list(_not_a_writer(job, event.sender))
    if not plan.on.manual:
        reasons.append(f"{plan.strategy} has no `manual` trigger")
    if reasons and number:
        reasons.append(f"the ledger holds no grant for ticket {number} that this run could use")
    approval = replace(_from_event(job, f"dispatched:{event.sender}"), key=f"dispatch-{job.run}")
    return (_with_conversation(job, approval, ticket, number) if ticket and number else approval), reasons


def _by_grant(job: Job, grant: grants.Grant, ticket: Ticket) -> Weighed:
    reasons = []
    if grants.text_digest(ticket) != grant.text:
        reasons.append("the ticket was edited after lockstep filed it")
    if grant.attempt > job.plan.limits.attempts:
        reasons.append(f"this is attempt {grant.attempt}, and the limit is now {job.plan.limits.attempts}")
    way, _, approver = grant.approved.partition(":")
    if way != "local":
        reasons += _not_a_writer(job, approver)
    label = job.plan.on.label
    events = label_history.history(job.forge, grant.ticket, label) if label else []
    approval = replace(
        _from_event(job, grant.approved),
        at=grant.at,
        key=grants.claim_key(grant.strategy, grant.ticket),
        label_event=events[0].id if events else None,
    )
    return approval, reasons


def _by_trigger(job: Job) -> Weighed:
    """The spec is the approval: whoever could commit it chose to run on these events."""
    plan, event = job.plan, job.event
    has = {"issue": plan.on.issue, "pull-request": plan.on.pull_request, "schedule": bool(plan.on.schedule)}
    reasons = [] if has[event.kind] else [f"{plan.strategy} has no `{event.kind}` trigger"]
    if event.kind == "schedule":
        return _from_event(job, "schedule"), reasons
    if "pull-request" in plan.outputs:
        reasons.append("a trigger that anyone can fire cannot lead to a pull request")
    return _from_event(job, f"{event.kind}:{event.sender}"), reasons


def _by_keyboard(job: Job) -> Weighed:
    event = job.event
    approval = _from_event(job, f"local:{event.sender}")
    if event.resumes is None:
        if approval.number is None:
            return approval, []
        return replace(approval, comments=_comments(job, approval, approval.number)), []
    parked = parking.load(job.ledger, event.resumes)
    if parked is None:
        return approval, [f"the ledger holds no parked run {event.resumes}"]
    resumed = replace(approval, ticket=parked.ticket, pull=parked.pull, parked=parked, answer=event.answer)
    strategy = parked.record.strategy
    return resumed, [] if strategy == job.plan.strategy else [f"run {event.resumes} belongs to {strategy}"]


def _with_conversation(job: Job, approval: Approval, ticket: Ticket, number: int) -> Approval:
    """Add the comments as they stood, and the parked run that they may answer."""
    approval = replace(approval, comments=_comments(job, approval, number))
    parked = parking.waiting(job.ledger, job.plan.strategy, number, job.run)
    if parked is None or job.plan.mode == "shadow" or (approval.pull and approval.pull.head != parked.base):
        return approval
    marker = parking.question_marker(parked.record.run)
    everything = job.forge.comments(number)
    asked = next((at for at, comment in enumerate(everything) if marker in comment.body), None)
    since = everything[asked:] if asked is not None else everything
    answers = [
        comment.body
        for comment in _as_they_stood(job, since, approval.at)
        if OUR_MARKER not in comment.body
        and (asked is not None or comment.created >= parked.record.started.replace(microsecond=0))
        and (comment.author == ticket.author or _is_writer(job, comment.author))
    ]
    return replace(approval, parked=parked, answer="\n\n".join(answers) or NO_ANSWER)


def _comments(job: Job, approval: Approval, number: int) -> tuple[Comment, ...]:
    comments = job.forge.comments(number)
    if approval.ticket and approval.ticket.is_pull and "pull-request" in job.plan.outputs:
        everything = sorted([*comments, *job.forge.review_comments(number)], key=lambda c: c.created)
        writers = {user for user in {comment.author for comment in everything} if _is_writer(job, user)}
        comments = [c for c in everything if c.author in writers and OUR_MARKER not in c.body]
    return _as_they_stood(job, comments, approval.at)


def _as_they_stood(job: Job, comments: Iterable[Comment], moment: datetime) -> tuple[Comment, ...]:
    """Those neither written nor edited after `moment`. Within its second, only a writer's are believed."""
    touched = ((comment, max(comment.created, comment.updated)) for comment in comments)
    return tuple(c for c, at in touched if at < moment or (at == moment and _is_writer(job, c.author)))


def _with_context(job: Job, approval: Approval) -> Approval:
    """Add what every trigger derives alike: the attempt, its chain, the pull request and the base."""
    ticket, number, pull, parked = approval.ticket, approval.number, approval.pull, approval.parked
    grant = grants.load(job.ledger, job.plan.strategy, number) if number else None
    if pull is None and ticket and number and ticket.is_pull:
        pull = job.forge.pull(number)
    return replace(
        approval,
        pull=pull,
        revises=pull is not None and "pull-request" in job.plan.outputs,
        base=parked.base if parked else pull.head if pull else approval.base,
        attempt=max(attempt_of(ticket.labels if ticket else ()), grant.attempt if grant else 0),
        chain=grant.chain if grant else (),
    )


def _pull_problems(job: Job, approval: Approval) -> Iterator[str]:
    pull = approval.pull
    runs_code = job.plan.runs_commands or job.plan.project.setup
    if pull and pull.from_fork and runs_code:
        yield f"the pull request comes from a fork, and {job.plan.strategy} would run its code"
    if pull and approval.revises:
        ours = (record.branch for record in job.ledger.survey()[0] if record.strategy == job.plan.strategy)
        if pull.from_fork or pull.branch not in ours:
            yield f"{job.plan.strategy} revises only the pull requests that it opened itself"
        if job.event.kind not in ("label", "local"):
            yield "a revision is asked for by putting the label on the pull request"


def _staleness(job: Job, approval: Approval) -> Iterator[str]:
    hours = job.plan.limits.approval_hours
    if approval.key and _now() - approval.at > timedelta(hours=hours):
        yield (
            f"the approval of {approval.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC lapsed after {hours:g} hours; "
            "to renew it, take the label off and put it on again"
        )
    if job.event.kind != "local" and approval.number and not job.forge.ticket(approval.number).is_open:
        yield "the ticket is closed"


def _repeats(job: Job, approval: Approval) -> Iterator[str]:
    if job.ledger.find(job.run):
        yield f"run {job.run} has ended already, and an approval gives one run"
    if approval.key and (holder := job.ledger.holder(approval.key)) not in (None, job.run):
        yield f"run {holder} has used this approval; for another run, take the label off and put it on again"
    if approval.parked:
        run = approval.parked.record.run
        if (holder := job.ledger.holder(parking.claim_key(run))) not in (None, job.run):
            yield f"run {holder} has continued run {run} already"


def _is_bot(user: str) -> bool:
    return user.endswith("[bot]") or user in _AUTOMATIC_USERS


def _is_writer(job: Job, user: str) -> bool:
    return bool(user) and not _is_bot(user) and job.forge.can_write(user)


def _not_a_writer(job: Job, user: str) -> Iterator[str]:
    if _is_bot(user):
        yield f"{user} is a bot, and only a person can approve a run"
    elif not _is_writer(job, user):
        yield f"{user} does not have write access to this repository"
