"""Which gang a pod is in, for pods as their controllers and operators make them."""

import json

import pytest

from quota import ResourceList
from quota.elastic import Gang
from quota.elastic.engine import GangReader
from quota.objects import decode_object
from quota.objects.pod_groups import KOORDINATOR_POD_GROUPS, PLUGIN_POD_GROUPS, VOLCANO_POD_GROUPS
from quota.objects.pod_sets.table import GANG_KINDS
from quota.resourcequota.dryrun.manifest import read_manifest
from tests.support.operator_objects import custom, ray_spec, template, training

NAME, SIZE = "fairweir.io/gang", "fairweir.io/gang-size"
TOPOLOGY, LATER = "fairweir.io/gang-topology", "fairweir.io/later-requests"
KOORDINATOR, KUBEFLOW = "gang.scheduling.koordinator.sh/", "training.kubeflow.org/"
INDEXED = {"batch.kubernetes.io/job-completion-index": "0"}
EXCLUSIVE = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}


def pod(owner=None, annotations=None, labels=None, name="pod", **spec):
    metadata = {"name": name, "namespace": "team", "labels": labels or {}, "annotations": annotations or {}}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        metadata["ownerReferences"] = [reference | owner["metadata"]]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def gang(of, *objects, kinds=GANG_KINDS, schedulers=None):
    items = [read_manifest(each).item for each in objects]
    known = {(it.api_version, it.kind, it.metadata.namespace, it.metadata.name): it for it in items}
    return GangReader(frozenset(kinds), schedulers).gang_of(
        decode_object(json.dumps(of)), lambda kind, *key: known.get((kind.api_version, kind.name, *key))
    )


def job(parallelism=4, completions=4, status=None, **spec):
    made = custom("batch/v1", "Job", parallelism=parallelism, completions=completions, **spec)
    return made | {"status": status or {}}


def with_metadata(item, **metadata):
    return item | {"metadata": item["metadata"] | metadata}


def test_a_pod_that_says_nothing_looks_nothing_up():
    plain = decode_object(pod(job(), labels={"app": "web"}))
    assert GangReader(frozenset(GANG_KINDS)).declaration_of(plain) is None


def test_replicas_declare_the_same():
    pods = (
        pod(job(), {SIZE: "all", "fairweir.io/wake": name}, dict.fromkeys(INDEXED, name), name)
        for name in "01"
    )
    assert len({GangReader().declaration_of(decode_object(each)) for each in pods}) == 1


@pytest.mark.parametrize("size", ["4", "all"])
@pytest.mark.parametrize(
    ("owner", "expected"),
    [
        (job(), 4),
        (job(4, 6, {"succeeded": 2}), 4),
        (job(4, 6, {"succeeded": 4}), 2),
        (job(4, 6, {"succeeded": 5}), None),
        (job(4, 9, {"succeeded": 2, "failedIndexes": "1,3-5"}), 3),
        (job(4, None), 4),
        (job(4, None, {"succeeded": 1}), None),
        (job(suspend=True), 4),
    ],
)
def test_a_jobs_gang_shrinks_with_the_completions_that_remain(size, owner, expected):
    assert gang(pod(owner, {SIZE: size}), owner) == (expected and Gang("job/job", expected))


def test_the_last_pods_of_a_job_leave_a_gang_that_is_larger_than_it():
    member = pod(job(), {SIZE: "8", NAME: "both"})
    assert gang(member, job()) == Gang("both", 8)
    assert gang(member, job(status={"succeeded": 1})) is None


def test_all_is_the_replicas_of_a_replica_set_or_a_parallel_stateful_set():
    for kind in ("ReplicaSet", "StatefulSet"):
        owner = custom("apps/v1", kind, replicas=3, podManagementPolicy="Parallel")
        found = gang(pod(owner, {SIZE: "all", TOPOLOGY: "rack"}), owner)
        assert found == Gang(f"{kind}/{kind}".lower(), 3, "rack")


ORDERED = custom("apps/v1", "StatefulSet", replicas=3)


