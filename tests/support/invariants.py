"""The invariants, checked by brute force on what a cluster's pods did. It shares no code with the engine."""

import math
from collections import Counter

from tests.support.cluster_facts import Facts


class BreachError(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


class Checker:
    """Tell it of each binding and eviction with the pods as they were just before, and of each time of rest."""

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

    def bound(self, pod, pods):
        facts = Facts(self.cluster, pods)
        self._require("Ceiling", not facts.over(pod.of, facts.bound, facts.max), f"{pod} passes a max")
        self._started[pod.uid] = facts
        self._claimants.pop(pod.uid, None)

    def evicted(self, victim, claimant, pods, by_reclaim=True, with_owner=False):
        facts, of = Facts(self.cluster, pods), victim.of
        self._has_evicted = True
        self._winners.add(claimant.uid)
        self._laps[of] += victim.uid in self._winners
        if by_reclaim:
            self._claimants[claimant.uid] = victim
        if by_reclaim and not self._is_real:
            self._require("No harm", _budget(facts, of, facts.staying) > 0, f"{victim} went past its budget")
        if of.group and of.group != claimant.of.group and (facts.counted(of) or not with_owner):
            used = facts.use(facts.staying)
            side = [name for name in facts.path(of.group) if name not in facts.path(claimant.of.group)]
            borrows = any(
                all(used[name, each] > facts.min(name, each) for name in side)
                for each in (facts.counted(of) or facts.groups[of.group].max)
            )
            uncounted = set(of.requests) - set(facts.counted(of))
            is_claimed = any(
                facts.min(name, each) for each in uncounted for name in facts.path(claimant.of.group)
            )
            self._require(
                "Safety", borrows or is_claimed, f"{victim} was guaranteed, and went for {claimant}"
            )

    def at_rest(self, pods):
        """It changes nothing if it raises, so that it can be asked until a real cluster has settled."""
        facts, checked = Facts(self.cluster, pods), self.checked.copy()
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
        firsts = {pod.of: pod for pod in reversed(facts.waiting)}
        for pod in firsts.values():
            if pod not in facts.demand or _is_behind_a_head(facts, pod):
                continue
            nodes = _unreserved_nodes(facts, pod)
            if _tier(facts, pod, facts.bound) < math.inf:
                free = [node for node in nodes if facts.has_room(pod.of, node, facts.bound)]
                self._require("No waste", not free, f"{pod} waits, with room on {free}")
            # Where sound claims go round in a circle, evictions can only end if one of them is left unmet.
            is_in_a_circle = self._laps[pod.of] >= 3
            self.checked["circles"] += is_in_a_circle
            if pod.of.group and not (facts.is_past_its_min(pod.of, facts.bound) or is_in_a_circle):
                name = "Guarantee" if _guaranteed(facts, pod.of, facts.path(pod.of.group)) else "Share"
                # Where a node has room, a pod lacks only quota, and has no share claim to what a full node lacks.
                roomy = [node for node in nodes if facts.has_room(pod.of, node, facts.bound)]
                for node in roomy if roomy and name == "Share" else nodes:
                    victims = _victims_for(facts, pod, node)
                    self._require(
                        name, victims is None, f"{pod} waits, but could run on {node} without {victims}"
                    )
            if not self._has_evicted:
                self._judge_order(facts, pod, nodes)

    def _judge_order(self, facts, pod, nodes):
        """No pod behind this one took what it needed: both when that pod started, and as things have turned out."""

        def can_start(when, others):
            return _tier(when, pod, others) < math.inf and any(
                when.has_room(pod.of, node, others) for node in nodes
            )

        before = {each for each in facts.bound if each.uid not in self._started}
        for other in facts.bound - before:
            then, is_own = self._started[other.uid], other.of.group == pod.of.group
            if not (other.of.group and pod.of.group) or (
                self.cluster.reserve_after < math.inf and not is_own
            ):
                continue
            # The other may have passed the filter before this pod was created.
            if self._is_real and other.created < pod.created and pod.uid not in self._waited:
                continue
            mine = max(_tier(facts, pod, facts.bound - {other}), _tier(then, pod, then.bound))
            theirs = min(_tier(each, other, before, at_best=True) for each in (facts, then))
            if (mine, pod.order) < (theirs, other.order) and not (is_own and other.order < pod.order):
                # Its turn had not come while another that was ahead of it, and has started since, still waited.
                was_next = not any(
                    each.uid in self._started
                    and (_tier(then, each, then.bound), each.order) < (mine, pod.order)
                    for each in then.waiting
                )
                took_it = (
                    was_next and can_start(then, then.bound) and not can_start(then, then.bound | {other})
                )
                self._require(
                    "Order",
                    not (took_it and can_start(facts, facts.bound - {other})),
                    f"{other} passed {pod}",
                )

    def _require(self, invariant, holds, detail):
        self.checked[invariant] += 1
        if not holds:
            raise BreachError(invariant, detail)


def _tier(facts, pod, others, at_best=False):
    """On what right the pod could start beside the others: the lower the better, and infinite for none."""
    of = pod.of
    if facts.is_past_its_min(of, others) or facts.over(of, others, facts.max):
        return math.inf
    if not (over := facts.over(of, others, facts.runtime)):
        return 0 if facts.is_within_min(of, others) else 1
    used = facts.use(others)
    is_unlent = any(
        not group.lends and used[name, each] < group.min.get(each, 0)
        for name, group in facts.groups.items()
        for each in of.requests
    )
    if not facts.cluster.backfill or of.non_preemptible or (is_unlent and not at_best):
        return math.inf
    return 3 if any(name == of.group for name, _ in over) else 2


def _could_reserve(facts, pod):
    """Whether it would fit its runtimes if the pods that are in its way ended."""
    return pod in facts.demand and not facts.over(pod.of, (), facts.runtime)


def _is_behind_a_head(facts, pod):
    """A head holds back its own group: the lower priorities at once, and the rest after `reserve_after`."""
    is_strict = facts.cluster.reserve_after < math.inf
    return any(
        other.of.group == pod.of.group
        and (other.of.priority > pod.of.priority or (is_strict and other.order < pod.order))
        and _could_reserve(facts, other)
        for other in facts.waiting
    )


def _unreserved_nodes(facts, pod):
    """After `reserve_after`, another group's pod that has its quota may keep a node, and its ancestors' quota."""
    nodes, of = facts.accepting(pod.of), pod.of
    for other in facts.waiting if facts.cluster.reserve_after < math.inf else ():
        over = facts.over(other.of, facts.bound, facts.runtime)
        if (
            other.of.group == of.group
            or not _could_reserve(facts, other)
            or any(n == other.of.group for n, _ in over)
        ):
            continue
        if _tier(facts, pod, facts.bound) == 0 and not facts.is_within_min(other.of, facts.bound):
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
    used, side = (
        facts.use(pod for pod in staying if facts.nodes[pod.node].is_ready),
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
        for each in lacking & {*facts.counted(of)} - mine:
            was_borrowed = all(before[name, each] > facts.min(name, each) for name in side)
            if was_borrowed and any(
                after[name, each] + of.requests[each] <= facts.min(name, each) for name in side
            ):
                return True
    return False


def _victims_for(facts, pod, node):
    """Some pods that may be evicted, in some order, and without which the pod could run on the node."""
    of, start = pod.of, facts.bound
    over = over_at_first = facts.over(of, start, facts.runtime)
    short_at_first = facts.node_lack(of, node, start)
    lacking = short_at_first | {each for _, each in over}
    if any(name == of.group for name, _ in over) or (facts.has_room(of, node, start) and not over):
        return None
    seen, todo = {start}, [start]
    while todo:
        staying = todo.pop()
        over, clashing = facts.over(of, staying, facts.runtime), facts.clashing(of, node, staying)
        short = facts.node_lack(of, node, staying)
        if not (over or clashing or short):
            return start - staying
        tried = set()
        for victim in sorted(staying, key=lambda each: each.uid):
            its = victim.of.requests
            helps = (victim.node == node and (victim in clashing or short & its.keys())) or any(
                name in facts.path(victim.of.group) and each in its for name, each in over
            )
            owned = {each for each in staying if each.owner == victim.uid and facts.nodes[each.node].is_ready}
            if not helps or (alike := (victim.of, victim.node, bool(owned))) in tried:
                continue
            tried.add(alike)
            if any(each.of.non_preemptible or facts.nodes[each.node].state != "up" for each in owned):
                continue
            fewer = staying - {victim} - owned
            freed = {each for name, each in over_at_first if name in facts.path(victim.of.group)}
            freed |= (
                set(of.requests) if victim in clashing else short_at_first if victim.node == node else set()
            )
            if (
                fewer not in seen
                and _may_take(facts, victim, pod, lacking | freed, freed, staying)
                and _all_borrow(facts, owned, pod, lacking, staying - {victim})
                and not _would_be_claimed_back(facts, pod, lacking, fewer)
            ):
                seen.add(fewer)
                todo.append(fewer)
    return None
