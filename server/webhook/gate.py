"""Adds the gate to a new pod. It reads nothing but the request, so any replica can answer at any time."""

from __future__ import annotations

import msgspec

from quota.objects.decode import decode
from quota.objects.kinds import DAEMON_SETS, PODS
from quota.objects.meta import OwnerReference, Record
from quota.objects.pod import SchedulingGate
from server.gates.marks import GATE, MARK
from server.service.settings import Settings
from server.webhook.wire import Answer, Outcome, Request

_DAEMON_SET_CONTROLLERS = (
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:kube-controller-manager",
)
_STRIP_MARK = {"op": "remove", "path": "/metadata/annotations/" + MARK.replace("/", "~1")}
_FIRST_GATE = {"op": "add", "path": "/spec/schedulingGates", "value": [{"name": GATE}]}
_FURTHER_GATE = {"op": "add", "path": "/spec/schedulingGates/-", "value": {"name": GATE}}


class _Annotations(Record):
    mark: str | None = msgspec.field(default=None, name=MARK)


class _Metadata(Record):
    annotations: _Annotations | None = None
    owner_references: tuple[OwnerReference, ...] | None = None


class _Spec(Record):
    node_name: str = ""
    scheduling_gates: tuple[SchedulingGate, ...] | None = None


class _Pod(Record):
    spec: _Spec
    metadata: _Metadata = _Metadata()


def gate(request: Request, settings: Settings) -> Answer:
    if (request.operation, request.kind.kind, request.sub_resource) != ("CREATE", PODS.name, ""):
        return Answer(Outcome.PASSED)
    pod = decode(request.object, _Pod)
    annotations, gates = pod.metadata.annotations, pod.spec.scheduling_gates or ()
    # A manifest that was copied from a released pod has its mark.
    patch: list[object] = [_STRIP_MARK] if annotations and annotations.mark is not None else []
    if not settings.options.gates or settings.shadow or _is_exempt(request, pod, settings):
        return Answer(Outcome.PASSED, patch)
    if SchedulingGate(name=GATE) not in gates:
        patch.append(_FURTHER_GATE if gates else _FIRST_GATE)
    return Answer(Outcome.GATED, patch)


def _is_exempt(request: Request, pod: _Pod, settings: Settings) -> bool:
    """A mirror pod always names its node. Anyone can write an owner, so who asks must match too."""
    if pod.spec.node_name or request.namespace in (settings.options.system_namespaces or ()):
        return True
    return request.user_info.username in _DAEMON_SET_CONTROLLERS and any(
        owner.controller and owner.kind == DAEMON_SETS.name for owner in pod.metadata.owner_references or ()
    )
