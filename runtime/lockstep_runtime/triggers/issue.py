"""`on: issue`: anyone opens an issue."""

from msgspec.structs import replace

from lockstep_runtime.forge.payloads import ticket_from
from lockstep_runtime.job.context import Event
from lockstep_runtime.triggers.approval import (
    by_anyone,
)
from lockstep_runtime.triggers.expressions import BY_SENDER, ISSUE_NUMBER
from lockstep_runtime.triggers.trigger import Delivery, Listener, Trigger


def read(delivery: Delivery) -> Event | None:
    if delivery.name != "issues":
        return None
    return replace(delivery.event, kind="issue", ticket=ticket_from(delivery.get("issue")))


TRIGGER = Trigger(
    key="issue",
    about="A run starts when anyone opens an issue.",
    starts_when="anyone opens an issue",
    event="issues",
    listeners=lambda plan: [
        Listener("issues", {"types": ["opened"]}, ticket=ISSUE_NUMBER, by_author=BY_SENDER)
    ],
    kind="issue",
    read=read,
    authorize=lambda job: by_anyone(job, "issue", job.plan.on.issue),
    way="issue",
    credit="on a new ticket by {}",
)
