"""From documents to the engine's state, all or nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from quota import ResourceList
from quota.devices.inventory import Inventory
from quota.elastic import InvalidError, Options, QuotaSpec, pod_from_object
from quota.elastic.engine import (
    BUILT_IN,
    Change,
    Engine,
    Flavors,
    GangReader,
    Rule,
    Violation,
    lifetimes,
    readers,
    repeated_names,
    superseded,
    unknown_flavors,
)
from quota.objects import Node, Pod, QuotaGroup
from quota.objects.devices import DeviceClass, ResourceClaim, ResourceSlice
from quota.objects.kinds import NAMESPACES, find_kind
from quota.objects.quotas import GroupObject
from quota.objects.workloads import Job, PriorityClass
from quota.resources import counts_bytes, to_quantity
from quota.steps import finish
from server.files.documents import Document
from server.files.errors import InputError, nearest
from server.files.flavors import FileFlavors, read_flavors
from server.files.lookup import FileObjects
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
        return InputError(f"{where}: {spelt(violation.field, is_typed)}: {problem}")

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
            found.warnings.extend(f"{document.where}: {warning}" for warning in rounded(reading.spec))
    return found


def rounded(spec: QuotaSpec) -> Iterator[str]:
    """A part of a byte, as in `0.1Gi`, is not worth a word."""
    for field, limits in (("min", spec.min), ("max", spec.max), ("lendingLimit", spec.lending_limit)):
        for resource, amount in limits.amounts.items():
            if not counts_bytes(resource) and (counted := to_quantity(resource, amount)) != limits[resource]:
                yield f"spec.{field}.{resource}: {limits[resource]} is rounded up, and counts as {counted}"


def load(
    documents: Sequence[Document],
    options: Options,
    capacity: ResourceList | None,
    reclaim_after: float = 30.0,
    now: float = 0.0,
    gangs: GangReader | None = None,
) -> Engine:
    """An engine with the documents' flavors, groups, namespaces, nodes and pods.

    With no `capacity`, it is that of all the nodes. Pods are in gangs only where there is a queue.
    """
    return load_with_devices(documents, options, capacity, reclaim_after, now, gangs)[0]


def load_with_devices(
    documents: Sequence[Document],
    options: Options,
    capacity: ResourceList | None,
    reclaim_after: float,
    now: float,
    gangs: GangReader | None,
) -> tuple[Engine, Inventory]:
    engine = Engine(options, reclaim_after, now)
    specs = read_specs(documents)
    for error in (*specs.violations(), *repeats(documents)):
        raise error
    engine.set_flavors(specs.flavors.all)
    engine.apply_quotas(specs.specs)
    try:
        if capacity is not None:
            engine.set_capacity(capacity)
    except InvalidError as error:
        raise InputError(f"--{error}") from None
    objects = [document.object for document in documents]
    priorities = {each.metadata.name: each.value for each in objects if isinstance(each, PriorityClass)}
    gangs, lookup = gangs or GangReader(), FileObjects(documents).find
    devices = Inventory.of(engine, objects)
    jobs = lifetimes.JobLifetimes(it for it in objects if isinstance(it, Job))
    for each in objects:
        if find_kind(each.api_version, each.kind) is NAMESPACES:
            engine.apply_namespace(each.metadata.name, each.metadata.labels)
        elif isinstance(each, Node):
            node = devices.supply.totals.applied_to(readers.node_from_object(each, time.time()))
            engine.put_node(node.name, replace(node, in_service=True, ready=node.ready and node.in_service))
        elif isinstance(each, Pod) and not each.finished:
            pod = pod_from_object(each)
            if each.spec.priority is None:
                pod = replace(pod, priority=priorities.get(each.spec.priority_class_name, 0))
            pod = jobs.applied_to(pod)
            if options.queue and (gang := gangs.gang_of(each, lookup)):
                pod = replace(pod, gang=gang)
            engine.apply_pod(devices.applied_to(pod, each))
    for uid in sorted(devices.urgent | devices.stale | finish(devices.narrowing.catch_up())):
        engine.apply_pod(devices.applied_to(devices.claimants[uid].pod, devices.claimants[uid].record))
    return engine, devices


def repeats(documents: Sequence[Document]) -> Iterator[InputError]:
    """A pod, node or object of DRA that is defined twice would count once, or twice, by chance."""
    seen: dict[tuple[str, str, str], Document] = {}
    for document in documents:
        if isinstance(document.object, Pod | Node | DeviceClass | ResourceSlice | ResourceClaim):
            metadata = document.object.metadata
            for field, value in (("name", metadata.key), ("uid", metadata.uid)):
                first = seen.setdefault((document.object.kind, field, value), document)
                if value and first is not document:
                    yield InputError(
                        f"{document.where}: metadata.{field}: it is also at {first.source}:{first.line}"
                    )
                    break


def spelt(field: str, is_typed: bool) -> str:
    """A QuotaGroup has a field for what an ElasticQuota says in labels and annotations. It has no tree of its own."""
    head = field.partition(".")[0]
    if head == "name":
        return "metadata.name"
    if is_typed or head in ("min", "max"):
        return "spec.parent" if head == "tree-id" else f"spec.{field}"
    return f"{'annotation' if head in _ANNOTATIONS else 'label'} {readers.PREFIX}{field}"
