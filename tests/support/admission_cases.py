"""Seeded manifests for comparing admission with the real API server's. Nothing here calls the API."""

import copy
import random

from quota import Quantity

AMOUNTS = {
    "cpu": ["0", "100m", "250m", "0.3335", "500m", "1", "1500m", "2"],
    "memory": ["0", "64Mi", "100M", "129e6", "512Mi", "1Gi", "2Gi"],
    "ephemeral-storage": ["100Mi", "1G", "2Gi"],
}
WHOLE = {"example.com/gpu": ["1", "2"], "hugepages-2Mi": ["2Mi", "64Mi"]}
SIZES = ["1G", "1Gi", "1536Mi", "5Gi", "10Gi"]
COMPUTE = ["pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"]
OF_PODS = ["count/pods", "requests.example.com/gpu", "limits.example.com/gpu"]
OF_CLAIMS = ["persistentvolumeclaims", "requests.storage", "count/persistentvolumeclaims"]
UNSCOPED = [
    *["ephemeral-storage", "limits.ephemeral-storage", "hugepages-2Mi", "requests.hugepages-2Mi"],
    *["services", "services.nodeports", "services.loadbalancers", "configmaps", "count/configmaps"],
]


class Cases:
    """Objects for one namespace. `classes` maps `priority`, `runtime` and `storage` to names that exist."""

    def __init__(self, seed, namespace, classes):
        self.random, self.namespace, self.classes = random.Random(seed), namespace, classes
        self.pick, self._made = self.random.choice, 0

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, choices, probability):
        return [choice for choice in choices if self.chance(probability)]

    def manifest(self, kind, **fields):
        self._made += 1
        metadata = {"name": f"{kind.lower()}-{self._made}", "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

    def anything(self):
        return self.pick([self.pod] * 6 + [self.claim] * 2 + [self.service, self.config_map])()

    def config_map(self):
        return self.manifest("ConfigMap")

    def figures(self, thoroughness):
        requests, limits = {}, {}
        for name, amounts in AMOUNTS.items():
            low, high = sorted(self.random.choices(amounts, k=2), key=Quantity)
            probability = thoroughness / 3 if name == "ephemeral-storage" else thoroughness
            requests |= {name: low} if self.chance(probability) else {}
            limits |= {name: high} if self.chance(probability) else {}
        return {"requests": requests, "limits": limits}

    def container(self, name, thoroughness):
        resources = self.figures(thoroughness)
        if "cpu" in resources["limits"]:
            resources["limits"] |= {name: self.pick(WHOLE[name]) for name in self.some(WHOLE, 0.15)}
        return {"name": name, "image": "pause", "resources": resources}

    def pod(self):
        thoroughness = self.pick([0, 0.6, 1, 1, 1])
        spec = {
            "containers": [self.container(f"app{i}", thoroughness) for i in range(self.pick([1, 1, 2]))],
            "initContainers": [
                self.container(f"init{i}", thoroughness) | self.pick([{}, {"restartPolicy": "Always"}])
                for i in range(self.pick([0, 0, 1, 3]))
            ],
        }
        term = {"topologyKey": "zone", **self.pick([{}, {"namespaces": ["x"]}, {"namespaceSelector": {}}])}
        terms = self.pick(
            [
                {"requiredDuringSchedulingIgnoredDuringExecution": [term]},
                {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]},
            ]
        )
        pod_level = {
            "requests": dict(self.some([("cpu", "3"), ("memory", "4Gi")], 0.5)),
            "limits": dict(self.some([("cpu", "4"), ("memory", "6Gi")], 0.6)),
        }
        for field, value, probability in (
            ("activeDeadlineSeconds", 600, 0.3),
            ("priorityClassName", self.pick([*self.classes["priority"] * 5, "absent"]), 0.5),
            ("runtimeClassName", self.pick([*self.classes["runtime"] * 5, "absent"]), 0.2),
            ("affinity", {self.pick(["podAffinity", "podAntiAffinity"]): terms}, 0.3),
            ("resources", pod_level, 0.15),
            ("priority", 0, 0.03),
            ("preemptionPolicy", "Never", 0.03),
            ("overhead", {"cpu": "50m"}, 0.02),
        ):
            if self.chance(probability):
                spec[field] = value
        return self.manifest("Pod", spec=spec)

    def service(self):
        spec = {"ports": [{"name": f"p{i}", "port": 80 + i} for i in range(self.pick([1, 2, 3]))]}
        spec |= self.pick(
            [
                {},
                {"type": "NodePort"},
                {"type": "LoadBalancer"},
                {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False},
            ]
        )
        return self.manifest("Service", spec=spec)

    def claim(self):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": self.pick(SIZES)}}}
        if self.chance(0.7):
            spec["storageClassName"] = self.pick([*self.classes["storage"], ""])
        if self.chance(0.4):
            spec["volumeAttributesClassName"] = self.pick(["gold", "silver"])
        return self.manifest("PersistentVolumeClaim", spec=spec)

    def status(self, stored):
        """What a kubelet or a volume controller might have reported, or None."""
        if stored["kind"] == "PersistentVolumeClaim":
            allocated = {"allocatedResources": {"storage": self.pick(SIZES)}} if self.chance(0.3) else {}
            return {"phase": "Bound", "capacity": {"storage": "1G"}, **allocated}
        if stored["kind"] != "Pod" or self.chance(0.3):
            return None
        if self.chance(0.2):
            return {"phase": self.pick(["Succeeded", "Failed"])}
        pending = {
            "type": "PodResizePending",
            "status": "True",
            "reason": self.pick(["Deferred", "Infeasible"]),
        }
        statuses = [
            {
                "name": container["name"],
                "resources": self.pick([container["resources"], self.figures(1)]),
                "allocatedResources": self.figures(0.5)["requests"],
            }
            for container in stored["spec"]["containers"]
        ]
        return {"phase": "Running", "containerStatuses": statuses, "conditions": self.some([pending], 0.4)}

    def change(self, stored):
        """A changed copy of an object, and the subresource that takes the change."""
        new = copy.deepcopy(stored)
        spec = new.get("spec")
        match new["kind"]:
            case "Pod" if self.chance(0.25):
                spec["activeDeadlineSeconds"] = 300
            case "Pod":
                sidecars = [one for one in spec.get("initContainers", []) if "restartPolicy" in one]
                resources, figures = self.pick(spec["containers"] + sidecars)["resources"], self.figures(1)
                for side, given in resources.items():
                    given |= {name: figures[side][name] for name in ("cpu", "memory") if name in given}
                return new, "resize" if new != stored else ""
            case "Service":
                new["spec"] = self.service()["spec"]
            case "PersistentVolumeClaim" if self.chance(0.3):
                spec["volumeAttributesClassName"] = self.pick(["gold", "silver"])
            case "PersistentVolumeClaim":
                spec["resources"]["requests"]["storage"] = self.pick(SIZES)
            case _:
                new["data"] = {"changed": "yes"}
        return new, ""

    def limit_range(self):
        container = {
            "min": {"cpu": "100m", "memory": "1Mi"},
            "max": {"cpu": "1500m", "memory": "2Gi"},
            "default": {"cpu": "1", "memory": "1Gi"},
            "defaultRequest": {"cpu": "250m", "memory": "512Mi"},
            "maxLimitRequestRatio": {"cpu": "6"},
        }
        pod = {"min": {"cpu": "250m"}, "max": {"memory": "4Gi"}, "maxLimitRequestRatio": {"memory": "8"}}
        claim = {"min": {"storage": "1Gi"}, "max": {"storage": "5Gi"}}
        limits = [
            {"type": type, **{field: dict(self.some(of.items(), 0.5)) for field, of in bounds.items()}}
            for type, bounds in (("Container", container), ("Pod", pod))
            if type == "Container" or self.chance(0.3)
        ]
        limits += self.some([{"type": "PersistentVolumeClaim", **claim}], 0.5)
        return self.manifest("LimitRange", spec={"limits": limits})

    def quota(self):
        """With every limit at zero, for `with_room` to raise."""
        per_class = [
            f"{storage}.storageclass.storage.k8s.io/{name}"
            for storage in self.classes["storage"]
            for name in OF_CLAIMS[:2]
        ]
        plain = self.pick(["Terminating", "NotTerminating", "NotBestEffort", "CrossNamespacePodAffinity"])
        priority = self.selector("PriorityClass", self.classes["priority"])
        scopes, names = self.pick(
            [
                *[({}, COMPUTE + OF_PODS + OF_CLAIMS + per_class + UNSCOPED)] * 5,
                ({"scopes": [plain]}, COMPUTE + OF_PODS),
                ({"scopes": ["Terminating"]}, COMPUTE + OF_PODS),
                ({"scopes": ["BestEffort"]}, ["pods"]),
                (priority, COMPUTE + OF_PODS),
                ({"scopes": [plain], **priority}, COMPUTE),
                (self.selector("VolumeAttributesClass", ["gold", "silver"]), OF_CLAIMS),
            ]
        )
        hard = dict.fromkeys(self.some(names, 0.35) or names[:1], "0")
        return self.manifest("ResourceQuota", spec={"hard": hard, **scopes})

    def selector(self, scope, values):
        operator = self.pick(["In", "NotIn", "Exists", "DoesNotExist"])
        values = [self.pick(values)] if operator.endswith("In") else []
        expression = {"scopeName": scope, "operator": operator, "values": values}
        return {"scopeSelector": {"matchExpressions": [expression]}}

    def with_room(self, quota, used):
        """Limits near enough to the usage that some requests fit and some do not."""
        for name in quota["spec"]["hard"]:
            if name.endswith("cpu"):
                room = ["0", "250m", "1", "4"]
            elif name.endswith(("memory", "storage", "2Mi")):
                room = ["0", "64Mi", "1Gi", "5Gi"]
            else:
                room = ["0", "1", "1", "2"]
            limit = used.get(name, Quantity()) + Quantity(self.pick(room))
            quota["spec"]["hard"][name] = "0" if self.chance(0.05) else str(limit)
        return quota


