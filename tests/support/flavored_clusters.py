"""Untidy clusters with flavors, and the invariants as they are then. It shares no code with the engine."""

import math
import random
from collections import Counter
from dataclasses import replace
from functools import cached_property

from tests.support.cluster_facts import Facts
from tests.support.invariants import Checker
from tests.support.naive_queue import is_behind_a_head, unreserved_nodes
from tests.support.naive_reclaim import evictions_allowed
from tests.support.untidy_clusters import CPU, GPU, untidy_cluster

FLAVORS = ("a", "b")
"""Values of the label `model`. A node of another model has no flavor."""


def flavored_cluster(seed, gangs=False, lending_limits=True):
    cluster, rng = untidy_cluster(seed, gangs, lending_limits), random.Random(-seed)
    cluster.flavors = FLAVORS
    for node in cluster.nodes:
        node.labels["model"] = "c" if rng.random() < 0.1 else node.labels["model"]
    sizes = {f: sum(node.size[GPU] for node in cluster.nodes if node.labels["model"] == f) for f in FLAVORS}
    left = {"": {f"{GPU}@{flavor}": size for flavor, size in sizes.items()}}
    for name, group in cluster.groups.items():
        mins, maxes, spare = {}, {}, group.min.get(GPU, 0)
        for each, most in left[group.parent].items() if GPU in group.max else ():
            if amount := min(most, spare, rng.choice([0, 2, 4, 8, 99])):
                mins[each], spare = amount, spare - amount
                left[group.parent][each] -= amount
            if not group.is_parent and rng.random() < 0.25:
                maxes[each] = min(group.max[GPU], amount + rng.choice([0, 1, 2, 4]))
        left[name] = {each: mins.get(each, 0) for each in left[""]}
        cluster.groups[name] = replace(group, min=group.min | mins, max=group.max | maxes)
    return cluster


class FlavoredFacts(Facts):
    def name_on(self, node):
        """Of the GPUs of this node; None if it has no flavor."""
        model = self.nodes[node].labels["model"]
        return f"{GPU}@{model}" if model in FLAVORS else None

    def use(self, pods):
        is_new = (pods := frozenset(pods)) not in self._uses
        used = super().use(pods)
        for pod in pods if is_new else ():
            if pod.node and (each := self.name_on(pod.node)):
                used.update({(name, each): pod.of.requests.get(GPU, 0) for name in self.path(pod.of.group)})
        return used

    def passes_a_flavored_max(self, workload, node, pods):
        used, each, amount = self.use(pods), self.name_on(node), workload.requests.get(GPU, 0)
        maxes = {name: self.groups[name].max.get(each, math.inf) for name in self.path(workload.group)}
        return bool(amount) and any(used[name, each] + amount > most for name, most in maxes.items())

    def on_unlent_flavor(self, workload, node, pods):
        """Whether one more pod on the node would take GPUs of its flavor that are not lent."""
        each, amount, before = self.name_on(node), workload.requests[GPU], self.use(pods)
        after = before + Counter({(name, each): amount for name in self.path(workload.group)})
        was, idle = (self.idle_below("", each, used) if each else 0 for used in (before, after))
        taken = sum(after[it.name, each] for it in self.groups.values() if not it.parent)
        return idle and was - idle < amount and taken + idle > self.pool[each]

    def accepting(self, workload):
        one = workload.member or workload
        whole = one.times(one.gang_size or 1) if workload.member else one
        return [
            node for node in super().accepting(workload) if not self.passes_a_flavored_max(whole, node, ())
        ]

    def domains(self, workload, nodes):
        """A gang's members are alike, and so get one flavor."""
        one = workload.member or workload
        if not (one.gang_size and GPU in one.requests):
            return super().domains(workload, nodes)
        names = {self.name_on(each) for each in [pod.node for pod in self.running(one)] or nodes}
        return [
            [node for node in domain if self.name_on(node) == name]
            for domain in super().domains(workload, nodes)
            for name in names
        ]

    @cached_property
    def pool(self):
        pool, used = Facts.pool.func(self), self.use(self.bound)
        for node in self.nodes.values():
            offered = 0 if node.state in ("dead", "cordoned") else node.allocatable[GPU]
            pool[self.name_on(node.name)] += max(offered, used[node.name, GPU])
        for pod in self.bound:
            pool[self.name_on(pod.node)] -= 0 if pod.of.group else pod.of.requests.get(GPU, 0)
        return pool

    def side(self, of, other):
        return [name for name in self.path(of.group) if name not in self.path(other.group)]

    def covers(self, names, resource, amount, used):
        return resource and any(used[name, resource] + amount <= self.min(name, resource) for name in names)

    def borrows_gpus(self, victim, claimant, pods, kept=()):
        """It is above its flavored min; and above its plain one too, unless the claimant has a flavored min."""
        each, theirs = self.name_on(victim.node), self.side(victim.of, claimant)
        outranks = self.covers(
            self.side(claimant, victim.of), each, claimant.requests.get(GPU, 0), self.use(pods)
        )
        used = self.use_with_unlent(pods, kept)
        return not self.covers(theirs, each, 0, used) and (outranks or not self.covers(theirs, GPU, 0, used))


