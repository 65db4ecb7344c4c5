"""Manifests that keep to one sandbox: its scheduler, nodes and namespace. Nothing here calls the API."""

import json

from quota.objects.kinds import DEPLOYMENTS, ELASTIC_QUOTAS, FLAVORS, JOBS, NODES, PODS, QUOTA_GROUPS
from server.gates.marks import GATE

SANDBOX_LABEL = "test.fairweir.io/sandbox"
QUOTA_PREFIX = "quota.scheduling.koordinator.sh/"


class SandboxObjects:
    """Wherever `namespace` is left out it is the sandbox's own, which has the sandbox's name."""

    def __init__(self, name):
        self.name = self.namespace = self.scheduler_name = name
        self.gates = False
        """Whether pods are made with the gate, as the webhook would give it to them."""
        self.node_selector = f"{SANDBOX_LABEL}={name}"

    def unique(self, name) -> str:
        """A name that no other sandbox has."""
        return f"{self.name}-{name}"

    def manifest(self, kind, name, *, namespace=None, labels=None, annotations=None, **fields):
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        if kind.namespaced:
            metadata["namespace"] = namespace or self.namespace
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}

    def node(self, name, resources=None, *, labels=None):
        """A Ready node with a unique name. Its taint keeps a real cluster's pods off it."""
        name = self.unique(name)
        amounts = {"cpu": "100", "memory": "400Gi", "pods": "1000", **(resources or {})}
        ready = {"type": "Ready", "status": "True"}
        return self.manifest(
            NODES,
            name,
            labels={SANDBOX_LABEL: self.name, "kubernetes.io/hostname": name, **(labels or {})},
            spec={"taints": [{"key": SANDBOX_LABEL, "value": self.name, "effect": "NoSchedule"}]},
            status={"capacity": amounts, "allocatable": amounts, "conditions": [ready]},
        )

    def template(self, requests=None, *, quota=None, labels=None, annotations=None, **spec):
        """A pod template, of one CPU unless told. Other keywords are spec fields, as in `nodeName=`."""
        requests = {"cpu": "1"} if requests is None else requests
        # The API server wants a limit for whatever cannot be overcommitted.
        limits = {name: amount for name, amount in requests.items() if "/" in name or "hugepages" in name}
        resources = {"requests": requests, "limits": limits}
        labels = {**({QUOTA_PREFIX + "name": quota} if quota else {}), **(labels or {})}
        return {
            "metadata": {"labels": labels} | ({"annotations": annotations} if annotations else {}),
            "spec": {
                "schedulerName": self.scheduler_name,
                "nodeSelector": {SANDBOX_LABEL: self.name},
                "tolerations": [{"key": SANDBOX_LABEL, "value": self.name}],
                "automountServiceAccountToken": False,
                "containers": [{"name": "main", "image": "pause", "resources": resources}],
                **({"schedulingGates": [{"name": GATE}]} if self.gates and "nodeName" not in spec else {}),
                **spec,
            },
        }

    def pod(self, name, requests=None, *, namespace=None, **options):
        """The options are those of `template`, here and for Deployments and Jobs."""
        template = self.template(requests, **options)
        return self.manifest(PODS, name, namespace=namespace, **template["metadata"], spec=template["spec"])

    def deployment(self, name, replicas, requests=None, *, namespace=None, labels=None, **options):
        template = self.template(requests, labels={"app": name, **(labels or {})}, **options)
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return self.manifest(DEPLOYMENTS, name, namespace=namespace, spec=spec)

    def job(self, name, parallelism, requests=None, *, namespace=None, completions=None, **options):
        template = self.template(requests, **{"restartPolicy": "Never", **options})
        spec = {"parallelism": parallelism, "completions": completions or parallelism, "template": template}
        return self.manifest(JOBS, name, namespace=namespace, spec=spec)

    def group(self, name, **spec):
        """A QuotaGroup. It is cluster-scoped, and goes when the test ends."""
        return self.manifest(QUOTA_GROUPS, name, spec=spec)

    def flavor(self, name, **spec):
        """A Flavor of the nodes whose label `model` is its name. It is cluster-scoped too."""
        return self.manifest(FLAVORS, name, spec={"nodeLabels": {"model": name}, **spec})

    def quota(
        self,
        name,
        *,
        min=None,
        max=None,
        parent=None,
        is_parent=False,
        namespaces=(),
        kind=ELASTIC_QUOTAS,
        **metadata,
    ):
        """An ElasticQuota. Other keywords are `namespace`, `labels` and `annotations`."""
        quota = self.manifest(kind, name, spec={"min": min or {}, "max": max or {}}, **metadata)
        meta = quota["metadata"]
        if parent:
            meta["labels"] = {**meta["labels"], QUOTA_PREFIX + "parent": parent}
        if is_parent:
            meta["labels"] = {**meta["labels"], QUOTA_PREFIX + "is-parent": "true"}
        if namespaces:
            meta["annotations"] = {**meta["annotations"], QUOTA_PREFIX + "namespaces": json.dumps(namespaces)}
        return quota
