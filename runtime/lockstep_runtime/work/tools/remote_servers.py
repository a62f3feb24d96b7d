"""Tools that remote MCP servers provide. The runtime calls the server, so its token stays out of the sandbox.

A server may hold what the repository's readers must not see, so none of its words go in a record or a step.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from lockstep_runtime.deadline import Deadline
from lockstep_runtime.errors import BadInput, Refused
from lockstep_runtime.plan import McpServer
from lockstep_runtime.record import Finding
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work.text_screen import Screen
from lockstep_runtime.work.tools import servers
from lockstep_runtime.work.tools.tool import Tool, ToolError

if TYPE_CHECKING:
    from lockstep_runtime.work.tools.mcp_client import Connection, Listing

START_SECONDS = 30


@contextlib.contextmanager
def open_remote_server(
    server: McpServer,
    env: Mapping[str, str],
    deadline: Deadline,
    screen: Screen,
    spare_seconds: Callable[[float], float],
    *,
    only_reads: bool,
) -> Iterator[dict[str, Tool]]:
    """Connect to a server, and yield the tools that the plan names, keyed as SERVER__TOOL.

    `spare_seconds` shortens a call's time limit to what the run can spare. With `only_reads`, a tool is
    called only if the server marks it as read-only.
    """
    with contextlib.closing(RemoteServer(server, token_of(server, env, screen.secrets))) as remote:
        try:
            connection = remote.connect(min(START_SECONDS, deadline.left()))
        except Refused:
            deadline.left()  # if the run's own time is up, that is the cause
            raise

        def call(name: str, given: dict[str, Any]) -> str:
            full_name = f"{server.name}__{name}"
            if only_reads and not _is_read_only(connection.tools, name):
                screen.state.findings.note(Finding("mcp.not_called_in_shadow", "info", where=full_name))
                raise ToolError("This run is in shadow mode, so a tool that may write is not called.")
            screen.keep_private(full_name)
            try:
                return remote.call(name, given, spare_seconds(servers.CALL_SECONDS))
            except Refused as refusal:  # it answered at the start, so the run can go on without it
                screen.state.findings.note(Finding("mcp.call_failed", where=full_name, text=str(refusal)))
                raise ToolError(str(refusal)) from refusal

        yield {
            f"{server.name}__{name}": Tool(
                *servers.definition(screen, server, connection, name), partial(call, name)
            )
            for name in server.tools
        }


def stand_ins(server: McpServer) -> dict[str, Tool]:
    """Return tools with the names of the server's tools, for a replay, which must reach no real system."""
    tool = Tool("A remote tool.", {"type": "object"}, lambda given: "A replay calls no remote server.")
    return {f"{server.name}__{name}": tool for name in server.tools}


def check_still_allowed(server: McpServer, today: date) -> None:
    """Raise `Refused` if the policy exception that let the plan reach the server has expired."""
    if server.allowed_until and server.allowed_until < today.isoformat():
        raise Refused(
            f"the policy exception that allowed the MCP server {server.name} ended on {server.allowed_until}",
            code="mcp-exception-expired",
        )


def token_of(server: McpServer, env: Mapping[str, str], secrets: Secrets) -> str | None:
    """Return the server's token and register it as a secret. Raise `Refused` if it is missing or unusable."""
    if server.secret is None:
        return None
    # People often copy the whole value of the header.
    token = re.sub(r"(?i)^bearer\s+", "", env.get(server.secret, "").strip())
    if not token:
        raise Refused(
            f"the MCP server {server.name} needs {server.secret}, which has no value here. "
            "Add it to the repository's secrets; on a laptop, export it",
            code="mcp-secret-missing",
        )
    # A server may quote the token in an address or in JSON.
    for spelling in (token, quote(token, safe=""), quote(token), token.replace("/", "\\/")):
        secrets.add(server.secret, spelling)
    if not re.fullmatch(r"[!-~]+", token):
        raise Refused(
            f"{server.secret} holds a space or a character that no token has; copy it again",
            code="mcp-secret-refused",
        )
    return token


@dataclass
class RemoteServer:
    """The connection to one remote server. After a failure, the next call connects again."""

    server: McpServer
    token: str | None = field(repr=False)
    _connection: "Connection | None" = None
    _cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def connect(self, seconds: float) -> "Connection":
        """Connect and list the server's tools within `seconds`. Raise `Refused` if that fails."""
        servers.require_package()
        from lockstep_runtime.work.tools.mcp_client import ServerFault
        from lockstep_runtime.work.tools.mcp_http import connect

        assert self.server.url
        try:
            self._connection = self._cleanup.enter_context(connect(self.server.url, self.token, seconds))
        except BadInput as error:
            raise Refused(str(error), code=error.code) from error
        except ServerFault as fault:
            raise self._refusal(fault) from fault
        return self._connection

    def close(self) -> None:
        self._connection = None
        self._cleanup.close()

    def call(self, name: str, given: dict[str, Any], seconds: float) -> str:
        """Call a tool and return its result.

        Raise `ToolError` if the server answers with an error, and `Refused` if it gives no usable answer.
        """
        from lockstep_runtime.work.tools.mcp_client import ServerFault
        from lockstep_runtime.work.tools.mcp_http import HttpFault, SessionLost

        def attempt() -> tuple[str, bool]:
            connection = self._connection or self.connect(min(START_SECONDS, seconds))
            return connection.call(name, given, seconds)

        try:
            try:
                text, is_error = attempt()
            except SessionLost:
                # The server did not run the call, so this is the one failure that is safe to repeat.
                self.close()
                text, is_error = attempt()
        except HttpFault as fault:
            self.close()
            raise self._refusal(fault) from fault
        except ServerFault as fault:
            text, is_error = f"The server {self.server.name} {fault}", True
        if self.token:  # the run's own masking skips a token that is short or is a plain word
            text = text.replace(self.token, f"[redacted:{self.server.secret}]")
        if is_error:
            raise ToolError(text)
        return text

    def _refusal(self, fault: Exception) -> Refused:
        from lockstep_runtime.work.tools.mcp_http import HttpFault, Unauthorized, Unreachable

        subject = f"the MCP server {self.server.name} at {self.server.url}"
        if isinstance(fault, Unauthorized):
            advice = f"check {self.server.secret}" if self.server.secret else "give it a `secret`"
            return Refused(f"{subject} {fault}; {advice}", code="mcp-secret-refused")
        if isinstance(fault, Unreachable):
            return Refused(f"{subject} {fault}", code="mcp-server-unreachable")
        why = fault if isinstance(fault, HttpFault) else "did not answer as an MCP server does"
        return Refused(f"{subject} {why}", code="mcp-server-failed")


def _is_read_only(tools: "Listing", name: str) -> bool:
    annotations = tools[name].annotations
    return bool(annotations and annotations.read_only_hint)
