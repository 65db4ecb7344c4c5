"""When a waiting pod is expected to start, and why that may be unknown."""

import itertools
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from quota.elastic import Budget, InvalidError, Lifetime, QuotaPod, pod_from_object
from quota.elastic.engine import ExpectedStart, StartReason, lifetimes, no_disruption_budgets
from quota.objects import decode_object
from quota.objects.meta import OwnerReference
from quota.steps import finish
from tests.support.gang_world import GangWorld, nodes
from tests.support.generated_states import everything
from tests.support.inside import queue_of
from tests.support.reclaim_world import group, node
from tests.support.untidy import FlavoredWorld, UntidyWorld

HOUR = 3600


def takes(hours):
    return Lifetime(expected_duration=hours * HOUR)


def expected(world, *pods, budgets=None, **more):
    world.run_pass()
    starts = finish(world.manager.expect_starts(budgets, **more))
    return [start.why if start.at is None else start.at for start in (starts.of(pod.uid) for pod in pods)]


@pytest.fixture(params=[False, True], ids=["extender", "gates"])
def world(request):
    return GangWorld(group("a", 4), group("b", 4), nodes=nodes(2, gpu=4), gates=request.param)


def test_each_pod_is_expected_once_those_before_it_have_ended(world):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    world.add("a", on="n1", gpu=4, lifetime=Lifetime(active_deadline=5 * HOUR))
    assert expected(world, *world.add("a", 4, gpu=4, lifetime=takes(3))) == [n * HOUR for n in (1, 4, 5, 7)]


def test_a_gang_is_expected_once_all_its_nodes_are_free(world):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    world.add("a", on="n1", gpu=4, lifetime=takes(2))
    assert expected(world, *world.gang("a", "train", 2, gpu=4)) == [2 * HOUR] * 2


def test_behind_a_pod_that_states_nothing_the_start_is_unknown(world):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    world.add("a", on="n1", gpu=4)
    assert expected(world, *world.add("a", 2, gpu=4)) == [HOUR, StartReason.NO_DURATION]


def test_a_pod_that_has_outrun_its_time_is_not_expected_to_end(world):
    for name in ("n0", "n1"):
        world.add("a", on=name, gpu=4, lifetime=takes(1))
    [waits] = world.add("a", gpu=4)
    world.wait(HOUR + 10)
    assert expected(world, waits) == [HOUR + 10]
    world.wait(100)
    assert expected(world, waits) == [StartReason.NO_DURATION]


@pytest.mark.parametrize("first", [{"expected_duration": HOUR}, {"deadline_at": HOUR}])
def test_a_pod_that_has_outrun_an_estimate_ends_at_its_deadline(world, first):
    world.add("a", on="n0", gpu=4, lifetime=Lifetime(active_deadline=2 * HOUR, **first))
    world.add("a", on="n1", gpu=4, lifetime=takes(100))
    [waits] = world.add("a", gpu=4, lifetime=Lifetime(**first))
    world.wait(1.5 * HOUR)
    assert expected(world, waits) == [2 * HOUR]


def test_a_duration_counts_from_the_binding_or_from_a_stated_start(world):
    [first] = world.add("a", gpu=4, lifetime=takes(1))
    world.advance(50)
    world.bind(first, "n0")
    world.add("a", on="n1", gpu=4, lifetime=takes(1), started=-600.0)
    world.advance(70)
    world.put(replace(world.pods[first.uid], priority=1))
    assert expected(world, *world.add("a", 2, gpu=4)) == [HOUR - 600, HOUR + 50]


def test_a_jobs_deadline_ends_its_pods_whether_they_run_or_wait(world):
    for name in ("n0", "n1"):
        world.add("a", on=name, gpu=4, lifetime=Lifetime(active_deadline=9 * HOUR, deadline_at=2 * HOUR))
    doomed, other = (world.add("a", gpu=4, lifetime=Lifetime(deadline_at=n * HOUR))[0] for n in (1, 3))
    assert expected(world, doomed, other) == [StartReason.DEADLINE_FIRST, 2 * HOUR]


def test_held_and_terminating_pods_and_those_that_a_driver_owns_end_too(world):
    [driver] = world.add("a", on="n0", gpu=1, lifetime=takes(1))
    world.add("a", on="n0", gpu=3, owner=OwnerReference(kind="Pod", uid=driver.uid))
    world.add("a", on="n1", gpu=2, terminates_at=30.0)
    [held] = world.add("a", gpu=2, lifetime=takes(2))
    assert world.manager.reserve(held, world.now).fits
    assert expected(world, *world.add("a", 2, gpu=4)) == [HOUR, 2 * HOUR]


