"""Load policy layers and combine their rules. The result is never looser than any of the layers."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from lockstep.diagnostics import Fault, Log, Place, quoted
from lockstep.files import SPEC
from lockstep.spec.sources import ANY_REPOSITORY, SourceAddress, Sources
from lockstep.spec.strategy import required_source
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.plan import LIMITS

MAX_POLICIES = 32
FLOOR = SourceAddress("floor.yml", built_in=True)
DEFAULT = "default"  # The origin of a value that no file sets.
# No policy may take these names, because messages use them for the other origins of a value.
RESERVED_NAMES = ("floor", DEFAULT, SPEC)
# The values of each key, from loosest to strictest.
SCALES = {
    "scan": ("warn", "block"),
    "mode": ("live", "shadow"),
    "network": ("host", "loopback", "none"),
    "effort": ("max", "xhigh", "high", "medium", "low"),
}
CEILINGS = (*(f"limits.{key}" for key in LIMITS), *SCALES)
ALLOW_LISTS = (
    *("models", "allow-providers", "allow-outputs", "allow-actions", "allow-secrets", "allow-mcp"),
    *("allow-engines", "allow-hosts", "allow-triggers", "allow-context", "allow-permissions"),
)


@dataclass(frozen=True)
class Rule:
    """A combined value and the layers that decided it. Two rules are equal if their values are."""

    value: Any
    layers: tuple[str, ...] = field(compare=False)

    @property
    def origin(self) -> str:
        return ", ".join(self.layers)


# Rules by key, such as "limits.turns" or "models". An absent key restricts nothing. Lists are frozensets.
Rules = Mapping[str, Rule]


@dataclass(frozen=True)
class Layer:
    """One set of rules: the floor, a policy, or the top of the spec."""

    name: str
    address: SourceAddress
    node: Node
    rules: Rules
    brings: tuple[SourceAddress, ...] = ()  # The policies that it extends, and its team policies.
    exceptions: tuple[Node, ...] = ()  # The exceptions for this repository, already applied to `rules`.
    unrelaxed: Rules = field(default_factory=dict)  # The rules before any exception is applied.

    def after(self, day: str) -> "Layer":
        """Return this layer with only those exceptions applied that still hold after `day`."""
        rules = dict(self.unrelaxed or self.rules)
        for exception in (each for each in self.exceptions if each.of("until", "") > day):
            for key in (key for key in CEILINGS if key in rules):
                if (found := ceiling_at(exception, key)) and is_looser(key, found.value, rules[key].value):
                    rules[key] = Rule(found.value, (f"{self.name}'s exception",))
        return replace(self, rules=rules)


def is_looser(key: str, value: Any, than: Any) -> bool:
    """Whether `value` allows something that `than` does not."""
    if key in SCALES:
        return SCALES[key].index(value) < SCALES[key].index(than)
    if key in ALLOW_LISTS:
        return not set(value) <= set(than)
    return bool(value > than) if key in CEILINGS else not set(value) >= set(than)


def combine(outer: Rules, inner: Rules) -> Rules:
    """Merge two sets of rules: the stricter ceiling wins, allow-lists intersect, and other lists add up."""
    rules = dict(outer)
    for key, rule in inner.items():
        existing = rules.get(key)
        if existing is None:
            rules[key] = rule
        elif not is_looser(key, existing.value, rule.value):
            continue  # On a tie the outer layer is the origin, since the inner rule changes nothing.
        elif key in CEILINGS:
            rules[key] = rule
        else:
            value = existing.value & rule.value if key in ALLOW_LISTS else existing.value | rule.value
            rules[key] = Rule(value, tuple(dict.fromkeys(existing.layers + rule.layers)))
    return rules


def rules_of(layers: Iterable[Layer]) -> Rules:
    """Return the combined rules of all the layers."""
    return functools.reduce(combine, (layer.rules for layer in layers), {})


def ceiling_at(node: Node, key: str) -> Node | None:
    """Return the node at a dotted key such as "scan" or "limits.turns", or None if it is not set."""
    first, _, second = key.partition(".")
    found = node.get(first)
    return found.get(second) if found and second else found


def prohibitions(name: str, node: Node, log: Log) -> dict[str, Rule]:
    """Return the `deny-tools`, `protect` and `ticket-labels` rules that `node` sets.

    A strategy or an entry may add these rules, just as a policy may.
    """
    values = {key: node.of(key) for key in ("deny-tools", "protect")}
    values["ticket-labels"] = [
        label for item in node.each("ticket-labels") if (label := ticket_label(item, log))
    ]
    return {key: Rule(frozenset(value), (name,)) for key, value in values.items() if value}


def ticket_label(item: Node, log: Log) -> str | int | None:
    """Return the name or the numeric id in an item of `ticket-labels`, or None if the id is invalid."""
    if isinstance(item.value, str):
        return item.value
    number = item.get("id")
    if number and re.fullmatch(r"[0-9]{1,18}", number.value.strip()) and int(number.value):
        return int(number.value)
    if number:
        cause = f"{quoted(number.value)} is not a label's id, so this entry applies nothing"
        log.warning(
            number.place, cause, "write a whole number above 0, or the label's name", code="invalid-label-id"
        )
    return None


def layer_of(name: str, address: SourceAddress, node: Node, sources: Sources) -> Layer:
    """Build the layer for a parsed policy or spec, with this repository's exceptions applied."""
    values: dict[str, Any] = {
        f"limits.{key}": limit.floor for key, limit in LIMITS.items() if address == FLOOR
    }
    values |= {key: found.value for key in CEILINGS if (found := ceiling_at(node, key))}
    values |= {key: frozenset(node.of(key)) for key in ALLOW_LISTS if node.get(key)}
    if node.get("allow-hosts"):
        # `network: host` reaches every host, so a list of hosts rules it out unless the layer says otherwise.
        values.setdefault("network", "loopback")
    if required := {source for item in node.each("require") if (source := required_source(item, sources))}:
        values["require"] = frozenset(required)
    if denied := node.of("deny-keys"):
        values["deny-keys"] = frozenset(denied)
    rules = {key: Rule(value, (name,)) for key, value in values.items()} | prohibitions(
        name, node, sources.log
    )
    named = [
        *node.each("extends"),
        *filter(None, (team.get("policy") for team in items_for_repository(node, "teams", sources))),
    ]
    brings = tuple(filter(None, map(sources.locate, named)))
    exceptions = tuple(items_for_repository(node, "exceptions", sources))
    layer = Layer(name, address, node, rules, brings, exceptions, unrelaxed=rules)
    return layer.after("")  # Every date sorts after "", so this applies all the exceptions.


