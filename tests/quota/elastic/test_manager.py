"""Sharing and holds: failures that other quota schedulers had, and a pod's life."""

import pytest

from quota import ResourceList as R
from quota.elastic import (
    DEFAULT,
    ROOT,
    GroupQuotaManager,
    InUseError,
    InvalidError,
    NotFoundError,
    Options,
    QuotaPod,
    QuotaSpec,
    Reason,
)
from tests.support.inside import state_of
from tests.support.reclaim_world import group, node


def managing(capacity, *specs, **options):
    manager = GroupQuotaManager(Options(**options))
    manager.set_capacity(capacity)
    manager.apply_quotas(specs)
    return manager


def submit(manager, quota, count, node_name="", **requests):
    pods = [
        QuotaPod(f"{quota}{node_name}{n}", quota=quota, requests=R(requests), node_name=node_name)
        for n in range(count)
    ]
    for pod in pods:
        manager.apply_pod(pod)
    return pods


def runtimes(manager, *names):
    return [manager.get_quota(name).runtime["gpu"].value for name in names]


def test_a_lender_waits_rather_than_take_its_parent_past_max():
    children = [group(name, 5, 10, parent="p") for name in "ab"]
    manager = managing(R(gpu=100), group("p", 10, 10, is_parent=True), *children)
    submit(manager, "a", 10, "n", gpu=1)
    decisions = [manager.reserve(pod) for pod in submit(manager, "b", 5, gpu=1)]
    assert runtimes(manager, "a", "b") == [5, 5]
    assert {(each.fits, each.limited_by) for each in decisions} == {(False, "p")}
    assert manager.get_quota("p").used == R(gpu=10)


def test_a_quiet_groups_runtime_follows_its_siblings_demand():
    manager = managing(R(gpu=12), group("a", 6, 12), group("b", 6, 12))
    submit(manager, "a", 12, "n", gpu=1)
    version = manager.get_quota("a").runtime_version
    assert manager.get_quota("a").runtime_version == version
    submit(manager, "b", 6, gpu=1)
    assert runtimes(manager, "a") == [6]
    assert manager.get_quota("a").runtime_version > version


def test_a_pod_that_reaches_filter_before_its_event_counts_once():
    manager = managing(R(gpu=50), group("a", 3, 20))
    pod = QuotaPod("p", quota="a", requests=R(gpu=7))
    assert manager.reserve(pod).fits
    manager.apply_pod(pod)
    assert manager.get_quota("a").request == manager.get_quota("a").used == R(gpu=7)


def test_guarantees_shrink_in_proportion_with_the_cluster():
    manager = managing(R(gpu=16), group("a", 12, 16), group("b", 4, 16))
    submit(manager, "a", 12, gpu=1)
    submit(manager, "b", 4, gpu=1)
    manager.set_capacity(R(gpu=12))
    assert runtimes(manager, "a", "b") == [9, 3]
    assert manager.get_quota("a").auto_scale_min == R(gpu=9)


def test_dropping_a_resource_from_a_child_does_not_hide_its_use():
    limits = R(cpu=8, memory="8Gi")
    children = [QuotaSpec(name, parent="p", max=limits) for name in "ab"]
    manager = managing(limits * 9, QuotaSpec("p", is_parent=True, max=limits), *children)
    submit(manager, "a", 1, "n", memory="8Gi")
    manager.apply_quota(QuotaSpec("a", parent="p", max=R(cpu=8)))
    assert manager.get_quota("p").used == R(memory="8Gi")
    assert manager.pre_filter(QuotaPod("new", quota="b", requests=R(memory="2Gi"))).limited_by == "p"


def test_an_enormous_request_is_refused_and_takes_no_share():
    specs = group("a", 0, 4), QuotaSpec("b", max=R(gpu=4, cpu="2E"))
    manager = managing(R(gpu=4, cpu=8), *specs, in_cluster=True)
    state_of(manager).put_node("n", node("n", gpu=4, cpu=8))
    huge = QuotaPod("huge", quota="a", requests=R(gpu="5E") * 2)
    manager.apply_pod(huge)
    assert manager.reserve(huge).reason is Reason.LARGER_THAN_MAX
    assert manager.reserve(QuotaPod("whole", quota="b", requests=R(gpu=4, cpu=8))).fits
    assert manager.get_quota("b").max["cpu"] == R(cpu="2E")["cpu"]


def test_being_over_on_one_resource_does_not_stop_pods_of_another():
    manager = managing(R(gpu=2, cpu=8), QuotaSpec("a", max=R(gpu=2, cpu=8)))
    submit(manager, "a", 2, "n", gpu=1)
    manager.set_capacity(R(gpu=0, cpu=8))
    assert manager.reserve(QuotaPod("new", quota="a", requests=R(cpu=1, gpu=0))).fits


