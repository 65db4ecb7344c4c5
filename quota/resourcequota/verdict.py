"""The answer to a request, as data, and the API server's words for it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.objects.quotas import ScopeRequirement
from quota.resourcequota.request import Request
from quota.resources import NO_RESOURCES, ResourceList


class Refusal(enum.Enum):
    EXCEEDED = enum.auto()
    """`quota` has no room: see `requested`, `used` and `hard`."""
    MISSING = enum.auto()
    """`quota` requires figures that the object does not give: see `missing`."""
    UNKNOWN = enum.auto()
    """The usage of `resources` in `quota` cannot be known, so the real answer may be either."""
    UNCOVERED = enum.auto()
    """The configuration allows `resources` or `scopes` only under a quota, and there is none."""
    FORBIDDEN = enum.auto()
    """Another rule refuses it, such as a LimitRange or a missing PriorityClass: see `problems`."""
    INVALID = enum.auto()
    """The object's requests and limits contradict each other: see `problems`."""


@dataclass(frozen=True)
class Verdict:
    request: Request = field(repr=False)
    refusal: Refusal | None = None
    quota: str = ""
    """The name of the ResourceQuota that refuses."""
    resources: tuple[str, ...] = ()
    """The sorted names that are exceeded, missing, unknown or uncovered."""
    requested: ResourceList = NO_RESOURCES
    used: ResourceList = NO_RESOURCES
    hard: ResourceList = NO_RESOURCES
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each required name, the containers that leave it out."""
    scopes: tuple[ScopeRequirement, ...] = ()
    problems: tuple[str, ...] = ()

    @property
    def allowed(self) -> bool:
        return self.refusal is None

    @property
    def message(self) -> str:
        """What the API server would say. Empty if the request is allowed."""
        item = self.request.item
        if self.refusal is None:
            return ""
        if self.scopes:
            scopes = " ".join(f"{{{s.scope_name} {s.operator} [{' '.join(s.values)}]}}" for s in self.scopes)
            return f"insufficient quota to match these scopes: [{scopes}]"
        if self.refusal is Refusal.INVALID:
            return f'{item.kind} "{item.metadata.name}" is invalid: {self._cause()}'
        return f'{self.request.resource} "{item.metadata.name}" is forbidden: {self._cause()}'

    def _cause(self) -> str:
        match self.refusal:
            case Refusal.EXCEEDED:
                figures = f"requested: {self.requested}, used: {self.used}, limited: {self.hard}"
                return f"exceeded quota: {self.quota}, {figures}"
            case Refusal.MISSING:
                gaps = "; ".join(f"{name} for: {','.join(self.missing[name])}" for name in self.resources)
                return f"failed quota: {self.quota}: must specify {gaps}"
            case Refusal.UNKNOWN:
                return f"status unknown for quota: {self.quota}, resources: {','.join(self.resources)}"
            case Refusal.UNCOVERED:
                return f"insufficient quota to consume: {','.join(self.resources)}"
        distinct = list(dict.fromkeys(self.problems))
        return distinct[0] if len(distinct) == 1 else f"[{', '.join(distinct)}]"
