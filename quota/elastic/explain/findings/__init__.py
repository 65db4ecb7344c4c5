"""An explanation as data. Amounts are millicores for cpu and whole units otherwise."""

from quota.elastic.explain.findings.gangs import (
    Deadlock,
    Difference,
    GangFacts,
    Statement,
    TakeBack,
    Topic,
    Unable,
)
from quota.elastic.explain.findings.names import HIDDEN, MOST_NAMED, Owner
from quota.elastic.explain.findings.nodes import Blocker, Obstacle, Rejection, Unsuited
from quota.elastic.explain.findings.pod import Findings, OnFlavor, PodStatus, Route
from quota.elastic.explain.findings.queue import Prospect, QueuePlace, ReclaimStage, Reserved
from quota.elastic.explain.findings.quota import (
    Action,
    BudgetUse,
    Holder,
    IdleShare,
    OwnerUse,
    Remedy,
    Share,
    Step,
)

__all__ = [
    "HIDDEN",
    "MOST_NAMED",
    "Action",
    "Blocker",
    "BudgetUse",
    "Deadlock",
    "Difference",
    "Findings",
    "GangFacts",
    "Holder",
    "IdleShare",
    "Obstacle",
    "OnFlavor",
    "Owner",
    "OwnerUse",
    "PodStatus",
    "Prospect",
    "QueuePlace",
    "ReclaimStage",
    "Rejection",
    "Remedy",
    "Reserved",
    "Route",
    "Share",
    "Statement",
    "Step",
    "TakeBack",
    "Topic",
    "Unable",
    "Unsuited",
]
