"""The extender protocol's messages. Envelope keys are PascalCase; the objects inside are as the API has them."""

from __future__ import annotations

import msgspec


class _Envelope(msgspec.Struct, rename="pascal", omit_defaults=True):
    pass


class _Identity(msgspec.Struct, gc=False):
    name: str = ""
    uid: str = ""


class Identified(msgspec.Struct, gc=False):
    """An object of which nothing is read that its author could make unreadable or costly."""

    metadata: _Identity = msgspec.field(default_factory=_Identity)


class NodeList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class FilterArgs(_Envelope):
    pod: msgspec.Raw
    node_names: list[str] | None = None
    nodes: NodeList | None = None
    """Sent instead of names unless the scheduler's config says `nodeCacheCapable: true`."""


class PodArgs(_Envelope):
    pod: msgspec.Raw


class FilterResult(_Envelope):
    node_names: list[str] | None = None
    nodes: NodeList | None = None
    failed_and_unresolvable_nodes: dict[str, str] | None = None
    error: str = ""


class MetaPod(_Envelope):
    uid: str = msgspec.field(name="UID")


class MetaVictims(_Envelope, omit_defaults=False):
    pods: list[MetaPod] | None = None
    budget_violations: int = msgspec.field(default=0, name="NumPDBViolations")


class Victims(_Envelope):
    pods: list[Identified] | None = None
    budget_violations: int = msgspec.field(default=0, name="NumPDBViolations")


class PreemptArgs(_Envelope):
    pod: msgspec.Raw
    node_name_to_victims: dict[str, Victims] | None = None
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None

    def candidates(self) -> dict[str, MetaVictims]:
        return self.node_name_to_meta_victims or {
            node: MetaVictims(
                [MetaPod(pod.metadata.uid) for pod in victims.pods or ()], victims.budget_violations
            )
            for node, victims in (self.node_name_to_victims or {}).items()
        }


class PreemptResult(_Envelope):
    node_name_to_meta_victims: dict[str, MetaVictims]


class BindArgs(_Envelope):
    pod_name: str
    pod_namespace: str
    node: str
    pod_uid: str = msgspec.field(name="PodUID")


class Outcome(_Envelope):
    """The reply to bind, and the body of any HTTP error."""

    error: str = ""
