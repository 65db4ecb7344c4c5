"""Tells a mistyped namespace from an empty one."""

from __future__ import annotations

from quota.elastic import DEFAULT, NotFoundError
from quota.objects.kinds import NAMESPACES
from server.service.state import State


def is_absent(state: State, namespace: str) -> bool:
    """False where that cannot be known. One that a group still claims has a share and a past, and so counts."""
    view, cache = state.engine.view, state.cluster and state.cluster.cache
    if not (namespace and cache and cache.served(NAMESPACES)) or cache.store(NAMESPACES).get("", namespace):
        return False
    return view.group_of_namespace(namespace) == DEFAULT and not view.pods_in(namespace)


def require_namespace(state: State, namespace: str) -> None:
    if is_absent(state, namespace):
        raise NotFoundError(f"there is no namespace {namespace!r}")
