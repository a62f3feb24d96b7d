"""Tells whether a ticket has changed. What lockstep itself does to a ticket is no change."""

from collections.abc import Iterable

from lockstep_runtime.forge.interface import Comment, Forge, Ticket
from lockstep_runtime.forge.labels import is_control_label, normalize_label
from lockstep_runtime.formats import digest, encode
from lockstep_runtime.plan import Plan


def others_comments(forge: Forge, comments: Iterable[Comment]) -> list[Comment]:
    """Return the comments that lockstep did not write.

    Anyone can type lockstep's marker, so it counts only from a bot, or from a writer who published a run.
    """
    return [
        comment
        for comment in comments
        if not (comment.is_marked and (comment.by_bot or forge.can_write(comment.author)))
    ]


def text_digest(plan: Plan, ticket: Ticket) -> str:
    """Return a hash of the ticket's title, body and labels, apart from the labels that a run may apply."""
    own = {normalize_label(label) for label in plan.labels}
    labels = {normalize_label(label) for label in ticket.labels if not is_control_label(label, ())}
    return digest(encode([ticket.title, ticket.body, sorted(labels - own)]))


def state_of(plan: Plan, forge: Forge, ticket: Ticket) -> str:
    """Return a hash that changes when someone edits, labels or comments on the ticket, or pushes to it."""
    assert ticket.number
    comments = others_comments(forge, forge.comments(ticket.number))
    head = None
    if ticket.is_pull:
        comments += [each for each in forge.review_comments(ticket.number) if not each.by_bot]
        head = forge.pull(ticket.number).head
    said = [(comment.author, comment.body) for comment in comments]
    return digest(encode([text_digest(plan, ticket), said, head]))


def outline_of(plan: Plan, ticket: Ticket) -> str:
    """Return a hash of what a list of tickets shows. While it stays the same, so does `state_of`."""
    updated = ticket.updated.timestamp() if ticket.updated else None
    return digest(encode([text_digest(plan, ticket), updated, ticket.comment_count]))
