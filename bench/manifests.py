"""The engine's specs and pods as the Kubernetes objects that stand for them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from quota.elastic import QuotaPod, QuotaSpec
from quota.elastic.specs.readers import GROUP_LABEL, PREFIX
from quota.objects.kinds import ELASTIC_QUOTAS


def quota_object(spec: QuotaSpec) -> dict[str, Any]:
    metadata = {
        "name": spec.name,
        "namespace": "quotas",
        "labels": {PREFIX + "parent": spec.parent, PREFIX + "is-parent": str(spec.is_parent).lower()},
        "annotations": {PREFIX + "shared-weight": json.dumps(spec.shared_weight.to_strings())},
    }
    limits = {"min": spec.min.to_strings(), "max": spec.max.to_strings()}
    return {
        "apiVersion": ELASTIC_QUOTAS.api_version,
        "kind": "ElasticQuota",
        "metadata": metadata,
        "spec": limits,
    }


def pod_object(pod: QuotaPod) -> dict[str, Any]:
    metadata = {
        "uid": pod.uid,
        "namespace": pod.namespace,
        "name": pod.name,
        "labels": {GROUP_LABEL: pod.quota},
    }
    containers = [{"name": "main", "resources": {"requests": pod.requests.to_strings()}}]
    spec = {"nodeName": pod.node_name, "containers": containers}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def write_objects(path: Path, objects: Iterable[dict[str, Any]]) -> Path:
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}))
    return path
