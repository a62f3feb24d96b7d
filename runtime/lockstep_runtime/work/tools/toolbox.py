"""Dispatches every tool call, and enforces which tools and paths a stage may use."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lockstep_runtime import outputs
from lockstep_runtime.git.repository import GitError
from lockstep_runtime.handoff import File
from lockstep_runtime.model.conversation import Json
from lockstep_runtime.outputs.interfaces import BadRequest
from lockstep_runtime.plan import COMMAND_TOOLS, EDITING_TOOLS, READING_TOOLS, Plan, Stage
from lockstep_runtime.record import Finding
from lockstep_runtime.rules.paths import write_problem
from lockstep_runtime.work.state import Announce, State
from lockstep_runtime.work.text_screen import Screen
from lockstep_runtime.work.tools.files import SCRATCH, read_file
from lockstep_runtime.work.tools.tool import Tool, ToolError
from lockstep_runtime.workspace.checkout import Workspace

WORKSPACE_TOOLS = ("read_file", "list_files", "search", *EDITING_TOOLS, "restore_file", *COMMAND_TOOLS)
RECALLED_CHARACTERS = 40_000


@dataclass(frozen=True)
class Toolbox:
    """The run's tools, with the checks, screening and logging that apply to every call."""

    tools: Mapping[str, Tool]
    plan: Plan
    workspace: Workspace
    state: State
    screen: Screen
    announce: Announce
    checkpoint: Callable[[], None]

    def definitions(self, stage: Stage) -> list[Json]:
        """Return the name, description and input schema of each tool that the stage is offered."""
        return [
            {
                "name": name,
                "description": self.tools[name].description,
                "input_schema": self.tools[name].schema,
            }
            for name in self._offered(stage)
        ]

    def dispatch(self, stage: Stage, name: str, given: object) -> tuple[str, bool]:
        """Run and log a tool call. Return the screened result, and whether it is an error."""
        result = "The run ended here.", False
        try:
            result = self._dispatch(stage, name, given)
        finally:
            self.screen.log(name, _format_input(given), *result)
        return result

    def recall(self, stage: Stage) -> str:
        """Return the current text of the lines that `read_file` has shown, preferring the latest reads."""
        room = min(
            RECALLED_CHARACTERS, self.state.models.available[self.state.models.current].context_tokens // 2
        )
        parts: list[str] = []
        if "read_file" not in self._offered(stage):
            return ""
        for path, start, end in dict.fromkeys(reversed(self.state.history.reads)):
            with suppress(ToolError, OSError):
                text = f"{path}:\n{read_file(self.workspace, path, start, end)}"
                if len(text) <= room:
                    parts.insert(0, self.screen.result(text, "read_file"))
                    room -= len(text)
        return "\n\n".join(["What has been read so far, as it is now:", *parts]) if parts else ""

    def _main_argument(self, name: str, arguments: Json) -> object:
        """Return the argument that the tool's schema lists first. A call may give them in any order."""
        listed = self.tools[name].schema.get("properties") if name in self.tools else None
        keys = [*(listed if isinstance(listed, dict) else ()), *arguments]
        return next((arguments[key] for key in keys if key in arguments), "")

    def _dispatch(self, stage: Stage, name: str, given: object) -> tuple[str, bool]:
        if not isinstance(given, dict):
            return "The input must be a JSON object, with the tool's arguments as its keys.", True
        arguments = dict(given)
        action = f"{name} {self._main_argument(name, arguments)}".strip()
        self.state.history.record_action(self.screen.secrets.redact(action)[:200])
        self.announce(action)
        if name not in self._offered(stage):
            self.state.findings.note(Finding("tool.denied", where=stage.name, text=name[:100]))
            return f"{name[:100]} is not allowed in this stage.", True
        if name not in (*READING_TOOLS, *EDITING_TOOLS, *outputs.by_tool()):
            self.checkpoint()  # the tool may be slow, and the job may be killed meanwhile
        # Note the possible change before the call, because a signal may interrupt it. Test runs leave the
        # files as they were.
        if name not in (*READING_TOOLS, *outputs.by_tool(), "run_tests"):
            self.state.trees.defer_snapshot(self.workspace.snapshot)
        try:
            if name in (*READING_TOOLS, *EDITING_TOOLS) and isinstance(arguments.get("path"), str):
                arguments["path"] = self._permitted_path(stage, name, arguments["path"])
            result = self.screen.result(self.tools[name].call(arguments), name), False
            if name == "read_file":
                start, end = (int(arguments.get(key) or 0) for key in ("start_line", "end_line"))
                self.state.history.record_read(arguments["path"], start, end or None)
        except (ToolError, BadRequest, GitError, OSError, ValueError) as error:
            message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            result = self.screen.result(message, name), True
        return result

    def _offered(self, stage: Stage) -> list[str]:
        """Return the names of the tools that the stage may call."""
        in_order = dict.fromkeys([*outputs.all_tools(), *self.tools])
        # An external engine has its own workspace tools, and would keep working while ours ran the suite in
        # the same workspace.
        replaced = WORKSPACE_TOOLS if self.plan.engine.is_external else ()
        return [
            name
            for name in in_order
            if name in stage.tools and name not in (*self.plan.deny_tools, *replaced)
        ]

    def _permitted_path(self, stage: Stage, tool: str, path: str) -> str:
        """Resolve `path` relative to the repository's root, or raise ToolError if the tool may not use it.

        The rules apply to where the path really leads, not to how it is spelt.
        """
        scratch = self.workspace.scratch / "tmp"
        if self.workspace.sandbox_name and tool not in ("list_files", "search"):
            normalized = Path(
                os.path.normpath(scratch / path.removeprefix(SCRATCH) if path.startswith(SCRATCH) else path)
            )
            if scratch in normalized.parents:  # the tools follow no link there
                return f"{SCRATCH}{normalized.relative_to(scratch)}"
        root = self.workspace.root.resolve()
        target = Path(os.path.realpath(root / path))
        if not target.is_relative_to(root) or f"{target.relative_to(root)}/".startswith(SCRATCH):
            problem: str | None = f"{path} is outside the repository"
        elif tool in EDITING_TOOLS:
            file = File(target.relative_to(root).as_posix(), None if tool == "delete_file" else "100644")
            refusal = write_problem(self.plan, stage.write, file.path)
            problem = str(refusal) if refusal else next(iter(self.workspace.problems((file,))), None)
        else:
            problem = None
        if problem:
            self.state.findings.note(
                Finding("tool.path_refused", "info", where=stage.name, text=problem[:200])
            )
            raise ToolError(f"Refused: {problem}.")
        return target.relative_to(root).as_posix()


def _format_input(given: object) -> str:
    """Format a tool's input for the log. JSON is avoided, since its escapes would defeat redaction."""
    if isinstance(given, dict):
        return "\n".join(f"{key}: {value}" for key, value in given.items())
    return str(given)
