"""`check` exits 0 only for what it has checked."""

import json

import pytest

from quota.objects import kinds
from server.cli.check import as_sent
from server.files.errors import InputError
from server.files.manifests import parse_manifests
from server.rpc.generated.resource_quota_pb2 import Stop
from tests.support.operator_objects import FORTY_GPUS, custom, spark, template
from tests.support.resource_quota_calls import forecast, write
from tests.support.sandbox_objects import SandboxObjects
from tests.support.sidecar import Sidecar

make = SandboxObjects("team")
ANYWHERE = {"nodeSelector": {}}
QUOTA = make.quota("team", max={"cpu": "100", "nvidia.com/gpu": "1"})


def web(namespace, replicas=8, image="web:1", cpu="1", **strategy):
    made = make.deployment("web", replicas, {"cpu": cpu}, namespace=namespace, **ANYWHERE)
    made["spec"]["template"]["spec"]["containers"][0]["image"] = image
    made["spec"]["strategy"] = {"rollingUpdate": strategy}
    return made


def running(namespace):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "controller": True}
    labels = {"pod-template-hash": "abc"}
    pods = [make.pod(f"web-{n}", namespace=namespace, labels=labels, nodeName="n") for n in range(8)]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    return web(namespace), *pods


def limit(namespace, **hard):
    return make.manifest(kinds.RESOURCE_QUOTAS, "q", namespace=namespace, spec={"hard": hard})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("check-gate")
    world = write(
        directory / "world.json",
        QUOTA,
        make.quota("full", max={"cpu": "8"}, namespace="full"),
        make.quota("spare", max={"cpu": "9"}, namespace="spare"),
        limit("hard", cpu="9"),
        limit("counted", services="1"),
        *(each for namespace in ("full", "spare", "hard") for each in running(namespace)),
    )
    capacity = "--capacity=cpu=1000,memory=1Ti,nvidia.com/gpu=100"
    sidecar = Sidecar(directory, f"--file={world}", capacity)
    try:
        yield sidecar.wait_listening()
    finally:
        sidecar.close()


@pytest.fixture
def check(server, tmp_path):
    def run(*objects, flags=()):
        result = server.run("check", "-f", write(tmp_path / "change.json", *objects), *flags)
        return result.returncode, result.stdout.splitlines()

    return run


def test_an_operators_forty_gpus_do_not_pass_a_max_of_one(check):
    objects = [
        each | {"metadata": {"name": f"j{n}", "namespace": "team"}} for n, each in enumerate(FORTY_GPUS)
    ]
    status, lines = check(*objects, flags=["-o", "json"])
    answers = json.loads("\n".join(lines))["objects"]
    assert (status, len(answers)) == (1, len(FORTY_GPUS))
    for each in answers:
        stop = each["stops"][-1]
        assert (stop["cause"], stop["limited_by"], each["unchecked"]) == ("CAUSE_ELASTIC_QUOTA", "team", [])
        assert stop["decision"]["shortfalls"][0]["resource"] == "nvidia.com/gpu"


def test_what_is_not_predicted_has_its_own_exit_status(check):
    daemons = custom("apps/v1", "DaemonSet", template=template())
    train, widget = (
        custom("trainer.kubeflow.org/v1alpha1", "TrainJob"),
        custom("a.io/v1", "Widget", pod=template()),
    )
    assert check(daemons, train, widget, make.pod("pinned", nodeName="n"), QUOTA) == (
        3,
        [
            "DaemonSet team/daemonset: accepted",
            "  cannot tell: a DaemonSet's pods are not predicted",
            "TrainJob team/trainjob: accepted",
            "  cannot tell: the pods that this TrainJob leads to are not predicted",
            "Widget team/widget: accepted",
            "  cannot tell: it describes pods, and those of a Widget are not predicted",
            "Pod team/pinned: 1 wanted, 1 accepted, 1 would bypass the elastic quota",
            "  cannot tell: its pods bypass the elastic quota: they set nodeName, so no scheduler sees them",
            "ElasticQuota team/team: exists, with no change that quota counts",
            "",
            "Cannot tell: 4 of 5 objects could not be checked in full.",
        ],
    )


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([make.quota("team", max={"cpu": "1"})], "the effect of ElasticQuotas"),
        ([make.node("more")], "the effect of Nodes"),
        ([make.pod("p", priorityClassName="high")], "PriorityClass defaults"),
        ([make.pod("p", resourceClaims=[{"name": "gpu"}])], "resourceClaims"),
        ([make.pod("p"), make.pod("p", {"cpu": "500"})], "given twice"),
        ([spark() | {"metadata": {"name": "s", "namespace": "counted"}}], "counts services"),
    ],
)
def test_whatever_is_left_out_of_an_answer_makes_it_not_ok(server, objects, why):
    response = forecast(server, *objects)
    assert (response.ok, list(response.objects[-1].stops)) == (False, [])
    assert why in response.objects[-1].unchecked[0]


