"""Random small clusters, run until they come to rest, with every plan judged by the rules written out again.

FAIRWEIR_TEST_TREES=40000 runs more of them.
"""

import os
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, QuotaSpec, Reason
from quota.elastic.model.placement import Placement
from quota.elastic.model.workload import Workload
from quota.elastic.state.reservation import Kind
from quota.objects.meta import Labels
from tests.support.reclaim_world import World, node

TREES = int(os.environ.get("FAIRWEIR_TEST_TREES", "600"))
BATCH = 200


class JudgedWorld(World):
    def path(self, name):
        """The group and its ancestors. The default group is in no sharing, so it has none."""
        return [name, *self.path(self.specs[name].parent)] if name in self.specs else []

    def runtime(self, name, resource):
        return self.state.groups[name].accounts[resource].runtime()

    def use(self, pods):
        """By group or place, and resource."""
        used = Counter()
        for pod in pods:
            for resource, amount in pod.requests.amounts.items():
                for where in (*self.path(pod.quota), pod.node_name, ROOT):
                    used[where, resource] += amount
        return used

    def lack(self, pod, place, others, whole_pool=False):
        used = self.use([*others, replace(pod, node_name=place)])
        groups = self.path(pod.quota)[: None if self.options.check_parent else 1]
        limits = {(name, each): self.runtime(name, each) for name in groups for each in pod.requests}
        for name, each in limits if self.nodes or self.options.queue else ():
            keepers = [it for it in groups[: groups.index(name)] if not self.specs[it].allow_lent_resource]
            if any(
                used[it, each] <= self.state.groups[it].accounts[each].effective_min(True) for it in keepers
            ):
                limits[name, each] = self.specs[name].max.amounts[each]
        limits |= {(place, each): self.size(place)[each] for each in pod.requests}
        if whole_pool:
            limits |= {
                (ROOT, each): self.state.tree.roots[""].accounts[each].capacity for each in pod.requests
            }
        return {key for key, limit in limits.items() if used[key] > limit} | self.on_unlent(pod, others)

    def idle_below(self, name, resource, used):
        """The mins that are neither lent nor used."""
        return sum(
            max(
                self.idle_below(it.name, resource, used),
                0
                if it.allow_lent_resource
                else self.effective_min(it.name, resource) - used[it.name, resource],
            )
            for it in self.specs.values()
            if it.parent == name
        )

    def on_unlent(self, pod, others):
        """Where the pod would take what another group does not lend."""
        path, found = self.path(pod.quota), set()
        before, after = self.use(others), self.use([*others, pod])
        for each, amount in (
            pod.requests.amounts.items() if path and (self.nodes or self.options.queue) else ()
        ):
            keepers = [
                self.state.groups[n].accounts[each]
                for n, it in self.specs.items()
                if not it.allow_lent_resource
            ]
            if not self.options.scale_min and any(it.effective_min(True) < it.min for it in keepers):
                continue
            limits = {name: self.specs[name].max.amounts[each] for name in path if self.options.check_parent}
            for name, limit in {**limits, ROOT: self.state.tree.roots[""].accounts[each].capacity}.items():
                was, idle = (self.idle_below(name, each, used) for used in (before, after))
                if idle and was - idle < amount and after[name, each] + idle > limit:
                    found.add((name, each))
        return found

    def effective_min(self, name, resource):
        return self.state.groups[name].accounts[resource].effective_min(self.options.scale_min)

    def is_borrowed(self, victim, claimant, lack, staying, before):
        """`before` are the pods beside which the claimant was planned for."""
        used, shared, theirs = self.use(staying), self.path(claimant.quota), self.path(victim.quota)
        apart, resources = [name for name in theirs if name not in shared], {each for _, each in lack}
        freed = {each for where, each in lack if where in (*theirs, victim.node_name, ROOT)}
        if not (victim.evictable and apart):
            return False
        unlent = {each for _, each in self.on_unlent(claimant, before)}
        used += Counter(
            {(name, each): self.idle_below(name, each, used) for name in apart for each in unlent}
        )
        borrowed = {
            resource
            for resource in victim.requests
            if all(used[name, resource] > self.effective_min(name, resource) for name in apart)
            and not self.is_protected(victim, resource, staying)
        }
        if any(
            all(used[name, each] > self.runtime(name, each) for name in apart) for each in borrowed & freed
        ):
            return True
        wanted, kept = self.use([*before, claimant]), victim.requests.keys() - borrowed
        mine = {
            each
            for each in claimant.requests
            if any(
                wanted[name, each] <= self.effective_min(name, each) for name in shared if name not in theirs
            )
        }
        return kept & resources <= mine and bool(borrowed & mine & (freed if kept else mine))

    def would_be_claimed_back(self, claimant, resources, before, after):
        """Whether a victim is guaranteed, without the others, a resource that the claimant is not."""
        shared, wanted, used = self.path(claimant.quota), self.use([*before, claimant]), self.use(before)

        def is_within(use, names, resource):
            return any(use[name, resource] <= self.effective_min(name, resource) for name in names)

        return any(
            is_within(self.use([*after, victim]), apart, each)
            and not is_within(used, apart, each)
            and not is_within(wanted, set(shared) - set(self.path(victim.quota)), each)
            for victim in before - after
            for apart in [set(self.path(victim.quota)) - set(shared)]
            for each in resources & victim.requests.keys()
        )

    def is_protected(self, victim, resource, staying):
        left = self.specs[victim.quota].min.amounts.get(resource, 0)
        for pod in sorted(staying, key=lambda pod: pod.created):
            amount = pod.requests.amounts.get(resource, 0)
            if pod.quota == victim.quota and pod.non_preemptible and amount <= left:
                left -= amount
                if pod.uid == victim.uid:
                    return True
        return False

    def staying(self):
        return [pod for pod in self.pods.values() if pod.node_name and pod.terminates_at is None]

    def plan(self, *arguments):
        plans, staying = super().plan(*arguments), self.staying()
        nominees = [each for each in self.state.reservations.ranked if each.kind is not Kind.HEAD]
        arriving = [replace(each.workload.pod, node_name=each.node or "pool") for each in nominees]
        for plan in plans:
            victims, claimant, place = (
                [victim.pod for victim in plan.victims],
                plan.claimant,
                plan.node or "pool",
            )
            lack = self.lack(claimant, place, staying + arriving, bool(arriving)) if claimant else set()
            # The free room on a node that drains for a head may not be the claimant's.
            is_drained = place in self.state.reservations.draining
            before = staying + arriving
            for victim in victims:
                if claimant and victim.quota == claimant.quota:
                    assert victim.priority < claimant.priority and claimant.may_preempt
                    assert victim.evictable and not victim.non_preemptible
                    assert any(where == claimant.quota for where, _ in lack), "preempted with quota to spare"
                elif claimant:
                    more = (
                        [set(), set(claimant.requests), *({each} for each in claimant.requests)]
                        if is_drained
                        else [set()]
                    )
                    assert any(
                        self.is_borrowed(
                            victim, claimant, lack | {(place, name) for name in each}, staying, before
                        )
                        for each in more
                    ), "it was within its share"
                staying.remove(victim)
            if claimant:
                assert not self.lack(claimant, place, staying + arriving), "the plan is not enough"
                for victim in () if is_drained else victims:
                    others = [*staying, *arriving, victim]
                    assert self.lack(claimant, place, others, bool(arriving)), "a victim could be spared"
                arriving.append(replace(claimant, node_name=place))
        return plans

    def could_reclaim(self, pod, place):
        """Whether evictions that the rules allow, in any order, would let the pod run there."""
        everyone = frozenset(self.staying())
        # A pod on a cordoned node takes its capacity along, and may take the claimant's share with that.
        in_service = {each for each in everyone if not self.nodes or self.nodes[each.node_name].in_service}
        lack = self.lack(pod, place, everyone)
        resources, seen, todo = {resource for _, resource in lack}, set(), [everyone]
        while todo and not any(where == pod.quota for where, _ in lack):
            staying = todo.pop()
            if not self.lack(pod, place, staying):
                return True
            fewer = {
                staying - {each}
                for each in staying & in_service
                if self.is_borrowed(each, pod, lack, staying, everyone)
                and not self.would_be_claimed_back(pod, resources, everyone, staying - {each})
            }
            todo += fewer - seen
            seen |= fewer
        return False

    def is_behind_a_head(self, pod):
        """What is kept for a head is not this pod's to claim."""
        own = self.state.reservations.heads.get(pod.quota)
        is_held_back = own and own.holds_back(Workload.of(self.state.pods.infos[pod.uid]))
        return is_held_back or self.manager.pre_filter(pod).reason is Reason.QUEUED

    def judge_rest(self):
        for plan in self.plans:
            assert not (plan.victims and plan.claimant) or plan.claimant.uid in self.has_run, (
                "evicted in vain"
            )
        for pod in self.waiting():
            kept = [each for each in self.staying() if each.non_preemptible]
            used, promised = (
                self.use([*kept, pod]),
                self.specs[pod.quota].min.amounts if pod.quota in self.specs else None,
            )
            if promised is None or self.budgets or not self.state.is_waiting(self.state.pods.infos[pod.uid]):
                continue
            if self.options.queue and self.is_behind_a_head(pod):
                continue
            if pod.non_preemptible and any(
                used[pod.quota, r] > promised[r] for r in pod.requests if r in promised
            ):
                continue
            assert not any(self.could_reclaim(pod, place) for place in self.places(pod)), "left blocked"


