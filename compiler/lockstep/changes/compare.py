"""Compare two plans key by key. A change that might grant more power counts as looser."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec

from lockstep.spec.policy import SCALES
from lockstep.workflow import access
from lockstep_runtime.engines import DEFAULT_ENGINE
from lockstep_runtime.forge.registry import FORGES
from lockstep_runtime.formats import Frozen
from lockstep_runtime.plan import LIMITS, Model, Plan, Price
from lockstep_runtime.proof.goals import GOALS
from lockstep_runtime.triggers import TRIGGERS
from lockstep_runtime.triggers.trigger import Trigger

Direction = Literal["looser", "tighter", "changed"]
DIRECTIONS: tuple[Direction, ...] = ("looser", "tighter", "changed")
# Classifies two values that differ. It returns None if the difference does not matter, as in a set's order.
Judge = Callable[[Any, Any], Direction | None]


class Difference(Frozen, frozen=True):
    """One key whose value differs between two plans, and whether it became looser or tighter."""

    strategy: str | None  # None for what the whole repository shares
    key: str
    direction: Direction
    old: Any
    new: Any


def _looser_if(condition: bool) -> Direction:
    return "looser" if condition else "tighter"


def _ignored(old: Any, new: Any) -> None:
    return None


def _neutral(old: Any, new: Any) -> Direction:
    return "changed"


def _assume_looser(old: Any, new: Any) -> Direction:
    return "looser"


def _unless_removed(old: Any, new: Any) -> Direction:
    return _looser_if(bool(new))


def _looser_if_higher(old: Any, new: Any) -> Direction:
    return _looser_if(new is None or (old is not None and new > old))


def _looser_if_lower(old: Any, new: Any) -> Direction:
    return _looser_if_higher(new, old)


def _long_price(old: Any, new: Any) -> Direction:
    """Compare what a long prompt costs, where None means no surcharge. Any lower figure is looser."""
    return _looser_if(new is None or (old is not None and any(new[part] < old[part] for part in old)))


def _grants(old: Any, new: Any) -> Direction | None:
    """Compare sets of permissions: adding any item is looser."""
    return None if set(old) == set(new) else _looser_if(not set(new) <= set(old))


def _guards(old: Any, new: Any) -> Direction | None:
    """Compare sets of restrictions: removing any item is looser."""
    return _grants(new, old)


def _allow_list(old: Any, new: Any) -> Direction | None:
    """Compare allow lists, where None allows everything."""
    return _looser_if(new is None) if None in (old, new) else _grants(old, new)


def _scale(*loosest_first: Any) -> Judge:
    """Return a comparison for values that are ordered from the loosest to the strictest."""
    return lambda old, new: _looser_if(loosest_first.index(new) < loosest_first.index(old))


def _forge(old: str, new: str) -> Direction:
    """Compare two forges. A forge that does not enforce a job's permissions is looser."""
    was_enforced, is_enforced = FORGES[old].enforces_permissions, FORGES[new].enforces_permissions
    return "changed" if was_enforced == is_enforced else _looser_if(was_enforced)


_PARTS_OF_CODE = ("tests", "source")


def _write(old: Any, new: Any) -> Direction | None:
    """Compare two values of a stage's `write`, each a keyword or a tuple of globs."""
    if isinstance(old, tuple) and isinstance(new, tuple) and not any(g.startswith("!") for g in old + new):
        return _grants(old, new)
    # After a test stage, `code` may change tests and `any` may not.
    if new == "code":
        return "looser"
    if new == "none" or old == "any":
        return "tighter"
    return _looser_if(old != "code" or new not in _PARTS_OF_CODE)


def _is_checked(until: str) -> bool:
    """Return whether a stage with this `until` has to prove something. An unknown goal counts as one."""
    return until not in GOALS or bool(GOALS[until].needs)


def _stage(old: Any, new: Any) -> Direction:
    """Classify a stage that was added or removed. Removing a stage is looser if it removes a check."""
    return _looser_if(new is not None or _is_checked(old["until"]) or bool(old["checks"]))


def _watch(old: Any, new: Any) -> Direction | None:
    """Compare two values of a project's `watch`. A project with none runs for every change."""
    if not (old and new):
        return _looser_if(bool(new))
    return "looser" if any(glob.startswith("!") for glob in (*old, *new)) else _guards(old, new)


def _condition(old: Any, new: Any) -> Direction:
    """Compare two values of a job's `if-answer`. One that lets any further answer through is looser."""
    return _looser_if(any(_allow_list(values, new.get(name)) == "looser" for name, values in old.items()))


def _each(judge: Judge, prefix: str, names: str) -> dict[str, Judge]:
    """Map each of the space-separated `names`, with `prefix` before it, to `judge`."""
    return {f"{prefix}{name}": judge for name in names.split()}


