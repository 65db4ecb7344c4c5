"""A stand-in for a gRPC channel, which sends each call through the cluster's API server."""

from __future__ import annotations

import asyncio
import base64
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import grpc
import msgspec

from server.api.names import CALLS, GROUP, MESSAGE, OFFERED_CALLS, PATH
from server.cli.outcome import CommandError
from server.cluster.client import ApiClient, ApiError, ConfigError

_PATIENCE = 10.0
"""Seconds for which a call is repeated, while the server says that it will soon be able to answer."""
_NEEDS = "It needs the chart's value selfService=true"


class CallError(grpc.RpcError):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        self._code, self._details = code, details

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._details


@contextmanager
def through_cluster(kubeconfig: Path, context: str, why: str) -> Iterator[tuple[grpc.Channel, str]]:
    """The channel and the context's namespace. `why` is shown to a user who did not ask for the cluster."""
    with asyncio.Runner() as runner:
        try:
            client = runner.run(ApiClient.connect(kubeconfig, context))
        except ConfigError as error:
            raise CommandError(f"{why}, and {error}" if why else str(error)) from None
        if why:
            print(f"note: {why}, so the context {client.context!r} is asked", file=sys.stderr)
        try:
            yield cast("grpc.Channel", _Channel(runner, client)), client.namespace
        except CallError as error:
            raise CommandError(error.details()) from None
        finally:
            runner.run(client.close())


class _Channel:
    def __init__(self, runner: asyncio.Runner, client: ApiClient) -> None:
        self._runner, self._client = runner, client

    def unary_unary(
        self, method: str, response_deserializer: Callable[[bytes], Any], **_: Any
    ) -> Callable[..., Any]:
        def call(request: Any, timeout: float) -> Any:
            name = method.rpartition("/")[2]
            return response_deserializer(self._runner.run(self._call(name, request, timeout)))

        return call

    async def _call(self, name: str, request: Any, timeout: float) -> bytes:
        namespace = request.namespace if OFFERED_CALLS[name].is_for_tenants else ""
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        path, message = f"{PATH}{scope}/{CALLS}/{name}", request.SerializeToString()
        options: dict[str, Any] = (
            {"method": "POST", "body": msgspec.Raw(message), "content_type": MESSAGE}
            if OFFERED_CALLS[name].verb == "create"
            else {"method": "GET", "params": {"request": base64.urlsafe_b64encode(message).decode()}}
        )
        until = time.monotonic() + _PATIENCE
        while True:
            try:
                return await self._client.request(path=path, timeout=timeout, **options)
            except ApiError as error:
                if error.retry_after is None or time.monotonic() + error.retry_after > until:
                    raise _as_call_error(error, name, namespace) from None
                await asyncio.sleep(error.retry_after)


def _as_call_error(error: ApiError, name: str, namespace: str) -> CallError:
    """In fairweir's own refusals, `reason` is the name of a gRPC code. The rest are the API server's."""
    codes = grpc.StatusCode
    if error.reason in codes.__members__:
        return CallError(codes[error.reason], error.message)
    if error.status == 403:
        role = "edit" if OFFERED_CALLS[name].verb == "create" else "view"
        where = f"in namespace {namespace}" if namespace else "in the whole cluster"
        return CallError(codes.PERMISSION_DENIED, f"{error.message}. {_NEEDS}, and the role {role} {where}")
    if error.status == 404:
        return CallError(
            codes.UNIMPLEMENTED,
            f"the cluster does not serve {GROUP} now. {_NEEDS}, and an active fairweir "
            "that the API server can reach on ports.api. To call a server directly, give --server",
        )
    if error.status:
        return CallError(codes.UNKNOWN, f"fairweir did not answer through the API server: {error}")
    return CallError(
        codes.UNKNOWN, f"cannot reach the cluster: {error}. To call a server directly, give --server"
    )
