"""The answer of `fairweir check`, for people: a line for each object, a line for each stop, and a verdict."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from quota import ResourceList
from server.cli.output import counted
from server.files.errors import one_line
from server.rpc.generated.resource_quota_pb2 import CheckObjectsResponse, ObjectForecast, Stop
from server.rpc.generated.scheduler_pb2 import (
    REASON_INCOMPLETE_GANG,
    REASON_INVALID_GANG,
    REASON_KEPT_FOR_ANOTHER,
    REASON_QUEUED,
)
from server.service.balance import SHOWN_AS, readable

_STOPPED_AS = {
    Stop.CAUSE_RESOURCE_QUOTA: "refused by ResourceQuota {}",
    Stop.CAUSE_ADMISSION: "refused by the API server",
    Stop.CAUSE_UNKNOWN_USAGE: "in doubt, as the server cannot see all that ResourceQuota {} counts",
    Stop.CAUSE_VOLUME_CLAIM: "left without a volume",
    Stop.CAUSE_RESOURCE_CLAIM: "left without devices",
    Stop.CAUSE_SCHEDULING_GATE: "gated",
    Stop.CAUSE_ELASTIC_QUOTA: "stopped by the elastic quota",
    Stop.CAUSE_NO_ROOM: "without room",
}


_CHANGES = {
    ObjectForecast.CHANGE_SCALE: "scaled; ",
    ObjectForecast.CHANGE_ROLLOUT: "rolled out; ",
    ObjectForecast.CHANGE_UPDATE: "changed; ",
}


def is_stopped(forecast: ObjectForecast) -> bool:
    """Whether it is certain to meet a limit."""
    return any(stop.cause != Stop.CAUSE_UNKNOWN_USAGE for stop in forecast.stops)


def report(response: CheckObjectsResponse) -> Text:
    lines = [line for each in response.objects for line in _describe(each)]
    shown = {line for each in response.objects for line in each.unchecked}
    lines += [Text(one_line(f"warning: {each}"), "yellow") for each in response.warnings if each not in shown]
    return Text("\n").join([*lines, Text(), _verdict(response)])


def _summary(forecast: ObjectForecast) -> str:
    change = _CHANGES.get(forecast.change, "")
    if forecast.change == ObjectForecast.CHANGE_NONE:
        return "exists, with no change that quota counts"
    if not forecast.has_pods:
        if not forecast.wanted:
            return "exists"
        return change + ("accepted" if forecast.accepted else "not accepted")
    if forecast.exists and not forecast.wanted:
        return change + "no pod would be added"
    if forecast.change == ObjectForecast.CHANGE_ROLLOUT and is_stopped(forecast):
        change = "the rollout would hang; "
    figures = f"{change}{forecast.wanted} {'new ' * forecast.exists}wanted, {forecast.accepted} accepted"
    if forecast.bypassing and forecast.bypassing == forecast.accepted:
        return f"{figures}, {forecast.bypassing} would bypass the elastic quota"
    when = "in turn" if forecast.change == ObjectForecast.CHANGE_ROLLOUT else "now"
    group = f" in group {SHOWN_AS.get(forecast.group, forecast.group)}" if forecast.group else ""
    flavors = ", ".join(f"{count} on {name}" for name, count in sorted(forecast.starting_by_flavor.items()))
    if flavors and (others := forecast.starting - sum(forecast.starting_by_flavor.values())) > 0:
        flavors += f", {others} on no flavor"
    return f"{figures}, {forecast.starting} would start {when}{group}{f' ({flavors})' * bool(flavors)}"


def _describe(forecast: ObjectForecast) -> Iterator[Text]:
    key = f"{forecast.namespace}/{forecast.name}" if forecast.namespace else forecast.name
    title = Text.assemble((one_line(f"{forecast.kind} {key}"), "bold"), ": ")
    colour = "red" if is_stopped(forecast) else "yellow" if forecast.stops or forecast.unchecked else "green"
    yield title + Text(one_line(_summary(forecast)), colour)
    for line in forecast.unchecked:
        yield Text(one_line(f"  cannot tell: {line}"), "yellow")
    for stop in forecast.stops:
        count = f"{stop.replicas} " if forecast.has_pods and stop.replicas else ""
        role = f"{stop.pod_set}: " if stop.pod_set else ""
        is_unready = stop.decision.reason in (REASON_INCOMPLETE_GANG, REASON_INVALID_GANG)
        outcome = "held back by their gang" if is_unready else _STOPPED_AS[stop.cause].format(stop.limited_by)
        yield Text(one_line(f"  {role}{count}{outcome}"))
        yield Text(one_line(f"    {stop.message}"), "dim")
        taken = (
            "used or reserved" if stop.decision.reason in (REASON_QUEUED, REASON_KEPT_FOR_ANOTHER) else "used"
        )
        for each in stop.decision.shortfalls:
            asked, used, limit = (
                readable(each.resource, ResourceList({each.resource: amount}).amounts[each.resource])
                for amount in (each.requested, each.used, each.limit)
            )
            who = "the gang" if stop.gang else "the next pod"
            detail = f"{each.resource}: {who} asks for {asked}, with {used} of {limit} {taken} by then"
            yield Text(one_line(f"    {detail}"), "dim")


def _verdict(response: CheckObjectsResponse) -> Text:
    objects = response.objects
    changed = [each for each in objects if each.change != ObjectForecast.CHANGE_NONE]
    what = "new or changed" if any(each.exists for each in changed) else "new"
    wanted = sum(each.wanted for each in changed if each.has_pods)
    pods = f"{sum(each.starting for each in changed)} of {counted(wanted, 'pod')} would start"
    pods += "" if any(each.change == ObjectForecast.CHANGE_ROLLOUT for each in changed) else " now"
    stopped = sum(map(is_stopped, objects))
    doubtful = sum(1 for each in objects if each.unchecked or (each.stops and not is_stopped(each)))
    unchecked = f"{doubtful} of {counted(len(objects), 'object')} could not be checked in full"
    if stopped:
        parts = [f"{stopped} of {counted(len(changed), f'{what} object')} would meet a limit"]
        parts += [unchecked] if doubtful else [pods] if wanted else []
        return Text(f"No: {'; '.join(parts)}.", "bold red")
    if doubtful:
        return Text(f"Cannot tell: {unchecked}.", "bold yellow")
    if not changed:
        return Text("Yes: nothing that quota counts would change.", "bold green")
    return Text(
        f"Yes: all that is {what} would be accepted{f', and {pods}' if wanted else ''}.", "bold green"
    )
