"""What a pod says about the nodes that it may run on: its selector, required affinity and tolerations."""

from __future__ import annotations

from quota.objects.meta import Labels, Record
from quota.objects.node import Taint
from quota.objects.pod import NodeSelector, Toleration


class Placement(Record, cache_hash=True):
    node_selector: Labels = Labels()
    required: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return taint.effect == "PreferNoSchedule" or any(
            each.effect in ("", taint.effect)
            and each.key in ("", taint.key)
            and (each.operator == "Exists" or each.value == taint.value)
            for each in self.tolerations
        )


ANYWHERE_UNTAINTED = Placement()
