"""Pods declare their gangs through objects on a real API server, which may come late or be out of reach."""

from quota.objects.kinds import DEFINITIONS, PODS
from quota.objects.pod_groups import PLUGIN_POD_GROUPS, VOLCANO_POD_GROUPS
from quota.objects.pod_sets.table import RAY_CLUSTERS, entry_for
from tests.support.chart import render
from tests.support.cluster import EVENTS
from tests.support.operator_objects import ray_spec, training
from tests.support.resource_quota_calls import forecast
from tests.support.waiting import wait_until


def install(cluster, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
    names = {"kind": kind.name, "plural": kind.plural}
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
    definition = cluster.manifest(DEFINITIONS, kind.resource, spec=spec)
    definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    cluster.create(definition)
    wait_until(lambda: cluster.create(cluster.manifest(kind, "probe"), dryRun="All", ignore=[404]))


def owned_by(item, pod):
    owner = {key: item[key] for key in ("apiVersion", "kind")} | {"controller": True}
    pod["metadata"]["ownerReferences"] = [owner | {key: item["metadata"][key] for key in ("name", "uid")}]
    return pod


def told(cluster, name, text):
    """In gate mode by its status. Otherwise by the scheduler, or by an Event if the cause has changed since."""

    def messages():
        if cluster.gates:
            return [cluster.get(PODS, name)["status"].get("message", "")]
        return [each["message"] for each in cluster.list(EVENTS, fieldSelector=f"involvedObject.name={name}")]

    wait_until(lambda: any(text in each for each in messages()), f"{name} to be told that {text}")


def test_pods_wait_for_their_pod_group_and_start_when_it_comes(cluster, stack):
    cluster.add_node()
    sidecar, member = stack.start(), {"scheduling.x-k8s.io/pod-group": "train"}
    for name in ("a", "b"):
        cluster.create(cluster.pod(name, labels=member))
    told(cluster, "a", "gang")

    install(cluster, PLUGIN_POD_GROUPS)
    group = cluster.create(cluster.manifest(PLUGIN_POD_GROUPS, "train", spec={"minMember": 3}))
    cluster.create(cluster.pod("plain"))
    wait_until(cluster.bound, equals=["plain"])
    cluster.patch(group, {"spec": {"minMember": 2}})
    wait_until(cluster.bound, equals=["a", "b", "plain"])

    cluster.create(cluster.manifest(PLUGIN_POD_GROUPS, "next", spec={"minMember": 2}))
    (job,) = forecast(
        sidecar, cluster.job("next", 2, {"cpu": "50"}, labels=dict.fromkeys(member, "next"))
    ).objects
    assert (job.starting, job.stops[0].gang) == (0, f"{cluster.namespace}/next")


def test_a_gang_whose_kind_is_forbidden_or_absent_says_so_and_other_kinds_still_work(cluster, stack):
    cluster.add_node()
    install(cluster, VOLCANO_POD_GROUPS)
    install(cluster, RAY_CLUSTERS)
    rules = [each for each in render().sidecar_rules() if each["resources"] != ["podgroups"]]
    stack.start(f"--kubeconfig={cluster.add_account('older-chart', rules)}", "--gang-kinds=RayCluster")
    pod = cluster.pod("volcano")
    pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "train"}
    cluster.create(pod)
    cluster.create(cluster.pod("koordinator", labels={"pod-group.scheduling.sigs.k8s.io": "other"}))
    ray = cluster.create(cluster.manifest(RAY_CLUSTERS, "ray", spec=ray_spec(replicas=1)))

    def add_ray_pod(node_type, group):
        labels = {"ray.io/cluster": "ray", "ray.io/node-type": node_type, "ray.io/group": group}
        cluster.create(owned_by(ray, cluster.pod(node_type, labels=labels)))

    add_ray_pod("head", "headgroup")
    told(cluster, "head", "gang")
    assert cluster.bound() == []
    add_ray_pod("worker", "gpu")
    wait_until(cluster.bound, equals=["head", "worker"])
    told(cluster, "volcano", "fairweir needs the right to list and watch podgroups.scheduling.volcano.sh")
    told(cluster, "koordinator", "the cluster has no kind PodGroup in scheduling.sigs.k8s.io/v1alpha1")


def test_a_pytorch_jobs_master_waits_for_its_workers(cluster, stack):
    cluster.add_node()
    kind = entry_for("kubeflow.org/v1", "PyTorchJob").kind
    install(cluster, kind)
    stack.start("--gang-kinds=PyTorchJob")
    spec = training(kind.name, "pytorchReplicaSpecs", workers=1)["spec"]
    for role in spec["pytorchReplicaSpecs"].values():
        role["template"]["spec"] = cluster.pod("template")["spec"]
    job = cluster.create(cluster.manifest(kind, "train", spec=spec))

    def add(role):
        labels = {"training.kubeflow.org/job-name": "train", "training.kubeflow.org/replica-type": role}
        cluster.create(owned_by(job, cluster.pod(role, labels=labels)))

    add("master")
    told(cluster, "master", "fewer than its 2 pods exist")
    add("worker")
    wait_until(cluster.bound, equals=["master", "worker"])


def test_the_last_pod_of_a_job_does_not_wait_for_a_gang(cluster, stack):
    cluster.add_node()
    cluster.start_controllers()
    stack.start()
    job = cluster.job("train", 2, completions=3)
    job["spec"]["template"]["metadata"]["annotations"] = {"fairweir.io/gang-size": "2"}
    cluster.create(job)
    wait_until(lambda: len(cluster.bound()), equals=2)
    first = cluster.bound()
    for name in first:
        cluster.finish(cluster.get(PODS, name))
    wait_until(lambda: len(set(cluster.bound()) - set(first)), equals=1)
