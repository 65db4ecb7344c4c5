"""How a runtime is divided, as the rules state it. It imports nothing of fairweir."""

import math
from dataclasses import dataclass, field
from fractions import Fraction


def water_level(spare, needs, weights):
    """Each gets min(need, level x weight); units left by rounding go to the largest remainders, then by name."""
    short = {name for name, need in needs.items() if need > 0 and weights[name] > 0}
    given, spare = dict.fromkeys(needs, 0), max(0, spare)
    while short:
        level = Fraction(spare, sum(weights[name] for name in short))
        satisfied = {name for name in short if needs[name] <= level * weights[name]}
        if not satisfied:
            given |= {name: math.floor(level * weights[name]) for name in short}
            ranked = sorted(short, key=lambda name: (-(level * weights[name] % 1), name))
            for name in ranked[: spare - sum(given[name] for name in short)]:
                given[name] += 1
            break
        given |= {name: needs[name] for name in satisfied}
        spare -= sum(needs[name] for name in satisfied)
        short -= satisfied
    return given


def koordinator_rounds(spare, needs, weights):
    """Koordinator's way to nearly the same result: deal, take back what is declined, and deal again."""
    short = {name for name, need in needs.items() if need > 0 and weights[name] > 0}
    given = dict.fromkeys(needs, 0)
    while spare > 0 and short:
        total = sum(weights[name] for name in short)
        offers = {name: spare * weights[name] // total for name in short}
        ranked = sorted(short, key=lambda name: (-(spare * weights[name] % total), name))
        for name in ranked[: spare - sum(offers.values())]:
            offers[name] += 1
        for name, offer in offers.items():
            kept = min(offer, needs[name] - given[name])
            given[name] += kept
            spare -= kept
        short = {name for name in short if given[name] < needs[name]}
    return given


@dataclass(eq=False)
class Share:
    """One group's figures for one resource."""

    name: str
    min: int = 0
    max: float = math.inf
    shared_weight: int = 0
    lends: bool = True
    parent: "Share | None" = None
    children: list = field(default_factory=list)
    used: int = 0
    request: int = 0
    child_request: int = 0
    non_preemptible_used: int = 0
    non_preemptible_request: int = 0
    allocated: int = 0
    guaranteed: int = 0
    auto_scale_min: int = 0
    runtime: float = 0
    lending_limit: float = math.inf

    @property
    def unlent(self):
        return max(0, self.min - self.lending_limit) if self.lends else self.min

    @property
    def capped_request(self):
        return min(self.request, self.max)

    @property
    def effective_min(self):
        if not self.parent:
            return self.runtime
        mins = sum(each.min for each in self.parent.children)
        return self.min * min(self.parent.effective_min, mins) // (mins or 1)

    @property
    def kept(self):
        return min(self.unlent, self.effective_min)

    def descendants(self):
        return [each for child in self.children for each in (child, *child.descendants())]

    def idle_below(self, more):
        """The mins that are neither lent nor used, with `more` use by share."""
        return sum(max(it.idle_below(more), it.kept - it.used - more.get(it, 0)) for it in self.children)

    def path(self):
        """Itself, then each ancestor below the root."""
        return [self, *self.parent.path()] if self.parent else []


def divide(total, children, scale_min, deal=water_level, keeps_mins=False):
    """Set each child's `auto_scale_min` and `runtime`."""
    mins, needs = sum(child.min for child in children), {}
    for child in children:
        child.auto_scale_min = total * child.min // mins if scale_min and total < mins else child.min
        floor = max(child.auto_scale_min, child.guaranteed)
        child.runtime = min(floor, child.capped_request) if child.lends else floor
        needs[child.name] = child.capped_request - floor
    weights = {child.name: child.shared_weight for child in children}
    borrowed = deal(total - sum(child.runtime for child in children), needs, weights)
    for child in children:
        child.runtime += borrowed[child.name]
        if keeps_mins and not child.shared_weight and total >= sum(each.capped_request for each in children):
            child.runtime = max(child.runtime, min(child.min, child.capped_request))
