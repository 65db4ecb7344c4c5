"""Each ClusterQueue becomes a group, below one for its cohort."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from quota.importing.draft import Draft, Made, Source, read_amount
from quota.importing.kueue_amounts import Amounts, read_amounts
from quota.importing.kueue_flavors import import_flavors
from quota.importing.kueue_namespaces import STOPPED, namespaces_by_queue, selector_of
from quota.importing.trees import for_each, parents_first, whole_weights
from quota.objects.kueue import ClusterQueue, Cohort, LocalQueue
from quota.objects.quota_group import QuotaGroupSpec
from quota.quantity import Quantity
from quota.resources import NO_RESOURCES

_RESERVE_AFTER = {"StrictFIFO": "0s", "BestEffortFIFO": "never"}
_DIFFERENCES = {
    "spec.namespaceSelector": "every pod of a group's namespaces counts, whether or not it names a queue",
    "spec.resourceGroups": "a resource that no ClusterQueue covers is not limited, where Kueue refuses it; and "
    "where the nodes have less than the quotas add up to, the mins shrink in proportion",
    "spec.fairSharing": "what is idle in a cohort is always divided by weight, and for each resource on its own",
    "spec.preemption": "--reclaim turns reclaim on or off for all groups at once",
    "spec.resourceGroups[*].coveredResources": "each is counted as pods request it, since the resource "
    "transformations and deviceClassMappings of Kueue's Configuration are not read",
}


@dataclass(eq=False)
class _Member:
    """A ClusterQueue or a cohort. A cohort may be only a name, with no Cohort object."""

    group: str
    origin: Source[ClusterQueue | Cohort]
    amounts: Amounts
    weight: Quantity
    parent: _Member | None = None


def import_kueue(draft: Draft) -> None:
    queues, members = _tree(draft)
    pairs = sorted({pair for each in members for pair in each.amounts.quotas})
    resources = {resource for resource, _ in pairs}
    weights = whole_weights({each: each.weight for each in members}, {each: each.parent for each in members})
    namespaces = namespaces_by_queue(draft, {name: each.group for name, each in queues.items()})
    sources = {queues[it.name]: it for it in draft.of_kind(ClusterQueue)}
    has_locals = bool(draft.of_kind(LocalQueue))
    for member in members:
        amounts, parent, queue = member.amounts, member.parent, sources.get(member)
        amounts.set_ceilings(pairs, parent.amounts if parent else None)
        ceiling, inherited = amounts.max(), parent.amounts.max() if parent else NO_RESOURCES
        ceiling = ceiling.mask(name for name in ceiling if ceiling[name] != inherited.get(name))
        listed = sorted(namespaces[queue.name]) if queue else []
        spec = QuotaGroupSpec(
            parent=parent.group if parent else "",
            namespaces=tuple(listed),
            namespace_selector=selector_of(draft, queue, member.group, has_locals)
            if queue and not listed
            else None,
            min=amounts.min(),
            max=ceiling,
            weight=for_each({*resources, *ceiling}, weights[member]) if parent else NO_RESOURCES,
            lending_limit=amounts.lending_limit(),
            reserve_after=_RESERVE_AFTER[queue.object.spec.queueing_strategy] if queue else None,
        )
        draft.groups[member.group] = Made(spec, member.origin)
        if queue:
            uncovered = resources - {resource for resource, _ in amounts.quotas}
            for field, text in _differences(queue.object, uncovered):
                draft.note(queue, field, text)
    for field, text in _DIFFERENCES.items() if queues else ():
        draft.note("every ClusterQueue", field, text)


def _tree(draft: Draft) -> tuple[dict[str, _Member], list[_Member]]:
    """The ClusterQueues by name, and all members with parents first. A cohort's amounts include its children's."""
    flavors = import_flavors(draft)
    queues = {each.name: _member(draft, each, "queue", flavors) for each in draft.of_kind(ClusterQueue)}
    cohorts = {each.name: _member(draft, each, "cohort", flavors) for each in draft.of_kind(Cohort)}
    for member in [*queues.values(), *cohorts.values()]:
        if (name := member.origin.object.parent) and name not in cohorts:
            group = draft.take_name(name, "cohort", member.origin, "its cohort")
            cohorts[name] = _Member(group, member.origin, Amounts(), Quantity(1))
        member.parent = cohorts.get(name)
    parents = {each: each.parent for each in [*cohorts.values(), *queues.values()]}
    members = parents_first(parents, {each: each.origin for each in parents})
    for member in reversed(members):
        if member.parent:
            member.parent.amounts.add_child(member.amounts)
    return queues, members


def _member(
    draft: Draft, source: Source[ClusterQueue | Cohort], suffix: str, flavors: Mapping[str, str]
) -> _Member:
    field = "spec.fairSharing.weight"
    weight = read_amount(source.object.spec.fair_sharing.weight, source, field)
    if not source.object.parent:
        if weight != Quantity(1):
            draft.note(source, field, "not carried over: outside a cohort there is nothing to borrow")
    elif not weight:
        draft.note(
            source, field, "a zero would never borrow here, so it gets a weight far below its siblings'"
        )
    group = draft.take_name(source.name, suffix, source)
    return _Member(group, source, read_amounts(draft, source, flavors), weight)


def _differences(queue: ClusterQueue, uncovered: set[str]) -> Iterator[tuple[str, str]]:
    spec, preemption, choice = queue.spec, queue.spec.preemption, queue.spec.flavor_fungibility
    if uncovered:
        names = ", ".join(sorted(uncovered))
        yield "spec.resourceGroups", f"it does not cover {names}, as others do, so its max of that is 0"
    if spec.stop_policy != "None":
        yield "spec.stopPolicy", STOPPED
    if preemption.reclaim_within_cohort != "Never":
        text = "it takes --reclaim on, which evicts borrowers whatever their priority"
        yield "spec.preemption.reclaimWithinCohort", text
    if preemption.borrow_within_cohort.policy != "Never":
        text = "not carried over: a priority never takes another group's share"
        yield "spec.preemption.borrowWithinCohort", text
    if preemption.within_cluster_queue != "Never":
        text = "not carried over: a group has no such setting, and pods' own PriorityClasses order its queue"
        yield "spec.preemption.withinClusterQueue", text
    if any(group.flavors[1:] for group in spec.resource_groups):
        if queue.parent and choice.when_can_borrow != "TryNextFlavor":
            text = "a pod tries every flavor in which its min covers it before it borrows in any"
            yield "spec.flavorFungibility.whenCanBorrow", text
        if choice.when_can_preempt != "TryNextFlavor":
            text = "a pod takes any flavor that has room before anything is evicted for it"
            yield "spec.flavorFungibility.whenCanPreempt", text
