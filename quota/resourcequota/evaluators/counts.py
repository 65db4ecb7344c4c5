"""Any resource, counted as `count/<resource>`."""

from __future__ import annotations

from datetime import datetime

from quota.objects.meta import Object
from quota.resourcequota.evaluator import Evaluator
from quota.resources import ResourceList


class ObjectCountEvaluator(Evaluator[Object]):
    """Counts each object once under `count/<resource>`, and under `alias` if there is one."""

    def __init__(self, resource: str, alias: str = "") -> None:
        self.resource = resource
        self._usage = ResourceList({name: 1 for name in (f"count/{resource}", alias) if name})

    def tracks(self, name: str) -> bool:
        return name in self._usage

    def usage(self, item: Object, now: datetime) -> ResourceList:
        return self._usage
