"""A kubeconfig's `auth-provider: gcp`: an access token, and the gcloud command that gives a new one."""

from __future__ import annotations

import json
import shlex
import time
from collections.abc import Mapping
from datetime import datetime

from server.cluster.exec_plugin import output_of
from server.cluster.kubeconfig import ConfigError

_MARGIN = 300.0
"""Seconds. A token that ends sooner is replaced, if there is a command for that."""


async def gcp_token(config: Mapping[str, str]) -> str:
    token, expiry, command = (config.get(key, "") for key in ("access-token", "expiry", "cmd-path"))
    needed_until = time.time() + (_MARGIN if command else 0)
    if token and (not expiry or datetime.fromisoformat(expiry).timestamp() > needed_until):
        return token
    if not command:
        raise ConfigError("its auth-provider gcp has no valid access-token, and no cmd-path to get one")
    name = f"its auth-provider gcp command {command}"
    output = await output_of(name, [command, *shlex.split(config.get("cmd-args", ""))], {})
    try:
        return str(json.loads(output)["credential"]["access_token"])
    except (KeyError, TypeError, ValueError):
        raise ConfigError(f"{name} gave no credentials: it printed no credential.access_token") from None
