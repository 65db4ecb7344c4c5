"""The filter, preempt and bind verbs.

A refusal is never an `Error`: the scheduler would poll it, and `ignorable` would let the pod through.
Being unavailable is one, for the same two reasons. Whatever else goes wrong with a pod is a refusal of that pod.
"""

from __future__ import annotations

import logging
from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from quota.elastic import InvalidError
from quota.elastic.engine import GangReader
from quota.objects import ObjectError
from quota.objects.decode import decode
from server.extender import wire
from server.extender.backends import Backend, FilterAnswer
from server.extender.reading import BadCallError, UnreadableCallError, read_call, read_pod
from server.files.errors import one_line
from server.service.state import UnavailableError, WrongModeError

log = logging.getLogger(__name__)

MAX_BODY = 64 * 2**20
"""Bytes. Without `nodeCacheCapable`, a thousand whole nodes take about 6 MB."""

_KEPT = "fairweir: the room on this node is kept for another pod"
_OTHER_FLAVOR = "fairweir: this node is not of the flavor that the pod was given quota for"
"""It does not name the flavor, which may differ at each try: a message that changes wakes the pod."""
_encode = msgspec.json.Encoder().encode


def extender_app(backend: Backend, shadow: bool, gangs: GangReader) -> web.Application:
    verbs = _Verbs(backend, shadow, gangs)
    app = web.Application(client_max_size=MAX_BODY, middlewares=[verbs.answer_unread])
    app.add_routes(
        [
            web.post("/filter", verbs.filter),
            web.post("/preempt", verbs.preempt),
            web.post("/bind", verbs.bind),
        ]
    )
    return app


def refuse_unread(request: web.Request, shadow: bool, status: int, message: str) -> web.Response:
    """For a call that its pods keep from being read. An empty reply leaves no node, even with `ignorable`."""
    if shadow or request.path not in ("/filter", "/preempt"):
        return _reply(wire.Outcome(f"fairweir: {message}"), status)
    log.warning("call refused unread", extra={"fields": {"verb": request.path[1:], "detail": message}})
    return _reply(wire.Outcome())


class _Verbs:
    def __init__(self, backend: Backend, shadow: bool, gangs: GangReader) -> None:
        self._backend, self._shadow, self._gangs = backend, shadow, gangs

    @web.middleware
    async def answer_unread(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except UnreadableCallError as error:
            return refuse_unread(request, self._shadow, 400, str(error))
        except (BadCallError, ObjectError, InvalidError) as error:
            return _reply(wire.Outcome(one_line(f"fairweir: bad request: {error}")), 400)

    async def filter(self, request: web.Request) -> web.Response:
        args = read_call(await request.read(), wire.FilterArgs)
        whole = args.nodes.items or [] if args.nodes and args.node_names is None else None
        names = args.node_names or [decode(node, wire.Identified).metadata.name for node in whole or ()]
        try:
            answer = await self._reserve(args.pod, names)
        except UnavailableError as error:
            return _reply(wire.FilterResult(error=f"fairweir is unavailable: {error}"))
        except BadCallError:
            raise
        except Exception as error:
            refusal = _refusal_for(error)
            answer = FilterAnswer("" if self._shadow else refusal)
        if answer.refusal:
            # It is repeated for each node, and a pod can make it name a thousand resources.
            failed = dict.fromkeys(names, one_line(f"fairweir: {answer.refusal}"))
        else:
            kept = dict.fromkeys(answer.kept_nodes, _KEPT) | dict.fromkeys(
                answer.other_flavor_nodes, _OTHER_FLAVOR
            )
            failed = {name: kept[name] for name in names if name in kept} if kept else {}
        result = wire.FilterResult(failed_and_unresolvable_nodes=failed or None)
        if whole is None:
            result.node_names = [name for name in names if name not in failed] if failed else names
        else:
            result.nodes = wire.NodeList(
                [node for name, node in zip(names, whole, strict=True) if name not in failed]
            )
        return _reply(result)

    async def preempt(self, request: web.Request) -> web.Response:
        """Its reply has no field for an error, so being unavailable is an HTTP status."""
        args = read_call(await request.read(), wire.PreemptArgs)
        candidates = args.candidates()
        if self._shadow:
            return _reply(wire.PreemptResult(candidates))
        victims = {node: [pod.uid for pod in each.pods or ()] for node, each in candidates.items()}
        try:
            accepted = await self._backend.check_preemption(read_pod(args.pod, self._gangs), victims)
        except UnavailableError as error:
            return _reply(wire.Outcome(f"fairweir is unavailable: {error}"), 503)
        except BadCallError:
            raise
        except Exception as error:
            log.info("preemptor refused", extra={"fields": {"detail": one_line(_refusal_for(error))}})
            accepted = []
        return _reply(wire.PreemptResult({node: candidates[node] for node in accepted}))

    async def bind(self, request: web.Request) -> web.Response:
        """It has only an `Error` to refuse with, so no refusal holds against `ignorable`."""
        args = read_call(await request.read(), wire.BindArgs)
        try:
            refusal = await self._backend.bind(args.pod_uid, args.pod_namespace, args.pod_name, args.node)
        except (UnavailableError, WrongModeError) as error:
            return _reply(wire.Outcome(f"fairweir is unavailable: {error}"))
        return _reply(wire.Outcome(refusal and f"fairweir: {refusal}"))

    async def _reserve(self, text: msgspec.Raw, nodes: list[str]) -> FilterAnswer:
        pod = read_pod(text, self._gangs)
        if not nodes:
            return FilterAnswer()
        if self._shadow:
            with suppress(UnavailableError):
                await self._backend.reserve(pod, nodes)
            return FilterAnswer()
        answer = await self._backend.reserve(pod, nodes)
        if answer.kept_nodes and set(answer.kept_nodes).issuperset(nodes):
            await self._backend.unreserve(pod.uid)
        return answer


def _refusal_for(error: Exception) -> str:
    if isinstance(error, InvalidError):
        return f"cannot read the pod: {error}"
    log.error("could not judge a pod", exc_info=error)
    return "could not judge the pod: see fairweir's log"


def _reply(result: msgspec.Struct, status: int = 200) -> web.Response:
    return web.Response(body=_encode(result), status=status, content_type="application/json")
