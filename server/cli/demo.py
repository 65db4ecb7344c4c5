"""`fairweir demo`. Every figure that it prints comes from the server, over gRPC."""

from __future__ import annotations

import asyncio
import itertools
from importlib.resources import as_file, files

import grpc

from quota import ResourceList
from server.app import event_loop
from server.app.address import Address
from server.app.listeners import Listeners
from server.app.serve import serving, standalone_state
from server.cli.connection import direct
from server.cli.status import list_quotas
from server.cli.terminal import console
from server.cli.tree_table import tree_table
from server.rpc.generated import quota_pb2, scheduler_pb2
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub
from server.service.settings import Settings

_GPU = "nvidia.com/gpu"


def demo() -> None:
    """Start a server on an example tree of groups, and watch two teams borrow GPUs and give them back.

    It needs no cluster, and stops by itself.
    """

    async def main() -> None:
        with as_file(files("server.cli") / "demo.yaml") as quotas:
            state = standalone_state(
                Settings(files=(str(quotas),), capacity=ResourceList({_GPU: 16}, cpu=128))
            )
        async with serving(state, Listeners(grpc=Address("127.0.0.1", 0))) as listening:
            await asyncio.to_thread(_tell, listening.grpc)

    event_loop.run(main())


def _tell(address: Address) -> None:
    with direct(address) as channel:
        story = _Story(channel)
        story.say(
            f"fairweir is serving on {address}: 16 GPUs. vision and speech are each promised 6, and may have 12."
        )
        story.say("1. The cluster is idle, and vision submits 14 one-GPU pods.")
        story.submit("vision", 14)
        story.show()
        story.say(
            "2. speech submits 8, and serving 4. vision's share shrinks at once, but its pods still run."
        )
        story.submit("serving", 4)
        story.submit("speech", 8)
        story.show()
        story.say("3. fairweir plans the fewest evictions that give speech its share back.")
        story.reclaim("speech")
        story.show()


class _Story:
    """Plays the scheduler: it reserves and binds what fits, and leaves the rest waiting."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel, self._out = channel, console()
        self._quotas, self._scheduler = QuotaServiceStub(channel), SchedulerServiceStub(channel)
        self._waiting: list[scheduler_pb2.Pod] = []
        self._numbers = itertools.count(1)

    def say(self, text: str) -> None:
        self._out.print(f"\n{text}", style="bold")

    def show(self) -> None:
        self._out.print()
        self._out.print(tree_table(list_quotas(self._channel)))

    def submit(self, team: str, count: int) -> None:
        self._add(team, count)
        self._schedule(team)

    def reclaim(self, team: str) -> None:
        for pod in [pod for pod in self._waiting if pod.namespace == team]:
            for victim in self._scheduler.PostFilter(scheduler_pb2.PostFilterRequest(pod=pod)).victims:
                self._quotas.DeletePod(quota_pb2.DeletePodRequest(uid=victim.uid))
                self._add(victim.namespace, 1)
                self._out.print(
                    f"   evict {victim.name} for {pod.name}{': ' + why if (why := self._try(pod)) else ''}"
                )
        self._schedule(team)

    def _add(self, team: str, count: int) -> None:
        for _ in range(count):
            name = f"{team}-{next(self._numbers)}"
            self._waiting.append(
                scheduler_pb2.Pod(uid=name, namespace=team, name=name, requests={"cpu": "4", _GPU: "1"})
            )
            self._quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=self._waiting[-1]))

    def _schedule(self, team: str) -> None:
        outcomes = [self._try(pod) for pod in list(self._waiting) if pod.namespace == team]
        for refusal, same in itertools.groupby(outcomes):
            verdict = f"refused: {refusal}" if refusal else "admitted"
            self._out.print(f"   {team}: {len(list(same))} {verdict}", style="red" if refusal else "green")

    def _try(self, pod: scheduler_pb2.Pod) -> str:
        """Bind the pod, or return why not."""
        decision = self._scheduler.Reserve(scheduler_pb2.ReserveRequest(pod=pod)).decision
        if decision.fits:
            self._scheduler.PostBind(scheduler_pb2.PostBindRequest(uid=pod.uid, node_name="node"))
            self._waiting.remove(pod)
        return decision.message
