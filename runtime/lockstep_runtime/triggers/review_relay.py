"""Passes a command in a review on to a run on the default branch.

A review's event runs the pull request's own copy of the workflow, which may pin another plan. So that event
starts only the `relay` job, which has no secret. It dispatches the workflow on the default branch, and that
run reads the command from the forge and decides for itself.
"""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from lockstep_runtime.forge import activity
from lockstep_runtime.forge.interface import Place, ReviewPost
from lockstep_runtime.forge.payloads import ticket_from
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import digest
from lockstep_runtime.job.context import Event, Job, ReviewNotice
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers import manual
from lockstep_runtime.triggers.approval import not_a_writer
from lockstep_runtime.triggers.expressions import literal
from lockstep_runtime.triggers.label_history import SAME_MOMENT
from lockstep_runtime.triggers.trigger import Delivery, Dispatcher, Listener

KIND = "command"
REVIEW_EVENT = "pull_request_review"
LINE_EVENT = "pull_request_review_comment"
_IS_REVIEW = f"startsWith(github.event_name, '{REVIEW_EVENT}')"
# On GitHub the token of a fork's review can only read, so it could not dispatch.
_IS_OWN_BRANCH = "github.event.pull_request.head.repo.full_name == github.repository"

LISTENERS = (
    Listener(
        REVIEW_EVENT,
        {"types": ["submitted"]},
        conditions=(f"!{_IS_REVIEW}",),
        own_queue=f"{_IS_REVIEW} && github.run_id || ''",
    ),
    Listener(LINE_EVENT, {"types": ["created"]}),
    replace(manual.REQUESTED, why="`relay` starts the run for a command in a review this way"),
)


def has_command(plan: Plan, text: str) -> bool:
    """Whether `text` starts with the plan's command."""
    words = (plan.on.command or "").casefold().split()
    return bool(words) and not text[:1].isspace() and text.casefold().split()[: len(words)] == words


def request_for(place: Place, post: int, text: str) -> str:
    """Return the request that names a post, with a digest of its text to show a later edit."""
    return f"{place}-{post}-{digest(' '.join(text.split()).encode(errors='replace'))[:16]}"


def read_review(delivery: Delivery) -> Event | None:
    """Read the event of a review or of a comment on a line, for the `relay` job."""
    if delivery.name not in (REVIEW_EVENT, LINE_EVENT):
        return None
    on_line = delivery.get("comment", dict[str, Any])
    json = on_line or delivery.get("review", dict[str, Any]) or {}
    text = str(json.get("body") or json.get("content") or "")
    notice = ReviewNotice("line" if on_line else "review", text, json.get("id"))
    return replace(delivery.event, kind=KIND, ticket=ticket_from(delivery.get("pull_request")), review=notice)


def read_relayed(delivery: Delivery) -> Event | None:
    """Read a dispatch by the `relay` job, and fetch the post that it names."""
    event = manual.read_dispatch(delivery, KIND)
    forge = activity.remote_forge(delivery.forge)
    if not (event and event.pull and forge):
        return event
    for post in forge.review_posts(event.pull.number):
        if event.request.startswith(f"{post.place}-{post.id}-"):
            return with_post(replace(event, sender=post.comment.author), post)
    return event


def with_post(event: Event, post: ReviewPost) -> Event:
    """Return `event` with the post as its command, dated when its review was submitted."""
    comment = replace(post.comment, created=post.at)
    return replace(event, comment=comment, comment_id=post.id, comment_place=post.place)


def _when(plan: Plan) -> str:
    conditions = [_IS_REVIEW, _IS_OWN_BRANCH]
    if FORGES[plan.forge].workflow.describes_reviews:
        text = "github.event.comment.body || github.event.review.body"
        conditions.append(f"startsWith({text}, {literal(plan.on.command or '')})")
    return " &&\n".join(conditions)


def _relay(job: Job) -> str:
    """Start a run for each command in the event's review. This approves nothing: each run checks again."""
    event = job.event
    requests = [
        request_for(notice.place, notice.id, notice.text)
        for notice in _posts(job)
        if notice.id and has_command(job.plan, notice.text)
    ]
    if not (requests and event.ticket and event.ticket.number):
        return f"the review does not give {job.plan.strategy}'s command"
    if not job.plan.on.allows_author(event.sender):
        return f"{event.sender} is not among {job.plan.strategy}'s `authors`"
    # Where this job cannot tell who may write, the run finds out, or replies with what to configure.
    if (objection := next(not_a_writer(job, event.sender), None)) and objection.code == "not-a-writer":
        return objection.text
    for request in requests:
        manual.request_run(job, event.ticket.number, KIND, request)
    return f"each command in the review gets a run on {event.default_branch}"


def _posts(job: Job) -> list[ReviewNotice]:
    """Return the posts that the event stands for."""
    notice, ticket = job.event.review, job.event.ticket
    forge = activity.remote_forge(job.forge)
    if not (notice and ticket and ticket.number and forge):
        return []
    if notice.id:
        return [notice]
    # The event names no review, but it has the review's author and body, and the review updated the ticket.
    posts = [post for post in forge.review_posts(ticket.number) if post.comment.author == job.event.sender]
    distances = {
        post.review: abs(post.at - (ticket.updated or post.at))
        for post in posts
        if post.place == "review" and post.comment.body.split() == notice.text.split()
    }
    # Reviews that are this close together cannot be told apart. A command still gets only one run.
    limit = min(distances.values(), default=timedelta()) + SAME_MOMENT
    reviews = {review for review, distance in distances.items() if distance <= limit}
    return [ReviewNotice(post.place, post.comment.body, post.id) for post in posts if post.review in reviews]


DISPATCHER = Dispatcher(
    job="relay",
    about="passes a command in a review on to the default branch's workflow",
    when=_when,
    permissions={
        "contents": ("read", "install lockstep"),
        "pull-requests": ("read", "find the command"),
        "actions": ("write", "start its run"),
    },
    on_pull=True,
    run=_relay,
)
