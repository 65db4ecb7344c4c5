"""Waves of groups, nodes and pods that come and go, each under names that were never seen before.

Every name of wave 7 has `w7x` in it, so that whatever is kept of a wave can be found.
"""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from quota.elastic import QuotaPod, pod_from_object
from quota.elastic.engine import Engine, no_disruption_budgets, readers
from quota.elastic.specs.readers import PREFIX
from quota.objects import ElasticQuota, Node, Pod
from quota.objects.decode import decode
from quota.objects.kinds import ELASTIC_QUOTAS, NODES, PODS, Kind
from quota.steps import finish
from server.cluster.sharing import compact
from server.service.journal import Journal
from tests.support.sandbox_objects import SandboxObjects

Manifest = dict[str, Any]
_MAKE = SandboxObjects("home")
_WAVE_SECONDS = 3 * 3600.0
"""Longer than anything is remembered for by the clock."""


@dataclass(frozen=True)
class Wave:
    quotas: list[Manifest]
    node: Manifest
    borrowers: list[Manifest]
    """Four fill the node's devices, and a fifth is refused."""
    claimant: Manifest
    """It gets its guarantee back by an eviction."""
    strays: list[Manifest]
    """Each asks for a resource of its own, and never runs."""
    passing: list[Manifest]
    """Bound from the start. Each has a namespace and a resource of its own."""


def lasting() -> list[Manifest]:
    """What stays all along: a node, a group, and a pod that keeps the group's queue from ever emptying."""
    pods = [_MAKE.pod("runs", nodeName="home-node", quota="home"), _MAKE.pod("waits", quota="home")]
    return [_MAKE.node("node"), _MAKE.quota("home", max={"cpu": "1"}), *pods]


def wave(number: int, passing: int) -> Wave:
    tag = f"w{number}x"
    device, node = f"example.com/{tag}", _MAKE.unique(tag)

    def group(name: str, least: int, **fields: Any) -> Manifest:
        limits = {"min": {device: str(least)}, "max": {device: "4"}}
        return dict(_MAKE.quota(f"{tag}-{name}", namespaces=[f"{tag}-{name}"], **limits, **fields))

    def pod(name: str, namespace: str, requests: dict[str, str], **options: Any) -> Manifest:
        labels = {f"{tag}-app": f"{tag}-{name}"}
        made = _MAKE.pod(f"{tag}-{name}", requests, namespace=f"{tag}-{namespace}", labels=labels, **options)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": tag, "uid": tag, "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
        return dict(made)

    def own(name: str) -> dict[str, str]:
        return {"cpu": "1", f"{device}-{name}": "1"}

    term = {"topologyKey": f"{tag}-zone", "labelSelector": {"matchLabels": {f"{tag}-app": f"{tag}-claimant"}}}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    claimant = pod("claimant", "lender", {device: "1"}, affinity=repels)
    claimant["spec"]["containers"][0]["ports"] = [{"hostPort": 1024 + number % 60_000}]
    named = [None, "home", f"{tag}-lender", f"{tag}-missing"]
    return Wave(
        quotas=[
            group("parent", 4, is_parent=True),
            group("borrower", 1, parent=f"{tag}-parent"),
            group("lender", 3, parent=f"{tag}-parent"),
            group("tree", 0, labels={PREFIX + "tree-id": tag, PREFIX + "is-root": "true"}),
            group("orphan", 0, parent=f"{tag}-missing"),
        ],
        node=_MAKE.node(tag, {device: "4"}, labels={f"{tag}-zone": tag}),
        borrowers=[pod(f"borrower-{n}", "borrower", {device: "1"}) for n in range(5)],
        claimant=claimant,
        strays=[pod(f"stray-{n}", "stray", own(f"stray-{n}"), quota=name) for n, name in enumerate(named)],
        passing=[
            pod(f"{n}", f"{n}", own(f"{n}"), quota=named[n % 4], nodeName=node if n % 8 else f"{tag}-{n}")
            for n in range(passing)
        ],
    )