def _tickets(old: Any, new: Any) -> Direction:
    """Compare two choices of tickets for a sweep. One that may reach any other ticket is looser."""
    if not (old and new):
        return _looser_if(bool(new))
    has_other_label = old["label"] not in (None, new["label"])
    return _looser_if(has_other_label or new["idle-days"] < old["idle-days"] or new["max"] > old["max"])


def _trigger_judge(trigger: Trigger) -> Judge:
    """Return the comparison for a trigger's value, which depends on the kind of value that it takes."""
    if trigger.takes == "tickets":
        return _tickets
    if trigger.takes == "paths":
        return lambda old, new: _write(old or "none", new or "none")
    return _grants if trigger.takes in ("schedules", "workflows", "tags") else _unless_removed


# A key that ends in `*` judges a named part that is added or removed.
JUDGES: dict[str, Judge] = {
    **_each(_ignored, "", "strategy from asked stages.*.name skills.*.name mcp.*.name"),
    **_each(_neutral, "", "version source model instructions stages.*.prompt stages.*.model"),
    **_each(_neutral, "", "skills.* skills.*.description skills.*.files"),
    **{f"limits.{key}": _looser_if_higher for key in LIMITS},
    "forge": _forge,
    "mode": _scale(*SCALES["mode"]),
    "scan": _scale(*SCALES["scan"]),
    "sandbox.network": _scale(*SCALES["network"]),
    **{f"on.{trigger.key}": _trigger_judge(trigger) for trigger in TRIGGERS},
    "on.authors": lambda old, new: _allow_list(old or None, new or None),
    "on.inputs": lambda old, new: _grants(old, new) or "changed",
    "context": _grants,
    **_each(_unless_removed, "", "escalate memory"),
    "candidates": _looser_if_higher,
    "effort": _scale(None, *SCALES["effort"]),
    "stages.*.effort": lambda old, new: _scale(*SCALES["effort"])(old, new) if old and new else "looser",
    "lapses": lambda old, new: _looser_if(bool(old)),  # a later expiry, or none, grants more
    "sandbox.branch-setup": _unless_removed,
    "stages.*.repeat": _looser_if_lower,
    **_each(_grants, "", "fallback outputs labels sandbox.read sandbox.hosts project.setup-secrets"),
    **_each(_guards, "", "policies ticket-labels deny-tools protect stages.*.checks"),
    **_each(_allow_list, "", "allow-models allow-outputs"),
    "jobs.action-mirrors.*": _unless_removed,
    "jobs.denies-read-token": lambda old, new: _looser_if(not new),
    "models.*": _ignored,  # already reported under the key that names the model
    # The budget buys more of a model that is said to be cheaper.
    **_each(_looser_if_lower, "models.*.price.", "input output cache-read cache-write"),
    "models.*.long-price": _long_price,
    "models.*.long-factor": _ignored,  # it is compared as part of `long-price`
    "models.*.long-after": _looser_if_higher,
    **_each(_neutral, "models.*.", "context-tokens output-tokens"),
    # These decide who gets the code and the key.
    **_each(_assume_looser, "provider.", "kind url secret region role project identity-provider"),
    **_each(_assume_looser, "provider.", "service-account federation-rule organization workspace"),
    # A branch's name decides which rules and workflows meet it, and a label can start other automation.
    **_each(_assume_looser, "proposals.", "base branch-prefix"),
    "proposals.labels": _grants,
    **_each(_neutral, "proposals.", "title commit sign-off template reviewers"),
    "engine.kind": lambda old, new: _looser_if(new != DEFAULT_ENGINE),
    "engine.command": _unless_removed,
    # These decide what runs with the network, what a stage may write, and what counts as proof.
    **_each(_assume_looser, "project.", "build test score score-goal dir env test-files reports"),
    **_each(_unless_removed, "", "project.setup mcp.* jobs.services jobs.before jobs.identity"),
    **_each(_assume_looser, "jobs.", "runs-on write-runs-on container runtime"),
    **_each(_assume_looser, "projects.*.", "build test score score-goal dir env test-files reports"),
    **_each(_ignored, "", "project.name project.watch projects.*.name projects.*.setup-secrets"),
    **_each(_guards, "", "project.checks projects.*.checks"),
    **_each(_grants, "", "project.format projects.*.format"),
    # A new project runs new commands, and a project that is removed no longer guards a change.
    "projects.*": _assume_looser,
    "projects.*.setup": _unless_removed,
    "projects.*.watch": _watch,
    # A service runs code, and what it answers decides the tests.
    "services.*": _unless_removed,
    **_each(_assume_looser, "services.*.", "use command port env extensions"),
    "services.*.wait-seconds": _neutral,
    "services.*.denies-install": lambda old, new: _looser_if(not new),
    "sandbox.container-ports": lambda old, new: _looser_if(any(port not in old for port in new)),
    # An answer only constrains the model, but an `after` job runs with the network and its secrets.
    "answer.*": _neutral,
    "after.*": _unless_removed,
    **_each(_assume_looser, "after.*.", "run shell env runs-on"),
    "after.*.when": _grants,
    "after.*.proof": lambda old, new: _allow_list(old or None, new or None),
    "after.*.if-answer": _condition,
    "after.*.minutes": _looser_if_higher,
    # The last two are reported with every other job's secrets and permissions.
    **_each(_ignored, "after.*.", "name secrets permissions"),
    "stages.*": _stage,
    "stages.*.write": _write,
    "stages.*.change": _scale("optional", "required"),
    "stages.*.until": lambda old, new: _looser_if(_is_checked(old)),
    **_each(_grants, "", "stages.*.tools mcp.*.tools"),
    **_each(_assume_looser, "mcp.*.", "command env url"),
    "mcp.*.secret": _unless_removed,
    "mcp.*.allowed-until": _looser_if_higher,
}
_NAMED = ("projects", "stages", "skills", "mcp", "after")
_LEVELS = _scale("write", "read", None)


