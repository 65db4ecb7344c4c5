"""Guarantees come back on real nodes, and no GPU stands idle for a pod that cannot use it."""

from collections import Counter

import pytest

from quota.objects.kinds import CLAIMS, JOBS, PODS, VOLUMES
from tests.support.kube_scheduler import scheduler_config
from tests.support.observe import events, metric, refusals, running_by_app, was_tried
from tests.support.waiting import wait_until

GPU = "example.com/gpu"
RECLAIM = ("--reclaim=on", "--reclaim-after=200ms")
BY_THE_SCHEDULER = pytest.param(
    "preemption", marks=pytest.mark.only("extender", reason="the scheduler preempts for no gated pod")
)


@pytest.fixture
def down():
    """The nodes whose kubelet does nothing."""
    return set()


@pytest.fixture(autouse=True)
def controllers(cluster, down):
    cluster.start_controllers()
    cluster.start_kubelet(down)


def gpus(number):
    return {GPU: str(number)}


def quotas(cluster, resource=GPU, most=64, **mins):
    for name, amount in mins.items():
        cluster.create(cluster.quota(name, min={resource: str(amount)}, max={resource: str(most)}))


def tainted_node(cluster, name, resources):
    node = cluster.node(name, resources)
    node["spec"]["taints"].append({"key": "reserved", "effect": "NoSchedule"})
    cluster.create(node)


def selecting(cluster, **labels):
    return {"nodeSelector": cluster.template()["spec"]["nodeSelector"] | labels}


def runs(cluster, **counts):
    wait_until(lambda: running_by_app(cluster), equals=counts)


def nodes_of(cluster, app):
    pods = cluster.list(PODS, labelSelector=f"app={app}", fieldSelector="spec.nodeName!=")
    return Counter(pod["spec"]["nodeName"] for pod in pods if "deletionTimestamp" not in pod["metadata"])


def wait_for_node(cluster, node):
    """Until fairweir and the scheduler know it, and so all earlier changes to nodes. Pods come by another watch."""
    probe = cluster.create(cluster.pod("probe", {}, **selecting(cluster, **{"kubernetes.io/hostname": node})))
    wait_until(lambda: "probe" in cluster.bound())
    cluster.delete(probe)


def evicted(sidecar, count):
    wait_until(lambda: len(sidecar.logged("evicted")), equals=count)
    return [line["pod"].partition("/")[2] for line in sidecar.logged("evicted")]


def test_a_tainted_idle_node_does_not_switch_reclaim_off(cluster, stack):
    """Case G1."""
    cluster.add_node("worker", {"cpu": "12"})
    tainted_node(cluster, "control-plane", {"cpu": "8"})
    quotas(cluster, "cpu", a=6, b=6)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.deployment("a", 12, quota="a"))
    runs(cluster, a=12)
    cluster.create(cluster.deployment("b", 6, quota="b"))
    runs(cluster, a=6, b=6)
    evicted(sidecar, 6)
    wait_until(
        lambda: any("above its effective min" in text for _, text in events(cluster, "QuotaReclaimed"))
    )


def test_one_small_pod_moves_for_a_large_one(cluster, stack):
    """Case G2."""
    first = cluster.add_node("first", gpus(8))
    quotas(cluster, a=0, b=16)
    sidecar = stack.start(*RECLAIM)
    small = cluster.create(cluster.deployment("a", 1, gpus(1), quota="a"))
    runs(cluster, a=1)
    cluster.patch(cluster.node("first"), {"spec": {"unschedulable": True}})
    second = cluster.add_node("second", gpus(8))
    wait_for_node(cluster, second)
    cluster.patch(small, {"spec": {"replicas": 2}})
    wait_until(lambda: nodes_of(cluster, "a"), equals={first: 1, second: 1})
    cluster.patch(cluster.node("first"), {"spec": {"unschedulable": False}})
    cluster.create(cluster.deployment("b", 1, gpus(8), quota="b"))
    runs(cluster, a=2, b=1)
    evicted(sidecar, 1)