class FlavoredChecker(Checker):
    """Order, and share claims, are left to the checker of clusters without flavors."""

    facts_class = FlavoredFacts

    def bound(self, pod, pods, node):
        super().bound(pod, pods, node)
        facts = FlavoredFacts(self.cluster, pods)
        passes = facts.passes_a_flavored_max(pod.of, node, facts.bound)
        self._require("Ceiling of flavors", not passes, f"{pod} passes a max on {node}")

    def _judge_lending(self, facts, pod, node):
        """A flavored min goes before a plain one that is not lent."""
        gpus = pod.of.requests.get(GPU, 0)
        if not (
            gpus
            and facts.covers(
                [pod.of.group] if pod.of.group else [], facts.name_on(node), gpus, facts.use(facts.bound)
            )
        ):
            super()._judge_lending(facts, pod, node)

    def _is_safe_to_take(self, facts, victim, claimant):
        of = victim.of
        if GPU not in facts.counted(of):
            return super()._is_safe_to_take(facts, victim, claimant)
        wanted = facts.unit(claimant).of
        kept = self._kept_from(facts, wanted)
        kept |= {facts.name_on(victim.node)} - {None} if GPU in kept else set()
        used = facts.use_with_unlent(facts.staying, kept)
        borrows_cpu = CPU not in facts.counted(of) or not facts.covers(
            facts.side(of, claimant.of), CPU, 0, used
        )
        return borrows_cpu or facts.borrows_gpus(victim, claimant.of, facts.staying, kept)

    def _judge_waiting(self, facts):
        for of in {pod.of for pod in facts.staying if pod.of.gang_size and GPU in pod.of.requests}:
            nodes = [facts.nodes[pod.node] for pod in facts.running(of)]
            names = {facts.name_on(node.name) for node in nodes if node.state == "up"}
            self._require(
                "Whole in one flavor", len(names) <= 1 or of in self._damaged, f"{of} is on {names}"
            )
        firsts = {pod.of: pod for pod in reversed(facts.waiting)}
        for pod in map(facts.unit, (each for each in firsts.values() if each in facts.demand)):
            of = pod.of
            if (
                of.non_preemptible
                or facts.over(of, facts.bound, facts.max)
                or _may_be_behind_a_head(facts, pod)
            ):
                continue
            nodes = [
                node
                for node in (unreserved_nodes(facts, pod) if self.cluster.reserve_after == math.inf else ())
                if not facts.passes_a_flavored_max(of, node, facts.bound)
            ]
            if self.cluster.backfill and not any(
                group.unlent(each) for group in facts.groups.values() for each in (CPU, GPU)
            ):
                has_room = facts.can_place(of, nodes, facts.bound)
                self._require("No waste of flavors", not has_room, f"{pod} waits, with room on {nodes}")
            if GPU in facts.counted(of) and not of.gang_size and self._laps[of] < 3:
                for node in nodes:
                    self._judge_guarantee(facts, pod, node)

    def _judge_guarantee(self, facts, pod, node):
        """Of a pod that lacks only GPUs, and that lone pods of other top-level groups are in the way of."""
        of, each, amount, staying = pod.of, facts.name_on(node), pod.of.requests[GPU], facts.bound
        path, used = facts.path(of.group), facts.use(facts.bound)
        is_flavored = all(facts.covers([name], each, amount, used) for name in path)
        is_claimed = any(group.min.get(each) for name, group in facts.groups.items())
        if not (
            is_flavored or (all(facts.covers([name], GPU, amount, used) for name in path) and not is_claimed)
        ):
            return
        if CPU in facts.counted(of) and any(
            used[n, CPU] + of.requests[CPU] > facts.runtime(n, CPU) for n in path
        ):
            return
        if facts.node_lack(of, node, staying) - {GPU} or facts.clashing(of, node, staying):
            return
        if facts.on_unlent(of, staying) or facts.on_unlent_flavor(of, node, staying):
            return
        if facts.over(of, staying, facts.runtime) and not is_flavored:
            return
        for victim in sorted(staying, key=lambda it: (it.of.requests.get(GPU, 0), it.uid)):
            its = victim.of
            is_lone = its.kind != "Driver" and not (its.gang_size or its.non_preemptible)
            is_rival = its.group and facts.path(its.group)[-1] != path[-1] and GPU in its.requests
            working = [it for it in staying if facts.nodes[it.node].is_ready]
            if victim.node == node and is_lone and is_rival and facts.nodes[node].state == "up":
                rest = [it for it in working if it.of is not its or it.node != node or it is victim]
                rest = [it for it in rest if it in staying]
                if evictions_allowed(facts, its, staying) > 0 and facts.borrows_gpus(victim, of, rest):
                    staying = staying - {victim}
        name = "Guarantee of flavors" if is_flavored else "Guarantee on flavors"
        self._require(name, not facts.has_room(of, node, staying), f"{pod} waits, but could run on {node}")


def _may_be_behind_a_head(facts, pod):
    """With a flavored min, a pod can be a head although it is larger than its plain runtime."""
    ahead = Counter(
        other.of.group
        for other in facts.demand
        if other.of.priority > pod.of.priority and other.of is not pod.of
    )
    return is_behind_a_head(facts, pod) or ahead[pod.of.group] > 0
