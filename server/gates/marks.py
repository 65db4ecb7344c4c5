"""What gate mode reads on a pod: the gate while it waits, and the mark that its release leaves."""

from __future__ import annotations

from msgspec.structs import replace

from quota.elastic import QuotaPod
from quota.objects import Pod

GATE = "fairweir.io/quota"
MARK = "fairweir.io/released"
"""An annotation: `v1`, or `v1:FLAVOR`. A pod that has it, has no gate and is not bound yet holds its quota."""
_FORMAT = "v1"
WITHOUT_GATE = {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}
"""The `spec` of a strategic merge patch. Other gates stay, and a repeat changes nothing."""
MESSAGE_PREFIX = "fairweir: "
"""Of `status.message`. Clear that before the gate goes: a kubelet that has once seen it may keep putting it back."""


def is_gated(pod: Pod) -> bool:
    return any(each.name == GATE for each in pod.spec.scheduling_gates)


def without_gate(pod: Pod) -> Pod:
    others = tuple(each for each in pod.spec.scheduling_gates if each.name != GATE)
    return replace(pod, spec=replace(pod.spec, scheduling_gates=others))


def mark_for(flavor: str) -> str:
    return f"{_FORMAT}:{flavor}" if flavor else _FORMAT


def released_on(pod: Pod) -> str | None:
    """The flavor of a released pod, which may be empty. A later release's format still counts as a release."""
    mark = pod.metadata.annotations.get(MARK)
    if mark is None or pod.spec.scheduling_gates:
        return None
    version, _, flavor = mark.partition(":")
    return flavor if version == _FORMAT else ""


def as_gated(pod: QuotaPod, record: Pod, is_enforced: bool) -> QuotaPod:
    """A waiting pod is demand if ours is its only gate. One that came with no gate counts once it is bound.

    A pod is not evicted where quota is not enforced, since its replacement would take its place at once. Nor is
    its mark believed there, since anyone may write one.
    """
    if pod.node_name:
        return pod if is_enforced else replace(pod, evictable=False, gang=None)
    waits_for_us = is_enforced and is_gated(record) and len(record.spec.scheduling_gates) == 1
    is_released = is_enforced and released_on(record) is not None
    gang = pod.gang if is_released or (is_enforced and is_gated(record)) else None
    return replace(pod, schedulable=waits_for_us or is_released, nominated_node="", gang=gang)
