import pytest

from quota import ResourceList as R
from quota.objects import ObjectError, pod_limits, pod_requests
from quota.resourcequota import MemoryLister, Refusal
from quota.resourcequota.dryrun.forecast import DryRun
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.dryrun.plan import plan_creation
from quota.steps import finish
from tests.support.namespace_objects import (
    claim,
    claim_spec,
    ledger_of,
    pod,
    pod_spec,
    quota,
    record,
    selector,
)

ONE_CPU = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec({"cpu": 1})}
DATA = [{"metadata": {"name": "data"}, "spec": claim_spec("1Gi")}]


class Creating(DryRun):
    def apply(self, item):
        (forecast,) = finish(super().apply(plan_creation(Manifest(item))))
        return forecast


def cluster(*objects):
    return Creating(MemoryLister(objects), ledger_of(*objects))


def workload(kind, name="web", template=ONE_CPU, **spec):
    return record(kind, name, "batch/v1" if kind == "Job" else "apps/v1", spec={"template": template, **spec})


def cron_job(**spec):
    job = {"spec": {"template": ONE_CPU, "parallelism": 3}}
    return record("CronJob", "nightly", "batch/v1", spec={"jobTemplate": job, **spec})


def limit_range(type="Container", **bounds):
    return record("LimitRange", "bounds", spec={"limits": [{"type": type, **bounds}]})


def priority_class(name, value, **fields):
    return record("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **fields)


def storage_class(name, created):
    marked = {"storageclass.kubernetes.io/is-default-class": "true"}
    return record(
        "StorageClass", name, "storage.k8s.io/v1", {"annotations": marked, "creationTimestamp": created}
    )


def test_a_deployment_gets_the_replicas_that_fit():
    forecast = cluster(quota({"cpu": "6500m"})).apply(workload("Deployment", replicas=10))
    assert (forecast.wanted, forecast.accepted) == (10, 6)
    assert forecast.stopped_by.message == (
        'pods "web-6" is forbidden: exceeded quota: q, requested: cpu=1, used: cpu=6, limited: cpu=6500m'
    )
    pods = [(made.metadata.key, made.metadata.labels, pod_requests(made)) for made in forecast.pods()]
    assert pods == [(f"default/web-{i}", {"app": "web"}, R(cpu=1)) for i in range(6)]


def test_objects_in_one_file_add_up():
    run = cluster(quota({"cpu": 5, "services": 1}))
    service = record("Service", "s")
    items = [workload("Deployment", replicas=3), workload("Job", parallelism=3), service, service]
    assert [run.apply(item).accepted for item in items] == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("item", "wanted"),
    [
        (pod(), 1),
        (workload("Deployment"), 1),
        (workload("Deployment", replicas=0), 0),
        (workload("Deployment", replicas=3, paused=True), 0),
        (workload("ReplicaSet", replicas=4), 4),
        (workload("StatefulSet", replicas=0), 0),
        (workload("Job"), 1),
        (workload("Job", completions=9), 1),
        (workload("Job", parallelism=5, completions=2), 2),
        (workload("Job", parallelism=5, suspend=True), 0),
        (cron_job(), 3),
        (cron_job(suspend=True), 0),
    ],
)
def test_the_pods_wanted_at_once(item, wanted):
    forecast = cluster().apply(item)
    assert (forecast.wanted, forecast.accepted, len(list(forecast.pods()))) == (wanted,) * 3
    assert forecast.stopped_by is None


@pytest.mark.parametrize(
    ("item", "resource"),
    [
        (workload("Deployment"), "deployments.apps"),
        (workload("Deployment"), "replicasets.apps"),
        (workload("StatefulSet"), "controllerrevisions.apps"),
        (cron_job(), "cronjobs.batch"),
        (cron_job(), "jobs.batch"),
    ],
)
def test_no_pod_is_made_if_one_of_its_owners_is_refused(item, resource):
    forecast = cluster(quota({f"count/{resource}": 0})).apply(item)
    assert (forecast.accepted, forecast.stopped_by.resources) == (0, (f"count/{resource}",))


def test_two_billion_replicas_are_counted_and_not_made():
    huge = workload("StatefulSet", replicas=2**31 - 1, volumeClaimTemplates=DATA)
    forecast = cluster(quota({"cpu": 10**9})).apply(huge)
    assert (forecast.accepted, next(forecast.pods()).metadata.name) == (10**9, "web-0")


@pytest.mark.parametrize("replicas", [-1, 2**31])
def test_an_impossible_replica_count_is_an_error(replicas):
    with pytest.raises(ObjectError, match=r"^replicas: expected a number from 0"):
        cluster().apply(workload("Deployment", replicas=replicas))


def test_a_stateful_set_reuses_the_claims_that_exist_and_stops_at_the_first_refused():
    run = cluster(quota({"requests.storage": "3Gi"}), claim("data-web-6", "1Gi"))
    forecast = run.apply(
        workload("StatefulSet", replicas=5, ordinals={"start": 5}, volumeClaimTemplates=DATA)
    )
    assert [made.metadata.name for made in forecast.pods()] == ["web-5", "web-6", "web-7"]
    assert forecast.stopped_by.message.startswith(
        'persistentvolumeclaims "data-web-8" is forbidden: exceeded'
    )


