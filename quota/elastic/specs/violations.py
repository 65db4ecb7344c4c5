"""A rule that a spec breaks, and whether a change breaks it anew."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, replace

from quota.elastic.model.errors import SpecError


class Rule(enum.Enum):
    EXISTS = enum.auto()
    """`subject` is the name that no group has."""
    MINS_FIT_PARENT = enum.auto()
    """`group` is the parent, and `others` are its children that have a min."""
    NO_CYCLE = enum.auto()
    """`subject` is the first group on the cycle that `group` leads to, which may be itself."""
    CLAIMED_ONCE = enum.auto()
    KEEPS_TREE = enum.auto()
    NOT_IN_USE = enum.auto()
    """`subject` says why the group cannot be deleted."""
    FLAVOR_EXISTS = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True, slots=True)
class Violation:
    group: str
    field: str
    problem: str
    rule: Rule = Rule.OTHER
    subject: str = ""
    excess: int = 0
    """By how much an amount is out of range."""
    is_new: bool = True
    """False if the rule was broken already, and no less so. A change with only such violations is a repair."""
    others: tuple[str, ...] = ()
    """Further groups, any of which may be the one at fault."""

    @classmethod
    def of(cls, error: SpecError) -> Violation:
        return cls(error.group, error.field, error.problem)

    @property
    def text(self) -> str:
        return f"{self.field}: {self.problem}"

    def error(self) -> SpecError:
        return SpecError(self.group, self.field, self.problem)


def compared_with(after: Iterable[Violation], before: Iterable[Violation]) -> list[Violation]:
    """`after`, in which those that `before` has too, and no less so, are not new."""
    old = {_identity(each): each.excess for each in before}
    return [replace(it, is_new=it.is_new and it.excess > old.get(_identity(it), -1)) for it in after]


def _identity(violation: Violation) -> tuple[str, ...]:
    if violation.rule in (Rule.MINS_FIT_PARENT, Rule.FLAVOR_EXISTS):
        return violation.group, violation.field, violation.rule.name
    return violation.group, violation.field, "" if violation.excess else violation.problem
