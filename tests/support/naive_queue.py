"""On what right a pod may start, and what heads keep from it, by brute force. It shares no code with the engine."""

import math


def tier_of(facts, pod, others, at_best=False):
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


def is_behind_a_head(facts, pod):
    """A head holds back its own group: the lower priorities at once, and the rest after `reserve_after`."""
    is_strict = facts.cluster.reserve_after < math.inf
    return any(
        other.of.group == pod.of.group
        and (other.of.priority > pod.of.priority or (is_strict and other.order < pod.order))
        and (other.of.member or other.of) is not pod.of.member
        and _could_reserve(facts, other)
        for other in map(facts.unit, facts.demand)
    )


def unreserved_nodes(facts, pod):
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
        if tier_of(facts, pod, facts.bound) == 0 and not is_first:
            continue
        if not (of.group and other.of.group) or set(facts.path(of.group)) & set(facts.path(other.of.group)):
            return []
        nodes = [node for node in nodes if node not in facts.accepting(other.of)]
    return nodes
