"""Gangs while everything changes at once, with the pass and reclaim paused anywhere."""

import os
import random

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang
from quota.steps import finish
from tests.support.inside import queue_of, round_steps
from tests.support.reachable import reachable
from tests.support.untidy import GROUPS, UntidyWorld, random_pod

SEEDS = int(os.environ.get("FAIRWEIR_TEST_CLUSTERS", "400")) // 4


@pytest.fixture(autouse=True)
def _pause_in_small_gangs(monkeypatch):
    monkeypatch.setattr("quota.elastic.queue.gang_turns._WITHOUT_A_PAUSE", 1)
    monkeypatch.setattr("quota.elastic.reclaim.final_check._WITHOUT_A_PAUSE", 1)


class ChurningWorld(UntidyWorld):
    def __init__(self, seed):
        super().__init__(seed)
        self._planning = iter(())

    def step(self):
        rng, roll = self.rng, self.rng.random()
        member = rng.choice([pod for pod in self.pods.values() if pod.gang] or [None])
        if roll < 0.12:
            later = ResourceList(gpu=rng.choice([0, 0, 0, 2])).without_zeros()
            gang = Gang(f"gang{rng.randrange(99)}x", rng.randint(1, 4), rng.choice(["", "", "zone"]), later)
            first = random_pod(rng)
            for _ in range(gang.size + rng.choice([-1, 0, 0, 0, 0, 2])):
                self.create(
                    replace(first if rng.random() < 0.7 else random_pod(rng), quota=first.quota, gang=gang)
                )
        elif roll < 0.14 and member:
            edits = {
                "quota": rng.choice(GROUPS),
                "gang": None,
                "priority": 5,
                "requests": ResourceList(gpu=1),
            }
            self.put(replace(member, **dict([rng.choice(list(edits.items()))])))
        elif roll < 0.15 and (name := rng.choice("ab")) in self.state.groups:
            del self.specs[name]
            self.state.remove_quota(name)
        elif roll < 0.16 and len(self.nodes) > 1:
            self.manager.put_node(self.nodes.pop(rng.choice(list(self.nodes))).name, None)
        elif roll < 0.18 and (plan := self.manager.plan_take_back()):
            self._commit(plan)
        elif roll < 0.26:
            self._plan_a_little()
        elif roll < 0.28 and member and not member.node_name:
            self.manager.steer(member.uid, rng.sample(list(self.nodes), 1))
        else:
            super().step()

    def _plan_a_little(self):
        for _ in range(self.rng.randrange(30)):
            if (plan := next(self._planning, False)) is False:
                self._planning = round_steps(self.manager, self.now)
            elif plan:
                self._commit(plan)

    def _commit(self, plan):
        if self.rng.random() < 0.8:
            return self.carry_out(plan)
        self.manager.commit(plan)
        return self.manager.abandon(plan, [each.pod for each in plan.victims])


def churned(seed):
    world = ChurningWorld(seed)
    for _ in range(120):
        world.step()
    world.run_pass()
    return world


def test_a_gang_that_has_a_turn_starts_whole_and_a_fresh_pass_starts_no_more():
    started = 0
    for seed in range(SEEDS):
        world = churned(seed)
        for pod in world.waiting():
            world.manager.unreserve(pod.uid)
        keys = {world.pods[uid].gang.name for uid in world.follow_turns() if world.pods[uid].gang}
        assert all(world.state.gangs.by_key[key].is_whole for key in keys), seed
        started += len(keys)
        world.state.gangs.stale.update(dict.fromkeys(world.state.gangs.by_key))
        world.state.note_groups(list(world.state.groups))
        assert world.follow_turns() == [], seed
    assert started > SEEDS // 10


def test_nothing_is_kept_of_a_gang_whose_pods_have_gone():
    for seed in range(SEEDS // 4):
        world = churned(seed)
        for pod in random.Random(seed).sample(list(world.pods.values()), len(world.pods)):
            world.delete(pod)
        for _ in range(2):
            world.advance(world.now + 1e6)
            world.reclaim()
            finish(queue_of(world.manager).run())
        kept = {
            path
            for each, path in reachable(world.manager)
            if isinstance(each, str) and each.startswith("gang") and each[-1] == "x"
        }
        assert kept == set(), seed
        assert all(
            world.manager.get_quota(name).request.is_zero()
            for name in world.state.groups
            if name not in world.state.tree.non_lending and not world.state.tree.children(name)
        )
