"""What an import reads, and what it has made of that so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from quota.elastic.engine import BUILT_IN
from quota.objects import LabelSelector, Object
from quota.objects.flavor import FlavorSpec
from quota.objects.kinds import NAMESPACES, find_kind
from quota.objects.quota_group import QuotaGroupSpec
from quota.quantity import Quantity, QuantityError

T = TypeVar("T")
ObjectT = TypeVar("ObjectT", bound=Object)
ObjectT_co = TypeVar("ObjectT_co", bound=Object, covariant=True)

CHECK_CLASS = "if its DeviceClass has an extendedResourceName, write that name instead"
NO_POD_COUNT = "not carried over: a group does not count pods; a ResourceQuota can"
_NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True, eq=False)
class Source(Generic[ObjectT_co]):
    """One object of the input."""

    object: ObjectT_co
    annotations: Mapping[str, str] = field(default_factory=dict)
    """All of them. The record keeps only those that the engine reads."""
    unread: Sequence[str] = ()
    """The paths of the fields that are set, and that the record does not keep."""

    @property
    def name(self) -> str:
        return self.object.metadata.name


@dataclass(frozen=True)
class Note:
    """Something that is not carried over, or that will behave differently."""

    about: Source[Object] | str
    """One object, or words for all those of a kind."""
    field: str
    text: str


class CannotImportError(Exception):
    """The input is wrong or incomplete, so any result would be a guess."""

    def __init__(self, about: Source[Object], field: str, text: str) -> None:
        super().__init__(f"{field}: {text}")
        self.about = about


@dataclass(frozen=True)
class Made(Generic[T]):
    spec: T
    origin: Source[Object]
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)


class Draft:
    def __init__(self, sources: Sequence[Source[Object]]) -> None:
        self._sources = sorted(sources, key=lambda each: each.object.metadata.key)
        self.groups: dict[str, Made[QuotaGroupSpec]] = {}
        self.flavors: dict[str, Made[FlavorSpec]] = {}
        self.notes: list[Note] = []
        self.names = {"root", *BUILT_IN}
        """Those that are taken, also by ElasticQuotas that stay as they are."""
        self.homes: dict[str, str] = {}
        """By namespace: the group that lists it."""
        self.namespaces = {
            each.name: each
            for each in self._sources
            if find_kind(each.object.api_version, each.object.kind) is NAMESPACES
        }

    def of_kind(self, record: type[ObjectT]) -> list[Source[ObjectT]]:
        """By namespace and name, so that the order of the files changes nothing."""
        return [each for each in self._sources if isinstance(each.object, record)]  # type: ignore[misc]

    def note(self, about: Source[Object] | str, field: str, text: str) -> None:
        self.notes.append(Note(about, field, text))

    def take_name(
        self, wanted: str, suffix: str, origin: Source[Object], field: str = "metadata.name"
    ) -> str:
        """Other projects have a set of names for each kind, and groups have one between them."""
        name = next(each for each in _candidates(wanted, suffix) if each not in self.names)
        if name != wanted:
            self.note(origin, field, f"the name {wanted} is taken, so its group is called {name}")
        self.names.add(name)
        return name

    def claim(self, namespace: str, group: str, origin: Source[Object], field: str) -> bool:
        """Whether the group may list the namespace. The first to ask has it."""
        home = self.homes.setdefault(namespace, group)
        if home != group:
            self.note(
                origin,
                field,
                f"a namespace has one group, and that of {namespace} is {home}; "
                f"a pod there needs the label fairweir.io/group: {group} to count in {group}",
            )
        return home == group

    def can_match(self, selector: LabelSelector, namespace: str) -> bool:
        """Whether the input tells if the selector matches the namespace."""
        keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
        return namespace in self.namespaces or keys <= {_NAME_LABEL}

    def labels_of(self, namespace: str) -> dict[str, str]:
        """Of a Namespace that is not in the input, only the label with its name is known."""
        given = self.namespaces.get(namespace)
        return {**(given.object.metadata.labels if given else {}), _NAME_LABEL: namespace}


def _candidates(wanted: str, suffix: str) -> Iterator[str]:
    yield from (wanted, f"{wanted}-{suffix}")
    yield from (f"{wanted}-{suffix}-{number}" for number in count(2))


def without_pods(group: str) -> str:
    """The end of a note on a group that has no namespace."""
    return f"so it limits no pod yet; list some in spec.namespaces, or label pods fairweir.io/group: {group}"


def read_amount(text: str, origin: Source[Object], field: str) -> Quantity:
    try:
        amount = Quantity(text)
    except QuantityError as error:
        raise CannotImportError(origin, field, str(error)) from None
    if amount < Quantity():
        raise CannotImportError(origin, field, f"{text} is negative")
    # Kubernetes reads the `Gi` that is left of `${UNSET}Gi` as zero.
    if not any(map(str.isdigit, text)):
        raise CannotImportError(origin, field, "expected a quantity such as 2, 500m or 4Gi")
    return amount