def test_a_pod_whose_ephemeral_claim_is_refused_is_accepted_but_stranded():
    volumes = [{"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("1Gi")}}}]
    web = workload("Deployment", replicas=5, template={"spec": pod_spec(volumes=volumes)})
    forecast = cluster(quota({"requests.storage": "2Gi"})).apply(web)
    assert (forecast.accepted, forecast.stranded, len(list(forecast.pods()))) == (5, 3, 2)
    assert forecast.stranded_by.request.item.metadata.name.startswith("web-2-")


def test_a_limit_stands_for_the_request_before_a_limit_range_can_give_one():
    run = cluster(limit_range(max={"memory": "1Gi"}, defaultRequest={"cpu": "100m"}))
    (made,) = run.apply(pod(limits={"cpu": 2})).pods()
    assert pod_requests(made) == pod_limits(made) == R(cpu=2, memory="1Gi")


@pytest.mark.parametrize(
    ("bounds", "item", "problem"),
    [
        (
            limit_range(min={"cpu": 2}),
            pod(requests={"cpu": 1}),
            "minimum cpu usage per Container is 2, but request is 1",
        ),
        (limit_range("Pod", max={"cpu": 2}), pod(), "maximum cpu usage per Pod is 2.  No limit is specified"),
        (
            limit_range(maxLimitRequestRatio={"cpu": 2}),
            pod("p", {"cpu": 1}, {"cpu": 3}),
            "provided ratio is 3.000000",
        ),
        (limit_range("PersistentVolumeClaim", max={"storage": 1}), claim("c", 2), "is 1, but request is 2"),
        (
            limit_range(default={"cpu": 1}),
            pod(requests={"cpu": 2}),
            "must be less than or equal to cpu limit of 1",
        ),
    ],
)
def test_what_a_limit_range_refuses(bounds, item, problem):
    forecast = cluster(bounds).apply(item)
    assert forecast.accepted == 0
    assert forecast.stopped_by.message.endswith(problem)


@pytest.mark.parametrize(
    ("item", "problem"),
    [
        (record("Pod", "p"), "spec.containers: Required value"),
        (pod(requests={"a.io/gpu": 1}), "Limit must be set for non overcommitable resources"),
        (pod("p", {"a.io/gpu": 1}, {"a.io/gpu": 2}), "must be equal to a.io/gpu limit of 2"),
        (pod(requests={"cpu": -1}), "must be greater than or equal to 0"),
    ],
)
def test_a_pod_that_contradicts_itself_is_invalid(item, problem):
    verdict = cluster().check(item)
    assert verdict.refusal is Refusal.INVALID
    assert verdict.message.endswith(problem)


def test_the_default_priority_class_puts_a_pod_in_its_scope():
    usual = priority_class("usual", 7, globalDefault=True, preemptionPolicy="Never")
    run = cluster(usual, quota({"pods": 1}, scopeSelector=selector("PriorityClass", "In", "usual")))
    (made,) = run.apply(workload("Deployment", replicas=2)).pods()
    assert (made.spec.priority, made.spec.preemption_policy) == (7, "Never")


def test_a_class_must_exist_in_the_cluster_or_earlier_in_the_file():
    run, urgent = cluster(), pod(priorityClassName="urgent")
    assert run.check(urgent).message == 'pods "p" is forbidden: no PriorityClass with name urgent was found'
    assert run.check(pod(priorityClassName="system-node-critical")).allowed
    run.apply(priority_class("urgent", 9))
    assert run.check(urgent).request.item.spec.priority == 9


def test_classes_that_cannot_be_known_refuse_nothing():
    class Blind(MemoryLister):
        def objects(self, resource, namespace):
            return None

    assert DryRun(Blind(), ledger_of()).check(pod(priorityClassName="a", runtimeClassName="b")).allowed


def test_a_runtime_class_adds_its_overhead():
    heavy = record("RuntimeClass", "heavy", "node.k8s.io/v1", overhead={"podFixed": {"cpu": "250m"}})
    verdict = cluster(heavy, quota({"cpu": 1})).check(pod(requests={"cpu": 1}, runtimeClassName="heavy"))
    assert verdict.requested == R(cpu="1250m")


def test_a_claim_that_names_no_class_gets_the_newest_default():
    classes = storage_class("aged", "2020-01-01T00:00:00Z"), storage_class("new", "2021-01-01T00:00:00Z")
    run = cluster(*classes, quota({"new.storageclass.storage.k8s.io/persistentvolumeclaims": 0}))
    assert not run.check(claim("c", 1)).allowed
    assert run.check(claim("c", 1, storageClassName="")).allowed


def test_a_new_pod_cannot_escape_quota_by_its_status():
    assert not cluster(quota({"pods": 0})).check(pod(status={"phase": "Succeeded"})).allowed


def test_an_update_must_be_of_the_same_object():
    with pytest.raises(
        ObjectError, match="old object is services default/p, but the new one is pods default/p"
    ):
        cluster().check(pod("p"), record("Service", "p"))


def test_overhead_with_no_class_is_refused_but_a_limit_range_speaks_first():
    heavy = pod(requests={"cpu": 1}, overhead={"cpu": 1})
    assert "Overhead set without corresponding RuntimeClass" in cluster().check(heavy).message
    assert "minimum cpu usage" in cluster(limit_range(min={"cpu": 2})).check(heavy).message


def test_a_pod_level_request_is_summed_before_the_containers_are_rounded():
    containers = [{"name": name, "resources": {"requests": {"cpu": "0.3335"}}} for name in "ab"]
    verdict = cluster().check(pod(containers=containers, resources={"limits": {"cpu": 1}}))
    assert verdict.message.endswith(
        '"667m": must be greater than or equal to aggregate container requests of 668m'
    )
