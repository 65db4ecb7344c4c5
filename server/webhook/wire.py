"""AdmissionReview, as far as the webhooks read and write it."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from quota.objects.meta import Record
from server.files.errors import one_line

_MOST_LINES = 10
_NULL = msgspec.Raw(b"null")


class _Kind(Record):
    group: str = ""
    version: str = ""
    kind: str = ""


class _User(Record):
    username: str = ""


class Request(Record):
    uid: str
    kind: _Kind
    operation: str
    sub_resource: str = ""
    namespace: str = ""
    user_info: _User = _User()
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL


class Review(Record):
    request: Request


class Outcome(enum.StrEnum):
    GATED = "gated"
    PASSED = "passed"
    ALLOWED = "allowed"
    WARNED = "warned"
    REFUSED = "refused"
    WOULD_REFUSE = "would_refuse"
    UNCHECKED = "unchecked"
    BAD_REQUEST = "bad_request"


OUTCOMES = {
    "gate": (Outcome.GATED, Outcome.PASSED, Outcome.BAD_REQUEST),
    "review": tuple(each for each in Outcome if each not in (Outcome.GATED, Outcome.PASSED)),
}
"""By hook."""


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Outcome
    patch: Sequence[object] = ()
    warnings: Sequence[str] = ()
    refusal: str = ""


def reply(request: Request, answer: Answer) -> bytes:
    response: dict[str, object] = {"uid": request.uid, "allowed": not answer.refusal}
    if answer.patch:
        # msgspec writes bytes in base64, as the API server wants the patch.
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(answer.patch)}
    if answer.warnings:
        response["warnings"] = [f"fairweir: {each}" for each in first_lines(answer.warnings)]
    if answer.refusal:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": answer.refusal}
    return msgspec.json.encode(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


def first_lines(texts: Sequence[str]) -> list[str]:
    """As many as a terminal should show, each made safe for it."""
    lines, more = list(map(one_line, texts[:_MOST_LINES])), len(texts) - _MOST_LINES
    return [*lines, f"and {more:,} more"] if more > 0 else lines