def test_reclaim_is_expected_only_where_it_is_on_and_takes_its_grace_period():
    world = GangWorld(group("a"), group("b", 4), nodes=nodes(1, gpu=4), after=30)
    world.add("a", on="n0", gpu=4, lifetime=takes(9), grace_period=45.0)
    [claims] = world.add("b", gpu=4)
    assert expected(world, claims) == [9 * HOUR]
    assert expected(world, claims, budgets=no_disruption_budgets) == [75]
    assert expected(world, claims, budgets=lambda _: {"pdb": 0}) == [9 * HOUR]


def test_a_pod_that_backs_off_is_expected_when_that_is_over(world):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    [pod] = world.add("a", gpu=4)
    queue_of(world.manager).turns.back_off(world.state.pods.infos[pod.uid])
    assert expected(world, pod) == [30]


def test_what_no_end_would_start_is_told_apart(world):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    assert expected(world, *world.add("a", gpu=5)) == [StartReason.NOT_BY_WAITING]


@pytest.mark.parametrize(
    "place", [{"nodes": nodes(2, gpu=4)}, {"capacity": {"gpu": 8}}], ids=["nodes", "pool"]
)
def test_a_pod_that_states_nothing_is_blamed_only_by_those_that_it_keeps_waiting(place):
    world = GangWorld(group("a"), group("b"), **place)
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    world.add("a", on="n1", gpu=4)
    huge, gang = world.add("b", gpu=64), world.gang("b", "huge", 3, gpu=4)
    assert set(expected(world, *huge, *gang)) == {StartReason.NOT_BY_WAITING}
    assert expected(world, *world.gang("a", "fits", 2, gpu=4)) == [StartReason.NO_DURATION] * 2


def test_a_pod_that_holds_only_other_resources_is_not_blamed():
    keeps = group("b", 4, allow_lent_resource=False)
    world = GangWorld(group("a"), keeps, nodes=[node("n", gpu=8, cpu=8)])
    world.add("a", on="n", gpu=4, lifetime=takes(1))
    world.add("a", on="n", cpu=1)
    assert expected(world, *world.add("a", gpu=8, cpu=1)) == [StartReason.NOT_BY_WAITING]


def test_a_pod_on_a_dead_node_is_not_expected_to_end():
    world = GangWorld(group("a", 4, 4), nodes=[node("up", gpu=4), node("down", ready=False, gpu=4)])
    world.add("a", on="down", gpu=4, lifetime=takes(1))
    assert expected(world, *world.add("a", gpu=4)) == [StartReason.NO_DURATION]


def test_a_forecast_is_bounded_in_work_in_time_and_in_pods(world, monkeypatch):
    world.add("a", on="n0", gpu=4, lifetime=takes(1))
    world.add("a", on="n1", gpu=4, lifetime=takes(10**6))
    pods, steps = world.add("a", 50, gpu=4, lifetime=takes(300)), itertools.count()
    for is_spent, known in ((lambda: False, [30]), (lambda: next(steps) > 60, range(1, 30))):
        found = expected(world, *pods, is_spent=is_spent)
        assert len(pods) - found.count(StartReason.TOO_FAR) in known
    monkeypatch.setattr("quota.elastic.predict.starts.MOST_PODS", 51)
    assert set(expected(world, *pods)) == {StartReason.TOO_LARGE}


def test_with_no_durations_nothing_is_copied(world):
    world.add("a", on="n0", gpu=4)
    world.add("a", on="n1", gpu=4, terminates_at=30.0)
    pods = world.add("a", 2, gpu=4, lifetime=takes(1))
    assert list(world.manager.expect_starts(no_disruption_budgets)) == []
    assert expected(world, *pods) == [StartReason.NOTHING_STATED] * 2


