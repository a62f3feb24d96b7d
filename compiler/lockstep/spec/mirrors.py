"""Combine the policies' `action-mirrors`, and check each mirror against the other policies and the forge.

A mirror's server supplies code that runs in every job, so a policy that guards that code also binds mirrors.
"""

from msgspec.structs import replace

from lockstep.diagnostics import quoted
from lockstep.spec import deny_keys
from lockstep.spec.policy import Layer
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep.workflow import actions
from lockstep_runtime.forge.profile import ForgeProfile
from lockstep_runtime.plan import Jobs

KEY = "action-mirrors"
_GUARDING_KEYS = ("runtime", "before")


def with_mirrors(request: Request, jobs: Jobs, forge: ForgeProfile) -> Jobs:
    """Return `jobs` with the mirrors of the actions that it uses. Other mirrors leave the plan as it is."""
    used = actions.names_used(jobs, forge)
    named = _named(request)
    mirrors = {}
    for name, ((first_layer, first), *others) in sorted(named.items()):
        if name not in used:
            _warn_of_other_owner(request, name, first, sorted(used - named.keys()), forge)
            continue
        for _, other in others:
            if other.value.lower() != first.value.lower():
                cause = f"{first_layer.name} already names another mirror for {name}"
                request.log.error(other.place, cause, "remove one of the two", code="conflicting-keys")
        if "://" in first.value and not forge.workflow.github_action_prefix:
            cause = f"{forge.title} takes actions only from its own server"
            fix = "write the mirror's OWNER/NAME there"
            request.log.error(first.place, cause, fix, code="unsupported-by-forge")
        _check_allowed(request, [first, *(other for _, other in others)])
        mirrors[name] = first.value
    return replace(jobs, action_mirrors=mirrors)


def _named(request: Request) -> dict[str, list[tuple[Layer, Node]]]:
    """Map each action's OWNER/NAME, in lower case, to the layers that give it a mirror."""
    named: dict[str, list[tuple[Layer, Node]]] = {}
    for layer in request.layers:
        for name, mirror in table.value.items() if (table := layer.node.get(KEY)) else ():
            named.setdefault(name.lower(), []).append((layer, mirror))
    return named


def _check_allowed(request: Request, nodes: list[Node]) -> None:
    """Report a mirror that another policy neither named nor allows. `nodes` are the places that name it."""
    mirror = nodes[0]
    for layer in request.layers:
        if not deny_keys.files_of(layer, request.layers).isdisjoint(node.place.file for node in nodes):
            continue
        denied = [key for key in _GUARDING_KEYS if key in layer.node.of("deny-keys", ())]
        allowed = layer.rules.get("allow-actions")
        fix = f"ask for it under `{KEY}` in that policy"
        if denied:
            cause = f"{layer.name} denies `{denied[0]}`, and a mirror changes where the jobs' code comes from"
            request.log.error(mirror.place, cause, fix, code="key-denied")
        elif allowed and mirror.value not in allowed.value:
            cause = f"{layer.name} does not allow the action {quoted(mirror.value)}"
            request.log.error(mirror.place, cause, fix, code="not-allowed-by-policy")


def _warn_of_other_owner(
    request: Request, name: str, mirror: Node, unmirrored: list[str], forge: ForgeProfile
) -> None:
    """Warn of a mirror that was probably meant for another owner's action, which has other commits."""
    for action in unmirrored:
        if action.partition("/")[2] == name.partition("/")[2]:
            cause = f"the workflows for {forge.title} use {action}, which has no mirror, and not {name}"
            request.log.warning(mirror.key, cause, f"add a mirror of {action}", code="setting-unused")
