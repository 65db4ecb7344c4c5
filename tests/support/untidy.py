"""Seeded clusters in mid-flight: unequal nodes, taints and selectors, with holds, turns, heads and nominees."""

import dataclasses
import random

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, Flavor, QuotaPod
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from quota.objects.node import Taint
from quota.objects.pod import Toleration
from quota.steps import finish
from tests.support.generated_states import generated_specs
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import World, node

GROUPS = ["p1", "p21", "p22", "a", "a", "b", "b", DEFAULT]
_TAINT = Taint(key="reserved", effect="NoSchedule")
_PLACEMENTS = [
    *[None] * 5,
    Placement(node_selector=Labels(zone="x")),
    Placement(node_selector=Labels(zone="y"), tolerations=(Toleration(key="reserved", operator="Exists"),)),
    Placement(tolerations=(Toleration(key="reserved", operator="Exists"),)),
]


def random_node(rng, name):
    taints = (_TAINT,) * (rng.random() < 0.2)
    size = {"cpu": rng.choice([4, 8, 16]), "gpu": rng.choice([0, 2, 4, 8, 8])}
    return node(name, Labels(zone=rng.choice("xy")), taints, in_service=rng.random() < 0.93, **size)


def random_pod(rng, uid="", created=0.0):
    return QuotaPod(
        uid,
        name=uid,
        quota=rng.choice(GROUPS),
        requests=ResourceList(
            cpu=rng.choice([1, 1, 2, 5]), gpu=rng.choice([0, 1, 1, 1, 2, 4])
        ).without_zeros(),
        priority=rng.choice([0, 0, 0, 10]),
        non_preemptible=rng.random() < 0.08,
        ends_by_itself=rng.random() < 0.7,
        placement=rng.choice(_PLACEMENTS),
        created=created,
    )


class QueueWorld(World):
    """The order is enforced. Its pods' ages are on the world's clock, so that heads become overdue."""

    def __init__(self, *specs, **more):
        super().__init__(*specs, queue=True, **more)

    def create(self, template):
        uid = f"{template.quota}-{next(self._serial)}"
        return self.put(replace(template, uid=uid, name=uid, created=self.now))

    def bind(self, pod, place):
        self.put(replace(pod, node_name=place, nominated_node=""))

    def roomy(self, pod):
        return [place for place in self.places(pod) if self.has_room(place, pod)]

    def run_pass(self):
        """It must come to an end by itself."""
        finish(queue_of(self.manager).run())
        assert not queue_of(self.manager).circles, "the pass does not settle"

    def follow_turns(self):
        """Play a scheduler that is woken for each turn, and asks the filter. Returns who started."""
        started = []
        while ready := turns(self.manager):
            uid, place = next(iter(ready.items()))
            pod = self.pods[uid]
            assert self.manager.reserve(pod, self.now).fits
            assert place in self.roomy(pod) and place not in self.manager.kept_nodes(pod)
            self.bind(pod, place)
            started.append(uid)
        finish(queue_of(self.manager).run())
        return started


class UntidyWorld(QueueWorld):
    random_specs, random_node, random_pod = map(staticmethod, (generated_specs, random_node, random_pod))
    given_flavors = ()

    def __init__(self, seed):
        rng = random.Random(seed)
        super().__init__(
            *self.random_specs(rng),
            nodes=[self.random_node(rng, f"n{number}") for number in range(rng.randint(1, 5))],
            seed=seed,
            flavors=self.given_flavors,
            backfill=rng.random() < 0.5,
            check_parent=rng.random() < 0.85,
            guarantee_usage=rng.random() < 0.1,
            reserve_after=rng.choice([0, 5, 5, 600]),
            hold_time=rng.choice([30, 1000]),
            default_max=ResourceList(cpu=4),
        )

    def step(self):
        """One thing happens. The pass may be anywhere, or not have begun."""
        rng, engine, roll = self.rng, self.manager, self.rng.random()
        running = [pod for pod in self.pods.values() if pod.node_name]
        waiting = rng.choice(self.waiting() or [None])
        if roll < 0.3:
            for pod in [self.random_pod(rng)] * rng.choice([1, 1, 3]):
                self.create(pod)
        elif roll < 0.42:
            self.schedule(rng.choice([0.3, 1]))
        elif roll < 0.54 and running:
            self.delete(rng.choice(running))
        elif roll < 0.57 and running:
            self.terminate(rng.choice(running))
        elif roll < 0.65 and waiting:
            if self.roomy(waiting) and not engine.reserve(waiting, self.now).fits:
                engine.note_refusal(waiting.uid, parks=True)
        elif roll < 0.67 and waiting:
            engine.unreserve(waiting.uid)
        elif roll < 0.7 and waiting:
            self.delete(waiting)
        elif roll < 0.72 and waiting and self.roomy(waiting):
            self.bind(waiting, rng.choice(self.roomy(waiting)))
        elif roll < 0.74 and waiting and self.places(waiting):
            self.put(replace(waiting, nominated_node=rng.choice(self.places(waiting))))
        elif roll < 0.8:
            self.reclaim()
        elif roll < 0.88:
            self.advance(self.now + rng.choice([1, 3, 6, 40, 200]))
            engine.end_holds(self.now)
            self.expire(self.now)
        elif roll < 0.91:
            spec = rng.choice(self.random_specs(rng))
            self.specs[spec.name] = spec
            self.state.put_quota(spec)
        elif roll < 0.93:
            self.nodes[name] = self.random_node(rng, name := f"n{rng.randrange(5)}")
            engine.put_node(name, self.nodes[name])
        else:
            for _ in zip(range(rng.randrange(8)), queue_of(engine).run(), strict=False):
                pass


class FlavoredWorld(UntidyWorld):
    """GPUs come in two flavors, and some nodes have neither. Some pods select one, and groups name them at random."""

    given_flavors = Flavor("a", node_labels={"model": "a"}, order=1), Flavor("h", node_labels={"model": "h"})

    @staticmethod
    def random_node(rng, name):
        plain = random_node(rng, name)
        return replace(plain, labels=Labels({**plain.labels, "model": rng.choice("aaahhhc")}))

    @staticmethod
    def random_pod(rng, uid="", created=0.0):
        pod = random_pod(rng, uid, created)
        if model := rng.choice(["", "", "", "a", "h"]):
            placement = pod.placement or Placement()
            selector = Labels({**placement.node_selector, "model": model})
            pod = replace(pod, placement=replace(placement, node_selector=selector))
        return pod

    @staticmethod
    def random_specs(rng):
        specs, left = [], {}
        for spec in generated_specs(rng):
            mins, maxes, spare = {}, {}, spec.min.amounts["gpu"]
            above = left.get(spec.parent) or {"gpu@a": 12, "gpu@h": 12}
            for name in above:
                if amount := min(above[name], spare, rng.choice([0, 0, 2, 4, 12])):
                    mins[name], spare, above[name] = amount, spare - amount, above[name] - amount
                if not spec.is_parent and rng.random() < 0.3:
                    maxes[name] = amount + rng.choice([0, 1, 2, 4])
            left[spec.name] = {name: mins.get(name, 0) for name in above}
            more = {"min": spec.min + ResourceList(mins), "max": spec.max.max(ResourceList(maxes))}
            specs.append(dataclasses.replace(spec, **more))
        return specs


def untidy_world(seed, steps=60, kind=UntidyWorld):
    world = kind(seed)
    for _ in range(steps):
        world.step()
    world.run_pass()
    return world
