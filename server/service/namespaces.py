"""Tells a mistyped namespace from an empty one."""

from __future__ import annotations

from quota.elastic import DEFAULT, NotFoundError
from quota.objects.kinds import NAMESPACES
from server.service.state import State


def is_absent(state: State, namespace: str) -> bool:
    """False if that cannot be known, or if a group still claims the namespace, which then has a share and usage."""
    view, cache = state.engine.view, state.cluster and state.cluster.cache
    if not (namespace and cache and cache.served(NAMESPACES)) or cache.store(NAMESPACES).get("", namespace):
        return False
    return view.group_of_namespace(namespace) == DEFAULT and not view.pods_in(namespace)


def require_namespace(state: State, namespace: str) -> None:
    if is_absent(state, namespace):
        raise NotFoundError(f"there is no namespace {namespace!r}")
