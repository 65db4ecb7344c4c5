"""Running replicas of Deployments as the API server lists them, about 7 KB each, made quickly and in bulk."""

import json
from functools import cache

from quota.objects.kinds import PODS

_TIME = "2026-01-05T10:00:00Z"


def load_pods(api, count, *, replicas=50, nodes=5000, namespaces=500, quota_of=lambda workload: None):
    """Give a `ScriptedApi` this many pods, on nodes named `node-N`. Returns their (namespace, name)."""

    @cache
    def template(workload):
        pod = _pod(workload, f"team-{workload % namespaces}", quota_of(workload))
        return json.dumps(pod, separators=(",", ":")).encode()

    def render(index, version):
        text = template(index // replicas).replace(b"@index@", b"%07d" % index)
        return text.replace(b"@version@", b"%d" % version).replace(b"@node@", b"%d" % (index * 7 % nodes))

    keys = [(f"team-{i // replicas % namespaces}", f"{_owner(i // replicas)}-{i:07d}") for i in range(count)]
    api.load(PODS, keys, render)
    return keys


def millicores(workload):
    """What each of a workload's pods asks for, its proxy's 100 included."""
    return 200 + workload % 39 * 50


def _owner(workload):
    return f"service-{workload}-7d9f8c6b5d"


def _fields(value):
    """What managedFields records of a value."""
    if isinstance(value, dict):
        return {f"f:{key}": _fields(entry) for key, entry in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {f"k:{position}": _fields(entry) for position, entry in enumerate(value)}
    return {}


def _container(name, workload, requests):
    return {
        "name": name,
        "image": f"registry.example.com/{name}-{workload}:1.4.2",
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"value-{workload}-{n}"} for n in range(4)],
        "resources": {"limits": {"memory": requests["memory"]}, "requests": requests},
        "volumeMounts": [{"name": "kube-api-access-@index@", "mountPath": "/var/run/secrets/kubernetes.io"}],
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }


def _container_status(container):
    return {
        "name": container["name"],
        "state": {"running": {"startedAt": _TIME}},
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{'5e' * 32}",
        "containerID": f"containerd://{'c' * 57}@index@",
        "allocatedResources": container["resources"]["requests"],
        "resources": container["resources"],
    }


def _pod(workload, namespace, quota):
    requests = {"cpu": f"{millicores(workload) - 100}m", "memory": f"{128 + workload % 61 * 64}Mi"}
    sidecar = _container("proxy", workload, {"cpu": "100m", "memory": "128Mi"})
    containers = [_container(f"service-{workload}", workload, requests), sidecar]
    spec = {
        "volumes": [{"name": "kube-api-access-@index@", "projected": {"sources": [{"configMap": {}}]}}],
        "containers": containers,
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "serviceAccountName": "default",
        "nodeName": "node-@node@",
        "schedulerName": "default-scheduler",
        "tolerations": [
            {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute"}
            for taint in ("not-ready", "unreachable")
        ],
        "priority": 0,
        "preemptionPolicy": "PreemptLowerPriority",
    }
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {
        "phase": "Running",
        "conditions": [{"type": name, "status": "True", "lastTransitionTime": _TIME} for name in conditions],
        "podIP": "10.1.2.3",
        "startTime": _TIME,
        "containerStatuses": [_container_status(container) for container in containers],
        "qosClass": "Burstable",
    }
    labels = {"app": f"service-{workload}", "pod-template-hash": "7d9f8c6b5d", "team": namespace}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": _owner(workload), "controller": True}
    metadata = {
        "name": f"{_owner(workload)}-@index@",
        "namespace": namespace,
        "uid": "6f1c2a9e-54b7-4c1d-9a3e-00000@index@",
        "resourceVersion": "@version@",
        "creationTimestamp": _TIME,
        "labels": labels | ({"quota.scheduling.koordinator.sh/name": quota} if quota else {}),
        "annotations": {"prometheus.io/scrape": "true", "cni.example.com/address": "@index@"},
        "ownerReferences": [{**owner, "uid": f"0b8d7c52-13e4-4f6a-8c29-{workload:012d}"}],
        "managedFields": [
            {"manager": "kube-controller-manager", "time": _TIME, "fieldsV1": _fields({"spec": spec})},
            {"manager": "kubelet", "time": _TIME, "fieldsV1": _fields({"status": status})},
        ],
    }
    return {"metadata": metadata, "spec": spec, "status": status}
