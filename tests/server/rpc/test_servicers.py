"""The servicers, call by call, through grpcio-testing."""

import asyncio

import grpc_testing
import pytest
from grpc import StatusCode

from quota.elastic import DEFAULT, ROOT, SYSTEM, QuotaSpec
from server.rpc.generated import quota_pb2, scheduler_pb2
from server.rpc.generated.scheduler_pb2 import Pod
from server.rpc.quotas import QuotaServicer
from server.rpc.scheduler import SchedulerServicer
from tests.support.local_server import state_with

SERVICES = {
    scheduler_pb2.DESCRIPTOR.services_by_name["SchedulerService"]: SchedulerServicer,
    quota_pb2.DESCRIPTOR.services_by_name["QuotaService"]: QuotaServicer,
}
METHODS = {method.name: method for service in SERVICES for method in service.methods}


class Blocking:
    """grpcio-testing calls handlers in a thread and has no asyncio context, so each call gets its own loop."""

    def __init__(self, servicer):
        self._servicer = servicer

    def __getattr__(self, name):
        return lambda request, context: asyncio.run(getattr(self._servicer, name)(request, context))


class Caller:
    def __init__(self, **settings):
        team = QuotaSpec("team", min={"cpu": 2}, max={"cpu": 4, "memory": "4Gi"}, namespaces=["ml"])
        self.state = state_with(team, **settings)
        servicers = {service: Blocking(servicer(self.state)) for service, servicer in SERVICES.items()}
        self._server = grpc_testing.server_from_dictionary(servicers, grpc_testing.strict_real_time())

    def invoke(self, method, /, **fields):
        request = METHODS[method].input_type._concrete_class(**fields)
        response, _, code, details = self._server.invoke_unary_unary(
            METHODS[method], (), request, None
        ).termination()
        return response, code, details

    def __call__(self, method, /, **fields):
        response, code, details = self.invoke(method, **fields)
        assert code is StatusCode.OK, details
        return response

    def summaries(self):
        return [
            self("GetQuota", name=each.name, include_pods=True).quota for each in self("ListQuotas").quotas
        ]

    def used(self, name="team"):
        return dict(self("GetQuota", name=name).quota.used)


@pytest.fixture
def call():
    return Caller()


def pod(uid, cpu, **fields):
    return Pod(**{"uid": uid, "namespace": "ml", "name": uid, "requests": {"cpu": str(cpu)}, **fields})


def test_a_pods_life(call):
    assert call("PreFilter", pod=pod("a", 3)).decision == scheduler_pb2.Decision(
        fits=True, reason="REASON_FITS", quota="team"
    )
    assert call.used() == {}
    assert call("Reserve", pod=pod("a", 3)).decision.fits
    assert call("Reserve", pod=pod("a", 3)).decision.fits
    assert call.used() == {"cpu": "3"}
    call("Unreserve", uid="a")
    assert call("GetQuota", name="team", include_pods=True).quota.pod_cache == {}

    call("Reserve", pod=pod("a", 3))
    call("PostBind", uid="a", node_name="n1")
    call("Unreserve", uid="a")
    cache = call("GetQuota", name="team", include_pods=True).quota.pod_cache
    assert cache == {"ml/a": quota_pb2.PodInfo(is_assigned=True, resource={"cpu": "3"})}
    call("DeletePod", uid="a")
    assert call.used() == {}


def test_a_refusal_is_a_reply_with_its_figures_and_tells_not_now_from_never(call):
    call("ApplyPod", pod=pod("running", 3, node_name="n1"))
    before = call.summaries()
    assert call("Reserve", pod=pod("b", "1500m")).decision == scheduler_pb2.Decision(
        reason="REASON_OVER_MAX",
        quota="team",
        limited_by="team",
        exceeded=["cpu"],
        message="quota group team would exceed its max for cpu (4)",
        shortfalls=[
            {"resource": "cpu", "requested": "1500m", "used": "3", "limit": "4", "limit_kind": "max"}
        ],
    )
    never = call("PreFilter", pod=pod("c", 5)).decision
    assert (never.fits, never.reason, never.never) == (False, scheduler_pb2.REASON_LARGER_THAN_MAX, True)
    assert call.summaries() == before


