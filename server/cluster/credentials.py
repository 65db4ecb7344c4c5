"""Where the API server is and how to prove who we are, read again as tokens and certificates rotate."""

from __future__ import annotations

import asyncio
import logging
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from server.cluster.exec_plugin import Proof, run_plugin
from server.cluster.gcp import gcp_token
from server.cluster.identity import headers_for, static_token, tls_context
from server.cluster.kubeconfig import Cluster, ConfigError, Context, User, read_context, read_pem
from server.cluster.oidc import OidcTokens
from server.cluster.proxy import proxy_for

log = logging.getLogger(__name__)

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60.0
"""How long credentials that name no expiry are used before their source is read again."""
_RETRY_SECONDS = 5.0
_PLUGIN_SECONDS = 60.0
"""How long an exec plugin, or an OIDC issuer, may take."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None


class Credentials:
    """From a kubeconfig or, given None, from the pod's service account.

    The first context and server are kept: `kubectl config use-context` must not move us to another cluster.
    """

    def __init__(self, kubeconfig: Path | None, context: str = "") -> None:
        self._kubeconfig = kubeconfig
        self.context = context
        self.namespace = ""
        """The context's, once it has been read."""
        self._endpoint: Endpoint | None = None
        self._good_until = 0.0
        self._oidc = OidcTokens()
        self._lock = asyncio.Lock()

    async def current(self) -> Endpoint:
        """Only the first call can raise `ConfigError`: later, the last good credentials are worth a try."""
        async with self._lock:
            if self._endpoint is None or time.monotonic() >= self._good_until:
                try:
                    self._endpoint, lifetime = await asyncio.wait_for(self._load(), _PLUGIN_SECONDS)
                except Exception as error:  # A file of the wrong shape can raise anything.
                    source = (
                        f"the kubeconfig {self._kubeconfig}" if self._kubeconfig else "in-cluster credentials"
                    )
                    problem = f"cannot use {source}: {_explain(error)}"
                    if self._endpoint is None:
                        raise ConfigError(problem) from None
                    log.warning("keeping the old credentials: %s", problem)
                    lifetime = _RETRY_SECONDS
                self._good_until = time.monotonic() + lifetime
            return self._endpoint

    def reject(self, endpoint: Endpoint) -> None:
        """The server answered 401 to these."""
        if endpoint is self._endpoint:
            self._good_until = 0.0

    async def _load(self) -> tuple[Endpoint, float]:
        """Also returns for how many seconds they are good."""
        path = self._kubeconfig
        context = await asyncio.to_thread(read_context, path, self.context) if path else _in_cluster()
        cluster, user, url = context.cluster, context.user, context.cluster.server.rstrip("/")
        if not url.startswith(("https://", "http://")):
            raise ConfigError("its cluster needs a server that starts with https://")
        if self._endpoint is None:
            for doubt in context.doubts:
                log.warning("doubtful kubeconfig: %s", doubt)
        elif url != self._endpoint.url:
            raise ConfigError(f"it now names the server {url}, and only a restart moves to another")
        proxy = proxy_for(cluster) if path else None
        is_tls = url.startswith("https://")
        given = cluster.certificate_authority, cluster.certificate_authority_data
        authority = read_pem("certificate-authority", *given) if is_tls else b""
        proof = await self._prove(cluster, user, authority)
        if is_tls and not proof.client_certificate_data:
            proof = _with_certificate(proof, user)
        headers = headers_for(user, proof.token.strip())
        pair = proof.client_certificate_data, proof.client_key_data
        tls = await asyncio.to_thread(tls_context, authority, cluster.insecure_skip_tls_verify, *pair)
        expiry = proof.expiration_timestamp
        lifetime = 0.9 * (expiry.timestamp() - time.time()) if expiry else _REREAD_SECONDS
        self.context, self.namespace = context.name, context.namespace
        return Endpoint(url, headers, tls, cluster.tls_server_name or None, proxy), lifetime

    async def _prove(self, cluster: Cluster, user: User, authority: bytes) -> Proof:
        if provider := user.auth_provider:
            is_gcp = provider.name == "gcp"
            return Proof(await (gcp_token(provider.config) if is_gcp else self._oidc.current(provider)))
        if user.exec:
            try:
                return await run_plugin(user.exec, cluster, authority)
            except ConfigError as error:
                certificate = user.client_certificate or user.client_certificate_data
                if not (user.token or user.token_file or user.username or certificate):
                    raise
                log.warning("using the kubeconfig's other credentials: %s", error)
        return Proof(await asyncio.to_thread(static_token, user))


def _with_certificate(proof: Proof, user: User) -> Proof:
    certificate = read_pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = read_pem("client-key", user.client_key, user.client_key_data)
    return replace(
        proof,
        client_certificate_data=certificate.decode(errors="replace"),
        client_key_data=key.decode(errors="replace"),
    )


def _in_cluster() -> Context:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise ConfigError("Service host/port is not set.")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(_SERVICE_ACCOUNT / "ca.crt"))
    return Context("", cluster, User(token_file=str(_SERVICE_ACCOUNT / "token")))


def _explain(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "its credential plugin did not finish"
        case ssl.SSLError():
            return f"a certificate or key is not valid ({error})"
        case OSError(strerror=str(reason)):
            return reason
        case TypeError() | AttributeError() | KeyError():
            return f"it does not have the shape of a kubeconfig ({error})"
    if mark := getattr(error, "problem_mark", None):
        return f"it is not valid YAML (line {mark.line + 1})"
    return " ".join(str(error).split())