def test_a_siblings_urgent_pod_does_not_preempt_a_guarantee(cluster, stack):
    """Case G3."""
    for number in range(4):
        cluster.add_node(f"h100-{number}", gpus(8), labels={"model": "h100"})
    cluster.add_node("t4", gpus(32))
    cluster.create(cluster.quota("p", min=gpus(48), max=gpus(64), is_parent=True))
    for name, amount in (("a", 32), ("b", 16)):
        cluster.create(cluster.quota(name, min=gpus(amount), max=gpus(64), parent="p"))
    sidecar, on_h100 = stack.start(*RECLAIM), selecting(cluster, model="h100")
    cluster.create(cluster.deployment("a", 4, gpus(8), quota="a", **on_h100))
    runs(cluster, a=4)
    cluster.create(
        cluster.pod(
            "urgent", gpus(8), quota="b", priorityClassName=cluster.add_priority_class(100), **on_h100
        )
    )
    if cluster.gates:
        wait_until(lambda: "no node has room" in refusals(cluster).get("urgent", ""))
    else:
        [veto] = wait_until(lambda: sidecar.logged("preemption vetoed"))
        assert (veto["reason"], veto["quota"]) == ("guaranteed", "b")
        assert metric(sidecar, "fairweir_preemptions_total") >= 1
    assert running_by_app(cluster) == {"a": 4}
    said = sidecar.run("explain", f"{cluster.namespace}/urgent").stdout
    assert f"node {cluster.unique('h100-0')} would lack 8 {GPU}" in said
    assert "a has no more than its effective min" in said


def test_pods_that_no_node_accepts_take_no_share(cluster, stack):
    """Case G4."""
    cluster.add_node("n", gpus(8))
    quotas(cluster, a=2, b=6)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.deployment("b", 6, gpus(1), quota="b", **selecting(cluster, model="none")))
    wait_until(lambda: len(cluster.list(PODS)), equals=6)
    cluster.create(cluster.deployment("a", 8, gpus(1), quota="a"))
    runs(cluster, a=8)
    assert not sidecar.logged("turn missed")
    cluster.patch(cluster.node("n"), {"metadata": {"labels": {"model": "none"}}})
    runs(cluster, a=2, b=6)


def test_backfill_sets_no_room_aside_for_pods_that_cannot_go_there(cluster, stack):
    """Case G5."""
    cluster.add_node("worker", {"cpu": "4"})
    tainted_node(cluster, "special", {"cpu": "8"})
    quotas(cluster, "cpu", a=10, b=0)
    stack.start(*RECLAIM, "--backfill")
    cluster.create(cluster.deployment("a", 12, quota="a"))
    runs(cluster, a=4)
    cluster.create(cluster.deployment("b", 8, quota="b", tolerations=[{"operator": "Exists"}]))
    runs(cluster, a=4, b=8)


def test_a_resource_that_the_scheduler_ignores_is_limited_only_by_its_max(cluster, stack):
    """Case G6."""
    memory = "example.com/gpumem"
    cluster.add_node("n", gpus(8))
    cluster.create(cluster.quota("a", min=gpus(4), max=gpus(8) | {memory: "100"}))
    cluster.create(cluster.quota("b", min=gpus(4), max=gpus(8) | {memory: "30"}))
    sidecar = stack.sidecar(*RECLAIM)
    config = scheduler_config(cluster.scheduler_name, sidecar.extender_url)
    config["profiles"][0]["pluginConfig"] = [
        {"name": "NodeResourcesFit", "args": {"ignoredResources": [memory]}}
    ]
    cluster.start_scheduler(config=config)
    cluster.create(cluster.deployment("a", 8, gpus(1) | {memory: "10"}, quota="a"))
    runs(cluster, a=8)
    cluster.create(cluster.deployment("b", 3, gpus(1) | {memory: "15"}, quota="b"))
    wait_until(lambda: running_by_app(cluster).get("b"), equals=2)
    evicted(sidecar, 2)
    assert sidecar.figure("b", "used", memory) == 30


def test_nothing_is_evicted_for_a_resource_that_the_scheduler_finds_on_no_node(cluster, stack):
    """In gate mode, the first pod has to be released for that to be learnt."""
    cluster.add_node("n", gpus(4))
    quotas(cluster, a=0, b=4)
    sidecar = stack.start("--reclaim=on", *["--start-timeout=1s"] * cluster.gates)
    cluster.create(cluster.deployment("misspelt", 1, gpus(4) | {"example.com/rdmaa": "1"}, quota="b"))
    wait_until(lambda: cluster.list(PODS))
    cluster.create(cluster.deployment("a", 4, gpus(1), quota="a"))
    runs(cluster, a=4)
    assert sidecar.figure("b", "request", GPU) == 0
    assert not sidecar.logged("turn missed")


