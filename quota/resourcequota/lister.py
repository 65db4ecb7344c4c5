"""Where objects come from, and the resource name that a kind is listed under."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar, cast

from quota.objects.definitions import CustomResourceDefinition
from quota.objects.kinds import DEFINITIONS, KINDS, Kind, find_kind
from quota.objects.meta import Object

T = TypeVar("T", bound=Object)

_BUILT_IN = {kind.resource for kind in KINDS if kind.namespaced} | {
    "configmaps",
    "controllerrevisions.apps",
    "csistoragecapacities.storage.k8s.io",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "horizontalpodautoscalers.autoscaling",
    "ingresses.networking.k8s.io",
    "leases.coordination.k8s.io",
    "networkpolicies.networking.k8s.io",
    "podtemplates",
    "rolebindings.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "secrets",
    "serviceaccounts",
}


class NotSyncedError(RuntimeError):
    """A lister does not have all the objects of a resource yet. Asking again later may work."""

    def __init__(self, resource: str) -> None:
        super().__init__(f"the list of {resource} has not synced yet")
        self.resource = resource


class Lister(Protocol):
    """The objects of a cluster. A resource is named as after `count/`: `pods`, `deployments.apps`."""

    def serves(self, resource: str) -> bool:
        """Whether there is such a namespaced resource. Kubernetes tracks no count for one that is not."""

    def objects(self, resource: str, namespace: str) -> Sequence[Object] | None:
        """A snapshot that later changes leave alone, or None if the objects cannot be known.

        `namespace` is empty for a cluster-wide resource. Raises `NotSyncedError` rather than return a part.
        """


class MemoryLister:
    """A lister of the objects that it is given, which it takes to be all that there are."""

    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self._samples: dict[tuple[str, str], Object] = {}
        self._objects: dict[tuple[str, str, str], dict[str | int, Object]] = {}
        for item in objects:
            self.add(item)

    def add(self, item: Object) -> None:
        """Add an object, in place of any of its kind with the same namespace and name."""
        kind = _group(item), item.kind
        self._samples[kind] = item
        named = self._objects.setdefault((*kind, namespace_of(item)), {})
        named[item.metadata.name or len(named)] = item

    def serves(self, resource: str) -> bool:
        for definition in self._definitions():
            if resource == _join(definition.spec.names.plural, definition.spec.group):
                return definition.spec.scope == "Namespaced"
        return resource in _BUILT_IN or any(namespace_of(self._samples[k]) for k in self._kinds(resource))

    def objects(self, resource: str, namespace: str) -> Sequence[Object]:
        found = (self._objects.get((*kind, namespace), {}) for kind in self._kinds(resource))
        return [item for named in found for item in named.values()]

    def _kinds(self, resource: str) -> list[tuple[str, str]]:
        definitions = self._definitions()
        return [kind for kind, item in self._samples.items() if resource_of(item, definitions) == resource]

    def _definitions(self) -> list[CustomResourceDefinition]:
        named = self._objects.get((DEFINITIONS.group, DEFINITIONS.name, ""), {})
        return cast("list[CustomResourceDefinition]", list(named.values()))


def records(lister: Lister, kind: Kind[T], namespace: str = "") -> Sequence[T] | None:
    """`Lister.objects`, typed by the kind."""
    return cast("Sequence[T] | None", lister.objects(kind.resource, namespace))


def namespace_of(item: Object) -> str:
    """The namespace that applying the object would put it in; empty for a kind known to be cluster-wide."""
    kind = find_kind(item.api_version, item.kind)
    return (item.metadata.namespace or "default") if kind is None or kind.namespaced else ""


def resource_of(item: Object, definitions: Iterable[CustomResourceDefinition] = ()) -> str:
    """The resource of an object's kind: from its definition, or else by Kubernetes' guess at the plural."""
    group = _group(item)
    for definition in definitions:
        if (definition.spec.group, definition.spec.names.kind) == (group, item.kind):
            return _join(definition.spec.names.plural, group)
    return _join(_guess_plural(item.kind.lower()), group)


def _guess_plural(singular: str) -> str:
    if singular.endswith("endpoints"):
        return singular
    if singular.endswith("y"):
        return f"{singular[:-1]}ies"
    return f"{singular}es" if singular.endswith("s") else f"{singular}s"


def _group(item: Object) -> str:
    return item.api_version.rpartition("/")[0]


def _join(plural: str, group: str) -> str:
    return f"{plural}.{group}" if group else plural
