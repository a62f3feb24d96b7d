"""Work out what a strategy could do, and how a repository's rules would limit it.

Nothing is run or written.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from lockstep import build
from lockstep.diagnostics import Diagnostic, Log
from lockstep.files import SPEC, Files
from lockstep.spec import strategy
from lockstep.spec.policy import Layer
from lockstep.spec.remote import GitFetcher
from lockstep.spec.sources import Sources
from lockstep.spec.standalone import COMMAND_LINE, NOTHING, floor_only, standalone_plan
from lockstep.workflow import access
from lockstep_runtime.formats import Frozen
from lockstep_runtime.plan import Plan
from lockstep_runtime.projects import with_project
from lockstep_runtime.triggers import open_to_strangers
from lockstep_runtime.triggers.label import starts_attempts

_SUPPLIED = {key: f"(the repository's `{key}`)" for key in ("test", "score")}


class Cut(Frozen, frozen=True):
    """A setting that a policy layer restricts: what the strategy asked for, what it gets, and which layer."""

    key: str
    asked: Any
    gets: Any
    by: str


class Inspection(Frozen, frozen=True):
    """A strategy's unrestricted plan, with what the repository's rules would restrict or refuse."""

    description: str
    commit: str | None  # where a remote source's ref points now
    pinned: str | None  # the commit that the repository's lock file pins
    plan: Plan  # resolved under only the built-in policy
    layers: tuple[str, ...]
    cuts: tuple[Cut, ...]
    diagnostics: tuple[Diagnostic, ...]  # an error is a refusal


def inspect(use: str, files: Files) -> Inspection:
    """Resolve the strategy at `use` with and without the repository's rules, and compare the plans."""
    fetch, log = GitFetcher(), Log()
    # The repository's policies are read at their pins, and the strategy at its ref.
    pinned = Sources(files, fetch, log)
    has_spec = files.read(SPEC) is not None
    layers = build.layers_of(files, pinned) if has_spec else floor_only(pinned)
    sources, floor_sources = (Sources(files, fetch, each, update=lambda pin: True) for each in (log, Log()))
    used = strategy.load(use, COMMAND_LINE, sources)
    log.raise_errors()
    assert used is not None
    placeholders = NOTHING.holding({key: NOTHING.holding(text) for key, text in _SUPPLIED.items()})
    granted = standalone_plan(used, NOTHING, layers, sources, placeholders)
    asked = standalone_plan(used, NOTHING, floor_only(floor_sources), floor_sources, placeholders)
    current_pin, locked_pin = sources.pins.get(used.address.pin), sources.old_pins.get(used.address.pin)
    return Inspection(
        used.node.of("description", ""),
        current_pin.commit if current_pin else None,
        locked_pin.commit if locked_pin else None,
        asked,
        tuple(layer.name for layer in (layers if has_spec else layers[:1])),
        tuple(_cuts(asked, granted, layers)),
        tuple(filter(_is_worth_showing, log.diagnostics)),
    )


def _is_worth_showing(found: Diagnostic) -> bool:
    # The strategy is resolved alone, so a setting that the spec's other strategies need looks unused.
    looks_unused = found.code == "setting-unused" and found.place.file == SPEC
    return found.severity != "note" and not looks_unused


def _settings(plan: Plan) -> dict[str, Any]:
    limits = {f"limits.{key}": value for key, value in msgspec.to_builtins(plan.limits).items()}
    return limits | {
        "scan": plan.scan,
        "mode": plan.mode,
        "network": plan.sandbox.network,
        "model": plan.model,
        "effort": plan.effort or "default",
        "engine": plan.engine.kind,
    }


def _cuts(asked: Plan, granted: Plan, layers: Sequence[Layer]) -> Iterator[Cut]:
    wanted = _settings(asked) | asked.asked
    for key, value in _settings(granted).items():
        if value != wanted[key]:
            yield Cut(key, wanted[key], value, granted.origins[key])
    offered = dict.fromkeys(tool for stage in asked.stages for tool in stage.tools)
    for layer in layers[1:]:
        for tool in offered:
            if tool in layer.node.of("deny-tools", ()):
                yield Cut(f"tools.{tool}", "offered", "denied", layer.name)
        if any(stage.write != "none" for stage in asked.stages):
            for glob in layer.node.of("protect", ()):
                yield Cut(f"protect.{glob}", "writable", "protected", layer.name)


def capabilities(plan: Plan) -> dict[str, Any]:
    """Return everything that runs of `plan` could read, run, write and spend, as plain data."""
    tools = list(dict.fromkeys(tool for stage in plan.stages for tool in stage.tools))
    commands: list[str | None] = []
    for project in plan.all_projects:
        own = [project.test] if project.test and (plan.runs_tests or "run_tests" in tools) else []
        if not project.name:
            own += [project.score] if project.score and plan.measures_score else []
            own += [check for stage in plan.stages for check in stage.checks]
        own += [*project.checks, *project.format]
        is_needed = bool(own) or (not project.name and bool(plan.projects) and plan.runs_commands)
        built = [project.build] if project.build and is_needed else []
        commands += [with_project(project.name, command) for command in (*built, *own)]
    models = [
        plan.model,
        *plan.fallback,
        *filter(None, [*(stage.model for stage in plan.stages), plan.escalate]),
    ]
    return {
        "on": msgspec.to_builtins(plan.on) | {"strangers": open_to_strangers(plan.on)},
        "tools": tools,
        "reads": {
            "skills": {skill.name: list(skill.files) for skill in plan.skills},
            "context": plan.context,
            "memory": plan.memory,
        },
        "runs": {
            "engine": plan.engine.kind,
            "hosts": plan.sandbox.hosts,
            "any-command": "run" in tools,
            "commands": list(dict.fromkeys(commands)),
            "mcp": msgspec.to_builtins(plan.sandboxed_servers),
            "network": plan.sandbox.network if plan.runs_commands else None,
        },
        "remote-mcp": msgspec.to_builtins(plan.remote_servers),
        "writes": {
            "mode": plan.mode,
            "outputs": plan.outputs,
            "files": {stage.name: stage.write for stage in plan.stages if stage.write != "none"},
            "labels": plan.labels,
            "ticket-labels": plan.ticket_labels,
            "permissions": access.permissions(plan),
        },
        "answer": plan.answer,
        "after": msgspec.to_builtins(plan.after),
        "spends": {
            "models": list(dict.fromkeys(models)),
            "limits": msgspec.to_builtins(plan.limits),
            "candidates": plan.candidates,
            "runs-per-approval": 1 + plan.limits.attempts if starts_attempts(plan) else 1,
        },
    }


def prompts(plan: Plan) -> dict[str, str]:
    """Return every text that the strategy's author can show the model, keyed by its place in the strategy."""
    texts = {"instructions": plan.instructions} if plan.instructions else {}
    texts |= {f"stage {stage.name}": stage.prompt for stage in plan.stages}
    return texts | {f"skill {s.name}/{name}": text for s in plan.skills for name, text in s.files.items()}
