"""Whom reclaim could evict for a pod, by brute force. It shares no code with the engine."""

import itertools
import math
from collections import Counter

_MOST_SETS = 300
"""Of victims, for one way to place a gang."""


def evictions_allowed(facts, workload, staying):
    if workload.min_available is None:
        return math.inf
    return (
        sum(pod.of is workload and facts.nodes[pod.node].is_ready for pod in staying) - workload.min_available
    )


def guaranteed_resources(facts, workload, side):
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
        or evictions_allowed(facts, of, staying) <= 0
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
        guaranteed_resources(facts, claimant.of, [name for name in own if name not in theirs]),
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
        claimed = guaranteed_resources(facts, claimant.of, own) | {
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
        mine = guaranteed_resources(
            facts, claimant.of, [name for name in own if name not in facts.path(of.group)]
        )
        is_broken = len(left := facts.running(of, staying)) < of.gang_size
        together = len(facts.running(of)) - len(left) if is_broken else 1
        for each in lacking & {*facts.counted(of)} - mine:
            was_borrowed = all(before[name, each] > facts.min(name, each) for name in side)
            if was_borrowed and any(
                after[name, each] + of.requests[each] * together <= facts.min(name, each) for name in side
            ):
                return True
    return False


def placements_of(facts, of, nodes):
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
    return others if may_go and evictions_allowed(facts, victim.of, staying) > len(others) else None


def victims_for(facts, pod, wants):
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