@pytest.mark.parametrize(
    ("member", "objects", "cause"),
    [
        (
            pod(job(), {SIZE: "four"}),
            [],
            "gang-size is 'four', and must be a whole number of 1 or more, or all",
        ),
        (pod(job(), {SIZE: "0"}), [], "gang-size is '0'"),
        (pod(job(), {SIZE: "9" * 5000}), [], "999...'"),
        (pod(job(), {SIZE: "2", NAME: "a,other/b"}), [], "fairweir.io/gang is 'a,other/b', and must be"),
        (pod(job(), {"fairweir.io/gang_size": "4"}), [], f"is an unknown annotation; did you mean {SIZE}?"),
        (pod(job(), {"fairweir.io/gangSize": "4"}), [], f"did you mean {SIZE}?"),
        (pod(job(), {SIZE: "4", "fairweir.io/gang-topolgy": "rack"}), [], f"did you mean {TOPOLOGY}?"),
        (pod(None, {"fairweir.io/later-request": "cpu=1"}), [], f"did you mean {LATER}?"),
        (pod(job(), labels={SIZE: "4"}), [], "gang-size is a label, and must be an annotation"),
        (pod(None, {NAME: ""}), [], "fairweir.io/gang is ''"),
        (pod(None, {TOPOLOGY: "rack=a"}), [], "must be the key of a node label"),
        (pod(None, {LATER: "cpu"}), [], "later-requests: 'cpu' is not NAME=AMOUNT"),
        (pod(None, {LATER: "cpu=-1"}), [], "cpu is negative"),
        (pod(None, {LATER: "memory=4GB"}), [], "4GB"),
        (pod(None, {SIZE: "2"}), [], "a pod with no controller needs fairweir.io/gang"),
        (pod(custom("argoproj.io/v1alpha1", "Workflow"), {SIZE: "all"}), [], "no controller whose size"),
        (pod(job(), {SIZE: "all"}), [], "its Job job (batch/v1) does not exist"),
        (
            pod(with_metadata(job(), uid="old"), {SIZE: "4"}),
            [with_metadata(job(), uid="new")],
            "does not exist",
        ),
        (pod(job(), {SIZE: "4"}), [job(2)], "is 4, but Job job runs only 2 at once"),
        (pod(job(), {SIZE: "all"}), [job(0)], "Job job asks for no pods"),
        (pod(ORDERED, {SIZE: "all"}), [ORDERED], "set podManagementPolicy: Parallel"),
        (
            pod(None, {KOORDINATOR + "name": "a", KOORDINATOR + "min-available": "x"}),
            [],
            "min-available is 'x'",
        ),
        (pod(labels={"kueue.x-k8s.io/pod-group-name": "a"}), [], "pod-group-total-count is ''"),
    ],
)
def test_what_cannot_be_read_is_the_gangs_problem(member, objects, cause):
    found = gang(member, *objects)
    assert cause in found.problem
    assert found.name


def test_a_gang_of_one_is_none_unless_it_has_a_topology():
    assert gang(pod(job(), {SIZE: "1"})) is None
    assert gang(pod(job(), {TOPOLOGY: "rack"})) == Gang("job/job", 1, "rack")


def test_a_pod_of_a_scheduler_that_does_not_ask_is_in_no_gang():
    said = {NAME: "x", SIZE: "2"}
    assert gang(pod(None, said, schedulerName="ours"), schedulers={"ours"}) == Gang("x", 2)
    assert gang(pod(None, said, schedulerName="volcano"), schedulers={"ours"}) is None


@pytest.mark.parametrize(
    ("schedulers", "is_ours"), [(None, False), ({"ours", "volcano"}, False), ({"volcano"}, True)]
)
def test_another_projects_scheduler_keeps_its_gangs_unless_it_alone_is_served(schedulers, is_ours):
    member = pod(None, {NAME: "x", SIZE: "2"}, schedulerName="volcano")
    assert gang(member, schedulers=schedulers) == (Gang("x", 2) if is_ours else None)


