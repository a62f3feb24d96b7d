"""`on: pull-request`: anyone opens or updates a pull request.

The event `pull_request_target` is never used, because it would give a fork the secrets.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from lockstep_runtime.forge.payloads import pull_from, ticket_from
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.job.context import Event, Job
from lockstep_runtime.job.sync import SYNC_BRANCH
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers.approval import (
    Ignored,
    by_anyone,
)
from lockstep_runtime.triggers.expressions import NOT_FROM_A_FORK, PULL_NUMBER, literal, on_event
from lockstep_runtime.triggers.trigger import Authorization, Delivery, Listener, Trigger


def _not_a_sync(plan: Plan) -> str:
    """Return a condition that skips the pull request of `org sync`, unless a person puts a label on it."""
    is_other_branch = f"github.event.pull_request.head.ref != {literal(SYNC_BRANCH)}"
    is_labelled = f"github.event.action == '{FORGES[plan.forge].workflow.label_action}'"
    return on_event("pull_request", f"{is_other_branch} ||\n{is_labelled}")


def _listeners(plan: Plan) -> Iterator[Listener]:
    has_secrets = FORGES[plan.forge].workflow.pull_has_secrets
    yield Listener(
        "pull_request",
        {"types": ["opened", "reopened", "synchronize"]},
        conditions=(NOT_FROM_A_FORK, _not_a_sync(plan), *filter(None, [has_secrets])),
        ticket=PULL_NUMBER,
        meets_pulls=True,
        by_author="github.event.label || contains({}, github.event.pull_request.user.login)",
    )


def read(delivery: Delivery) -> Event | None:
    if delivery.name != "pull_request":
        return None
    json = delivery.get("pull_request")
    return replace(delivery.event, kind="pull-request", ticket=ticket_from(json), pull=pull_from(json))


def _authorize(job: Job) -> Authorization:
    if job.event.pull and job.event.pull.branch == SYNC_BRANCH and not job.event.pull.from_fork:
        raise Ignored("this pull request comes from `lockstep org sync`", code="trigger-not-matched")
    return by_anyone(job, "pull-request", job.plan.on.pull_request)


TRIGGER = Trigger(
    key="pull-request",
    about="A run starts when anyone opens or updates a pull request.",
    starts_when="anyone opens or updates a pull request",
    event="pull_request",
    listeners=_listeners,
    kind="pull-request",
    read=read,
    authorize=_authorize,
    way="pull-request",
    credit="on a pull request by {}",
)
