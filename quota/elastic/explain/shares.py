"""How the runtimes that refuse a pod arose, from the top-level group down."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.admission.trial import Trial
from quota.elastic.explain.findings import (
    Findings,
    Share,
)
from quota.elastic.model.workload import Workload
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.quota_state import QuotaState


def with_shares(state: QuotaState, found: Findings, workload: Workload) -> Findings:
    exceeded = found.decision.exceeded
    by_min = tuple(each for each in exceeded if _is_by_plain_min(state, workload, each))
    shares = _shares(state, workload, [each for each in exceeded if each not in by_min])
    return replace(found, shares=shares, by_plain_min=by_min)


def _shares(state: QuotaState, workload: Workload, resources: list[str]) -> tuple[Share, ...]:
    """With the pod counted as demand, as it is when quota is checked."""
    group = state.groups[workload.group]
    with Trial(state) as trial:
        trial.add_demand(group, workload.in_line.charge, -workload.info.is_demand)
        trial.add_demand(group, workload.charge)
        return tuple(
            _share(state, account, parent)
            for resource in resources
            for account in group.accounts[resource].path
            if (parent := account.parent) is not None
        )


def _share(state: QuotaState, account: Account, parent: Account) -> Share:
    return Share(
        group=account.name,
        resource=account.resource,
        parent=parent.name,
        parent_runtime=None if capacity_of(parent) is None else parent.runtime(),
        total_min=parent.calculator.mins,
        min=account.min,
        guarantee=account.guaranteed or account.scaled_min(state.options.scale_min),
        max=None if account.max == UNLIMITED else account.max,
        weight=account.stated_weight,
        stated_runtime=account.stated_runtimes({})[-1] if state.options.half_life and account.path else 0,
        request=account.request,
        runtime=account.runtime(),
        used=account.used,
    )


def _is_by_plain_min(state: QuotaState, workload: Workload, resource: str) -> bool:
    account = state.groups[workload.group].accounts.get(resource)
    if account is None or account.plain is None:
        return False
    return account.plain.min_covers(workload.charge.amounts[account.plain.resource], state.options.scale_min)
