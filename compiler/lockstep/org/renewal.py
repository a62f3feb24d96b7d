"""Resolve a repository's spec with the organisation's current policy in place of its own copy."""

import functools
from collections.abc import Callable, Sequence

from lockstep import build
from lockstep.build import Resolution
from lockstep.diagnostics import Log, SpecError
from lockstep.files import SPEC, Files
from lockstep.org.shareable import check_shareable
from lockstep.org.standard import OrgPolicy, PinUpdater
from lockstep.spec import grammar
from lockstep.spec.policy import Layer
from lockstep.spec.sources import (
    SourceAddress,
    SourceCheck,
    locate,
)


def resolve_updated(
    files: Files, name: str, held: Resolution | SpecError | None, renewal: PinUpdater
) -> Resolution:
    """Resolve the spec with the organisation's current policy and with updated pins."""
    files, update = with_current_policy(files, held, renewal)
    return build.resolve(files, fetch=renewal.fetch, update=update, name=name, screen=source_check(renewal))


def source_check(renewal: PinUpdater) -> SourceCheck:
    """Return the check that refuses an external file which may not be copied into a repository."""
    return functools.partial(check_shareable, renewal.standard)


def with_current_policy(
    files: Files, held: Resolution | SpecError | None, renewal: PinUpdater
) -> tuple[Files, Callable[[str], bool]]:
    """Return the files with the current policy added, and a function that says which pins to update."""
    claims = []
    if standard := renewal.standard:
        claims = standard.claims(held.layers) if isinstance(held, Resolution) else _named(files, standard)
        files = standard.supplied_to(files, claims)
    return files, lambda pin: renewal.moves(claims, pin)


def _named(files: Files, standard: OrgPolicy) -> list[SourceAddress]:
    """Return the addresses under the spec's `policy` key that appear to be the organisation's policy."""
    spec = grammar.load("spec", SPEC, files.read(SPEC) or b"", Log())
    return list(filter(standard.is_at, map(locate, spec.of("policy", ())))) if spec else []


def differ_only_in_ref(claims: Sequence[SourceAddress], standard: OrgPolicy) -> bool:
    """Return whether the spec names the policy's own file, at some tag or branch of its repository."""
    return bool(claims) and all(claim.url and standard.is_at(claim) for claim in claims)


def own_part(layer: Layer) -> object:
    """Return a policy's content without its teams and the exceptions of other repositories."""
    shared = {key: value for key, value in layer.node.data.items() if key not in ("teams", "exceptions")}
    return shared, [each.data for each in layer.exceptions]
