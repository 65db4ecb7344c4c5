"""The sentences on limits, runtimes and budgets, and on who holds what a pod lacks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from quota.durations import duration_text
from quota.elastic.explain.findings import (
    BudgetUse,
    Findings,
    Holder,
    IdleShare,
    Share,
)
from quota.elastic.explain.wording.phrases import listed
from quota.elastic.model.decision import Decision, Reason, Shortfall, is_for_unlent
from quota.elastic.model.spec import ROOT
from quota.resources import amount_text, counts_bytes, hours_text


def share_lines(found: Findings) -> Iterator[str]:
    """Runtimes and holders are told for only the first resource, to keep it short. The findings have them all."""
    decision = found.decision
    kinds = {each.resource: each.limit_kind for each in decision.shortfalls}
    shared = [
        each.resource
        for each in found.shares
        if kinds[each.resource] not in ("min", "budget") and _is_cut_by_sharing(each)
    ]
    yield from (f"Runtime: {_share(each)}." for each in found.shares if each.resource in shared[:1])
    yield from (f"Budget: {_budget(each)}." for each in found.budget_uses)
    lowered = [each for each in found.shares if each.runtime < each.stated_runtime]
    if lowered and decision.reason in (Reason.OVER_RUNTIME, Reason.OVER_MAX):
        yield f"History: {_history(lowered[0])}."
    for short in decision.shortfalls if decision.reason is Reason.OVER_RUNTIME else ():
        if short.resource in found.by_plain_min:
            left = f"{amount_text(short.resource, short.limit)} {short.resource}"
            yield f"Runtime: other groups' mins for that flavor leave {decision.limited_by} {left}."
    yield from (
        f"Held: {_holder(each)}." for each in found.holders if each.resource == found.holders[0].resource
    )
    yield from (f"Idle: {_idle(each)}." for each in found.idle_shares)


def limit_texts(decision: Decision, noun: str) -> list[str]:
    """A sentence for each limit that a refusal names."""
    return [_limit(decision, each, noun) for each in decision.outgrown or decision.shortfalls]


def _limit(decision: Decision, short: Shortfall, noun: str) -> str:
    group, resource = decision.limited_by, short.resource
    asked, used, limit = (amount_text(resource, each) for each in (short.requested, short.used, short.limit))
    whose = "the cluster" if group == ROOT else group
    if decision.outgrown:
        return f"the {noun} alone asks for {asked} {resource}, and {group}'s {short.limit_kind} is {limit}"
    if decision.reason in (Reason.KEPT_FOR_ANOTHER, Reason.QUEUED):
        kind = "effective min" if short.limit_kind == "budget" else short.limit_kind
        taken = f"{whose}'s {kind} is {limit} {resource}, use and reservations come to {used}"
    elif short.limit_kind == "budget":
        taken = f"{group} uses {used} {resource} against an effective min of {limit}"
    elif is_for_unlent(decision):
        unavailable = f"{used} are in use or kept by groups that do not lend"
        taken = f"{whose}'s {short.limit_kind} is {limit} {resource}, {unavailable}"
    elif short.limit_kind == "min":
        taken = f"{group}'s non-preemptible pods use {used} of its min of {limit} {resource}"
    else:
        taken = f"{group} uses {used} {resource} against a {short.limit_kind} of {limit}"
    return f"{taken}, and the {noun} asks for {asked}"


def _is_cut_by_sharing(share: Share) -> bool:
    """Whether sharing, and not its max, keeps the group below its request."""
    return share.runtime < share.request and share.runtime != share.max


def _share(share: Share) -> str:
    text = partial(amount_text, share.resource)
    source = "the pool's" if share.parent == ROOT else f"{share.parent}'s"
    total = "unlimited" if share.parent_runtime is None else text(share.parent_runtime)
    gets = (
        f"{share.group} asks for {text(share.request)} and gets {text(share.runtime)} "
        f"of {source} {total} {share.resource}"
    )
    if share.runtime >= share.request:
        return gets
    base = f"its min of {text(share.min)}"
    if share.guarantee < share.min:
        base += (
            f" is scaled to {text(share.guarantee)}, as the mins at its level "
            f"add up to {text(share.total_min)}"
        )
    elif share.guarantee > share.min:
        base = f"the {text(share.guarantee)} that its use guarantees"
    if (borrowed := share.runtime - share.guarantee) > 0:
        base += f", plus {text(borrowed)} borrowed at weight {text(share.weight)}"
    elif share.runtime != share.max and share.guarantee >= share.min:
        base += (
            ", and nothing is left for it to borrow" if share.weight else ", and a weight of 0 cannot borrow"
        )
    return f"{gets}: {base}{', which reaches its max' if share.runtime == share.max else ''}"


def _budget(use: BudgetUse) -> str:
    used, hours = (hours_text(use.resource, each) for each in (use.used_hours, use.hours))
    unit, period = "GiB-hours" if counts_bytes(use.resource) else "hours", use.period.lower()
    return (
        f"{use.group} has used {used} of the {hours} {unit} of {use.resource} that it has for each {period}. "
        f"The next {period} begins in {duration_text(math.ceil(use.renews_in / 60) * 60)}"
    )


def _history(share: Share) -> str:
    gets, stated = (amount_text(share.resource, each) for each in (share.runtime, share.stated_runtime))
    return (
        f"{share.group} has borrowed more {share.resource} lately than the groups beside it, "
        f"so it gets {gets}. Without --half-life it would get {stated}"
    )


def _holder(holder: Holder) -> str:
    text = partial(amount_text, holder.resource)
    over = f", {text(holder.over_runtime)} over its runtime" if holder.over_runtime else ""
    workloads = [
        f"{each.owner.name}: {text(each.used)}" + (f" in {each.pods} pods" if each.pods > 1 else "")
        for each in holder.workloads
    ]
    those = f" ({listed(workloads, holder.other_workloads)})" if workloads else ""
    dead = (
        f". Of that, {text(holder.on_dead_nodes)} is on nodes that are not ready"
        if holder.on_dead_nodes
        else ""
    )
    return f"{holder.group} uses {text(holder.used)} {holder.resource}{over}{those}{dead}"


def _idle(share: IdleShare) -> str:
    amount = f"{amount_text(share.resource, share.amount)} {share.resource}"
    if share.is_for_waiting_pods:
        return f"{share.group}'s waiting pods hold a share of {amount} that they do not use"
    limit = share.lending_limit
    why = "" if limit is None else f", as its lendingLimit is {amount_text(share.resource, limit)}"
    return f"{share.group} does not lend {amount} of its min{why}"
