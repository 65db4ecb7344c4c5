"""Which namespaces gate mode enforces quota in."""

from __future__ import annotations

from collections.abc import Callable

from quota.objects import Object, ObjectError, Pod
from quota.objects.decode import decode
from quota.objects.kinds import NAMESPACES, PODS
from quota.objects.meta import Record
from server.cluster.cache import ClusterCache
from server.cluster.client import ApiClient, ApiError, path_of
from server.service.state import State


class _Namespaces(Record):
    items: tuple[Object, ...] = ()


class Scope:
    """A namespace whose labels are not known counts as enforced."""

    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._cache, self._selector, self.left_out = cache, state.settings.gate_namespaces, state.left_out
        self.on_change: list[Callable[[Pod], None]] = []
        """Each is called for every pod of a namespace that has come in or gone out."""
        if self._selector:
            cache.subscribe(NAMESPACES, self._on_namespace)

    async def confirms_left_out(self, client: ApiClient, name: str) -> bool:
        """The watch may be behind a label that was set a moment ago. Raises `ApiError`."""
        reply = await client.request(
            "GET", path_of(NAMESPACES), params={"fieldSelector": f"metadata.name={name}"}
        )
        try:
            return not any(map(self._selects, decode(reply, _Namespaces).items))
        except ObjectError as error:
            raise ApiError(0, "Unreadable", str(error)) from None

    def _selects(self, namespace: Object) -> bool:
        return self._selector is None or self._selector.matches(namespace.metadata.labels)

    def _on_namespace(self, old: Object | None, new: Object | None) -> None:
        name = either.metadata.name if (either := new or old) else ""
        is_left_out = new is not None and not self._selects(new)
        if is_left_out == (name in self.left_out):
            return
        self.left_out ^= {name}
        for pod in self._cache.held(PODS).in_namespace(name):
            for follow in self.on_change:
                follow(pod)
