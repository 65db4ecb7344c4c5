"""Runs a kubeconfig's credential plugin, such as `aws eks get-token` or `gke-gcloud-auth-plugin`."""

from __future__ import annotations

import asyncio
import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from quota.objects.meta import Timestamp
from server.cluster.kubeconfig import Cluster, ConfigError, Exec

_EXTENSION = "client.authentication.k8s.io/exec"


class Proof(msgspec.Struct, rename="camel"):
    """What shows who we are: the status of an ExecCredential."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Timestamp | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Proof


async def run_plugin(plugin: Exec, cluster: Cluster, authority: bytes) -> Proof:
    name = f"its exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    info = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": info.decode()}
    output = await output_of(
        name, [plugin.command, *plugin.args], variables, interactive, plugin.install_hint
    )
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except ValueError as error:
        raise ConfigError(f"{name} gave no credentials: {error}") from None
    if answer.api_version != plugin.api_version:
        raise ConfigError(f"{name} answered in {answer.api_version}, not in {plugin.api_version}")
    if not answer.status.token and not answer.status.client_certificate_data:
        raise ConfigError(f"{name} gave no credentials: its status has no token or certificate")
    return answer.status


async def output_of(
    name: str, command: Sequence[str], variables: Mapping[str, str], interactive: bool = False, hint: str = ""
) -> bytes:
    """Its standard error is ours, for a login prompt or the cause of a failure. Errors call it `name`."""
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env={**os.environ, **variables},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise ConfigError(f"{name} cannot be run: {error.strerror}. {hint}") from None
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise ConfigError(f"{name} gave no credentials: it exited with {process.returncode}")
    return output


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, object]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {key: value for key, value in info.items() if value} | {"config": config}
