"""Resolve and check an entry's triggers, and the context that its runs are given."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import msgspec

from lockstep.diagnostics import listed, quoted
from lockstep.spec.request import Request
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.forge.registry import titles_where
from lockstep_runtime.plan import Context, Plan, Triggers
from lockstep_runtime.triggers import TRIGGERS, enabled_triggers, open_to_strangers

MAX_INPUTS = 8  # GitHub's limit was ten inputs for a long time, and lockstep uses two.


def triggers_of(request: Request, forge: ForgeProfile) -> Triggers:
    """Return the entry's checked triggers."""
    node = request.node.get("on")
    given = request.node.of("on", {})
    table: dict[str, Any] = dict(given) if isinstance(given, dict) else dict.fromkeys(given, True)
    table |= {each.key: each.when_true for each in TRIGGERS if each.when_true and table.get(each.key) is True}
    inputs = table.get("inputs") or {}
    inputs = inputs if isinstance(inputs, dict) else dict.fromkeys(inputs, "")
    table["inputs"] = {k: v if isinstance(v, dict) else {"description": v} for k, v in inputs.items()}
    values = {name: value for name, value in table.items() if value}
    for trigger in TRIGGERS:
        if trigger.takes == "tickets" and table.get(trigger.key) in (True, {}):
            values[trigger.key] = {}  # every key has its default
    on = msgspec.convert(values, Triggers)
    places = node.value if node and isinstance(node.value, dict) else {}
    if not enabled_triggers(on):
        *others, last = (trigger.key for trigger in TRIGGERS if not trigger.multiplies)
        fix = f"add `on:` with a {listed(others)} or `{last}`"
        request.log.missing(request.place(node), f"nothing starts `{request.name}`", fix, code="no-trigger")
    for trigger, _ in enabled_triggers(on):
        place = places.get(trigger.key, node)
        request.check_allowed("allow-triggers", "trigger", place, trigger.key)
        if trigger.multiplies and not values.keys() & set(trigger.multiplies):
            request.log.missing(
                request.place(place),
                f"`{trigger.key}` chooses tickets, but nothing says when",
                f"add {' or '.join(map(quoted, trigger.multiplies))} under `on`",
                code="each-needs-trigger",
            )
        if trigger.event in forge.workflow.missing_events:
            request.error(
                place,
                f"{forge.title} has no event for `{trigger.key}`",
                trigger.alternative,
                code="unsupported-by-forge",
            )
    if on.inputs and not on.manual:
        request.error(
            places.get("inputs"),
            "only a manual run can have inputs",
            "add `manual: true`",
            code="inputs-need-manual",
        )
    if len(on.inputs) > MAX_INPUTS:
        request.error(
            places.get("inputs"), f"there are more than {MAX_INPUTS} inputs", "merge some", code="too-many"
        )
    return on


def context_of(request: Request, on: Triggers, forge: ForgeProfile) -> tuple[Context, ...]:
    """Return the kinds of context that the entry asks for, and report those that it cannot have."""
    items = {item.value: item for item in request.node.each("context")}
    for name, item in items.items():
        request.check_allowed("allow-context", "context", item, name)
    if (alerts := items.get("alerts")) and not forge.has_scanning_alerts:
        request.error(
            alerts,
            f"only {titles_where(lambda each: each.has_scanning_alerts)} has scanning alerts",
            "have the model run your scanner, and add it to `checks`",
            code="unsupported-by-forge",
        )
    elif alerts and open_to_strangers(on):
        request.error(
            alerts,
            "anyone can start this strategy, and alerts are not public",
            "use a label or a schedule",
            code="unsafe-for-strangers",
        )
    return tuple(items)


def check_commands(requests: Sequence[Request], plans: Mapping[str, Plan]) -> None:
    """Report comment commands that would start two entries, because one is a prefix of the other."""
    commands = [(each, text.casefold()) for each in requests if (text := plans[each.name].on.command)]
    for (request, command), (other, other_command) in permutations(commands, 2):
        if command.startswith(other_command) and (command != other_command or request.name > other.name):
            cause = f"a comment that starts with {quoted(command)} would start `{other.name}` too"
            request.error(
                request.node.get("on"),
                cause,
                "give each a command that does not begin with the other's",
                code="trigger-overlap",
            )
