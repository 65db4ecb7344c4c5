"""The groups and flavors among some documents, and what is wrong with them, by file and line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quota.elastic import QuotaSpec
from quota.elastic.engine import (
    BUILT_IN,
    Change,
    Engine,
    Flavors,
    Rule,
    Violation,
    readers,
    repeated_names,
    superseded,
    unknown_flavors,
)
from quota.objects import QuotaGroup
from quota.objects.quotas import GroupObject
from quota.resources import counts_bytes, to_quantity
from quota.steps import finish
from server.files.documents import Document
from server.files.errors import InputError, nearest
from server.files.flavors import FileFlavors, read_flavors
from server.files.other_quotas import unread_quotas

_ANNOTATIONS = ("shared-weight", "namespaces", "total-resource")


@dataclass(frozen=True)
class Specs:
    """The QuotaGroups, ElasticQuotas and Flavors among some documents, as far as they could be read."""

    specs: list[QuotaSpec]
    documents: dict[str, Document]
    """By the name of the group."""
    errors: list[InputError]
    warnings: list[str]
    flavors: FileFlavors

    def locate(self, violation: Violation) -> InputError:
        """The error, with the file, the object and the field as the manifest spells it."""
        document, problem = self.documents.get(violation.group), violation.problem
        if violation.rule is Rule.EXISTS and (
            near := nearest(violation.subject, self.documents.keys() - {violation.group})
        ):
            problem += f"; did you mean {near}?"
        where = document.where if document else f"group {violation.group}"
        is_typed = document is not None and isinstance(document.object, QuotaGroup)
        return InputError(f"{where}: {field_in_manifest(violation.field, is_typed)}: {problem}")

    def violations(self) -> Iterator[InputError]:
        """All that keeps these specs from being applied together, causes first."""
        yield from self.errors
        if not self.flavors.errors:
            yield from map(
                self.locate, finish(Engine().review(Change(tuple(self.specs), flavors=self.flavors.all)))
            )

    def without_any_flavor(self) -> Iterator[tuple[QuotaSpec, str]]:
        """Where the files have no Flavor at all: each name with an `@`, which is then an ordinary resource's."""
        for spec in () if self.flavors.by_name else self.specs:
            for field, problem in unknown_flavors(spec, Flavors()):
                yield spec, str(self.locate(Violation(spec.name, field, f"{problem} in these files")))


def read_specs(documents: Sequence[Document]) -> Specs:
    """The objects that Koordinator keeps for its built-in groups are passed over."""
    flavors = read_flavors(documents)
    found = Specs([], {}, list(flavors.errors), unread_quotas(documents), flavors)
    read = [
        (each, readers.read_spec(each.object)) for each in documents if isinstance(each.object, GroupObject)
    ]
    passed_over = superseded([reading.spec for _, reading in read])
    found.warnings.extend(
        f"{read[at][0].where}: a QuotaGroup has the same name, so this object is ignored"
        for at in sorted(passed_over)
    )
    read = [each for at, each in enumerate(read) if at not in passed_over]
    repeated = repeated_names([reading.spec for _, reading in read])
    for position, (document, reading) in enumerate(read):
        name = reading.spec.name
        if name in BUILT_IN:
            found.warnings.append(f"{document.where}: the group is built in, so this object is ignored")
        elif position in repeated:
            first = read[repeated[position]][0]
            problem = f"group {name} is already defined at {first.source}:{first.line}"
            if name != document.object.metadata.name:
                problem += "; a group of this apiVersion is named after its namespace"
            found.errors.append(InputError(f"{document.where}: metadata.name: {problem}"))
        else:
            found.specs.append(reading.spec)
            found.documents[name] = document
            found.errors.extend(found.locate(Violation.of(error)) for error in reading.errors)
            found.warnings.extend(f"{document.where}: {warning}" for warning in reading.warnings)
            found.warnings.extend(
                f"{document.where}: {warning}" for warning in rounding_warnings(reading.spec)
            )
    return found


def rounding_warnings(spec: QuotaSpec) -> Iterator[str]:
    """Bytes get none: `0.1Gi` is rounded by less than one."""
    for field, limits in (("min", spec.min), ("max", spec.max), ("lendingLimit", spec.lending_limit)):
        for resource, amount in limits.amounts.items():
            if not counts_bytes(resource) and (counted := to_quantity(resource, amount)) != limits[resource]:
                yield f"spec.{field}.{resource}: {limits[resource]} is rounded up, and counts as {counted}"


def field_in_manifest(field: str, is_typed: bool) -> str:
    """A QuotaGroup has a field for what an ElasticQuota says in labels and annotations. It has no tree of its own."""
    head = field.partition(".")[0]
    if head == "name":
        return "metadata.name"
    if is_typed or head in ("min", "max"):
        return "spec.parent" if head == "tree-id" else f"spec.{field}"
    return f"{'annotation' if head in _ANNOTATIONS else 'label'} {readers.PREFIX}{field}"
