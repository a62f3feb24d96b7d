"""Work out the edits that bring one repository up to date with the organisation's policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from lockstep import build
from lockstep.build import Resolution
from lockstep.changes import policy_copies, snapshots
from lockstep.changes.compare import Difference
from lockstep.changes.policy_copies import is_bookkeeping, resolve_committed
from lockstep.diagnostics import Fault, Log, SpecError, listed
from lockstep.files import SPEC, Files, ReadOnce
from lockstep.local import generated
from lockstep.local.generated import Edit
from lockstep.org import spec_edits
from lockstep.org.renewal import (
    differ_only_in_ref,
    own_part,
    resolve_updated,
    source_check,
    with_current_policy,
)
from lockstep.org.standard import Overlay, PinUpdater, required_uses
from lockstep.spec import strategy, untested
from lockstep.spec.remote import LOCK
from lockstep.spec.resolve import requests_of
from lockstep.spec.sources import (
    COPIES,
    NAME_FILE,
    Sources,
)
from lockstep.workflow import archive
from lockstep_runtime.errors import BadInput, LockstepError, with_code
from lockstep_runtime.formats import digest, encode


class Ungoverned(LockstepError):
    """Raised when no layer of the spec is, or appears to be, the organisation's policy."""


@dataclass(frozen=True)
class Update:
    """The edits that bring a repository up to date, and the differences that they make to its plans."""

    edits: Sequence[Edit]
    differences: Sequence[Difference]
    policies: Sequence[str] = ()
    first: Resolution | None = None  # Set only if these are the repository's first workflows.
    effect: str = ""  # A digest of the update, apart from the policy's text that does not concern it.
    warnings: Sequence[str] = ()  # What `compile` warns of after the update, and did not before.


def update_for(
    files: Files, name: str, renewal: PinUpdater, reference: str | None, draft: str | None, adopt: bool
) -> Update:
    """Return the edits that bring a repository up to date.

    `reference` is how this repository's spec could name the organisation's policy, and `adopt` allows adding
    the policy to a spec that does not name it. `draft` is a spec for a repository that has no spec.
    """
    standard = renewal.standard
    files = ReadOnce(files, shared=archive.content())
    wanted = Overlay(files, {SPEC: draft.encode()} if draft else {})
    committed = resolve_committed(wanted, name) if standard else None
    wanted, resolution = _with_required_entries(wanted, name, committed, renewal)
    renamed = []
    is_only_ref_edited = False
    if standard and not standard.is_obeyed_by(resolution.layers, name):
        claims = standard.claims(resolution.layers)
        if not claims and not adopt:
            raise Ungoverned(
                f"its spec does not name the policy {standard.name}; --init adds it",
                code="policy-not-adopted",
            )
        # A path on this machine never takes the place of a pin.
        if reference is None or (not standard.address.url and any(claim.url for claim in claims)):
            cause = f"{listed(claims)} is not the organisation's policy"
            raise Fault(cause, "give --policy as URL//path@ref, which a spec can name", code="wrong-policy")
        is_only_ref_edited = not wanted.contents and differ_only_in_ref(claims, standard)
        wanted = Overlay(files, {SPEC: spec_edits.with_policy(wanted.read(SPEC) or b"", reference, claims)})
        wanted, resolution = _with_required_entries(wanted, name, committed, renewal)
        if not standard.is_obeyed_by(resolution.layers, name):
            raise BadInput(
                f"{reference} does not give this repository the organisation's policy", code="wrong-policy"
            )
        renamed = [Difference(None, "policy", "changed", ", ".join(map(str, claims)) or None, reference)]
    edits = generated.edits(files, build.files_of(resolution))
    # A review is not worth anyone's time if the edits change nothing for this repository.
    is_spec_kept = not wanted.contents or is_only_ref_edited
    if is_spec_kept and (not edits or policy_copies.can_stay(files, edits, resolution, name)):
        return Update([], [], [layer.name for layer in resolution.layers])
    edits += [Edit(path, files.read(path), content) for path, content in wanted.contents.items()]
    before = snapshots.committed(files)
    found = snapshots.differences(before, snapshots.compiled(resolution.plans))
    held = committed or resolve_committed(files, name)
    restrictions = (
        policy_copies.new_restrictions(held.layers, resolution.layers) if isinstance(held, Resolution) else []
    )
    return Update(
        edits,
        [*(found or restrictions), *renamed],
        [layer.name for layer in resolution.layers],
        None if before.plans or before.unreadable else resolution,
        _effect(files, edits, resolution),
        _new_warnings(held, resolution),
    )


def _new_warnings(held: Resolution | SpecError | None, resolution: Resolution) -> list[str]:
    known = {each.cause for each in held.diagnostics} if isinstance(held, Resolution) else set()
    new = (each for each in resolution.diagnostics if each.severity == "warning" and each.cause not in known)
    return list(dict.fromkeys(f"{with_code('warning', each.code)}: {each.cause}" for each in new))


def _effect(files: Files, edits: Sequence[Edit], resolution: Resolution) -> str:
    """Return a digest of an update, which an edit to another team's part of the policy does not change."""
    written = [
        (e.path, digest(e.old or b""), digest(e.new or b"")) for e in edits if not is_bookkeeping(e.path)
    ]
    # If the default branch's own copies change, a pull request that replaces them has a conflict.
    copies = [(path, digest(files.read(path) or b"")) for path in (LOCK, NAME_FILE, *files.under(COPIES))]
    return digest(encode([written, copies, [own_part(layer) for layer in resolution.layers[1:-1]]]))


def _with_required_entries(
    spec: Overlay, name: str, held: Resolution | SpecError | None, renewal: PinUpdater
) -> tuple[Overlay, Resolution]:
    """Add an entry for each required strategy that is missing. Return the files and their resolution."""
    try:
        return spec, resolve_updated(spec, name, held, renewal)
    except SpecError:
        files, update = with_current_policy(spec, held, renewal)
        sources = Sources(files, renewal.fetch, Log(), update, name, source_check(renewal))
        layers = build.layers_of(files, sources)
        used = {request.name: request.source for request in requests_of(layers, sources)}
        missing = [
            use
            for source, use in required_uses(layers).items()
            if not any(strategy.satisfies(each, source) for each in used.values())
            and not untested.excuses(source, layers, sources)
        ]
        if not missing or sources.log.incomplete:
            raise
    spec = Overlay(spec.files, {SPEC: spec_edits.with_entries(spec.read(SPEC) or b"", missing, used)})
    return spec, resolve_updated(spec, name, held, renewal)
