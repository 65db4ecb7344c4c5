"""What the manager raises for a bad or impossible call. A refusal is a `Decision`, never an error."""

from __future__ import annotations


class QuotaError(Exception):
    """The call changed nothing."""


class InvalidError(QuotaError, ValueError):
    """A spec, pod or capacity breaks a rule."""


class SpecError(InvalidError):
    def __init__(self, group: str, field: str, problem: str) -> None:
        shown = (
            group if group.isprintable() and 0 < len(group) <= 253 and " " not in group else repr(group[:80])
        )
        super().__init__(f"group {shown}: {field}: {problem}")
        self.group, self.field, self.problem = group, field, problem


class NotFoundError(QuotaError, LookupError):
    """There is no such group or pod."""


class InUseError(QuotaError):
    """The group cannot be deleted: it has children or is built in."""
