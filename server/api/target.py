"""What a request asks for, by its method, path and selectors."""

from __future__ import annotations

import re
from typing import NamedTuple

from aiohttp import web

from quota.objects.selector_text import parse_selector
from server.api.names import CALLS, OFFERED_CALLS, PATH
from server.api.refusals import RefusedError
from server.api.resources import RESOURCES, Item

_PATH = re.compile(rf"{re.escape(PATH)}(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?")
_FIELD = re.compile(r"metadata\.(name|namespace)(!=|==?)(.*)")


class _Field(NamedTuple):
    key: str
    is_equal: bool
    value: str


class Target(NamedTuple):
    """Its first four fields are as the API server reads them for RBAC."""

    verb: str
    resource: str
    namespace: str
    name: str
    fields: tuple[_Field, ...] = ()
    needs_a_label: bool = False
    """The label selector matches only objects with some label. None has any, so the list is empty."""

    def required(self, key: str) -> str:
        """The one name, or namespace, that the selector allows. It is empty if it allows several."""
        return next((each.value for each in self.fields if each.key == key and each.is_equal), "")

    def selects(self, item: Item) -> bool:
        return all((getattr(item, each.key) == each.value) == each.is_equal for each in self.fields)


def read_target(request: web.Request) -> Target:
    match = _PATH.fullmatch(request.path)
    namespace, resource, name = match.groups("") if match else ("", "", "")
    if resource == CALLS and (call := OFFERED_CALLS.get(name)) and (call.is_for_tenants or not namespace):
        verbs: tuple[str, ...] = (call.verb,)
    elif resource in RESOURCES and (namespace or not name):
        verbs = RESOURCES[resource].verbs
    else:
        raise RefusedError(404, "fairweir serves nothing at this path")
    verb = {"GET": "get" if name else "list", "POST": "create"}.get(request.method, "")
    if verb == "list" and verb not in verbs:
        raise RefusedError(405, f"{resource} cannot be listed: name a workload or pod, such as job.train")
    if verb not in verbs or request.query.get("watch", "false") not in ("false", "0"):
        raise RefusedError(405, f"{resource} are read-only, and allow only {' and '.join(verbs)}")
    if request.method == "GET" and request.body_exists:
        raise RefusedError(400, "a GET must have no body")
    if verb != "list":
        return Target(verb, resource, namespace, name)
    fields = tuple(map(_field, filter(None, request.query.get("fieldSelector", "").split(","))))
    target = Target(
        verb, resource, namespace, "", fields, _needs_a_label(request.query.get("labelSelector", ""))
    )
    return target._replace(name=target.required("name"))


def _field(term: str) -> _Field:
    if not (match := _FIELD.fullmatch(term)):
        raise RefusedError(
            400, f"fieldSelector {term!r}: only metadata.name and metadata.namespace can be compared"
        )
    return _Field(match[1], match[2] != "!=", match[3])


def _needs_a_label(selector: str) -> bool:
    try:
        return bool(selector.strip()) and not parse_selector(selector).matches({})
    except ValueError as error:
        raise RefusedError(400, f"labelSelector: {error}") from None
