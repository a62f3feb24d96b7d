"""One repository against the standard: how it stands, and what would bring it up to date."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ruamel.yaml import YAML

from lockstep import build
from lockstep.build import Resolution
from lockstep.changes import sides
from lockstep.changes.compare import Difference
from lockstep.diagnostics import Fault, Log, SpecError, listed
from lockstep.files import SPEC, Files
from lockstep.local import generated
from lockstep.local.generated import Edit
from lockstep.org.standard import Inside, Overlay, Renewal, Standard
from lockstep.spec import grammar
from lockstep.spec.remote import LOCK, offline
from lockstep.spec.sources import SourceAddress, locate
from lockstep.workflow import archive
from lockstep_runtime.errors import BadInput, LockstepError

_PREAMBLE = re.compile(r"(?: *(?:#.*)?\n)*--- *(?:#.*)?\n")

State = Literal["current", "stale", "waiting", "drifted", "ungoverned", "absent", "unreadable"]


class Ungoverned(LockstepError):
    """No layer of the spec is, or claims to be, the standard."""


@dataclass(frozen=True)
class Update:
    edits: Sequence[Edit]
    differences: Sequence[Difference]


def reason(error: Exception) -> str:
    if not isinstance(error, SpecError):
        return str(error)
    first = next(found for found in error.diagnostics if found.severity == "error")
    return f"{first.place}: {first.cause}; {first.fix}"


def judge(files: Files, standard: Standard, renewal: Renewal) -> tuple[State, str]:
    """The state and its reason. Raises if the repository is unreadable."""
    if files.read(SPEC) is None:
        if sides.committed(files).plans:
            return "ungoverned", f"it has lockstep's workflows, and no {SPEC}"
        return "absent", f"it has no {SPEC}"
    held = _as_held(files)
    try:
        renewed: Resolution | SpecError = _renewed(files, held, renewal)
    except SpecError as error:
        renewed = error
    if isinstance(held, SpecError):
        if isinstance(renewed, SpecError):
            raise held
        if standard.claims(renewed.layers):
            return "drifted", f"it does not compile from its own files, as its CI must: {reason(held)}"
    if isinstance(held, SpecError) or not standard.claims(held.layers):
        return "ungoverned", f"its spec does not name the policy {standard.name}"
    try:
        drifted = [edit.path for edit in generated.drift(files, build.files_of(held))]
    except SpecError as error:
        return "drifted", reason(error)
    if archive.PATH in drifted and (runtime := sides.committed(files).runtime):
        return "stale", f"it was compiled by another lockstep, {runtime}"
    if drifted:
        return "drifted", f"not what its spec compiles to: {listed(drifted)}"
    if isinstance(renewed, SpecError):
        return "stale", f"it does not compile under today's policy: {reason(renewed)}"
    if not standard.is_obeyed_by(held.layers) or _copies(held) != _copies(renewed):
        return "stale", f"its copy of {standard.name} is not the organisation's"
    return "current", ""


def update_for(
    files: Files, renewal: Renewal, reference: str | None, draft: str | None, adopt: bool
) -> Update:
    """`reference` is how this repository could name the standard. `draft` is a spec for one that has none."""
    standard, wanted = renewal.standard, Overlay(files, {SPEC: draft.encode()} if draft else {})
    held = _as_held(wanted) if standard else None
    resolution, renamed = _renewed(wanted, held, renewal), []
    if standard and not standard.is_obeyed_by(resolution.layers):
        claims = standard.claims(resolution.layers)
        if not claims and not adopt:
            raise Ungoverned(f"its spec does not name the policy {standard.name}; --init adds it")
        # A path on this machine never takes the place of a pin.
        if reference is None or (not standard.address.url and any(claim.url for claim in claims)):
            cause = f"{listed(claims)} is not the organisation's policy"
            raise Fault(cause, "give --policy as URL//path@ref, which a spec can name")
        wanted = Overlay(files, {SPEC: _naming(wanted.read(SPEC) or b"", reference, claims)})
        resolution = _renewed(wanted, held, renewal)
        if not standard.is_obeyed_by(resolution.layers):
            raise BadInput(f"{reference} does not give this repository the organisation's policy")
        renamed = [Difference(None, "policy", "changed", ", ".join(map(str, claims)) or None, reference)]
    edits = generated.edits(files, build.files_of(resolution))
    edits += [Edit(path, files.read(path), content) for path, content in wanted.contents.items()]
    # A commit to the standards that changes none of the files read from them is not worth a review.
    if [edit.path for edit in edits] == [LOCK] and edits[0].old and edits[0].new and _is_whole(files):
        edits = []
    found = sides.differences(sides.committed(files), sides.compiled(resolution.plans)) if edits else []
    return Update(edits, [*found, *renamed])


def _as_held(files: Files) -> Resolution | SpecError:
    """As its CI compiles it: from its own copies."""
    try:
        return build.resolve(Inside(files), fetch=offline)
    except SpecError as error:
        return error


def _is_whole(files: Files) -> bool:
    held = _as_held(files)
    return isinstance(held, Resolution) and not generated.drift(files, build.files_of(held))


def _renewed(files: Files, held: Resolution | SpecError | None, renewal: Renewal) -> Resolution:
    claims = []
    if standard := renewal.standard:
        claims = standard.claims(held.layers) if isinstance(held, Resolution) else _named(files, standard)
        files = standard.supplied_to(files, claims)
    return build.resolve(files, fetch=renewal.fetch, update=lambda pin: renewal.moves(claims, pin))


def _named(files: Files, standard: Standard) -> list[SourceAddress]:
    spec = grammar.load("spec", SPEC, files.read(SPEC) or b"", Log())
    return list(filter(standard.is_at, map(locate, spec.of("policy", ())))) if spec else []


def _copies(resolution: Resolution) -> dict[str, bytes]:
    return {path: content for path, content in resolution.kept.items() if path != LOCK}


def _naming(spec: bytes, reference: str, instead_of: Sequence[SourceAddress]) -> bytes:
    """The spec with `reference` among its policies. Their order decides whose defaults win, so it stays."""
    yaml, edited, text = YAML(), io.StringIO(), spec.decode("utf-8-sig").replace("\r\n", "\n")
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    start = found.end() if (found := _PREAMBLE.match(text)) else 0  # the library would drop it
    data = yaml.load(text[start:])
    if "policy" not in data:
        data.insert(1 if next(iter(data)) == "forge" else 0, "policy", [])
    named = [data["policy"]] if isinstance(data["policy"], str) else data["policy"]
    replaced = [at for at, each in enumerate(named) if locate(each) in instead_of]
    for at in replaced:
        named[at] = reference
    if not replaced:
        named.insert(0, reference)
    data["policy"] = named if len(named) > 1 else reference
    yaml.dump(data, edited)
    return (text[:start] + edited.getvalue()).replace("\n", "\r\n" if b"\r\n" in spec else "\n").encode()
