"""Find and load the strategy that an entry uses."""

import functools

from msgspec.structs import replace

from lockstep.bundled import DATA
from lockstep.diagnostics import Fault, Place, closest, listed, quoted
from lockstep.files import is_outside
from lockstep.spec.sources import ROOT, SourceAddress, Sources, locate
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.formats import Frozen

FILE = "strategy.yml"
INLINE = "inline"
# A placeholder that lets a source without a ref be parsed and compared. No branch can have this name.
_ANY_REF = "any..ref"
# These names always mean the built-in. The list must not grow: a team may already have given any other name
# to a strategy of its own, and a new built-in must not take that strategy over.
RESERVED_NAMES = ("fix", "implement", "improve", "mend", "respond", "review", "triage")


class Strategy(Frozen, frozen=True):
    """A loaded strategy file and where it came from."""

    source: str  # The canonical name, as used in plans and in `require`.
    address: SourceAddress
    node: Node


@functools.cache
def built_ins() -> tuple[str, ...]:
    """Return the names of the built-in strategies."""
    return tuple(sorted(file.parent.name for file in (DATA / "specs/strategies").glob(f"*/{FILE}")))


def find(use: str, base: SourceAddress = ROOT) -> SourceAddress:
    """Return the address of the strategy file for `use`, which names a built-in, a file or a folder."""
    if not any(mark in use for mark in "/.:"):
        if use not in built_ins():
            close = closest(use, built_ins())
            fix = (
                f"did you mean `{close}`?"
                if close
                else f"choose from {listed(built_ins())}, or give `stages` or `use: ./PATH`"
            )
            raise Fault(f"{quoted(use)} is not a built-in strategy", fix, code="unknown-strategy")
        return SourceAddress(f"strategies/{use}/{FILE}", built_in=True)
    address = locate(use, base)
    return address if address.path.endswith((".yml", ".yaml")) else address.child(FILE)


def source_of(address: SourceAddress) -> str:
    """Return the canonical name of a strategy, which is the same however the strategy was referred to."""
    path = "." if address.path == FILE else address.path.removesuffix(f"/{FILE}")
    if address.built_in:
        return path.removeprefix("strategies/")
    if address.url:
        return str(replace(address, path=path, url=address.url.removesuffix(".git")))
    return path if is_outside(path) or path == "." else f"./{path}"


def load(use: str, asked_at: Place, sources: Sources) -> Strategy | None:
    """Load the strategy that `use` names, or log the problem and return None."""
    with sources.log.at(asked_at):
        address = find(use, sources.addresses.get(asked_at.file, ROOT))
        node = sources.load("strategy", address, asked_at)
        return Strategy(source_of(address), address, node) if node else None
    return None


def required_source(item: Node, sources: Sources) -> str | None:
    """Return the canonical name for an item of `require`, or None if the item is invalid.

    A remote source has a ref only if the item gives a ref.
    """
    with sources.log.at(item.place):
        repository, remote, path = item.value.rpartition("//")
        has_ref = bool(remote and "@" in path)
        is_remote = remote and (":" in repository or repository.startswith(("/", "./", "../")))
        text = f"{item.value}@{_ANY_REF}" if is_remote and not has_ref else item.value
        address = find(text, sources.addresses[item.place.file])
        return source_of(address) if has_ref else source_of(address).removesuffix(f"@{address.ref}")
    return None


def lacks_ref(required: str) -> bool:
    """Return whether `required` is a remote source with no `@ref`."""
    return "//" in required and "@" not in required.rpartition("//")[2]


def satisfies(source: str, required: str) -> bool:
    """Return whether the strategy `source` meets a requirement. A requirement with no ref accepts any ref."""
    return source == required or ("//" in required and source.startswith(f"{required}@"))
