"""One strategy outside any spec, as `inspect` and `test` meet it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockstep.diagnostics import Place
from lockstep.files import SPEC
from lockstep.spec import policy, strategy
from lockstep.spec.policy import Layer
from lockstep.spec.reading import Node
from lockstep.spec.request import request_of
from lockstep.spec.resolve import plans_of
from lockstep.spec.sources import ROOT, Sources
from lockstep.spec.strategy import Strategy
from lockstep_runtime.plan import Plan

COMMAND_LINE = Place("(command line)")
NOTHING = Node({}, COMMAND_LINE, COMMAND_LINE)


def as_use(argument: str, root: Path) -> str:
    """A path on the command line starts at the working directory, and one in `use` at the root."""
    if argument in strategy.built_ins() or not os.path.lexists(argument):
        return argument
    return f"./{Path(os.path.relpath(Path(argument).resolve(), root.resolve())).as_posix()}"


def floor_only(sources: Sources) -> list[Layer]:
    """The layers of a spec that says nothing."""
    spec = Node({"forge": NOTHING.holding("github")}, Place(SPEC), Place(SPEC))
    floor = policy.load_layers([(policy.FLOOR, COMMAND_LINE)], sources)
    return [*floor, Layer(SPEC, ROOT, spec, {})]


def plan_alone(
    used: Strategy, entry: Node, layers: Sequence[Layer], sources: Sources, assumed: Node = NOTHING
) -> Plan:
    """The plan of one entry; `assumed` holds keys that count where nothing else sets them.

    What stands against the plan is in the sources' log.
    """
    path = Path(used.address.path)
    name = (path.parent.name if path.name == strategy.FILE else path.stem) or "strategy"
    # What else a spec must hold is not this strategy's concern.
    layers = [replace(each, rules={k: v for k, v in each.rules.items() if k != "require"}) for each in layers]
    sources.addresses |= {str(layer.address): layer.address for layer in layers}
    sources.addresses[str(used.address)] = used.address
    request = request_of(name, entry, used, layers, sources.log)
    request = replace(request, node=entry.holding(assumed.value | request.node.value))
    return plans_of([request], layers, sources)[name]
