"""The min, max, weight and lending limit of each resource that a group counts, from its spec and its parent's maxes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from quota.elastic.model.flavor import Flavors
from quota.elastic.model.spec import QuotaSpec, counted_by_min
from quota.elastic.sharing.account import UNLIMITED


class Terms(NamedTuple):
    min: int
    max: int
    weight: int
    lending_limit: int


def stated_maxes(spec: QuotaSpec, inherited: Mapping[str, int]) -> dict[str, int]:
    stated = dict.fromkeys(counted_by_min(spec), UNLIMITED)
    stated |= {**inherited, **dict.fromkeys(spec.no_ceiling, UNLIMITED), **spec.max.amounts}
    return {resource: max(0, ceiling) for resource, ceiling in stated.items()}


def terms_of(spec: QuotaSpec, stated: Mapping[str, int], flavors: Flavors) -> dict[str, Terms]:
    """A flavor that the spec omits has a min of zero, and the plain max, weight and lending limit.

    Say it names only `gpu@h100`, with a max of 2. Then `gpu` is counted too, with no ceiling and a weight of 2.
    """
    mins = flavors.with_plain_totals(spec.min).amounts
    weights = {} if spec.shared_weight.is_zero() and not spec.is_quota_group else spec.shared_weight.amounts

    def own(resource: str, ceiling: int) -> Terms:
        guarantee = max(0, min(mins.get(resource, 0), ceiling))
        weight = max(guarantee, int(spec.is_quota_group)) if ceiling == UNLIMITED else ceiling
        if resource in weights or (weights and resource in spec.max):
            weight = max(0, weights.get(resource, 0))
        return Terms(guarantee, ceiling, weight, max(0, spec.lending_limit.amounts.get(resource, UNLIMITED)))

    terms = {name: own(name, ceiling) for name, ceiling in stated.items()}
    for resource in dict.fromkeys(map(flavors.plain, stated)) if flavors.by_name else ():
        names = flavors.of(resource)
        if resource not in terms:
            weight = weights.get(resource, max(1, sum(terms[name].weight for name in names if name in terms)))
            terms[resource] = own(resource, UNLIMITED)._replace(weight=max(0, weight))
        plain = terms[resource]
        for name in names:
            its = own(name, min(stated.get(name, UNLIMITED), plain.max))
            has_own_weight = name in weights or (name in spec.max and not weights)
            terms[name] = its._replace(
                weight=its.weight if has_own_weight else plain.weight,
                lending_limit=min(its.lending_limit, plain.lending_limit),
            )
        # What is not lent of a flavor is not lent of the plain resource either.
        if unlent := sum(max(0, terms[name].min - terms[name].lending_limit) for name in names):
            terms[resource] = plain._replace(
                lending_limit=max(0, min(plain.lending_limit, plain.min - unlent))
            )
    return terms
