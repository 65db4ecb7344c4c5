"""Each of Volcano's Queues becomes a group.

Its min is the larger of `deserved` and `guarantee`, and it lends all of that but the guarantee. So a queue that
deserves 8 and is guaranteed 3 has a min of 8 and a lending limit of 5.
"""

from __future__ import annotations

from collections.abc import Iterator

from quota.importing.draft import CHECK_CLASS, NO_POD_COUNT, Draft, Made, Source, without_pods
from quota.importing.trees import for_each, parents_first, whole_weights
from quota.importing.volcano_tree import ROOT_QUEUE, Place, places_of
from quota.objects.devices import PER_CLASS
from quota.objects.quota_group import QuotaGroupSpec
from quota.objects.volcano import Queue
from quota.resources import NO_RESOURCES, ResourceList

QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
_ALWAYS_SHARED = ("cpu", "memory")
_DEVICES = "deviceclass/"
"""`deviceclass/CLASS` is a number of devices, and `DIMENSION.deviceclass/CLASS` an amount of their capacity."""
_RESERVE_AFTER = {"fifo": "0s", "traverse": "never"}


def import_volcano(draft: Draft) -> None:
    queues = draft.of_kind(Queue)
    for each in queues:
        for field, text in _differences(each.object):
            draft.note(each, field, text)
    places = places_of(draft, [each for each in queues if each.name != ROOT_QUEUE])
    parents = {each: each.parent for each in places}
    places = parents_first(parents, {each: each.origin for each in places})
    weights = whole_weights({each: each.weight for each in places}, parents)
    resources = sorted({*_ALWAYS_SHARED, *(name for each in places for name in _named(each.origin.object))})
    mins, namespaces = _mins(draft, places), _namespaces(draft, places)
    for place in places:
        spec = place.origin.object.spec if place.is_queue else None
        kept = _counted(spec.guarantee.resource).without_zeros() if spec else NO_RESOURCES
        group = QuotaGroupSpec(
            parent=place.parent.group if place.parent else "",
            namespaces=tuple(namespaces.get(place, ())),
            # A group shares only the resources that it counts, and a min of zero counts one with no ceiling.
            min=mins[place] if place.parent else mins[place] + for_each(resources, 0),
            max=_capability(place.origin.object) if spec else NO_RESOURCES,
            weight=for_each(resources, weights[place]),
            lending_limit=mins[place].mask(kept) - kept,
            reserve_after=_RESERVE_AFTER[spec.dequeue_strategy] if spec else None,
        )
        draft.groups[place.group] = Made(group, place.origin)
    if places:
        draft.note(
            "every Queue",
            "spec.weight",
            f"it divides what the mins leave of {', '.join(resources)}, and no other resource is limited; "
            "Volcano's proportion plugin ignores deserved, and its capacity plugin ignores weight",
        )
        draft.note(
            "every Queue", "spec.reclaimable", "--reclaim turns reclaim on or off for all groups at once"
        )


def _resource(name: str) -> str | None:
    """What a group calls it, or None if a group cannot count it."""
    if name.startswith(_DEVICES):
        return name.removeprefix(_DEVICES) + PER_CLASS
    return None if name == "pods" or f".{_DEVICES}" in name else name


def _counted(amounts: ResourceList) -> ResourceList:
    return ResourceList({new: amount for name, amount in amounts.items() if (new := _resource(name))})


def _named(queue: Queue) -> set[str]:
    spec = queue.spec
    in_use = {name for name in queue.status.allocated if "/" in name}
    names = {*spec.capability, *spec.deserved, *spec.guarantee.resource, *in_use}
    return set(filter(None, map(_resource, names)))


def _unlimited(queue: Queue) -> list[str]:
    """To Volcano, a capability of zero is no limit on cpu, memory or a class of devices."""
    zeros = (name for name, amount in queue.spec.capability.items() if not amount)
    return sorted(name for name in zeros if name in _ALWAYS_SHARED or name.startswith(_DEVICES))


