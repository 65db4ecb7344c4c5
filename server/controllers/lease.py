"""A Lease, as far as an election needs it."""

from __future__ import annotations

from quota.objects import Object
from quota.objects.kinds import Kind
from quota.objects.meta import Record


class LeaseSpec(Record):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: str | None = None


class Lease(Object):
    spec: LeaseSpec = LeaseSpec()


LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases", Lease)