def test_a_drivers_pods_are_members_only_if_it_declares_them():
    driver, later = (
        pod(None, {LATER: "cpu=2, nvidia.com/gpu=8"}, name="driver"),
        {"cpu": 2, "nvidia.com/gpu": 8},
    )
    assert gang(driver) == Gang("pod/driver", 1, "", ResourceList(later), "driver", roles=("driver",))
    assert gang(pod(driver), driver) == Gang("pod/driver")
    assert gang(pod(driver), pod(None, {LATER: "cpu=2", NAME: "app"}, name="driver")) == Gang("app")
    for silent in (pod(name="driver"), pod(None, {LATER: "cpu=0"}, name="driver"), pod(name="other")):
        assert gang(pod(driver), silent) is None
    assert not GangReader().may_be_member(decode_object(pod(driver)))


def test_pods_that_own_each_other_are_read_once():
    one, other = pod(pod(name="b"), {TOPOLOGY: "rack"}, name="a"), pod(pod(name="a"), name="b")
    assert gang(other, one, other) is None


def test_later_requests_ride_along_in_a_larger_gang():
    found = gang(pod(job(), {SIZE: "all", LATER: "cpu=2"}), job())
    assert found == Gang("job/job", 4, later_requests=ResourceList(cpu=2))


def test_of_jobs_only_the_indexed_are_gangs_and_only_if_asked():
    assert gang(pod(job(), labels=INDEXED), job()) == Gang("job/job", 4)
    assert gang(pod(job()), job()) is None
    assert gang(pod(job(), labels=INDEXED), job(), kinds=["JobSet"]) is None


def job_set(*jobs, **spec):
    def replicated(name, replicas, pods, **more):
        made = {"spec": {"parallelism": pods, "completions": pods, "template": template()}}
        return {"name": name, "replicas": replicas, "template": made, **more}

    replicated_jobs = [replicated(name, replicas, pods, **more) for name, replicas, pods, more in jobs]
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=replicated_jobs, **spec)


def in_job_set(item, replicated="node", annotations=None, **options):
    labels = {"jobset.sigs.k8s.io/jobset-name": "jobset", "jobset.sigs.k8s.io/replicatedjob-name": replicated}
    return gang(pod(job(), annotations, INDEXED | labels), item, job(), **options)


def test_a_job_set_is_a_gang_for_each_stage():
    jobs = ("setup", 1, 1, {}), ("node", 2, 4, {})
    assert in_job_set(job_set(*jobs)) == Gang("jobset/jobset", 9)
    assert in_job_set(job_set(*jobs), annotations={SIZE: "all"}, kinds=[]) == Gang("jobset/jobset", 9)
    done = {"status": {"replicatedJobsStatus": [{"name": "setup", "succeeded": 1}]}}
    assert in_job_set(job_set(*jobs) | done) == Gang("jobset/jobset", 8)
    in_order = job_set(*jobs, startupPolicy={"startupPolicyOrder": "InOrder"})
    assert (in_job_set(in_order, "setup"), in_job_set(in_order)) == (None, Gang("jobset/jobset/node", 8))
    after = {"dependsOn": [{"name": "setup", "status": "Complete"}]}
    staged = job_set(jobs[0], ("node", 2, 4, after), ("server", 1, 2, after))
    assert in_job_set(staged, "setup") is None
    assert in_job_set(staged) == in_job_set(staged, "server") == Gang("jobset/jobset/node", 10)


def test_with_exclusive_placement_only_each_jobs_first_pod_is_waited_for():
    item = with_metadata(job_set(("node", 3, 4, {})), annotations=EXCLUSIVE)
    assert in_job_set(item, annotations=EXCLUSIVE) == Gang("jobset/jobset", 3)
    assert in_job_set(item, annotations=EXCLUSIVE, kinds=["Job"]) is None


def test_a_train_job_is_a_gang_through_its_job_set():
    item = job_set(("node", 2, 4, {}))
    owner = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "controller": True}
    assert in_job_set(with_metadata(item, ownerReferences=[owner]), kinds=["TrainJob"]).size == 8
    assert in_job_set(item, kinds=["TrainJob"]) is None
    assert in_job_set(item, kinds=["TrainJob", "Job"]) == Gang("job/job", 4)


