"""`lockstep ls`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from lockstep import build
from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.compile import show_diagnostics, spec_errors
from lockstep.diagnostics.excerpts import as_data, spaced_line
from lockstep.files import Folder, find_root
from lockstep.spec.policy import ALLOW_LISTS, Rules
from lockstep.spec.request import Request, format_setting
from lockstep_runtime.answers import condition_in_words
from lockstep_runtime.plan import McpServer, Plan, Proposals
from lockstep_runtime.triggers import enabled_triggers

_Row = tuple[str, str, str]
_WIDEST_VALUE = 44


@click.command("ls")
@json_option
def command(as_json: bool) -> None:
    """Show each strategy's resolved rules and where they came from."""
    with spec_errors(as_json):
        resolution = build.resolve(Folder(find_root(Path.cwd())))
    rules = resolution.rules
    layers = [layer.name for layer in resolution.layers]
    exceptions = [
        {"policy": layer.name, **each.data} for layer in resolution.layers for each in layer.exceptions
    ]
    today = datetime.now(UTC).date()
    if as_json:
        say_json(
            {
                "strategies": {
                    n: _summary(plan.on_day(today), resolution.descriptions[n])
                    for n, plan in resolution.plans.items()
                },
                "layers": layers,
                "rules": {
                    key: {"value": _plain(rule.value), "from": rule.origin} for key, rule in rules.items()
                },
                "exceptions": exceptions,
                "diagnostics": [as_data(found) for found in resolution.diagnostics],
            }
        )
        return
    # Notes are left out, because the table shows the same facts.
    show_diagnostics([found for found in resolution.diagnostics if found.severity != "note"])
    _show("layers", " → ".join(layers), [*_policy_rows(rules), *map(_exception_row, exceptions)])
    requests = {request.name: request for request in resolution.requests}
    for name, plan in resolution.plans.items():
        say()
        _show(name, resolution.descriptions[name], list(_plan_rows(plan.on_day(today), requests[name])))


def _plain(value: object) -> object:
    return sorted(value, key=repr) if isinstance(value, frozenset) else value


def _summary(plan: Plan, description: str) -> dict[str, Any]:
    """Return the plan as plain data, without its prompts, instructions and skill texts."""
    data: dict[str, Any] = msgspec.to_builtins(plan)
    for stage in data["stages"]:
        del stage["prompt"]
    del data["instructions"], data["version"]
    names = [skill.name for skill in plan.skills]
    return data | {"description": description, "network": plan.sandbox.network, "skills": names}


def _words(values: Any) -> str:
    return ", ".join(map(str, values)) or "none"


def _policy_rows(rules: Rules) -> Iterator[_Row]:
    for key in (*ALLOW_LISTS, "deny-keys", "require"):
        if key in rules:
            yield key, _words(sorted(rules[key].value)), rules[key].origin


def _exception_row(given: dict[str, Any]) -> _Row:
    values = given.get("limits", {}) | {key: given[key] for key in ("scan", "network") if key in given}
    settings = ", ".join(f"{key} {format_setting(value)}" for key, value in values.items())
    when = "lapsed after" if given["until"] < datetime.now(UTC).date().isoformat() else "until"
    return "exception", f"{settings}, {when} {given['until']}", f"{given['policy']}: {given['reason']}"


def _project_values(plan: Plan) -> dict[str, str]:
    """Return the `checks` and `format` at the top of the spec, and what each named project runs."""
    values = {"checks": "; ".join(plan.project.checks), "format": "; ".join(plan.project.format)}
    for project in plan.projects:
        own = {
            "dir": project.dir,
            "build": project.build or "",
            "test": project.test or "",
            "checks": "; ".join(project.checks),
            "format": "; ".join(project.format),
            "watch": ", ".join(project.watch),
        }
        values |= {f"projects.{project.name}.{key}": value for key, value in own.items()}
    return values


def _after_values(plan: Plan) -> dict[str, str]:
    """Return what each `after` job runs, when it runs, and what it is given."""
    values: dict[str, str] = {}
    for job in plan.after:
        first, *others = job.run.splitlines()
        own = {
            "run": f"{len(others) + 1} lines of {job.shell} (see --json)" if others else first,
            "when": _words(job.when) if plan.mode == "live" else "never, in shadow mode",
            "proof": ", ".join(job.proof),
            "if-answer": condition_in_words(job.if_answer),
            "secrets": ", ".join(job.secrets),
            "permissions": ", ".join(f"{scope}: {level}" for scope, level in job.permissions.items()),
            "runs-on": ", ".join(job.runs_on),
        }
        values |= {f"after.{job.name}.{key}": value for key, value in own.items()}
    return values


