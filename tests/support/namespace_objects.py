"""Records for ResourceQuota tests, in the namespace `default` unless told."""

from datetime import UTC, datetime

from quota.objects import decode_object
from quota.resourcequota import Ledger, MemoryLister, Request, namespace_usage, resource_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def record(kind, name, api_version="v1", metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return decode_object({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})


def pod_spec(requests=None, limits=None, **spec):
    return {"containers": [{"name": "app", "resources": {"requests": requests, "limits": limits}}], **spec}


def pod(name="p", requests=None, limits=None, metadata=None, status=None, **spec):
    return record(
        "Pod", name, metadata=metadata, spec=pod_spec(requests, limits, **spec), status=status or {}
    )


def claim_spec(size, **spec):
    return {"resources": {"requests": {"storage": size}}, **spec}


def claim(name, size, metadata=None, **spec):
    return record("PersistentVolumeClaim", name, metadata=metadata, spec=claim_spec(size, **spec))


def quota(hard, name="q", metadata=None, **spec):
    return record("ResourceQuota", name, metadata=metadata, spec={"hard": hard, **spec})


def selector(scope, operator, *values):
    return {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}


def ledger_of(*objects, configuration=None):
    return Ledger(namespace_usage("default", MemoryLister(objects), NOW, configuration), NOW, configuration)


def request(item, old=None):
    return Request(resource_of(item), item, old)