def test_a_leader_worker_set_is_a_gang_for_each_group():
    def member(index, size="4", annotations=None, **spec):
        group = {"size": 4, "workerTemplate": template(8)}
        item = custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leaderWorkerTemplate=group, **spec)
        labels = {"name": "leaderworkerset", "group-index": "2", "worker-index": str(index)}
        labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in labels.items()}
        made = pod(ORDERED, {"leaderworkerset.sigs.k8s.io/size": size}, labels)
        return gang(made, with_metadata(item, annotations=annotations))

    name = "leaderworkerset/leaderworkerset/2"
    assert member(0) == member(1) == Gang(name, 4)
    assert member(1, size="2") == Gang(name, 2)
    exclusive = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
    for staged in ({"startupPolicy": "LeaderReady"}, {"annotations": exclusive}):
        assert (member(0, **staged), member(1, **staged)) == (None, Gang(f"{name}/workers", 3))


def replica(item, role, annotations=None, **options):
    labels = {KUBEFLOW + "job-name": item["metadata"]["name"], KUBEFLOW + "replica-type": role}
    return gang(pod(item, annotations, labels), item, **options)


@pytest.mark.parametrize(
    ("spec", "size"),
    [
        ({}, 6),
        ({"runPolicy": {"schedulingPolicy": {"minAvailable": 3}, "suspend": True}}, 3),
        ({"runPolicy": {"schedulingPolicy": {"minAvailable": 30}}}, 6),
        ({"elasticPolicy": {"minReplicas": 3, "maxReplicas": 9}}, 4),
    ],
)
def test_a_pytorch_job_cannot_do_without_its_master(spec, size):
    item, name = training("PyTorchJob", "pytorchReplicaSpecs", **spec), "pytorchjob/pytorchjob"
    assert replica(item, "master") == Gang(name, size, role="master", role_size=1, roles=("master",))
    assert replica(item, "worker") == Gang(name, size, roles=("master",))


