"""One version of an object, as it is written in a file or stored in the cluster."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from quota.objects.decode import ObjectError, decode, decode_object
from quota.objects.kinds import find_kind
from quota.objects.meta import Object, Record
from quota.objects.pod import PodCondition
from quota.objects.pod_groups import POD_GROUP_KINDS, PodGroup
from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.templates import describes_pods, template_digest

_ENDS = ("Complete", "Completed", "Failed", "Succeeded")


class Progress(Record):
    """The status of a Job, or of an operator's job."""

    succeeded: int = 0
    conditions: tuple[PodCondition, ...] = ()

    @property
    def finished(self) -> bool:
        return any(each.type in _ENDS and each.status == "True" for each in self.conditions)


@dataclass(frozen=True)
class Manifest:
    """A record, and what a dry run needs to know of the fields that records leave out."""

    item: Object
    template_digest: str = ""
    describes_pods: bool = False
    """Of a custom kind that is not in the table: whether it holds containers, or asks for resources."""
    progress: Progress = Progress()  # noqa: RUF009 - records are immutable


def read_manifest(body: dict[str, Any]) -> Manifest:
    """From a whole object, as a JSON parser returned it. Raises `ObjectError`."""
    item = decode_object(body)
    entry = workload_kind(item)
    if any((each.api_version, each.name) == (item.api_version, item.kind) for each in POD_GROUP_KINDS):
        with suppress(ObjectError, RecursionError):
            return Manifest(decode(_without_nulls(body), PodGroup))
    if entry is None:
        is_custom = "/" in item.api_version and find_kind(item.api_version, item.kind) is None
        parts = {key: each for key, each in body.items() if key not in ("metadata", "status")}
        return Manifest(item, describes_pods=is_custom and describes_pods(parts))
    try:
        body = _without_nulls(body)
        digest = template_digest(body)
    except RecursionError:
        raise ObjectError("the object is nested too deeply") from None
    if not isinstance(item, entry.kind.record):
        item = decode(body, entry.kind.record)
    return Manifest(item, digest, progress=decode(body.get("status", {}), Progress))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value if each is not None] if isinstance(value, list) else value
