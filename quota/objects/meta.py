"""What every Kubernetes object has: identity, labels and owners; and the selectors that match labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, dataclass_transform

import msgspec

Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]
"""As in Kubernetes, one with no time zone is an error: it could not be compared with any other."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Record(msgspec.Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """A part of an object, with the API's field names and only the fields that fairweir reads.

    Records are immutable and never form cycles, so replicas can share them and the collector can skip them.
    """


class Labels(dict[str, str]):
    """A map of strings that is never changed once made, and so can be hashed."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Annotations(Labels):
    """The annotations that fairweir reads. Decoding drops the others, which are most of an object's size."""

    __slots__ = ()


class OwnerReference(Record):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Record):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    """When the grace period ends, not when the deletion was asked for."""
    deletion_grace_period_seconds: int | None = None
    labels: Labels = Labels()
    annotations: Annotations = Annotations()
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone where there is no namespace."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Record):
    """Any object; by itself, one that is only counted. The API leaves kind and version off list items."""

    api_version: str = ""
    kind: str = ""
    metadata: ObjectMeta = ObjectMeta()


class Requirement(Record):
    """One expression of a label selector or a node selector."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                try:
                    difference = int(value) - int(self.values[0])
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class LabelSelector(Record):
    match_labels: Labels = Labels()
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all_match(self.match_expressions, labels)

    @property
    def text(self) -> str:
        """As kubectl's `--selector` takes it. Empty for the selector that matches everything."""
        forms = {"Exists": "{0}", "DoesNotExist": "!{0}"}
        return ",".join(
            [f"{key}={value}" for key, value in sorted(self.match_labels.items())]
            + [
                forms.get(each.operator, "{0} {1} ({2})").format(
                    each.key, each.operator.lower(), ",".join(each.values)
                )
                for each in self.match_expressions
            ]
        )


def all_match(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(requirement.matches(labels) for requirement in requirements)
