"""`on: pull-request`: anyone opens or updates a pull request.

The event `pull_request_target` is never used, because it would give a fork the secrets.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from lockstep_runtime.forge.payloads import pull_from, ticket_from
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.job.context import Event
from lockstep_runtime.plan import Plan
from lockstep_runtime.triggers.approval import (
    by_anyone,
)
from lockstep_runtime.triggers.expressions import NOT_FROM_A_FORK, PULL_NUMBER
from lockstep_runtime.triggers.trigger import Delivery, Listener, Trigger


def _listeners(plan: Plan) -> Iterator[Listener]:
    has_secrets = FORGES[plan.forge].workflow.pull_has_secrets
    yield Listener(
        "pull_request",
        {"types": ["opened", "reopened", "synchronize"]},
        conditions=(NOT_FROM_A_FORK, has_secrets) if has_secrets else (NOT_FROM_A_FORK,),
        ticket=PULL_NUMBER,
        meets_pulls=True,
        by_author="github.event.label || contains({}, github.event.pull_request.user.login)",
    )


def read(delivery: Delivery) -> Event | None:
    if delivery.name != "pull_request":
        return None
    json = delivery.get("pull_request")
    return replace(delivery.event, kind="pull-request", ticket=ticket_from(json), pull=pull_from(json))


TRIGGER = Trigger(
    key="pull-request",
    about="A run starts when anyone opens or updates a pull request.",
    starts_when="anyone opens or updates a pull request",
    event="pull_request",
    listeners=_listeners,
    kind="pull-request",
    read=read,
    authorize=lambda job: by_anyone(job, "pull-request", job.plan.on.pull_request),
    way="pull-request",
    credit="on a pull request by {}",
)