class Turnover:
    """Plays the watch, the scheduler and the controllers, on a clock of its own."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.journal = engine, Journal(shadow=False, groups=engine.view.groups)
        self.seen = Counter[str]()
        self._now = 0.0
        node, quota, *pods = lasting()
        self._put_node(node)
        engine.quota_objects.put(ELASTIC_QUOTAS, _record(quota, ELASTIC_QUOTAS))
        self._put_pods(pods)

    def play(self, wave: Wave) -> None:
        engine, node = self.engine, self._put_node(wave.node)
        quotas: list[ElasticQuota] = [_record(each, ELASTIC_QUOTAS) for each in wave.quotas]
        for quota in quotas:
            engine.quota_objects.put(ELASTIC_QUOTAS, quota)
        pods = self._put_pods(wave.borrowers)
        self._schedule(pods, node)
        pods += (claimants := self._put_pods([wave.claimant]))
        engine.review_preemption(claimants[0], {node: [pods[0].uid]})
        engine.expect_preemption(claimants[0], [pods[:1]])
        self._reclaim()
        self._schedule(claimants, node)
        strays = self._put_pods(wave.strays)
        for pod in strays:
            unknown = replace(pod, uid=f"{pod.uid}-unknown")
            finish(engine.plan_for(unknown, no_disruption_budgets))
            self._ask(unknown)
            engine.note_unschedulable(pod.uid, at_first_sight=False)
        self._wait(20, 20, 40)
        for pod in strays:
            engine.note_insufficient(pod, f"0/2 nodes are available: 2 Insufficient {max(pod.requests)}.")
        pods += strays + self._put_pods(wave.passing)
        self._wait(1)
        # The groups and the node go before their pods in every other wave.
        early = self.seen["waves"] % 2
        for pod in () if early else pods:
            engine.delete_pod(pod.uid)
        for quota in quotas:
            engine.quota_objects.drop(quota.metadata.uid)
        engine.put_node(node, None)
        for pod in pods if early else ():
            engine.delete_pod(pod.uid)
        self._wait(_WAVE_SECONDS)
        self._reclaim()
        self.seen.update(waves=1, pods=len(pods))

    def _put_node(self, manifest: Manifest) -> str:
        record: Node = _record(manifest, NODES)
        self.engine.put_node(record.metadata.name, readers.node_from_object(record, self._now))
        return record.metadata.name

    def _put_pods(self, manifests: list[Manifest]) -> list[QuotaPod]:
        records: list[Pod] = [_record(each, PODS) for each in manifests]
        pods = [replace(pod_from_object(each), created=self._now) for each in records]
        for pod in pods:
            self.engine.apply_pod(pod)
        return pods

    def _schedule(self, pods: list[QuotaPod], node: str) -> None:
        self._wait(1)
        for pod in pods:
            if self._ask(pod):
                self.engine.apply_pod(replace(pod, node_name=node))
                self.seen["started"] += 1

    def _ask(self, pod: QuotaPod) -> bool:
        decision = self.engine.reserve(pod, self._now)
        self.journal.decided("reserve", pod, decision, 0.0)
        if not decision.fits:
            self.engine.note_refusal(pod.uid, parks=True)
            self.seen["refused"] += 1
        return decision.fits

    def _reclaim(self) -> None:
        self._wait(10)
        round_ = self.engine.reclaim_round()
        while plan := finish(round_.next_plan()):
            self.engine.commit(plan)
            for victim in plan.victims:
                self.journal.evicted(victim, plan, "evicted")
                self.engine.delete_pod(victim.pod.uid)
                self.seen["evicted"] += 1

    def _wait(self, *seconds: float) -> None:
        engine = self.engine
        for each in seconds:
            self._now += each
            engine.end_holds(self._now)
            self.seen["missed turns"] += len(finish(engine.advance(self._now)).missed_turns)
            engine.quota_objects.orphans.expire()
            finish(engine.quota_objects.review())
            while not engine.is_queue_settled:
                finish(engine.run_queue())
            engine.take_wake_ups(64)


def _record(manifest: Manifest, kind: Kind[Any]) -> Any:
    metadata = {"uid": "uid-" + manifest["metadata"]["name"], **manifest["metadata"]}
    record = decode(json.dumps(manifest | {"metadata": metadata}), kind.record)
    compact(record, kind)
    return record
