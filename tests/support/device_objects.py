"""Manifests of DRA's kinds. Nothing here calls the API."""

from quota.objects import kinds

DRIVER = "gpu.example.com"


def resource_of(class_name):
    return f"{class_name}.deviceclass.resource.k8s.io/devices"


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def is_model(model, driver=DRIVER):
    return f'device.attributes["{driver}"].model == "{model}"'


def exactly(class_name, count=1, name="gpu", **fields):
    """A request. `count` may be `All`."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"name": name, "exactly": {"deviceClassName": class_name, **amount, **fields}}


def first_available(*alternatives, name="gpu"):
    """Each alternative is a class and a count."""
    each = [{"name": f"way-{n}", **exactly(*it)["exactly"]} for n, it in enumerate(alternatives)]
    return {"name": name, "firstAvailable": each}


def from_template(name):
    """Keywords for a pod."""
    return {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": name}]}


def with_claim(name):
    return {"resourceClaims": [{"name": "gpus", "resourceClaimName": name}]}


class DeviceObjects:
    def __init__(self, sandbox, driver=DRIVER):
        self._make, self.driver = sandbox.manifest, driver

    def device_class(self, name, *expressions, **spec):
        selectors = cel(f'device.driver == "{self.driver}"', *expressions)
        return self._make(kinds.DEVICE_CLASSES, name, spec={"selectors": selectors, **spec})

    def slice(self, node, models, *, name=None, generation=1, **of_each):
        """One device of each of the models, in a pool that is named after the node. With no node, all reach them."""
        devices = [
            {"name": f"gpu-{n}", "attributes": {"model": {"string": model}}, **of_each}
            for n, model in enumerate(models)
        ]
        pool = {"name": node or "network", "generation": generation, "resourceSliceCount": 1}
        spec = {"driver": self.driver, "pool": pool, "devices": devices}
        spec |= {"nodeName": node} if node else {"allNodes": True}
        return self._make(kinds.RESOURCE_SLICES, name or pool["name"], spec=spec)

    def claim(self, name, *requests, **options):
        return self._make(kinds.RESOURCE_CLAIMS, name, spec={"devices": {"requests": requests}}, **options)

    def template(self, name, *requests, **options):
        spec = {"spec": {"devices": {"requests": requests}}}
        return self._make(kinds.CLAIM_TEMPLATES, name, spec=spec, **options)

    def allocated(self, claim, node, *devices, request="gpu", reserved_for=()):
        """The claim with the status that the scheduler would give it. The devices are numbers."""
        results = [
            {"request": request, "driver": self.driver, "pool": node, "device": f"gpu-{n}"} for n in devices
        ]
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
        reserved = [{"resource": "pods", "name": uid, "uid": uid} for uid in reserved_for]
        return claim | {"status": {"allocation": allocation, "reservedFor": reserved}}