def test_pods_that_would_never_join_are_not_waited_for():
    item = training("PyTorchJob", "pytorchReplicaSpecs")
    worker = item["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    assert replica(item | {"status": {"replicaStatuses": {"Worker": {"succeeded": 2}}}}, "worker").size == 4
    worker["metadata"] = {"annotations": {SIZE: "all"}}
    assert replica(item, "worker", {SIZE: "all"}, kinds=[]) == Gang("pytorchjob/pytorchjob", 5)
    worker |= {"metadata": {}, "spec": {"schedulerName": "fairweir"}}
    assert replica(item, "worker") == Gang("pytorchjob/pytorchjob", 5)


def test_an_mpi_launcher_is_waited_for_only_if_it_is_created_with_the_workers():
    def members(**spec):
        item = training("MPIJob", "mpiReplicaSpecs", "v2beta1", first="Launcher", **spec)
        labels = {KUBEFLOW + "job-name": "mpijob", KUBEFLOW + "operator-name": "mpi-operator"}
        worker = pod(item, labels=labels | {KUBEFLOW + "job-role": "worker"})
        launcher = pod(job(1, 1), labels=labels | {KUBEFLOW + "job-role": "launcher"})
        return gang(worker, item), gang(launcher, item, job(1, 1))

    assert {(each.name, each.size, each.roles) for each in members()} == {("mpijob/mpijob", 6, ("launcher",))}
    assert members(launcherCreationPolicy="WaitForWorkersReady") == (Gang("mpijob/mpijob", 5), None)
    older = training("MPIJob", "mpiReplicaSpecs", first="Launcher")
    assert (replica(older, "worker"), replica(older, "launcher")) == (Gang("mpijob/mpijob", 5), None)


@pytest.mark.parametrize(("autoscales", "workers"), [(False, 10), (True, 4)])
def test_a_ray_cluster_needs_its_head_and_each_groups_minimum(autoscales, workers):
    spec = ray_spec(minReplicas=2, numOfHosts=2) | {"enableInTreeAutoscaling": autoscales}
    item = custom("ray.io/v1", "RayCluster", **spec)

    def member(node_type, group):
        labels = {"ray.io/cluster": "raycluster", "ray.io/node-type": node_type, "ray.io/group": group}
        found = gang(pod(item, labels=labels), item)
        assert (found.name, found.size, found.roles) == (
            "raycluster/raycluster",
            1 + workers,
            ("gpu", "head"),
        )
        return found.role, found.role_size

    assert (member("head", "headgroup"), member("worker", "gpu")) == (("head", 1), ("gpu", workers))
    assert gang(pod(job(1, 1), labels={"ray.io/cluster": "raycluster"}), item, job(1, 1)) is None


def pod_group(kind, size=3, **spec):
    return with_metadata(custom(kind.api_version, kind.name, minMember=size, **spec), name="a")


@pytest.mark.parametrize(
    ("annotations", "labels", "kind"),
    [
        ({KOORDINATOR + "name": "a", KOORDINATOR + "min-available": "3"}, {}, None),
        ({KOORDINATOR + "name": "a"}, {}, KOORDINATOR_POD_GROUPS),
        ({KOORDINATOR + "name": "b"}, {"pod-group.scheduling.sigs.k8s.io": "a"}, KOORDINATOR_POD_GROUPS),
        (
            {},
            {
                "pod-group.scheduling.sigs.k8s.io/name": "a",
                "pod-group.scheduling.sigs.k8s.io/min-available": "3",
            },
            None,
        ),
        ({}, {"scheduling.x-k8s.io/pod-group": "a"}, PLUGIN_POD_GROUPS),
        ({"scheduling.k8s.io/group-name": "a"}, {}, VOLCANO_POD_GROUPS),
        ({"kueue.x-k8s.io/pod-group-total-count": "3"}, {"kueue.x-k8s.io/pod-group-name": "a"}, None),
    ],
)
def test_other_projects_keys_need_no_flag(annotations, labels, kind):
    member = pod(None, annotations, labels)
    assert gang(member, *([pod_group(kind)] if kind else []), kinds=[]) == Gang("a", 3)
    if kind:
        assert gang(member, pod_group(kind, 1)) is None
        assert gang(member).problem == f"its PodGroup a ({kind.api_version}) does not exist"


def test_linked_gangs_are_one_with_a_role_for_each():
    def linked(links):
        said = {"name": "a", "min-available": "2", "groups": links}
        return gang(pod(None, {KOORDINATOR + key: text for key, text in said.items()}))

    both, links = ("other/b", "team/a"), '["team/a", "other/b"]'
    expected = Gang("other/b,team/a", role="team/a", role_size=2, roles=both, spans_namespaces=True)
    assert linked(links) == expected
    group = with_metadata(pod_group(KOORDINATOR_POD_GROUPS, 2), annotations={KOORDINATOR + "groups": links})
    assert gang(pod(labels={"pod-group.scheduling.sigs.k8s.io": "a"}), group) == expected
    assert linked('["team/a"]') == Gang("a", 2)
    for text, cause in (('["other/b", "other/c"]', "must list the gang itself"), ("team/a", "a JSON list")):
        assert cause in linked(text).problem
        assert linked(text).key("team") == "team/a"


def test_volcanos_tasks_are_roles_if_they_fit_within_the_minimum():
    member = pod(None, {"scheduling.k8s.io/group-name": "a", "volcano.sh/task-spec": "ps"})
    tasks = {"ps": 1, "worker": 2, "idle": 0}
    group = pod_group(VOLCANO_POD_GROUPS, minTaskMember=tasks)
    assert gang(member, group) == Gang("a", 3, role="ps", role_size=1, roles=("ps", "worker"))
    assert gang(member, pod_group(VOLCANO_POD_GROUPS, 2, minTaskMember=tasks)) == Gang("a", 2)
    assert gang(member, group | {"status": {"succeeded": 1}}) == Gang("a", 2)


def test_kueues_fast_admission_waits_for_nobody():
    said = {"kueue.x-k8s.io/pod-group-total-count": "3", "kueue.x-k8s.io/pod-group-fast-admission": "true"}
    assert gang(pod(ORDERED, said, {"kueue.x-k8s.io/pod-group-name": "a"})) is None
