"""Decide whether a repository's copies of its policies must be replaced after the originals were edited.

A copy has two jobs: the plans are compiled from it, and the repository's check workflow holds later edits of
the spec to it. It may therefore stay while it gives the same plans, and allows nothing that the original now
forbids. `compile --check`, `doctor`, `org status` and `org sync` all ask here, so that they agree.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from lockstep import build
from lockstep.build import Resolution
from lockstep.changes.compare import Difference
from lockstep.diagnostics import SpecError
from lockstep.files import Files, RepositoryOnlyFiles
from lockstep.local import generated
from lockstep.local.generated import Edit
from lockstep.spec import policy
from lockstep.spec.policy import Layer
from lockstep.spec.remote import LOCK, offline
from lockstep.spec.sources import NAME_FILE, is_copy

# These keys bind a repository only through its list of layers, its exceptions or its plans, if at all.
_INDIRECT_KEYS = ("name", "version", "extends", "teams", "exceptions", "shared-monthly-usd", "action-mirrors")
# These keys are compared as rules, or one entry at a time.
_COMPARED_APART = (
    *("limits", "defaults", "strategies", "require", "deny-keys", "deny-tools", "protect", "ticket-labels"),
    *policy.SCALES,
    *policy.ALLOW_LISTS,
)


def is_bookkeeping(path: str) -> bool:
    """Return whether a generated file only records the sources, so that no run reads it."""
    return path in (LOCK, NAME_FILE) or is_copy(path)


def resolve_committed(files: Files, name: str | None = None) -> Resolution | SpecError:
    """Resolve the spec as the repository's CI does, from its own copies. Return the error on failure."""
    try:
        return build.resolve(RepositoryOnlyFiles(files), fetch=offline, name=name)
    except SpecError as error:
        return error


def can_stay(files: Files, edits: Sequence[Edit], wanted: Resolution, name: str | None = None) -> bool:
    """Return whether `files` serve as well without `edits`, which would bring them to `wanted`."""
    if not all(is_bookkeeping(edit.path) for edit in edits):
        return False
    held = resolve_committed(files, name)
    if isinstance(held, SpecError) or generated.drift(files, build.files_of(held)):
        return False
    return not new_restrictions(held.layers, wanted.layers)


def new_restrictions(old: Sequence[Layer], new: Sequence[Layer]) -> list[Difference]:
    """Return what the `new` policies may forbid this repository that the `old` ones allow.

    Both lists run from the floor to the spec's own layer.
    """
    old_names, new_names = ([layer.name for layer in layers[1:-1]] for layers in (old, new))
    if old_names != new_names:
        return [Difference(None, "policies", "changed", old_names, new_names)]
    pairs = zip(old[1:-1], new[1:-1], strict=True)
    return [each for before, after in pairs for each in layer_restrictions(before, after, new)]


def layer_restrictions(old: Layer, new: Layer, layers: Sequence[Layer]) -> list[Difference]:
    """Return what one policy's `new` text may forbid this repository that its `old` text allows.

    `layers` are all of the repository's layers, which say what `deny-keys` reserves.
    """
    if old.node.place.text == new.node.place.text:
        return []
    denied = {key.partition(".")[0] for layer in layers for key in layer.node.of("deny-keys", ())}
    found = {each.key: each for each in (*_tighter_rules(old, new), *_changed_settings(old, new, denied))}
    return list(found.values())


def _tighter_rules(old: Layer, new: Layer) -> Iterator[Difference]:
    """Yield each rule that is tighter today, or will be once an exception has lapsed."""
    yesterday = (datetime.now(UTC).date() - timedelta(days=1)).isoformat()
    last_days = {each.of("until", "") for each in (*old.exceptions, *new.exceptions)}
    for day in sorted({yesterday, *(day for day in last_days if day > yesterday)}):
        before, after = (
            {key: rule.value for key, rule in each.after(day).rules.items()} for each in (old, new)
        )
        for key, value in after.items():
            if key not in before or policy.is_looser(key, before[key], value):
                yield Difference(None, _title(new, key), "tighter", _plain(before.get(key)), _plain(value))
        # Without its allow-list, a power such as `sandbox.hosts` can be forbidden altogether.
        for key in sorted((before.keys() - after.keys()) & set(policy.ALLOW_LISTS)):
            yield Difference(None, _title(new, key), "changed", _plain(before[key]), None)


def _changed_settings(old: Layer, new: Layer, denied: set[str]) -> Iterator[Difference]:
    """Yield each change to something that is not a rule, and that a spec cannot override."""
    before, after = _binding_settings(old, denied), _binding_settings(new, denied)
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            yield Difference(None, _title(new, key), "changed", before.get(key), after.get(key))


def _binding_settings(layer: Layer, denied: set[str]) -> dict[str, Any]:
    """Return the layer's settings that bind a spec, by key. An unfamiliar key counts as binding."""
    data = layer.node.data
    apart = (*_INDIRECT_KEYS, *_COMPARED_APART)
    settings = {key: value for key, value in data.items() if key not in apart}
    for name, entry in (data.get("strategies") or {}).items():
        settings[f"strategies.{name}"] = entry or {}
    defaults = data.get("defaults") or {}
    # A spec may override a default, unless `deny-keys` reserves its key or it is a price.
    settings |= {f"defaults.{key}": defaults[key] for key in denied & defaults.keys()}
    if isinstance(provider := defaults.get("provider"), dict):
        settings["defaults.provider.prices"] = provider.get("prices")
    return settings


def _title(layer: Layer, key: str) -> str:
    return f"policy {layer.name}: {key}"


def _plain(value: Any) -> Any:
    return sorted(value, key=str) if isinstance(value, frozenset) else value
