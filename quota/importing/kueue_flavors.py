"""ResourceFlavors become Flavors, in one order for all ClusterQueues."""

from __future__ import annotations

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from quota.elastic.engine import NO_FLAVOR
from quota.importing.draft import CannotImportError, Draft, Made
from quota.objects.flavor import FlavorSpec
from quota.objects.kueue import ClusterQueue, ResourceFlavor

_ORDER_STEP = 10


def import_flavors(draft: Draft) -> dict[str, str]:
    """By ResourceFlavor: the Flavor that has its nodes, or `NO_FLAVOR` where that is any node."""
    by_labels = {each.spec.node_labels: name for name, each in draft.flavors.items()}
    names, new = {}, {}
    for each in draft.of_kind(ResourceFlavor):
        labels = each.object.spec.node_labels
        name = names[each.name] = by_labels.setdefault(labels, each.name) if labels else NO_FLAVOR
        if not labels:
            text = (
                "it has none, so it makes no Flavor, and its quotas are added to those of the plain resources"
            )
            draft.note(each, "spec.nodeLabels", text)
        elif name != each.name:
            text = f"a node has one flavor, and {name} has the same labels, so its quotas are added to that one's"
            draft.note(each, "spec.nodeLabels", text)
        elif name not in draft.flavors:
            new[name] = each
        elif draft.flavors[name].spec.node_labels != labels:
            raise CannotImportError(each, "spec.nodeLabels", "the Flavor of this name has other labels")
    order = _order(draft, names)
    for name, each in new.items():
        draft.flavors[name] = Made(
            FlavorSpec(node_labels=each.object.spec.node_labels, order=order[name]), each
        )
    if new:
        draft.note(
            "every ResourceFlavor",
            "spec.nodeLabels",
            "a pod may also run on a node that has no flavor, where only the max of the plain resource holds",
        )
    return names


def _order(draft: Draft, names: dict[str, str]) -> dict[str, int]:
    """One that agrees with each ClusterQueue's lists, as far as those before it allow."""
    after: dict[str, set[str]] = {name: set() for name in names.values()}
    agreed: dict[tuple[str, ...], bool] = {}
    for queue in draft.of_kind(ClusterQueue):
        for at, group in enumerate(queue.object.spec.resource_groups):
            listed = tuple(dict.fromkeys(names[each.name] for each in group.flavors if each.name in names))
            if listed not in agreed:
                more = after | {
                    later: after[later] | {sooner} for sooner, later in pairwise(listed) if sooner
                }
                agreed[listed] = False
                with suppress(CycleError):
                    TopologicalSorter(more).prepare()
                    after, agreed[listed] = more, NO_FLAVOR not in listed[:-1]
            if not agreed[listed]:
                text = (
                    "not tried in this order: all groups have one order, and nodes with no flavor come last"
                )
                draft.note(queue, f"spec.resourceGroups[{at}].flavors", text)
    order: dict[str, int] = {}
    for name in TopologicalSorter(after).static_order():
        order[name] = max((order[each] + _ORDER_STEP for each in after[name]), default=0)
    return order
