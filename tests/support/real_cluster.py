"""Runs an untidy cluster under a real kube-scheduler and controller manager, and replays its pods to the checker."""

import dataclasses
import itertools
import json
import math
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from quota.elastic import DEFAULT
from quota.elastic.engine import PAUSE_ANNOTATION
from quota.objects.kinds import DISRUPTION_BUDGETS, JOBS, PODS
from tests.support.cluster_facts import Pod
from tests.support.invariants import BreachError, Checker
from tests.support.observe import events, metric
from tests.support.untidy_clusters import node_manifest, pod_template, quota_manifest
from tests.support.waiting import wait_until


class RealCluster:
    def __init__(self, cluster, sandbox, stack):
        self.cluster, self.checker, self._sandbox = cluster, Checker(cluster, is_real=True), sandbox
        self._pods, self._objects, self._known = {}, {}, {}
        """By name: the pods that have not ended, their objects, and every pod that there has been."""
        self._workloads, self._wanted, self._serial = {}, Counter(), itertools.count()
        self._version = sandbox.request("GET", self._path)["metadata"]["resourceVersion"]
        self._down = set()
        for node in cluster.nodes:
            sandbox.create(self._manifest(node))
        self._quotas = [sandbox.create(quota_manifest(group, sandbox)) for group in cluster.groups.values()]
        sandbox.start_controllers()
        sandbox.start_kubelet(down=self._down)
        flags = ["--reclaim=on", "--reclaim-after=200ms", "--eviction-rate=6000", "--no-resource-quotas"]
        flags += ["--start-timeout=10s"]
        flags += [f"--reserve-after={'0s' if cluster.reserve_after < math.inf else '1000h'}"]
        self.sidecar = stack.start(*flags, *["--backfill"] * cluster.backfill)

    @property
    def _path(self):
        return f"/api/v1/namespaces/{self._sandbox.namespace}/pods"

    def play(self):
        for step in self.cluster.steps:
            with self._as_one_change():
                for action, *arguments in step:
                    getattr(self, action)(*arguments)
            wait_until(self._unrest, "the cluster to settle", equals="", timeout=120)
            failed = [
                job["metadata"]["name"] for job in self._sandbox.list(JOBS) if job["status"].get("failed")
            ]
            assert not failed, "an eviction counted against a Job"
        return self

    @contextmanager
    def _as_one_change(self):
        """Reclaim waits for the whole step. Demand that comes after a plan may rightly make that plan vain."""
        self._sandbox.patch(self._quotas[0], {"metadata": {"annotations": {PAUSE_ANNOTATION: "true"}}})
        wait_until(lambda: metric(self.sidecar, "fairweir_evictions_paused"))
        yield
        wait_until(self._unseen_demand, "the sidecar to see the step's pods", equals=[])
        self._sandbox.patch(self._quotas[0], {"metadata": {"annotations": {PAUSE_ANNOTATION: None}}})
        wait_until(lambda: metric(self.sidecar, "fairweir_evictions_paused"), equals=0)

    def _unseen_demand(self):
        """The workloads that lack pods, and the pods that the sidecar does not know."""
        listed = self._sandbox.list(PODS, fieldSelector="status.phase!=Succeeded")
        alive = [pod["metadata"] for pod in listed if "deletionTimestamp" not in pod["metadata"]]
        missing = self._wanted - Counter(self._workloads[each["labels"]["app"]] for each in alive)
        known = {
            key.rpartition("/")[2]
            for group in (DEFAULT, *self.cluster.groups)
            for key in self.sidecar.summary(group, include_pods=True).pod_cache
        }
        return [*(each.name for each in missing), *(it["name"] for it in alive if it["name"] not in known)]

    def submit(self, workload):
        sandbox, name = self._sandbox, workload.name
        self._workloads[name] = workload
        requests, options = pod_template(workload, sandbox)
        options |= (
            {"priorityClassName": sandbox.add_priority_class(workload.priority)} if workload.priority else {}
        )
        if workload.kind == "Driver":
            driver = sandbox.create(sandbox.pod(name, requests, restartPolicy="Never", **options))
            owner = {
                "apiVersion": "v1",
                "kind": "Pod",
                "name": name,
                "uid": driver["metadata"]["uid"],
                "controller": True,
            }
            for number in range(1, workload.replicas):
                pod = sandbox.pod(f"{name}-{number}", requests, restartPolicy="Never", **options)
                pod["metadata"]["ownerReferences"] = [owner]
                sandbox.create(pod)
            return
        self._wanted[workload] = workload.replicas
        if workload.min_available is not None:
            spec = {"minAvailable": workload.min_available, "selector": {"matchLabels": {"app": name}}}
            sandbox.create(sandbox.manifest(DISRUPTION_BUDGETS, name, spec=spec))
        manifest = (sandbox.job if workload.kind == "Job" else sandbox.deployment)(
            name, workload.replicas, requests, **options
        )
        manifest["spec"] |= {"backoffLimit": 0} if workload.kind == "Job" else {}
        sandbox.create(manifest)

    def finish(self, number):
        running = [
            pod for pod in self._pods.values() if pod.node and pod.of.kind == "Job" and not self._is_down(pod)
        ]
        if running and (gang := running[number % len(running)].of).gang_size:
            self._wanted[gang] = 0
            self._sandbox.delete(self._sandbox.get(JOBS, gang.name))
            self._pods = {name: pod for name, pod in self._pods.items() if pod.of is not gang}
            for name in [name for name, pod in self._known.items() if pod.of is gang]:
                self._sandbox.patch(self._objects[name], {"metadata": {"finalizers": None}}, ignore=[404])
                self._sandbox.delete(self._objects[name], ignore=[404])
        elif running:
            pod = self._pods.pop(running[number % len(running)].uid)
            self._wanted[pod.of] -= 1
            self._sandbox.finish(self._objects[pod.uid])

    def node(self, name, state):
        """It also does what the node controller would: it marks the node's pods, and at last deletes them."""
        sandbox = self._sandbox
        [node] = [each for each in self.cluster.nodes if each.name == name]
        node.state = state
        manifest = self._manifest(node)
        sandbox.patch(manifest, {"status": manifest["status"]}, "status")
        sandbox.patch(manifest, {"spec": manifest["spec"]})
        for pod in [each for each in self._pods.values() if each.node == name and not each.is_terminating]:
            obj, ready = self._objects[pod.uid], {"type": "Ready", "status": str(node.is_ready)}
            sandbox.patch(obj, {"status": {"conditions": [ready]}}, "status", ignore=[404])
            if state == "dead":
                self.checker.lost(pod)
                sandbox.patch(obj, {"metadata": {"finalizers": None}}, ignore=[404])
                sandbox.delete(obj, grace=1, ignore=[404])

    def _manifest(self, node):
        (self._down.discard if node.is_ready else self._down.add)(self._sandbox.unique(node.name))
        since = {"failing": datetime.now(UTC), "dead": datetime.now(UTC) - timedelta(hours=1)}
        return node_manifest(node, self._sandbox, {state: f"{time:%FT%TZ}" for state, time in since.items()})

    def _is_down(self, pod):
        return self._sandbox.unique(pod.node) in self._down

    def _unrest(self):
        """What is still going on, if anything is."""
        watch = f"{self._path}?watch=true&timeoutSeconds=1&resourceVersion={self._version}"
        if changes := self._sandbox.kubectl("get", "--raw", watch).splitlines():
            for change in map(json.loads, changes):
                self._follow(change["object"], is_gone=change["type"] == "DELETED")
            return "pods are changing"
        alive = Counter(pod.of for pod in self._pods.values() if not pod.is_terminating)
        if self._wanted - alive or any(
            p.is_terminating and not self._is_down(p) for p in self._pods.values()
        ):
            return "pods have yet to come or go"
        if kept := [it for it in ("holds", "turns", "nominations") if metric(self.sidecar, f"fairweir_{it}")]:
            nominated = {
                name: node
                for name, pod in self._pods.items()
                if not pod.node and (node := self._objects[name]["status"].get("nominatedNodeName"))
            }
            return f"fairweir has {' and '.join(kept)}, and the scheduler's nominees are {nominated}"
        try:
            self.checker.at_rest(self._pods.values())
        except BreachError as error:
            return str(error)
        return ""

    def _follow(self, obj, is_gone):
        meta, node = obj["metadata"], obj["spec"].get("nodeName", "").removeprefix(self._sandbox.unique(""))
        name, self._version = meta["name"], meta["resourceVersion"]
        if name not in self._known:
            owner = next(
                (each["name"] for each in meta.get("ownerReferences", ()) if each["kind"] == "Pod"), ""
            )
            self._pods[name] = self._known[name] = Pod(
                name, self._workloads[meta["labels"]["app"]], next(self._serial), owner=owner
            )
        if (pod := self._pods.get(name)) is None:
            return
        self._objects[name] = {"apiVersion": "v1", "kind": PODS.name, **obj}
        if node and not pod.node:
            self.checker.bound(pod, list(self._pods.values()), node)
        is_terminating = is_gone or "deletionTimestamp" in meta
        if is_terminating and pod.node and not pod.is_terminating:
            self._judge_eviction(pod, obj)
        self._pods[name] = dataclasses.replace(pod, node=node, is_terminating=is_terminating)
        if is_gone:
            del self._pods[name]

    def _judge_eviction(self, victim, obj):
        reasons = {each.get("reason") for each in obj["status"].get("conditions", ())}
        if "EvictionByEvictionAPI" in reasons:
            lines = wait_until(
                lambda: [e for e in self.sidecar.logged("evicted") if e["pod"].endswith(f"/{victim.uid}")]
            )
            if lines[0]["cause"] == "partial_gang":
                self.checker.taken_back(victim)
                return
            claimant = lines[0]["for"].partition("/")[2]
        elif "PreemptionByScheduler" in reasons:
            message = wait_until(lambda: dict(events(self._sandbox, "Preempted")).get(victim.uid))
            [claimant] = [name for name, each in self._objects.items() if each["metadata"]["uid"] in message]
        else:
            return
        owner = self._pods.get(victim.owner)
        self.checker.evicted(
            victim,
            self._known[claimant],
            list(self._pods.values()),
            by_reclaim="EvictionByEvictionAPI" in reasons and not self._pods[claimant].node,
            with_owner=bool(victim.owner) and (owner is None or owner.is_terminating),
        )
