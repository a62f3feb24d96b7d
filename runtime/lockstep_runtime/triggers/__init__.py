"""What starts a run: a module a trigger, and the list of them.

Every compile loads these modules, so they import git and the ledger only where a job needs them.
"""

from typing import Any

from lockstep_runtime.plan import Plan, Triggers
from lockstep_runtime.triggers import (
    ci_failed,
    command,
    issue,
    keyboard,
    label,
    manual,
    pull_request,
    push,
    schedule,
    tag,
)
from lockstep_runtime.triggers.trigger import Listener, Trigger

# Those that a spec can name. Of two that read one event, the narrower comes first.
TRIGGERS: tuple[Trigger, ...] = tuple(
    each.TRIGGER for each in (label, pull_request, issue, schedule, manual, command, ci_failed, tag, push)
)
BY_KIND = {trigger.kind: trigger for trigger in (*TRIGGERS, keyboard.TRIGGER)}


def chosen(on: Triggers) -> list[tuple[Trigger, tuple[Any, ...]]]:
    """The triggers that a plan has, each with its values. A flag has the one value True."""
    values = ((trigger, getattr(on, trigger.key.replace("-", "_"))) for trigger in TRIGGERS)
    return [(trigger, value if isinstance(value, tuple) else (value,)) for trigger, value in values if value]


def listeners(plan: Plan) -> list[Listener]:
    return [listener for trigger, _ in chosen(plan.on) for listener in trigger.listeners(plan)]