def test_a_uid_alone_refers_to_the_known_pod_and_a_name_stands_for_a_missing_uid(call):
    call("ApplyPod", pod=Pod(namespace="ml", name="a", requests={"cpu": "3"}))
    assert call("Reserve", pod=Pod(uid="ml/a")).decision.quota == "team"
    assert call.used() == {"cpu": "3"}


def test_unknown_uids_are_fine_to_release(call):
    before = call.summaries()
    call("Unreserve", uid="nobody")
    call("DeletePod", uid="nobody")
    assert call.summaries() == before


def test_a_group_lends_unless_told_not_to(call):
    call("ApplyQuota", quota={"name": "lends", "min": {"cpu": "5"}, "max": {"cpu": "9"}})
    call(
        "ApplyQuota",
        quota={
            "name": "keeps",
            "parent": "root",
            "min": {"cpu": "5"},
            "max": {"cpu": "9"},
            "allow_lent_resource": False,
        },
    )
    assert call("GetQuota", name="lends").quota.runtime == {"cpu": "0"}
    assert call("GetQuota", name="keeps").quota.runtime == {"cpu": "5"}


def test_the_roots_runtime_is_the_pool(call):
    call("SetCapacity", total={"cpu": "10", "nvidia.com/gpu": "2"})
    call("ApplyPod", pod=pod("loose", 3, namespace="other", node_name="n1"))
    assert call.used(DEFAULT) == {"cpu": "3"}
    assert call("GetQuota", name=ROOT).quota.runtime == {"cpu": "7", "nvidia.com/gpu": "2"}


def test_pages_hold_each_group_once_although_groups_come_and_go(call):
    for name in "abc":
        call("ApplyQuota", quota={"name": name})
    first = call("ListQuotas", page_size=2)
    call("DeleteQuota", name="b")
    second = call("ListQuotas", page_size=5, page_token=first.next_page_token)
    assert [each.name for each in (*first.quotas, *second.quotas)] == [
        "a",
        "b",
        "c",
        DEFAULT,
        ROOT,
        SYSTEM,
        "team",
    ]
    assert second.next_page_token == ""


def test_post_filter_names_the_victims_and_evicts_nobody(call):
    for name, priority in (("low", 1), ("middle", 5)):
        call("ApplyPod", pod=pod(name, 2, node_name="n1", priority=priority))
    before = call.summaries()
    assert [
        (each.uid, each.quota) for each in call("PostFilter", pod=pod("high", 2, priority=9)).victims
    ] == [("low", "team")]
    assert not call("PostFilter", pod=pod("polite", 2, priority=9, never_preempts=True)).victims
    assert call.summaries() == before


def test_a_batch_runs_in_order_and_goes_on_after_a_failed_call(call):
    results = call(
        "Batch",
        calls=[
            {"reserve": {"pod": pod("a", 3)}},
            {"pre_filter": {"pod": pod("b", 3)}},
            {"post_bind": {"uid": "nobody", "node_name": "n1"}},
            {"unreserve": {"uid": "a"}},
            {"reserve": {"pod": pod("b", 3)}},
            {"post_bind": {"uid": "b", "node_name": "n1"}},
            {"post_filter": {"pod": pod("c", 3, priority=1)}},
        ],
    ).results
    kinds = ["reserve", "pre_filter", "error", "unreserve", "reserve", "post_bind", "post_filter"]
    assert [each.WhichOneof("result") for each in results] == kinds
    assert (results[1].pre_filter.decision.fits, results[4].reserve.decision.fits) == (False, True)
    assert results[2].error.code == "NOT_FOUND"
    assert [victim.uid for victim in results[6].post_filter.victims] == ["b"]


def test_in_a_batch_a_uid_alone_refers_to_a_pod_reserved_earlier_in_it(call):
    call("Batch", calls=[{"reserve": {"pod": pod("a", 3)}}, {"reserve": {"pod": Pod(uid="a")}}])
    assert call.used() == {"cpu": "3"}


