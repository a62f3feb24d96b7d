"""`on: command`: someone with write access starts a comment with the command.

It may be in the conversation, in a review's body or on a line. `review_relay` brings the last two here.
"""

from typing import Any

from msgspec.structs import replace

from lockstep_runtime import outputs
from lockstep_runtime.errors import Refused
from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import Comment
from lockstep_runtime.forge.payloads import comment_from, ticket_from
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import review_relay
from lockstep_runtime.triggers.approval import (
    NO_ANSWER,
    Approval,
    Ignored,
    Objection,
    from_event,
    not_a_writer,
    with_conversation,
)
from lockstep_runtime.triggers.expressions import BY_SENDER, ISSUE_NUMBER, literal, on_event
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger, WritePermission

EVENT = "issue_comment"
_EDITED = "the command was edited or deleted after it was given; write it again"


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
        ),
        *review_relay.LISTENERS,
    ]


def _writes(plan: Plan) -> list[WritePermission]:
    scopes = ("issues", "pull-requests") if is_acknowledged(plan) else ()
    return [WritePermission("start", scope, "react to the command") for scope in scopes]


def _read(delivery: Delivery) -> Event | None:
    return (
        _read_comment(delivery) or review_relay.read_review(delivery) or review_relay.read_relayed(delivery)
    )


def _read_comment(delivery: Delivery) -> Event | None:
    if delivery.name not in (EVENT, "pull_request_comment"):
        return None
    json = delivery.get("comment", dict[str, Any]) or {}
    is_new = delivery.get("action", str) == "created"
    event = replace(
        delivery.event,
        kind=review_relay.KIND,
        ticket=ticket_from(delivery.get("issue")),
        comment=comment_from(json) if is_new else None,
        comment_id=json.get("id"),
    )
    return _as_reply_on_a_line(delivery, event) or event


def _as_reply_on_a_line(delivery: Delivery, event: Event) -> Event | None:
    """Return the event with its comment's line, if it has one.

    Forgejo and Gitea report a reply in a line's thread as a comment in the conversation.
    """
    forge = activity.remote_forge(delivery.forge)
    ticket, comment = event.ticket, event.comment
    if not (forge and comment and event.comment_id and ticket and ticket.number and ticket.is_pull):
        return None
    if forge.profile.workflow.describes_reviews or activity.comment(forge, event.comment_id):
        return None
    for post in forge.review_posts(ticket.number):
        if (post.place, post.id) == ("line", event.comment_id):
            request = review_relay.request_for(post.place, post.id, comment.body)
            return replace(review_relay.with_post(event, post), request=request)
    return None


def _authorize(job: Job) -> Authorization:
    event = job.event
    comment, ticket = event.comment, event.ticket
    if event.request and comment is None:
        raise Refused(_EDITED, code="approval-edited")
    if not (comment and event.comment_id and ticket and ticket.number) or comment.author != event.sender:
        raise Ignored("only a new comment gives a command", code="trigger-not-matched")
    is_edited = _is_edited(job, comment, event.comment_id)
    # A relayed comment is read as it is now, so an edit may have removed the command from it.
    if not (review_relay.has_command(job.plan, comment.body) or (event.request and is_edited)):
        raise Ignored(
            f"the comment does not start with {job.plan.strategy}'s command", code="trigger-not-matched"
        )
    if objection := next(not_a_writer(job, event.sender), None):
        # Someone who may well be a writer gets a reply that says what to configure.
        refusal = Refused if objection.code == "writer-not-confirmed" else Ignored
        raise refusal(objection.text, code=objection.code)
    place = "" if event.comment_place == "conversation" else f"{event.comment_place}-"
    key = f"command-{job.plan.strategy}-{place}{event.comment_id}"
    approval = replace(from_event(job, f"commanded:{event.sender}"), at=comment.created, key=key)
    approval = replace(approval, pull=job.forge.pull(ticket.number) if ticket.is_pull else None)
    approval = replace(with_conversation(job, approval, ticket, ticket.number), comments=())
    if event.comment_place != "conversation":
        approval = _with_answer(approval, comment)
    is_valid = not is_edited or job.ledger.holder(key) == job.run
    return approval, [] if is_valid else [Objection(_EDITED, code="approval-edited")]


def _is_edited(job: Job, comment: Comment, comment_id: int) -> bool:
    """Whether the command on the forge is no longer what it was when it was given."""
    if job.event.request:
        return job.event.request != review_relay.request_for(
            job.event.comment_place, comment_id, comment.body
        )
    forge = activity.remote_forge(job.forge)
    current = activity.comment(forge, comment_id) if forge else None
    return current is None or current.body.split() != comment.body.split()


def _with_answer(approval: Approval, comment: Comment) -> Approval:
    """Add a command in a review to the answers for a parked run, which come from the conversation."""
    if approval.answer is None:
        return approval
    earlier = [] if approval.answer == NO_ANSWER else [approval.answer]
    return replace(approval, answer="\n\n".join([*earlier, comment.body]))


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
    dispatcher=review_relay.DISPATCHER,
    kind=review_relay.KIND,
    read=_read,
    authorize=_authorize,
    way="commanded",
    credit="asked by {}",
)
