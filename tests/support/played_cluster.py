"""Plays an untidy cluster around the engine on a made-up clock: kube-scheduler, controllers, kubelets and reclaim."""

import dataclasses
import itertools
import random
from datetime import UTC, datetime

from msgspec.structs import replace

from quota.elastic import Flavor, Gang, Options, pod_from_object, spec_from_object
from quota.elastic.engine import Engine, ReservationKind, readers
from quota.objects import decode_object
from quota.objects.meta import OwnerReference
from quota.steps import finish
from tests.support.cluster_facts import Facts, Pod
from tests.support.flavored_clusters import FlavoredChecker, flavored_cluster
from tests.support.invariants import BreachError, Checker
from tests.support.sandbox_objects import SandboxObjects
from tests.support.untidy_clusters import node_manifest, pod_template, quota_manifest, untidy_cluster

_QUIET = 45
"""Seconds in which nothing happens, after which the cluster is at rest."""
_MOST_EVICTIONS = 150


class PlayedCluster:
    def __init__(self, cluster, seed=0):
        self.cluster, self.rng = cluster, random.Random(seed)
        self.checker = (FlavoredChecker if cluster.flavors else Checker)(cluster)
        options = Options(
            in_cluster=True,
            queue=True,
            backfill=cluster.backfill,
            reserve_after=cluster.reserve_after,
            start_timeout=40,
        )
        self.now, self._make, self._serial = 1e6, SandboxObjects("t"), itertools.count()
        self.engine = Engine(options, self.rng.choice([0, 30]), self.now)
        self.pods, self.told, self.log = {}, {}, []
        """By UID: the facts, and what the engine was told."""
        self._templates, self._to_try, self._evictions = {}, {}, 0
        for node in cluster.nodes:
            self._put_node(node)
        self.engine.set_flavors(Flavor(each, node_labels={"model": each}) for each in cluster.flavors)
        self.engine.apply_quotas(
            spec_from_object(decode_object(quota_manifest(g, self._make))) for g in cluster.groups.values()
        )

    def play(self):
        for step in self.cluster.steps:
            for action, *arguments in step:
                self.log.append((self.now, action, *arguments))
                getattr(self, action)(*arguments)
            self.settle()
            self.checker.at_rest(self.pods.values())
        return self

    def submit(self, workload):
        first = self._create(workload)
        for _ in range(workload.replicas - 1):
            self._create(workload, first.uid if workload.kind == "Driver" else "")

    def finish(self, number):
        ready = {node.name for node in self.cluster.nodes if node.is_ready}
        running = [pod for pod in self.pods.values() if pod.node in ready and pod.of.kind == "Job"]
        if running:
            chosen = running[number % len(running)]
            for pod in (
                [each for each in self.pods.values() if each.of is chosen.of]
                if chosen.of.gang_size
                else [chosen]
            ):
                self._remove(pod)

    def node(self, name, state):
        [node] = [each for each in self.cluster.nodes if each.name == name]
        node.state = state
        self._put_node(node)
        for pod in list(self.pods.values()):
            if pod.node == name and state == "dead" and not pod.is_terminating:
                self.checker.lost(pod)
                self._terminate(pod, 0)

    def settle(self):
        engine, quiet_until, self._evictions = self.engine, self.now + _QUIET, 0
        while True:
            before = len(self.log)
            finish(engine.advance(self.now))
            self._end_terminating()
            # The sidecar's own work may lag behind the scheduler's.
            if self.rng.random() < 0.3:
                self._schedule()
            while not engine.is_queue_settled:
                finish(engine.run_queue())
            self._to_try |= dict.fromkeys(pod.uid for pod in engine.take_wake_ups(1000))
            for each in engine.take_unused_nominations(1000):
                self._nominate(self.pods[each.uid], "")
            if self.rng.random() < 0.3:
                self._reclaim()
            tried = self._schedule()
            self._reclaim()
            if len(self.log) > before:
                quiet_until = self.now + _QUIET
            elif not tried:
                ends = [self.told[pod.uid].terminates_at for pod in self._terminating()]
                pause = 2 if any(each.nominated_node for each in self.told.values()) else _QUIET
                due = min([*ends, engine.next_deadline(), self.now + pause])
                if (
                    due > quiet_until
                    and not ends
                    and not any(
                        "backs off" in each.refusal.message
                        for each in engine.view.gangs.values()
                        if each.refusal
                    )
                    and not engine.view.reservation_counts()[ReservationKind.RECLAIM]
                ):
                    return
                self.now = max(due, self.now + 0.01)

    def _facts(self):
        return Facts(self.cluster, self.pods.values())

    def _put_node(self, node):
        since = {"failing": self.now, "dead": self.now - 1000}
        times = {state: datetime.fromtimestamp(time, UTC).isoformat() for state, time in since.items()}
        read = readers.node_from_object(decode_object(node_manifest(node, self._make, times)), self.now)
        self.engine.put_node(node.name, replace(read, name=node.name))
        self._to_try |= dict.fromkeys(self.pods)

    def _create(self, workload, owner=""):
        if workload not in self._templates:
            requests, options = pod_template(workload, self._make)
            waiting = self._make.pod(workload.name, requests, priority=workload.priority, **options)
            waiting["spec"]["restartPolicy"] = "Always" if workload.kind == "Deployment" else "Never"
            bound = waiting | {"spec": waiting["spec"] | {"nodeName": "some"}}
            self._templates[workload] = [pod_from_object(decode_object(each)) for each in (waiting, bound)]
        serial = next(self._serial)
        pod = Pod(f"{workload.name}-{serial}", workload, self.now + serial * 1e-6 - 0.01, owner=owner)
        controller = OwnerReference(kind="Pod" if owner else workload.kind, uid=owner or workload.name)
        told = replace(self._templates[workload][0], uid=pod.uid, name=pod.uid, created=pod.created)
        told = replace(
            told,
            gang=Gang(workload.name, workload.gang_size, workload.topology) if workload.gang_size else None,
        )
        self._put(pod, replace(told, owner=controller if owner or workload.kind != "Driver" else None))
        self._to_try[pod.uid] = None
        return pod

    def _put(self, pod, told):
        self.pods[pod.uid], self.told[pod.uid] = pod, told
        self.engine.apply_pod(told)

    def _terminate(self, pod, grace):
        ends = min(self.now + grace, self.told[pod.uid].terminates_at or self.now + grace)
        self._put(
            dataclasses.replace(pod, is_terminating=True), replace(self.told[pod.uid], terminates_at=ends)
        )
        if pod.of.kind != "Driver" and not pod.is_terminating:
            self._create(pod.of)

    def _terminating(self):
        ready = {node.name for node in self.cluster.nodes if node.is_ready}
        return [pod for pod in self.pods.values() if pod.is_terminating and pod.node in ready]

    def _end_terminating(self):
        for pod in self._terminating():
            if self.told[pod.uid].terminates_at <= self.now:
                self._remove(pod)

    def _remove(self, pod):
        self.log.append((self.now, "gone", pod.uid))
        del self.pods[pod.uid], self.told[pod.uid]
        self.engine.delete_pod(pod.uid)
        self._to_try |= dict.fromkeys(self.pods)
        for each in [each for each in self.pods.values() if each.owner == pod.uid]:
            self._terminate(each, 0) if each.node else self._remove(each)

    def _schedule(self):
        """As kube-scheduler does, but in any order and on any node. Returns whether there was a pod to try."""
        uids, self._to_try = [uid for uid in self._to_try if uid in self.pods and not self.pods[uid].node], {}
        self.rng.shuffle(uids)
        for uid in uids:
            self._try(self.pods[uid], self.told[uid])
        return bool(uids)

    def _beside(self, facts, pod):
        """The bound pods, and the scheduler's nominees that this one must leave room for."""
        return facts.bound | {
            dataclasses.replace(each, node=node)
            for each in facts.waiting
            if (node := self.told[each.uid].nominated_node)
            and each.of.priority >= pod.of.priority
            and each.uid != pod.uid
        }

    def _try(self, pod, told):
        engine, facts = self.engine, self._facts()
        others = self._beside(facts, pod)
        roomy = [node for node in facts.accepting(pod.of) if facts.has_room(pod.of, node, others)]
        if not roomy:
            engine.note_unschedulable(pod.uid, at_first_sight=False)
        elif not engine.reserve_among(told, self.now, roomy).fits:
            engine.note_refusal(pod.uid, parks=True)
        elif nodes := sorted(set(roomy) - set(engine.kept_nodes(told))):
            node = told.nominated_node if told.nominated_node in nodes else self.rng.choice(nodes)
            self.log.append((self.now, "bound", pod.uid, node))
            self.checker.bound(pod, self.pods.values(), node)
            placement = self._templates[pod.of][1].placement
            # The scheduler tries again the pods that it has kept off this one's nominated node.
            self._to_try |= dict.fromkeys(self.pods if told.nominated_node else ())
            return self._put(
                dataclasses.replace(pod, node=node),
                replace(told, node_name=node, nominated_node="", placement=placement),
            )
        else:
            engine.give_back(pod.uid, parks=True)
        return self._preempt(facts, pod, others, refused=roomy)

    def _preempt(self, facts, pod, others, refused):
        """It skips the nodes that the filter has refused. A veto leaves the pod's earlier nomination standing."""
        lower = sorted(
            (each for each in facts.bound if each.of.priority < pod.of.priority), key=lambda p: p.order
        )
        nominated = self.told[pod.uid].nominated_node
        if nominated not in refused and any(each.is_terminating and each.node == nominated for each in lower):
            return
        candidates = {}
        for node in facts.accepting(pod.of) if lower else ():
            there = [each for each in lower if each.node == node]
            if node not in refused and facts.has_room(pod.of, node, staying := others - set(there)):
                for each in there:
                    staying = staying | {each} if facts.has_room(pod.of, node, staying | {each}) else staying
                candidates[node] = [each.uid for each in there if each not in staying]
        if not candidates:
            self._nominate(pod, "")
            return
        if not (review := self.engine.review_preemption(self.told[pod.uid], candidates)).accepted:
            return
        self.engine.expect_preemption(self.told[pod.uid], review.accepted.values())
        node = self.rng.choice(list(review.accepted))
        for victim in sorted(review.accepted[node], key=lambda each: (each.priority, -each.created)):
            self._evict(self.pods[victim.uid], pod, min(victim.grace_period, 30), by_reclaim=False)
        self._nominate(pod, node)

    def _nominate(self, pod, node):
        if self.told[pod.uid].nominated_node != node:
            self.log.append((self.now, "scheduler nominated", pod.uid, node))
            self._put(pod, replace(self.told[pod.uid], nominated_node=node))
            self._to_try |= dict.fromkeys(self.pods)

    def _budgets(self, told):
        of, ready = self.pods[told.uid].of, {node.name for node in self.cluster.nodes if node.is_ready}
        if of.min_available is None:
            return {}
        healthy = sum(
            pod.of is of and pod.node in ready and not pod.is_terminating for pod in self.pods.values()
        )
        return {of.name: max(0, healthy - of.min_available)}

    def _reclaim(self):
        while plan := self.engine.plan_take_back(self._budgets):
            self.engine.commit(plan)
            for victim in plan.victims:
                self.log.append((self.now, "taken back", victim.pod.uid))
                self.checker.taken_back(self.pods[victim.pod.uid])
                self._terminate(self.pods[victim.pod.uid], victim.grace_period)
        round_, plans = self.engine.reclaim_round(self._budgets), []
        while plan := finish(round_.next_plan()):
            self.engine.commit(plan)
            plans.append(plan)
            self.log.append((self.now, "nominated", plan.claimant.uid, plan.node))
        for plan in plans:
            for victim in plan.victims:
                pod = self.pods[victim.pod.uid]
                with_owner = any(each.pod.uid == pod.owner for each in plan.victims)
                self._evict(pod, self.pods[plan.claimant.uid], victim.grace_period, with_owner=with_owner)

    def _evict(self, victim, claimant, grace, **how):
        self.log.append(
            (self.now, "evicted" if how.get("by_reclaim", True) else "preempted", victim.uid, claimant.uid)
        )
        self.checker.evicted(victim, claimant, self.pods.values(), **how)
        self._terminate(victim, grace)
        self._evictions += 1
        if self._evictions > _MOST_EVICTIONS:
            raise BreachError("No harm", f"the evictions do not end: {self.log[-20:]}")


def play(seed, gangs=False, flavors=False, lending_limits=True):
    try:
        cluster = (flavored_cluster if flavors else untidy_cluster)(seed, gangs, lending_limits)
        return PlayedCluster(cluster, seed).play()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
