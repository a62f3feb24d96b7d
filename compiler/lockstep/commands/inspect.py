"""`lockstep inspect`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from lockstep.commands.common.output import json_option, say, say_json
from lockstep.commands.compile import show_diagnostics, spec_errors
from lockstep.diagnostics.excerpts import as_data
from lockstep.files import Folder, find_root
from lockstep.local import inspection
from lockstep.local.inspection import Inspection
from lockstep.spec.request import format_setting
from lockstep.spec.standalone import as_use
from lockstep_runtime.answers import condition_in_words
from lockstep_runtime.engines import DEFAULT_ENGINE
from lockstep_runtime.plan import Triggers
from lockstep_runtime.triggers import enabled_triggers


@click.command("inspect")
@click.argument("source")
@click.option("--prompts", "with_prompts", is_flag=True, help="Also print the strategy's prompts and skills.")
@json_option
def command(source: str, with_prompts: bool, as_json: bool) -> None:
    """Show what a strategy could do, and what this repository's policy would cut or refuse.

    SOURCE is a built-in's name, a path or URL//path@ref. Nothing is run or written. A refusal exits 1.
    """
    root = find_root(Path.cwd())
    with spec_errors(as_json):
        found = inspection.inspect(as_use(source, root), Folder(root))
    reach = inspection.capabilities(found.plan)
    texts = inspection.prompts(found.plan) if with_prompts else {}
    refused = any(each.severity == "error" for each in found.diagnostics)
    if as_json:
        about = {"source": found.plan.source, "description": found.description}
        say_json(
            {"ok": not refused, **about, "commit": found.commit, "pinned": found.pinned, **reach}
            | {
                "layers": found.layers,
                "cuts": found.cuts,
                "diagnostics": list(map(as_data, found.diagnostics)),
            }
            | ({"prompts": texts} if with_prompts else {})
        )
    else:
        _section(found.plan.source, _about(found))
        for title, lines in _capability_sections(found.plan.on, reach).items():
            _section(title, lines)
        for title, text in texts.items():
            _section(title, [text])
        _section(f"Under {' → '.join(found.layers)}", _verdict(found, refused))
        show_diagnostics(found.diagnostics)
    sys.exit(refused)


def _section(title: str, lines: list[str]) -> None:
    say(click.style(_escape(title), bold=True))
    for first, *others in (line.split("\n") for line in lines if line):
        say("\n  | ".join(map(_escape, [f"  {first}", *others])))
    say()


def _escape(text: str) -> str:
    """Escape whatever a terminal or a runner would hide or obey, since a reviewer needs to see it."""
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text).replace("##[", "## [")
    return visible.replace("::", ": :", 1) if visible.lstrip().startswith("::") else visible


def _about(found: Inspection) -> list[str]:
    moved = found.pinned not in (None, found.commit)
    return [
        found.description,
        f"commit {found.commit}" if found.commit else "",
        f"this repository uses commit {found.pinned}; `lockstep update` moves it" if moved else "",
        f"stages: {' → '.join(f'{stage.name} ({stage.until})' for stage in found.plan.stages)}",
    ]


def _capability_sections(on: Triggers, reach: dict[str, Any]) -> dict[str, list[str]]:
    """Return the lines that describe what a strategy could do, by section. Empty lines are not printed."""
    runs, writes, spends = (reach[key] for key in ("runs", "writes", "spends"))
    limits = {k: f"{v:,.2f}" if k.endswith("usd") else format_setting(v) for k, v in spends["limits"].items()}
    return {
        "Starts when": [
            trigger.starts_when.format(trigger.describe(each))
            for trigger, values in enabled_triggers(on)
            for each in values
        ]
        + [_listing("only for", on.authors), _listing("with the inputs", on.inputs)],
        "Reads": [
            "every file of the repository, and the ticket or pull request with its comments",
            _listing("from the forge", reach["reads"]["context"]),
            "the notes of earlier runs, and why proposals were closed" if reach["reads"]["memory"] else "",
            *(f"the skill {name}: {', '.join(files)}" for name, files in reach["reads"]["skills"].items()),
        ],
        "Runs": [f"in the sandbox, with network {runs['network']}:", *_commands(runs)]
        if runs["network"]
        else ["nothing"],
        **({"Calls": list(map(_remote_server, reach["remote-mcp"]))} if reach["remote-mcp"] else {}),
        "Writes": [
            "only the ledger, since it is in shadow mode" if writes["mode"] == "shadow" else "",
            _listing("outputs", writes["outputs"] or ["none"]),
            *(_listing(f"files in the stage {name}", files) for name, files in writes["files"].items()),
            _listing("in the record, an answer with", reach["answer"]),
            _listing("labels", writes["labels"]),
            _listing("labels on the tickets that it files", writes["ticket-labels"]),
            _listing("permissions", [f"{k}: {v}" for k, v in writes["permissions"]["write"].items()]),
        ],
        **{f"Then runs the job {job['name']}": _after_job(job) for job in reach["after"]},
        "Spends": [
            f"${limits['budget-usd']}, {limits['turns']} turns and {limits['minutes']} minutes a run",
            f"up to {spends['runs-per-approval']} runs for one approval"
            if spends["runs-per-approval"] > 1
            else "",
            f"{spends['candidates']} candidates share that" if spends["candidates"] > 1 else "",
            f"no run starts once the repository has spent ${limits['daily-usd']} in a day",
            _listing("models", spends["models"]),
        ],
        "Tools": [", ".join(reach["tools"]) or "none"],
    }


def _after_job(job: dict[str, Any]) -> list[str]:
    return [
        _listing("when the run's status is", job["when"]),
        _listing("and its proof is", job["proof"]),
        _listing("and in its answer", condition_in_words(job["if-answer"])),
        _listing("secrets", job["secrets"]),
        _listing("permissions", [f"{scope}: {level}" for scope, level in job["permissions"].items()]),
        _listing("variables", [f"{name}={value}" for name, value in job["env"].items()]),
        _listing("on the runner", job["runs-on"]),
        f"outside the sandbox, with the network, in {job['shell']}:\n{job['run']}",
    ]


def _listing(title: str, items: Any) -> str:
    return f"{title}: {items if isinstance(items, str) else ', '.join(map(str, items))}" if items else ""


def _commands(runs: dict[str, Any]) -> Iterator[str]:
    if runs["engine"] != DEFAULT_ENGINE:
        yield f"the engine {runs['engine']}"
    yield _listing("with a proxy for", runs["hosts"])
    if runs["any-command"]:
        yield "any command that the model chooses"
    yield from runs["commands"]
    for server in runs["mcp"]:
        env = "".join(f"{name}={value} " for name, value in server["env"].items())
        yield f"{env}{server['command']} (the MCP server {server['name']}: {', '.join(server['tools'])})"


def _remote_server(server: dict[str, Any]) -> str:
    secret = f" with the secret {server['secret']}" if server["secret"] else ""
    return f"{server['url']}{secret} (the MCP server {server['name']}: {', '.join(server['tools'])})"


def _verdict(found: Inspection, refused: bool) -> list[str]:
    cuts = [
        f"{cut.key}: {format_setting(cut.asked)} → {format_setting(cut.gets)} ({cut.by})"
        for cut in found.cuts
    ]
    if refused:
        return [*cuts, "refused, unless its entry changes this:"]
    return cuts or ["nothing is cut"]
