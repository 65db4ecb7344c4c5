"""What priority, runtime and storage classes add to a new object. Classes that are None cannot be known."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from quota.objects.meta import ObjectMeta
from quota.objects.pod import PodSpec
from quota.objects.storage import PersistentVolumeClaim, StorageClass
from quota.objects.workloads import PriorityClass, RuntimeClass
from quota.resourcequota.evaluators.claims import storage_class_of
from quota.resources import NO_RESOURCES, ResourceList

_SYSTEM_CLASSES = (
    PriorityClass(metadata=ObjectMeta(name="system-cluster-critical"), value=2_000_000_000),
    PriorityClass(metadata=ObjectMeta(name="system-node-critical"), value=2_000_001_000),
)
_DEFAULT_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class ClassError(Exception):
    """A pod names a class that does not exist, or contradicts it. The text is the API server's."""


def with_priority(spec: PodSpec, classes: Sequence[PriorityClass] | None) -> PodSpec:
    if classes is None:
        return spec
    if name := spec.priority_class_name:
        chosen = next((one for one in (*classes, *_SYSTEM_CLASSES) if one.metadata.name == name), None)
        if chosen is None:
            raise ClassError(f"no PriorityClass with name {name} was found")
    else:
        defaults = (one for one in classes if one.global_default)
        chosen = min(defaults, key=lambda one: one.value, default=PriorityClass())
    policy = chosen.preemption_policy or "PreemptLowerPriority"
    for what, given, computed in (
        ("integer value of priority", spec.priority, chosen.value),
        ("string value of PreemptionPolicy", spec.preemption_policy or None, policy),
    ):
        if given not in (None, computed):
            raise ClassError(
                f"the {what} ({given}) must not be provided in pod spec; "
                f"priority admission controller computed {computed} from the given PriorityClass name"
            )
    return replace(
        spec, priority_class_name=chosen.metadata.name, priority=chosen.value, preemption_policy=policy
    )


def with_overhead(spec: PodSpec, classes: Sequence[RuntimeClass] | None) -> PodSpec:
    overhead = _class_overhead(spec, classes)
    if overhead and spec.overhead and spec.overhead != overhead:
        raise ClassError("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
    return replace(spec, overhead=overhead) if overhead else spec


def check_overhead(spec: PodSpec, classes: Sequence[RuntimeClass] | None) -> None:
    if spec.overhead and not _class_overhead(spec, classes):
        raise ClassError("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")


def _class_overhead(spec: PodSpec, classes: Sequence[RuntimeClass] | None) -> ResourceList:
    if classes is None:
        return spec.overhead
    if not spec.runtime_class_name:
        return NO_RESOURCES
    for runtime_class in classes:
        if runtime_class.metadata.name == spec.runtime_class_name:
            return runtime_class.overhead.pod_fixed
    raise ClassError(f'pod rejected: RuntimeClass "{spec.runtime_class_name}" not found')


def with_storage_class(
    claim: PersistentVolumeClaim, classes: Sequence[StorageClass] | None
) -> PersistentVolumeClaim:
    defaults = [one for one in classes or () if "true" in map(one.metadata.annotations.get, _DEFAULT_MARKS)]
    if not defaults or storage_class_of(claim) is not None:
        return claim
    newest = min(defaults, key=_newest_first)
    return replace(claim, spec=replace(claim.spec, storage_class_name=newest.metadata.name))


def _newest_first(storage_class: StorageClass) -> tuple[bool, float, str]:
    """A class with no creation time is still to be created, and so is the newest."""
    created = storage_class.metadata.creation_timestamp
    return created is not None, -created.timestamp() if created else 0, storage_class.metadata.name
