"""The metrics of groups and trees, as text.

prometheus-client makes several objects for each sample and cannot pause, and these may be 100,000 samples.
"""

from __future__ import annotations

from quota.elastic import ROOT
from quota.elastic.engine import Engine, GangPhase, GroupView, StateView
from quota.resources import counts_millis
from quota.steps import Steps
from server.service.waiting_counts import count_by_group

_HELP = {
    "tree_capacity": "All that the tree has, in cores, bytes or units.",
    "tree_pool": "The capacity, less the use of the groups outside the sharing.",
    "tree_used": "What the tree's held and bound pods ask for.",
    "group_info": "Always 1. Tells the group's parent, tree and role.",
    "group_min": "The group's guarantee, in cores, bytes or units.",
    "group_effective_min": "The min, scaled down where the pool cannot cover the mins.",
    "group_max": "The group's ceiling.",
    "group_request": "What the group and its descendants ask for, waiting or not.",
    "group_runtime": "The group's share now.",
    "group_used": "What the held and bound pods of the group and its descendants ask for.",
    "group_unmet_guarantee": "What waiting pods ask for within the group's effective min.",
    "group_waiting_pods": "The group's own pods that a scheduler is trying to place.",
    "group_gangs": "The gangs of the group's own pods, by phase. A group that has none has no series.",
    "waiting_pods": "Pods that a scheduler is trying to place.",
    "group_invalid": "Always 1, and only there while something is wrong with the group's object.",
    "invalid_groups": "Groups with an invalid object, whether or not an earlier spec is in force.",
    "evictions_paused": "1 while a QuotaGroup or an ElasticQuota has the annotation fairweir.io/pause-evictions.",
}
_AMOUNTS = ("group_min", "group_effective_min", "group_max", "group_request", "group_runtime", "group_used")
"""In the order of `Figures`."""
_TREE_AMOUNTS = ("tree_capacity", "tree_pool", "tree_used")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def group_metrics(view: StateView) -> Steps[list[list[str]]]:
    """The lines of each metric. One group's figures are of one moment; another's may be of a later one."""
    lines = {
        name: [f"# HELP fairweir_{name} {text}\n# TYPE fairweir_{name} gauge\n"]
        for name, text in _HELP.items()
    }

    def add(name: str, labels: str, value: object) -> None:
        lines[name].append(f"fairweir_{name}{labels} {value}\n")

    def add_amounts(names: tuple[str, ...], owner: str, resource: str, *amounts: int | None) -> None:
        labels = f"{{{owner},resource={quoted(resource)}}}"
        for name, amount in zip(names, amounts, strict=True):
            if amount is not None:
                add(name, labels, amount / 1000 if counts_millis(resource) else amount)

    unplaced = yield from view.unplaced_pods()
    waiting = yield from count_by_group(unplaced)
    unmet = yield from view.unmet_guarantees(unplaced)
    gangs = yield from view.gang_counts()
    reading = view.figure_reader()
    for root in view.roots():
        yield
        for each in reading.figures(root):
            # Any name that a pod has ever asked for may be a resource with no limit.
            if each.max is not None or each.request:
                owner = f"tree={quoted(root.tree)}"
                add_amounts(_TREE_AMOUNTS, owner, each.resource, each.max, each.runtime, each.used)
    invalid = 0
    for name in list(view.groups):
        yield
        if group := view.groups.get(name):
            owner = f"group={quoted(name)}"
            if group.placement_error or view.warning_about(name):
                invalid += 1
                add("group_invalid", f"{{{owner}}}", 1)
            parent = quoted("" if group.spec.parent == ROOT else group.spec.parent)
            add(
                "group_info",
                f'{{{owner},parent={parent},tree={quoted(group.tree)},role="{_role(group)}"}}',
                1,
            )
            add("group_waiting_pods", f"{{{owner}}}", waiting[name])
            for phase in GangPhase if name in gangs else ():
                add("group_gangs", f'{{{owner},phase="{phase.value}"}}', gangs[name][phase])
            for each in reading.figures(group):
                add_amounts(_AMOUNTS, owner, *each)
                if each.min:
                    amount = unmet.get((name, each.resource), 0)
                    add_amounts(("group_unmet_guarantee",), owner, each.resource, amount)
    add("waiting_pods", "", waiting.total())
    add("invalid_groups", "", invalid)
    add("evictions_paused", "", int(bool(view.evictions_paused_by)))
    return list(lines.values())


def usage_metric(engine: Engine) -> Steps[list[str]]:
    """A resource that a group counts has its series before its first use, which `increase` could otherwise not see."""
    name, view = "fairweir_group_usage_seconds_total", engine.view
    text = "The integral of the group's use since this replica started, within its effective min or above it."
    lines = [f"# HELP {name} {text}\n# TYPE {name} counter\n"]
    for each in list(view.groups):
        yield
        if group := view.groups.get(each):
            counted = dict.fromkeys(group.max, (0.0, 0.0)) | engine.counted_usage(each)
            for resource, (owned, borrowed) in counted.items():
                if owned or borrowed or view.plain(resource) == resource:
                    start = f"{name}{{group={quoted(each)},resource={quoted(resource)},kind="
                    lines.append(f'{start}"owned"}} {owned}\n{start}"borrowed"}} {borrowed}\n')
    return lines


def _role(group: GroupView) -> str:
    if not group.shares:
        return "invalid" if group.placement_error else "built_in"
    return "parent" if group.is_parent else "leaf"


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
