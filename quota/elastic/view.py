"""The engine's state, read-only. What it returns is live, and may change at any pause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from quota.elastic.model.pod import PodInfo, QuotaPod, is_to_be_placed
from quota.elastic.model.views import GangPhase, GangView, GroupView, PodView, phase_of
from quota.elastic.predict.unknowns import unknown_needs
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.specs import advice
from quota.elastic.specs.objects import QuotaObjects
from quota.elastic.state.figures import FigureReader, capacity_of, uncounted_use
from quota.elastic.state.namespaces import as_stored
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.elastic.state.unmet import unmet_guarantees
from quota.objects.pod import PodSpec
from quota.resources import NO_RESOURCES, ResourceList
from quota.steps import Steps, in_slices


class StateView:
    def __init__(self, state: QuotaState, objects: QuotaObjects) -> None:
        self._state, self._objects = state, objects
        self.groups: Mapping[str, GroupView] = state.groups
        """All but the roots."""
        self.pods: Mapping[str, PodView] = state.pods.infos
        self.pending: Mapping[str, PodView] = state.pods.pending
        self.gangs: Mapping[str, GangView] = state.gangs.by_key

    @property
    def version(self) -> int:
        """Goes up with every change to a spec, the capacity, a node or a pod."""
        return self._state.version

    @property
    def now(self) -> float:
        return self._state.now

    @property
    def spec_version(self) -> int:
        return self._state.spec_version

    @property
    def evictions_paused_by(self) -> str:
        return self._objects.paused_by

    @property
    def has_capacity(self) -> bool:
        return self._state.stated_capacity is not None or bool(self._state.nodes.nodes)

    @property
    def stated_capacity(self) -> ResourceList:
        return self._state.stated_capacity or NO_RESOURCES

    @property
    def capacity_of_nodes(self) -> ResourceList:
        return ResourceList.from_amounts(self._state.nodes.capacity.total)

    def is_listed_by_nodes(self, resource: str) -> bool:
        return self._state.nodes.capacity.is_listed(resource)

    def capacity(self, group: GroupView, resource: str) -> int | None:
        """All that the group's tree has; None if there is no limit."""
        pool = cast("QuotaInfo", group).root.accounts.get(resource)
        return capacity_of(pool) if pool else 0

    def plain(self, resource: str) -> str:
        """`gpu` of `gpu@h100`, if there is such a flavor. Any other name is returned as it is."""
        return self._state.flavors.plain(resource)

    def figure_reader(self) -> FigureReader:
        return FigureReader(self._state.options, self._state.flavors)

    def uncounted_use(self, group: GroupView) -> dict[str, int]:
        """What the group's own pods use of the resources that it does not count."""
        return uncounted_use(cast("QuotaInfo", group))

    def roots(self) -> list[GroupView]:
        """The default tree's root, then those of the named trees."""
        return [root for _, root in sorted(self._state.tree.roots.items())]

    def group_of_namespace(self, namespace: str) -> str:
        return self._state.membership.home(namespace)

    @property
    def selects_namespaces(self) -> bool:
        return bool(self._state.membership.namespaces.selectors)

    def would_move(self, namespace: str, labels: Mapping[str, str]) -> bool:
        """Whether applying a Namespace with these labels would change where its pods may start."""
        membership = self._state.membership
        if (old := membership.namespaces.labels.get(namespace)) is None:
            return self.selects_namespaces
        homes = {
            membership.home_with(namespace, as_stored(namespace, each))
            for each in (labels, {**old, **labels})
        }
        return homes != {membership.home(namespace)}

    def warning_about(self, group: str) -> str:
        """The first thing that is wrong with the group's object, if anything is."""
        return self._state.warnings.get(group, "")

    def group_for(self, pod: QuotaPod) -> str:
        """The group that the pod would start in; empty if it may start in none."""
        group, refusal = self._state.membership.of(pod)
        return "" if refusal else group

    def unknown_needs(self, pod: QuotaPod, spec: PodSpec) -> Iterator[str]:
        """For people: why a pod that is predicted to start may not."""
        return unknown_needs(self._state, pod, spec)

    def only_flavor(self, uid: str) -> str:
        """The one that the pod runs on, or the only one that it could. Empty if there are several, or none."""
        flavors = self._state.pods.infos[uid].flavors
        return flavors[0] if len(flavors) == 1 else ""

    def pods_in(self, namespace: str) -> Sequence[PodView]:
        return self._state.pods.in_namespace(namespace)

    def unplaced_pods(self) -> Steps[list[PodView]]:
        """The pods that a scheduler is trying to place, whether it is quota that stops them or not."""
        waiting: list[PodView] = []
        for infos in in_slices(list(self.pending.values())):
            yield
            waiting += [info for info in infos if is_to_be_placed(info.pod)]
        return waiting

    def unmet_guarantees(self, unplaced: Sequence[PodView]) -> Steps[dict[tuple[str, str], int]]:
        """By group and resource, with no zeros: what these `unplaced_pods` ask for within an effective min."""
        yield from self.review_gangs()
        return (yield from unmet_guarantees(self._state, cast("Sequence[PodInfo]", unplaced)))

    def review_gangs(self) -> Steps[None]:
        """Bring `gangs` up to date. They may have changed since the queue's last pass."""
        return self._state.gang_review.catch_up()

    def gang_counts(self) -> Steps[dict[str, Counter[GangPhase]]]:
        """For the groups that have gangs."""
        yield from self.review_gangs()
        counts = defaultdict[str, Counter[GangPhase]](Counter)
        for gangs in in_slices(list(self.gangs.values())):
            for gang in gangs:
                if gang.started or gang.waiting:
                    counts[gang.group][phase_of(gang)] += 1
            yield
        return dict(counts)

    def gang_awaited_by(self, pod: QuotaPod) -> GangView | None:
        """The gang of a waiting pod, unless that is whole and the pod waits by itself."""
        return self._state.gangs.unless_whole(pod)

    def reservation_counts(self) -> Counter[Kind]:
        table = self._state.reservations
        counts = Counter(
            each.kind for each in table.by_uid.values() if each.kind.is_nomination or not each.is_held
        )
        counts[Kind.HOLD] = len(table.holds.times)
        return counts

    def budget_used_hours(self, name: str) -> dict[str, float]:
        return self._state.over_time.spending.used_hours(self._state.groups[name])

    def advice_on_group(self, name: str) -> Iterator[str]:
        return advice.about_group(self._state, self._state.groups[name], advice.on_offer(self._state))

    def advice_on_pod(self, uid: str) -> Iterator[str]:
        return advice.about_pod(self._state, self._state.pods.infos[uid])

    def advice_on_capacity(self) -> Iterator[str]:
        return advice.about_capacity(self._state)
