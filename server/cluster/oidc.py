"""A kubeconfig's `auth-provider: oidc`: an ID token, which the issuer renews in return for a refresh token."""

from __future__ import annotations

import base64
import json
import ssl
import time
from collections.abc import Mapping

import aiohttp

from server.cluster.kubeconfig import AuthProvider, ConfigError, read_pem

_MARGIN = 70.0
"""Seconds. A token must last until the kubeconfig is next read."""
_AUTHORITY = "idp-certificate-authority"


class OidcTokens:
    """Renewed tokens stay in memory, for as long as the kubeconfig has the ones that they replace."""

    def __init__(self) -> None:
        self._given: Mapping[str, str] = {}
        self._config: dict[str, str] = {}

    async def current(self, provider: AuthProvider) -> str:
        if provider.config != self._given:
            self._given, self._config = provider.config, dict(provider.config)
        left = _seconds_left(self._config.get("id-token", ""))
        if left < (_MARGIN if self._config.get("refresh-token") else 0):
            try:
                self._config |= await _renew(self._config)
            except (aiohttp.ClientError, KeyError, ValueError) as error:
                cause = f"there is no {error}" if isinstance(error, KeyError) else error
                raise ConfigError(f"its auth-provider oidc cannot renew the id-token: {cause}") from None
        return self._config["id-token"]


def _seconds_left(token: str) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims.get("exp", "inf")) - time.time()
    except (IndexError, ValueError):
        return -1.0


async def _renew(config: Mapping[str, str]) -> dict[str, str]:
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    form["client_id"] = config["client-id"]
    headers = {}
    if secret := config.get("client-secret"):
        headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{form['client_id']}:{secret}".encode()).decode()
        )
    authority = read_pem(_AUTHORITY, config.get(_AUTHORITY, ""), config.get(f"{_AUTHORITY}-data", ""))
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    discovery = config["idp-issuer-url"].rstrip("/") + "/.well-known/openid-configuration"
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        async with session.get(discovery, ssl=tls) as reply:
            url = (await reply.json(content_type=None))["token_endpoint"]
        async with session.post(url, data=form, headers=headers, ssl=tls) as reply:
            tokens = await reply.json(content_type=None)
    return {
        "id-token": tokens["id_token"],
        "refresh-token": tokens.get("refresh_token", form["refresh_token"]),
    }
