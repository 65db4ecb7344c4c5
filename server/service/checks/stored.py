"""The stored versions of the workloads that are being checked.

They are read when a check asks for them, so the cache keeps no pod template for this.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import PODS, Kind
from quota.objects.meta import Record
from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.manifest import Manifest, read_manifest
from quota.resourcequota.dryrun.plan import validate
from quota.resourcequota.lister import namespace_of
from server.cluster.client import ApiClient, ApiError, path_of
from server.service.state import State, UnavailableError

Stored = dict[int, Manifest | str | None]
"""By position, for workloads other than pods: its stored version, why that is not known, or None if it is new."""

_AT_ONCE = 8
_TIMEOUT = 10.0
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
"""Every workload and namespace has such a name. Any other text is kept out of URLs."""


class _List(Record):
    items: list[dict[str, Any]] | None = None


async def read_stored(state: State, items: Sequence[Object]) -> Stored:
    """Raises `UnavailableError` if the API server does not answer."""
    stored: Stored = {}
    kinds = ((index, entry.kind) for index, item in enumerate(items) if (entry := workload_kind(item)))
    left = [(index, kind) for index, kind in kinds if kind is not PODS]

    async def read_some() -> None:
        while left:
            index, kind = left.pop()
            stored[index] = await read_one(
                state, kind, namespace_of(items[index]), items[index].metadata.name
            )
            await asyncio.sleep(0)

    try:
        await asyncio.gather(*(read_some() for _ in range(_AT_ONCE)))
    finally:
        left.clear()
    return stored


async def read_one(state: State, kind: Kind[Any], namespace: str, name: str) -> Manifest | str | None:
    try:
        if state.cluster:
            body = await _fetch(state.cluster.client, kind, namespace, name)
        else:
            text = state.workloads.get((kind_key(kind.api_version, kind.name), namespace, name))
            body = decode(text, dict[str, Any]) if text else None
        if body is None:
            return None
        # The items of a list have no kind, and a file may have another version of it.
        manifest = read_manifest(body | {"apiVersion": kind.api_version, "kind": kind.name})
        validate(manifest.item)
    except ObjectError:
        return f"the stored {kind.name} cannot be read"
    except ApiError as error:
        if error.status not in (403, 404):
            raise UnavailableError(f"cannot read {kind.resource}: {error}") from None
        return f"{kind.resource} are forbidden" if error.status == 403 else None
    return manifest


def kind_key(api_version: str, kind: str) -> str:
    """The kind, as `State.workloads` has it. A PodGroup needs its API version, since three API groups have one."""
    return f"{api_version}/{kind}" if kind == "PodGroup" else kind


async def _fetch(client: ApiClient, kind: Kind[Any], namespace: str, name: str) -> dict[str, Any] | None:
    """A list of one name costs the API server what a get does, and needs no right that watching does not."""
    if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):
        return None
    params = {"fieldSelector": f"metadata.name={name}"}
    reply = await client.request("GET", path_of(kind, namespace), params=params, timeout=_TIMEOUT)
    return next(iter(decode(reply, _List).items or ()), None)
