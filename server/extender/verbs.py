"""The filter, preempt and bind verbs.

A refusal is never an `Error`: the scheduler would poll it, and `ignorable` would let the pod through.
Being unavailable is one, for the same two reasons.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

import msgspec
from aiohttp import web

from quota.elastic import InvalidError, QuotaPod, pod_from_object
from quota.objects import Object, ObjectError, Pod
from quota.objects.decode import decode
from server.extender import wire
from server.extender.backends import Backend, FilterAnswer
from server.files.errors import one_line
from server.service.state import UnavailableError, WrongModeError

T = TypeVar("T")

MAX_BODY = 64 * 2**20
"""Bytes. Without `nodeCacheCapable`, a thousand whole nodes take about 6 MB."""

_KEPT = "fairweir: the room on this node is kept for another pod"
_encode = msgspec.json.Encoder().encode


def extender_app(backend: Backend, shadow: bool) -> web.Application:
    verbs = _Verbs(backend, shadow)
    app = web.Application(client_max_size=MAX_BODY)
    app.add_routes(
        [
            web.post("/filter", verbs.filter),
            web.post("/preempt", verbs.preempt),
            web.post("/bind", verbs.bind),
        ]
    )
    return app


class _Verbs:
    def __init__(self, backend: Backend, shadow: bool) -> None:
        self._backend, self._shadow = backend, shadow

    async def filter(self, request: web.Request) -> web.Response:
        try:
            args = await _read(request, wire.FilterArgs)
            whole = args.nodes.items or [] if args.nodes and args.node_names is None else None
            names = args.node_names or [decode(node, Object).metadata.name for node in whole or ()]
            verdict = await self._reserve(_pod(args.pod), names) if names else FilterAnswer()
        except (ObjectError, InvalidError) as error:
            return await self._unreadable_filter(request, error)
        except UnavailableError as error:
            return _reply(wire.FilterResult(error=f"fairweir is unavailable: {error}"))
        if verdict.refusal:
            failed = dict.fromkeys(names, f"fairweir: {verdict.refusal}")
        else:
            failed = {name: _KEPT for name in verdict.kept_nodes if name in names}
        result = wire.FilterResult(failed_and_unresolvable_nodes=failed or None)
        if whole is None:
            result.node_names = [name for name in names if name not in failed] if failed else names
        else:
            result.nodes = wire.NodeList(
                [node for name, node in zip(names, whole, strict=True) if name not in failed]
            )
        return _reply(result)

    async def preempt(self, request: web.Request) -> web.Response:
        """Its reply has no field for an error, so a failure is an HTTP status."""
        try:
            args = await _read(request, wire.PreemptArgs)
            candidates = args.candidates()
            if not self._shadow:
                victims = {node: [pod.uid for pod in each.pods or ()] for node, each in candidates.items()}
                accepted = await self._backend.check_preemption(_pod(args.pod), victims)
                candidates = {node: candidates[node] for node in accepted}
        except (ObjectError, InvalidError) as error:
            return _bad_request(error)
        except UnavailableError as error:
            return _reply(wire.Outcome(f"fairweir is unavailable: {error}"), 503)
        return _reply(wire.PreemptResult(candidates))

    async def bind(self, request: web.Request) -> web.Response:
        try:
            args = await _read(request, wire.BindArgs)
            refusal = await self._backend.bind(args.pod_uid, args.pod_namespace, args.pod_name, args.node)
        except (ObjectError, InvalidError) as error:
            return _bad_request(error)
        except (UnavailableError, WrongModeError) as error:
            return _reply(wire.Outcome(f"fairweir is unavailable: {error}"))
        return _reply(wire.Outcome(refusal and f"fairweir: {refusal}"))

    async def _reserve(self, pod: QuotaPod, nodes: list[str]) -> FilterAnswer:
        if self._shadow:
            with suppress(UnavailableError):
                await self._backend.reserve(pod)
            return FilterAnswer()
        verdict = await self._backend.reserve(pod)
        if verdict.kept_nodes and set(verdict.kept_nodes).issuperset(nodes):
            await self._backend.unreserve(pod.uid)
        return verdict

    async def _unreadable_filter(self, request: web.Request, error: Exception) -> web.Response:
        """A pod that Kubernetes accepts but fairweir cannot read is refused: an error could be ignored."""
        try:
            args = await _read(request, wire.UnreadableFilterArgs)
        except ObjectError:
            return _bad_request(error)
        if not args.pod.metadata.uid:
            return _bad_request(error)
        if self._shadow:
            return _reply(wire.FilterResult(args.node_names, args.nodes))
        message = one_line(f"fairweir: cannot read the pod: {error}")
        return _reply(wire.FilterResult([], None, dict.fromkeys(args.node_names or (), message)))


async def _read(request: web.Request, shape: type[T]) -> T:
    return decode(await request.read(), shape)


def _pod(record: Pod) -> QuotaPod:
    if not record.metadata.uid and not record.metadata.name:
        raise InvalidError("Pod.metadata: a pod needs a uid or a name")
    return pod_from_object(record)


def _reply(result: msgspec.Struct, status: int = 200) -> web.Response:
    return web.Response(body=_encode(result), status=status, content_type="application/json")


def _bad_request(error: Exception) -> web.Response:
    return _reply(wire.Outcome(one_line(f"fairweir: bad request: {error}")), 400)
