"""`check` starts a gang whole or not at all. There are four nodes of 8 GPUs, in two racks."""

import json
from dataclasses import replace

import pytest

from quota import ResourceList
from quota.elastic import Options
from quota.objects.pod_groups import PLUGIN_POD_GROUPS, VOLCANO_POD_GROUPS
from quota.objects.pod_sets.table import GANG_KINDS
from server.app.serve import standalone_state
from server.cli.check import as_sent
from server.cli.check_report import is_stopped, report
from server.files.manifests import parse_manifests
from server.rpc.generated.resource_quota_pb2 import CheckObjectsRequest
from server.rpc.generated.resource_quota_pb2_grpc import ResourceQuotaServiceStub
from server.service.settings import Settings
from tests.support.local_server import local_server
from tests.support.operator_objects import FORTY_GPUS, custom, ray_spec, template, training
from tests.support.resource_quota_calls import write

GPU, SIZE = "nvidia.com/gpu", "fairweir.io/gang-size"
QUEUE = Options(queue=True)


def named(item, name, **metadata):
    return item | {"metadata": {"name": name, "namespace": "team", **metadata}}


def node(number):
    status = {"allocatable": {"cpu": 64, "memory": "1Ti", GPU: 8, "pods": 110}}
    metadata = {"name": f"n{number}", "labels": {"rack": f"r{number // 2}"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def pod(name, gpus=8, annotations=None, **spec):
    return named(custom("v1", "Pod", **template(gpus, **spec)["spec"]), name, annotations=annotations or {})


def pods_with(gpus, annotations=None, labels=None):
    return template(gpus) | {"metadata": {"annotations": annotations or {}, "labels": labels or {}}}


def job(name, count, annotations=None, gpus=8, labels=None, **spec):
    spec |= {"parallelism": count, "completions": count, "template": pods_with(gpus, annotations, labels)}
    return named(custom("batch/v1", "Job", **spec), name)


def quota(most):
    return named(
        custom("scheduling.sigs.k8s.io/v1alpha1", "ElasticQuota", max={GPU: most, "cpu": 99}), "team"
    )


def pod_group(kind, **spec):
    return named(custom(kind.api_version, kind.name, **spec), "group")


HALF_FULL = [pod(f"old-{number}", nodeName=f"n{number}") for number in (0, 2)]


@pytest.fixture
def check(tmp_path):
    """Returns the exit status, how many pods of each object start, and the report."""

    async def run(*objects, world=(), kinds=(), options=QUEUE, nodes=4):
        file = write(tmp_path / "world.json", *map(node, range(nodes)), *world)
        settings = Settings(options=options, files=(str(file),), gang_kinds=frozenset(kinds))
        if not nodes:
            settings = replace(settings, capacity=ResourceList({GPU: 16, "cpu": 99}))
        documents = parse_manifests("\n---\n".join(["", *map(json.dumps, objects)]).encode(), "change.yaml")
        texts, withheld = zip(*(as_sent(each, "team") for each in documents), strict=True)
        async with local_server(standalone_state(settings)) as server:
            request = CheckObjectsRequest(objects_json=texts, withheld=withheld)
            reply = await ResourceQuotaServiceStub(server.channel).CheckObjects(request)
        status = 0 if reply.ok else 1 if any(map(is_stopped, reply.objects)) else 3
        return status, [each.starting for each in reply.objects], report(reply).plain

    return run


async def test_a_gang_starts_whole_or_not_at_all(check):
    train = job("train", 4, {SIZE: "all"})
    assert (await check(train))[:2] == (0, [4])
    status, starting, text = await check(train, world=HALF_FULL)
    assert (status, starting) == (1, [0])
    assert "gang team/job/train needs 32 nvidia.com/gpu on 4 nodes; 16 are free" in text


async def test_the_pool_stands_in_where_no_nodes_are_known(check):
    jobs = job("a", 3, {SIZE: "all"}), job("b", 2, {SIZE: "all"})
    status, starting, text = await check(*jobs, nodes=0)
    assert (status, starting) == (1, [0, 2])
    assert "needs 24 nvidia.com/gpu for 3 pods; 16 are free" in text


async def test_without_a_queue_there_are_no_gangs(check):
    assert (await check(job("train", 4, {SIZE: "all"}), world=HALF_FULL, options=Options()))[:2] == (1, [2])


async def test_the_quota_is_asked_for_the_whole_gang(check):
    status, starting, text = await check(job("train", 3, {SIZE: "3"}), world=[quota(16)])
    assert (status, starting) == (1, [0])
    assert "can never fit gang team/job/train" in text
    assert "the gang asks for 24" in text


async def test_gangs_and_lone_pods_in_one_check_add_up(check):
    status, starting, text = await check(pod("lone"), job("a", 2, {SIZE: "2"}), job("b", 2, {SIZE: "2"}))
    assert (status, starting) == (1, [1, 2, 0])
    assert "before the pods that would start first" in text


async def test_pods_beyond_the_minimum_start_one_by_one_in_the_gangs_domain(check):
    assert (await check(job("elastic", 6, {SIZE: "2"})))[1] == [4]
    in_a_rack = {SIZE: "2", "fairweir.io/gang-topology": "rack"}
    assert (await check(job("elastic", 6, in_a_rack)))[1] == [2]
    assert (await check(job("elastic", 6, in_a_rack), world=HALF_FULL))[1] == [0]


async def test_a_driver_needs_quota_for_its_later_pods(check):
    later = {"fairweir.io/later-requests": f"{GPU}=8"}
    assert (await check(job("drivers", 3, later, gpus=0), world=[quota(16)]))[:2] == (1, [2])


@pytest.mark.parametrize(
    "item", FORTY_GPUS[:-2], ids=lambda item: f"{item['kind']}-{item['apiVersion'][-2:]}"
)
async def test_forty_gpus_of_each_kind_hold_none_of_thirty_two(check, item):
    # Only a launcher or a submitter, which is in no gang, may start.
    alone = item["kind"] == "RayJob" or (item["kind"], item["apiVersion"]) == ("MPIJob", "kubeflow.org/v1")
    assert (await check(item, kinds=GANG_KINDS))[:2] == (1, [int(alone)])
    assert (await check(item, kinds=GANG_KINDS, nodes=5))[0] == 0


async def test_each_group_of_a_leader_worker_set_is_a_gang(check):
    assert (await check(FORTY_GPUS[-2], kinds=["LeaderWorkerSet"]))[:2] == (1, [5])


async def test_each_job_of_a_job_set_is_a_gang_where_only_jobs_are(check):
    assert (await check(FORTY_GPUS[-3], kinds=["Job"]))[:2] == (1, [6])


async def test_an_elastic_job_needs_only_its_minimum(check):
    elastic = training("PyTorchJob", "pytorchReplicaSpecs", elasticPolicy={"minReplicas": 3})
    assert (await check(elastic, kinds=["PyTorchJob"]))[1] == [5]
    assert (await check(elastic, kinds=["PyTorchJob"], world=HALF_FULL))[1] == [0]
    ray = custom("ray.io/v1", "RayCluster", **ray_spec(minReplicas=2), enableInTreeAutoscaling=True)
    assert (await check(ray, kinds=["RayCluster"], world=HALF_FULL))[1] == [3]


async def test_a_pod_group_counts_from_the_same_files_or_from_the_servers(check):
    halves = [job(name, 2, labels={"scheduling.x-k8s.io/pod-group": "group"}) for name in "ab"]
    group, other = pod_group(PLUGIN_POD_GROUPS, minMember=4), pod_group(VOLCANO_POD_GROUPS, minMember=1)
    assert (await check(*halves, group))[:2] == (0, [2, 2, 0])
    assert (await check(*halves, group, world=HALF_FULL))[:2] == (1, [0, 0, 0])
    assert (await check(*halves, world=[*HALF_FULL, group, other]))[:2] == (1, [0, 0])
    status, _, text = await check(*halves, other)
    assert status == 3
    assert "its PodGroup group (scheduling.x-k8s.io/v1alpha1) does not exist" in text


def replicas(kind, size, count=2, **spec):
    return named(custom("apps/v1", kind, replicas=count, template=pods_with(1, {SIZE: size}), **spec), "web")


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (job("train", 2, {SIZE: "3"}), "is 3, but Job train runs only 2 at once"),
        (replicas("Deployment", "3"), "it needs 3 pods, and only 2 would exist"),
        (replicas("StatefulSet", "all"), "set podManagementPolicy: Parallel"),
        (replicas("StatefulSet", "2"), "set podManagementPolicy: Parallel"),
        (job("train", 2, {SIZE: "two"}), "is 'two', and must be a whole number"),
        (job("train", 2, {"fairweir.io/gang": "x"}), "none of its pods states its size"),
        (job("train", 9000, {SIZE: "all"}, gpus=0), "it has more than 8192 pods"),
    ],
)
async def test_a_gang_that_could_never_be_complete_is_a_no_with_the_cause(check, item, cause):
    status, starting, text = await check(item)
    assert (status, starting) == (1, [0])
    assert "held back by their gang" in text
    assert cause in text


