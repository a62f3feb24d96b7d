"""Merge the settings that one entry asks for, and apply the policy's ceilings to them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from lockstep.diagnostics import Log, Place, listed, quoted
from lockstep.files import SPEC
from lockstep.spec import policy
from lockstep.spec.policy import Layer, Rules
from lockstep.spec.strategy import INLINE, Strategy
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.formats import Frozen
from lockstep_runtime.plan import LIMITS, Limits, Triggers
from lockstep_runtime.triggers import TRIGGERS

_MERGED = ("limits", "env", "sandbox", "services", "mcp", "proposals", "answer")
_UNSET = {f"limits.{key}": value for key, value in msgspec.to_builtins(Limits()).items()}
_UNSET |= {"scan": "warn", "mode": "live", "network": "loopback", "effort": "high"}
# The limits whose default counts as a request. Any other limit that is not set simply takes its ceiling,
# so no lowering is reported.
_ALWAYS_ASKED = {f"limits.{key}" for key, limit in LIMITS.items() if limit.asked}


class Request(Frozen, frozen=True):
    """One entry's merged settings, before ceilings are applied, with the rules that govern the entry."""

    name: str
    strategy: Strategy | None
    entry: Node
    node: Node  # Merged from the strategy, the policies' defaults, the top of the spec and the entry.
    instructions: str
    layers: Sequence[Layer]
    rules: Rules
    origins: dict[str, str]  # What messages call each file, by its path.
    log: Log
    parts: Sequence[Node] = ()  # The tables that `node` was merged from, in order.

    def silenced(self) -> "Request":
        """Return a copy whose diagnostics go nowhere, for working out a value a second time."""
        return replace(self, log=Log())

    def made_from(self, files: Collection[str]) -> "Request":
        """Return this request as it would be if only `files` were merged, with diagnostics discarded."""
        parts = [part for part in self.parts if part.place.file in files]
        return replace(self.silenced(), node=self.entry.holding(_merged(parts)), parts=parts)

    @property
    def source(self) -> str:
        return self.strategy.source if self.strategy else INLINE

    @property
    def after_jobs(self) -> dict[str, Node]:
        """The `after` jobs by name, without those that a later file has set to `false`."""
        table = self.node.get("after")
        return {name: job for name, job in table.value.items() if job.value is not False} if table else {}

    def origin(self, node: Node | None) -> str:
        """Return the name of the file or layer that set `node`, for use in messages."""
        return self.origins[node.place.file] if node else policy.DEFAULT

    def is_user_written(self, node: Node | None) -> bool:
        """Return whether a user wrote this value, rather than it being a default or a built-in strategy's."""
        built_in = self.strategy and self.strategy.address.built_in and str(self.strategy.address)
        return node is not None and node.place.file != built_in

    def setting(self, key: str) -> Node | None:
        """Return the value that is set for a key with a ceiling, such as "limits.turns", if there is one."""
        return policy.ceiling_at(self.node, "sandbox.network" if key == "network" else key)

    def place(self, node: Node | None) -> Place:
        """Return the location to report for `node`, which is the entry's key if the user did not write it."""
        return node.place if node and self.is_user_written(node) else self.entry.key

    def note(self, node: Node | None, cause: str, *, code: str) -> None:
        self.log.note(self.place(node), cause, code=code)

    def error(self, node: Node | None, cause: str, fix: str, *, code: str) -> None:
        self.log.error(self.place(node), cause, fix, code=code)

    def check_allowed(self, key: str, what: str, node: Node | None, *names: str) -> None:
        """Report an error if any layer's allow-list `key` holds none of `names`."""
        if layers := policy.forbidding_layers(self.layers, key, *names):
            allowed = listed(sorted(self.rules[key].value))
            cause = f"{layers} does not allow the {what} {quoted(names[0])}"
            report = self.log.error if self.is_user_written(node) else self.log.missing
            report(
                self.place(node),
                cause,
                f"`{key}` allows {allowed}; change `{self.name}` to fit",
                code="not-allowed-by-policy",
            )


def entries_of(layers: Sequence[Layer]) -> dict[str, list[tuple[str, Node]]]:
    """Map each entry name to its definitions, as (layer name, node), with the policies' before the spec's."""
    entries: dict[str, list[tuple[str, Node]]] = {}
    for layer in layers:
        for name, entry in found.value.items() if (found := layer.node.get("strategies")) else ():
            entries.setdefault(name, []).append((layer.name, entry))
    return dict(sorted(entries.items()))


