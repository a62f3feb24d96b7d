"""Audit one repository against the organisation's policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

from lockstep import build
from lockstep.build import Resolution
from lockstep.changes import policy_copies, snapshots
from lockstep.changes.policy_copies import resolve_committed
from lockstep.diagnostics import SpecError, listed
from lockstep.files import SPEC, Files
from lockstep.local import generated
from lockstep.org import spec_edits
from lockstep.org.renewal import differ_only_in_ref, own_part, resolve_updated
from lockstep.org.standard import OrgPolicy, Overlay, PinUpdater
from lockstep.spec import deny_keys
from lockstep.spec.policy import Layer
from lockstep.spec.remote import LOCK
from lockstep.spec.sources import (
    NAME_FILE,
    stored_repository_name,
)
from lockstep.versions import CompiledByNewer, refuse_downgrade
from lockstep.workflow import archive

EXPIRY_NOTICE_DAYS = 30

State = Literal[
    "current",
    "stale",
    "newer",
    "waiting",
    "drifted",
    "diverted",
    "halted",
    "ungoverned",
    "absent",
    "unreadable",
]


@dataclass(frozen=True)
class AuditResult:
    """The result of auditing one repository."""

    state: State
    detail: str = ""
    notes: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()  # The deniable keys that the repository sets for itself.


def reason(error: Exception) -> str:
    """Return a short description of an error. For a `SpecError`, describe only its first error."""
    if not isinstance(error, SpecError):
        return str(error)
    first = next(found for found in error.diagnostics if found.severity == "error")
    return f"{first.place}: {first.cause}; {first.fix}"


def audit_repository(files: Files, name: str, standard: OrgPolicy, renewal: PinUpdater) -> AuditResult:
    """Audit a repository against the organisation's policy. Raise an error if it cannot be read."""
    try:
        refuse_downgrade(files)
    except CompiledByNewer as newer:
        return AuditResult("newer", f"{newer.cause}; upgrade lockstep to audit it")
    committed = resolve_committed(files, name) if files.read(SPEC) is not None else None
    state, detail = _state(files, name, committed, standard, renewal)
    if not isinstance(committed, Resolution):
        return AuditResult(state, detail)
    if state == "current" and not standard.is_obeyed_by(committed.layers, name):
        # The plans are the same, and today's text tells which values and exceptions are the organisation's.
        committed = _under_todays_policy(files, name, committed, renewal) or committed
    texts = {layer.node.place.text for layer in standard.with_teams(name)}
    org_policy_files = {str(layer.address) for layer in committed.layers if layer.node.place.text in texts}
    overrides = [
        use
        for request in committed.requests
        for use in deny_keys.untrusted_overrides(
            request, committed.plans[request.name].forge, org_policy_files
        )
    ]
    redirects = (
        f"{node.key} sets {found}" for key, node in overrides if (found := deny_keys.find_redirect(key, node))
    )
    if state == "current" and (redirect := next(redirects, None)):
        state = "diverted"
        detail = f"{redirect}, which {standard.name} does not"
    left_out = [each.cause for each in committed.diagnostics if each.code == "strategy-needs-tests"]
    return AuditResult(
        state,
        detail,
        (*_expiry_notes(committed), *left_out),
        tuple(dict.fromkeys(key for key, _ in overrides)),
    )


def _expiry_notes(held: Resolution) -> Iterator[str]:
    """Yield a note for each exception that has expired or expires within `EXPIRY_NOTICE_DAYS`."""
    today = datetime.now(UTC).date()
    for until in sorted(each.of("until") for layer in held.layers for each in layer.exceptions):
        if (left := (date.fromisoformat(until) - today).days) <= EXPIRY_NOTICE_DAYS:
            yield f"an exception {'lapsed' if left < 0 else 'lapses'} after {until}"


def _state(
    files: Files, name: str, held: Resolution | SpecError | None, standard: OrgPolicy, renewal: PinUpdater
) -> tuple[State, str]:
    if held is None:
        if snapshots.committed(files).plans:
            return "ungoverned", f"it has lockstep's workflows, and no {SPEC}"
        return "absent", f"it has no {SPEC}"
    if (claimed := stored_repository_name(files)) not in ("", name):
        return (
            "drifted",
            f"{NAME_FILE} claims the name {claimed}, and with it that repository's team and exceptions",
        )
    try:
        renewed: Resolution | SpecError = resolve_updated(files, name, held, renewal)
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
    if archive.PATH in drifted and (runtime := snapshots.committed(files).runtime):
        return "stale", f"it was compiled by another lockstep, {runtime}"
    if drifted:
        return "drifted", f"not what its spec compiles to: {listed(drifted)}"
    if isinstance(renewed, SpecError):
        return "stale", f"it does not compile under today's policy: {reason(renewed)}"
    if standard.is_obeyed_by(held.layers, name) and _copies(held) == _copies(renewed):
        return "current", ""
    today = (
        renewed
        if standard.is_obeyed_by(renewed.layers, name)
        else _under_todays_policy(files, name, held, renewal)
    )
    has_same_plans = today and (today.plans, today.forge) == (held.plans, held.forge)
    if today and has_same_plans and not policy_copies.new_restrictions(held.layers, today.layers):
        return "current", ""
    return "stale", _what_is_stale(held, renewed, standard, name)


def _under_todays_policy(files: Files, name: str, held: Resolution, renewal: PinUpdater) -> Resolution | None:
    """Resolve the spec under today's policy, even if it names an older tag. Return None if that fails."""
    standard = renewal.standard
    assert standard
    claims = standard.claims(held.layers)
    if standard.address.url and differ_only_in_ref(claims, standard):
        spec = spec_edits.with_policy(files.read(SPEC) or b"", str(standard.address), claims)
        files = Overlay(files, {SPEC: spec})
    try:
        today = resolve_updated(files, name, held, renewal)
    except SpecError:
        return None
    return today if standard.is_obeyed_by(today.layers, name) else None


def _up_to_date_layers(held: Sequence[Layer], standard: OrgPolicy, name: str) -> dict[str, Layer]:
    """Map the name of each of the organisation's layers to the repository's copy, if that says the same.

    A copy may differ in what concerns only other repositories.
    """
    copies = {layer.name: layer for layer in held[1:-1]}
    return {
        layer.name: copies[layer.name]
        for layer in standard.with_teams(name)
        if layer.name in copies and own_part(copies[layer.name]) == own_part(layer)
    }


def _what_is_stale(held: Resolution, renewed: Resolution, standard: OrgPolicy, name: str) -> str:
    """Name the policies, or else the other sources, whose copies are out of date."""
    up_to_date = _up_to_date_layers(held.layers, standard, name)
    behind = [layer.name for layer in standard.with_teams(name) if layer.name not in up_to_date]
    held_names = [layer.name for layer in held.layers]
    if missing := [each for each in behind if each not in held_names]:
        return f"it lacks the policy {', '.join(missing)}"
    if behind:
        return f"its copy of {', '.join(behind)} is not the organisation's"
    if dropped := [each for each in held_names if each not in (layer.name for layer in renewed.layers)]:
        return f"the policy {', '.join(dropped)} no longer applies to it"
    if changed := [entry for entry, plan in renewed.plans.items() if plan != held.plans.get(entry)]:
        return f"its copy of a strategy, skill or policy that {listed(changed)} uses is out of date"
    return f"its copy of {standard.name} is not the organisation's"


def _copies(resolution: Resolution) -> dict[str, bytes]:
    """Return the content of every file that the spec copies from outside the repository, by path."""
    return {path: content for path, content in resolution.kept.items() if path != LOCK}
