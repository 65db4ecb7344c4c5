"""The filter, the waker, explain, what-if and the simulator give one answer on the same state, where gangs wait."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from quota.elastic import Gang, Reason
from quota.elastic.engine import (
    BUILT_IN,
    Change,
    GangPhase,
    findings,
    no_disruption_budgets,
    wording,
)
from quota.elastic.sharing.limits import check_quota
from quota.elastic.state.flavor_choices import choices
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
from tests.support.inside import turns
from tests.support.simulated import seeded
from tests.support.untidy import FlavoredWorld, UntidyWorld


class UntidyGangWorld(UntidyWorld):
    """Gangs come too: some in one zone, some with a pod too few or too many, an unlike pod, or a driver."""

    def step(self):
        rng = self.rng
        if rng.random() > 0.12:
            return super().step()
        pod, size = self.random_pod(rng), rng.choice([1, 2, 2, 3])
        gang = Gang(f"gang-{next(self._serial)}", size, rng.choice(["", "", "zone"]))
        members = [replace(pod, gang=gang)] * (size + rng.choice([-1, 0, 0, 0, 1]))
        if members and (roll := rng.random()) < 0.3:
            members[0] = replace(self.random_pod(rng), quota=pod.quota, gang=gang)
            if roll < 0.1:
                members[0] = replace(pod, gang=replace(gang, later_requests=pod.requests))
        return [self.create(each) for each in members]


class FlavoredGangWorld(UntidyGangWorld, FlavoredWorld):
    pass


def gang_world(seed, kind):
    world = (FlavoredGangWorld if kind is FlavoredWorld else UntidyGangWorld)(seed)
    for _ in range(60):
        world.step()
    world.run_pass()
    return world


def start_gangs_whole(world):
    """`follow_turns`, with each gang's members one after the other. Returns who started."""
    started = []
    while ready := turns(world.manager):
        table = world.state.reservations
        first = table.by_uid[next(iter(ready))]
        for uid in list(table.of_gang[first.gang]) if first.gang else [first.workload.uid]:
            pod = world.pods[uid]
            assert world.manager.reserve(pod, world.now).fits
            assert ready[uid] in world.roomy(pod) and ready[uid] not in world.manager.kept_nodes(pod)
            world.bind(pod, ready[uid])
            started.append(uid)
    return started


@batches
def test_the_filter_the_waker_and_explain_agree_on_gangs(seeds, kind):
    seen = Counter()
    for seed in seeds[::4]:
        with noting(seed):
            world = gang_world(seed, kind)
            engine, waiting = world.manager, pending(world)
            starting = {pod.uid for pod in waiting if scheduler_would_start(world, pod)}
            starting &= {uid for uid, info in world.state.pods.infos.items() if info.is_demand}
            explainer, places = engine.explainer(lambda pod: findings.Owner("Pod", pod.key)), {}
            for pod in waiting:
                found = finish(explainer.explain(pod, None, no_disruption_budgets, 0))
                assert wording.headline(found) and list(wording.details(found, "on", shadow=False))
                assert found.decision.reason is engine.pre_filter(pod).reason
                if gang := world.state.gangs.unless_whole(pod):
                    assert (found.status is findings.PodStatus.FITS) == (pod.uid in starting)
                    assert places.setdefault(gang.key, found.queue) == found.queue, "all have one place"
                    if found.decision.reason in (Reason.QUEUED, Reason.KEPT_FOR_ANOTHER):
                        assert found.queue.against, "it must name whom it waits for"
                    seen.update([found.status, found.decision.reason, found.gang.phase])
            for gang in world.state.gangs.by_key.values():
                assert gang.needed <= starting or gang.needed.isdisjoint(starting)

            assert set(turns(engine)) == starting
            engine.take_wake_ups(1000)
            for pod in waiting:
                if world.places(pod) and world.state.pods.infos[pod.uid].is_demand:
                    engine.note_refusal(pod.uid, parks=True)
            engine.set_time(world.now + 1)
            assert {pod.uid for pod in engine.take_wake_ups(1000)} == starting
    reasons = Reason.FITS, Reason.INCOMPLETE_GANG, Reason.GANG_NO_ROOM, Reason.QUEUED, Reason.LARGER_THAN_MAX
    assert all(seen[each] for each in (*reasons, GangPhase.PARTLY_BOUND))


