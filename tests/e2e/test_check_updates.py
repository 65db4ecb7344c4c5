"""`check` on changes to running workloads, against what the real controllers and scheduler then do."""

import copy
import json
from dataclasses import dataclass, field

import pytest

from quota.objects import Object, kinds
from server.rpc.generated.resource_quota_pb2 import ObjectForecast
from tests.support.operator_objects import training
from tests.support.resource_quota_calls import forecast, synced_usage, write
from tests.support.waiting import wait_until


def rolling(surge, unavailable):
    return {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


@dataclass
class Case:
    """Three pods of 2 CPUs run under a limit. Then the spec is changed and, given `cpu`, the template too."""

    limit: int
    starting: int
    cpu: int | None = None
    spec: dict = field(default_factory=dict)
    kind: str = "Deployment"
    by_resource_quota: bool = False
    passes: bool = False


CASES = {
    "scaled-past-max": Case(8, 1, spec={"replicas": 6}),
    "scaled-past-hard": Case(8, 1, spec={"replicas": 6}, by_resource_quota=True),
    "scaled-down": Case(6, 0, spec={"replicas": 1}, passes=True),
    "no-room-to-surge": Case(6, 0, 2, rolling(1, 0)),
    "no-room-to-surge-hard": Case(6, 0, 2, rolling("25%", "25%"), by_resource_quota=True),
    "room-for-one": Case(8, 3, 2, rolling(2, 0), passes=True),
    "one-may-go": Case(6, 3, 2, rolling(1, 1), passes=True),
    "one-may-go-hard": Case(6, 3, 2, rolling(0, 1), by_resource_quota=True, passes=True),
    "grows-halfway": Case(10, 2, 3, rolling(1, 0)),
    "grows-halfway-hard": Case(10, 2, 3, rolling(1, 0), by_resource_quota=True),
    "recreated": Case(6, 3, 2, {"strategy": {"type": "Recreate"}}, passes=True),
    "set-rolls": Case(6, 3, 2, kind="StatefulSet", passes=True),
    "set-grows": Case(7, 1, 3, kind="StatefulSet"),
    "set-canary": Case(
        7, 1, 3, {"updateStrategy": {"rollingUpdate": {"partition": 2}}}, kind="StatefulSet", passes=True
    ),
    "job-widens": Case(8, 1, spec={"parallelism": 5}, kind="Job"),
}


def workload(cluster, case, namespace, cpu=2, image="pause:1"):
    if case.kind == "Job":
        made = cluster.job("web", 3, {"cpu": str(cpu)}, namespace=namespace, completions=9)
    else:
        made = cluster.deployment("web", 3, {"cpu": str(cpu)}, namespace=namespace) | {"kind": case.kind}
    made["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return made


def changed(cluster, case, namespace):
    made = workload(cluster, case, namespace, *((case.cpu, "pause:2") if case.cpu else ()))
    return made | {"spec": made["spec"] | case.spec}


def outcome(cluster, namespace, before):
    """How many new pods run, and whether another is refused, once no pod is on its way in or out."""
    pods = cluster.list(kinds.PODS, namespace)
    waiting = [pod for pod in pods if pod["status"]["phase"] != "Running"]
    if any("deletionTimestamp" in pod["metadata"] for pod in pods):
        return "a pod is leaving"
    if not all("quota group" in str(pod["status"]) for pod in waiting):
        return "a pod is starting"
    sets = cluster.list(kinds.REPLICA_SETS, namespace)
    new = [pod for pod in pods if pod["metadata"]["uid"] not in before and pod not in waiting]
    return len(new), bool(waiting) or any("exceeded quota" in str(each["status"]) for each in sets)


def test_each_change_comes_to_what_check_said(cluster, stack, tmp_path):
    cluster.add_node(resources={"cpu": "1000"})
    spaces = {name: cluster.add_namespace(name) for name in CASES}
    for name, case in CASES.items():
        limit, namespace = {"cpu": str(case.limit)}, spaces[name]
        if case.by_resource_quota:
            hard = cluster.manifest(kinds.RESOURCE_QUOTAS, "q", namespace=namespace, spec={"hard": limit})
            cluster.patch(cluster.create(hard), {"status": {"hard": limit, "used": {"cpu": "0"}}}, "status")
        else:
            cluster.create(cluster.quota(namespace, max=limit, namespace=namespace))
    cluster.start_controllers(["resourcequota", "deployment", "replicaset", "statefulset", "job"])
    sidecar = stack.start()
    cluster.start_kubelet()
    running = [workload(cluster, case, spaces[name]) for name, case in CASES.items()]
    for each in running:
        cluster.create(each)
    for name, namespace in spaces.items():
        wait_until(lambda n=namespace: outcome(cluster, n, ()), equals=(3, False))
        if CASES[name].by_resource_quota:
            wait_until(lambda n=namespace: synced_usage(sidecar, n).get("q"), equals=({"cpu": "6"}, []))
        else:
            wait_until(lambda n=namespace: sidecar.figure(n, "used"), equals=6)
    before = {pod["metadata"]["uid"] for pod in cluster.list(kinds.PODS)}

    same = sidecar.run("check", "-f", write(tmp_path / "same.json", *running))
    assert (same.returncode, same.stdout.splitlines()[-1]) == (
        0,
        "Yes: nothing that quota counts would change.",
    )
    changes = [changed(cluster, case, spaces[name]) for name, case in CASES.items()]
    result = sidecar.run("check", "-f", write(tmp_path / "changes.json", *changes), "-o", "json")
    answers = dict(zip(CASES, json.loads(result.stdout)["objects"], strict=True))
    predicted = {name: (each["starting"], bool(each["stops"])) for name, each in answers.items()}
    assert predicted == {name: (case.starting, not case.passes) for name, case in CASES.items()}
    assert (result.returncode, [each["unchecked"] for each in answers.values()]) == (1, [[]] * len(CASES))

    for each in changes:
        strategy = each["spec"].get("strategy")
        cluster.patch(
            each,
            {"spec": each["spec"] | ({"strategy": {"rollingUpdate": None} | strategy} if strategy else {})},
        )
    wait_until(lambda: {name: outcome(cluster, spaces[name], before) for name in CASES}, equals=predicted)

    cluster.create(cluster.quota(cluster.namespace, max={"cpu": "8"}))
    wait_until(lambda: forecast(sidecar, cluster.job("ours", 10)).objects[0].starting, equals=8)
    foreign = cluster.job("foreign", 10, schedulerName="other")
    bypass = sidecar.run("check", "-f", write(tmp_path / "foreign.json", foreign))
    if cluster.gates:
        assert (bypass.returncode, "8 of 10 pods would start now" in bypass.stdout) == (1, True)
    else:
        assert bypass.returncode == 3
        assert "10 wanted, 10 accepted, 10 would bypass the elastic quota" in bypass.stdout
        assert "their scheduler, other, does not ask this server" in bypass.stdout

    # The way out of a rollout that hangs: its waiting pod must not stand in the way of the next.
    stuck = spaces["no-room-to-surge"]
    mended = workload(cluster, CASES["no-room-to-surge"], stuck, image="pause:3")
    mended["spec"] |= rolling(0, 1)
    answer = forecast(sidecar, mended)
    assert (answer.ok, answer.objects[0].starting) == (True, 3)
    cluster.patch(mended, {"spec": mended["spec"]})
    wait_until(lambda: outcome(cluster, stuck, before), equals=(3, False))


def busy_template(cluster):
    """It has a field for each default that the API server fills in, and each value that it rewrites."""
    template = cluster.template(labels={"app": "web"})
    template["spec"] |= {
        "serviceAccountName": "web",
        "hostNetwork": False,
        "initContainers": [{"name": "first", "image": "registry.example:5000/init"}],
        "volumes": [
            {"name": "a", "configMap": {"name": "a"}},
            {"name": "b", "secret": {"secretName": "b"}},
            {"name": "c", "emptyDir": {"sizeLimit": "1024Mi"}},
            {"name": "d", "hostPath": {"path": "/d"}},
            {"name": "e", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
        ],
    }
    template["spec"]["containers"][0] |= {
        "image": "web:1",
        "resources": {"requests": {"cpu": 0.5, "memory": "2048Mi"}, "limits": {"cpu": "1000m"}},
        "ports": [{"containerPort": 80}],
        "env": [
            {"name": "A", "value": ""},
            {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        ],
        "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
        "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
        "livenessProbe": {"grpc": {"port": 81}},
    }
    return template


EDITS = [
    lambda pod, main: None,
    lambda pod, main: main.update(image="web:2"),
    lambda pod, main: main.update(imagePullPolicy="IfNotPresent"),
    lambda pod, main: main.update(imagePullPolicy="Always"),
    lambda pod, main: main["env"].pop(),
    lambda pod, main: main["env"][0].update(value="1"),
    lambda pod, main: main["resources"].pop("limits"),
    lambda pod, main: main["resources"]["requests"].update(cpu="500m", memory="2Gi"),
    lambda pod, main: main["readinessProbe"].update(periodSeconds=10),
    lambda pod, main: main["readinessProbe"].update(periodSeconds=5),
    lambda pod, main: main.update(securityContext={"runAsUser": 0}),
    lambda pod, main: main.update(securityContext={}),
    lambda pod, main: pod.pop("automountServiceAccountToken"),
    lambda pod, main: pod.pop("hostNetwork"),
    lambda pod, main: pod.update(terminationGracePeriodSeconds=0),
    lambda pod, main: pod.update(securityContext={}, affinity=None, dnsPolicy="ClusterFirst"),
    lambda pod, main: pod["nodeSelector"].update(pool=""),
]


@pytest.mark.only("extender", reason="no pod is scheduled")
def test_a_template_counts_as_changed_just_when_the_api_server_says_so(cluster, stack):
    sidecar = stack.sidecar()
    web = cluster.deployment("web", 0)
    web["spec"]["template"] = busy_template(cluster)
    daemons = {
        **web,
        "kind": "DaemonSet",
        "spec": {key: web["spec"][key] for key in ("selector", "template")},
    }
    stored = cluster.create(web)["spec"]["template"]
    cluster.create(daemons)
    path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments/web"
    for number, edit in enumerate(EDITS):
        edited = copy.deepcopy(web)
        edit(pod := edited["spec"]["template"]["spec"], pod["containers"][0])
        differs = cluster.request("PUT", path, edited, dryRun="All")["spec"]["template"] != stored
        daemons["spec"]["template"] = edited["spec"]["template"]
        deployment, daemon_set = forecast(sidecar, edited, daemons).objects
        assert (deployment.change == ObjectForecast.CHANGE_ROLLOUT) == differs, number
        assert bool(daemon_set.unchecked) == differs, number

    jobs = kinds.Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs", Object)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": jobs.group,
        "scope": "Namespaced",
        "names": {"kind": jobs.name, "plural": jobs.plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }

    def job(workers):
        made = training("PyTorchJob", "pytorchReplicaSpecs", workers=workers)
        return made | {"metadata": {"name": "train", "namespace": cluster.namespace}}

    def wanted(workers):
        (answer,) = forecast(sidecar, job(workers)).objects
        return answer.exists, answer.wanted

    assert wanted(2) == (False, 3)
    cluster.create(cluster.manifest(kinds.DEFINITIONS, jobs.resource, spec=spec))
    wait_until(lambda: cluster.create(job(2), ignore=[404]))
    assert (wanted(2), wanted(7)) == ((True, 0), (True, 5))
