"""Elastic quota as the rules state it, recomputed from nothing on every question. It shares no code with the engine.

`NaiveModel(options, capacity=..., specs=..., pods=...).runtime("team")` predicts a group's share. Amounts are
millicores for cpu and whole units otherwise.
"""

import math
from collections import Counter
from dataclasses import dataclass

from quota.elastic import DEFAULT, ROOT, SYSTEM, Options, QuotaSpec
from tests.support.naive_sharing import Share, divide

TOTALS = (
    "used",
    "request",
    "child_request",
    "non_preemptible_used",
    "non_preemptible_request",
    "allocated",
    "guaranteed",
)
FIELDS = (*TOTALS, "min", "max", "auto_scale_min", "shared_weight", "runtime")
_NO_LIMIT = 10**30


@dataclass(frozen=True)
class Verdict:
    fits: bool
    exceeded: tuple = ()
    never: bool = False
    barred: str = ""


class NaiveModel:
    """Edit the attributes freely: nothing is cached."""

    def __init__(self, options=None, *, capacity=None, specs=(), pods=(), nodes=()):
        self.options = options or Options()
        self.capacity = capacity
        """A ResourceList, or None to add up the nodes."""
        self.specs = {spec.name: spec for spec in specs}
        self.faulty = set()
        self.nodes = {node.name: node for node in nodes}
        self.pods = {pod.uid: pod for pod in pods}
        self.held = {}
        """Pods as they were reserved, by UID."""

    def runtime(self, name):
        return self.summaries()[name]["runtime"]

    def summaries(self):
        """For each group and the root, each field of `FIELDS` without its zeros."""
        shares, summaries = self.shares(), {}
        for name in (ROOT, DEFAULT, SYSTEM, *self.specs):
            summaries[name] = {
                key: {
                    resource: amount
                    for resource, share in shares.get(name, {}).items()
                    if 0 < (amount := getattr(share, key)) < _NO_LIMIT // 2
                }
                for key in FIELDS
            }
        return summaries

    def verdict(self, pod):
        """What PreFilter says: the pod is judged as if it had been added, and were demand."""
        current = (self.pods | self.held).get(pod.uid)
        if current and current.node_name:
            return Verdict(True)
        name, barred = self.group_of(pod)
        if barred:
            return Verdict(False, never=True, barred=barred)
        if pod.uid in self.held and _charge(current) == _charge(pod):
            held_in = [each for r, each in self.shares().get(name, {}).items() if pod.requests.amounts.get(r)]
            if all(level.used <= level.max for share in held_in for level in share.path()):
                return Verdict(True)
        shares = self.shares(asking=pod).get(name, {})
        asked = {each: amount for each, amount in pod.requests.amounts.items() if amount and each in shares}
        promised = self.specs[name].min if pod.non_preemptible and name in self.specs else {}
        over = {}
        for resource, amount in asked.items():
            own = shares[resource]
            for level in own.path() if self.options.check_parent else [own]:
                below = own.path()[: own.path().index(level)] if self.options.in_cluster else ()
                is_kept = any(each.used + amount <= each.kept for each in below)
                if level.used + amount > (level.max if is_kept else level.runtime):
                    over.setdefault(level.name, []).append(resource)
            if resource in promised and own.non_preemptible_used + amount > own.min:
                over.setdefault(None, []).append(resource)
        if not over:
            taken = self._on_unlent(name, shares, asked)
            return Verdict(False, taken, False) if taken else Verdict(True)
        rules = [name, None, *(spec.name for spec in self.chain(name) or ())]
        cannot_backfill = pod.non_preemptible or not self.options.backfill
        never = any(
            amount > level.max
            or (amount > level.min and level.name == name and resource in promised)
            or (amount > level.min and name in self.specs and not level.shared_weight and cannot_backfill)
            for resource, amount in asked.items()
            for level in shares[resource].path()
        )
        return Verdict(False, tuple(sorted(next(over[rule] for rule in rules if rule in over))), never)

    def _on_unlent(self, name, shares, asked):
        """The resources of which the pod would take what is not lent, at the lowest limit where there are any."""
        options, found = self.options, {}
        if not options.in_cluster or options.guarantee_usage or not self.chain(name):
            return ()
        for resource, amount in asked.items():
            path = shares[resource].path()
            root, more = path[-1].parent, dict.fromkeys(path, amount)
            if options.scale_min or all(it.effective_min == it.min for it in root.descendants() if it.unlent):
                for level in (*(path if options.check_parent else path[:1]), root):
                    was, idle = level.idle_below({}), level.idle_below(more)
                    if idle and was - idle < amount and level.used + idle + amount > level.max:
                        found.setdefault(level.name, []).append(resource)
        names = (*(spec.name for spec in self.chain(name)), ROOT)
        return next((tuple(sorted(found[each])) for each in names if each in found), ())

    def chain(self, name):
        """The group's spec and its ancestors', nearest first; None if it cannot be placed."""
        chain = []
        while name != ROOT:
            if name not in self.specs or name in self.faulty or any(spec.name == name for spec in chain):
                return None
            chain.append(self.specs[name])
            name = chain[-1].parent
        return chain

    def tree_of(self, name):
        return (self.chain(name) or [self.specs.get(name) or QuotaSpec(name)])[-1].tree

    def home_of(self, namespace):
        claims = [
            (not spec.name == spec.namespace == namespace, spec.name in self.faulty, spec.created, spec.name)
            for spec in self.specs.values()
            if spec.name == spec.namespace == namespace or namespace in spec.namespaces
        ]
        return min(claims)[-1] if claims else DEFAULT

    def group_of(self, pod):
        """Where the pod counts, and why it may not start there, if it may not."""
        options, home = self.options, self.home_of(pod.namespace)
        name, privileged = pod.quota or home, pod.namespace in (options.system_namespaces or ())
        if name not in (*self.specs, DEFAULT, SYSTEM):
            strict = options.in_cluster or options.require_group or options.restrict_namespaces
            return home if options.restrict_namespaces else DEFAULT, "unknown_group" if strict else ""
        if name == home or (name == SYSTEM and privileged):
            allowed = True
        elif options.restrict_namespaces:
            allowed = any(spec.name == home for spec in self.chain(name) or ())
        else:
            allowed = name in self.specs or options.system_namespaces is None
        if not allowed:
            return home, "forbidden_group"
        if name == DEFAULT and options.require_group and not privileged:
            return name, "no_group"
        return name, "invalid_group" if name in self.specs and not self.chain(name) else ""

    def capacities(self):
        """By tree."""
        total = Counter(self.capacity.amounts if self.capacity is not None else {})
        bound = [pod for pod in self.pods.values() if pod.node_name]
        for name in {*self.nodes, *(pod.node_name for pod in bound)} if self.capacity is None else ():
            node = self.nodes.get(name)
            used = sum((Counter(pod.requests.amounts) for pod in bound if pod.node_name == name), Counter())
            total += used | Counter(node.allocatable.amounts if node and node.in_service else {})
        if self._is_unlisted("gpu"):
            placed = [
                spec for spec in self.specs.values() if self.chain(spec.name) and not self.tree_of(spec.name)
            ]
            total["gpu"] = _NO_LIMIT * any("gpu" in (*spec.max, *spec.no_ceiling) for spec in placed)
        trees = {"": total}
        for spec in sorted(self.specs.values(), key=lambda spec: (spec.created, spec.name)):
            is_top = spec.tree_capacity is not None and spec.parent == ROOT and spec.name not in self.faulty
            if is_top and spec.tree not in trees:
                trees[spec.tree] = Counter(spec.tree_capacity.amounts)
                total.subtract({} if spec.tree_is_extra else spec.tree_capacity.amounts)
        return {tree: +amounts for tree, amounts in trees.items()}

    def shares(self, asking=None):
        """By group, then by each resource that counts there. The roots of named trees are under (ROOT, tree)."""
        pods = self.pods | self.held | ({asking.uid: asking} if asking else {})
        capacities, shares = self.capacities(), {}
        resources = {name for pod in pods.values() for name in pod.requests}.union(
            self.options.default_max,
            *capacities.values(),
            *((*spec.max, *spec.no_ceiling) for spec in self.specs.values()),
        )
        trees = {"", *(spec.tree for spec in self.specs.values())}
        for resource in resources:
            for tree in trees:
                root = Share(ROOT, max=capacities.get(tree, {}).get(resource, 0))
                shares.setdefault((ROOT, tree) if tree else ROOT, {})[resource] = root
            for name in sorted((DEFAULT, SYSTEM, *self.specs), key=lambda name: len(self.chain(name) or ())):
                self._place(name, resource, shares)
        for pod in pods.values():
            name, barred = self.group_of(pod)
            assigned = pod is not asking and bool(pod.node_name or pod.uid in self.held)
            counted = [
                (share, pod.requests.amounts.get(each, 0)) for each, share in shares.get(name, {}).items()
            ]
            if assigned or pod is asking or (not barred and self._is_demand(pod, counted)):
                for share, amount in counted:
                    share.child_request += amount
                    share.used += amount * assigned
                    share.non_preemptible_request += amount * pod.non_preemptible
                    share.non_preemptible_used += amount * pod.non_preemptible * assigned
        for tree in trees:
            for root in shares.get((ROOT, tree) if tree else ROOT, {}).values():
                self._sum_up(root)
                root.runtime = max(0, root.max - sum(c.used for c in root.children if not self.chain(c.name)))
                self._share_down(root)
        return shares

    def _place(self, name, resource, shares):
        chain, tree = self.chain(name), self.tree_of(name)
        share, parent = Share(name), shares[(ROOT, tree) if tree else ROOT][resource]
        if chain:
            spec = chain[0]
            source = next((each for each in chain if resource in (*each.max, *each.no_ceiling)), None)
            if source is None:
                return
            share.max = max(0, source.max.amounts.get(resource, math.inf))
            share.min = max(0, min(spec.min.amounts.get(resource, 0), share.max))
            share.shared_weight = share.min if share.max == math.inf else share.max
            if not spec.shared_weight.is_zero() and resource in (*spec.shared_weight, *spec.max):
                share.shared_weight = max(0, spec.shared_weight.amounts.get(resource, 0))
            share.lends = spec.allow_lent_resource and not self.options.guarantee_usage
            share.lending_limit = max(0, spec.lending_limit.amounts.get(resource, math.inf))
            if chain[1:]:
                parent = shares.get(spec.parent, {}).get(resource, parent)
        elif name == DEFAULT:
            share.max = share.runtime = self.options.default_max.amounts.get(resource, math.inf)
        else:
            share.runtime = math.inf
        share.parent = parent
        parent.children.append(share)
        shares.setdefault(name, {})[resource] = share

    def _is_unlisted(self, resource):
        nodes = self.nodes.values()
        return bool(nodes) and resource == "gpu" and not any(resource in node.allocatable for node in nodes)

    def _is_demand(self, pod, counted):
        if not pod.schedulable or pod.terminates_at is not None:
            return False
        return not self.options.in_cluster or (
            all(amount <= level.max for share, amount in counted for level in share.path())
            and any(
                node.in_service
                and all(
                    n <= node.allocatable.amounts.get(r, 0) or self._is_unlisted(r)
                    for r, n in pod.requests.amounts.items()
                )
                for node in self.nodes.values()
            )
        )

    def _sum_up(self, share):
        own_use = share.used
        for child in share.children:
            self._sum_up(child)
            share.child_request += child.capped_request
            share.used += child.used
            share.non_preemptible_request += child.non_preemptible_request
            share.non_preemptible_used += child.non_preemptible_used
        share.request = max(share.child_request, share.unlent)
        if self.options.guarantee_usage:
            share.allocated = own_use + sum(child.guaranteed for child in share.children)
            share.guaranteed = max(share.allocated, share.min) if self.chain(share.name) else 0

    def _share_down(self, share):
        children = [child for child in share.children if self.chain(child.name)]
        divide(share.runtime, children, self.options.scale_min, keeps_mins=self.options.in_cluster)
        for child in children:
            self._share_down(child)


def _charge(pod):
    return pod.quota, pod.namespace, pod.requests, pod.non_preemptible
