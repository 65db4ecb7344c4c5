"""Measures the room that stands idle because it is split over nodes. It only watches, and decides nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import QuotaPod
from quota.elastic.engine import Engine, NodeInfo
from quota.objects.node import Taint
from server.files.trace import TraceJob
from server.simulator.nodes import JobShape, placement_for

_NO_POD_LIMIT = 1 << 62


class _FreeRoom:
    """On the nodes that have the same taints, and so are open to the same jobs."""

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

    def __init__(self, nodes: Sequence[NodeInfo], engine: Engine, backfill: Engine | None) -> None:
        """`backfill` is an empty engine with the same quotas and one pool, if the policy backfills.

        `engine` says that a pod may backfill only once it has found a node. This one is told of the running pods,
        and says whether it could have if the nodes were one.
        """
        self._engine, self._backfill = engine, backfill
        self._rooms = defaultdict[tuple[Taint, ...], _FreeRoom](_FreeRoom)
        self._room_of = {node.name: self._rooms[node.taints] for node in nodes}
        for node in nodes:
            self._room_of[node.name].add(node.name, {"pods": _NO_POD_LIMIT, **node.allocatable.amounts})
        self._open: dict[ResourceList, list[_FreeRoom]] = {}
        self._waiting = defaultdict[JobShape, Counter[str]](Counter)
        """How many jobs, by their shape and then their group."""
        self.lost = Counter[str]()
        """By resource: amount times milliseconds."""

    def note_waiting(self, job: TraceJob) -> None:
        self._waiting[job.requests, job.gang_size][job.quota] += 1

    def note_started(self, job: TraceJob, pods: Sequence[QuotaPod]) -> None:
        self._waiting[shape := (job.requests, job.gang_size)] -= {job.quota: 1}
        if not self._waiting[shape]:
            del self._waiting[shape]
        for pod in pods:
            self._room_of[pod.node_name].add(pod.node_name, _needs(pod.requests), -1)
            if self._backfill:
                self._backfill.apply_pod(replace(pod, gang=None))

    def note_gone(self, pod: QuotaPod) -> None:
        self._room_of[pod.node_name].add(pod.node_name, _needs(pod.requests))
        if self._backfill:
            self._backfill.delete_pod(pod.uid)

    def elapse(self, milliseconds: int) -> None:
        """Nothing has changed for so long."""
        wanted, rooms = Counter[str](), defaultdict[str, set[_FreeRoom]](set)
        for (requests, size), groups in self._waiting.items():
            if self._is_split(requests, size):
                total = requests * size
                jobs = sum(count for group, count in groups.items() if self._is_admitted(group, total))
                for resource, amount in total.amounts.items() if jobs else ():
                    wanted[resource] += jobs * amount
                    rooms[resource].update(self._open_to(requests))
        for resource, amount in wanted.items():
            self.lost[resource] += min(amount, _free(rooms[resource], resource)) * milliseconds

    def _open_to(self, requests: ResourceList) -> list[_FreeRoom]:
        if requests not in self._open:
            tolerates = placement_for(requests).tolerates
            self._open[requests] = [
                room for taints, room in self._rooms.items() if all(map(tolerates, taints))
            ]
        return self._open[requests]

    def _is_split(self, requests: ResourceList, size: int) -> bool:
        rooms, needs = self._open_to(requests), _needs(requests).items()
        if any(_free(rooms, resource) < amount * size for resource, amount in needs):
            return False
        nodes = [free for room in rooms for free in room.by_node.values()]
        for resource, amount in needs:
            nodes = [free for free in nodes if free[resource] >= amount]
        return len(nodes) < size and sum(min(free[name] // n for name, n in needs) for free in nodes) < size

    def _is_admitted(self, group: str, requests: ResourceList) -> bool:
        pod = QuotaPod("stranded", quota=group, requests=requests)
        return self._engine.check_alone(pod).fits or bool(
            self._backfill and self._backfill.pre_filter(pod).fits
        )


def _needs(requests: ResourceList) -> dict[str, int]:
    return {**requests.amounts, "pods": 1}


def _free(rooms: Collection[_FreeRoom], resource: str) -> int:
    return sum(room.total[resource] for room in rooms)
