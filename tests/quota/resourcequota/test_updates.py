"""What a change to an object that exists asks of the cluster."""

import pytest

from quota.objects import ObjectError, decode_object
from quota.objects.rollout import Rollout, deployment_rollout
from quota.objects.workloads import RollingUpdate
from quota.resourcequota import MemoryLister
from quota.resourcequota.dryrun.forecast import DryRun
from quota.resourcequota.dryrun.manifest import read_manifest
from quota.resourcequota.dryrun.plan import Change, plan_creation
from quota.resourcequota.dryrun.updates import plan_update
from quota.steps import finish
from tests.support.namespace_objects import claim, claim_spec, ledger_of, quota
from tests.support.operator_objects import FORTY_GPUS, custom, spark, template, training


def pod_template(image="web:1", cpu=1, **spec):
    return {
        "spec": {
            "containers": [{"name": "a", "image": image, "resources": {"requests": {"cpu": cpu}}}],
            **spec,
        }
    }


def workload(kind="Deployment", status=None, **spec):
    version = "batch/v1" if "Job" in kind else "apps/v1"
    spec = {"template": pod_template(), **spec}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec, "status": status}


def running(count, node="n", **spec):
    pod = {"apiVersion": "v1", "kind": "Pod", **pod_template(nodeName=node, **spec)}
    return [
        decode_object(pod | {"metadata": {"name": f"web-{n}", "namespace": "default"}}) for n in range(count)
    ]


def plan(old, new, pods=()):
    return plan_update(read_manifest(new), read_manifest(old), pods)


def figures(made):
    """The change, the pods that would be created, those that leave at once, and those that are replaced."""
    new, replaced = (
        sum(len(getattr(each, part)) for each in made.expansions) for part in ("ordinals", "replaced")
    )
    return made.change, new, len(made.leaving), replaced


def applied(made, *objects):
    run = DryRun(MemoryLister(objects), ledger_of(*objects))
    finish(run.release(made))
    (forecast,) = finish(run.apply(made))
    return forecast


NEW = pod_template("web:2")
NONE = Change.NONE, 0, 0, 0
FINISHED = {"conditions": [{"type": "Complete", "status": "True"}]}


def partition(number):
    return {"rollingUpdate": {"partition": number}}


@pytest.mark.parametrize(
    ("kind", "old", "new", "expected"),
    [
        ("Deployment", {}, {}, NONE),
        ("Deployment", {}, {"replicas": None}, NONE),
        ("Deployment", {}, {"replicas": 500}, (Change.SCALE, 492, 0, 0)),
        ("Deployment", {"replicas": 10}, {"replicas": 11}, (Change.SCALE, 3, 0, 0)),
        ("Deployment", {"replicas": 10}, {"replicas": 9}, (Change.SCALE, 0, 0, 0)),
        ("Deployment", {}, {"replicas": 3}, (Change.SCALE, 0, 5, 0)),
        ("Deployment", {}, {"template": NEW}, (Change.ROLLOUT, 8, 2, 6)),
        ("Deployment", {}, {"template": NEW, "replicas": None}, (Change.ROLLOUT, 8, 2, 6)),
        ("Deployment", {}, {"template": NEW, "strategy": {"type": "Recreate"}}, (Change.ROLLOUT, 8, 8, 0)),
        ("Deployment", {}, {"template": NEW, "paused": True}, NONE),
        ("Deployment", {"paused": True}, {}, (Change.ROLLOUT, 8, 2, 6)),
        ("ReplicaSet", {}, {"template": NEW}, NONE),
        ("StatefulSet", {}, {"replicas": 6}, (Change.SCALE, 0, 2, 0)),
        ("StatefulSet", {}, {"template": NEW}, (Change.ROLLOUT, 8, 1, 7)),
        ("StatefulSet", {}, {"template": NEW, "replicas": 10}, (Change.ROLLOUT, 10, 0, 8)),
        ("StatefulSet", {}, {"template": NEW, "updateStrategy": {"type": "OnDelete"}}, NONE),
        (
            "StatefulSet",
            {"updateStrategy": partition(6)},
            {"updateStrategy": partition(3)},
            (Change.ROLLOUT, 3, 1, 2),
        ),
    ],
)
def test_a_change_to_eight_running_replicas(kind, old, new, expected):
    old, new = (workload(kind, **{"replicas": 8, **spec}) for spec in (old, new))
    made = plan(old, new, running(8))
    assert (figures(made), made.unchecked) == (expected, ())


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize(
    ("field", "key"), [("annotations", "kubectl.kubernetes.io/restartedAt"), ("labels", "job-name")]
)
@pytest.mark.parametrize(
    ("stored", "written", "change"),
    [("a", "", Change.NONE), ("a", "a", Change.NONE), ("a", "b", Change.ROLLOUT), ("", "b", Change.ROLLOUT)],
)
def test_what_kubernetes_adds_to_a_template_counts_only_if_the_manifest_sets_it(
    kind, field, key, stored, written, change
):
    old, new = (
        workload(kind, template=pod_template() | {"metadata": {field: {key: value} if value else {}}})
        for value in (stored, written)
    )
    assert plan(old, new, running(1)).change is change


@pytest.mark.parametrize(
    ("old", "pods", "expected"),
    [
        ({}, 2, (Change.SCALE, 4, 0, 0)),
        ({"status": {"succeeded": 7}}, 2, (Change.SCALE, 1, 0, 0)),
        ({"suspend": True}, 0, (Change.SCALE, 6, 0, 0)),
        ({"status": FINISHED}, 0, NONE),
    ],
)
def test_a_wider_job_adds_no_more_pods_than_it_has_completions_left(old, pods, expected):
    before = workload("Job", parallelism=2, completions=10, **old)
    assert figures(plan(before, workload("Job", parallelism=6, completions=10), running(pods))) == expected