async def test_a_gang_of_which_a_resource_quota_refuses_a_part_does_not_start(check):
    limit = named(custom("v1", "ResourceQuota", hard={"pods": 3}), "q")
    assert (await check(job("train", 4, {SIZE: "all"}), world=[limit]))[:2] == (1, [0])
    limit["spec"]["hard"]["pods"] = 8
    assert (await check(FORTY_GPUS[-2], kinds=["LeaderWorkerSet"], world=[limit], nodes=9))[:2] == (1, [5])


async def test_pods_join_a_whole_gang_one_by_one_and_any_other_unchecked(check):
    def member(name, **spec):
        return pod(name, annotations={"fairweir.io/gang": "x", SIZE: "2"}, **spec)

    running = [member(f"old-{number}", nodeName=f"n{number}") for number in range(2)]
    assert (await check(member("new"), world=running))[:2] == (0, [1])
    status, _, text = await check(member("new"), world=[member("waiting")])
    assert status == 3
    assert "would join gang team/x, which has members already" in text


async def test_a_gang_that_is_scaled_up_is_not_checked_and_one_that_is_resumed_is(check):
    assert (
        await check(job("train", 4, {SIZE: "all"}), world=[job("train", 4, {SIZE: "all"}, suspend=True)])
    )[:2] == (0, [4])
    old = pod("web-a", 1, nodeName="n0")
    old["metadata"] |= {
        "labels": {"pod-template-hash": "a"},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-a", "controller": True}
        ],
    }
    assert (await check(replicas("Deployment", "all", 3), world=[replicas("Deployment", "all", 1), old]))[
        0
    ] == 3