def test_in_shadow_mode_a_refusal_passes_and_says_so():
    decision = Caller(shadow=True)("Reserve", pod=pod("a", 5)).decision
    assert (decision.fits, decision.shadowed, decision.exceeded) == (True, True, ["cpu"])


def test_a_standby_answers_reads_but_decides_nothing(call):
    call.state.standby = "another replica is active"
    assert call.invoke("Reserve", pod=pod("a", 1))[1:] == (
        StatusCode.UNAVAILABLE,
        "another replica is active",
    )
    assert call.invoke("Batch", calls=[{"unreserve": {"uid": "a"}}])[1] is StatusCode.UNAVAILABLE
    assert call.used() == {}


BAD, MISSING, UNSUITED = StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND, StatusCode.FAILED_PRECONDITION


@pytest.mark.parametrize(
    ("method", "fields", "code", "cause"),
    [
        ("Reserve", {}, BAD, "pod.uid is required"),
        ("Reserve", {"pod": pod("a", "4GB")}, BAD, "pod.requests: cpu: '4GB' is not a quantity"),
        ("PreFilter", {"pod": pod("a", -1)}, BAD, "pod.requests: cpu: -1 is negative"),
        ("ApplyPod", {"pod": pod("a", 1, quota="x" * 600)}, BAD, "pod.quota is longer"),
        ("Unreserve", {}, BAD, "uid is required"),
        ("PostBind", {"uid": "a"}, BAD, "node_name is required"),
        ("PostBind", {"uid": "a", "node_name": "n1"}, MISSING, "no pod"),
        ("Bind", {"uid": "a"}, UNSUITED, "in a cluster"),
        ("Batch", {"calls": [{"reserve": {"pod": pod("a", 1)}}, {}]}, BAD, "calls[1]: the call is empty"),
        ("GetQuota", {"name": "nobody"}, MISSING, "nobody"),
        ("ListQuotas", {"page_token": "made-up"}, BAD, "page_token"),
        ("ListQuotas", {"page_size": -1}, BAD, "page_size"),
        ("ApplyQuota", {}, BAD, "quota.name is required"),
        (
            "ApplyQuota",
            {"quota": {"name": "team", "min": {"cpu": "9"}, "max": {"cpu": "8"}}},
            BAD,
            "9 is more than the max of 8",
        ),
        ("ApplyQuota", {"quota": {"name": "a", "parent": "gone"}}, BAD, "parent gone does not exist"),
        (
            "ApplyQuota",
            {"quota": {"name": "a", "namespaces": ["ml"]}},
            BAD,
            "group team also claims namespace ml",
        ),
        ("ApplyQuota", {"quota": {"name": "a", "max": {"memory": "1gb"}}}, BAD, "group a: max: memory"),
        ("ApplyQuota", {"quota": {"name": DEFAULT}}, BAD, "built-in"),
        ("DeleteQuota", {"name": "nobody"}, MISSING, "nobody"),
        ("DeleteQuota", {"name": SYSTEM}, UNSUITED, "built in"),
        ("SetCapacity", {"total": {"cpu": "5", "memory": "-1"}}, BAD, "total: memory: -1 is negative"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(call, method, fields, code, cause):
    before = call.summaries()
    _, actual, details = call.invoke(method, **fields)
    assert (actual, cause in details) == (code, True), details
    assert call.summaries() == before


def test_editing_a_group_from_a_manifest_keeps_its_namespace_and_tree(call):
    spec = QuotaSpec("ops", namespace="ops", max={"cpu": 4}, tree="zone", tree_capacity={"cpu": 9})
    call.state.engine.apply_quota(spec)
    call("Reserve", pod=pod("a", 3, namespace="ops"))
    call("ApplyQuota", quota={"name": "ops", "max": {"cpu": "6"}})
    summary = call("GetQuota", name="ops").quota
    assert (summary.max, summary.used, summary.tree) == ({"cpu": "6"}, {"cpu": "3"}, "zone")
