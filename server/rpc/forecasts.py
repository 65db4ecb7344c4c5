"""The forecast for one object of a check, as a protobuf message."""

from __future__ import annotations

from collections.abc import Iterator

from quota.elastic.engine import Start
from quota.objects.kinds import RESOURCE_CLAIMS
from quota.resourcequota import Refusal, Verdict
from quota.resourcequota.dryrun.plan import Change
from quota.resourcequota.lister import namespace_of
from server.rpc.convert import write_decision
from server.rpc.generated.resource_quota_pb2 import ObjectForecast, Stop
from server.service.checks.forecasts import ObjectOutcome, PodSetOutcome


def write_outcome(outcome: ObjectOutcome) -> ObjectForecast:
    item, parts = outcome.plan.source, outcome.parts
    message = ObjectForecast(
        kind=item.kind,
        namespace=namespace_of(item),
        name=item.metadata.name,
        exists=outcome.plan.change is not Change.CREATE,
        change=ObjectForecast.Change.Value(f"CHANGE_{outcome.plan.change.name}"),
        has_pods=any(part.forecast.expansion.template for part in parts),
        wanted=sum(part.forecast.wanted for part in parts),
        accepted=sum(part.forecast.accepted for part in parts),
        starting=sum(part.start.count for part in parts if part.start),
        bypassing=sum(part.forecast.accepted for part in parts if part.bypasses),
        group=next((part.group for part in parts if part.group), ""),
        unchecked=dict.fromkeys(outcome.unchecked),
    )
    for part in parts:
        for flavor, count in part.start.by_flavor.items() if part.start else ():
            if flavor:
                message.starting_by_flavor[flavor] += count
        for stop in _stops(part):
            stop.pod_set = part.forecast.expansion.pod_set
            message.stops.append(stop)
    return message


def _stops(part: PodSetOutcome) -> Iterator[Stop]:
    forecast, start = part.forecast, part.start
    if verdict := forecast.stopped_by:
        yield _refused(verdict, _cause(verdict), forecast.wanted - forecast.accepted)
    if forecast.stranded_by:
        yield _refused(forecast.stranded_by, _claims_cause(forecast.stranded_by), forecast.stranded)
    waiting = forecast.accepted - forecast.stranded - (start.count if start else 0)
    if part.gated:
        yield Stop(
            cause=Stop.CAUSE_SCHEDULING_GATE, replicas=waiting, message="the pod has a scheduling gate"
        )
    elif part.missing_claims:
        message = (
            f"PersistentVolumeClaim {part.missing_claims[0]} does not exist, and is not among these objects"
        )
        yield Stop(cause=Stop.CAUSE_VOLUME_CLAIM, replicas=waiting, message=message)
    elif start and waiting and not part.is_outdated:
        stop = _unstarted(start, waiting, part.why_unaccepted)
        if start.flavor_stops:
            stop.message = f"{stop.message}; {start.flavor_stops}" if start.gang else start.flavor_stops
        yield stop


def _cause(verdict: Verdict) -> Stop.Cause.ValueType:
    if verdict.refusal is Refusal.UNKNOWN:
        return Stop.CAUSE_UNKNOWN_USAGE
    return Stop.CAUSE_RESOURCE_QUOTA if verdict.quota else Stop.CAUSE_ADMISSION


def _claims_cause(verdict: Verdict) -> Stop.Cause.ValueType:
    if verdict.request.resource != RESOURCE_CLAIMS.resource:
        return Stop.CAUSE_VOLUME_CLAIM
    return Stop.CAUSE_UNKNOWN_USAGE if verdict.refusal is Refusal.UNKNOWN else Stop.CAUSE_RESOURCE_CLAIM


def _refused(verdict: Verdict, cause: Stop.Cause.ValueType, replicas: int) -> Stop:
    return Stop(cause=cause, replicas=replicas, limited_by=verdict.quota, message=verdict.message)


def _unstarted(start: Start, replicas: int, why_unaccepted: str) -> Stop:
    needs = f"{start.needs}: {why_unaccepted}" if why_unaccepted else start.needs
    if decision := start.refusal:
        stop = Stop(
            cause=Stop.CAUSE_ELASTIC_QUOTA,
            replicas=replicas,
            limited_by=decision.limited_by,
            message=f"{decision.message}; the gang {needs}" if needs else decision.message,
            gang=start.gang,
        )
        write_decision(decision, stop.decision)
        return stop
    if start.gang:
        message = f"gang {start.gang} {needs}"
        return Stop(cause=Stop.CAUSE_NO_ROOM, replicas=replicas, message=message, gang=start.gang)
    lack = f"the cluster has too little free {', '.join(start.lacking)}"
    message = lack if start.lacking else "no node that the pod may run on has room for it"
    return Stop(cause=Stop.CAUSE_NO_ROOM, replicas=replicas, message=message)
