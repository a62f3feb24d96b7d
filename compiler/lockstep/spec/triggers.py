"""What starts an entry's runs, and what they are told."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import msgspec

from lockstep.diagnostics import listed, quoted
from lockstep.spec.request import Request
from lockstep_runtime.plan import Context, Plan, Triggers
from lockstep_runtime.triggers import TRIGGERS, chosen

MAX_INPUTS = 8  # GitHub long took ten, and two are lockstep's


def triggers_of(request: Request, forge: str) -> Triggers:
    """`forge` is as the spec names it."""
    node, given = request.node.get("on"), request.node.of("on", {})
    table: dict[str, Any] = dict(given) if isinstance(given, dict) else dict.fromkeys(given, True)
    table |= {key: ["**"] for key in ("push", "tag") if table.get(key) is True}
    inputs = table.get("inputs") or {}
    inputs = inputs if isinstance(inputs, dict) else dict.fromkeys(inputs, "")
    table["inputs"] = {k: v if isinstance(v, dict) else {"description": v} for k, v in inputs.items()}
    on = msgspec.convert({name: value for name, value in table.items() if value}, Triggers)
    places = node.value if node and isinstance(node.value, dict) else {}
    if not chosen(on):
        *others, last = (trigger.key for trigger in TRIGGERS)
        fix = f"add `on:` with a {listed(others)} or `{last}`"
        request.log.missing(request.place(node), f"nothing starts `{request.name}`", fix)
    for trigger, _ in chosen(on):
        place = places.get(trigger.key, node)
        request.check_allowed("allow-triggers", "trigger", place, trigger.key)
        if forge == "forgejo" and trigger.on_forgejo:
            request.error(place, f"Forgejo has no event for `{trigger.key}`", trigger.on_forgejo)
    if on.inputs and not on.manual:
        request.error(places.get("inputs"), "only a run by hand is asked for inputs", "add `manual: true`")
    if len(on.inputs) > MAX_INPUTS:
        request.error(places.get("inputs"), f"there are more than {MAX_INPUTS} inputs", "merge some")
    return on


def context_of(request: Request, on: Triggers, forge: str) -> tuple[Context, ...]:
    items = {item.value: item for item in request.node.each("context")}
    for name, item in items.items():
        request.check_allowed("allow-context", "context", item, name)
    if (alerts := items.get("alerts")) and forge != "github":
        request.error(
            alerts,
            "only GitHub has scanning alerts",
            "have the model run your scanner, and add it to `checks`",
        )
    elif alerts and on.open_to_strangers:
        request.error(
            alerts, "anyone can start this strategy, and alerts are not public", "use a label or a schedule"
        )
    return tuple(items)


def check_commands(requests: Sequence[Request], plans: Mapping[str, Plan]) -> None:
    commands = [(each, said.casefold()) for each in requests if (said := plans[each.name].on.command)]
    for (one, command), (other, start) in permutations(commands, 2):
        if command.startswith(start) and (command != start or one.name > other.name):
            cause = f"a comment that starts with {quoted(command)} would start `{other.name}` too"
            one.error(one.node.get("on"), cause, "give each a command that does not begin with the other's")
