"""The sentences on nodes: why they do not accept a pod, who is in its way on them, and what would help."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from quota.elastic.explain.findings import Findings, Obstacle, PodStatus, Rejection, Unsuited
from quota.elastic.explain.wording.phrases import amounts_text, counted, first_few, listed
from quota.elastic.explain.wording.protections import why_and_remedy
from quota.elastic.model.spec import DEFAULT, ROOT
from quota.elastic.model.ties import UNMET_AFFINITY

_BLOCKERS_NAMED = 4
_REMEDIES = 3
_REJECTED = {
    Rejection.SELECTOR: (
        "the pod's node selector or affinity rules out",
        "correct the pod's node selector or affinity",
    ),
    Rejection.VOLUME: (
        "the pod's volumes or devices cannot be reached from",
        "use a volume or device that a suitable node can reach",
    ),
    Rejection.SIZE: (
        "the pod is too large for",
        "make the pod smaller, or check the device plugin on {nodes}",
    ),
    Rejection.NOT_READY: ("being NotReady rules out", "repair {nodes}"),
    Rejection.OUT_OF_SERVICE: ("a cordon or --node-selector rules out", "put {nodes} back in service"),
    Rejection.TAINT: ("the pod does not tolerate a taint on", "let the pod tolerate the taints on {nodes}"),
}


def node_lines(found: Findings) -> Iterator[str]:
    placement, has_none = found.pod.placement, found.status is not PodStatus.NO_ROOM and not found.obstacles
    if placement and placement.awaited_claims:
        yield f"Volume: PersistentVolumeClaim {listed(placement.awaited_claims)} does not exist or is not bound."
    elif unsuited := [each for each in found.unsuited if has_none or _is_down(each)]:
        yield f"Nodes: {unsuited_text(unsuited)}."
    for obstacle in found.obstacles:
        yield from _obstacle(obstacle, found)
    if found.unchecked:
        yield f"Nodes: no node lists {listed(found.unchecked)}, so fairweir assumes that the scheduler ignores it."


def node_remedies(found: Findings) -> Iterator[str]:
    placement = found.pod.placement
    if placement and placement.awaited_claims:
        yield f"create PersistentVolumeClaim {listed(placement.awaited_claims)}, or see its events"
        return
    has_none = found.status in (PodStatus.NO_NODE_ACCEPTS, PodStatus.LARGER_THAN_NODES)
    # The nodes that came nearest to accepting it are the last.
    remedies = [
        _REJECTED[each.rejection][1].format(nodes=_nodes(each))
        for each in reversed(found.unsuited)
        if _is_down(each) or (has_none and found.status is PodStatus.NO_NODE_ACCEPTS)
    ]
    last_resorts: list[str] = []
    for obstacle in found.obstacles:
        if UNMET_AFFINITY in obstacle.lack:
            remedies.append("start a pod that this one's required pod affinity selects")
        for each in obstacle.blockers:
            text = why_and_remedy(each, found)[1]
            text += "; --require-group refuses such pods" * (each.group == DEFAULT)
            (last_resorts if each.is_same_workload else remedies).append(text)
        remedies += [f"let {each} lend more of its min" for each in obstacle.keepers]
    yield from list(dict.fromkeys(remedies + last_resorts))[:_REMEDIES]
    lacks_one_node = found.noun == "pod" and any(each.node for each in found.obstacles)
    if found.status is PodStatus.NO_NODE_ACCEPTS or lacks_one_node:
        yield "add a node that the pod can use"


def unsuited_text(unsuited: Iterable[Unsuited]) -> str:
    return "; ".join(f"{_REJECTED[each.rejection][0]} {_nodes(each)}" for each in unsuited)


def _is_down(unsuited: Unsuited) -> bool:
    return unsuited.rejection in (Rejection.NOT_READY, Rejection.OUT_OF_SERVICE)


def _nodes(unsuited: Unsuited) -> str:
    return listed(unsuited.first, unsuited.count - len(unsuited.first))


def _obstacle(obstacle: Obstacle, found: Findings) -> Iterator[str]:
    full = "the pool" if obstacle.full_group == ROOT else f"group {obstacle.full_group}"
    where = listed([*[f"node {obstacle.node}"] * bool(obstacle.node), *[full] * bool(obstacle.full_group)])
    after = f" after evicting {counted(obstacle.evictable, 'pod')}" if obstacle.evictable else ""
    kept = f". Room there is kept for {listed(obstacle.kept_for)}" * bool(obstacle.kept_for)
    if keepers := obstacle.keepers:
        after += (
            f", as {first_few(keepers)} {'do' if keepers[1:] else 'does'} not lend all that would be freed"
        )
    yield f"Room: {where} would {'still ' * bool(after)}lack {amounts_text(obstacle.lack)}{after}{kept}."
    for each in obstacle.blockers[:_BLOCKERS_NAMED]:
        pods = f" in {each.pods} pods" if each.pods > 1 else ""
        why, holds = why_and_remedy(each, found)[0], amounts_text(each.holds, is_held=True)
        yield f"Stays: {each.owner.name} of group {each.group} has {holds}{pods}: {why}."
    if others := len(obstacle.blockers[_BLOCKERS_NAMED:]):
        yield f"Stays: {counted(others, 'more workload')} there."
