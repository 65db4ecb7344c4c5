"""From documents to the engine's state, all or nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from quota import ResourceList
from quota.devices.inventory import Inventory
from quota.elastic import InvalidError, Options, pod_from_object
from quota.elastic.engine import (
    Engine,
    GangReader,
    lifetimes,
    readers,
)
from quota.objects import Node, Pod
from quota.objects.devices import DeviceClass, ResourceClaim, ResourceSlice
from quota.objects.kinds import NAMESPACES, find_kind
from quota.objects.workloads import Job, PriorityClass
from quota.steps import finish
from server.files.documents import Document
from server.files.errors import InputError
from server.files.lookup import FileObjects
from server.files.specs import read_specs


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
