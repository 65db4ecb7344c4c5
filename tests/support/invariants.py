"""The invariants, checked by brute force on what a cluster's pods did. It shares no code with the engine."""

import itertools
import math
from collections import Counter

from tests.support.cluster_facts import Facts

_MOST_SETS = 300
"""Of victims, for one way to place a gang."""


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
        """A pod leaves, in the pool and in each max above it, what other groups neither lend nor use."""
        if pod.of.group and not self._is_real:
            # What an owner's nominee is about to get from its victims is not kept for it a second time.
            taken = facts.on_unlent(pod.of, facts.staying)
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
            self._require("No harm", _budget(facts, of, facts.staying) > 0, f"{victim} went past its budget")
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
        """The resources of which it lacks what is not lent, were all others that wait to start before it."""
        return {each for _, each in facts.on_unlent(workload, [*facts.bound, *facts.waiting])} | {
            each for _, each in facts.on_unlent(workload, facts.bound)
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
            is_kept = _budget(facts, of, facts.staying) < len(working) or not working
            self._require(
                "Whole", not facts.needs(of) or (is_kept and of in self._damaged), f"{of} runs in part"
            )
        self._judge_waiting(facts)

    def _judge_waiting(self, facts):
        firsts = {pod.of: pod for pod in reversed(facts.waiting)}
        for pod in map(facts.unit, (each for each in firsts.values() if each in facts.demand)):
            if _is_behind_a_head(facts, pod):
                continue
            nodes, of_gangs = _unreserved_nodes(facts, pod), " of gangs" * bool(pod.of.member)
            has_room = facts.can_place(pod.of, nodes, facts.bound)
            if _tier(facts, pod, facts.bound) < math.inf:
                self._require("No waste" + of_gangs, not has_room, f"{pod} waits, with room on {nodes}")
            # Where sound claims go round in a circle, evictions can only end if one of them is left unmet.
            is_in_a_circle = self._laps[pod.of.member or pod.of] >= 3
            self.checked["circles"] += is_in_a_circle
            if pod.of.group and not (facts.is_past_its_min(pod.of, facts.bound) or is_in_a_circle):
                name = "Guarantee" if _guaranteed(facts, pod.of, facts.path(pod.of.group)) else "Share"
                # Where a node has room, a pod lacks only quota, and has no share claim to what a full node lacks.
                for wants in _placements(facts, pod.of, nodes):
                    is_roomy = all(facts.has_room(of, node, facts.bound) for node, of in wants.items())
                    victims = (
                        None
                        if has_room and name == "Share" and not is_roomy
                        else _victims_for(facts, pod, wants)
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
            return _tier(when, pod, others) < math.inf and when.can_place(pod.of, nodes, others)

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
            mine = max(_tier(facts, pod, facts.bound - started), _tier(then, pod, then.bound))
            theirs = min(_tier(each, other, before, at_best=True) for each in (facts, then))
            if (mine, pod.order) < (theirs, other.order) and not (is_own and other.order < pod.order):
                # Its turn had not come while another that was ahead of it, and has started since, still waited.
                was_next = not any(
                    each.uid in self._started
                    and (_tier(then, then.unit(each), then.bound), each.order) < (mine, pod.order)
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


def _tier(facts, pod, others, at_best=False):
    """On what right the pod could start beside the others: the lower the better, and infinite for none."""
    of = pod.of
    if facts.is_past_its_min(of, others) or facts.over(of, others, facts.max) or facts.on_unlent(of, others):
        return math.inf
    if not (over := facts.over(of, others, facts.runtime)):
        return 0 if facts.is_within_min(of, others) else 1
    used = facts.use(others)
    is_unlent = any(
        used[name, each] < group.unlent(each) for name, group in facts.groups.items() for each in of.requests
    )
    if not facts.cluster.backfill or of.non_preemptible or (is_unlent and not at_best):
        return math.inf
    return 3 if any(name == of.group for name, _ in over) else 2


def _could_reserve(facts, pod):
    """Whether it would fit its runtimes if the pods that are in its way ended."""
    return not facts.over(pod.of, (), facts.runtime)


def _is_behind_a_head(facts, pod):
    """A head holds back its own group: the lower priorities at once, and the rest after `reserve_after`."""
    is_strict = facts.cluster.reserve_after < math.inf
    return any(
        other.of.group == pod.of.group
        and (other.of.priority > pod.of.priority or (is_strict and other.order < pod.order))
        and (other.of.member or other.of) is not pod.of.member
        and _could_reserve(facts, other)
        for other in map(facts.unit, facts.demand)
    )


def _unreserved_nodes(facts, pod):
    """After `reserve_after`, another group's pod that has its quota may keep a node, and its ancestors' quota."""
    nodes, of = facts.accepting(pod.of), pod.of
    for other in map(facts.unit, facts.demand) if facts.cluster.reserve_after < math.inf else ():
        over = facts.over(other.of, facts.bound, facts.runtime)
        if (
            other.of.group == of.group
            or not _could_reserve(facts, other)
            or any(n == other.of.group for n, _ in over)
        ):
            continue
        is_first = facts.is_within_min(other.of, facts.bound) or facts.running(other.of.member)
        if _tier(facts, pod, facts.bound) == 0 and not is_first:
            continue
        if not (of.group and other.of.group) or set(facts.path(of.group)) & set(facts.path(other.of.group)):
            return []
        nodes = [node for node in nodes if node not in facts.accepting(other.of)]
    return nodes


def _budget(facts, workload, staying):
    if workload.min_available is None:
        return math.inf
    return (
        sum(pod.of is workload and facts.nodes[pod.node].is_ready for pod in staying) - workload.min_available
    )


def _guaranteed(facts, workload, side):
    """The resources for which some group on the side is within its effective min, with one more pod."""
    over = facts.over(workload, facts.bound, facts.min)
    return {each for each in facts.counted(workload) if any((name, each) not in over for name in side)}


def _may_take(facts, victim, claimant, lacking, freed, staying):
    """The two claims, as docs/reclaim.md states them."""
    of, own = victim.of, facts.path(claimant.of.group)
    node, theirs = facts.nodes[victim.node], facts.path(of.group)
    if (
        not of.group
        or of.group == claimant.of.group
        or node.state != "up"
        or _budget(facts, of, staying) <= 0
    ):
        return False
    unlent = {each for _, each in facts.on_unlent(claimant.of, facts.bound)}
    used, side = (
        facts.use_with_unlent([pod for pod in staying if facts.nodes[pod.node].is_ready], unlent),
        [n for n in theirs if n not in own],
    )
    borrowed = {
        each
        for each in of.requests
        if not (of.non_preemptible and each in facts.groups[of.group].min)
        and (each not in facts.counted(of) or all(used[name, each] > facts.min(name, each) for name in side))
    }
    if any(
        all(used[n, each] > facts.runtime(n, each) for n in side)
        for each in borrowed & freed & {*facts.counted(of)}
    ):
        return True
    mine, kept = (
        _guaranteed(facts, claimant.of, [name for name in own if name not in theirs]),
        of.requests.keys() - borrowed,
    )
    return kept & lacking <= mine and bool(borrowed & mine & (freed if kept else mine))


def _all_borrow(facts, owned, claimant, lacking, staying):
    """Each pod that ends with its owner is guaranteed nothing, or borrows something lacking that may be claimed."""
    for pod in owned:
        used = facts.use(each for each in staying if facts.nodes[each.node].is_ready)
        side = [name for name in facts.path(pod.of.group) if name not in facts.path(claimant.of.group)]
        kept = {
            each
            for each in facts.counted(pod.of)
            if any(used[name, each] <= facts.min(name, each) for name in side)
        }
        own = [name for name in facts.path(claimant.of.group) if name not in facts.path(pod.of.group)]
        claimed = _guaranteed(facts, claimant.of, own) | {
            each
            for each in facts.counted(pod.of)
            if all(used[name, each] > facts.runtime(name, each) for name in side)
        }
        if kept and (kept & lacking or not lacking & claimed & pod.of.requests.keys()):
            return False
        staying = staying - {pod}
    return True


def _would_be_claimed_back(facts, claimant, lacking, staying):
    """Whether a victim's going rests on the others', on a resource that the claimant is not guaranteed."""
    own = facts.path(claimant.of.group)
    before, after = (
        facts.use(pod for pod in pods if facts.nodes[pod.node].is_ready) for pods in (facts.bound, staying)
    )
    for of in {pod.of for pod in facts.bound - staying}:
        side = [name for name in facts.path(of.group) if name not in own]
        mine = _guaranteed(facts, claimant.of, [name for name in own if name not in facts.path(of.group)])
        is_broken = len(left := facts.running(of, staying)) < of.gang_size
        together = len(facts.running(of)) - len(left) if is_broken else 1
        for each in lacking & {*facts.counted(of)} - mine:
            was_borrowed = all(before[name, each] > facts.min(name, each) for name in side)
            if was_borrowed and any(
                after[name, each] + of.requests[each] * together <= facts.min(name, each) for name in side
            ):
                return True
    return False


def _placements(facts, of, nodes):
    """Each way to share the pod, or a gang's members, among the nodes: by node, what it would have to take."""
    member = of.member or of
    count = next(iter(of.requests.values())) // next(iter(member.requests.values()))
    for domain in facts.domains(of, nodes):
        for chosen in itertools.combinations_with_replacement(domain, count):
            wants = {node: member.times(times) for node, times in Counter(chosen).items()}
            apart = {facts.nodes[node].labels.get(member.spreads_by, node) for node in chosen}
            if len(apart) < count and (member.has_port or member.spreads_by):
                continue
            if not any(facts.node_lack(each, node, ()) for node, each in wants.items()):
                yield wants


def _with_its_gang(facts, victim, staying):
    """The members that go with it; None if they may not."""
    others = set(facts.running(victim.of, staying)) - {victim}
    if len(others) >= victim.of.gang_size:
        return set()
    may_go = all(facts.nodes[each.node].state == "up" for each in others) and not victim.of.non_preemptible
    return others if may_go and _budget(facts, victim.of, staying) > len(others) else None


def _victims_for(facts, pod, wants):
    """Some pods that may be evicted, in some order, and without which the pod or gang could run on these nodes."""
    of, start = pod.of, facts.bound
    over = over_at_first = facts.over(of, start, facts.runtime) | facts.on_unlent(of, start)
    short_at_first = {node: facts.node_lack(each, node, start) for node, each in wants.items()}
    lacking = {each for _, each in over}.union(*short_at_first.values())
    has_room = all(facts.has_room(each, node, start) for node, each in wants.items())
    if any(name == of.group for name, _ in over) or (has_room and not over):
        return None
    seen, todo = {start}, [start]
    while todo and (len(seen) < _MOST_SETS or not of.member):
        staying = todo.pop()
        over = facts.over(of, staying, facts.runtime) | facts.on_unlent(of, staying)
        clashing = {each for node in wants for each in facts.clashing(of, node, staying)}
        short = {node: facts.node_lack(each, node, staying) for node, each in wants.items()}
        if not (over or clashing or any(short.values())):
            return start - staying
        tried = set()
        for victim in sorted(staying, key=lambda each: each.uid):
            its = victim.of.requests
            helps = (victim.node in wants and (victim in clashing or short[victim.node] & its.keys())) or any(
                name in (*facts.path(victim.of.group), "") and each in its for name, each in over
            )
            owned = {each for each in staying if each.owner == victim.uid and facts.nodes[each.node].is_ready}
            if not helps or (alike := (victim.of, victim.node, bool(owned))) in tried:
                continue
            tried.add(alike)
            members = _with_its_gang(facts, victim, staying)
            if members is None or any(
                each.of.non_preemptible or facts.nodes[each.node].state != "up" for each in owned
            ):
                continue
            fewer = staying - {victim} - owned - members
            freed = {each for name, each in over_at_first if name in (*facts.path(victim.of.group), "")}
            freed |= set(of.requests) if victim in clashing else short_at_first.get(victim.node, set())
            if (
                fewer not in seen
                and _may_take(facts, victim, pod, lacking | freed, freed, staying)
                and _all_borrow(facts, owned, pod, lacking, staying - {victim})
                and not _would_be_claimed_back(facts, pod, lacking, fewer)
            ):
                seen.add(fewer)
                todo.append(fewer)
    return None
