"""The sentence on what reclaim can do for a pod."""

from __future__ import annotations

import math
from collections import Counter

from quota.elastic.explain.findings import (
    HIDDEN,
    Prospect,
    ReclaimStage,
)
from quota.elastic.explain.wording.phrases import counted, first_few, flavor_names, on_nodes
from quota.elastic.specs.pauses import resume_text


def steps_to_evict(mode: str, shadow: bool, paused_by: str, in_cluster: bool) -> list[str]:
    """What must be done before this server evicts. A standalone or shadow server's `mode` is never `on`."""
    steps = []
    if not in_cluster:
        steps.append("run the server in a cluster with --reclaim=on")
    elif shadow:
        steps.append("run the server with --reclaim=on and without --shadow")
    elif mode != "on":
        steps.append("turn reclaim on with --reclaim=on, or serve.reclaim=on in the Helm chart")
    return [*steps, resume_text(paused_by)] if paused_by else steps


def reclaim_text(reclaim: Prospect, mode: str, noun: str) -> str:
    """`mode` is `on`, `dry-run`, `off` or `paused`."""
    gangs = Counter(reclaim.broken_gangs.values())
    names = [f"all of gang {key} ({counted(pods, 'pod')})" for key, pods in gangs.items()]
    names += [pod.key for pod in reclaim.victims if pod.uid not in reclaim.broken_gangs]
    if hidden := names.count(HIDDEN):
        names = [f"{counted(hidden, 'pod')} of other namespaces", *(each for each in names if each != HIDDEN)]
    where, victims = on_nodes(reclaim.nodes), first_few(names)
    if any(reclaim.flavors):
        where += f" ({flavor_names(reclaim.flavors)})" if where else f" on {flavor_names(reclaim.flavors)}"
    if reclaim.stage is ReclaimStage.NOMINATED:
        return f"room{where} is kept for this {noun}" + (
            f", which waits for {victims} to go" if names else ""
        )
    if reclaim.stage is ReclaimStage.LEAVING:
        return f"none is needed, as pods that are terminating will make room{where}"
    if reclaim.stage is ReclaimStage.NO_VICTIMS:
        return f"the {noun} may claim room, but the pods that are in its way have to stay"
    # The victims need not run where the room is: those that only free quota may be on any node.
    purpose = f", to make room{where}" if where else ""
    action = f"evict {victims}{purpose}" if names else "look for pods to evict for this one"
    if mode != "on":
        return f"it is {'in dry-run mode' if mode == 'dry-run' else mode}, but would {action}"
    if reclaim.is_paused:
        action += ". It pauses because pods like this one keep evicting others and being evicted in turn"
    if reclaim.due_in is None:
        return f"once the {noun} has been blocked for --reclaim-after, it will {action}"
    return f"it is due {f'in {math.ceil(reclaim.due_in)}s' if reclaim.due_in else 'now'}, and will {action}"
