"""The answer of `fairweir check`, for people: a line for each object, a line for each stop, and a verdict."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from quota import ResourceList
from server.files.errors import one_line
from server.rpc.generated.resource_quota_pb2 import CheckObjectsResponse, ObjectForecast, Stop
from server.rpc.generated.scheduler_pb2 import REASON_KEPT_FOR_ANOTHER, REASON_QUEUED
from server.service.balance import SHOWN_AS, readable

_FATES = {
    Stop.CAUSE_RESOURCE_QUOTA: "refused by ResourceQuota {}",
    Stop.CAUSE_ADMISSION: "refused by the API server",
    Stop.CAUSE_UNKNOWN_USAGE: "in doubt, as the server cannot see all that ResourceQuota {} counts",
    Stop.CAUSE_VOLUME_CLAIM: "left without a volume",
    Stop.CAUSE_SCHEDULING_GATE: "gated",
    Stop.CAUSE_ELASTIC_QUOTA: "stopped by the elastic quota",
    Stop.CAUSE_NO_ROOM: "without room",
}


def report(response: CheckObjectsResponse) -> Text:
    lines = [line for each in response.objects for line in _describe(each)]
    lines += [Text(one_line(f"warning: {warning}"), "yellow") for warning in response.warnings]
    return Text("\n").join([*lines, Text(), _verdict(response)])


def _describe(forecast: ObjectForecast) -> Iterator[Text]:
    key = f"{forecast.namespace}/{forecast.name}" if forecast.namespace else forecast.name
    title = Text.assemble((one_line(f"{forecast.kind} {key}"), "bold"), ": ")
    if forecast.exists:
        yield title + Text(
            "exists already, so it is not charged again; changes to it are not checked", "yellow"
        )
        return
    if forecast.has_pods:
        group = f" in group {SHOWN_AS.get(forecast.group, forecast.group)}" if forecast.group else ""
        figures = (
            f"{forecast.wanted} wanted, {forecast.accepted} accepted, {forecast.starting} would start now"
        )
        summary = figures + group
    else:
        summary = "accepted" if forecast.accepted else "not accepted"
    yield title + Text(one_line(summary), "red" if forecast.stops else "green")
    for stop in forecast.stops:
        count = f"{stop.replicas} " if forecast.has_pods and stop.replicas else ""
        yield Text(one_line(f"  {count}{_FATES[stop.cause].format(stop.limited_by)}"))
        yield Text(one_line(f"    {stop.message}"), "dim")
        taken = (
            "used or reserved" if stop.decision.reason in (REASON_QUEUED, REASON_KEPT_FOR_ANOTHER) else "used"
        )
        for each in stop.decision.shortfalls:
            asked, used, limit = (
                readable(each.resource, ResourceList({each.resource: amount}).amounts[each.resource])
                for amount in (each.requested, each.used, each.limit)
            )
            detail = f"{each.resource}: the next pod asks for {asked}, with {used} of {limit} {taken} by then"
            yield Text(one_line(f"    {detail}"), "dim")


def _verdict(response: CheckObjectsResponse) -> Text:
    new = [each for each in response.objects if not each.exists]
    wanted = sum(each.wanted for each in new if each.has_pods)
    pods = (
        f"{sum(each.starting for each in new)} of {wanted} {'pod' if wanted == 1 else 'pods'} would start now"
    )
    if not response.ok:
        stopped = sum(1 for each in new if each.stops)
        objects = f"{stopped} of {len(new)} new {'object' if len(new) == 1 else 'objects'} would meet a limit"
        return Text(f"No: {objects}{f'; {pods}' if wanted else ''}.", "bold red")
    if not new:
        return Text("Nothing is new, so nothing was checked.", "bold yellow")
    return Text(f"Yes: all that is new would be accepted{f', and {pods}' if wanted else ''}.", "bold green")
