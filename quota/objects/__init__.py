"""Slim, immutable records of Kubernetes objects, which both kinds of quota read."""

from quota.objects.decode import ObjectError, decode_object
from quota.objects.meta import Labels, LabelSelector, Object, Requirement
from quota.objects.node import Node
from quota.objects.pod import Pod
from quota.objects.pod_resources import pod_limits, pod_requests
from quota.objects.quota_group import QuotaGroup
from quota.objects.quotas import ElasticQuota, ResourceQuota
from quota.objects.service import Service
from quota.objects.storage import PersistentVolumeClaim

__all__ = [
    "ElasticQuota",
    "LabelSelector",
    "Labels",
    "Node",
    "Object",
    "ObjectError",
    "PersistentVolumeClaim",
    "Pod",
    "QuotaGroup",
    "Requirement",
    "ResourceQuota",
    "Service",
    "decode_object",
    "pod_limits",
    "pod_requests",
]
