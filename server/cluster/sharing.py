"""Makes records small, by having equal parts be one object. Replicas differ in little but name, node and age."""

from __future__ import annotations

from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from quota.caches import cached
from quota.objects import Object, Pod
from quota.objects.kinds import Kind

# Both tables drop the least recently used entry, one at a time. Records that use it keep it.
_TABLE_SIZE = 32768


def compact(record: Object, kind: Kind[Any]) -> None:
    """Change a newly decoded record in place, before anything else has seen or hashed it.

    It also gets its kind's name and version, which list items and metadata-only replies lack.
    """
    force_setattr(record, "api_version", kind.api_version)
    force_setattr(record, "kind", kind.name)
    metadata = record.metadata
    force_setattr(metadata, "namespace", _text(metadata.namespace))
    force_setattr(metadata, "owner_references", _part(metadata.owner_references))
    if metadata.finalizers:
        force_setattr(metadata, "finalizers", _part(metadata.finalizers))
    if isinstance(record, Pod):
        node = _text(record.spec.node_name)
        spec = _part(replace(record.spec, node_name=""))
        force_setattr(record, "spec", replace(spec, node_name=node) if node else spec)
        started = record.status.start_time
        status = _part(replace(record.status, start_time=None) if started else record.status)
        force_setattr(record, "status", replace(status, start_time=started) if started else status)
    else:
        _share_fields(record, record.__struct_fields__[len(Object.__struct_fields__) :])


@cached(_TABLE_SIZE)
def _text(text: str) -> str:
    return text


@cached(_TABLE_SIZE)
def _part(part: Struct | tuple[Any, ...]) -> Any:
    """Runs only for a part not seen before, whose own parts may have been."""
    if isinstance(part, tuple):
        return tuple(map(_share, part))
    _share_fields(part, part.__struct_fields__)
    return part


def _share_fields(part: Struct, names: tuple[str, ...]) -> None:
    for name in names:
        force_setattr(part, name, _share(getattr(part, name)))


def _share(value: object) -> object:
    """Labels and resource lists are shared already, by the decoder."""
    if isinstance(value, str):
        return _text(value)
    try:
        return _part(value) if isinstance(value, Struct | tuple) else value
    except TypeError:
        # It holds a plain dict, such as a training job's roles, and cannot be hashed. Such records are few.
        return value
