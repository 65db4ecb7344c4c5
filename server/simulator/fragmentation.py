"""Measures the room that stands idle because it is split over nodes. It only watches, and decides nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import QuotaPod, Reason
from quota.elastic.engine import Engine, Flavors, NodeInfo
from quota.objects.node import Taint
from server.files.trace import TraceJob
from server.simulator.nodes import JobShape, placement_for, shape_of

_NO_POD_LIMIT = 1 << 62


class _FreeRoom:
    """On the nodes that have the same taints and flavor, and so are open to the same jobs."""

    def __init__(self) -> None:
        self.total = Counter[str]()
        self.by_node = defaultdict[str, Counter[str]](Counter)

    def add(self, node: str, amounts: Mapping[str, int], sign: int = 1) -> None:
        for resource, amount in amounts.items():
            self.total[resource] += sign * amount
            self.by_node[node][resource] += sign * amount


class FragmentationMeter:
    """A waiting job is *stranded* while its quota admits it, and the free room would hold it but no one node does.

    For a gang, that is while the free room would hold all its pods, but the nodes have too few places for them.

    Say two 8-GPU nodes each run a 1-GPU job, and an 8-GPU job waits for 100 s. 14 GPUs are idle and it would have
    used 8 of them, so 800 GPU-seconds are lost. With two such jobs waiting, all 14 count.
    """

    def __init__(
        self, nodes: Sequence[NodeInfo], engine: Engine, backfill: Engine | None, flavors: Flavors
    ) -> None:
        """`backfill` is an empty engine with the same quotas and one pool, if the policy backfills.

        `engine` says that a pod may backfill only once it has found a node. This one is told of the running pods,
        and says whether it could have if the nodes were one.
        """
        self._engine, self._backfill, self._flavors = engine, backfill, flavors
        self._flavor_of = {node.name: node.flavor for node in nodes}
        self._rooms = defaultdict[tuple[tuple[Taint, ...], str], _FreeRoom](_FreeRoom)
        self._room_of = {node.name: self._rooms[node.taints, node.flavor] for node in nodes}
        for node in nodes:
            self._room_of[node.name].add(node.name, {"pods": _NO_POD_LIMIT, **node.allocatable.amounts})
        self._open: dict[tuple[ResourceList, str], dict[str, list[_FreeRoom]]] = {}
        self._waiting = defaultdict[JobShape, Counter[str]](Counter)
        """How many jobs, by their shape and then their group."""
        self.lost = Counter[str]()
        """By resource: amount times milliseconds."""

    def note_waiting(self, job: TraceJob) -> None:
        self._waiting[shape_of(job)][job.quota] += 1

    def note_started(self, job: TraceJob, pods: Sequence[QuotaPod]) -> None:
        self._waiting[shape := shape_of(job)] -= {job.quota: 1}
        if not self._waiting[shape]:
            del self._waiting[shape]
        for pod in pods:
            self._room_of[pod.node_name].add(pod.node_name, _needs(pod.requests), -1)
            if self._backfill:
                self._backfill.apply_pod(replace(pod, gang=None, flavor=self._flavor_of[pod.node_name]))

    def note_gone(self, pod: QuotaPod) -> None:
        self._room_of[pod.node_name].add(pod.node_name, _needs(pod.requests))
        if self._backfill:
            self._backfill.delete_pod(pod.uid)

    def elapse(self, milliseconds: int) -> None:
        """Nothing has changed for so long."""
        wanted, rooms = Counter[str](), defaultdict[str, set[_FreeRoom]](set)
        for (requests, size, flavor), groups in self._waiting.items():
            options = self._open_to(requests, flavor)
            if not (split := [each for each in options if _is_split(options[each], requests, size)]):
                continue
            total = requests * size
            for group, jobs in groups.items():
                admitted = [each for each in split if self._is_admitted(group, total, each)]
                for resource, amount in total.amounts.items() if admitted else ():
                    wanted[resource] += jobs * amount
                    rooms[resource].update(*(options[each] for each in admitted))
        for resource, amount in wanted.items():
            self.lost[resource] += min(amount, _free(rooms[resource], resource)) * milliseconds

    def _open_to(self, requests: ResourceList, asked: str) -> dict[str, list[_FreeRoom]]:
        """By the flavor that a job would get there. For one that gets none, all the rooms count together."""
        if (found := self._open.get((requests, asked))) is None:
            found = self._open[requests, asked] = {}
            tolerates, gets_one = placement_for(requests).tolerates, self._flavors.divided_part(requests)
            for (taints, flavor), room in self._rooms.items():
                if asked in ("", flavor) and all(map(tolerates, taints)):
                    found.setdefault(flavor if gets_one else asked, []).append(room)
        return found

    def _is_admitted(self, group: str, requests: ResourceList, flavor: str) -> bool:
        pod = QuotaPod("stranded", quota=group, requests=requests, flavor=flavor)
        decision = self._engine.check_alone(pod)
        may_backfill = self._backfill if decision.reason is not Reason.OVER_BUDGET else None
        return decision.fits or bool(may_backfill and may_backfill.pre_filter(pod).fits)


def _is_split(rooms: Collection[_FreeRoom], requests: ResourceList, size: int) -> bool:
    needs = _needs(requests).items()
    if any(_free(rooms, resource) < amount * size for resource, amount in needs):
        return False
    nodes = [free for room in rooms for free in room.by_node.values()]
    for resource, amount in needs:
        nodes = [free for free in nodes if free[resource] >= amount]
    return len(nodes) < size and sum(min(free[name] // n for name, n in needs) for free in nodes) < size


def _needs(requests: ResourceList) -> dict[str, int]:
    return {**requests.amounts, "pods": 1}


def _free(rooms: Collection[_FreeRoom], resource: str) -> int:
    return sum(room.total[resource] for room in rooms)