def request_of(
    name: str,
    entry: Node,
    strategy: Strategy | None,
    layers: Sequence[Layer],
    log: Log,
    entries: Mapping[str, list[tuple[str, Node]]] | None = None,
) -> Request:
    """Merge an entry with its strategy and its defaults. The last of `layers` is the spec's own layer."""
    *policies, own = layers
    entries = entries or {}
    parts = [(f"strategy {strategy.source}", strategy.node)] if strategy else []
    parts += [(f"{layer.name} defaults", node) for layer in policies if (node := layer.node.get("defaults"))]
    # At the top of a spec these are ceilings, and reach the entry as rules.
    top = {key: node for key, node in own.node.value.items() if key not in ("limits", *policy.SCALES)}
    parts += [(SPEC, own.node.holding(top)), *entries.get(name, [(SPEC, entry)])]

    rules = policy.rules_of(layers)
    for origin, part in parts:
        rules = policy.combine(rules, policy.prohibitions(origin, part, log))
    instructions = "\n\n".join(text for _, part in parts if (text := part.of("instructions")))
    origins = {part.place.file: origin for origin, part in parts}
    tables = [part for _, part in parts]
    node = entry.holding(_merged(tables))
    return Request(name, strategy, entry, node, instructions, layers, rules, origins, log, tables)


def _merged(parts: Iterable[Node]) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    for part in parts:
        for key, node in part.value.items():
            merged[key] = _overridden(key, merged[key], node) if key in merged else node
    return merged


def _overridden(key: str, old: Node, new: Node) -> Node:
    """Return the value of `key` when a later table sets it again."""
    if key in _MERGED:
        return new.holding(old.value | new.value)
    if key == "after":
        # A later file can set single keys of a job, such as its `secrets`, and keep the rest.
        refined = {
            name: job.holding(old.value[name].value | job.value)
            for name, job in new.value.items()
            if name in old.value and False not in (job.value, old.value[name].value)
        }
        return new.holding(old.value | new.value | refined)
    if key == "skills":
        return new.holding(old.value + new.value)
    if key == "on" and isinstance(old.value, dict) and isinstance(new.value, dict):
        only_refines = bool(new.value) and new.value.keys() <= set(Triggers.REFINING)
        # A user who sets a label expects it to gate the strategy, so ungated triggers are not inherited
        # unless the new table only refines them.
        ungated = {trigger.key for trigger in TRIGGERS if not (trigger.is_gated or trigger.multiplies)}
        kept = {name: node for name, node in old.value.items() if only_refines or name not in ungated}
        return new.holding(kept | new.value)
    return new


def format_setting(value: object) -> str:
    """Format a value for a message, without the ".0" of a whole number."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def apply_ceilings(request: Request) -> tuple[dict[str, Any], dict[str, str], dict[str, Any]]:
    """Apply the ceilings to a request.

    Return three dicts, by key: the final values, their origins, and the requested values that were lowered.
    """
    values = {}
    origins = {}
    lowered = {}
    for key in policy.CEILINGS:
        node = request.setting(key)
        asked = node.value if node else _UNSET[key]
        ceiling = request.rules[key]
        is_asked = node is not None or key in _ALWAYS_ASKED
        if policy.is_looser(key, asked, ceiling.value) or (not is_asked and asked == ceiling.value):
            values[key], origins[key] = ceiling.value, ceiling.origin
        else:
            values[key], origins[key] = asked, request.origin(node)
        if is_asked and values[key] != asked:
            lowered[key] = asked
            setting = f"{key} {format_setting(asked)}"
            wish = f"asks for {setting}" if request.is_user_written(node) else f"has {setting} by default"
            cause = f"{request.name} {wish}; {ceiling.origin} "
            verb = "tightens" if key in policy.SCALES else "lowers"
            request.note(
                node, f"{cause}{verb} it to {format_setting(ceiling.value)}", code="lowered-by-policy"
            )
        elif origins[key].endswith(" defaults") or (key in ("network", "effort") and node is None):
            _note_mistaken_request(request, key, values[key])
    return values, origins, lowered


def _note_mistaken_request(request: Request, key: str, value: object) -> None:
    """Note a value at the top of the spec that was probably meant to raise a default.

    At the top of the spec it is only a ceiling.
    """
    top = policy.ceiling_at(request.layers[-1].node, key)
    if top and policy.is_looser(key, top.value, value):
        cause = (
            f"{key} {format_setting(top.value)} is a ceiling here, "
            f"and {request.name} stays at {format_setting(value)}"
        )
        where = "under `sandbox`" if key == "network" else "in the entry"
        request.log.note(top.place, cause, f"to ask for it, set it {where}", code="ceiling-not-request")
