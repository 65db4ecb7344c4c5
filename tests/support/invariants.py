"""The invariants, checked by brute force on what a cluster's pods did. It shares no code with the engine."""

import math
from collections import Counter

from tests.support.cluster_facts import Facts
from tests.support.naive_queue import is_behind_a_head, tier_of, unreserved_nodes
from tests.support.naive_reclaim import evictions_allowed, guaranteed_resources, placements_of, victims_for


class BreachError(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


class Checker:
    """Tell it of each binding and eviction with the pods as they were just before, and of each time of rest."""

    facts_class = Facts

    def __init__(self, cluster, is_real=False):
        """A real API server holds evictions to their budgets itself, and shows bindings but not filter calls."""
        self.cluster, self._is_real = cluster, is_real
        self._waited = set()
        """The pods that waited at the last time of rest."""
        self.checked = Counter()
        """How often each invariant was really put to the test."""
        self._winners, self._laps = set(), Counter()
        """The pods that others were evicted for, and by workload how many of those were evicted in their turn."""
        self._started, self._claimants, self._has_evicted = {}, {}, False
        self._damaged = set()
        """The gangs that have lost a member with its node."""

    def lost(self, pod):
        self._damaged.add(pod.of)

    def taken_back(self, pod):
        self._has_evicted = True
        self._require("Whole", pod.of in self._damaged, f"{pod} was bound without the rest of its gang")

    def bound(self, pod, pods, node):
        facts = self.facts_class(self.cluster, pods)
        self._require(
            "Ceiling", not facts.over(pod.of, facts.bound, facts.max), f"{pod} passes a max on {node}"
        )
        self._judge_lending(facts, pod, node)
        self._started[pod.uid] = facts
        self._claimants.pop(pod.uid, None)

    def _judge_lending(self, facts, pod, node):
        """A pod leaves, in the pool and in each max above it, what other groups neither lend nor use.

        A gang is judged whole, when its first member binds. The default group may take what is left before its last.
        """
        has_begun = facts.needs(pod.of) and any(it.uid in self._started for it in facts.running(pod.of))
        if pod.of.group and not (self._is_real or has_begun):
            # What an owner's nominee is about to get from its victims is not kept for it a second time.
            taken = facts.on_unlent(facts.unit(pod).of, facts.staying)
            if any(facts.idle_below("", each, facts.use(facts.staying)) for each in facts.counted(pod.of)):
                self._require("Lending", not taken, f"{pod} on {node} takes what is not lent at {taken}")

    def evicted(self, victim, claimant, pods, by_reclaim=True, with_owner=False):
        facts, of = self.facts_class(self.cluster, pods), victim.of
        goes_with_its_gang = bool(facts.needs(of))
        self._has_evicted = True
        self._winners.add(claimant.uid)
        self._laps[of] += victim.uid in self._winners
        if by_reclaim:
            self._claimants[claimant.uid] = victim
        if by_reclaim and not self._is_real:
            self._require(
                "No harm", evictions_allowed(facts, of, facts.staying) > 0, f"{victim} went past its budget"
            )
        goes_along = goes_with_its_gang or (with_owner and not facts.counted(of))
        if of.group and of.group != claimant.of.group and not goes_along:
            self._require(
                "Safety",
                self._is_safe_to_take(facts, victim, claimant),
                f"{victim} was guaranteed, and went for {claimant}",
            )

    def _is_safe_to_take(self, facts, victim, claimant):
        of = victim.of
        wanted = facts.unit(claimant).of
        used = facts.use_with_unlent(facts.staying, self._kept_from(facts, wanted))
        side = [name for name in facts.path(of.group) if name not in facts.path(claimant.of.group)]
        borrows = any(
            all(used[name, each] > facts.min(name, each) for name in side)
            for each in (facts.counted(of) or facts.groups[of.group].max)
        )
        uncounted = set(of.requests) - set(facts.counted(of))
        is_claimed = any(
            facts.min(name, each) for each in uncounted for name in facts.path(claimant.of.group)
        )
        return borrows or is_claimed

    def _kept_from(self, facts, workload):
        """The resources of which it lacks what is not lent: now, or were the others that could run to start first.

        A keeper's pods would use up its idle min, so it is also judged as if just theirs went on waiting.
        """
        keepers = {it.name for it in facts.groups.values() if any(map(it.unlent, it.min))}
        of_lenders = [pod for pod in facts.demand if keepers.isdisjoint(facts.path(pod.of.group))]
        return {
            each
            for first in ((), of_lenders, facts.demand)
            for _, each in facts.on_unlent(workload, [*facts.bound, *first])
        }

    def at_rest(self, pods):
        """It changes nothing if it raises, so that it can be asked until a real cluster has settled."""
        facts, checked = self.facts_class(self.cluster, pods), self.checked.copy()
        try:
            self._judge(facts)
        except BreachError:
            self.checked = checked
            raise
        self._waited = {pod.uid for pod in facts.waiting}
        self._started, self._claimants, self._has_evicted = {}, {}, False

    def _judge(self, facts):
        for pod in facts.waiting:
            self._require(
                "No harm",
                pod.uid not in self._claimants,
                f"{self._claimants.get(pod.uid)} went for {pod} in vain",
            )
        for of in {pod.of for pod in facts.staying if pod.of.gang_size}:
            working = [pod for pod in facts.running(of) if facts.nodes[pod.node].is_ready]
            is_kept = evictions_allowed(facts, of, facts.staying) < len(working) or not working
            self._require(
                "Whole", not facts.needs(of) or (is_kept and of in self._damaged), f"{of} runs in part"
            )
        self._judge_waiting(facts)

    def _judge_waiting(self, facts):
        firsts = {pod.of: pod for pod in reversed(facts.waiting)}
        for pod in map(facts.unit, (each for each in firsts.values() if each in facts.demand)):
            if is_behind_a_head(facts, pod):
                continue
            nodes, of_gangs = unreserved_nodes(facts, pod), " of gangs" * bool(pod.of.member)
            has_room = facts.can_place(pod.of, nodes, facts.bound)
            if tier_of(facts, pod, facts.bound) < math.inf:
                self._require("No waste" + of_gangs, not has_room, f"{pod} waits, with room on {nodes}")
            # Where sound claims go round in a circle, evictions can only end if one of them is left unmet.
            is_in_a_circle = self._laps[pod.of.member or pod.of] >= 3
            self.checked["circles"] += is_in_a_circle
            if pod.of.group and not (facts.is_past_its_min(pod.of, facts.bound) or is_in_a_circle):
                name = (
                    "Guarantee" if guaranteed_resources(facts, pod.of, facts.path(pod.of.group)) else "Share"
                )
                # Where a node has room, a pod lacks only quota, and has no share claim to what a full node lacks.
                for wants in placements_of(facts, pod.of, nodes):
                    is_roomy = all(facts.has_room(of, node, facts.bound) for node, of in wants.items())
                    victims = (
                        None
                        if has_room and name == "Share" and not is_roomy
                        else victims_for(facts, pod, wants)
                    )
                    self._require(
                        name + of_gangs,
                        victims is None,
                        f"{pod} waits, but could run on {[*wants]} without {victims}",
                    )
            if not self._has_evicted:
                self._judge_order(facts, pod, nodes)

    def _judge_order(self, facts, pod, nodes):
        """No pod behind this one took what it needed: both when that pod started, and as things have turned out."""

        def can_start(when, others):
            return tier_of(when, pod, others) < math.inf and when.can_place(pod.of, nodes, others)

        before = {each for each in facts.bound if each.uid not in self._started}
        for first in facts.bound - before:
            then, is_own, other, started = (
                self._started[first.uid],
                first.of.group == pod.of.group,
                first,
                {first},
            )
            if first.of.gang_size:
                started = set(facts.running(first.of))
                if then.running(first.of) or len(started) != first.of.gang_size:
                    continue
                other = then.unit(first)
            if (
                pod.of.gang_size
                and (then.needs(of := pod.of.member or pod.of), facts.needs(of)) != (of.gang_size,) * 2
            ):
                continue
            if not (other.of.group and pod.of.group) or (
                self.cluster.reserve_after < math.inf and not is_own
            ):
                continue
            # The other may have passed the filter before this pod was created.
            if self._is_real and other.created < pod.created and pod.uid not in self._waited:
                continue
            mine = max(tier_of(facts, pod, facts.bound - started), tier_of(then, pod, then.bound))
            theirs = min(tier_of(each, other, before, at_best=True) for each in (facts, then))
            if (mine, pod.order) < (theirs, other.order) and not (is_own and other.order < pod.order):
                # Its turn had not come while another that was ahead of it, and has started since, still waited.
                was_next = not any(
                    each.uid in self._started
                    and (tier_of(then, then.unit(each), then.bound), each.order) < (mine, pod.order)
                    for each in then.waiting
                )
                took_it = (
                    was_next and can_start(then, then.bound) and not can_start(then, then.bound | started)
                )
                self._require(
                    "Order" + " of gangs" * bool(pod.of.member or other.of.member),
                    not (took_it and can_start(facts, facts.bound - started)),
                    f"{other} passed {pod}",
                )

    def _require(self, invariant, holds, detail):
        self.checked[invariant] += 1
        if not holds:
            raise BreachError(invariant, detail)
