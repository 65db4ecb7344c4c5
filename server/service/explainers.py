"""Keeps an explainer, and what it remembers of large groups, for a few seconds."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import partial

from quota.elastic.engine import Engine, Explainer
from quota.objects import Object
from quota.steps import Steps
from server.cluster.cache import ClusterCache
from server.service.owners import PodObjects, owner_of, pod_objects

_FRESH_FOR = 5.0


class Explainers:
    def __init__(self, engine: Engine, cluster: ClusterCache | None, in_files: Sequence[Object]) -> None:
        self._engine, self._cluster, self._in_files = engine, cluster, in_files
        self._objects: PodObjects | None = None
        self._explainer: Explainer | None = None
        self._fresh_until = -math.inf

    def current(self) -> Steps[tuple[PodObjects, Explainer]]:
        objects = self._objects = self._objects or (yield from pod_objects(self._cluster, self._in_files))
        if self._explainer is None or time.monotonic() > self._fresh_until:
            self._explainer = self._engine.explainer(partial(owner_of, objects))
            self._fresh_until = time.monotonic() + _FRESH_FOR
        return objects, self._explainer