def covers(item: Node, repository: str) -> bool:
    """Return whether a team or an exception applies to `repository`, which is NAME or OWNER/NAME."""
    names = (repository.lower(), repository.lower().rpartition("/")[2])
    return any(fnmatchcase(name, glob) for glob in item.of("repositories", ()) for name in names)


def items_for_repository(policy: Node, key: str, sources: Sources) -> list[Node]:
    """Return the policy's teams or exceptions, according to `key`, that apply to this repository.

    The repository's name is looked up only if there is an item, because the name must then be stored in a
    file.
    """
    return [
        item
        for item in policy.each(key)
        if sources.repository() == ANY_REPOSITORY or covers(item, sources.repository())
    ]


def _name(address: SourceAddress, node: Node, log: Log) -> str:
    written = node.get("name")
    if written and address != FLOOR and written.value.strip().lower() in RESERVED_NAMES:
        cause = f"a policy named {quoted(written.value)} would have its rules shown as another layer's"
        log.error(written.place, cause, "name it after the organisation or the team", code="reserved-name")
    return str(written.value if written else address)


def load_layers(wanted: Iterable[tuple[SourceAddress, Place]], sources: Sources) -> list[Layer]:
    """Load each wanted policy once, after the policies that it extends, and then the team policies."""
    layers: dict[SourceAddress, Layer | None] = {}

    def visit(address: SourceAddress, asked_at: Place, chain: tuple[SourceAddress, ...]) -> None:
        problem: Fault | None = None
        if address in chain:
            cycle = " → ".join(map(str, (*chain[chain.index(address) :], address)))
            problem = Fault(
                f"these policies extend each other: {cycle}", "remove one `extends`", code="policy-cycle"
            )
        elif address in layers:
            return
        elif len(layers) + len(chain) > MAX_POLICIES:
            problem = Fault(f"there are more than {MAX_POLICIES} policies", "merge some", code="too-many")
        if problem:
            sources.log.report(asked_at, problem)
            return
        node = sources.load("policy", address, asked_at)
        for reference in node.each("extends") if node else ():
            if parent := sources.locate(reference):
                visit(parent, reference.place, (*chain, address))
        layers[address] = (
            layer_of(_name(address, node, sources.log), address, node, sources) if node else None
        )

    for address, asked_at in wanted:
        visit(address, asked_at, ())
    # Teams come last, since a team's policy often extends the policy that names it.
    done = 0
    while done < len(layers):
        layer = list(layers.values())[done]
        done += 1
        for team in items_for_repository(layer.node, "teams", sources) if layer else ():
            if (reference := team.get("policy")) and (found := sources.locate(reference)):
                visit(found, reference.place, ())
    return [layer for layer in layers.values() if layer]


def forbidding_layers(layers: Iterable[Layer], key: str, *names: str) -> str:
    """Return the comma-separated names of the layers whose allow-list `key` holds none of `names`.

    The result is "" if every layer allows one of the names.
    """
    found = (
        layer.name for layer in layers if key in layer.rules and layer.rules[key].value.isdisjoint(names)
    )
    return ", ".join(dict.fromkeys(found))