def test_a_busy_node_whose_device_plugin_is_down_takes_nothing_from_others(cluster, stack):
    """Case G7."""
    busy = cluster.add_node("busy", gpus(4))
    quotas(cluster, a=4, b=4)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.deployment("a", 4, gpus(1), quota="a"))
    runs(cluster, a=4)
    cluster.patch(cluster.node("busy"), {"status": {"allocatable": gpus(0)}}, "status")
    cluster.add_node("idle", gpus(4))
    cluster.create(cluster.deployment("b", 4, gpus(1), quota="b"))
    runs(cluster, a=4, b=4)
    assert (nodes_of(cluster, "a"), sidecar.logged("evicted")) == ({busy: 4}, [])


def test_pods_that_stay_terminating_on_a_dead_node_stop_counting(cluster, stack, down):
    """Case G8."""
    dead = cluster.add_node("dead", gpus(4))
    quotas(cluster, most=4, a=4)
    stack.start(*RECLAIM)
    cluster.create(cluster.deployment("a", 4, gpus(1), quota="a"))
    runs(cluster, a=4)
    alive, node = cluster.add_node("alive", gpus(4)), cluster.node("dead")
    down.add(dead)
    cluster.patch(node, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status")
    cluster.patch(
        node, {"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}
    )
    for pod in cluster.list(PODS):
        cluster.delete(pod, grace=2)
    wait_until(lambda: nodes_of(cluster, "a"), equals={alive: 4})
    assert len(cluster.list(PODS)) == 8


def test_executors_go_before_the_driver_that_owns_them(cluster, stack):
    """Case G9."""
    cluster.add_node("n", {"cpu": "6"})
    quotas(cluster, "cpu", a=4, b=2)
    sidecar = stack.start(*RECLAIM)
    driver = cluster.create(cluster.pod("driver", {"cpu": "2"}, quota="a", labels={"app": "driver"}))
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": "driver",
        "uid": driver["metadata"]["uid"],
        "controller": True,
    }
    for number in range(4):
        pod = cluster.pod(f"executor-{number}", quota="a", labels={"app": "executor"})
        cluster.create(pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}})
    runs(cluster, driver=1, executor=4)
    cluster.create(cluster.deployment("b", 1, {"cpu": "2"}, quota="b"))
    runs(cluster, driver=1, executor=2, b=1)
    assert sorted(evicted(sidecar, 2)) == ["executor-2", "executor-3"]


@pytest.mark.parametrize("how", ["reclaim", BY_THE_SCHEDULER])
def test_a_job_that_loses_pods_does_not_fail(cluster, stack, how):
    """Case G10, and the same where it is the scheduler that takes the pods."""
    for number in range(4):
        cluster.add_node(f"n{number}", gpus(8))
    quotas(cluster, a=24, b=8)
    stack.start("--reclaim=on", f"--reclaim-after={'200ms' if how == 'reclaim' else '1h'}")
    job = cluster.create(cluster.job("train", 32, gpus(1), quota="a"))
    runs(cluster, train=32)
    urgent = {"priorityClassName": cluster.add_priority_class(100)} if how == "preemption" else {}
    claimant = cluster.create(cluster.pod("b", gpus(8), quota="b", labels={"app": "b"}, **urgent))
    runs(cluster, train=24, b=1)
    wait_until(lambda: len(cluster.list(PODS, fieldSelector="spec.nodeName=")), equals=8)
    cluster.finish(claimant)
    runs(cluster, train=32)
    for pod in cluster.list(PODS, labelSelector="job-name=train"):
        cluster.finish(pod)
    wait_until(lambda: cluster.refresh(job)["status"].get("succeeded"), equals=32)
    assert "failed" not in cluster.refresh(job)["status"]


