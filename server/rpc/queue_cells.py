"""A queue's cells for people, which `fairweir queue` and `kubectl get` both show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from quota import ResourceList
from server.service.balance import readable

if TYPE_CHECKING:
    from server.rpc.generated.quota_pb2 import ListQueuesResponse

WORKLOAD_COLUMNS = ("Place", "Pods", "Needs", "Expected start", "Why it waits")


def workload_cells(workload: ListQueuesResponse.Workload) -> list[str]:
    place = str(workload.position or "-")
    return [
        place,
        str(workload.pods),
        amounts(workload.requests),
        workload.expected_start_text,
        workload.headline,
    ]


def workload_name(kind: str, key: str, separator: str) -> tuple[str, str]:
    """Its namespace, and such as `job/train`."""
    namespace, slash, name = key.partition("/")
    return namespace if slash else "", f"{kind.lower()}{separator}{name if slash else namespace}"


def amounts(quantities: Mapping[str, str]) -> str:
    found = sorted(ResourceList(dict(quantities)).amounts.items())
    return ",".join(f"{name}={readable(name, amount)}" for name, amount in found) or "-"