@pytest.mark.parametrize("unrelated", [None, takes(1)])
@pytest.mark.parametrize(
    ("rule", "waits_in", "start"),
    [
        ({"budget": Budget("Day", {"gpu": 1})}, "a", 24 * HOUR),
        ({"min_runtime": 2 * HOUR}, "b", 2 * HOUR + 30),
    ],
    ids=["budget", "min_runtime"],
)
def test_a_start_that_only_the_clock_holds_up_needs_no_duration(rule, waits_in, start, unrelated):
    world = GangWorld(group("a", **rule), group("b"), nodes=[node("n", gpu=8, cpu=8)])
    world.add("b", on="n", cpu=1, lifetime=unrelated)
    world.add("a", 2 if waits_in == "b" else 1, on="n", gpu=4)
    world.wait(0)
    world.wait(HOUR / 2)
    assert expected(world, *world.add(waits_in, gpu=4), budgets=no_disruption_budgets) == [start]
    world.manager.apply_quota(group("a"))
    assert world.manager.has_known_times == bool(unrelated)


@pytest.mark.parametrize("kind", [UntidyWorld, FlavoredWorld])
def test_a_forecast_changes_nothing_and_bears_any_change_at_its_pauses(kind):
    class Timed(kind):
        @staticmethod
        def random_pod(rng, *given):
            stated = [
                None,
                Lifetime(active_deadline=rng.choice([20, 900])),
                Lifetime(expected_duration=rng.randrange(900)),
            ]
            return replace(kind.random_pod(rng, *given), lifetime=rng.choice(stated))

    known = 0
    for seed in range(8):
        world = Timed(seed)
        for _ in range(50):
            world.step()
        world.run_pass()
        before = everything(SimpleNamespace(engine=world.manager))
        found = finish(world.manager.expect_starts(no_disruption_budgets)).by_uid.values()
        known += sum(not isinstance(each, StartReason) for each in found)
        assert everything(SimpleNamespace(engine=world.manager)) == before
        for _ in world.manager.expect_starts(no_disruption_budgets):
            if world.rng.random() < 0.1:
                world.step()
    assert known > 10


@pytest.mark.parametrize(
    ("limit", "text", "lifetime"),
    [
        (None, None, None),
        (60, None, Lifetime(active_deadline=60)),
        (60, "1h30m", Lifetime(active_deadline=60, expected_duration=5400)),
        *[(None, bad, None) for bad in ("", "6", "six hours", "-1h", "never", "1s" * 40)],
        (10**400, "soon", None),
    ],
)
def test_what_a_pod_states_is_read(limit, text, lifetime):
    annotations = {} if text is None else {lifetimes.EXPECTED_DURATION: text}
    manifest = {
        "metadata": {"name": "p", "annotations": annotations},
        "spec": {"activeDeadlineSeconds": limit},
    }
    record = decode_object({"apiVersion": "v1", "kind": "Pod", **manifest})
    assert pod_from_object(record).lifetime == lifetime
    assert bool(lifetimes.problem_of(record.metadata)) == (text not in (None, "1h30m"))


@pytest.mark.parametrize("field", ["active_deadline", "expected_duration", "deadline_at"])
def test_a_lifetime_that_is_no_number_is_refused(world, field):
    with pytest.raises(InvalidError, match="lifetime"):
        world.add("a", gpu=1, lifetime=Lifetime(**{field: float("nan")}))


@pytest.mark.parametrize(
    ("at", "text"), [(90, "now"), (195.2, "in 1m36s"), (4910, "in 1h20m"), (None, "unknown")]
)
def test_a_start_in_brief(at, text):
    assert ExpectedStart(at).brief(100) == text


@pytest.mark.parametrize(
    ("owner", "suspend", "lifetime"),
    [
        ({"uid": "1"}, False, Lifetime(expected_duration=60, deadline_at=160)),
        ({"uid": ""}, True, Lifetime(expected_duration=60)),
        ({"uid": "of an earlier Job"}, False, None),
        ({"kind": "ReplicaSet"}, False, None),
        ({"controller": False}, False, None),
    ],
)
def test_a_jobs_deadline_is_only_an_estimate_and_only_for_its_own_pods(owner, suspend, lifetime):
    job = {
        "metadata": {"name": "train", "namespace": "ns", "uid": "1"},
        "spec": {"activeDeadlineSeconds": 60, "suspend": suspend},
        "status": {"startTime": "1970-01-01T00:01:40Z"},
    }
    jobs = lifetimes.JobLifetimes([decode_object({"apiVersion": "batch/v1", "kind": "Job", **job})])
    reference = OwnerReference(**{"kind": "Job", "name": "train", "controller": True, **owner})
    assert jobs.applied_to(QuotaPod("p", namespace="ns", owner=reference)).lifetime == lifetime
