"""A blocking client for one MCP server. Only this module and `mcp_http` need the `mcp` package."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import anyio
import msgspec
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client import Transport

# The package logs what a server sent, word for word, and that must not reach the job's log.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)

Listing = dict[str, types.Tool]


class ServerFault(Exception):
    """An MCP server failed. The message is worded to follow the server's name in a sentence."""


class ServerGone(ServerFault):
    """The server's process has exited, so its stderr is the best explanation."""


# Takes an exception from the `mcp` package, and the time limit that applied.
Explain = Callable[[BaseException, float], ServerFault]


@dataclass(frozen=True)
class Connection:
    """A running MCP server and the tools that it lists."""

    tools: Listing
    _client: Client
    _portal: BlockingPortal
    _explain: Explain

    def call(self, tool: str, arguments: dict[str, Any], seconds: float) -> tuple[str, bool]:
        """Call a tool. Return its result as text, and whether the server reports it as an error."""

        async def ask() -> types.CallToolResult:
            with anyio.fail_after(seconds):
                return await self._client.call_tool(tool, arguments)

        with _faults(seconds, self._explain):
            result = self._portal.call(ask)
        parts = [_text(block) for block in result.content]
        if not parts and result.structured_content is not None:
            parts = [msgspec.json.encode(result.structured_content).decode()]
        return "\n".join(parts), result.is_error


def connect(argv: list[str], stderr: TextIO, seconds: float) -> contextlib.AbstractContextManager[Connection]:
    """Start a server and list its tools within `seconds`. The server stops when the block ends."""
    process = stdio_client(StdioServerParameters(command=argv[0], args=argv[1:], cwd="/"), stderr)
    return open_connection(process, seconds, explain)


@contextlib.contextmanager
def open_connection(transport: Transport, seconds: float, explain: Explain) -> Iterator[Connection]:
    """Greet the server behind `transport`, and list its tools within `seconds`."""

    async def hold(*, task_status: TaskStatus[tuple[Listing, Client]]) -> None:
        with anyio.fail_after(seconds) as starting:
            # Checking a result would run the server's own patterns here, outside the sandbox.
            async with Client(transport, validate_tool_results=False) as client:
                tools = await _listing(client)
                starting.deadline = math.inf
                task_status.started((tools, client))
                await anyio.sleep_forever()

    with start_blocking_portal() as portal:
        with _faults(seconds, explain):
            _, (tools, client) = portal.start_task(hold)
        try:
            yield Connection(tools, client, portal, explain)
        finally:
            portal.call(portal.stop, True)


async def _listing(client: Client) -> Listing:
    tools: Listing = {}
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"[a link to {block.uri}]"
        case _:
            return f"[{block.type} left out: only text is passed on]"


@contextlib.contextmanager
def _faults(seconds: float, explain: Explain) -> Iterator[None]:
    """Convert any exception from the MCP client into one of this module's errors."""
    try:
        yield
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        raise explain(cause, seconds) from error


def explain(cause: BaseException, seconds: float) -> ServerFault:
    """Return the fault that an exception from the MCP client stands for."""
    if isinstance(cause, TimeoutError):
        return ServerFault(f"gave no answer in {seconds:.0f} s")
    if isinstance(cause, MCPError) and cause.code == types.CONNECTION_CLOSED:
        return ServerGone("has exited")
    message = cause.message if isinstance(cause, MCPError) else str(cause) or type(cause).__name__
    return ServerFault(f"failed: {message}")