class DeviceCases(Cases):
    """ResourceClaims, and quotas on them. Admin access needs a namespace that is labelled for it."""

    CLASSES = ("gpu.example.com", "nic")

    def anything(self):
        requests = [self.request(f"r{n}") for n in range(self.pick([0, 1, 1, 1, 2, 3]))]
        claim = self.manifest("ResourceClaim", spec={"devices": {"requests": requests}})
        return claim | {"apiVersion": "resource.k8s.io/v1"}

    def request(self, name):
        if self.chance(0.4):
            alternatives = [{"name": f"a{n}", **self.devices()} for n in range(self.pick([1, 2, 4]))]
            return {"name": name, "firstAvailable": alternatives}
        return {"name": name, "exactly": self.devices() | self.pick([{}, {}, {"adminAccess": True}])}

    def devices(self):
        amount = self.pick([{}, {"count": 1}, {"count": 2}, {"count": 3}, {"allocationMode": "All"}])
        return {"deviceClassName": self.pick(self.CLASSES), **amount}

    def change(self, stored):
        return stored | {"metadata": stored["metadata"] | {"labels": {"changed": "yes"}}}, ""

    def quota(self):
        per_class = [f"{each}.deviceclass.resource.k8s.io/devices" for each in self.CLASSES]
        others = ["count/resourceclaims.resource.k8s.io", f"requests.{per_class[0]}"]
        hard = dict.fromkeys([self.pick(per_class), *self.some(per_class + others, 0.5)], "0")
        return self.manifest("ResourceQuota", spec={"hard": hard})

    def limit_range(self):
        return self.manifest("LimitRange", spec={"limits": []})
