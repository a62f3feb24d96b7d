"""Tries each remote MCP server from this machine. It lists the server's tools, and calls none."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from lockstep import error_catalogue
from lockstep.diagnostics import listed
from lockstep.doctor.findings import Diagnosis, LocalRepo
from lockstep_runtime.errors import Refused
from lockstep_runtime.plan import McpServer
from lockstep_runtime.rules.secrets import Secrets
from lockstep_runtime.work.tools import remote_servers as remote


def remote_servers(checkout: LocalRepo) -> Iterator[Diagnosis]:
    """Check that each remote server answers, accepts this shell's token and has the spec's tools."""
    tried: list[McpServer] = []
    for server in (server for plan in checkout.plans for server in plan.remote_servers):
        if server not in tried:
            tried.append(server)
            yield _try(server, checkout)


def _try(server: McpServer, checkout: LocalRepo) -> Diagnosis:
    secrets = Secrets.in_environment(checkout.env)
    try:
        remote.check_still_allowed(server, datetime.now(UTC).date())
        if server.secret and not checkout.env.get(server.secret, "").strip():
            return Diagnosis(
                "unknown",
                f"the MCP server {server.name} was not tried",
                f"export {server.secret} here, or use --smoke, which tries the secret that the forge holds",
                code="mcp-secret-missing",
            )
        with closing(remote.RemoteServer(server, remote.token_of(server, checkout.env, secrets))) as client:
            offered = client.connect(remote.START_SECONDS).tools
    except Refused as refusal:
        fix = error_catalogue.look_up(refusal.code).fix
        return Diagnosis("problem", secrets.redact(str(refusal)), fix, code=refusal.code)
    if missing := [name for name in server.tools if name not in offered]:
        return Diagnosis(
            "problem",
            f"the MCP server {server.name} has no tool {listed(missing)}",
            "correct its `tools`",
            secrets.redact(f"it has: {', '.join(sorted(offered)) or 'none'}"),
            code="mcp-tool-missing",
        )
    return Diagnosis("ok", f"the MCP server {server.name} answers, and has {listed(server.tools)}")