def random_world(rng, **options):
    resources = rng.choice([["gpu"], ["gpu", "cpu"]])
    nodes = [
        node(f"n{n}", {"zone": rng.choice("xy")}, **{each: rng.choice([2, 4, 4, 8]) for each in resources})
        for n in range(rng.randint(1, 4))
    ]
    total = {each: sum(n.allocatable[each].value for n in nodes) for each in resources}
    specs, leaves = [], []

    def grow(parent, mins, depth):
        for number in range(rng.randint(1 + (not depth), 3)):
            name, is_parent = f"{parent or 'g'}{number}", depth < 2 and rng.random() < 0.4 - 0.2 * depth
            own = {
                each: rng.randint(0, left)
                for each, left in mins.items()
                if each == "gpu" or rng.random() < 0.8
            }
            mins = {each: left - own.get(each, 0) for each, left in mins.items()}
            ceilings = {
                each: rng.choice([most, most, rng.randint(own.get(each, 0), most)])
                for each, most in total.items()
            }
            specs.append(
                QuotaSpec(
                    name,
                    parent=parent,
                    is_parent=is_parent,
                    min=ResourceList(own),
                    max=ResourceList(ceilings),
                    shared_weight=ResourceList(
                        {each: rng.choice([0, *[1, 1, 2, 3] * 4]) for each in resources}
                    ),
                    allow_lent_resource=rng.random() < 0.9,
                )
            )
            if is_parent:
                grow(name, own, depth + 1)
            else:
                leaves.append(name)

    grow("", total, 0)
    world = JudgedWorld(
        *specs,
        **({"nodes": nodes} if rng.random() < 0.6 else {"capacity": total}),
        after=rng.choice([0, 0, 30]),
        seed=rng.random(),
        backfill=rng.random() < 0.5,
        check_parent=rng.random() < 0.85,
        scale_min=rng.random() < 0.85,
        **options,
    )
    world.recreates = rng.random() < 0.85
    world.budgets = {name: rng.randint(0, 2) for name in leaves if rng.random() < 0.03}
    return world, leaves, resources


