"""The filter, the waker, explain, check, what-if and the simulator give one answer on the same state."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import QuotaPod, Reason
from quota.elastic.admission.admit import check_alone
from quota.elastic.engine import (
    Change,
    Replicas,
    ReservationKind,
    findings,
    no_disruption_budgets,
    wording,
)
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.agreement import (
    STATES,
    assert_starts_as_simulated,
    batches,
    noting,
    pending,
    raised_specs,
    scheduler_would_start,
)
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import World, group, node
from tests.support.simulated import seeded
from tests.support.untidy import FlavoredWorld, QueueWorld, untidy_world


@batches
def test_the_filter_the_waker_and_explain_agree(seeds, kind):
    seen = Counter()
    for seed in seeds:
        with noting(seed):
            world = untidy_world(seed, kind=kind)
            engine, queued = (
                world.manager,
                [pod for pod in pending(world) if world.state.pods.infos[pod.uid].is_demand],
            )
            starting = {pod.uid for pod in queued if scheduler_would_start(world, pod)}
            explainer = engine.explainer(lambda pod: findings.Owner("Pod", pod.key))
            for pod in queued:
                found = finish(explainer.explain(pod, None, no_disruption_budgets, 0))
                assert (found.status is findings.PodStatus.FITS) == (pod.uid in starting)
                assert found.decision.reason is engine.pre_filter(pod).reason
                assert wording.headline(found) and list(wording.details(found, "on", shadow=False))
                if found.by_flavor:
                    assert found.status in {each.status for each in found.by_flavor}
                    assert any(each.status.name == "FITS" for each in found.by_flavor) == (
                        pod.uid in starting
                    )
                if (
                    found.decision.reason in (Reason.QUEUED, Reason.KEPT_FOR_ANOTHER)
                    and pod.quota in world.specs
                ):
                    assert found.queue.against, "it must name whom it waits for"
                seen[found.decision.reason] += 1
            seen.update(each.kind for each in world.state.reservations.by_uid.values())
            seen["hold"] += len(world.state.reservations.holds.times)

            assert set(turns(engine)) == starting
            engine.take_wake_ups(1000)
            for pod in queued:
                engine.note_refusal(pod.uid, parks=world.places(pod) != []) if world.places(pod) else None
            engine.set_time(world.now + 1)
            assert {pod.uid for pod in engine.take_wake_ups(1000)} == starting
    kinds = ReservationKind.TURN, ReservationKind.HEAD, ReservationKind.RECLAIM, ReservationKind.PREEMPTION
    assert all(
        seen[each] for each in (*kinds, "hold", Reason.QUEUED, Reason.KEPT_FOR_ANOTHER, Reason.BACKFILL)
    )


@batches
def test_looking_only_at_what_changed_misses_nothing(seeds, kind):
    for seed in seeds:
        with noting(seed):
            world = kind(seed)
            for _ in range(25):
                for _ in range(world.rng.randint(1, 4)):
                    world.step()
                world.run_pass()
                before = set(turns(world.manager))
                world.state.note_groups(list(world.state.groups))
                world.run_pass()
                assert set(turns(world.manager)) == before


@batches
def test_all_the_turns_can_be_used_together_in_any_order(seeds, kind):
    for seed in seeds:
        with noting(seed):
            world = untidy_world(seed, kind=kind)
            ready = list(turns(world.manager).items())
            world.rng.shuffle(ready)
            for uid, place in ready:
                pod = world.pods[uid]
                assert place in world.roomy(pod)
                world.bind(pod, place)
                group = world.state.groups[pod.quota]
                assert world.options.guarantee_usage or all(
                    level.used <= level.max
                    for account, _ in group.charges(world.state.pods.infos[uid].charge)
                    for level in (account.lineage() if world.options.check_parent else [account])
                )


@batches
def test_check_says_of_a_new_pod_what_the_filter_does(seeds, kind):
    outcomes = Counter()
    for seed in seeds:
        with noting(seed):
            world = untidy_world(seed, kind=kind)
            for number in range(4):
                pod, before = world.random_pod(world.rng, f"-new-{number}", math.inf), turns(world.manager)
                [start] = finish(world.manager.predict_starts([Replicas(pod, 1)]))
                assert turns(world.manager).keys() == before.keys()
                world.put(pod)
                would_start = scheduler_would_start(world, pod)
                turns(world.manager)
                if queue_of(world.manager).circles:
                    outcomes["the pass was stopped, at any of several answers"] += 1
                    break
                assert bool(start.count) == would_start
                if start.refusal:
                    reasons = {start.refusal.reason, world.manager.pre_filter(pod).reason}
                    assert len(reasons) == 1 or reasons == {Reason.QUEUED, Reason.KEPT_FOR_ANOTHER}
                outcomes[start.count] += 1
    assert outcomes[0] and outcomes[1] and outcomes.total() - outcomes[0] - outcomes[1] <= 1


@batches
def test_check_counts_the_replicas_that_then_start(seeds, kind):
    counts = Counter()
    for seed in seeds:
        with noting(seed):
            world = untidy_world(seed, kind=kind)
            world.follow_turns()
            pod = world.random_pod(world.rng, "new", math.inf)
            [start] = finish(world.manager.predict_starts([Replicas(pod, 6)]))
            for number in range(6):
                world.put(replace(pod, uid=f"new-{number}"))
            started = world.follow_turns()
            if all(uid.startswith("new") for uid in started):
                assert start.count == len(started)
                flavors = [each for uid in started for each in world.state.pods.infos[uid].flavors]
                assert start.by_flavor == Counter(flavors)
                counts[start.count] += 1
    assert len(counts) > 3 and counts.total() > len(seeds) * 0.8


def test_a_pod_starts_on_the_other_flavor_or_after_the_raise_that_explain_offers():
    tried = Counter()
    for seed in range(STATES // 9):
        with noting(seed):
            world = untidy_world(seed, kind=FlavoredWorld)
            explainer = world.manager.explainer(lambda pod: findings.Owner("Pod", pod.key))
            pods = [pod for pod in pending(world) if pod.quota in world.specs and "gpu" in pod.requests]
            for pod in pods:
                found = finish(explainer.explain(pod, None, no_disruption_budgets, 0))
                raises = [
                    each
                    for each in found.remedies
                    if each.sufficient and all(step.action.name.startswith("RAISE") for step in each.steps)
                ]
                if found.other_flavors:
                    selector = Labels({**pod.placement.node_selector, "model": found.other_flavors[0]})
                    pod = world.put(replace(pod, placement=replace(pod.placement, node_selector=selector)))
                    tried["started" if scheduler_would_start(world, pod) else "overtaken"] += 1
                    break
                if raises and any("@" in step.resource for step in raises[-1].steps):
                    change = Change(tuple(raised_specs(world, raises[-1])))
                    assert not [each for each in finish(world.manager.review(change)) if each.is_new]
                    for spec in change.specs:
                        world.state.put_quota(spec)
                    assert check_alone(world.state, world.state.pods.infos[pod.uid]).fits
                    tried["raised"] += 1
                    break
    assert tried["raised"] > 3 and tried["started"] > 2 + 10 * tried["overtaken"], tried


@batches
def test_what_if_says_who_then_starts(seeds, kind):
    changed = 0
    for seed in seeds:
        with noting(seed):
            world, unchanged = untidy_world(seed, kind=kind), untidy_world(seed, kind=kind)
            specs = tuple(world.random_specs(random.Random(-seed - 1)))
            forecast = finish(world.manager.simulate_change(Change(specs), None, 1000))
            for spec in specs:
                world.state.put_quota(spec)
            started = []
            for each in (world, unchanged):
                for pod in list(each.pods.values()):
                    leaves = pod.terminates_at is not None or pod.uid in each.reclaimer.evicted
                    each.delete(pod) if leaves else None
                started.append(set(each.follow_turns()))
            assert {each.pod.uid for each in forecast.started.first} == started[0] - started[1]
            assert {each.pod.uid for each in forecast.held_back.first} == started[1] - started[0]
            changed += forecast.started.total > 0
    assert changed > len(seeds) / 10


@pytest.mark.parametrize("seed", range(STATES // 10))
def test_the_simulator_starts_each_job_when_the_filter_would(seed):
    def start(world):
        would_start = {pod.uid for pod in world.waiting() if scheduler_would_start(world, pod)}
        assert would_start == set(turns(world.manager))
        return world.follow_turns()

    assert_starts_as_simulated(seeded(seed), (0, 20, 600)[seed % 3], start)


def predicted(world, pod):
    return finish(world.manager.predict_starts([Replicas(pod, 1)]))[0].count


def test_check_and_the_filter_both_pass_a_pod_beside_a_nominee_whose_victim_is_leaving():
    world = QueueWorld(group("owner", 4), group("borrower"), group("new", 2), nodes=[node("n", gpu=6)])
    world.recreates = False
    world.add("borrower", gpu=4, on="n")
    [claimant] = world.add("owner", gpu=4)
    assert [plan.claimant for plan in world.reclaim()] == [claimant]
    pod = QuotaPod("new", quota="new", requests=ResourceList(gpu=2))
    assert predicted(world, pod) == 1
    assert scheduler_would_start(world, world.put(pod))


def test_what_if_starts_no_pod_on_room_that_is_held_for_another():
    nodes = [node("n", gpu=8), *(node(f"small-{n}", gpu=4) for n in range(2))]
    world = QueueWorld(group("a"), group("b", 0, 4), nodes=nodes)
    [held], _ = world.add("a", gpu=8), world.add("b", gpu=8)
    assert world.manager.reserve(held, world.now).fits
    raised = Change((group("b", 8, 8),))
    assert finish(world.manager.simulate_change(raised, None, 10)).started.total == 0
    world.delete(held)
    assert finish(world.manager.simulate_change(raised, None, 10)).started.total == 1


def test_a_woken_nominee_is_counted_once_so_that_a_second_pod_is_woken_too():
    world = QueueWorld(group("owner", 8), group("borrower"), nodes=[node("n", gpu=8)], after=0)
    world.recreates = False
    world.add("borrower", gpu=8, on="n")
    [nominee] = world.add("owner", gpu=4)
    assert [plan.claimant for plan in world.reclaim()] == [nominee]
    [second] = world.add("owner", gpu=4)
    for pod in (nominee, second):
        world.manager.note_refusal(pod.uid, parks=True)
    world.advance(30)
    assert list(turns(world.manager)) == [nominee.uid, second.uid]
    assert world.manager.take_wake_ups(1) == [nominee]
    assert world.manager.take_wake_ups(1) == [second]


def test_a_repair_is_allowed_although_it_leaves_the_tree_invalid():
    children = [group(name, 8, parent="p") for name in "abc"]
    engine = World(group("p", 10, is_parent=True), *children, nodes=[node("n", gpu=8)]).manager
    assert finish(engine.review(Change((group("a", 2, parent="p"),)))) == []
    assert finish(engine.review(Change((group("a", 9, parent="p"),)))) != []
    engine.apply_quota(group("a", 2, parent="p"))
    assert engine.get_quota("a").min == ResourceList(gpu=2)


def test_check_counts_only_the_replicas_within_a_min_ahead_of_another_groups_turn():
    placement = Placement(node_selector=Labels(model="x"))
    world = QueueWorld(
        group("a", 1), group("b"), nodes=[node("n", Labels(model="x"), gpu=8), node("idle", gpu=8)]
    )
    world.add("b", gpu=6, placement=placement)
    pod = QuotaPod("new", quota="a", requests=ResourceList(gpu=1), placement=placement)
    assert finish(world.manager.predict_starts([Replicas(pod, 8)]))[0].count == 2
