"""From what applying an object would come to, to its message."""

from __future__ import annotations

from quota.elastic.engine import Start
from quota.resourcequota import Refusal, Verdict
from quota.resourcequota.lister import namespace_of
from server.rpc.convert import write_decision
from server.rpc.generated.resource_quota_pb2 import ObjectForecast, Stop
from server.service.forecasts import Outcome


def write_outcome(outcome: Outcome) -> ObjectForecast:
    item, forecast, start = outcome.item, outcome.forecast, outcome.start
    message = ObjectForecast(
        kind=item.kind, namespace=namespace_of(item), name=item.metadata.name, group=outcome.group
    )
    if forecast is None:
        message.exists = True
        return message
    message.has_pods = forecast.expansion.template is not None
    message.wanted, message.accepted = forecast.wanted, forecast.accepted
    message.starting = start.count if start else 0
    if verdict := forecast.stopped_by:
        message.stops.append(_refused(verdict, _cause(verdict), forecast.wanted - forecast.accepted))
    if forecast.stranded_by:
        message.stops.append(_refused(forecast.stranded_by, Stop.CAUSE_VOLUME_CLAIM, forecast.stranded))
    waiting = forecast.accepted - forecast.stranded - message.starting
    if outcome.gated:
        message.stops.add(
            cause=Stop.CAUSE_SCHEDULING_GATE, replicas=waiting, message="the pod has a scheduling gate"
        )
    elif start and waiting:
        message.stops.append(_unstarted(start, waiting))
    return message


def _cause(verdict: Verdict) -> Stop.Cause.ValueType:
    if verdict.refusal is Refusal.UNKNOWN:
        return Stop.CAUSE_UNKNOWN_USAGE
    return Stop.CAUSE_RESOURCE_QUOTA if verdict.quota else Stop.CAUSE_ADMISSION


def _refused(verdict: Verdict, cause: Stop.Cause.ValueType, replicas: int) -> Stop:
    return Stop(cause=cause, replicas=replicas, limited_by=verdict.quota, message=verdict.message)


def _unstarted(start: Start, replicas: int) -> Stop:
    if decision := start.refusal:
        stop = Stop(
            cause=Stop.CAUSE_ELASTIC_QUOTA,
            replicas=replicas,
            limited_by=decision.limited_by,
            message=decision.message,
        )
        write_decision(decision, stop.decision)
        return stop
    lack = f"the cluster has too little free {', '.join(start.lacking)}"
    message = lack if start.lacking else "no node that the pod may run on has room for it"
    return Stop(cause=Stop.CAUSE_NO_ROOM, replicas=replicas, message=message)
