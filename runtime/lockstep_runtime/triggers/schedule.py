"""`on: schedule`: a cron schedule fires. The spec itself counts as the approval."""

from msgspec.structs import replace

from lockstep_runtime.job.context import Job
from lockstep_runtime.triggers.approval import (
    Objection,
    from_event,
)
from lockstep_runtime.triggers.trigger import Authorization, Listener, Trigger


def _authorize(job: Job) -> Authorization:
    objection = Objection(f"{job.plan.strategy} has no `schedule` trigger", code="trigger-not-matched")
    return from_event(job, "schedule"), [] if job.plan.on.schedule else [objection]


TRIGGER = Trigger(
    key="schedule",
    takes="schedules",
    about="A run starts on each of these cron schedules, in UTC.",
    starts_when="the schedule {} comes round",
    is_gated=True,
    needs_ticket=False,
    never_has_ticket=True,
    event="schedule",
    listeners=lambda plan: [Listener("schedule", crons=plan.on.schedule)],
    kind="schedule",
    read=lambda delivery: replace(delivery.event, kind="schedule") if delivery.name == "schedule" else None,
    authorize=_authorize,
    way="schedule",
    credit="on schedule",
)