@pytest.mark.parametrize("how", ["reclaim", BY_THE_SCHEDULER])
def test_a_job_that_fails_on_any_exit_code_outlives_an_eviction(cluster, stack, down, how):
    node = cluster.add_node("n", gpus(2))
    quotas(cluster, a=1, b=1)
    stack.start("--reclaim=on", f"--reclaim-after={'200ms' if how == 'reclaim' else '1h'}")
    job = cluster.job("train", 2, gpus(1), quota="a", terminationGracePeriodSeconds=300)
    rule = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}
    job = cluster.create(job | {"spec": job["spec"] | {"podFailurePolicy": {"rules": [rule]}}})
    runs(cluster, train=2)
    down.add(node)
    urgent = {"priorityClassName": cluster.add_priority_class(100)} if how == "preemption" else {}
    claimant = cluster.create(cluster.pod("b", gpus(1), quota="b", labels={"app": "b"}, **urgent))
    own = {"labelSelector": "job-name=train"}
    [victim] = wait_until(
        lambda: [pod for pod in cluster.list(PODS, **own) if "ownerReferences" not in pod["metadata"]]
    )
    killed = {"name": "main", "image": "pause", "state": {"terminated": {"exitCode": 137}}}
    cluster.patch(victim, {"status": {"phase": "Failed", "containerStatuses": [killed]}}, "status")
    down.clear()
    runs(cluster, train=1, b=1)
    cluster.finish(claimant)
    runs(cluster, train=2)
    for pod in cluster.list(PODS, **own):
        cluster.finish(pod)
    wait_until(lambda: cluster.refresh(job)["status"].get("succeeded"), equals=2)
    assert "failed" not in cluster.refresh(job)["status"]


@pytest.mark.only("extender", reason="it is about the preempt verb")
def test_where_a_job_cannot_be_kept_from_failing_only_a_critical_pod_preempts_it(cluster, stack):
    cluster.add_node("n", gpus(1))
    quotas(cluster, a=0, b=1)
    reader = cluster.add_account(
        "reader", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    )
    sidecar = stack.start("--reclaim=on", "--reclaim-after=1h", f"--kubeconfig={reader}", ignorable=True)
    cluster.create(cluster.job("train", 1, gpus(1), quota="a"))
    runs(cluster, train=1)
    urgent = cluster.create(
        cluster.pod("urgent", gpus(1), quota="b", priorityClassName=cluster.add_priority_class(100))
    )
    wait_until(lambda: "Unschedulable" in str(cluster.refresh(urgent)["status"]))
    failures = wait_until(lambda: [e for e in sidecar.logged("write failed") if e["what"] == "job_tracking"])
    assert failures[0]["object"].endswith("/urgent")
    assert "forbidden" in failures[0]["error"]
    runs(cluster, train=1)
    assert not sidecar.logged("preemption allowed")
    critical = {"priorityClassName": "system-cluster-critical", "labels": {"app": "critical"}}
    cluster.create(cluster.pod("critical", gpus(1), quota="b", **critical))
    runs(cluster, critical=1)


def test_a_critical_pod_that_is_larger_than_its_max_preempts_nobody(cluster, stack):
    cluster.add_node("n", gpus(4))
    quotas(cluster, web=4)
    quotas(cluster, most=2, small=0)
    sidecar = stack.start(*stack.preempting)
    cluster.create(cluster.deployment("web", 4, gpus(1), quota="web"))
    runs(cluster, web=4)
    critical = {"quota": "small", "priorityClassName": "system-cluster-critical"}
    cluster.create(cluster.pod("large", gpus(3), **critical))
    wait_until(lambda: was_tried(cluster, "large"))
    assert not sidecar.logged("preemption allowed")
    cluster.create(cluster.pod("fits", gpus(1), labels={"app": "fits"}, **critical | {"quota": "web"}))
    runs(cluster, web=3, fits=1)


def test_a_pod_that_an_earlier_process_meant_to_evict_is_counted_by_its_job_again(cluster, stack):
    cluster.add_node()
    job = cluster.create(cluster.job("train", 1, nodeName=cluster.unique("node")))
    [pod] = wait_until(lambda: cluster.list(PODS))
    cluster.patch(
        pod, {"metadata": {"finalizers": None, "annotations": {"fairweir.io/job-tracking-removed": "v1"}}}
    )
    stack.sidecar()
    wait_until(
        lambda: cluster.refresh(pod)["metadata"].get("finalizers"),
        equals=["batch.kubernetes.io/job-tracking"],
    )
    assert "annotations" not in cluster.refresh(pod)["metadata"]
    cluster.finish(pod)
    wait_until(lambda: cluster.refresh(job)["status"].get("succeeded"), equals=1)


