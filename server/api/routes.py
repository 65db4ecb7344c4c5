"""The aggregated API's one handler. Nothing that it can reach changes anything."""

from __future__ import annotations

import base64
from functools import partial

import msgspec
from aiohttp import web
from google.protobuf.message import Message

from server.api import wire
from server.api.access import Access
from server.api.calls import CallFailedError, Calls, Scope, read_request
from server.api.names import CALLS, GROUP, MESSAGE, OFFERED_CALLS
from server.api.pacing import Pacer
from server.api.refusals import RefusedError
from server.api.relay import Relay
from server.api.resources import RESOURCES, Item
from server.api.target import Target, read_target
from server.api.trust import Trust, User
from server.app.guards import MAX_MESSAGE
from server.cluster.client import JSON, ApiClient
from server.rpc.errors import CALL_ERRORS, status_of
from server.service.state import State


class Routes:
    def __init__(self, state: State, client: ApiClient, trust: Trust, relay: Relay) -> None:
        self._state, self._client, self._trust, self._relay = state, client, trust, relay
        self._calls, self._pacer = Calls(state), Pacer()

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
            target = read_target(request)
            if target.needs_a_label:
                # Tools such as kapp ask this of every kind in the cluster, and give up at any error.
                return _written(request, target, [])
            if self._state.standby:
                return await self._relay.pass_on(request, was_passed_on)
            return await self._answer(request, target, user)
        except RefusedError as error:
            return error.response()

    async def _answer(self, request: web.Request, target: Target, user: User) -> web.Response:
        if target.verb == "create":
            # A forecast may take a minute, and is an administrator's. It would hold up every tenant.
            scope = await self._scope(user, target)
            return await self._call(target.name, read_request(target.name, await request.read()), scope)
        if target.resource == CALLS:
            work = partial(self._call, target.name, read_request(target.name, _parameter(request)))
        else:
            work = partial(self._objects, request, target)
        if (
            OFFERED_CALLS[target.name] if target.resource == CALLS else RESOURCES[target.resource]
        ).needs_starts:
            await self._state.starts.current()
        return await self._pacer.run(target.namespace, partial(self._scope, user, target), work)

    async def _scope(self, user: User, target: Target) -> Scope:
        access = Access(self._client, user)
        await access.require(target.verb, target.resource, target.namespace, target.name)
        if not target.namespace:
            return Scope(target.required("namespace"), for_tenant=False)
        return Scope(target.namespace, for_tenant=not await access.sees_every_pod())

    async def _call(self, name: str, message: Message, scope: Scope) -> web.Response:
        try:
            reply = await self._calls.make(name, message, scope)
        except CallFailedError as error:
            raise RefusedError(error.status, str(error), error.code.name) from None
        return web.Response(body=reply.SerializeToString(), content_type=MESSAGE)

    async def _objects(self, request: web.Request, target: Target, scope: Scope) -> web.Response:
        try:
            self._state.require_ready()
            items = await RESOURCES[target.resource].read(self._calls, scope, target.name)
        except CALL_ERRORS as error:
            raise CallFailedError(*status_of(error)) from None
        found = list(filter(target.selects, items.found))
        if target.verb == "get" and not found:
            raise RefusedError(404, f'{target.resource}.{GROUP} "{target.name}" not found')
        response = _written(request, target, found)
        if items.left_out:
            response.headers["Warning"] = f'299 - "{items.left_out} more are not listed"'
        return response


def _parameter(request: web.Request) -> bytes:
    try:
        return base64.urlsafe_b64decode(request.query.get("request", ""))
    except ValueError:
        raise RefusedError(400, "the parameter request is not base64") from None


def _written(request: web.Request, target: Target, items: list[Item]) -> web.Response:
    resource = RESOURCES[target.resource]
    if "as=Table" in request.headers.get("Accept", ""):
        return _json(wire.as_table(resource, items, request.query.get("includeObject") == "Object"))
    return _json(
        wire.as_object(resource, items[0]) if target.verb == "get" else wire.as_list(resource, items)
    )


def _json(document: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(document), content_type=JSON)
