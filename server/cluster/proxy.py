"""Which proxy, if any, the calls to a kubeconfig's cluster go through."""

from __future__ import annotations

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from server.cluster.kubeconfig import Cluster, ConfigError


def proxy_for(cluster: Cluster) -> str | None:
    """Its `proxy-url` or else, as in kubectl, the environment's."""
    server = urlsplit(cluster.server)
    source, proxy = "proxy-url", cluster.proxy_url
    if not proxy and not _is_exempt(server):
        source = f"{server.scheme.upper()}_PROXY"
        proxy = _variable(source)
    if not proxy:
        return None
    scheme, _, address = proxy.rpartition("://")
    if scheme not in ("", "http", "https"):
        kind = "a SOCKS proxy" if scheme.startswith("socks") else f"a {scheme}:// address"
        raise ConfigError(f"{source} is {kind}, and only http:// and https:// proxies are supported")
    return f"{scheme or 'http'}://{address}"


def _is_exempt(server: SplitResult) -> bool:
    """Loopback always is. NO_PROXY may hold domains, addresses and ranges such as 10.0.0.0/8."""
    host, exempt = server.hostname or "", _variable("NO_PROXY")
    for entry in ("127.0.0.0/8", "::1", *exempt.split(",")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return host == "localhost" or bool(
        proxy_bypass_environment(server.netloc, {"no": exempt.replace("*.", ".")})
    )


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")
