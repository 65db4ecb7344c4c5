"""ResourceQuota admission as a dry run, against usage that admitted requests can be added to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.lister import namespace_of
from quota.resourcequota.registry import Configuration
from quota.resourcequota.request import Request
from quota.resourcequota.scopes import scopes_of
from quota.resourcequota.usage import QuotaUsage
from quota.resourcequota.verdict import Refusal, Verdict
from quota.resources import NO_RESOURCES, ResourceList


class Ledger:
    """Quotas, of any namespaces, and their usage. Objects must come with their defaults applied."""

    def __init__(
        self, usages: Iterable[QuotaUsage], now: datetime, configuration: Configuration | None = None
    ) -> None:
        self._usages = sorted(usages, key=_key)
        self._now = now
        self._configuration = configuration or Configuration()
        self._charged: list[tuple[Request, int]] = []

    @property
    def usages(self) -> Sequence[QuotaUsage]:
        """The usage now, with all that has been charged."""
        return tuple(self._usages)

    def add(self, usage: QuotaUsage) -> None:
        """Take on a quota, in place of any of the same name, and charge it all that was charged before."""
        alone = Ledger([usage], self._now, self._configuration)
        for request, times in self._charged:
            if request.namespace == namespace_of(usage.quota):
                alone.charge(request, times)
        others = (other for other in self._usages if _key(other) != _key(usage))
        self._usages = sorted([*others, *alone.usages], key=_key)

    def admit(self, request: Request) -> Verdict:
        """What the API server's quota plugin would answer. Changes nothing."""
        evaluator = self._evaluator(request)
        if evaluator is None:
            return Verdict(request)
        charges = [(self._usages[index], charge) for index, charge in self._charges(request).items()]
        for usage, _ in charges:
            required = evaluator.matching_resources(usage.quota.spec.hard)
            if missing := evaluator.constraints(required, request.item):
                name = usage.quota.metadata.name
                return Verdict(request, Refusal.MISSING, name, tuple(sorted(missing)), missing=missing)
        if negative := evaluator.usage(request.item, self._now).negative_names():
            problem = f"quota usage is negative for resource(s): {','.join(negative)}"
            return Verdict(request, Refusal.FORBIDDEN, resources=tuple(negative), problems=(problem,))
        consumes = any(charge for _, charge in charges) if charges else self._growth(evaluator, request)
        if consumes and (uncovered := self._uncovered(evaluator, request, [usage for usage, _ in charges])):
            return uncovered
        # A certain refusal by one quota says more than doubt about another, so it comes first.
        for usage, charge in charges:
            hard = usage.quota.spec.hard
            if names := (usage.used + charge).mask(charge.keys() - usage.unknown).exceeded(hard):
                used = ResourceList({name: usage.used.get(name, 0) for name in names})
                figures = charge.mask(names), used, hard.mask(names)
                return Verdict(request, Refusal.EXCEEDED, usage.quota.metadata.name, tuple(names), *figures)
        for usage, charge in charges:
            if names := charge.intersection(usage.unknown):
                return Verdict(request, Refusal.UNKNOWN, usage.quota.metadata.name, tuple(names))
        return Verdict(request)

    def charge(self, request: Request, times: int = 1) -> None:
        """Add the request to the usage, whether it fits or not. As in Kubernetes, shrinking frees nothing."""
        self._charged.append((request, times))
        for index, charge in self._charges(request).items():
            usage = self._usages[index]
            known = charge.mask(name for name in usage.quota.spec.hard if name not in usage.unknown)
            self._usages[index] = replace(usage, used=usage.used + known * times)

    def fill(self, requests: Sequence[Request], times: int) -> tuple[int, Verdict | None]:
        """Admit and charge the requests in turn, `times` over, until one is refused.

        Returns the number of whole rounds and the refusal, if any. The cost does not depend on `times`.
        """
        rounds = self._room(requests, times)
        for request in requests if rounds else ():
            self.charge(request, rounds)
        for request in requests if rounds < times else ():
            verdict = self.admit(request)
            if not verdict.allowed:
                return rounds, verdict
            self.charge(request)
        return rounds, None

    def _room(self, requests: Sequence[Request], most: int) -> int:
        if not all(self.admit(request).allowed for request in requests):
            return 0
        totals: dict[int, ResourceList] = {}
        for request in requests:
            for index, charge in self._charges(request).items():
                totals[index] = totals.get(index, NO_RESOURCES) + charge
        for index, total in totals.items():
            hard = self._usages[index].quota.spec.hard
            free = hard - self._usages[index].used
            most = min([most, *(free[name] // total[name] for name in total.intersection(hard))])
        return most

    def _evaluator(self, request: Request) -> Evaluator[Any] | None:
        evaluator = self._configuration.evaluator_for(request.resource)
        return evaluator if evaluator and request.namespace and evaluator.handles(request) else None

    def _charges(self, request: Request) -> dict[int, ResourceList]:
        """What the request adds to each matching quota, by position; on entering a scope, all it uses."""
        evaluator = self._evaluator(request)
        if evaluator is None:
            return {}
        whole = evaluator.usage(request.item, self._now).without_zeros()
        growth = self._growth(evaluator, request)
        return {
            index: growth if request.old and evaluator.matches(usage.quota, request.old) else whole
            for index, usage in enumerate(self._usages)
            if namespace_of(usage.quota) == request.namespace and evaluator.matches(usage.quota, request.item)
        }

    def _growth(self, evaluator: Evaluator[Any], request: Request) -> ResourceList:
        before = evaluator.usage(request.old, self._now) if request.old else NO_RESOURCES
        return (evaluator.usage(request.item, self._now).max(before) - before).without_zeros()

    def _uncovered(
        self, evaluator: Evaluator[Any], request: Request, matching: list[QuotaUsage]
    ) -> Verdict | None:
        limited, item = self._configuration.limited_resources, request.item
        parts = [
            part for rule in limited if rule.resource == request.resource for part in rule.match_contains
        ]
        covered = {name for usage in matching for name in evaluator.matching_resources(usage.quota.spec.hard)}
        consumed = evaluator.usage(item, self._now).without_zeros().names()
        if names := [
            name for name in consumed if name not in covered and any(part in name for part in parts)
        ]:
            return Verdict(request, Refusal.UNCOVERED, resources=tuple(names))
        quotas = [usage.quota for usage in self._usages if namespace_of(usage.quota) == request.namespace]
        scopes = evaluator.uncovered_scopes(
            evaluator.matching_scopes(item, (scope for rule in limited for scope in rule.match_scopes)),
            evaluator.matching_scopes(item, (scope for quota in quotas for scope in scopes_of(quota))),
        )
        return Verdict(request, Refusal.UNCOVERED, scopes=tuple(scopes)) if scopes else None


def _key(usage: QuotaUsage) -> tuple[str, str]:
    return namespace_of(usage.quota), usage.quota.metadata.name
