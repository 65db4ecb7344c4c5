"""A cluster around the engine: a scheduler, controllers that recreate pods, and reclaim, on a made-up clock."""

import itertools
import math
import random
from collections import Counter

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine
from quota.elastic.model.node import NodeInfo
from quota.steps import finish
from tests.support.inside import plans_of, reclaimer_of, state_of


def group(name, min_=0, max_=100, resource="gpu", **more):
    return QuotaSpec(name, min=ResourceList({resource: min_}), max=ResourceList({resource: max_}), **more)


def node(name, labels=None, taints=(), ready=True, in_service=True, **allocatable):
    return NodeInfo(name, ResourceList(allocatable), labels or {}, taints, ready, in_service)


def accepts(node, pod):
    """Whether the pod could run on the node if that were empty. Written out again, for selectors and plain taints."""
    placement = pod.placement
    selector, tolerated = (placement.node_selector, placement.tolerations) if placement else ({}, ())
    return (
        node.ready
        and node.in_service
        and all(
            amount <= node.allocatable.amounts.get(name, 0) for name, amount in pod.requests.amounts.items()
        )
        and all(node.labels.get(key) == value for key, value in selector.items())
        and all(any(each.key == taint.key for each in tolerated) for taint in node.taints)
    )


class World:
    """With `nodes` it is a cluster; with `capacity`, one pool."""

    def __init__(self, *specs, capacity=None, nodes=(), after=0.0, seed=0, flavors=(), **options):
        self.specs, self.capacity, self.after = {spec.name: spec for spec in specs}, capacity, after
        self.nodes, self.flavors = {each.name: each for each in nodes}, flavors
        self.options = Options(in_cluster=bool(nodes), **options)
        self.rng, self.now, self._serial = random.Random(seed), 0.0, itertools.count()
        self.pods, self.plans, self.has_run = {}, [], set()
        self.recreates = True
        self.unplaceable = set()
        """UIDs that some other plugin of the scheduler refuses."""
        self.budgets = {}
        """By group: how many of its pods may be down at once."""
        self.restart()

    def restart(self):
        self.manager = Engine(self.options, self.after, self.now)
        self.state = state_of(self.manager)
        self.reclaimer = reclaimer_of(self.manager)
        self.manager.set_flavors(self.flavors)
        if self.capacity:
            self.manager.set_capacity(ResourceList(self.capacity))
        for name, each in self.nodes.items():
            self.state.put_node(name, each)
        for spec in self.specs.values():
            self.state.put_quota(spec)
        for pod in self.pods.values():
            self.manager.apply_pod(pod)

    def add(self, quota, count=1, *, on="", gpu=0, cpu=0, **more):
        """Submit pods, each younger than the last; with `on`, they run there already."""
        requests = ResourceList(gpu=gpu, cpu=cpu).without_zeros()
        pods = [QuotaPod("", quota=quota, requests=requests, node_name=on, **more)] * count
        return [self.create(pod) for pod in pods]

    def create(self, template):
        serial = next(self._serial)
        return self.put(replace(template, uid=f"{template.quota}-{serial}", created=serial))

    def put(self, pod):
        self.pods[pod.uid] = pod
        self.manager.apply_pod(pod)
        return pod

    def delete(self, pod):
        del self.pods[pod.uid]
        self.manager.delete_pod(pod.uid)

    def terminate(self, pod):
        self.put(replace(pod, terminates_at=self.now + pod.grace_period))

    def waiting(self):
        return [pod for pod in self.pods.values() if not pod.node_name]

    def running(self, quota):
        return [p for p in self.pods.values() if p.quota == quota and p.node_name and p.terminates_at is None]

    @property
    def evicted(self):
        return [victim.pod.uid for plan in self.plans for victim in plan.victims]

    def size(self, place):
        return (self.nodes[place].allocatable if self.nodes else ResourceList(self.capacity)).amounts

    def places(self, pod):
        return [name for name, each in self.nodes.items() if accepts(each, pod)] if self.nodes else ["pool"]

    def has_room(self, place, pod):
        taken = Counter(pod.requests.amounts)
        for other in self.pods.values():
            if other.node_name == place:
                taken.update(other.requests.amounts)
        size = self.size(place)
        return all(taken[resource] <= size.get(resource, 0) for resource in pod.requests)

    def schedule(self, chance=1.0):
        """Try the waiting pods in any order, as kube-scheduler does: quota is asked only if there is room."""
        waiting, bound = self.waiting(), 0
        self.rng.shuffle(waiting)
        for pod in waiting:
            if self.rng.random() >= chance or pod.uid in self.unplaceable:
                continue
            places = [each for each in self.places(pod) if self.has_room(each, pod)]
            if not places or not self.manager.reserve_among(pod, self.now, places).fits:
                continue
            kept = self.manager.kept_nodes(pod)
            if places := [each for each in places if each not in kept]:
                self.put(replace(pod, node_name=self.rng.choice(places)))
                self.has_run.add(pod.uid)
                bound += 1
            else:
                self.manager.unreserve(pod.uid)
        return bound

    def budgets_of(self, pod):
        if pod.quota not in self.budgets:
            return {}
        down = sum(p.quota == pod.quota and p.terminates_at is not None for p in self.pods.values())
        return {pod.quota: self.budgets[pod.quota] - down}

    def plan(self, allowance=math.inf):
        return plans_of(self.manager, self.now, self.budgets_of, allowance)

    def carry_out(self, plan):
        self.reclaimer.commit(plan)
        self.plans.append(plan)
        for victim in plan.victims:
            self.terminate(victim.pod)
            if self.recreates:
                self.create(replace(victim.pod, node_name=""))

    def expire(self, now):
        return finish(self.manager.advance(now)).expired_nominees

    def reclaim(self):
        self.expire(self.now)
        plans = self.plan()
        for plan in plans:
            self.carry_out(plan)
        return plans

    def advance(self, to):
        self.now = to
        self.manager.set_time(to)
        for pod in list(self.pods.values()):
            if pod.terminates_at is not None and pod.terminates_at <= to:
                self.delete(pod)

    def settle(self, until=math.inf):
        """Run until nothing more can happen."""
        for _ in range(300):
            self.schedule(self.rng.choice([0, 0.5, 1]))
            planned = self.reclaim()
            ends = [pod.terminates_at for pod in self.pods.values() if pod.terminates_at is not None]
            if ends and min(ends) <= min(until, self.now + 10) and self.rng.random() < 0.3:
                self.advance(min(*ends, self.now + 10))
            elif not (planned or self.schedule() or self.reclaim()):
                due = min([*ends, self.reclaimer.next_deadline()])
                if due == math.inf or due > until:
                    return
                self.advance(due)
        raise AssertionError(f"it never came to rest: {self.evicted}")