def test_the_node_that_hurts_the_fewest_jobs_is_freed(cluster, stack):
    """Case G11. One Job has a node to itself, and it is the oldest."""
    whole = cluster.add_node("whole", gpus(8))
    quotas(cluster, a=24, b=8)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.job("j0", 8, gpus(1), quota="a"))
    runs(cluster, j0=8)
    mixed = [cluster.add_node(f"mixed-{number}", gpus(8)) for number in range(3)]
    wait_for_node(cluster, mixed[-1])
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    for name in ("j1", "j2", "j3"):
        constraint = spread | {"labelSelector": {"matchLabels": {"job-name": name}}}
        cluster.create(cluster.job(name, 8, gpus(1), quota="a", topologySpreadConstraints=[constraint]))
        wait_until(lambda name=name: running_by_app(cluster).get(name), equals=8)
    cluster.create(cluster.deployment("b", 1, gpus(8), quota="b"))
    runs(cluster, j1=8, j2=8, j3=8, b=1)
    assert nodes_of(cluster, "b") == {whole: 1}
    evicted(sidecar, 8)
    assert not any(job["status"].get("failed") for job in cluster.list(JOBS))


def test_room_is_made_away_from_the_replica_that_repels_the_claimant(cluster, stack):
    """Case G12."""
    older = cluster.add_node("older", gpus(2))
    quotas(cluster, a=0, b=2)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.deployment("old", 2, gpus(1), quota="a"))
    runs(cluster, old=2)
    newer = cluster.add_node("newer", gpus(2))
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "b"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    replicas = cluster.create(cluster.deployment("b", 1, gpus(1), quota="b", affinity=apart))
    cluster.create(cluster.deployment("young", 1, gpus(1), quota="a"))
    runs(cluster, old=2, b=1, young=1)
    cluster.patch(replicas, {"spec": {"replicas": 2}})
    wait_until(lambda: nodes_of(cluster, "b"), equals={older: 1, newer: 1})
    assert evicted(sidecar, 1)[0].startswith("old-")


def test_use_that_a_quota_does_not_count_is_borrowed(cluster, stack):
    """Case G13."""
    cluster.add_node("n", gpus(8))
    cluster.create(cluster.quota("a", min={"cpu": "8"}, max={"cpu": "50", "memory": "100Gi"}))
    quotas(cluster, b=8)
    stack.start(*RECLAIM)
    cluster.create(cluster.deployment("a", 8, gpus(1) | {"cpu": "1"}, quota="a"))
    runs(cluster, a=8)
    cluster.create(cluster.deployment("b", 8, gpus(1) | {"cpu": "1"}, quota="b"))
    runs(cluster, b=8)


def test_room_is_made_where_the_claimants_volume_is_and_not_before_it_is_bound(cluster, stack):
    near = cluster.add_node("near", gpus(1), labels={"zone": "x"})
    quotas(cluster, a=0, b=1)
    sidecar = stack.start(*RECLAIM)
    cluster.create(cluster.deployment("old", 1, gpus(1), quota="a"))
    runs(cluster, old=1)
    cluster.add_node("far", gpus(1), labels={"zone": "y"})
    cluster.create(cluster.deployment("young", 1, gpus(1), quota="a"))
    runs(cluster, old=1, young=1)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.create(cluster.pod("b", gpus(1), quota="b", labels={"app": "b"}, volumes=volumes))
    wait_until(
        lambda: (
            "PersistentVolumeClaim data does not exist"
            in sidecar.run("explain", f"{cluster.namespace}/b").stdout
        )
    )
    assert not sidecar.logged("evicted")

    size, name = {"storage": "1Gi"}, cluster.unique("data")
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["x"]}]}]}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": size, "local": {"path": "/data"}}
    cluster.create(cluster.manifest(VOLUMES, name, spec=spec | {"nodeAffinity": {"required": zone}}))
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": name}
    cluster.create(
        cluster.manifest(CLAIMS, "data", annotations={"pv.kubernetes.io/bind-completed": "yes"}, spec=spec)
    )
    wait_until(lambda: nodes_of(cluster, "b"), equals={near: 1})
    assert evicted(sidecar, 1)[0].startswith("old-")


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_long_grace_period_is_cut(cluster, stack, down, is_deleted_first):
    node = cluster.add_node("n", gpus(1))
    quotas(cluster, a=0, b=1)
    stack.start(*RECLAIM, "--max-grace=90s")
    pod = cluster.create(cluster.pod("slow", gpus(1), quota="a", terminationGracePeriodSeconds=86400))
    wait_until(lambda: cluster.refresh(pod)["status"]["phase"], equals="Running")
    down.add(node)
    if is_deleted_first:
        cluster.delete(pod, grace=None)
    cluster.create(cluster.pod("b", gpus(1), quota="b"))
    wait_until(lambda: cluster.refresh(pod)["metadata"].get("deletionGracePeriodSeconds"), equals=90)
