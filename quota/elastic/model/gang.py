"""What a pod says of its gang, and the minimum that its members' words add up to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from quota.resources import NO_RESOURCES, ResourceList

MOST_MEMBERS = 8192
"""The most pods that a gang may have before it starts, since it is planned in one piece."""


class Gang(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """The pods of one namespace that give the same name start together, or not at all."""

    name: str
    size: int = 0
    """The least number of members that may run. 0 leaves it to the other members to say."""
    topology: str = ""
    """A node label, such as a rack's. All members run on nodes that have the same value of it."""
    later_requests: ResourceList = NO_RESOURCES
    """What the members that come only once this one runs will request, in all. It counts as used from the start."""
    role: str = ""
    role_size: int = 0
    """How many members of this pod's role the minimum must have."""
    roles: tuple[str, ...] = ()
    """The roles that the minimum must have, whether their pods exist yet or not."""
    spans_namespaces: bool = False
    """If so, `name` alone is the key. It must list each of the namespaces, so that no other's pods can join."""
    problem: str = ""
    """Why the gang's size cannot be told."""

    def key(self, namespace: str) -> str:
        return self.name if self.spans_namespaces or not namespace else f"{namespace}/{self.name}"


class Minimum(NamedTuple):
    """Say the size is 3, with one of the role `head`. Four workers do not meet that; two and the head do."""

    size: int
    roles: Mapping[str, int]

    @classmethod
    def of(cls, stated: Collection[Gang]) -> Minimum | None:
        """None if nobody states one. Where the members disagree, it is the least that any states."""
        roles: dict[str, int] = {}
        for each in stated:
            if each.role_size:
                roles[each.role] = min(each.role_size, roles.get(each.role, each.role_size))
        roles = {role: 1 for each in stated for role in each.roles} | roles
        size = max(min((each.size for each in stated if each.size), default=0), sum(roles.values()))
        return cls(size, roles) if size else None

    def is_met(self, by_role: Mapping[str, int]) -> bool:
        return sum(by_role.values()) >= self.size and all(
            by_role.get(role, 0) >= count for role, count in self.roles.items()
        )


def gang_uid(key: str) -> str:
    """What stands for a whole gang where a lone pod has its UID. Messages can show it as it is."""
    return f"gang {key}"


def disagreement(stated: Collection[Gang]) -> str:
    """What is wrong with what the members say; empty if nothing is. It has no figure that changes as pods come."""
    if problems := [each.problem for each in stated if each.problem]:
        return min(problems)
    role_sizes = {(each.role, each.role_size) for each in stated if each.role_size}
    if len({each.size for each in stated if each.size}) > 1 or len(dict(role_sizes)) < len(role_sizes):
        return "its pods state different sizes"
    if len({each.topology for each in stated if each.topology}) > 1:
        return "its pods state different topology keys"
    return ""