def between(old: Plan | None, new: Plan | None) -> Iterator[Difference]:
    """Yield the differences between two plans. None means that the strategy is absent on that side."""
    plan = new or old
    if plan is None or old == new:
        return
    if old and new:
        found = [*_walk(_data(old), _data(new)), *_reordered(old, new), *_first_commands(old, new)]
    else:
        found = [("strategy", _looser_if(bool(new)), old and old.source, new and new.source)]
    for key, direction, before, after in (*found, *(_access_changes(old, new) if new else ())):
        if direction:
            yield Difference(plan.strategy, key, direction, before, after)


_Found = tuple[str, Direction | None, Any, Any]


def _data(plan: Plan) -> dict[str, Any]:
    """Return a plan as plain data, with its projects, stages, skills and MCP servers keyed by name."""
    data: dict[str, Any] = msgspec.to_builtins(plan)
    for name, model in plan.models.items():
        data["models"][name]["long-price"] = msgspec.to_builtins(_long_price_of(model))
    return data | {key: {part["name"]: part for part in data[key]} for key in _NAMED}


def _long_price_of(model: Model) -> Price | None:
    """Return the price of a long prompt, whether the plan states it or gives a factor for it."""
    if model.long_after is None:
        return None
    parts = msgspec.structs.astuple(model.price)
    return model.long_price or Price(*(round(part * model.long_factor, 6) for part in parts))


def _changed_items(old: dict[str, Any], new: dict[str, Any]) -> Iterable[tuple[str, Any, Any]]:
    return ((name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name))


def _walk(old: dict[str, Any], new: dict[str, Any], key: str = "", kind: str = "") -> Iterator[_Found]:
    """Yield the differences in nested data. `kind` is `key` with each part's name replaced by `*`."""
    is_named = f"{kind}*" in JUDGES
    for name, before, after in _changed_items(old, new):
        inner = kind + ("*" if is_named else name)
        if isinstance(before, dict) and isinstance(after, dict) and (is_named or inner not in JUDGES):
            yield from _walk(before, after, f"{key}{name}.", f"{inner}.")
        else:
            yield key + name, JUDGES.get(inner, _assume_looser)(before, after), before, after


def _reordered(old: Plan, new: Plan) -> Iterator[_Found]:
    before, after = ([stage.name for stage in plan.stages] for plan in (old, new))
    if [name for name in before if name in after] != [name for name in after if name in before]:
        yield "stages", "looser", ", ".join(before), ", ".join(after)


def _first_commands(old: Plan, new: Plan) -> Iterator[_Found]:
    """A new check is tighter, but in a strategy that ran no command it also runs `setup` and the change."""
    if new.has_checks and not old.runs_commands:
        yield "runs-commands", "looser", False, True


def _access_changes(old: Plan | None, new: Plan) -> Iterator[_Found]:
    """Yield the differences in each job's permissions and secrets."""
    permissions, secrets = (access.permissions(old), access.secrets(old)) if old else ({}, {})
    for job, granted in access.permissions(new).items():
        for scope, before, after in _changed_items(permissions.get(job, {}), granted):
            yield f"permissions.{job}.{scope}", _LEVELS(before, after), before, after
    for job, names in access.secrets(new).items():
        old_names = secrets.get(job, [])
        yield f"secrets.{job}", _grants(old_names, names), old_names, names