def _capability(queue: Queue) -> ResourceList:
    given = queue.spec.capability
    return _counted(given.mask(given.keys() - _unlimited(queue)))


def _mins(draft: Draft, places: list[Place]) -> dict[Place, ResourceList]:
    mins = dict.fromkeys(places, NO_RESOURCES)
    for place in reversed(places):
        if place.is_queue:
            mins[place] = _min(draft, place.origin, mins[place])
        if place.parent:
            mins[place.parent] += mins[place]
    return mins


def _min(draft: Draft, queue: Source[Queue], of_children: ResourceList) -> ResourceList:
    deserved, ceiling = _counted(queue.object.spec.deserved), _capability(queue.object)
    for name in deserved.exceeded(ceiling):
        draft.note(queue, f"spec.deserved.{name}", f"it is cut to the capability of {ceiling[name]}")
    deserved = ResourceList(
        {name: min(amount, ceiling.get(name, amount)) for name, amount in deserved.items()}
    )
    own = deserved.max(_counted(queue.object.spec.guarantee.resource)).without_zeros()
    for name in of_children.exceeded(own + of_children * 0):
        draft.note(
            queue, f"spec.deserved.{name}", f"the min is raised to {of_children[name]}, its children's sum"
        )
    return own.max(of_children)


def _namespaces(draft: Draft, places: list[Place]) -> dict[Place, list[str]]:
    """A job names its queue, and otherwise gets that of its namespace's annotation."""
    queues = {each.origin.name: each for each in places if each.is_queue}
    found, field = dict[Place, list[str]](), f"annotation {QUEUE_ANNOTATION}"
    for name, namespace in draft.namespaces.items():
        if not (wanted := namespace.annotations.get(QUEUE_ANNOTATION)):
            continue
        if wanted not in queues:
            draft.note(namespace, field, f"not carried over: the Queue {wanted} is not in the input")
        elif draft.claim(name, queues[wanted].group, namespace, field):
            found.setdefault(queues[wanted], []).append(name)
    parents = {each.parent for each in places}
    for place in (each for each in queues.values() if each not in found and each not in parents):
        text = "jobs' queue names are not read, and no Namespace in the input names this queue"
        draft.note(place.origin, "metadata.name", f"{text}, {without_pods(place.group)}")
    return found


def _differences(queue: Queue) -> Iterator[tuple[str, str]]:
    spec = queue.spec
    lists = {
        "capability": spec.capability,
        "deserved": spec.deserved,
        "guarantee.resource": spec.guarantee.resource,
    }
    if queue.metadata.name == ROOT_QUEUE:
        yield "metadata.name", "it makes no group: its children are at the top, and share what the nodes have"
        for field in (field for field, amounts in lists.items() if amounts):
            yield f"spec.{field}", "not carried over: to share another amount, give the server --capacity"
        return
    for field, name in ((field, name) for field, amounts in lists.items() for name in amounts.names()):
        if name == "pods":
            yield f"spec.{field}.pods", NO_POD_COUNT
        elif not (resource := _resource(name)):
            yield (
                f"spec.{field}.{name}",
                "not carried over: a group counts whole devices, and not their capacity",
            )
        elif resource != name:
            yield f"spec.{field}.{name}", f"it becomes {resource}; {CHECK_CLASS}"
    for name in _unlimited(queue):
        yield f"spec.capability.{name}", "Volcano takes this zero for no limit, so the max leaves it out"
    if not spec.reclaimable:
        yield "spec.reclaimable", "not carried over: with --reclaim on, what it borrows can be taken back"
    if spec.priority:
        yield "spec.priority", "not carried over: groups have no priority; give it a larger min or weight"
    if queue.status.state not in ("", "Open"):
        yield (
            "status.state",
            f"the queue is {queue.status.state}, but its pods will start; a max of 0 holds them",
        )
