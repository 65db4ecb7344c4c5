"""The aggregated API's one handler. Nothing that it can reach changes anything."""

from __future__ import annotations

import base64
import re
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import msgspec
from aiohttp import web

from server.api import wire
from server.api.access import Access
from server.api.calls import CallFailedError, Calls, read_request
from server.api.names import CALLS, GROUP, MESSAGE, PATH, POSTED_CALLS, READ_CALLS, TENANT_CALLS
from server.api.refusals import RefusedError
from server.api.relay import Relay
from server.api.resources import RESOURCES
from server.api.trust import Trust
from server.api.turns import Turns
from server.app.guards import MAX_MESSAGE
from server.cluster.client import JSON, ApiClient
from server.service.state import State

_TARGET = re.compile(rf"{re.escape(PATH)}(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?")


class Target(NamedTuple):
    """As the API server reads it from a path, for RBAC."""

    verb: str
    resource: str
    namespace: str
    name: str


class Routes:
    def __init__(self, state: State, client: ApiClient, trust: Trust, relay: Relay) -> None:
        self._state, self._client, self._trust, self._relay = state, client, trust, relay
        self._calls, self._turns = Calls(state), Turns()

    def app(self) -> web.Application:
        app = web.Application(client_max_size=MAX_MESSAGE)
        app.router.add_route("*", "/{path:.*}", self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            user, was_passed_on = self._trust.identify(request)
            # Every replica answers these at once, in any state, or the API server would call the API unavailable.
            if request.method == "GET" and (document := wire.DISCOVERY.get(request.path)):
                return _json(document)
            target = _target(request)
            if self._state.standby:
                return await self._relay.pass_on(request, was_passed_on)
            access = Access(self._client, user)
            if target.resource != CALLS or target.name in ("Explain", "ListQueues"):
                await self._state.starts.current()
            # A forecast may take a minute, and is an administrator's. It would hold up every tenant.
            async with nullcontext() if target.verb == "create" else self._turns.take(target.namespace):
                await access.require(*target)
                answer = self._call if target.resource == CALLS else self._objects
                return await answer(request, target, access)
        except RefusedError as error:
            return error.response()

    async def _call(self, request: web.Request, target: Target, access: Access) -> web.Response:
        try:
            data = await request.read() or base64.urlsafe_b64decode(request.query.get("request", ""))
        except ValueError:
            raise RefusedError(400, "the parameter request is not base64") from None
        try:
            reply = await self._calls.make(
                target.name, read_request(target.name, data), access, target.namespace
            )
        except CallFailedError as error:
            raise RefusedError(error.status, str(error), error.code.name) from None
        return web.Response(body=reply.SerializeToString(), content_type=MESSAGE)

    async def _objects(self, request: web.Request, target: Target, access: Access) -> web.Response:
        resource = RESOURCES[target.resource]
        call = partial(self._calls.make, access=access, namespace=target.namespace)
        items = await resource.read(call, target.namespace, target.name)
        found = [each for each in items.found if target.name in ("", each.name)]
        if target.name and not found:
            raise RefusedError(404, f'{target.resource}.{GROUP} "{target.name}" not found')
        if "as=Table" in request.headers.get("Accept", ""):
            response = _json(wire.as_table(resource, found, request.query.get("includeObject") == "Object"))
        else:
            response = _json(
                wire.as_object(resource, found[0]) if target.name else wire.as_list(resource, found)
            )
        if items.left_out and not target.name:
            response.headers["Warning"] = f'299 - "{items.left_out} more are not listed"'
        return response


def _target(request: web.Request) -> Target:
    match = _TARGET.fullmatch(request.path)
    namespace, resource, name = match.groups("") if match else ("", "", "")
    if resource == CALLS and name in (TENANT_CALLS if namespace else READ_CALLS | POSTED_CALLS):
        verbs: tuple[str, ...] = ("create",) if name in POSTED_CALLS else ("get",)
    elif resource in RESOURCES and (namespace or not name):
        verbs = RESOURCES[resource].verbs
    else:
        raise RefusedError(404, "fairweir serves nothing at this path")
    verb = {"GET": "get" if name else "list", "POST": "create"}.get(request.method, "")
    if verb not in verbs or request.query.get("watch", "false") not in ("false", "0"):
        raise RefusedError(405, f"{resource} are read-only, and allow only {' and '.join(verbs)}")
    if request.query.get("labelSelector") or request.query.get("fieldSelector"):
        raise RefusedError(400, f"{resource} cannot be chosen by a selector")
    return Target(verb, resource, namespace, name)


def _json(document: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(document), content_type=JSON)
