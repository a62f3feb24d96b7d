"""Tools that MCP servers in the sandbox provide. All of a server's output is untrusted."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from lockstep_runtime.deadline import Deadline
from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import McpServer
from lockstep_runtime.proof.prover import Prover
from lockstep_runtime.text.truncate import cut_middle
from lockstep_runtime.work.text_screen import Screen
from lockstep_runtime.work.tools.tool import Tool, ToolError
from lockstep_runtime.workspace.checkout import Workspace

if TYPE_CHECKING:
    from lockstep_runtime.work.tools.mcp_client import Connection

START_SECONDS = 60
CALL_SECONDS = 300
DESCRIPTION_CHARACTERS = 2_000
SCHEMA_BYTES = 20_000
QUOTED_CHARACTERS = 600
_STDERR_TAIL_BYTES = 64 * 1024


@contextlib.contextmanager
def start_mcp_server(
    server: McpServer, workspace: Workspace, deadline: Deadline, prover: Prover, screen: Screen
) -> Iterator[dict[str, Tool]]:
    """Start an MCP server, and yield the tools that the plan names, keyed as SERVER__TOOL.

    The server's other tools cannot be called.
    """
    require_package()
    with tempfile.TemporaryFile("a+") as stderr:
        process = _ServerProcess(server, workspace, deadline, screen, stderr)
        workspace.before_proof_runs.append(process.stop)
        try:
            connection = process.start()

            def call(name: str, given: dict[str, Any]) -> str:
                return process.call(name, given, prover.spare_seconds(CALL_SECONDS))

            yield {
                f"{server.name}__{name}": Tool(
                    *definition(screen, server, connection, name), partial(call, name)
                )
                for name in server.tools
            }
        finally:
            process.stop()


def require_package() -> None:
    """Raise `Refused` if the `mcp` package is not installed."""
    if find_spec("mcp") is None:
        raise Refused(
            "the plan has an MCP server, but the package mcp is not installed", code="package-missing"
        )


@dataclass
class _ServerProcess:
    """An MCP server that is stopped before every proof run, and started again by the next call.

    The model can give a server work to do later, which could otherwise change the files under test.
    """

    server: McpServer
    workspace: Workspace
    deadline: Deadline
    screen: Screen
    stderr: TextIO
    _connection: "Connection | None" = None
    _cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def start(self) -> "Connection":
        """Start the server and return the connection to it. Raise `Refused` if it does not start."""
        from lockstep_runtime.work.tools.mcp_client import ServerFault, connect

        argv = self.workspace.argv(self.server.command, self.server.env)
        try:
            with self.workspace.ignoring_writes():  # its logs and indexes are not the model's work
                seconds = min(START_SECONDS, self.deadline.left())
                self._connection = self._cleanup.enter_context(connect(argv, self.stderr, seconds))
        except ServerFault as fault:
            self.deadline.left()  # if the run's own time is up, that is the cause
            why = _quoted(self.screen, f"{fault}{_stderr_tail(self.stderr)}")
            message = f"the MCP server {self.server.name} did not start: it {why}"
            raise Refused(message, code="mcp-server-failed") from fault
        return self._connection

    def stop(self) -> None:
        """Stop the server and everything that it started, if it is running."""
        if self._connection:
            self._connection = None
            with self.workspace.ignoring_writes():
                self._cleanup.close()

    def call(self, name: str, given: dict[str, Any], seconds: float) -> str:
        """Call one of the server's tools and return its result. Raise `ToolError` if that fails."""
        from lockstep_runtime.work.tools.mcp_client import ServerFault, ServerGone

        try:
            text, is_error = (self._connection or self.start()).call(name, given, seconds)
        except Refused as refusal:  # it started once, so the run can go on without it
            raise ToolError(str(refusal)) from refusal
        except ServerFault as fault:
            stderr_tail = _stderr_tail(self.stderr) if isinstance(fault, ServerGone) else ""
            why = _quoted(self.screen, f"{fault}{stderr_tail}")
            raise ToolError(f"The server {self.server.name} {why}") from fault
        if is_error:
            raise ToolError(text)
        return text


def definition(screen: Screen, server: McpServer, connection: "Connection", name: str) -> tuple[str, Any]:
    """Return a tool's description and input schema, or raise Refused if they are unsafe or invalid.

    They are checked because the server writes them, and the model reads them in every request.
    """
    tool = connection.tools.get(name)
    if tool is None:
        has = _quoted(screen, ", ".join(sorted(connection.tools))) or "none"
        raise Refused(
            f"the MCP server {server.name} has no tool {name}; it has {has}", code="mcp-tool-missing"
        )
    full_name = f"{server.name}__{name}"
    if tool.input_schema.get("type") != "object":
        raise Refused(
            f"the MCP tool {full_name} has an input schema whose type is not `object`",
            code="mcp-schema-invalid",
        )
    encoded = msgspec.json.encode(tool.input_schema)
    if len(encoded) > SCHEMA_BYTES:
        raise Refused(
            f"the MCP tool {full_name} has an input schema of over {SCHEMA_BYTES:,} bytes",
            code="mcp-schema-invalid",
        )
    if secret := screen.secrets.found_in(encoded):
        raise Refused(
            f"the MCP tool {full_name} has the value of {secret} in its input schema",
            code="mcp-schema-invalid",
        )
    description = cut_middle(screen.secrets.redact(tool.description or name), DESCRIPTION_CHARACTERS)

    if findings := screen.blocking(
        "\n".join([description, *_strings(tool.input_schema)]), f"mcp:{full_name}"
    ):
        matched = ", ".join(finding.id for finding in findings)
        raise Refused(
            f"policy sets `scan: block`, and the scanner matched {matched} in the tool {full_name}",
            code="scanner-matched",
        )
    return description, tool.input_schema


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _strings(part)


def _stderr_tail(stderr: TextIO) -> str:
    """Return the end of the server's stderr as a clause for an error message, or an empty string."""
    start = max(os.fstat(stderr.fileno()).st_size - _STDERR_TAIL_BYTES, 0)
    tail = os.pread(stderr.fileno(), _STDERR_TAIL_BYTES, start).decode(errors="replace")
    whole_lines = (tail.partition("\n")[2] if start else tail).strip()  # half a secret would not be masked
    return f"; its stderr ends: {whole_lines}" if whole_lines else ""


def _quoted(screen: Screen, text: str) -> str:
    """Redact and shorten a server's text, and put it on one line."""
    return " ".join(cut_middle(screen.secrets.redact(text), QUOTED_CHARACTERS).split())
