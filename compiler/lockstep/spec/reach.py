"""The keys with which a spec could swap the runtime, or send the code or the key to another address."""

import re
from collections.abc import Iterator, Sequence

from lockstep.spec import policy
from lockstep.spec.grammar import DENIABLE
from lockstep.spec.policy import Layer
from lockstep.spec.reading import Node
from lockstep.spec.request import Request

_MODEL_ADDRESS = re.compile(r"\b(?:ANTHROPIC|OPENAI)_\w*URL|\bAWS_ENDPOINT_URL\w*")
_STEERING = re.compile(
    rf"{_MODEL_ADDRESS.pattern}|(?i:\b(?:https?|all)_proxy\b)|\bLOCKSTEP_(?:PLAN|WHEEL)\w*|\bLD_PRELOAD|\bBASH_ENV"
    r"|\bGITHUB_(?:API|SERVER)_URL|RUNNER_TEMP\W{0,4}lockstep\b"
)


def uses(request: Request) -> Iterator[tuple[str, Node]]:
    """Each such key that reaches this entry, and where it was set."""
    yield from (("runtime", found) for layer in request.layers if (found := layer.node.get("runtime")))
    for key in DENIABLE[1:]:
        first, _, second = key.partition(".")
        if (top := request.node.get(first)) is None or not top.value:
            continue
        if second:
            tables = [
                each for each in (top.value if first == "before" else [top]) if isinstance(each.value, dict)
            ]
            yield from ((key, found) for table in tables if (found := table.get(second)))
        else:  # these three are merged key by key, from several files
            merged = first in ("services", "mcp", "sandbox")
            yield from ((key, found) for found in (top.value.values() if merged else [top]))


def steers(key: str, node: Node) -> str | None:
    """What in it plainly does so."""
    if key == "runtime":
        return "another runtime"
    found = (
        _STEERING.search(str(node.data))
        if key in ("container.env", "container.options", "before.run")
        else None
    )
    return found[0] if found else None


def files_of(layer: Layer, layers: Sequence[Layer]) -> set[str]:
    """Its own, and those of the policies that it brings."""
    by_address, found, waiting = {each.address: each for each in layers}, set(), [layer]
    while waiting:
        if (name := str((each := waiting.pop()).address)) not in found:
            found.add(name)
            waiting += (by_address[address] for address in each.brings if address in by_address)
    return found


def check(request: Request) -> None:
    layers = request.layers
    for key, node in uses(request):
        if not request.is_typed(node):
            continue
        is_elsewhere = steers(key, node) and _MODEL_ADDRESS.search(str(node.data))
        for layer in layers:
            denies = key in layer.node.of("deny-keys", ())
            redirects = is_elsewhere and policy.forbidders(
                [layer], "allow-providers", "compatible", "openai-compatible"
            )
            if (denies or redirects) and node.place.file not in files_of(layer, layers):
                cause = (
                    f"`{key}` is for {layer.name} alone to set"
                    if denies
                    else (
                        f"this sends the model's calls to another address, which {layer.name} does not allow"
                    )
                )
                request.log.error(node.key, cause, "remove it, or ask for it in that policy's `defaults`")
