"""What the aggregated API and its clients agree on."""

from typing import NamedTuple

GROUP, VERSION = "visibility.fairweir.io", "v1alpha1"
"""A group of its own, since an APIService takes a whole group and version away from the CRDs."""
API_VERSION = f"{GROUP}/{VERSION}"
PATH = f"/apis/{API_VERSION}"

CALLS = "calls"
"""The resource that carries the commands' gRPC calls. Each call is an object's name, so RBAC can tell them apart."""
MESSAGE = "application/octet-stream"


class Call(NamedTuple):
    service: str = "QuotaService"
    verb: str = "get"
    """`create` is for a call that carries manifests and may take long. It changes nothing all the same."""
    is_for_tenants: bool = False
    """It may be made within a namespace, which its request names."""
    needs_starts: bool = False


OFFERED_CALLS = {
    "Explain": Call(is_for_tenants=True, needs_starts=True),
    "ListQueues": Call(is_for_tenants=True, needs_starts=True),
    "ListGroupUsage": Call(is_for_tenants=True),
    "ListQuotas": Call(),
    "WhatIf": Call(verb="create"),
    "ListUsage": Call("ResourceQuotaService"),
    "CheckObjects": Call("ResourceQuotaService", "create"),
}

UNAVAILABLE_FOR = 15.0
"""Seconds after which the APIService is withdrawn. A new replica's first readiness probe comes sooner."""
