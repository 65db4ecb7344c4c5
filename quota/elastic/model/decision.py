"""The answer to "does this pod fit?", as data, and the one message that is rendered from it."""

from __future__ import annotations

import enum

import msgspec

from quota.resources import amount_text


class Reason(enum.Enum):
    FITS = "fits"
    BACKFILL = "backfill"
    """It fits, past its runtime, in room that nobody else can use."""
    OVER_RUNTIME = "over_runtime"
    OVER_MAX = "over_max"
    OVER_MIN = "over_min"
    """Non-preemptible pods must stay within min."""
    OVER_BUDGET = "over_budget"
    """A budget is spent, and the pod is above the effective min."""
    KEPT_FOR_ANOTHER = "kept_for_another"
    """The room was freed for a nominated pod."""
    QUEUED = "queued"
    """The quota or the room is due to a pod that is ahead in the queue."""
    GROUP_REMOVED = "group_removed"
    """The pod's namespace has just lost its group, which may be about to come back."""
    UNKNOWN_NAMESPACE = "unknown_namespace"
    """Some group selects namespaces by label, and the labels of the pod's have not been seen yet."""
    UNKNOWN_DEVICES = "unknown_devices"
    """What the pod's claims come to cannot be told yet."""
    INCOMPLETE_GANG = "incomplete_gang"
    """Too few of the gang's pods exist, or could start."""
    GANG_NO_ROOM = "gang_no_room"
    """The nodes have no room for all of the gang's pods at once."""
    GANG_TOO_LARGE = "gang_too_large"
    """The nodes could not hold all of the gang's pods even if they were empty. More nodes may come."""
    GANG_BACKS_OFF = "gang_backs_off"
    LARGER_THAN_MAX = "larger_than_max"
    LARGER_THAN_MIN = "larger_than_min"
    """The pod is non-preemptible, or the group has a weight of zero and so cannot borrow."""
    UNKNOWN_GROUP = "unknown_group"
    INVALID_GROUP = "invalid_group"
    FORBIDDEN_GROUP = "forbidden_group"
    NO_GROUP = "no_group"
    TOO_COMPLEX = "too_complex"
    """Some list in the pod is longer than fairweir will judge."""
    INVALID_GANG = "invalid_gang"
    """The gang's pods disagree, or what they say cannot be read."""

    # Each member is one object, and an enum's own hash is a Python call.
    __hash__ = object.__hash__

    @property
    def never(self) -> bool:
        """Whether waiting cannot help: the pod or a spec has to change."""
        return self not in _FOR_NOW


_FOR_NOW = frozenset(
    (
        Reason.FITS,
        Reason.BACKFILL,
        Reason.OVER_RUNTIME,
        Reason.OVER_MAX,
        Reason.OVER_MIN,
        Reason.OVER_BUDGET,
        Reason.KEPT_FOR_ANOTHER,
        Reason.QUEUED,
        Reason.GROUP_REMOVED,
        Reason.UNKNOWN_NAMESPACE,
        Reason.UNKNOWN_DEVICES,
        Reason.INCOMPLETE_GANG,
        Reason.GANG_NO_ROOM,
        Reason.GANG_TOO_LARGE,
        Reason.GANG_BACKS_OFF,
    )
)


_MESSAGES = {
    Reason.FITS: "",
    Reason.BACKFILL: "{group} borrows idle room past its runtime",
    Reason.UNKNOWN_GROUP: "{group} does not exist",
    Reason.INVALID_GROUP: "{group} is invalid: {detail}",
    Reason.FORBIDDEN_GROUP: "{group} may not be used from this pod's namespace",
    Reason.NO_GROUP: "the pod is in no quota group, and one is required",
    Reason.GROUP_REMOVED: "this pod's namespace has just lost {group}, and waits a while for a group to claim it",
    Reason.UNKNOWN_NAMESPACE: "the labels of this pod's namespace are not known yet, and a quota group may select it",
    Reason.UNKNOWN_DEVICES: "the pod's devices cannot be counted yet: {detail}",
    Reason.TOO_COMPLEX: "the pod is too complex to judge: {detail}",
    Reason.INCOMPLETE_GANG: "gang {gang} is not ready to start: {detail}",
    Reason.GANG_NO_ROOM: "gang {gang} has no room: {detail}",
    Reason.GANG_TOO_LARGE: "gang {gang} has no room: {detail}",
    Reason.GANG_BACKS_OFF: "gang {gang} is not ready to start: its last start failed, and it backs off",
    Reason.INVALID_GANG: "gang {gang} is invalid: {detail}",
    Reason.KEPT_FOR_ANOTHER: "{group} must wait: the free {exceeded} is kept for another pod",
    Reason.QUEUED: "{group} must wait its turn: the free {exceeded} is due to a pod that is ahead in the queue",
}
"""For the reasons that name no limit."""
NOT_LENT = "other groups do not lend"
"""The detail of a refusal by a max or the capacity, where the idle mins that are not lent count as used."""
_BY_MIN = frozenset((Reason.OVER_MIN, Reason.LARGER_THAN_MIN))


