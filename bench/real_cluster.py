"""The real control plane, nodes, groups and pods of the rows that run a kube-scheduler."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.size import Size
from quota.objects.kinds import PODS
from server.cluster.client import METADATA_ONLY, ApiClient, path_of
from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane

_GROUPS = 20


def new_cluster(stack: ExitStack, folder: Path, size: Size) -> Any:
    """Its groups have room for all the pods."""
    cluster = Cluster(stack.enter_context(ControlPlane(folder))).__enter__()
    for number in range(size.of(200)):
        cluster.add_node(f"node-{number}", {"cpu": "64", "pods": "110"})
    for number in range(_GROUPS):
        cluster.create(
            cluster.quota(f"team-{number}", min={"cpu": "10"}, max={"cpu": "200", "memory": "1Ti"})
        )
    return cluster


def team_pod(cluster: Any, number: int) -> Any:
    return cluster.pod(f"pod-{number}", {"cpu": "1", "memory": "1Gi"}, quota=f"team-{number % _GROUPS}")


async def bindings(client: ApiClient, version: str) -> AsyncGenerator[int]:
    """How many pods have been bound since the last step. The events are of metadata, and are hardly read."""
    # A busy API server drops its watches.
    while True:
        params = {"watch": "true", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
        async with client.stream(path_of(PODS), params, accept=METADATA_ONLY, silence=60) as chunks:
            rest = b""
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                if lines:
                    version = json.loads(lines[-1])["object"]["metadata"]["resourceVersion"]
                    yield sum(line.startswith(b'{"type":"ADDED"') for line in lines)
