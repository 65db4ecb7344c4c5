"""The server's only door: `Engine`, and all else that the server needs of the engine's parts."""

from quota.elastic.admission.admit import check_alone
from quota.elastic.admission.trial import as_if_added
from quota.elastic.engine.calls import Engine
from quota.elastic.explain import findings, wording
from quota.elastic.explain.explainer import Explainer
from quota.elastic.explain.holders import OwnerOf
from quota.elastic.explain.privacy import seen_from_its_namespace
from quota.elastic.explain.waiting_list import GANG
from quota.elastic.gates.releases import Release, Releases
from quota.elastic.gates.waits import Wait, why_gated
from quota.elastic.manager import GroupQuotaManager
from quota.elastic.model.days import KEPT_DAYS, date_of, day_number, end_of
from quota.elastic.model.decision import Decision
from quota.elastic.model.expected_start import ExpectedStart, ExpectedStarts, StartReason
from quota.elastic.model.flavor import NO_FLAVOR, Flavors, flavored
from quota.elastic.model.gang import MOST_MEMBERS, gang_uid
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.options import Options
from quota.elastic.model.order import order_of
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.spec import BUILT_IN, resources_named
from quota.elastic.model.views import GangPhase, GangView, GroupView, PodView
from quota.elastic.model.workload import Workload
from quota.elastic.predict.batches import Replicas, Start
from quota.elastic.predict.forecast import ChangeForecast, simulate_change
from quota.elastic.predict.replicas import predict_starts
from quota.elastic.predict.run import PodOutcome, start_in_order
from quota.elastic.predict.starts import expect_starts, has_known_times
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.disruption_budgets import (
    DisruptionBudgets,
    allowed_evictions,
    no_disruption_budgets,
)
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.preemption import PreemptionReview, Veto, review_preemption
from quota.elastic.reclaim.reclaim_round import ReclaimRound
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.take_back import plan_for_unbound, plan_take_back
from quota.elastic.specs import lifetimes, placements, readers
from quota.elastic.specs.change import Change, superseded
from quota.elastic.specs.edits import EditReview, Edits
from quota.elastic.specs.flavors import (
    MOST_FLAVORS,
    no_such_flavor,
    problems_of,
    require_valid,
    unknown_flavors,
)
from quota.elastic.specs.gangs.declaration import Declaration
from quota.elastic.specs.gangs.future import FutureGang, future_gang
from quota.elastic.specs.gangs.lookup import GangError, Lookup, UnknownGangError
from quota.elastic.specs.gangs.reader import UNSEEN, GangReader
from quota.elastic.specs.objects import QuotaObjects
from quota.elastic.specs.pauses import PAUSE_ANNOTATION, pause_text
from quota.elastic.specs.pod_limits import MOST_CLAIMS
from quota.elastic.specs.quota_object import QuotaObject
from quota.elastic.specs.review import names_given_twice, repeated_names, review
from quota.elastic.specs.versions import INVALID_ANNOTATION, Version
from quota.elastic.specs.violations import Rule, Violation
from quota.elastic.state.figures import FigureReader, Figures
from quota.elastic.state.insufficient import InsufficientResources
from quota.elastic.state.reservation import Kind as ReservationKind
from quota.elastic.usage.agreement import StoredDay, agree
from quota.elastic.usage.ledger import DailyUsage
from quota.elastic.usage.ledger import Recent as UsageRecent
from quota.elastic.usage.ledger import Totals as UsageTotals
from quota.elastic.view import StateView
from quota.steps import Steps

__all__ = [
    "BUILT_IN",
    "GANG",
    "INVALID_ANNOTATION",
    "KEPT_DAYS",
    "MOST_CLAIMS",
    "MOST_FLAVORS",
    "MOST_MEMBERS",
    "NO_FLAVOR",
    "PAUSE_ANNOTATION",
    "UNSEEN",
    "Cause",
    "Change",
    "ChangeForecast",
    "DailyUsage",
    "Decision",
    "Declaration",
    "DisruptionBudgets",
    "EditReview",
    "Edits",
    "Engine",
    "ExpectedStart",
    "ExpectedStarts",
    "Explainer",
    "FigureReader",
    "Figures",
    "Flavors",
    "FutureGang",
    "GangError",
    "GangPhase",
    "GangReader",
    "GangView",
    "GroupQuotaManager",
    "GroupView",
    "InsufficientResources",
    "Lookup",
    "NodeInfo",
    "Options",
    "OwnerOf",
    "Placement",
    "Plan",
    "PodInfo",
    "PodOutcome",
    "PodView",
    "PreemptionReview",
    "Queue",
    "QuotaObject",
    "QuotaObjects",
    "QuotaPod",
    "ReclaimRound",
    "Reclaimer",
    "Release",
    "Releases",
    "Replicas",
    "ReservationKind",
    "Rule",
    "Start",
    "StartReason",
    "StateView",
    "Steps",
    "StoredDay",
    "UnknownGangError",
    "UsageRecent",
    "UsageTotals",
    "Version",
    "Veto",
    "Victim",
    "Violation",
    "Wait",
    "Workload",
    "agree",
    "allowed_evictions",
    "as_if_added",
    "check_alone",
    "date_of",
    "day_number",
    "end_of",
    "expect_starts",
    "findings",
    "flavored",
    "future_gang",
    "gang_uid",
    "has_known_times",
    "lifetimes",
    "names_given_twice",
    "no_disruption_budgets",
    "no_such_flavor",
    "order_of",
    "pause_text",
    "placements",
    "plan_for_unbound",
    "plan_take_back",
    "predict_starts",
    "problems_of",
    "readers",
    "repeated_names",
    "require_valid",
    "resources_named",
    "review",
    "review_preemption",
    "seen_from_its_namespace",
    "simulate_change",
    "start_in_order",
    "superseded",
    "unknown_flavors",
    "why_gated",
    "wording",
]
