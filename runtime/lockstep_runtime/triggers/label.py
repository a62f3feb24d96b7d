"""`on: label`: someone with write access puts the label on a ticket."""

from collections.abc import Iterator

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.forge.interface import ForgeError
from lockstep_runtime.forge.labels import normalize_label
from lockstep_runtime.forge.payloads import Label
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import Frozen
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import issue, label_history, manual, pull_request
from lockstep_runtime.triggers.approval import (
    Approval,
    Objection,
    Repeated,
    from_event,
    not_a_writer,
    with_conversation,
)
from lockstep_runtime.triggers.expressions import ISSUE_NUMBER, NOT_FROM_A_FORK, PULL_NUMBER, literal
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger, WritePermission


class _Changes(Frozen, frozen=True):
    added_labels: tuple[Label, ...] | None = None


def starts_attempts(plan: Plan) -> bool:
    """Whether the write job may file a ticket for another attempt, and so must dispatch its run."""
    changes_files = any(stage.write != "none" for stage in plan.stages)
    files_tickets = plan.mode == "live" and outputs.files_tickets(plan) and plan.limits.attempts > 0
    return bool(plan.on.label and files_tickets and changes_files)


def _listeners(plan: Plan) -> Iterator[Listener]:
    label = literal(plan.on.label or "")
    added = "github.event.label.name"
    filters = {"types": ["labeled"]}
    dialect = FORGES[plan.forge].workflow
    is_ours = f"{added} == {label}"
    if dialect.added_labels:
        is_ours += f" ||\ncontains({dialect.added_labels}, {label})"
        added += f" || join({dialect.added_labels})"
    condition = f"(github.event.action != '{dialect.label_action}' || {is_ours})"
    # A new run cancels the run that waits in its queue, so other labels get a separate queue.
    yield Listener("issues", filters, conditions=(condition,), ticket=ISSUE_NUMBER, queues=(added,))
    if outputs.commits(plan) or outputs.reviews(plan):
        wanted = "a commit" if outputs.pushes(plan) else "a review"
        purpose = (
            "one of its own proposals asks for a revision"
            if outputs.revises(plan)
            else f"a pull request asks for {wanted}"
        )
        yield Listener(
            "pull_request",
            filters,
            why=f"the label on {purpose}",
            conditions=(NOT_FROM_A_FORK,),
            ticket=PULL_NUMBER,
            meets_pulls=True,
        )
    if starts_attempts(plan):
        yield replace(manual.DISPATCH, why="`write` starts the next attempt this way")


def _writes(plan: Plan) -> Iterator[WritePermission]:
    if starts_attempts(plan):
        yield WritePermission("write", "actions", "start the next attempt's run")


def _read(delivery: Delivery) -> Event | None:
    if delivery.get("action", str) not in {each.workflow.label_action for each in FORGES.values()}:
        return None
    event = issue.read(delivery) or pull_request.read(delivery)
    return event and replace(event, kind="label", label=_added_label(delivery))


def _added_label(delivery: Delivery) -> str | None:
    """Return the label that the event added. If it added several, prefer the plan's label."""
    if label := delivery.get("label", Label):
        return str(label.name)
    changes = delivery.get("changes", _Changes)
    added = [label.name for label in (changes and changes.added_labels) or ()]
    ours = [name for name in added if name.casefold() == (delivery.plan.on.label or "").casefold()]
    return next(iter(ours + added), None)


def _authorize(job: Job) -> Authorization:
    # Every compile loads this module, and importing the ledger at the top would slow it down.
    from lockstep_runtime.ledger import grants

    event = job.event
    label = job.plan.on.label
    approval = from_event(job, f"labeled:{event.sender}")
    reasons = list(not_a_writer(job, event.sender))
    if label is None or normalize_label(event.label or "") != normalize_label(label):
        return approval, [
            *reasons,
            Objection(
                f"the label {event.label} does not start {job.plan.strategy}", code="trigger-not-matched"
            ),
        ]
    if event.ticket is None or event.ticket.number is None:
        return approval, [*reasons, Objection("the event names no ticket", code="trigger-not-matched")]
    events = label_history.history(job.forge, event.ticket.number, label)
    labelled = label_history.triggering_event(events, event.ticket)
    if labelled is None:
        return approval, [
            *reasons,
            Objection(
                f"the ticket's history does not show that {label} was added", code="label-history-mismatch"
            ),
        ]
    came_with_ticket = label_history.came_with_ticket(labelled, events, event.ticket)
    if normalize_label(labelled.actor) != normalize_label(event.sender):
        reasons.append(
            Objection(
                f"the ticket's history says that {labelled.actor} put {label} on, not {event.sender}",
                code="label-history-mismatch",
            )
        )
    elif reasons and not came_with_ticket:  # on Forgejo, having labelled can settle a doubt about access
        reasons = list(not_a_writer(job, event.sender, labelled=True))
    if came_with_ticket:
        if grants.MARKER in event.ticket.body:
            raise Repeated(
                "lockstep filed this ticket with its label, and starts its run by dispatch",
                code="duplicate-event",
            )
        job.git.ensure_commit(job.remote, event.head)
        if template := label_history.template_with(job.git, event.head, label):
            reasons.append(
                Objection(
                    f"{label} came with the new ticket, and the template {template} applies it; "
                    "to approve a run, take the label off and put it on again",
                    code="template-applies-label",
                )
            )
    key = f"label-{job.plan.strategy}-{event.ticket.number}-{labelled.id}"
    approval = replace(approval, at=labelled.at, key=key, label_event=labelled.id)
    return with_conversation(job, approval, event.ticket, event.ticket.number), reasons


def withdrawal_reason(job: Job, approval: Approval) -> str | None:
    """Return why the approval is void if its label has been removed, even if it was put back, or None."""
    label = job.plan.on.label
    if approval.label_event is None or approval.number is None or label is None:
        return None
    try:
        events = label_history.history(job.forge, approval.number, label)
    except ForgeError as error:
        if error.status not in (404, 410):
            raise
        return f"#{approval.number} was deleted, or moved to where this token cannot see it"
    since = next((events[at:] for at, event in enumerate(events) if event.id == approval.label_event), None)
    if since is None:
        return f"the label {label} is gone from the ticket's history"
    return next((f"{event.actor} took the label {label} off" for event in since if not event.added), None)


TRIGGER = Trigger(
    key="label",
    takes="label",
    about="A run starts when someone with write access adds this label.",
    starts_when="someone with write access puts on the label {}",
    is_gated=True,
    by_writer=True,
    revises=True,
    meets_branches=True,
    event="issues",
    writes=_writes,
    listeners=_listeners,
    kind="label",
    read=_read,
    authorize=_authorize,
    how_to_renew=label_history.HOW_TO_RENEW,
    way="labeled",
    credit="approved by {}",
)