async def test_a_gang_that_no_node_accepts_is_told_why(check):
    tainted = node(0) | {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
    *_, text = await check(job("train", 2, {SIZE: "all"}, gpus=1), world=[tainted], nodes=0)
    assert "no node accepts its pods: the pod does not tolerate a taint on n0" in text
    assert "free" not in text


@pytest.mark.parametrize(
    ("count", "topology", "said", "has_hint"),
    [
        (2, "rack", "8 are free", True),
        (3, "rack", "8 are free", False),
        (2, "zone", "no node that accepts its pods has that label", False),
    ],
)
async def test_reclaim_is_suggested_only_for_a_gang_that_empty_nodes_could_hold(
    check, count, topology, said, has_hint
):
    guaranteed = quota(64)
    guaranteed["spec"]["min"] = {GPU: 48, "cpu": 99}
    others = [each | {"metadata": each["metadata"] | {"namespace": "other"}} for each in HALF_FULL]
    lender = guaranteed | {
        "metadata": {"name": "other", "namespace": "other"},
        "spec": {"max": {GPU: 64, "cpu": 99}},
    }
    item = job("train", count, {SIZE: "all", "fairweir.io/gang-topology": topology})
    *_, text = await check(item, world=[guaranteed, lender, *others])
    assert said in text
    assert ("may make room" in text) == has_hint


async def test_replicas_spill_over_flavors_and_a_gang_keeps_to_one(check):
    flavors = [
        custom("fairweir.io/v1alpha1", "Flavor", nodeLabels={"rack": rack}) | {"metadata": {"name": name}}
        for name, rack in (("a100", "r0"), ("h100", "r1"))
    ]
    team = quota(99)
    team["spec"]["max"][f"{GPU}@h100"] = 8
    status, _, text = await check(job("many", 5, gpus=5), world=[*flavors, team])
    assert status == 1 and "3 would start now in group team (2 on a100, 1 on h100)" in text
    assert (
        f"on a100, there is no room; on h100, quota group team would exceed its max for {GPU}@h100 (8)"
        in text
    )
    status, starting, text = await check(job("train", 3, {SIZE: "all"}, gpus=5), world=[*flavors, team])
    assert (status, starting) == (1, [0])
    assert f"needs 15 {GPU} for 3 pods on a100; 16 are free, but there is room for 2 of its 3 pods" in text
