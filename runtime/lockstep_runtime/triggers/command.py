"""`on: command`: someone with write access writes a comment that starts with the command."""

from typing import Any

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge import activity
from lockstep_runtime.forge.payloads import comment_from, ticket_from
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers.approval import Ignored, Objection, from_event, not_a_writer, with_conversation
from lockstep_runtime.triggers.expressions import BY_SENDER, ISSUE_NUMBER, literal, on_event
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger, WritePermission

EVENT = "issue_comment"


def is_acknowledged(plan: Plan) -> bool:
    """Whether lockstep reacts to a command's comment. A reaction is a write, so it needs `comment`."""
    return bool(plan.on.command) and plan.mode == "live" and outputs.comments(plan)


def _listeners(plan: Plan) -> list[Listener]:
    starts = f"startsWith(github.event.comment.body, {literal(plan.on.command or '')})"
    return [
        Listener(
            EVENT,
            {"types": ["created"]},
            conditions=(on_event(EVENT, starts),),
            ticket=ISSUE_NUMBER,
            own_queue="github.event.comment.id",
            caveat="issue_comment has secrets; but only a writer starts a run, and no fork's code runs",
            meets_pulls=True,
            by_author=BY_SENDER,
        )
    ]


def _writes(plan: Plan) -> list[WritePermission]:
    scopes = ("issues", "pull-requests") if is_acknowledged(plan) else ()
    return [WritePermission("start", scope, "react to the command") for scope in scopes]


def _read(delivery: Delivery) -> Event | None:
    if delivery.name not in (EVENT, "pull_request_comment"):
        return None
    json = delivery.get("comment", dict[str, Any]) or {}
    is_new = delivery.get("action", str) == "created"
    return replace(
        delivery.event,
        kind="command",
        ticket=ticket_from(delivery.get("issue")),
        comment=comment_from(json) if is_new else None,
        comment_id=json.get("id"),
    )


def _authorize(job: Job) -> Authorization:
    event = job.event
    words = (job.plan.on.command or "").casefold().split()
    comment, ticket = event.comment, event.ticket
    if not (comment and event.comment_id and ticket and ticket.number) or comment.author != event.sender:
        raise Ignored("only a new comment gives a command", code="trigger-not-matched")
    if not words or comment.body[:1].isspace() or comment.body.casefold().split()[: len(words)] != words:
        raise Ignored(
            f"the comment does not start with {job.plan.strategy}'s command", code="trigger-not-matched"
        )
    if objection := next(not_a_writer(job, event.sender), None):
        # Someone who may well be a writer gets a reply that says what to configure.
        refusal = Refused if objection.code == "writer-not-confirmed" else Ignored
        raise refusal(objection.text, code=objection.code)
    forge = activity.remote_forge(job.forge)
    current = forge and activity.comment(forge, event.comment_id)
    key = f"command-{job.plan.strategy}-{event.comment_id}"
    is_valid = (current and current.body.split() == comment.body.split()) or job.ledger.holder(key) == job.run
    approval = replace(from_event(job, f"commanded:{event.sender}"), at=comment.created, key=key)
    approval = replace(approval, pull=job.forge.pull(ticket.number) if ticket.is_pull else None)
    return (
        replace(with_conversation(job, approval, ticket, ticket.number), comments=()),
        []
        if is_valid
        else [
            Objection(
                "the command was edited or deleted after it was given; write it again", code="approval-edited"
            )
        ],
    )


TRIGGER = Trigger(
    key="command",
    takes="command",
    about="A run starts when someone with write access begins a comment with this command.",
    starts_when="someone with write access starts a comment with {}",
    is_gated=True,
    by_writer=True,
    revises=True,
    meets_branches=True,
    runs_branch_setup=True,
    reads_pull_anew=True,
    shows_conversation=False,
    event=EVENT,
    writes=_writes,
    listeners=_listeners,
    kind="command",
    read=_read,
    authorize=_authorize,
    way="commanded",
    credit="asked by {}",
)
