"""Explanations and forecasts as protobuf messages."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from quota.elastic import Decision
from quota.elastic.engine import ChangeForecast, Rule, Violation, findings
from quota.resources import amount_text
from quota.steps import Steps
from server.rpc.convert import write_decision, write_pod
from server.rpc.generated.insight_pb2 import ExplainResponse, WhatIfResponse
from server.service.explain import Explanation

_MAX_INT32 = 2**31 - 1
"""A pod may state a size for its gang that the field cannot hold."""


def write_explanation(explanation: Explanation, shadow: bool) -> ExplainResponse:
    found = explanation.found
    response = ExplainResponse(
        headline=explanation.headline,
        lines=explanation.lines,
        standing=ExplainResponse.Standing.Value(f"STANDING_{found.status.name}"),
        path=found.path,
        route=ExplainResponse.Route.Value(f"ROUTE_{found.route.name}"),
        shares=map(_share, found.shares),
        holders=map(_holder, found.holders),
        remedies=map(_remedy, found.remedies),
        reclaim=_reclaim(found.reclaim) if found.reclaim else None,
        pods_ahead=found.queue.ahead if found.queue else 0,
        queue=_queue(found.queue) if found.queue and found.queue.is_enforced else None,
        gang=_gang(found.gang) if found.gang else None,
        deadlock=_deadlock(found.deadlock) if found.deadlock else None,
        flavors=found.flavors,
        other_flavors=found.other_flavors,
        pod=found.pod.key,
    )
    if workload := explanation.workload:
        owner = workload.owner
        response.workload.CopyFrom(
            ExplainResponse.Workload(kind=owner.kind, name=owner.key, pods=workload.pods)
        )
    if found.expected_start and found.expected_start.at is not None:
        response.queue.expected_start_seconds = max(0.0, found.expected_start.at - found.now)
    for each in found.by_flavor:
        standing = ExplainResponse.Standing.Value(f"STANDING_{each.status.name}")
        write_decision(
            each.decision, response.by_flavor.add(flavors=each.flavors, standing=standing).decision
        )
    write_decision(as_enforced(found.decision, shadow), response.decision)
    return response


def as_enforced(decision: Decision, shadow: bool) -> Decision:
    """In shadow mode every pod passes, and the rest of the decision says why it would not have."""
    return replace(decision, fits=True) if shadow else decision


def write_violations(errors: list[Violation]) -> WhatIfResponse:
    return WhatIfResponse(
        violations=[
            WhatIfResponse.Violation(
                quota=error.group,
                field=error.field,
                problem=error.problem,
                missing_quota=error.subject if error.rule is Rule.EXISTS else "",
            )
            for error in errors
        ]
    )


def write_forecast(forecast: ChangeForecast) -> Steps[WhatIfResponse]:
    response = WhatIfResponse(
        runtimes_total=forecast.runtimes.total,
        over_limit_total=forecast.over_limit.total,
        lost_namespaces_total=forecast.lost_namespaces.total,
    )
    for lost in forecast.lost_namespaces.first:
        response.lost_namespaces.add(
            namespace=lost.namespace, quota=lost.group, pods=lost.pods, effect=lost.effect
        )
    for change in forecast.runtimes.first:
        amounts = _texts(change.resource, before=change.before, after=change.after, used=change.used)
        response.runtimes.add(quota=change.group, resource=change.resource, **amounts)
        yield
    for over in forecast.over_limit.first:
        amounts = _texts(over.resource, used=over.used, runtime=over.runtime, max=over.max)
        response.over_limit.add(quota=over.group, resource=over.resource, **amounts)
        yield
    for outcomes, into in (
        (forecast.started, response.started),
        (forecast.evicted, response.evicted),
        (forecast.held_back, response.held_back),
        (forecast.spared, response.spared),
        (forecast.stranded, response.stranded),
        (forecast.group_gone, response.group_gone),
        (forecast.shielded, response.shielded),
    ):
        into.total = outcomes.total
        for outcome in outcomes.first:
            effect = into.pods.add(pod=write_pod(outcome.pod, outcome.group), why=outcome.why)
            if outcome.gang:
                effect.gang, effect.gang_pods = outcome.gang, outcome.pods
                effect.gang_requests.update(_quantities(outcome.gang_requests or {}))
            yield
    return response


def _share(share: findings.Share) -> ExplainResponse.Share:
    same = ("parent_runtime", "total_min", "min", "guarantee", "max", "request", "runtime", "used")
    amounts = _texts(
        share.resource, shared_weight=share.weight, **{name: getattr(share, name) for name in same}
    )
    return ExplainResponse.Share(quota=share.group, resource=share.resource, parent=share.parent, **amounts)


def _holder(holder: findings.Holder) -> ExplainResponse.Holder:
    resource = holder.resource
    return ExplainResponse.Holder(
        quota=holder.group,
        resource=resource,
        used=amount_text(resource, holder.used),
        over_runtime=amount_text(resource, holder.over_runtime),
        workloads=[
            ExplainResponse.Workload(
                kind=each.owner.kind,
                name=each.owner.key,
                pods=each.pods,
                used=amount_text(resource, each.used),
            )
            for each in holder.workloads
        ],
        other_workloads=holder.other_workloads,
    )


def _remedy(remedy: findings.Remedy) -> ExplainResponse.Remedy:
    steps = [
        ExplainResponse.Step(
            action=ExplainResponse.Action.Value(f"ACTION_{step.action.name}"),
            quota=step.group,
            resource=step.resource,
            amount=amount_text(step.resource, step.amount),
        )
        for step in remedy.steps
    ]
    return ExplainResponse.Remedy(steps=steps, sufficient=remedy.sufficient, flavors=remedy.flavors)


def _queue(place: findings.QueuePlace) -> ExplainResponse.Queue:
    return ExplainResponse.Queue(
        position=0 if place.backs_off_for is not None else place.ahead + 1,
        length=place.waiting,
        ahead=place.first_ahead,
        reserved_for=_reserved(place.own) if place.own else None,
        reserved_against=map(_reserved, place.against),
        reserves_in_seconds=place.overdue_in,
        backoff_seconds=place.backs_off_for,
    )


def _reserved(reserved: findings.Reserved) -> ExplainResponse.Reservation:
    return ExplainResponse.Reservation(
        kind=ExplainResponse.ReservationKind.Value(f"RESERVATION_KIND_{reserved.kind.name}"),
        pod=reserved.pod.key,
        quota=reserved.group,
        requests=reserved.requests.to_strings(),
        node_name=min(reserved.nodes, default=""),
        gang=reserved.gang,
        node_names=reserved.nodes,
    )


def _reclaim(reclaim: findings.Prospect) -> ExplainResponse.Reclaim:
    return ExplainResponse.Reclaim(
        stage=ExplainResponse.Stage.Value(f"STAGE_{reclaim.stage.name}"),
        node_name=min(reclaim.nodes, default=""),
        node_names=reclaim.nodes,
        victim_gangs=sorted(set(reclaim.broken_gangs.values())),
        victims=[pod.key for pod in reclaim.victims],
        due_in_seconds=reclaim.due_in,
        flavors=reclaim.flavors,
    )


def _gang(gang: findings.GangFacts) -> ExplainResponse.Gang:
    needs, take_back = gang.needs, gang.take_back
    domain = needs.domain if needs else gang.domain
    disagreeing = (each.first_pod for difference in gang.differences for each in difference.statements)
    return ExplainResponse.Gang(
        name=gang.key,
        phase=ExplainResponse.GangPhase.Value(f"GANG_PHASE_{gang.phase.name}"),
        minimum=min(gang.minimum, _MAX_INT32),
        existing_pods=gang.existing,
        bound_pods=gang.bound,
        topology=needs.topology if needs else gang.topology,
        domain=domain[1] if domain else "",
        needs=None
        if needs is None
        else ExplainResponse.GangNeeds(
            pods=needs.pods,
            requests=_quantities(needs.requests),
            free=_quantities(needs.free),
            nodes=needs.nodes,
            pods_with_room=needs.pods_with_room,
        ),
        beyond_minimum=gang.is_beyond_minimum,
        missing_pods=gang.missing,
        missing_by_role=gang.missing_roles,
        unable_pods=[each.pod.key for each in gang.unable],
        disagreeing_pods=dict.fromkeys(disagreeing),
        backoff_seconds=gang.backs_off_for,
        take_back_in_seconds=take_back.due_in if take_back else None,
        take_back_budgets=take_back.budgets if take_back else (),
        set_aside=_quantities(gang.set_aside),
    )


def _deadlock(deadlock: findings.Deadlock) -> ExplainResponse.Deadlock:
    return ExplainResponse.Deadlock(
        drivers=deadlock.first,
        drivers_total=deadlock.drivers,
        held=_quantities(deadlock.held),
        later_requests=_quantities(deadlock.later_requests),
    )


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: amount_text(resource, amount) for resource, amount in amounts.items()}


def _texts(resource: str, **amounts: int | None) -> dict[str, str]:
    return {name: amount_text(resource, amount) for name, amount in amounts.items() if amount is not None}