def test_a_changed_cron_job_stands_for_its_next_run():
    def cron_job(**job):
        return workload("CronJob", template=None, jobTemplate={"spec": {"template": pod_template(), **job}})

    assert figures(plan(cron_job(), cron_job())) == NONE
    assert figures(plan(cron_job(), cron_job(parallelism=4))) == (Change.UPDATE, 4, 0, 0)
    assert figures(plan(cron_job(), cron_job(template=NEW))) == (Change.UPDATE, 1, 0, 0)


@pytest.mark.parametrize("manifest", FORTY_GPUS, ids=lambda each: each["kind"])
def test_an_operators_object_that_is_unchanged_asks_for_nothing(manifest):
    assert figures(plan(manifest, manifest)) == NONE


def pytorch(**options):
    return training("PyTorchJob", "pytorchReplicaSpecs", **options)


def autoscaler(most):
    return custom("autoscaling/v2", "HorizontalPodAutoscaler", maxReplicas=most)


def bare_pod(cpu):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, **pod_template(cpu=cpu)}


def test_an_operators_object_adds_the_pods_that_it_did_not_have():
    assert figures(plan(pytorch(), pytorch(workers=9))) == (Change.SCALE, 4, 0, 0)
    assert figures(plan(pytorch(runPolicy={"suspend": True}), pytorch())) == (Change.SCALE, 6, 0, 0)


@pytest.mark.parametrize(
    ("old", "new", "pods", "why"),
    [
        (workload("Job"), workload("Job", template=NEW), (), "the API server refuses"),
        (workload(), workload(replicas=2), None, "cannot read all the pods"),
        (workload(paused=True), workload(paused=True, replicas=2), (), "paused"),
        (workload("StatefulSet"), workload("StatefulSet", ordinals={"start": 4}), (), "ordinals.start"),
        (workload("StatefulSet"), workload("StatefulSet", template=NEW), running(1, ""), "has not started"),
        (workload("DaemonSet"), workload("DaemonSet", template=NEW), (), "DaemonSet's pods"),
        (autoscaler(5), autoscaler(500), (), "autoscaler"),
        (spark(), spark(executor={"cores": 8}), (), "replaces pods"),
        (pytorch() | {"status": FINISHED}, pytorch(workers=9), (), "has finished"),
        (bare_pod(1), bare_pod(2), (), "a pod that exists"),
    ],
)
def test_a_change_that_is_not_predicted_says_so_and_no_change_does_not(old, new, pods, why):
    (line,) = plan(old, new, pods).unchecked
    assert why in line
    assert plan(old, old, pods).unchecked == ()


@pytest.mark.parametrize(
    ("spec", "is_unchecked"),
    [
        ({"deep": [{"template": template()}]}, True),
        ({"predictor": {"resources": {"limits": {"nvidia.com/gpu": 8}}}}, True),
        ({"storage": {"resources": {"requests": {"storage": "1Gi"}}}}, False),
        ({"resources": ["pods"], "containers": ["main"]}, False),
    ],
)
def test_any_other_kind_that_describes_pods_is_unchecked(spec, is_unchecked):
    widget = custom("example.com/v1", "Widget", **spec)
    assert bool(plan_creation(read_manifest(widget)).unchecked) is is_unchecked
    assert bool(plan(widget, widget).unchecked) is is_unchecked


@pytest.mark.parametrize(
    ("replicas", "given", "expected"),
    [
        (10, {}, Rollout(10, 3, 2)),
        (3, {}, Rollout(3, 1, 0)),
        (3, {"max_surge": 0, "max_unavailable": "10%"}, Rollout(3, 0, 1)),
    ],
)
def test_the_surge_is_rounded_up_and_the_unavailable_down(replicas, given, expected):
    assert deployment_rollout(replicas, RollingUpdate(**given)) == expected


def test_a_surge_that_is_no_number_is_an_error():
    with pytest.raises(ObjectError, match=r"^maxSurge: expected a number or a percentage"):
        deployment_rollout(1, RollingUpdate(max_surge="half"))


def test_a_rollout_needs_a_new_replica_set():
    made = plan(workload(), workload(template=NEW), running(1))
    assert applied(made, quota({"count/replicasets.apps": 0})).stopped_by.resources == (
        "count/replicasets.apps",
    )


@pytest.mark.parametrize(("storage", "stranded"), [("2Gi", 2), ("3Gi", 0)])
def test_a_rollout_needs_room_for_one_more_ephemeral_volume(storage, stranded):
    volumes = [{"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("1Gi")}}}]
    old, new = (
        workload(replicas=2, template=pod_template(image, volumes=volumes)) for image in ("a:1", "a:2")
    )
    made = plan(old, new, running(2, volumes=volumes))
    claims = claim("one", "1Gi"), claim("two", "1Gi")
    assert applied(made, quota({"requests.storage": storage}), *claims).stranded == stranded


@pytest.mark.parametrize(
    ("kind", "old", "new", "hard"),
    [
        ("PersistentVolumeClaim", claim_spec("1Gi"), claim_spec("3Gi"), {"requests.storage": "2Gi"}),
        ("Service", {"ports": [{}]}, {"ports": [{}], "type": "LoadBalancer"}, {"services.loadbalancers": 0}),
    ],
)
def test_a_claim_or_a_service_is_charged_for_what_it_grows_by(kind, old, new, hard):
    old, new = (
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec} for spec in (old, new)
    )
    assert applied(plan(old, new), quota(hard), decode_object(old)).stopped_by.resources == tuple(hard)
    assert figures(plan(old, old)) == NONE
