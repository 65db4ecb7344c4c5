"""Which running pods are spared first: one by one, and as whole sets. It is not the queue's order."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from quota.elastic.model.gang import gang_uid
from quota.elastic.model.pod import PodInfo, QuotaPod, workload_of
from quota.elastic.state.quota_state import QuotaState


def victim_order(state: QuotaState, info: PodInfo) -> tuple[bool, bool, int, float, str, str]:
    """A pod that others would end with, then the highest priority, then the oldest, then by name.

    Victims come from the other end. There, before all, are the pods that do no work: those that are being deleted, or
    are released and not bound.
    """
    pod = info.pod
    return (
        pod.terminates_at is not None or not pod.node_name,
        pod.uid not in state.pods.dependents and not (pod.gang and breaks_its_gang(state, pod)),
        -pod.priority,
        pod.created,
        pod.name,
        pod.uid,
    )


def breaks_its_gang(state: QuotaState, pod: QuotaPod, gone: Collection[PodInfo] = ()) -> bool:
    """Whether too few members would be left, once these have gone too. If not, the pod is surplus, or the last."""
    gang = state.gangs.of(pod)
    if gang is None or pod.uid not in gang.started:
        return False
    gone = [each for each in gone if each.pod.uid in gang.started]
    return len(gang.started) > len(gone) + 1 and not gang.can_spare([gang.started[pod.uid], *gone])


def job_of(pod: QuotaPod) -> str:
    """What is hurt if the pod goes: its gang, or else its controller."""
    return gang_uid(pod.gang.key(pod.namespace)) if pod.gang else workload_of(pod)


def with_owned(state: QuotaState, victims: Collection[PodInfo]) -> list[PodInfo]:
    """The pods, and after them all that would end with them."""
    ending, seen = list(victims), set(victims)
    for owner in ending:
        named = state.pods.dependents.get(owner.pod.uid, {}).values()
        # Anyone can name any UID, but Kubernetes knows no owner in another namespace.
        owned = [each for each in named if each not in seen and each.pod.namespace == owner.pod.namespace]
        ending += owned
        seen.update(owned)
    return ending


class Harm(NamedTuple):
    """What evicting some pods costs. The least is chosen, field by field."""

    with_owners: int
    """The pods that own others, and those others; and the members of gangs that go whole."""
    cuts_into_min: bool
    """A group would be left below its effective min, since a pod that is partly borrowed goes whole."""
    workloads: int
    top_priority: int
    newly_hurt: int
    """The workloads that are not losing pods already."""
    pods: int
    age: float

    @property
    def is_mild(self) -> bool:
        """Whether the search may settle for it early."""
        return not (self.with_owners or self.cuts_into_min) and self.workloads <= 1


def harm_of(
    state: QuotaState,
    victims: Collection[PodInfo],
    hurt: Collection[str] = (),
    cuts_into_min: bool = False,
    of_whole_gangs: int = 0,
) -> Harm:
    """A pod that is being deleted anyway costs nothing."""
    pods, dependents = [info.pod for info in victims if info.pod.terminates_at is None], state.pods.dependents
    workloads = {job_of(pod) for pod in pods}
    return Harm(
        sum(1 + len(dependents[pod.uid]) for pod in pods if pod.uid in dependents) + of_whole_gangs,
        cuts_into_min,
        len(workloads),
        max((pod.priority for pod in pods), default=0),
        sum(each not in hurt for each in workloads),
        len(pods),
        -min((pod.created for pod in pods), default=0),
    )