def simulate(seed, **options):
    """Waves of pods, each from a few groups, so that the early ones borrow what the later ones want back."""
    rng = random.Random(seed)
    world, leaves, resources = random_world(rng, **options)
    for _ in range(4):
        for name in [*rng.sample(leaves, rng.randint(1, 2)), *[DEFAULT] * (rng.random() < 0.1)]:
            for _ in range(rng.randint(1, 2 if name == DEFAULT else 4)):
                zone = Placement(node_selector=Labels(zone=rng.choice("xy")))
                world.add(
                    name,
                    **{
                        each: rng.choice([1, 1, 2, 3, 4])
                        for each in rng.sample(resources, rng.randint(1, len(resources)))
                    },
                    priority=rng.choice([0, 0, 0, 1, 2]),
                    non_preemptible=rng.random() < 0.1,
                    may_preempt=rng.random() < 0.9,
                    evictable=rng.random() < 0.95,
                    grace_period=rng.choice([0, 5, 30, 200]),
                    placement=zone if world.nodes and rng.random() < 0.15 else None,
                )
        world.settle()
        world.judge_rest()
        if rng.random() < 0.3 and world.staying():
            world.delete(rng.choice(world.staying()))
        if rng.random() < 0.05 and len(world.nodes) > 1:
            cordoned = replace(rng.choice(list(world.nodes.values())), in_service=False)
            world.nodes[cordoned.name] = cordoned
            world.state.put_node(cordoned.name, cordoned)
    return len(world.evicted)


@pytest.mark.parametrize("options", [{}, {"queue": True}, {"queue": True, "reserve_after": 0}], ids=str)
@pytest.mark.parametrize("first", range(0, TREES, BATCH))
def test_reclaim_comes_to_rest_and_evicts_only_what_it_must(first, options):
    evictions = 0
    for seed in range(first, first + BATCH):
        try:
            evictions += simulate(seed, **options)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert evictions > BATCH / 2