class Shortfall(msgspec.Struct, frozen=True, gc=False):
    """`used + requested > limit`, in millicores for cpu and whole units otherwise."""

    resource: str
    requested: int
    used: int
    limit: int
    limit_kind: str
    """`runtime`, `max`, `min` or `capacity`; or `budget`, for the effective min that a spent one leaves."""
    estimated: bool = False
    """Whether `limit` is an upper bound. That is enough to refuse, and spares a pass over many siblings."""


class Decision(msgspec.Struct, frozen=True, gc=False):
    fits: bool
    reason: Reason
    quota: str
    """The pod's group; where it may not have one, the group that it names."""
    limited_by: str = ""
    """The group whose limit binds."""
    shortfalls: tuple[Shortfall, ...] = ()
    """Sorted by resource."""
    detail: str = ""
    """What is wrong with an invalid group or the pod, why a group cannot go past its min, or `NOT_LENT`."""
    outgrown: tuple[Shortfall, ...] = ()
    """The limits of `limited_by` that the pod exceeds on its own. `shortfalls` are of the first rule that fails."""
    gang: str = ""
    """Where the refusal is of the pod's whole gang, its key. The shortfalls are then the gang's."""
    flavor: str = ""
    """Of a pod that fits: the flavor that it is charged for, and must run on."""

    @property
    def exceeded(self) -> list[str]:
        return [shortfall.resource for shortfall in self.shortfalls]

    @property
    def message(self) -> str:
        """One line with no live figures, because a message that changes puts kube-scheduler in a hot loop."""
        group = f"quota group {self.quota}"
        if (text := _MESSAGES.get(self.reason)) is not None:
            exceeded = ", ".join(self.exceeded) or "room on nodes"
            return text.format(group=group, detail=self.detail, exceeded=exceeded, gang=self.gang)
        if is_for_unlent(self):
            return f"{group} must wait: the free {', '.join(self.exceeded)} is kept for groups that do not lend it"
        whose = "its" if self.limited_by == self.quota else f"{self.limited_by}'s"
        binding = self.outgrown or self.shortfalls
        by_kind: dict[str, list[Shortfall]] = {}
        for shortfall in binding:
            by_kind.setdefault(shortfall.limit_kind, []).append(shortfall)
        limits = " and ".join([f"{whose} {_limit(kind, alike)}" for kind, alike in by_kind.items()])
        if self.reason in _BY_MIN:
            limits += (
                f", and {self.detail}" if self.detail else ", which non-preemptible pods must stay within"
            )
        if self.reason in _FOR_NOW:
            return f"{group} would exceed {limits}" + f" with all of gang {self.gang}" * bool(self.gang)
        if others := [name for name in self.exceeded if all(name != each.resource for each in binding)]:
            limits += f"; it also lacks {', '.join(others)} for now"
        what = f"gang {self.gang}" if self.gang else "this pod"
        return f"{group} can never fit {what}: it would exceed {limits}"


def is_for_unlent(refusal: Decision) -> bool:
    """Whether the pod is within its runtimes, and what is free is another group's min that is not lent."""
    return refusal.detail == NOT_LENT


def _limit(kind: str, shortfalls: list[Shortfall]) -> str:
    """Such as `max for cpu (4) and memory (8Gi)`."""
    is_live = kind in ("runtime", "budget")
    *others, last = [
        each.resource if is_live else f"{each.resource} ({amount_text(each.resource, each.limit)})"
        for each in shortfalls
    ]
    resources = f"{', '.join(others)} and {last}" if others else last
    if kind == "runtime":
        return f"runtime (current share) for {resources}"
    if kind == "budget":
        return f"effective min for {resources}, the budget for which is spent"
    return f"{kind} for {resources}"