def test_holds_count_as_used_and_asking_again_adds_nothing():
    manager = managing(R(gpu=50), group("a", 0, 3))
    held = [pod for pod in submit(manager, "a", 20, gpu=1) if manager.reserve(pod, 0).fits]
    assert len(held) == 3
    assert manager.reserve(held[0], 1).fits
    assert manager.get_quota("a").used == R(gpu=3)


@pytest.mark.parametrize("known", [True, False])
def test_an_expired_hold_is_freed_and_a_late_bind_still_counts(known):
    manager = managing(R(gpu=50), group("a", 0, 4))
    pod = QuotaPod("late", quota="a", requests=R(gpu=4))
    if known:
        manager.apply_pod(pod)
    assert manager.reserve(pod, 100).fits
    assert manager.expire_holds(129.9) == []
    assert manager.expire_holds(130) == [pod]
    assert (manager.get_quota("a").used, manager.get_quota("a").request) == (R(), R(gpu=4) if known else R())
    assert manager.reserve(QuotaPod("next", quota="a", requests=R(gpu=4)), 131).fits
    manager.post_bind("late", "n")
    assert manager.get_quota("a").used == R(gpu=8)


def test_each_hold_ends_at_its_own_time():
    manager = managing(R(gpu=50), group("a"))
    for uid in ("renewed", "claims", "bound", "deleted", "released", "plain"):
        manager.reserve(QuotaPod(uid, quota="a", requests=R(gpu=1), has_claims=uid == "claims"), 0)
    manager.reserve(QuotaPod("timeless", quota="a", requests=R(gpu=1)))
    manager.reserve(QuotaPod("renewed", quota="a", requests=R(gpu=1)), 20)
    manager.post_bind("bound", "n")
    manager.unreserve("bound")
    manager.delete_pod("deleted")
    manager.unreserve("released")
    ended = [[pod.uid for pod in manager.expire_holds(now)] for now in (30, 49, 50, 659, 660, 1e9)]
    assert ended == [["plain"], [], ["renewed"], [], ["claims"], []]
    assert set(manager.get_quota("a", include_pods=True).pod_cache) == {"bound", "timeless"}


def test_a_hold_is_long_if_either_the_event_or_the_call_shows_claims():
    manager = managing(R(gpu=50), group("a"))
    for uid, (applied, asked) in {"event": (True, False), "call": (False, True)}.items():
        manager.apply_pod(QuotaPod(uid, quota="a", has_claims=applied))
        manager.reserve(QuotaPod(uid, quota="a", has_claims=asked), 0)
    assert manager.expire_holds(659) == []


def test_pods_of_a_deleted_group_go_to_the_default_group_and_come_back():
    manager = managing(R(gpu=10), group("a"))
    submit(manager, "a", 3, "n", gpu=1)
    manager.delete_quota("a")
    assert (manager.get_quota(DEFAULT).used, runtimes(manager, ROOT)) == (R(gpu=3), [7])
    manager.apply_quota(group("a"))
    assert (manager.get_quota("a").used, runtimes(manager, ROOT)) == (R(gpu=3), [10])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.delete_quota("p"), InUseError, "group p has children: a"),
        (lambda m: m.delete_quota(DEFAULT), InUseError, "is built in"),
        (lambda m: m.delete_quota("x"), NotFoundError, "there is no group 'x'"),
        (lambda m: m.get_quota("x"), NotFoundError, "there is no group 'x'"),
        (lambda m: m.post_bind("x", "n"), NotFoundError, "there is no pod with UID 'x'"),
        (lambda m: m.post_bind("a0", ""), InvalidError, "needs a node name"),
        (lambda m: m.apply_pod(QuotaPod("")), InvalidError, "a pod needs a UID"),
        (lambda m: m.reserve(QuotaPod("a0", requests=R(gpu=-1))), InvalidError, "gpu: -1 is negative"),
        (lambda m: m.apply_pod(QuotaPod("a0", requests={"gpu": 1})), TypeError, "must be a ResourceList"),
        (lambda m: m.set_capacity(R(gpu=-1)), InvalidError, "capacity: gpu: -1 is negative"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(call, error, message):
    manager = managing(R(gpu=10), group("p", is_parent=True), group("a", parent="p"))
    submit(manager, "a", 1, gpu=1)
    before = [manager.get_quota(name, include_pods=True) for name in manager.quota_names()]
    with pytest.raises(error, match=message):
        call(manager)
    assert [manager.get_quota(name, include_pods=True) for name in manager.quota_names()] == before
