"""API discovery: from a resource's name, as after `count/`, to the kind that the API server serves under it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Any, TypeVar

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from quota.objects.meta import Record
from server.cluster.client import ApiClient, ApiError
from server.cluster.wire import GarbledError

T = TypeVar("T")

_COUNTABLE = frozenset({"create", "delete", "list", "watch"})
"""Kubernetes' quota controller counts only the resources that have all these verbs."""
_TIMEOUT = 10.0


class _Version(Record):
    group_version: str


class _Group(Record):
    name: str
    versions: tuple[_Version, ...] = ()
    """The preferred one first."""


class _Groups(Record):
    groups: tuple[_Group, ...] = ()


class _Resource(Record):
    name: str
    kind: str = ""
    namespaced: bool = False
    verbs: frozenset[str] | None = None


class _Resources(Record):
    resources: tuple[_Resource, ...] | None = None


_CORE = _Group(name="", versions=(_Version(group_version="v1"),))

Discovered = dict[str, Kind[Object] | ApiError | None]
"""For each resource: its kind, as metadata only; why that is not known; or None if it cannot be counted."""


async def discover(client: ApiClient, resources: Collection[str]) -> Discovered:
    """Only groups that the server lists are asked about, so made-up names cost no calls and reach no URL."""
    if not resources:
        return {}
    try:
        listed = (await _get(client, "/apis", _Groups)).groups
    except ApiError as error:
        return dict.fromkeys(resources, error)
    wanted = {_group_of(resource) for resource in resources}
    groups = [group for group in (_CORE, *listed) if group.name in wanted]
    answers = await asyncio.gather(*(_kinds_in(client, group) for group in groups))
    by_group = {group.name: answer for group, answer in zip(groups, answers, strict=True)}
    found: Discovered = {}
    for resource in resources:
        answer = by_group.get(_group_of(resource), {})
        found[resource] = answer if isinstance(answer, ApiError) else answer.get(resource)
    return found


async def is_served(client: ApiClient, kind: Kind[Any]) -> bool:
    """Whether the API server lists the kind. Raises `ApiError` if it is not there to say."""
    groups = (_CORE, *(await _get(client, "/apis", _Groups)).groups)
    if not any(version.group_version == kind.api_version for group in groups for version in group.versions):
        return False
    served = await _get(client, f"{'/apis' if kind.group else '/api'}/{kind.api_version}", _Resources)
    return any(resource.name == kind.plural for resource in served.resources or ())


async def _kinds_in(client: ApiClient, group: _Group) -> dict[str, Kind[Object]] | ApiError:
    kinds: dict[str, Kind[Object]] = {}
    for version in group.versions:
        path = f"{'/apis' if group.name else '/api'}/{version.group_version}"
        try:
            served = await _get(client, path, _Resources)
        except ApiError as error:
            return error
        for resource in served.resources or ():
            if resource.namespaced and _COUNTABLE.issubset(resource.verbs or ()):
                kind = Kind(version.group_version, resource.kind, resource.name, Object)
                kinds.setdefault(kind.resource, kind)
    return kinds


async def _get(client: ApiClient, path: str, shape: type[T]) -> T:
    try:
        return decode(await client.request("GET", path, timeout=_TIMEOUT), shape)
    except ObjectError as error:
        raise GarbledError(str(error)) from None


def _group_of(resource: str) -> str:
    return resource.partition(".")[2]
