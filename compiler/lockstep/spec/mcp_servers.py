"""Resolve an entry's MCP servers, and check them against policy.

A policy may have been written before servers could be remote, so its rules on the network bind them too.
"""

import ipaddress
from urllib.parse import urlsplit

from lockstep.diagnostics import quoted
from lockstep.spec import deny_keys, engines
from lockstep.spec.outputs import STRANGERS, USE_A_LABEL
from lockstep.spec.request import Request
from lockstep.spec.yaml_reader import Node
from lockstep_runtime.plan import McpServer, Triggers
from lockstep_runtime.triggers import open_to_strangers

_DEFAULT_PORTS = {"http": 80, "https": 443}


def servers_of(request: Request, on: Triggers) -> tuple[McpServer, ...]:
    """Return the entry's MCP servers, and report those that its triggers or its policy rule out."""
    servers = []
    named = request.node.get("mcp")
    for name, node in sorted(named.value.items()) if named else ():
        if open_to_strangers(on):
            request.error(
                node, f"{STRANGERS} cannot have an MCP server", USE_A_LABEL, code="unsafe-for-strangers"
            )
        _check_tools(request, name, node)
        if url := node.get("url"):
            _check_remote(request, name, node, url)
        servers.append(
            McpServer(
                name,
                command=node.of("command", ""),
                tools=tuple(dict.fromkeys(node.of("tools", ()))),
                env=node.of("env", {}),
                url=node.of("url"),
                secret=node.of("secret"),
                allowed_until=_last_allowed_day(request) if url else None,
            )
        )
    return tuple(servers)


def _check_tools(request: Request, name: str, server: Node) -> None:
    for tool in server.each("tools"):
        request.check_allowed("allow-mcp", "MCP tool", tool, f"{name}__{tool.value}")
        if len(f"{name}__{tool.value}") > 64:
            request.error(
                tool,
                "SERVER__TOOL is longer than 64 characters",
                "shorten the server's name",
                code="value-too-long",
            )


def _check_remote(request: Request, name: str, server: Node, url: Node) -> None:
    try:
        address = urlsplit(url.value)
        host, port = address.hostname, address.port or _DEFAULT_PORTS[address.scheme]
    except ValueError:
        host = None
    if not host:
        cause = f"{quoted(url.value)} has no valid host and port"
        request.error(url, cause, "write https://HOST/PATH or https://HOST:PORT/PATH", code="invalid-value")
        return
    if _is_from_another_repository(request, url):
        request.error(
            url,
            "a strategy from another repository cannot choose where this one's text and secrets are sent",
            f"if you trust this server, repeat it under `mcp.{name}` in the entry `{request.name}`",
            code="mcp-server-not-approved",
        )
    _check_host(request, url, (host, f"{host}:{port}"))
    if (secret := server.of("secret")) and address.scheme == "http" and not _is_loopback(host):
        cause = f"http:// would send {secret} over the network unencrypted"
        request.error(url, cause, "write https://", code="mcp-url-unencrypted")


def _is_from_another_repository(request: Request, url: Node) -> bool:
    """Whether `url` is in a strategy from a git source other than the source of the policy that uses it."""
    address = request.strategy.address if request.strategy else None
    if address is None or not address.url or url.place.file != str(address):
        return False
    use = request.entry.get("use")
    users = (layer.address for layer in request.layers if use and use.place.file == str(layer.address))
    return all(user.url != address.url for user in users)


def _check_host(request: Request, url: Node, spellings: tuple[str, str]) -> None:
    """Report a host that the sandbox could not be given either. `spellings` are HOST and HOST:PORT."""
    request.check_allowed("allow-hosts", "host", url, *spellings)
    fix = f"list {spellings[0]} under `allow-hosts` there"
    if restricting := engines.layers_without_hosts(request.layers):
        cause = f"{', '.join(restricting)} turns off the network, and allows no host for a remote MCP server"
        request.error(url, cause, fix, code="not-allowed-by-policy")
        return
    for layer in request.layers:
        if "sandbox" not in layer.node.of("deny-keys", ()) or "allow-hosts" in layer.rules:
            continue
        trusted = deny_keys.files_of(layer, request.layers)
        if url.place.file not in deny_keys.with_own_strategy(request, trusted):
            cause = f"{layer.name} denies `sandbox`, so only it may give the model a host to reach"
            request.error(url, cause, fix, code="not-allowed-by-policy")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _last_allowed_day(request: Request) -> str | None:
    """Return the last day of the policy exception that gives this entry the network, if it needs one."""
    days = sorted({each.of("until", "") for layer in request.layers for each in layer.exceptions})
    for day in days:
        if engines.layers_without_hosts(layer.after(day) for layer in request.layers):
            return str(day)
    return None
