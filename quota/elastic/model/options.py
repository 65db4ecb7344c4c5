"""The switches of a `GroupQuotaManager`."""

from __future__ import annotations

from dataclasses import dataclass

from quota.resources import NO_RESOURCES, ResourceList


@dataclass(frozen=True, kw_only=True, slots=True)
class Options:
    scale_min: bool = True
    """Shrink siblings' mins in proportion when their parent has less than their sum."""
    check_parent: bool = True
    """A pod must also fit in the runtime of each ancestor."""
    guarantee_usage: bool = False
    """No group lends, and what a group uses is never shared out again."""
    backfill: bool = False
    """Let a pod go past its runtime into room that no waiting pod can use within its own share."""
    queue: bool = False
    """Refuse a pod whose quota or room is due to a waiting pod that is ahead of it."""
    reserve_after: float = 600.0
    """With `queue`: the age in seconds at which a pod that does not fit stops letting smaller ones pass."""
    hold_time: float = 30.0
    """Seconds for which `reserve` holds quota."""
    default_max: ResourceList = NO_RESOURCES
    """A ceiling for the default group."""
    in_cluster: bool = False
    """Pods come from tenants and not from a trusted caller, so that nothing unusable may take a share.

    A pod that names no known group waits, and a waiting pod that is larger than a max on its path, or that no
    node accepts, is no demand.
    """
    system_namespaces: frozenset[str] | None = None
    """The namespaces that may name the system group; None for all.

    Once set, it also keeps a pod whose namespace has a group from naming the default group instead.
    """
    restrict_namespaces: bool = False
    """A pod may name only the group of its namespace, or one below it."""
    require_group: bool = False
    """Refuse pods that match no group, except in the system namespaces."""
    max_grace: float = 600.0
    """Seconds. A victim's grace period is cut to this."""
    start_timeout: float = 600.0
    """Seconds for which a gang may be partly bound before it is taken back, and a released pod may be unbound."""
    gates: bool = False
    """With `in_cluster`: pods wait behind a scheduling gate, and no scheduler asks about them."""
    half_life: float | None = None
    """Seconds. Groups that have borrowed less lately get spare capacity first; what is this old counts for half."""


def schedules(options: Options) -> bool:
    """Whether the engine orders real pods. Otherwise it only answers, with figures that are exactly Koordinator's."""
    return options.in_cluster or options.queue
