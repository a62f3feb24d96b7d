"""Compile a single strategy without a spec, for `lockstep inspect` and `lockstep test`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lockstep.diagnostics import Place
from lockstep.files import SPEC
from lockstep.spec import policy, strategy
from lockstep.spec.policy import Layer
from lockstep.spec.request import request_of
from lockstep.spec.resolve import plans_of
from lockstep.spec.sources import ROOT, Sources
from lockstep.spec.strategy import Strategy
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.forge.registry import DEFAULT_FORGE
from lockstep_runtime.plan import Plan

COMMAND_LINE = Place("(command line)")
NOTHING = Node({}, COMMAND_LINE, COMMAND_LINE)


def as_use(argument: str, root: Path) -> str:
    """Convert a command-line argument to a value for `use`.

    A path on the command line is relative to the working directory, and a path in `use` to the repository's
    root.
    """
    if _names_a_built_in(argument) or not os.path.lexists(argument):
        return argument
    return f"./{Path(os.path.relpath(Path(argument).resolve(), root.resolve())).as_posix()}"


def _names_a_built_in(argument: str) -> bool:
    """Whether `argument` means a built-in, and not a folder of that name that holds a strategy or cases."""
    if argument in strategy.RESERVED_NAMES:
        return True
    return argument in strategy.built_ins() and not any(Path(argument).glob("*.y*ml"))


def floor_only(sources: Sources) -> list[Layer]:
    """Return the layers of an empty spec: the floor, and a spec layer with no rules."""
    spec = Node({"forge": NOTHING.holding(DEFAULT_FORGE.name)}, Place(SPEC), Place(SPEC))
    floor = policy.load_layers([(policy.FLOOR, COMMAND_LINE)], sources)
    return [*floor, Layer(SPEC, ROOT, spec, {})]


def standalone_plan(
    used: Strategy, entry: Node, layers: Sequence[Layer], sources: Sources, assumed: Node = NOTHING
) -> Plan:
    """Return the plan of a single entry. `assumed` holds defaults for keys that nothing else sets.

    Any problems with the plan are reported to `sources.log`.
    """
    path = Path(used.address.path)
    name = (path.parent.name if path.name == strategy.FILE else path.stem) or "strategy"
    # `require` applies to a whole spec, so it is dropped for a single strategy.
    layers = [
        dataclasses.replace(each, rules={k: v for k, v in each.rules.items() if k != "require"})
        for each in layers
    ]
    sources.addresses |= {str(layer.address): layer.address for layer in layers}
    sources.addresses[str(used.address)] = used.address
    request = request_of(name, entry, used, layers, sources.log)
    request = replace(request, node=entry.holding(assumed.value | request.node.value))
    return plans_of([request], layers, sources)[name]
