"""What the aggregated API and its clients agree on."""

GROUP, VERSION = "visibility.fairweir.io", "v1alpha1"
"""A group of its own, since an APIService takes a whole group and version away from the CRDs."""
API_VERSION = f"{GROUP}/{VERSION}"
PATH = f"/apis/{API_VERSION}"

CALLS = "calls"
"""The resource that carries the commands' gRPC calls. Each call is an object's name, so RBAC can tell them apart."""
MESSAGE = "application/octet-stream"
TENANT_CALLS = frozenset(("Explain", "ListQueues", "ListGroupUsage"))
"""They may be made within a namespace, which their requests name."""
READ_CALLS = TENANT_CALLS | {"ListQuotas", "ListUsage"}
POSTED_CALLS = frozenset(("WhatIf", "CheckObjects"))
"""They change nothing either, but carry manifests, and may take long."""

UNAVAILABLE_FOR = 15.0
"""Seconds after which the APIService is withdrawn. A new replica's first readiness probe comes sooner."""
