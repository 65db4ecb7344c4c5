"""The pods that each operator's kind stands for."""

import pytest

from quota import ResourceList as R
from quota.objects import ObjectError, Pod, decode_object, pod_limits, pod_requests
from quota.objects.decode import decode
from quota.objects.pod_sets.pod_set import UnknownPodsError
from quota.objects.pod_sets.table import WORKLOAD_KINDS, pod_sets, workload_kind
from tests.support.operator_objects import FORTY_GPUS, custom, ray_spec, spark, template, training


def sets_of(manifest):
    entry = workload_kind(head := decode_object(manifest))
    return pod_sets(decode(manifest, entry.kind.record) if entry else head)


def counts(manifest):
    return {each.name: each.count for each in sets_of(manifest)}


def requests(manifest):
    return {each.name: pod_requests(Pod(spec=each.template.spec)) for each in sets_of(manifest)}


@pytest.mark.parametrize("manifest", FORTY_GPUS, ids=lambda each: each["kind"])
def test_every_role_is_counted(manifest):
    sizes = requests(manifest)
    assert sum(sizes[name].amounts.get("nvidia.com/gpu", 0) * n for name, n in counts(manifest).items()) == 40


def test_every_operators_kind_has_an_example():
    known = {(each.kind.api_version, each.kind.name) for each in WORKLOAD_KINDS if each.also_creates}
    assert known == {(each["apiVersion"], each["kind"]) for each in FORTY_GPUS}


@pytest.mark.parametrize(
    "manifest",
    [each for each in FORTY_GPUS if each["kind"] != "LeaderWorkerSet"],
    ids=lambda each: each["kind"],
)
def test_a_suspended_one_has_no_pods(manifest):
    switch = {"runPolicy": {"suspend": True}} if "kubeflow" in manifest["apiVersion"] else {"suspend": True}
    assert set(counts({**manifest, "spec": {**manifest["spec"], **switch}}).values()) == {0}


def test_a_role_has_one_replica_unless_it_is_an_mpi_worker():
    assert counts(training("TFJob", "tfReplicaSpecs", workers=None)) == {"master": 1, "worker": 1}
    mpi = training("MPIJob", "mpiReplicaSpecs", first="Launcher", workers=None)
    assert counts(mpi) == {"launcher": 1, "worker": 0}


@pytest.mark.parametrize(
    ("group", "pods"),
    [
        ({"replicas": 0, "minReplicas": 2}, 2),
        ({"maxReplicas": 3}, 3),
        ({"numOfHosts": 4}, 20),
        ({"suspend": True}, 0),
    ],
)
def test_ray_workers_keep_within_their_bounds_on_each_host(group, pods):
    assert counts(custom("ray.io/v1", "RayCluster", **ray_spec(**group))) == {"head": 1, "gpu": pods}


def test_ray_adds_its_autoscaler_and_its_submitter():
    def job(**spec):
        return requests(custom("ray.io/v1", "RayJob", rayClusterSpec=cluster, **spec))

    cluster = {"headGroupSpec": {"template": template()}, "enableInTreeAutoscaling": True}
    head, submitter = R(cpu="1500m", memory="512Mi"), R(cpu="500m", memory="200Mi")
    assert job() == {"head": head, "submitter": submitter}
    assert job(submissionMode="HTTPMode") == {"head": head}
    assert job(submissionMode="SidecarMode") == {"head": head + submitter}
    assert job(clusterSelector={"ray.io/cluster": "shared"}) == {"submitter": submitter}


def test_a_leader_may_have_its_own_template():
    group = {"size": 4, "leaderTemplate": template(), "workerTemplate": template(8)}
    item = custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leaderWorkerTemplate=group)
    assert (counts(item), requests(item)["leader"]) == ({"leader": 1, "worker": 3}, R(cpu=1))


@pytest.mark.parametrize(
    ("executor", "spec", "expected"),
    [
        ({}, {}, R(cpu=1, memory="1408Mi")),
        ({"memory": "4g", "cores": 2}, {}, R(cpu=2, memory="4505Mi")),
        (
            {"memory": "4g", "cores": 2, "coreRequest": "500m"},
            {"type": "Python"},
            R(cpu="500m", memory="5734Mi"),
        ),
        ({"memory": "4g"}, {"memoryOverheadFactor": "0.5"}, R(cpu=1, memory="6Gi")),
        ({"memory": "512m", "memoryOverhead": "512"}, {}, R(cpu=1, memory="1Gi")),
        ({"cores": 2}, {"sparkConf": {"spark.executor.cores": "8"}}, R(cpu=2, memory="1408Mi")),
        (
            {},
            {"sparkConf": {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}},
            R(cpu=1, memory="2432Mi"),
        ),
        ({"sidecars": template()["spec"]["containers"]}, {}, R(cpu=2, memory="1408Mi")),
        ({"template": template(2)}, {}, R({"cpu": 1, "memory": "1408Mi", "nvidia.com/gpu": 2})),
    ],
)
def test_a_spark_executor_asks_for_its_heap_and_overhead(executor, spec, expected):
    application = spark(executor=executor, **spec)
    assert requests(application)["executor"] == expected
    assert pod_limits(Pod(spec=sets_of(application)[1].template.spec))["memory"] == expected["memory"]


@pytest.mark.parametrize(
    ("spec", "executors"),
    [
        ({}, 1),
        ({"sparkConf": {"spark.executor.instances": "7"}}, 7),
        ({"dynamicAllocation": {"enabled": True, "minExecutors": 2, "initialExecutors": 3}}, 3),
        ({"dynamicAllocation": {"enabled": False, "initialExecutors": 3}}, 1),
    ],
)
def test_the_executors_that_spark_starts_with(spec, executors):
    assert counts(spark(**spec)) == {"driver": 1, "executor": executors}


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (custom("trainer.kubeflow.org/v1alpha1", "TrainJob"), "TrainJob leads to"),
        (custom("apps/v1", "DaemonSet", template=template()), "DaemonSet's pods"),
        (custom("ray.io/v2", "RayCluster", **ray_spec()), "of ray.io/v2"),
        (training("PyTorchJob", "replicaSpecs"), "no pod template"),
        (spark(mode="client"), "cluster mode"),
        (spark(sparkConf={"spark.executor.resource.gpu.amount": "4"}), "resource.gpu.amount"),
    ],
)
def test_pods_that_cannot_be_told_are_never_none(manifest, why):
    with pytest.raises(UnknownPodsError, match=why):
        sets_of(manifest)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (training("TFJob", "tfReplicaSpecs", workers=-1), "Worker.replicas"),
        (
            custom("ray.io/v1", "RayCluster", **ray_spec(replicas=2**30, numOfHosts=4)),
            "at most 2147483647 pods",
        ),
        (custom("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{}] * 257), "at most 256 sets"),
        (spark(driver={"memory": "1.5Gi"}), "driver.memory: expected a size"),
        (spark(driver={"coreLimit": "lots"}), "lots"),
        (spark(memoryOverheadFactor="nan"), "memoryOverheadFactor"),
    ],
)
def test_an_impossible_figure_is_an_error_that_names_it(manifest, cause):
    with pytest.raises(ObjectError, match=cause):
        sets_of(manifest)
