"""From JSON, or from what a JSON or YAML parser returned, to records."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec

from quota.caches import cached, shared_text
from quota.objects.deep_json import pruned
from quota.objects.kinds import find_kind
from quota.objects.meta import Annotations, Labels, Object
from quota.resources import MAX_RESOURCES, ResourceList

T = TypeVar("T")

_KEPT_ANNOTATIONS = (
    "quota.scheduling.koordinator.sh/",
    "fairweir.io/",
    "gang.scheduling.koordinator.sh/",
    "scheduling.k8s.io/group-name",
    "volcano.sh/task-spec",
    "kueue.x-k8s.io/pod-group-",
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "alpha.jobset.sigs.k8s.io/node-selector",
    "leaderworkerset.sigs.k8s.io/size",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "kubernetes.io/config.mirror",
    "volume.beta.kubernetes.io/storage-class",
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class ObjectError(ValueError):
    """The input is not the object that it should be. The message names the field."""


def decode_object(source: bytes | str | Mapping[str, Any]) -> Object:
    """Read one object, from JSON text or a mapping, into the record for its kind (`Object` for any other)."""
    head = decode(source, Object)
    if not head.kind or not head.api_version:
        raise ObjectError("an object needs an apiVersion and a kind")
    kind = find_kind(head.api_version, head.kind)
    return head if kind is None else decode(source, kind.record)


def decode(source: bytes | str | msgspec.Raw | Mapping[str, Any], shape: type[T]) -> T:
    """Read a record, or any msgspec type that contains records."""
    try:
        if isinstance(source, bytes | str | msgspec.Raw):
            return _from_json(source, shape)
        return msgspec.convert(source, shape, dec_hook=_build)
    except msgspec.DecodeError as error:
        problem, _, path = str(error).partition(" - at `$.")
        raise ObjectError(f"{path.removesuffix('`')}: {problem}" if path else problem) from None
    except UnicodeError:
        raise ObjectError("the text is not valid UTF-8") from None
    except RecursionError:
        raise ObjectError("the object is nested too deeply") from None


def _from_json(source: bytes | str | msgspec.Raw, shape: type[T]) -> T:
    decoder: msgspec.json.Decoder[T] = _decoder(shape)  # type: ignore[arg-type]
    try:
        return decoder.decode(source)
    except RecursionError:
        return decoder.decode(pruned(source.encode() if isinstance(source, str) else bytes(source)))


@cache
def _decoder(shape: type[Any]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, dec_hook=_build)


def _build(shape: type, value: Any) -> Any:
    """Make the map types that msgspec does not know. Equal maps come back as one object."""
    if value is None:
        return shape()
    if not isinstance(value, dict):
        raise TypeError(f"expected a map, got {type(value).__name__}")
    if shape is Annotations:
        value = {key: text for key, text in value.items() if str(key).startswith(_KEPT_ANNOTATIONS)}
    for entry in value.values():
        # Only text goes through the cache, where 1, 1.0 and true would be one key.
        if type(entry) is not str:
            return _make(shape, tuple(value.items()))
    return _make_shared(shape, tuple(value.items()))


def _make(shape: type, entries: tuple[tuple[Any, Any], ...]) -> Labels | ResourceList:
    if not issubclass(shape, Labels):
        if len(entries) > MAX_RESOURCES:
            # Padding a pod with zeros must not make it unreadable, and so uncounted.
            entries = tuple(entry for entry in entries if entry[1] != "0")
        return ResourceList(dict(entries))
    try:
        return shape({shared_text(key): shared_text(text) for key, text in entries})
    except TypeError:
        key = next(key for key, text in entries if type(key) is not str or type(text) is not str)
        raise TypeError(f"{key}: expected text") from None


_make_shared = cached(16384)(_make)
