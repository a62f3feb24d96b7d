"""The actions that a plan's workflows use, and where a policy's mirrors make them come from."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from lockstep_runtime.forge.profile import Actions, ForgeProfile
from lockstep_runtime.plan import Jobs

# The rest is a folder in the action's repository, if there is one, and the commit.
_USES = re.compile(r"(?:https?://[^/]+/)?(?P<name>[\w.-]+/[\w.-]+)(?P<rest>[/@].*)", re.ASCII)


def name_of(uses: str) -> str | None:
    """Return the action's OWNER/NAME in lower case, or None if it is an image and has no repository."""
    found = _USES.fullmatch(uses)
    return found["name"].lower() if found else None


def names_used(jobs: Jobs, forge: ForgeProfile) -> set[str]:
    """Return OWNER/NAME of each action that workflows with these settings can use."""
    own = forge.workflow.actions
    if not (jobs.identity and jobs.identity.key_secret):
        own = msgspec.structs.replace(own, app=None)
    used = [*msgspec.structs.astuple(own), *(step.get("uses") for step in jobs.before)]
    return {name for uses in used if uses and (name := name_of(uses))}


def own_actions(jobs: Jobs, forge: ForgeProfile) -> Actions:
    """Return lockstep's own actions, each from its mirror if it has one."""
    pinned = msgspec.structs.asdict(forge.workflow.actions)
    return Actions(**{role: uses and _mirrored(uses, jobs.action_mirrors) for role, uses in pinned.items()})


def before_steps(jobs: Jobs) -> list[dict[str, Any]]:
    """Return the spec's `before` steps, with each action from its mirror if it has one."""
    return [
        step | {"uses": _mirrored(step["uses"], jobs.action_mirrors)} if "uses" in step else step
        for step in jobs.before
    ]


def _mirrored(uses: str, mirrors: Mapping[str, str]) -> str:
    found = _USES.fullmatch(uses)
    if found and (mirror := mirrors.get(found["name"].lower())):
        return mirror + found["rest"]
    return uses
