"""HTTP calls to the API server. Replies stay bytes, for the caller to decode into what it needs."""

from __future__ import annotations

import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from quota.objects.kinds import Kind
from server.cluster.credentials import Credentials
from server.cluster.kubeconfig import ConfigError

__all__ = [
    "JSON",
    "JSON_PATCH",
    "MERGE_PATCH",
    "METADATA_ONLY",
    "METADATA_ONLY_LIST",
    "STRATEGIC_PATCH",
    "ApiClient",
    "ApiError",
    "ConfigError",
    "path_of",
]

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_ONLY_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

QUICK_CALL = 5.0
"""Seconds for a small call that something waits for, or that is soon made again."""
_SHORTEST_WRITE = 0.01
"""Seconds. The server takes a timeout of zero for none."""


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float | None = None


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


class ApiError(Exception):
    """A call failed. `status` is the HTTP status, or 0 where no usable answer came."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(f"{status or ''} {reason}: {message}".strip(": "))
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""

    @property
    def is_refusal(self) -> bool:
        """The write has not happened, and a prompt repeat would fare no better."""
        return self.status in (400, 403, 422) or (
            self.status == 500 and "failed calling webhook" in str(self)
        )

    @property
    def object_is_gone(self) -> bool:
        """Of a write that names a UID: whether its object was deleted, or replaced by another of the name."""
        return self.status == 404 or (self.status in (409, 422) and "uid" in self.message.lower())

    @property
    def patch_does_not_apply(self) -> bool:
        """Of a JSON patch, such as one whose `test` fails. Only the message tells that from an invalid result."""
        return self.status == 422 and "rejected our request" in self.message

    @classmethod
    def from_reply(cls, body: bytes, status: int = 0, reason: str = "", retry_after: str = "") -> ApiError:
        """From a Status object, or from whatever a proxy sent in its place."""
        try:
            told = msgspec.json.decode(body, type=_Status)
        except ValueError:
            told = _Status(message=" ".join(body[:200].decode(errors="replace").split()))
        wait = float(retry_after) if retry_after.isdecimal() else None
        if wait is None and told.details:
            wait = told.details.retry_after_seconds
        return cls(status or told.code, told.reason or reason, told.message, wait)


def path_of(kind: Kind[Any], namespace: str = "", name: str = "", subresource: str = "") -> str:
    """An object's path or, with no name, its collection's: in all namespaces if none is given."""
    scope = ("namespaces", namespace) if namespace and kind.namespaced else ()
    parts = (quote(part, safe="") for part in (*scope, kind.plural, name, subresource) if part)
    return "/".join(("/apis" if kind.group else "/api", kind.api_version, *parts))


class ApiClient:
    """Made by `connect`. It repeats a call only after a 401, once, with credentials read afresh."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.writes_end_at = math.inf
        """On the monotonic clock. No write starts later, and the server is told to give up on one by then."""
        self._date = "", 0.0
        """The last reply's Date header, and when that came on the monotonic clock."""
        self._session = aiohttp.ClientSession(
            # Each watch keeps a connection, so a limit could leave none for other calls.
            connector=aiohttp.TCPConnector(limit=0),
            # Inflating a large list would cost the loop more than decoding it does.
            headers={"User-Agent": "fairweir", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    @classmethod
    async def connect(cls, kubeconfig: Path | None, context: str = "") -> ApiClient:
        """Read the kubeconfig, or for None the pod's service account. The server need not be up yet."""
        credentials = Credentials(kubeconfig, context)
        await credentials.current()
        return cls(credentials)

    @property
    def context(self) -> str:
        """The name of the kubeconfig's context that is in use."""
        return self._credentials.context

    @property
    def namespace(self) -> str:
        """The one that kubectl would use."""
        return self._credentials.namespace or "default"

    def server_time(self) -> float | None:
        """In seconds since 1970, to within a second or two. None if the last reply did not tell."""
        told = parsedate_tz(self._date[0])
        return mktime_tz(told) + time.monotonic() - self._date[1] if told else None

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 30.0,
        on_standby: bool = False,
    ) -> bytes:
        """Send `body` as JSON and return the reply, or raise `ApiError`. A write `on_standby` needs no term."""
        if method != "GET" and not on_standby and (left := self.writes_end_at - time.monotonic()) < timeout:
            if left < _SHORTEST_WRITE:
                raise ApiError(0, "NotActive", "this replica may not write now")
            timeout, params = left, {**(params or {}), "timeout": f"{left:.3f}s"}
        data = None if body is None else msgspec.json.encode(body)
        headers = {"Accept": accept} if data is None else {"Accept": accept, "Content-Type": content_type}
        limit = aiohttp.ClientTimeout(total=timeout)
        async with self._open(method, path, headers, params=params, data=data, timeout=limit) as response:
            return await response.read()

    @asynccontextmanager
    async def stream(
        self, path: str, params: Mapping[str, str], *, accept: str, silence: float
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """A reply's chunks as they come. `silence` seconds without any is an `ApiError`."""
        limit = aiohttp.ClientTimeout(connect=silence, sock_read=silence)
        async with self._open("GET", path, {"Accept": accept}, params=params, timeout=limit) as response:
            yield response.content.iter_any()

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        for may_repeat in (True, False):
            endpoint = await self._credentials.current()
            try:
                async with self._session.request(
                    method,
                    endpoint.url + path,
                    headers=[*headers.items(), *endpoint.headers],
                    ssl=endpoint.tls,
                    server_hostname=endpoint.tls_server_name,
                    proxy=endpoint.proxy,
                    allow_redirects=False,
                    **options,
                ) as response:
                    self._date = response.headers.get("Date", ""), time.monotonic()
                    if response.status < 300:
                        yield response
                        return
                    wait = response.headers.get("Retry-After", "")
                    body = await response.read()
            except TimeoutError:
                raise ApiError(0, "Timeout", f"{endpoint.url} did not answer in time") from None
            except (aiohttp.ClientError, OSError) as error:
                raise ApiError(0, "ConnectionFailed", str(error) or type(error).__name__) from None
            if response.status != 401 or not may_repeat:
                raise ApiError.from_reply(body, response.status, response.reason or "", wait)
            self._credentials.reject(endpoint)
