"""The HTTP client behind every request that lockstep makes: to forges, to providers and to sign in."""

import socket
import ssl
import threading
import urllib.request
from pathlib import Path
from typing import Any

import httpx2
import socksio

from lockstep_runtime.network.proxies import Proxy, ProxySettings

# A model may be silent for minutes, and a firewall drops a connection that looks idle for that long.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, option), 60)
    for option in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
    if hasattr(socket, option)
]


def process_settings() -> ProxySettings:
    """Return this process's proxy variables or, where macOS has none, the system's settings."""
    return ProxySettings(urllib.request.getproxies())


def proxy_for_url(url: str) -> Proxy | None:
    """Return the proxy that this process uses for `url`. Raises BadInput if its address is unusable."""
    try:
        server = httpx2.URL(url)
    except httpx2.InvalidURL:
        return None  # Whoever sends the request reports a bad address in its own words.
    return process_settings().proxy_for(server.scheme, server.host, server.port)


def http_client(url: str | None = None, *, ca_bundle: str | None = None, **options: Any) -> httpx2.Client:
    """Return a client that obeys the proxy variables. `options` are those of `httpx2.Client`.

    Give `url` where the server is known. A proxy address that cannot be used for it then raises BadInput
    here, and not inside an SDK, which would take it for an outage and try again.
    """
    if url:
        proxy_for_url(url)
    return httpx2.Client(transport=ProxyTransport(process_settings(), ca_bundle), **options)


def async_http_client(url: str, **options: Any) -> httpx2.AsyncClient:
    """Return an asynchronous client for the one server at `url`, through the proxy that serves it."""
    transport = httpx2.AsyncHTTPTransport(
        proxy=_library_proxy(proxy_for_url(url)), socket_options=_KEEP_ALIVE
    )
    return httpx2.AsyncClient(transport=transport, **options)


def sdk_http_client(url: str | None) -> httpx2.Client:
    """Return the client to give a model's SDK as its `http_client`. The SDK sets the timeouts."""
    return http_client(url, follow_redirects=True)


class ProxyTransport(httpx2.BaseTransport):
    """Sends each request through the proxy that the settings give for it, or directly.

    The SDKs each read the proxy variables in their own way, and fail on values that other tools accept,
    even where that proxy would never be used.
    """

    def __init__(self, settings: ProxySettings, ca_bundle: str | None = None) -> None:
        self._settings = settings
        self._trust = _tls_context(ca_bundle) if ca_bundle else True
        self._transports: dict[Proxy | None, httpx2.HTTPTransport] = {}
        self._lock = threading.Lock()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = self._settings.proxy_for(request.url.scheme, request.url.host, request.url.port)
        try:
            return self._transport(proxy).handle_request(request)
        except socksio.SOCKSError as error:
            raise httpx2.ProxyError(f"the SOCKS proxy gave no valid answer: {error}") from error

    def close(self) -> None:
        with self._lock:
            for transport in self._transports.values():
                transport.close()

    def _transport(self, proxy: Proxy | None) -> httpx2.HTTPTransport:
        with self._lock:
            if proxy not in self._transports:
                self._transports[proxy] = httpx2.HTTPTransport(
                    proxy=_library_proxy(proxy),
                    verify=self._trust,
                    limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
                    socket_options=_KEEP_ALIVE,
                )
            return self._transports[proxy]


def _library_proxy(proxy: Proxy | None) -> httpx2.Proxy | None:
    return httpx2.Proxy(proxy.url, auth=proxy.login) if proxy else None


def _tls_context(ca_bundle: str) -> ssl.SSLContext:
    """Return a TLS context that trusts the certificates in the file or folder `ca_bundle`."""
    if Path(ca_bundle).is_dir():
        return ssl.create_default_context(capath=ca_bundle)
    return ssl.create_default_context(cafile=ca_bundle)
