"""Where the API server is and how to prove who we are, read again as tokens and certificates rotate."""

from __future__ import annotations

import asyncio
import importlib
import logging
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

_REREAD_SECONDS = 60.0
"""How long credentials that name no expiry are used before their source is read again."""
_RETRY_SECONDS = 5.0
_PLUGIN_SECONDS = 60.0
"""How long an exec plugin may take."""


class ConfigError(Exception):
    """The kubeconfig, or the pod's service account, is missing or unusable."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None


class Credentials:
    """From a kubeconfig's current context or, given None, from the pod's service account."""

    def __init__(self, kubeconfig: Path | None) -> None:
        self._kubeconfig = kubeconfig
        self._endpoint: Endpoint | None = None
        self._good_until = 0.0
        self._tls: tuple[object, ssl.SSLContext] | None = None
        self._lock = asyncio.Lock()

    async def current(self) -> Endpoint:
        """Only the first call can raise `ConfigError`: later, the last good credentials are worth a try."""
        async with self._lock:
            if self._endpoint is None or time.monotonic() >= self._good_until:
                try:
                    self._endpoint, lifetime = await self._load()
                except ConfigError as error:
                    if self._endpoint is None:
                        raise
                    log.warning("keeping the old credentials: %s", error)
                    lifetime = _RETRY_SECONDS
                self._good_until = time.monotonic() + lifetime
            return self._endpoint

    def reject(self, endpoint: Endpoint) -> None:
        """The server answered 401 to these."""
        if endpoint is self._endpoint:
            self._good_until = 0.0

    async def _load(self) -> tuple[Endpoint, float]:
        # The import takes over a second, which commands that need no cluster should not pay.
        library = await asyncio.to_thread(importlib.import_module, "kubernetes.aio")
        settings = library.client.Configuration()
        lifetime = _REREAD_SECONDS
        try:
            if self._kubeconfig is None:
                await asyncio.to_thread(library.config.load_incluster_config, settings)
            else:
                lifetime = await _read_kubeconfig(library.config.kube_config, self._kubeconfig, settings)
            tls = await asyncio.to_thread(self._tls_context, settings)
        except Exception as error:  # The library checks little, so a wrong file can raise anything.
            source = f"the kubeconfig {self._kubeconfig}" if self._kubeconfig else "in-cluster credentials"
            raise ConfigError(f"cannot use {source}: {_explain(error)}") from None
        token = settings.api_key.get("BearerToken", "").strip()
        headers = {"Authorization": token} if token else {}
        return Endpoint(settings.host, headers, tls, settings.tls_server_name, settings.proxy), lifetime

    def _tls_context(self, settings: Any) -> ssl.SSLContext:
        """The same context while the files are unchanged, because open connections are pooled by it."""
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        contents = (settings.verify_ssl, [file and Path(file).read_bytes() for file in files])
        if self._tls is None or self._tls[0] != contents:
            context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            # Older clusters' authorities lack extensions that Python 3.13 demands and kubectl does not.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if settings.cert_file:
                context.load_cert_chain(settings.cert_file, settings.key_file)
            if not settings.verify_ssl:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            self._tls = contents, context
        return self._tls[1]


async def _read_kubeconfig(library: Any, path: Path, settings: Any) -> float:
    """Fill in `settings`, and return for how many seconds they are good."""

    def parse() -> Any:
        if not path.expanduser().read_bytes().strip():
            raise ConfigError("it is empty")
        return library.KubeConfigLoader(library.KubeConfigMerger(str(path)).config, config_base_path=None)

    loader = await asyncio.to_thread(parse)
    await asyncio.wait_for(loader.load_and_set(settings), _PLUGIN_SECONDS)
    if not getattr(loader, "host", "").startswith(("https://", "http://")):
        raise ConfigError("its cluster needs a server that starts with https://")
    # The library only logs a plugin's failure, and would go on as an anonymous user.
    if "exec" in (loader._user or ()) and not (settings.api_key or settings.cert_file):
        raise ConfigError(f"its exec plugin {loader._user['exec'].safe_get('command')} gave no credentials")
    if expiry := getattr(loader, "exec_plugin_expiry", None):
        return 0.9 * float(expiry.timestamp() - time.time())
    return _REREAD_SECONDS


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
