"""Why the specs in force may not be what their authors meant. No pod is evicted on the strength of such a spec."""

from __future__ import annotations

import math
from collections.abc import Mapping

from quota.elastic.sharing.quota_info import QuotaInfo


class Doubts:
    """Only a cluster has any: every other caller's specs are refused unless they are valid."""

    def __init__(self) -> None:
        self.misread: Mapping[str, str] = {}
        """By group: a part of its object that could not be read, and so is missing from the spec in force."""
        self.broken: Mapping[str, str] = {}
        """By group: a rule that the spec in force breaks."""
        self.removal_until = -math.inf
        """Until then, a group or a claim that has just been removed may be about to come back."""

    def about(self, group: QuotaInfo) -> str:
        """What is wrong with the group or an ancestor. Reclaim then evicts neither its pods nor others for them."""
        if self.misread or self.broken:
            for each in group.lineage():
                if problem := self.misread.get(each.name) or self.broken.get(each.name):
                    return f"group {each.name} is invalid: {problem}"
        return ""

    def may_scale_mins(self, now: float) -> bool:
        """Whether a group may be evicted down to a scaled min. A mistyped min, or use that is off the pool, scales it.

        Say a and b have mins of 8 on 16 GPUs, and each uses 8. A new group with a min of 80 and a max of 16 would scale
        them to 4. So while any spec is in doubt, they keep all 8.
        """
        return not (self.misread or self.broken) and now >= self.removal_until
