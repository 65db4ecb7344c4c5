"""The Spark operator's SparkApplication. Its pods are put together by Spark, from fields and properties."""

from __future__ import annotations

import re

from msgspec.structs import force_setattr, replace

from quota.objects.meta import Labels, Object, Record
from quota.objects.pod import Affinity, Container, PodTemplate, Toleration
from quota.objects.pod_sets.pod_set import PodSet, UnknownPodsError, count_of, with_labels
from quota.objects.pod_sets.spark_sizes import READ_PROPERTIES, Sizes, executor_count, resources_of

_UNREAD_PROPERTIES = re.compile(
    r"spark\.(driver|executor)\.(resource\..*|minMemoryOverhead)"
    r"|spark\.kubernetes\.((driver|executor)\.)?"
    r"(podTemplateFile|scheduler\.name|node\.selector\..*|label\.quota\..*|volumes\.persistentVolumeClaim\..*)"
)
"""They bear on quota or placement too."""


class Role(Sizes):
    instances: int | None = None
    template: PodTemplate = PodTemplate()
    labels: Labels = Labels()
    sidecars: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    scheduler_name: str = ""
    priority_class_name: str = ""
    node_selector: Labels = Labels()
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()


class DynamicAllocation(Record):
    enabled: bool = False
    initial_executors: int | None = None
    min_executors: int | None = None


class SparkSpec(Record):
    type: str = "Scala"
    mode: str = "cluster"
    driver: Role | None = None
    executor: Role | None = None
    spark_conf: dict[str, str] | None = None
    memory_overhead_factor: str = ""
    dynamic_allocation: DynamicAllocation = DynamicAllocation()
    batch_scheduler: str = ""
    node_selector: Labels = Labels()
    suspend: bool = False

    def __post_init__(self) -> None:
        """The other properties often hold passwords, and so are not kept."""
        kept = {
            key: value
            for key, value in (self.spark_conf or {}).items()
            if READ_PROPERTIES.fullmatch(key) or _UNREAD_PROPERTIES.fullmatch(key)
        }
        force_setattr(self, "spark_conf", kept or None)


class SparkApplication(Object):
    spec: SparkSpec = SparkSpec()


def of_application(application: SparkApplication) -> list[PodSet]:
    spec, properties = application.spec, dict(application.spec.spark_conf or {})
    if spec.driver is None or spec.executor is None:
        return []
    if spec.mode != "cluster":
        raise UnknownPodsError("only the pods of a SparkApplication in cluster mode are predicted")
    if unread := sorted(filter(_UNREAD_PROPERTIES.fullmatch, properties)):
        raise UnknownPodsError(f"its pods depend on sparkConf's {unread[0]}, which is not read")
    # The operator passes its own fields to Spark last, so they win.
    dynamic = spec.dynamic_allocation
    fields = {
        "spark.kubernetes.memoryOverheadFactor": spec.memory_overhead_factor or None,
        "spark.executor.instances": spec.executor.instances,
    }
    if dynamic.enabled:
        fields["spark.dynamicAllocation.enabled"] = "true"
        fields["spark.dynamicAllocation.initialExecutors"] = dynamic.initial_executors
        fields["spark.dynamicAllocation.minExecutors"] = dynamic.min_executors
    properties |= {key: str(value) for key, value in fields.items() if value is not None}
    roles = ("driver", spec.driver, 1), ("executor", spec.executor, executor_count(properties))
    return [
        PodSet(name, _template(spec, name, role, properties), 0 if spec.suspend else count_of(name, count))
        for name, role, count in roles
    ]


def _template(spec: SparkSpec, name: str, role: Role, properties: dict[str, str]) -> PodTemplate:
    """Spark's own container is the template's that has its name, or else the first."""
    pod = role.template.spec
    named = (each for each in pod.containers if each.name == f"spark-kubernetes-{name}")
    base = next(named, pod.containers[0] if pod.containers else Container(name=f"spark-kubernetes-{name}"))
    own = replace(base, resources=resources_of(name, role, spec.type, properties, base.resources))
    pod = replace(
        pod,
        containers=(own, *(each for each in pod.containers if each is not base), *role.sidecars),
        init_containers=pod.init_containers + role.init_containers,
        scheduler_name=spec.batch_scheduler or role.scheduler_name or pod.scheduler_name,
        priority_class_name=role.priority_class_name or pod.priority_class_name,
        node_selector=Labels({**pod.node_selector, **spec.node_selector, **role.node_selector}),
        affinity=role.affinity or pod.affinity,
        tolerations=pod.tolerations + role.tolerations,
    )
    return with_labels(replace(role.template, spec=pod), role.labels)
