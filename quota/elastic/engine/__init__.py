"""The server's only door: `Engine`, and all else that the server needs of the engine's parts."""

from quota.elastic.engine.calls import Engine
from quota.elastic.explain import findings, wording
from quota.elastic.explain.explainer import Explainer
from quota.elastic.explain.privacy import seen_from_its_namespace
from quota.elastic.explain.waiting_list import GANG
from quota.elastic.gates.releases import Release
from quota.elastic.model.days import KEPT_DAYS, date_of, day_number, end_of
from quota.elastic.model.expected_start import ExpectedStart, ExpectedStarts, StartReason
from quota.elastic.model.flavor import NO_FLAVOR, Flavors, flavored
from quota.elastic.model.gang import MOST_MEMBERS, gang_uid
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.order import order_of
from quota.elastic.model.placement import Placement
from quota.elastic.model.spec import BUILT_IN, resources_named
from quota.elastic.model.views import GangPhase, GangView, GroupView, PodView
from quota.elastic.predict.batches import Replicas, Start
from quota.elastic.predict.forecast import ChangeForecast
from quota.elastic.reclaim.disruption_budgets import (
    DisruptionBudgets,
    allowed_evictions,
    no_disruption_budgets,
)
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.preemption import PreemptionReview, Veto
from quota.elastic.reclaim.reclaim_round import ReclaimRound
from quota.elastic.specs import lifetimes, placements, readers
from quota.elastic.specs.change import Change, superseded
from quota.elastic.specs.edits import EditReview
from quota.elastic.specs.flavors import MOST_FLAVORS, no_such_flavor, problems_of, unknown_flavors
from quota.elastic.specs.gangs.declaration import Declaration
from quota.elastic.specs.gangs.future import FutureGang, future_gang
from quota.elastic.specs.gangs.lookup import GangError, Lookup, UnknownGangError
from quota.elastic.specs.gangs.reader import UNSEEN, GangReader
from quota.elastic.specs.pauses import PAUSE_ANNOTATION, pause_text
from quota.elastic.specs.pod_limits import MOST_CLAIMS
from quota.elastic.specs.quota_object import QuotaObject
from quota.elastic.specs.review import names_given_twice, repeated_names
from quota.elastic.specs.versions import INVALID_ANNOTATION, Version
from quota.elastic.specs.violations import Rule, Violation
from quota.elastic.state.figures import Figures
from quota.elastic.state.reservation import Kind as ReservationKind
from quota.elastic.usage.agreement import StoredDay
from quota.elastic.usage.ledger import Recent as UsageRecent
from quota.elastic.usage.ledger import Totals as UsageTotals
from quota.elastic.view import StateView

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
    "Declaration",
    "DisruptionBudgets",
    "EditReview",
    "Engine",
    "ExpectedStart",
    "ExpectedStarts",
    "Explainer",
    "Figures",
    "Flavors",
    "FutureGang",
    "GangError",
    "GangPhase",
    "GangReader",
    "GangView",
    "GroupView",
    "Lookup",
    "NodeInfo",
    "Placement",
    "Plan",
    "PodView",
    "PreemptionReview",
    "QuotaObject",
    "ReclaimRound",
    "Release",
    "Replicas",
    "ReservationKind",
    "Rule",
    "Start",
    "StartReason",
    "StateView",
    "StoredDay",
    "UnknownGangError",
    "UsageRecent",
    "UsageTotals",
    "Version",
    "Veto",
    "Victim",
    "Violation",
    "allowed_evictions",
    "date_of",
    "day_number",
    "end_of",
    "findings",
    "flavored",
    "future_gang",
    "gang_uid",
    "lifetimes",
    "names_given_twice",
    "no_disruption_budgets",
    "no_such_flavor",
    "order_of",
    "pause_text",
    "placements",
    "problems_of",
    "readers",
    "repeated_names",
    "resources_named",
    "seen_from_its_namespace",
    "superseded",
    "unknown_flavors",
    "wording",
]
