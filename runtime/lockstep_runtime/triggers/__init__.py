"""The registry of triggers. Each trigger is one module of this package.

Every compile loads these modules, so they import git and the ledger only where a job needs them.
"""

from typing import Any

from lockstep_runtime.plan import Plan, Triggers
from lockstep_runtime.triggers import (
    ci_failed,
    command,
    each,
    issue,
    label,
    local_run,
    manual,
    pull_request,
    push,
    schedule,
    tag,
)
from lockstep_runtime.triggers.trigger import Dispatcher, Listener, Trigger

# The triggers that a spec can name. If two read the same event, the more specific trigger comes first.
TRIGGERS: tuple[Trigger, ...] = tuple(
    module.TRIGGER
    for module in (label, pull_request, issue, schedule, manual, command, ci_failed, tag, push, each)
)
BY_KIND = {trigger.kind: trigger for trigger in (*TRIGGERS, local_run.TRIGGER)}


def enabled_triggers(on: Triggers) -> list[tuple[Trigger, tuple[Any, ...]]]:
    """Return the triggers that `on` enables, each with its values. A flag has the single value True."""
    return [
        (trigger, value if isinstance(value, tuple) else (value,))
        for trigger in TRIGGERS
        if (value := getattr(on, trigger.key.replace("-", "_")))
    ]


def open_to_strangers(on: Triggers) -> bool:
    """Whether someone without write access can fire any of these triggers."""
    return any(not trigger.is_gated for trigger, _ in enabled_triggers(on))


def listeners(plan: Plan) -> list[Listener]:
    """Return every event subscription that the plan's workflow needs."""
    return [listener for trigger, _ in enabled_triggers(plan.on) for listener in trigger.listeners(plan)]


def dispatchers(plan: Plan) -> list[Dispatcher]:
    """Return the jobs with which the plan's workflow starts runs of its own."""
    return [trigger.dispatcher for trigger, _ in enabled_triggers(plan.on) if trigger.dispatcher]


def multiplied(on: Triggers) -> set[str]:
    """Return the keys of the triggers that start one run for each ticket, and so no run without a ticket."""
    return {key for trigger, _ in enabled_triggers(on) for key in trigger.multiplies}