def test_an_update_that_would_not_fit_is_refused(check):
    assert check(web("spare", 500), web("full", image="web:2", maxUnavailable=0)) == (
        1,
        [
            "Deployment spare/web: scaled; 492 new wanted, 492 accepted, 1 would start now in group spare",
            "  491 stopped by the elastic quota",
            "    quota group spare would exceed its max for cpu (9)",
            "    cpu: the next pod asks for 1, with 9 of 9 used by then",
            "Deployment full/web: the rollout would hang; "
            "8 new wanted, 8 accepted, 0 would start in turn in group full",
            "  8 stopped by the elastic quota",
            "    quota group full would exceed its max for cpu (8)",
            "    cpu: the next pod asks for 1, with 8 of 8 used by then",
            "",
            "No: 2 of 2 new or changed objects would meet a limit; 1 of 500 pods would start.",
        ],
    )


def test_a_restart_in_the_manifest_is_a_rollout(check):
    restarted = web("full", maxUnavailable=0)
    restarted["spec"]["template"]["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"
    }
    status, lines = check(restarted)
    assert (status, lines[0].partition(";")[0]) == (1, "Deployment full/web: the rollout would hang")


def test_an_update_that_fits_passes(check):
    assert check(web("hard"), web("spare", 2), web("full", image="web:2")) == (
        0,
        [
            "Deployment hard/web: exists, with no change that quota counts",
            "Deployment spare/web: scaled; no pod would be added",
            "Deployment full/web: rolled out; 8 new wanted, 8 accepted, 8 would start in turn in group full",
            "warning: the surge of Deployment full/web does not fit, so new pods would wait for old ones to go",
            "",
            "Yes: all that is new or changed would be accepted, and 8 of 8 pods would start.",
        ],
    )


@pytest.mark.parametrize(
    ("namespace", "cause"), [("spare", Stop.CAUSE_ELASTIC_QUOTA), ("hard", Stop.CAUSE_RESOURCE_QUOTA)]
)
def test_the_objects_of_one_change_give_each_other_room_and_take_it(server, namespace, cause):
    def other(replicas):
        return make.deployment("other", replicas, namespace=namespace)

    assert not forecast(server, other(4)).ok
    assert forecast(server, other(4), web(namespace, 5)).ok
    rollout = web(namespace, image="web:2", maxUnavailable=0)
    assert forecast(server, rollout).ok
    assert [stop.cause for stop in forecast(server, rollout, other(1)).objects[0].stops] == [cause]


def test_a_resource_quota_binds_a_workload_that_comes_before_it_in_the_change(server):
    assert forecast(server, web("hard", 12), limit("hard", cpu="12")).ok
    lowered = forecast(server, web("hard", 9), limit("hard", cpu="4"))
    assert (lowered.ok, lowered.objects[0].accepted) == (False, 0)
    assert lowered.warnings == [
        "ResourceQuota hard/q would be below its use of cpu, so a pod that ends may not be replaced"
    ]


def test_a_limit_range_that_forbids_the_pods_of_a_running_workload_gets_a_warning(server, check):
    limits = [{"type": "Container", "max": {"cpu": "500m"}}]
    bounds = make.manifest(kinds.LIMIT_RANGES, "small", namespace="hard", spec={"limits": limits})
    status, lines = check(bounds)
    assert status == 0
    assert lines[1].startswith(
        "warning: with LimitRange hard/small, the pods of Deployment web could not be replaced: "
    )
    assert forecast(server, bounds, web("hard", cpu="500m")).warnings == []


def test_an_operators_secrets_stay_on_this_machine():
    pod = template()
    pod["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    application = spark(driver={"template": pod}, sparkConf={"spark.hadoop.fs.s3a.secret.key": "hunter2"})
    (document,) = parse_manifests(json.dumps(application).encode(), "file")
    assert "hunter2" not in str(as_sent(document, "team"))


@pytest.mark.parametrize(("right", "slip"), [("limits", "limit"), ("resources", "resource")])
def test_a_slip_in_an_operators_template_does_not_hide_its_gpus(right, slip):
    (document,) = parse_manifests(json.dumps(FORTY_GPUS[0]).replace(right, slip).encode(), "file")
    with pytest.raises(InputError, match=f"did you mean {right}"):
        as_sent(document, "team")