@batches
def test_a_gang_may_change_at_any_pause_of_its_explanation(seeds, kind):
    pauses = 0
    for seed in seeds[::8]:
        with noting(seed):
            world = gang_world(seed, kind)
            explainer = world.manager.explainer(lambda pod: findings.Owner("Pod", pod.key))
            for pod in [each for each in world.pods.values() if each.gang][:6]:
                for _ in explainer.explain(pod, None, no_disruption_budgets, 50):
                    pauses += 1
                    if (
                        roll := world.rng.random()
                    ) < 0.02 and pod.quota in world.state.groups.keys() - BUILT_IN:
                        world.state.remove_quota(pod.quota)
                    elif roll < 0.2:
                        world.step()
            assert not world.state.hidden_edits and not world.state.reservations.is_tentative
    assert pauses > 100


@batches
def test_each_raised_limit_that_explain_offers_admits_the_whole_gang(seeds, kind):
    tried = 0
    for seed in seeds[::4]:
        with noting(seed):
            world = gang_world(seed, kind)
            explainer = world.manager.explainer(lambda pod: findings.Owner("Pod", pod.key))
            raised = [
                (pod, remedy)
                for pod in pending(world)
                if world.state.gangs.unless_whole(pod) and pod.quota in world.specs
                for remedy in finish(explainer.explain(pod, None, no_disruption_budgets, 0)).remedies
                if remedy.sufficient and all(step.action.name.startswith("RAISE") for step in remedy.steps)
            ]
            for pod, remedy in raised[:1]:
                for spec in raised_specs(world, remedy):
                    world.state.put_quota(spec)
                finish(world.state.gang_review.catch_up())
                gang = world.state.gangs.of(pod)
                if gang.workload:
                    assert any(
                        check_quota(world.state.groups[gang.group], each.charge, world.options).fits
                        for each in choices(world.state, gang.workload)
                        if remedy.flavors in ((), each.flavors)
                    )
                else:
                    assert gang.refusal.reason is Reason.GANG_TOO_LARGE
                tried += 1
    assert tried > 2


@batches
def test_what_if_says_which_gangs_then_start(seeds, kind):
    gangs = 0
    for seed in seeds[::4]:
        with noting(seed):
            world, unchanged = gang_world(seed, kind), gang_world(seed, kind)
            specs = tuple(world.random_specs(random.Random(-seed - 1)))
            forecast = finish(world.manager.simulate_change(Change(specs), None, 1000))
            for spec in specs:
                world.state.put_quota(spec)
            started = []
            for each in (world, unchanged):
                started.append(set())
                leaving = [
                    p for p in each.pods.values() if p.terminates_at or p.uid in each.reclaimer.evicted
                ]
                while True:
                    for pod in leaving:
                        each.delete(pod)
                    started[-1].update(start_gangs_whole(each))
                    for gang in each.state.gang_review.clocks.partial.values():
                        gang.take_back_at = each.now
                    if not (plan := each.manager.plan_take_back()):
                        break
                    each.manager.commit(plan)
                    leaving = [victim.pod for victim in plan.victims]
                    started[-1] -= {pod.uid for pod in leaving}
            for listed, uids in (
                (forecast.started, started[0] - started[1]),
                (forecast.held_back, started[1] - started[0]),
            ):
                assert listed.total == len(uids) == sum(each.pods for each in listed.first)
                assert {each.pod.uid for each in listed.first} <= uids
                gangs += sum(each.pods > 1 for each in listed.first)
    assert gangs


@pytest.mark.parametrize("seed", range(STATES // 40))
def test_the_simulator_starts_each_gang_when_the_filter_would(seed):
    case = seeded(seed, gangs=True)
    jobs, starts = assert_starts_as_simulated(case, (0, 20, 600)[seed % 3], start_gangs_whole)
    assert starts and any(job.gang_size > 1 for job in jobs.values())
