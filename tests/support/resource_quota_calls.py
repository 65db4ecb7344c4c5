"""ResourceQuotaService's calls on a running sidecar, with plain dicts for objects."""

import json

import grpc

from server.rpc.generated import resource_quota_pb2 as pb
from server.rpc.generated.resource_quota_pb2_grpc import ResourceQuotaServiceStub


def call(sidecar, name, **fields):
    method = getattr(ResourceQuotaServiceStub(sidecar.channel), name)
    return method(getattr(pb, f"{name}Request")(**fields), timeout=60)


def usage(sidecar, namespace):
    """For each quota's name: what is used, and the names that are unknown."""
    quotas = call(sidecar, "GetUsage", namespace=namespace).quotas
    return {quota.name: (dict(quota.used), list(quota.unknown)) for quota in quotas}


def synced_usage(sidecar, namespace):
    """`usage`, or nothing while a list is still under way."""
    try:
        return usage(sidecar, namespace)
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.UNAVAILABLE:
            raise
        return {}


def admission(sidecar, new, old=None):
    old_json = json.dumps(old) if old else ""
    return call(sidecar, "CheckAdmission", object_json=json.dumps(new), old_object_json=old_json)


def forecast(sidecar, *objects):
    return call(sidecar, "CheckObjects", objects_json=map(json.dumps, objects))


def write(path, *objects):
    """Returns the path of a manifest with these objects."""
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path
