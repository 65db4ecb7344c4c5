"""Reads a call in two steps, so that a pod which cannot be read can still be refused on the call's nodes."""

from __future__ import annotations

from typing import TypeVar

import msgspec

from quota.elastic import InvalidError, QuotaPod, pod_from_object
from quota.elastic.engine import UNSEEN, GangReader
from quota.objects import ObjectError, Pod
from quota.objects.decode import decode
from server.extender import wire

T = TypeVar("T")

MAX_VALUES = 1_000_000
"""In a call's pod, and in the rest of it. Decoding costs by the value, and the smallest takes only three bytes."""
_CHUNK = 2**20


class BadCallError(Exception):
    """No kube-scheduler would have sent this."""


class UnreadableCallError(Exception):
    """kube-scheduler may have sent this, but the pods in it keep even its nodes from being read."""


def read_call(body: bytes, shape: type[T]) -> T:
    """All but the pod."""
    try:
        if _has_too_many_values(body):
            pod = bytes(decode(body, wire.PodArgs).pod)
            if _has_too_many_values(body.replace(pod, b"0", 1)):
                raise UnreadableCallError(f"a call has at most {MAX_VALUES} JSON values beside its pod")
        return decode(body, shape)
    except ObjectError as error:
        raise BadCallError(str(error)) from None


def read_pod(text: msgspec.Raw, gangs: GangReader) -> QuotaPod:
    """Raises `InvalidError` for a pod that fairweir cannot read, and `BadCallError` for what is no pod."""
    try:
        if _has_too_many_values(text):
            raise ObjectError(f"a pod has at most {MAX_VALUES} JSON values")
        record = decode(text, Pod)
    except ObjectError as error:
        raise (InvalidError if _has_uid(text) else BadCallError)(f"Pod: {error}") from None
    if not record.metadata.uid and not record.metadata.name:
        raise BadCallError("Pod.metadata: a pod needs a uid or a name")
    pod = pod_from_object(record)
    return msgspec.structs.replace(pod, gang=UNSEEN) if gangs.may_be_member(record) else pod


def _has_uid(text: msgspec.Raw) -> bool:
    try:
        return bool(decode(text, wire.Identified).metadata.uid)
    except ObjectError:
        return False


def _has_too_many_values(text: bytes | msgspec.Raw) -> bool:
    """By the commas outside strings."""
    if len(text) < MAX_VALUES or (whole := bytes(text)).count(b",") < MAX_VALUES:
        return False
    whole = whole.replace(b"\\\\", b"").replace(b'\\"', b"")
    commas = in_string = 0
    for start in range(0, len(whole), _CHUNK):
        pieces = whole[start : start + _CHUNK].split(b'"')
        commas += b"".join(pieces[in_string::2]).count(b",")
        if commas >= MAX_VALUES:
            return True
        in_string = (in_string + len(pieces) - 1) % 2
    return False