def _plan_rows(plan: Plan, request: Request) -> Iterator[_Row]:
    on = enabled_triggers(plan.on)
    triggers = [
        f"{trigger.key} {trigger.describe(each)}"
        for trigger, values in on
        for each in values
        if each is not True
    ]
    triggers += [trigger.key for trigger, values in on if values == (True,)]
    defaults = msgspec.to_builtins(Proposals())
    values = {
        "use": plan.source,
        "on": _words(triggers),
        "on.authors": ", ".join(plan.on.authors),
        "on.inputs": ", ".join(plan.on.inputs),
        "context": ", ".join(plan.context),
        "stages": " → ".join(stage.name for stage in plan.stages),
        "stages.until": " → ".join(stage.until for stage in plan.stages),
        "build": plan.project.build or "",
        **_project_values(plan),
        **{
            f"services.{name}": f"{service.use or service.command} on port {service.port}"
            for name, service in plan.services.items()
        },
        **{f"services.{name}": _container_row(plan, name) for name in plan.jobs.services},
        **{f"mcp.{server.name}": _server_row(server) for server in plan.mcp},
        **{
            f"answer.{name}": kind if isinstance(kind, str) else f"one of {_words(kind)}"
            for name, kind in plan.answer.items()
        },
        "outputs": _words(plan.outputs),
        **_after_values(plan),
        **{
            f"proposals.{key}": _words(value) if isinstance(value, tuple) else str(value)
            for key, value in msgspec.to_builtins(plan.proposals).items()
            if value != defaults[key]
        },
        "model": plan.model,
        "fallback": plan.fallback and _words(plan.fallback),
        "escalate": plan.escalate,
        "effort": plan.effort,
        "candidates": plan.candidates if plan.candidates > 1 else None,
        "memory": "true" if plan.memory else "",
        "provider": plan.provider.kind,
        "engine": plan.engine.command or plan.engine.kind,
        **{f"limits.{key}": format_setting(value) for key, value in msgspec.to_builtins(plan.limits).items()},
        "scan": plan.scan,
        "mode": plan.mode,
        "network": plan.sandbox.network,
        "sandbox.hosts": ", ".join(plan.sandbox.hosts),
        "action-mirrors": ", ".join(map(" → ".join, plan.jobs.action_mirrors.items())),
        "deny-tools": plan.deny_tools and _words(plan.deny_tools),
        "ticket-labels": plan.ticket_labels and _words(plan.ticket_labels),
        "protect": f"{len(plan.protect)} globs (see --json)",
    }
    for key, value in values.items():
        if value:
            yield key, str(value), plan.origins.get(key, "") + _overruled_value(plan, request, key)


def _overruled_value(plan: Plan, request: Request, key: str) -> str:
    """Name the value that a ceiling replaced, and say whether someone asked for it or it is a default."""
    if key not in plan.asked:
        return ""
    source = "asked for" if request.is_user_written(request.setting(key)) else "the default is"
    return f" ({source} {format_setting(plan.asked[key])})"


def _server_row(server: McpServer) -> str:
    secret = f" with the secret {server.secret}" if server.secret else ""
    until = f", until {server.allowed_until}" if server.allowed_until else ""
    return f"{_words(server.tools)} from {server.url or server.command}{secret}{until}"


def _container_row(plan: Plan, name: str) -> str:
    ports = [each.port for each in plan.sandbox.container_ports if each.service == name]
    image = f"image {plan.jobs.services[name]['image']}"
    return f"{image} on port {_words(ports)}" if ports else image


def _show(title: str, about: str, rows: list[_Row]) -> None:
    say(f"{click.style(title, bold=True)}  {spaced_line(about)}".rstrip())
    width = min(_WIDEST_VALUE, max((len(value) for _, value, _ in rows), default=0))
    for key, value, origin in rows:
        say(spaced_line(f"  {key:<21}  {value:<{width}}  {origin}").rstrip())
