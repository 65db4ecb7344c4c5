"""Plays the kubelets and the controllers on a private state: pods end when they say, and evicted ones are replaced."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence

from msgspec.structs import replace

from quota.elastic.model.lifetime import OVERRUN
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, charge_of, workload_of
from quota.elastic.reclaim.projection import grace_of
from quota.elastic.state.endings import Ending
from quota.elastic.state.quota_state import QuotaState
from quota.objects.pod import Toleration
from quota.steps import Steps


class Kubelets:
    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._ends: list[Ending] = []
        """A heap. The entry of a pod that has gone stays until it comes to the top."""

    def follow(self, info: PodInfo) -> None:
        """Call it for each pod at the beginning, and again when one starts."""
        state, pod = self._state, info.pod
        if not info.is_assigned:
            end = pod.lifetime.deadline_at if pod.lifetime else math.inf
            end = end if state.now <= end + OVERRUN else math.inf
        elif not state.nodes.is_ready(pod.node_name):
            end = math.inf if pod.terminates_at is None else pod.terminates_at
        else:
            end = state.pods.endings.next_of(pod, state.now)
        if end < math.inf:
            heapq.heappush(self._ends, (end, pod.uid))

    def next_end(self) -> float:
        while self._ends and self._ends[0][1] not in self._state.pods.infos:
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else math.inf

    def end_due(self) -> Steps[list[str]]:
        """Returns the UIDs of the pods that have ended. One that another pod owns ends with that."""
        pods, ended = self._state.pods, list[str]()
        while self.next_end() <= self._state.now:
            end, uid = heapq.heappop(self._ends)
            for each in pods.dependents.get(uid, {}).values():
                if workload_of(each.pod) == uid:
                    heapq.heappush(self._ends, (end, each.pod.uid))
            pods.remove(pods.infos[uid])
            ended.append(uid)
            yield
        return ended

    def evict(self, uids: Sequence[str]) -> Steps[None]:
        """Each takes its whole grace period to go, and its replacement starts from the beginning."""
        state, jobs = self._state, dict[str, list[PodInfo]]()
        for info in filter(None, map(state.pods.infos.get, uids)):
            pod = info.pod
            jobs.setdefault(pod.gang.key(pod.namespace) if pod.gang else pod.uid, []).append(info)
        for victims in jobs.values():
            replaced = [info.pod for info in victims if self._is_replaced(info.pod)]
            for info in victims:
                self._terminate(info)
                yield
            for pod in replaced:
                self._replace(pod)
                yield

    def _is_replaced(self, pod: QuotaPod) -> bool:
        """Outside a cluster nothing tells of owners, and the caller is taken to submit its pods again."""
        return pod.terminates_at is None and (pod.owner is not None or not self._state.options.in_cluster)

    def _terminate(self, info: PodInfo) -> None:
        state = self._state
        if grace := grace_of(state, info.pod):
            state.pods.update(info, replace(info.pod, terminates_at=state.now + grace), info.state)
            self.follow(info)
        else:
            state.pods.remove(info)

    def _replace(self, old: QuotaPod) -> None:
        """Its UID sorts as the old one does, since that breaks ties in the queue.

        A cluster's bound pods have lost their tolerations, so it gets those for the old one's node.
        """
        now, node = self._state.now, self._state.nodes.nodes.get(old.node_name)
        if node and node.taints and not (old.placement and old.placement.tolerations):
            tolerations = tuple(Toleration(key=each.key, operator="Exists") for each in node.taints)
            old = replace(old, placement=replace(old.placement or Placement(), tolerations=tolerations))
        pod = replace(old, uid=f"{old.uid}+", node_name="", nominated_node="", created=now, started=None)
        self._state.pods.add(info := PodInfo(pod, PodState.PENDING, pod, charge_of(pod)))
        self.follow(info)
