"""The one function through which every tool call passes, and the rules that it applies."""

import os
from collections.abc import Mapping
from pathlib import Path

from lockstep_runtime.git import GitError
from lockstep_runtime.plan import EDITING_TOOLS, OUTPUT_TOOLS, READING_TOOLS, TOOLS, Stage
from lockstep_runtime.record import Finding
from lockstep_runtime.rules.paths import write_problem
from lockstep_runtime.rules.secrets import MASK
from lockstep_runtime.text.cutting import cut_middle
from lockstep_runtime.work import scanner
from lockstep_runtime.work.model.conversation import Json
from lockstep_runtime.work.prompts import untrusted
from lockstep_runtime.work.run import Run
from lockstep_runtime.work.tools import commands, files, requests
from lockstep_runtime.work.tools.tool import Tool, ToolError, from_function

Toolbox = Mapping[str, Tool]

RESULT_CHARACTERS = 20_000
_TAG_CHARACTERS = 200

_FUNCTIONS = {**files.FUNCTIONS, **commands.FUNCTIONS, **requests.FUNCTIONS}
BUILT_IN: Toolbox = {name: from_function(_FUNCTIONS[name]) for name in TOOLS}


def _offered(run: Run, stage: Stage, toolbox: Toolbox) -> list[str]:
    return [name for name in toolbox if name in stage.tools and name not in run.plan.deny_tools]


def definitions(run: Run, stage: Stage, toolbox: Toolbox) -> list[Json]:
    return [
        {"name": name, "description": toolbox[name].description, "input_schema": toolbox[name].schema}
        for name in _offered(run, stage, toolbox)
    ]


def dispatch(run: Run, stage: Stage, toolbox: Toolbox, call: Json) -> Json:
    name, arguments = call["name"], dict(call["input"])
    action = f"{name} {next(iter(arguments.values()), '')}".strip()
    run.state.actions.append(run.job.secrets.redact(action)[:200])
    run.report(action)
    if name not in _offered(run, stage, toolbox):
        run.state.note(Finding("tool.denied", where=stage.name, text=name[:100]))
        return refusal(call, f"{name[:100]} is not allowed in this stage.")
    try:
        if name in (*READING_TOOLS, *EDITING_TOOLS) and isinstance(arguments.get("path"), str):
            arguments["path"] = _permitted_path(run, stage, name, arguments["path"])
        result = _result(call, screened(run, toolbox[name].call(run, arguments), name))
    except (ToolError, GitError, OSError, ValueError) as error:
        said = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        result = refusal(call, screened(run, said, name))
    if name not in (*READING_TOOLS, *OUTPUT_TOOLS):
        run.state.look(run.workspace.snapshot())
    return result


def _permitted_path(run: Run, stage: Stage, tool: str, path: str) -> str:
    """Where `path` really leads, from the repository's root. The rules judge that, not its spelling."""
    root = run.workspace.root.resolve()
    target = Path(os.path.realpath(root / path))
    if not target.is_relative_to(root):
        problem: str | None = f"{path} is outside the repository"
    elif tool in EDITING_TOOLS:
        problem = write_problem(run.plan, stage.write, target.relative_to(root).as_posix())
    else:
        problem = None
    if problem:
        run.state.note(Finding("tool.path_refused", "info", where=stage.name, text=problem[:200]))
        raise ToolError(f"Refused: {problem}.")
    return target.relative_to(root).as_posix()


def screened(run: Run, text: str, source: str) -> str:
    """Text from the repository or a command, as the model may see it."""
    # Redacted first, so that the cut cannot leave half of a secret unrecognised.
    text = cut_middle(run.job.secrets.redact(text), RESULT_CHARACTERS - _TAG_CHARACTERS)
    # A mask holds its secret's name, which the scanner would take for an attack.
    findings = scanner.scan(MASK.sub("[redacted]", text), f"tool:{source}")
    run.state.note(*findings)
    if findings and run.plan.scan == "block":
        return f"This result is withheld: it matches {', '.join(finding.id for finding in findings)}."
    return untrusted(text, source)


def refusal(call: Json, text: str) -> Json:
    return _result(call, text) | {"is_error": True}


def _result(call: Json, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call["id"], "content": text}
