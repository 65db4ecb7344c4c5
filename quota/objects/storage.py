"""Volumes, claims and storage classes."""

from __future__ import annotations

from quota.objects.meta import Object, Record
from quota.objects.pod import ClaimSpec, NodeSelector
from quota.resources import NO_RESOURCES, ResourceList


class ModifyVolumeStatus(Record):
    target_volume_attributes_class_name: str = ""


class ClaimStatus(Record):
    phase: str = ""
    allocated_resources: ResourceList = NO_RESOURCES
    current_volume_attributes_class_name: str | None = None
    modify_volume_status: ModifyVolumeStatus | None = None


class PersistentVolumeClaim(Object):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class VolumeNodeAffinity(Record):
    required: NodeSelector | None = None


class VolumeSpec(Record):
    capacity: ResourceList = NO_RESOURCES
    storage_class_name: str = ""
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()


class PersistentVolume(Object):
    spec: VolumeSpec = VolumeSpec()


class StorageClass(Object):
    volume_binding_mode: str = ""

    @property
    def waits_for_first_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"
