"""Connects to a remote MCP server over streamable HTTP, through the runner's proxy."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from lockstep_runtime.network.client import async_http_client
from lockstep_runtime.work.tools.mcp_client import Connection, ServerFault, explain, open_connection


class HttpFault(ServerFault):
    """A request failed on its way. The message holds none of the server's own words."""


class Unreachable(HttpFault):
    """The server is down, overloaded or too slow."""


class Unauthorized(HttpFault):
    """The server refused the token, or wants one."""


class SessionLost(HttpFault):
    """The server has forgotten the session, as it does after a restart or a long silence."""


@contextlib.contextmanager
def connect(url: str, token: str | None, seconds: float) -> Iterator[Connection]:
    """Connect and list the server's tools within `seconds`. The session ends when the block does.

    The package follows a redirect only within the server's own origin, so the token goes nowhere else.
    """
    watcher = _Watcher()
    client = async_http_client(
        url,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=None,  # each call has its own time limit, which a server that sends slowly cannot stretch
        event_hooks={"request": [watcher.on_request], "response": [watcher.on_response]},
    )

    @contextlib.asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        async with (
            client,
            streamable_http_client(url, http_client=client, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    with open_connection(transport(), seconds, watcher.explain) as connection:
        yield connection


class _Watcher:
    """Remembers the HTTP status of the latest message, which the package's errors do not tell."""

    def __init__(self) -> None:
        self._status: int | None = None

    async def on_request(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self._status = None

    async def on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def explain(self, cause: BaseException, seconds: float) -> ServerFault:
        """Return the fault that `cause` stands for."""
        status = self._status
        if isinstance(cause, TimeoutError):
            return Unreachable(f"gave no answer in {seconds:.0f} s")
        if isinstance(cause, SessionNotFoundError):
            return SessionLost("forgot the session")
        if status is None or isinstance(cause, ConnectionClosedError):
            return Unreachable(f"could not be reached: {_network_problem(cause)}")
        if status in (401, 403):
            return Unauthorized(f"refused access with status {status}")
        if status in (407, 408, 429) or status >= 500:
            return Unreachable(f"is not available: the answer had status {status}")
        if 300 <= status < 400:
            return HttpFault(f"redirects elsewhere with status {status}; write the final address in `url`")
        if status in (404, 405):
            return HttpFault(f"answered with status {status}; check the path in `url`")
        return explain(cause, seconds)


def _network_problem(error: BaseException) -> str:
    """Say why no answer came. The library's messages are not quoted, because they can quote the server."""
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "its certificate is not trusted here; name your CA bundle in SSL_CERT_FILE"
        if isinstance(cause, httpx2.ProxyError):
            return "the proxy did not connect to it"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
    return "the connection failed"
