"""One parsed object to a `Document`: its kind, its name and namespace, and its record."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import msgspec

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import Kind, find_kind
from server.files.errors import InputError, nearest, one_line
from server.files.fields import as_text, clean
from server.files.spelling import kind_problem
from server.files.syntax import Bare

_ENCODER = msgspec.json.Encoder(enc_hook=Bare.for_json)


@dataclass(frozen=True, slots=True)
class Document:
    """An object, and where it was read."""

    source: str
    line: int
    object: Object
    json: bytes = field(repr=False)
    """The cleaned object. As text it takes a fraction of the memory of a mapping."""

    @property
    def body(self) -> dict[str, Any]:
        """The cleaned object, as a new mapping."""
        return msgspec.json.decode(self.json, type=dict[str, Any])

    @property
    def where(self) -> str:
        """`quotas.yaml:12: ElasticQuota default/team-a`, with which every error about the object starts."""
        return _where(self.source, self.line, self.object.kind, self.object.metadata.key)


def make_document(value: Any, source: str, line: int, position: int, default_namespace: str) -> Document:
    """`position` is the object's number in its source, which keeps generated names apart."""
    if type(value) is not dict:
        raise InputError(f"{source}:{line}: expected a Kubernetes object, with an apiVersion and a kind")
    api_version, kind_name = _text(value, "apiVersion"), _text(value, "kind")
    kind = find_kind(api_version, kind_name)
    metadata = value.get("metadata")
    name, namespace = _text(metadata, "name"), _text(metadata, "namespace")
    if kind is not None:
        namespace = (namespace or default_namespace) if kind.namespaced else ""
    if not name and (prefix := _text(metadata, "generateName")):
        name = prefix + hashlib.sha256(ascii((source, position)).encode()).hexdigest()[:10]
    try:
        _check_kind(value, api_version, kind_name)
        identity = {key: text for key, text in (("name", name), ("namespace", namespace)) if text}
        record, json = _decode_known(value, kind, identity) if kind else _decode_other(value, identity)
    except (ObjectError, UnicodeError) as error:
        problem = error if isinstance(error, ObjectError) else "the text has half of a surrogate pair"
        key = f"{namespace}/{name}" if namespace and name else name
        raise InputError(f"{_where(source, line, kind_name, key)}: {problem}") from None
    return Document(source, line, record, json)


def _where(source: str, line: int, kind: str, key: str) -> str:
    return one_line(f"{source}:{line}: {kind or 'object'} {key}".rstrip())


def _text(mapping: Any, key: str) -> str:
    text = as_text(mapping.get(key)) if type(mapping) is dict else None
    return text if type(text) is str else ""


def _check_kind(value: dict[str, Any], api_version: str, kind: str) -> None:
    for key, text in (("apiVersion", api_version), ("kind", kind)):
        if not text:
            near = nearest(key, value.keys() - {key})
            raise ObjectError(f"{key}: missing" + (f"; is {near!r} meant to be {key}?" if near else ""))
    if kind == "List" or (kind.endswith("List") and find_kind(api_version, kind.removesuffix("List"))):
        raise ObjectError("items: missing")
    if problem := kind_problem(api_version, kind, value.get("spec")):
        raise ObjectError(problem)


def _decode_known(value: dict[str, Any], kind: Kind[Any], identity: dict[str, str]) -> tuple[Object, bytes]:
    body = clean(value, kind.record)
    if "name" not in identity:
        raise ObjectError("metadata.name: missing")
    metadata = body["metadata"]
    if type(metadata.pop("namespace", "")) is not str:
        raise ObjectError("metadata.namespace: expected text")
    metadata.update(identity)
    json = _ENCODER.encode(body)
    return decode(json, kind.record), json


def _decode_other(value: dict[str, Any], identity: dict[str, str]) -> tuple[Object, bytes]:
    """An object that is only counted is never an error. Where its metadata is odd, its name is enough."""
    head = {"apiVersion": _text(value, "apiVersion"), "kind": _text(value, "kind")}
    try:
        metadata = clean({"metadata": value.get("metadata")}, Object).get("metadata", {})
        head_and_metadata = head | {"metadata": metadata | identity if type(metadata) is dict else identity}
        record = decode(_ENCODER.encode(head_and_metadata), Object)
    except ObjectError:
        head_and_metadata = head | {"metadata": identity}
        record = decode(head_and_metadata, Object)
    return record, _ENCODER.encode(value | head_and_metadata)
