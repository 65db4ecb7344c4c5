"""KubeRay's RayCluster and RayJob."""

from __future__ import annotations

from dataclasses import replace

from quota.objects.meta import Labels, Object, Record
from quota.objects.pod import Container, PodSpec, PodTemplate, ResourceRequirements
from quota.objects.pod_sets.pod_set import MOST_PODS, PodSet, count_of, with_container, with_labels
from quota.resources import ResourceList

_AUTOSCALER = ResourceList({"cpu": "500m", "memory": "512Mi"})
_SUBMITTER = Container(
    name="ray-job-submitter",
    resources=ResourceRequirements(
        requests=ResourceList({"cpu": "500m", "memory": "200Mi"}),
        limits=ResourceList({"cpu": "1", "memory": "1Gi"}),
    ),
)


class HeadGroup(Record):
    template: PodTemplate = PodTemplate()
    labels: Labels = Labels()


class WorkerGroup(HeadGroup):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = MOST_PODS
    num_of_hosts: int = 1
    suspend: bool = False


class AutoscalerOptions(Record):
    resources: ResourceRequirements = ResourceRequirements(requests=_AUTOSCALER, limits=_AUTOSCALER)


class ClusterSpec(Record):
    head_group_spec: HeadGroup | None = None
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    suspend: bool = False


class RayCluster(Object):
    spec: ClusterSpec = ClusterSpec()


class RayJobSpec(Record):
    ray_cluster_spec: ClusterSpec = ClusterSpec()
    cluster_selector: Labels = Labels()
    """It names a cluster that exists, and then the job makes none."""
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: PodTemplate = PodTemplate(spec=PodSpec(containers=(_SUBMITTER,)))
    suspend: bool = False


class RayJob(Object):
    spec: RayJobSpec = RayJobSpec()


def of_cluster(cluster: RayCluster) -> list[PodSet]:
    return _suspended(_groups(cluster.spec), cluster.spec.suspend)


def of_job(job: RayJob) -> list[PodSet]:
    spec = job.spec
    sets = [] if spec.cluster_selector else _groups(spec.ray_cluster_spec)
    if not sets and not spec.cluster_selector:
        return []
    if spec.submission_mode == "K8sJobMode":
        sets.append(PodSet("submitter", spec.submitter_pod_template, 1, stage="submitter", needed=1))
    elif spec.submission_mode == "SidecarMode" and sets:
        sets[0] = replace(sets[0], template=with_container(sets[0].template, _SUBMITTER))
    return _suspended(sets or [PodSet("submitter", spec.submitter_pod_template, 0)], spec.suspend)


def _groups(spec: ClusterSpec) -> list[PodSet]:
    if spec.head_group_spec is None:
        return []
    head = with_labels(spec.head_group_spec.template, spec.head_group_spec.labels)
    if spec.enable_in_tree_autoscaling:
        head = with_container(head, Container(name="autoscaler", resources=spec.autoscaler_options.resources))
    sets = [PodSet("head", head, 1, needed=1, essential=1)]
    for group in spec.worker_group_specs:
        wanted = max(count_of("replicas", group.replicas), count_of("minReplicas", group.min_replicas))
        replicas = 0 if group.suspend else min(wanted, count_of("maxReplicas", group.max_replicas))
        # To the operator, 0 hosts is the same as leaving the field out.
        hosts = count_of("numOfHosts", group.num_of_hosts) or 1
        needed = hosts * (min(replicas, group.min_replicas) if spec.enable_in_tree_autoscaling else replicas)
        template = with_labels(group.template, group.labels)
        sets.append(PodSet(group.group_name, template, replicas * hosts, needed=needed, essential=needed))
    return sets


def _suspended(sets: list[PodSet], suspend: bool) -> list[PodSet]:
    return [replace(each, count=0) for each in sets] if suspend else sets
