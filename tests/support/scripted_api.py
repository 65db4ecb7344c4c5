"""An API server on loopback for the faults and sizes that a real one cannot be made to give.

It runs in a thread of its own, so it serves blocking tests, asynchronous tests and other processes alike. It
lists and watches across all namespaces and ignores selectors. Other calls are recorded and change nothing.
"""

import asyncio
import itertools
import json
import ssl
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from aiohttp import web

from quota.objects.kinds import KINDS
from tests.support.admin import kind_of
from tests.support.kubeconfig import write_kubeconfig
from tests.support.scripted_faults import Refuse, Reply, Stream, status


@dataclass
class Call:
    verb: str
    """`list`, `continue` (a later page), `watch`, or the method of any other call."""
    path: str
    query: dict
    headers: dict
    body: bytes
    at: float


@dataclass
class _Collection:
    objects: dict = field(default_factory=dict)
    """For each (namespace, name), a function that gives its JSON."""
    events: list = field(default_factory=list)
    """(version, line), oldest first."""
    compacted: int = 0
    watches: set = field(default_factory=set)
    """An `asyncio.Event` for each open watch, which is set when there is something to send."""


def _path(kind):
    """A path stands for itself, so that calls about one object can be scripted too."""
    if isinstance(kind, str):
        return kind
    return f"/{'apis' if kind.group else 'api'}/{kind.api_version}/{kind.plural}"


class ScriptedApi:
    """A context manager that serves `kinds`, answers 404 for others, and writes `kubeconfig`."""

    def __init__(self, directory: Path, kinds=KINDS, *, identity=None):
        self.kubeconfig = directory / "scripted.kubeconfig"
        self.token = None
        """If set, any other bearer token gets 401."""
        self.watch_seconds = None
        """If set, watches end after this long at most, which may be less than a client can ask for."""
        self._identity = identity
        self._collections = {_path(kind): _Collection() for kind in kinds}
        self._once, self._always = defaultdict(deque), {}
        self._calls, self._snapshots, self._version = [], {}, 1
        self._ids = itertools.count()
        self._lock = threading.RLock()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.endpoint = {"server": f"{'https' if self._identity else 'http'}://127.0.0.1:{self.port}"}
        if self._identity:
            self.endpoint["certificate-authority"] = str(self._identity.certificate)
        write_kubeconfig(self.kubeconfig, self.endpoint, {"token": "scripted"})
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def put(self, obj) -> str:
        """Add or replace an object, and return its version. With no UID it gets one made from its name."""
        metadata = obj["metadata"]
        key = metadata.get("namespace", ""), metadata["name"]
        with self._lock:
            collection = self._collections[_path(replace(kind_of(obj), api_version=obj["apiVersion"]))]
            self._version += 1
            metadata = {"uid": "uid-" + "-".join(key), **metadata, "resourceVersion": str(self._version)}
            text = json.dumps({**obj, "metadata": metadata}).encode()
            self._record(collection, b"MODIFIED" if key in collection.objects else b"ADDED", text)
            collection.objects[key] = lambda: text
            return str(self._version)

    def delete(self, kind, namespace, name):
        with self._lock:
            collection = self._collections[_path(kind)]
            obj = json.loads(collection.objects.pop((namespace, name))())
            self._version += 1
            obj["metadata"]["resourceVersion"] = str(self._version)
            self._record(collection, b"DELETED", json.dumps(obj).encode())

    def load(self, kind, keys, render):
        """Add many objects with no events. `render(index, version)` gives one's JSON when it is listed."""
        with self._lock:
            objects = self._collections[_path(kind)].objects
            for index, key in enumerate(keys):
                self._version += 1
                objects[key] = partial(render, index, self._version)

    def bookmark(self, kind) -> str:
        with self._lock:
            self._version += 1
            text = b'{"metadata":{"resourceVersion":"%d"}}' % self._version
            self._record(self._collections[_path(kind)], b"BOOKMARK", text)
            return str(self._version)

    def compact(self, kind, during=lambda: None):
        """Forget the kind's history, with the changes that `during` makes: its watches get 410 instead."""
        with self._lock:
            during()
            self._version += 1
            collection = self._collections[_path(kind)]
            collection.events, collection.compacted = [], self._version
            self._wake(collection)

    def script(self, kind, verb, *faults):
        """Answer the next calls with these faults, one each. None is a normal answer."""
        self._once[_path(kind), verb].extend(faults)

    def always(self, kind, verbs, fault):
        """Answer all calls with one of the space-separated verbs so, until the fault is set to None."""
        self._always.update({(_path(kind), verb): fault for verb in verbs.split()})

    def calls(self, kind=None, verb=None) -> list[Call]:
        calls = [call for call in self._calls if kind is None or call.path == _path(kind)]
        return [call for call in calls if verb in (None, call.verb)]

    def _record(self, collection, type, text):
        collection.events.append((self._version, b'{"type":"%s","object":%s}\n' % (type, text)))
        self._wake(collection)

    def _wake(self, collection):
        for changed in collection.watches:
            if not changed.is_set():
                self._loop.call_soon_threadsafe(changed.set)

    async def _start(self):
        tls = None
        if self._identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(self._identity.certificate, self._identity.key)
        options = {"handler_cancellation": True, "access_log": None}
        self._runner = web.ServerRunner(web.Server(self._handle, **options), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]

    async def _handle(self, request):
        query, verb = dict(request.query), request.method
        if verb == "GET":
            verb = "watch" if "watch" in query else "continue" if "continue" in query else "list"
        body = await request.read()
        self._calls.append(Call(verb, request.path, query, dict(request.headers), body, time.monotonic()))
        if self.token and request.headers.get("Authorization", "").lower() != f"bearer {self.token}":
            return Refuse(401).response()
        waiting = self._once[request.path, verb]
        fault = waiting.popleft() if waiting else self._always.get((request.path, verb))
        if isinstance(fault, Refuse | Reply):
            return fault.response()
        if request.method != "GET":
            return web.json_response({})
        if (collection := self._collections.get(request.path)) is None:
            return Refuse(404).response()
        if verb == "watch" or fault:
            with self._following(collection) as changed:
                return await self._watch(request, collection, fault or Stream(), changed)
        return self._list(collection, query)

    def _list(self, collection, query):
        name, _, start = query.get("continue", f"{next(self._ids)}:0").partition(":")
        if name not in self._snapshots:
            with self._lock:
                self._snapshots[name] = self._version, list(collection.objects.values())
        version, objects = self._snapshots[name]
        end = int(start) + int(query.get("limit", len(objects)))
        metadata = {"resourceVersion": str(version)}
        if end < len(objects):
            metadata["continue"] = f"{name}:{end}"
        else:
            del self._snapshots[name]
        items = b",".join(render() for render in objects[int(start) : end])
        return Reply(b'{"metadata":%s,"items":[%s]}' % (json.dumps(metadata).encode(), items)).response()

    @contextmanager
    def _following(self, collection):
        with self._lock:
            collection.watches.add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            with self._lock:
                collection.watches.remove(changed)

    async def _watch(self, request, collection, stream, changed):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        version, left = int(request.query.get("resourceVersion", 0)), stream.events
        seconds = min(float(request.query.get("timeoutSeconds", 600)), self.watch_seconds or 600)
        deadline = time.monotonic() + seconds
        while left != 0 and (left is not None or time.monotonic() < deadline):
            with self._lock:
                changed.clear()
                gone = version < collection.compacted
                newest_first = itertools.takewhile(lambda e, v=version: e[0] > v, reversed(collection.events))
                events = list(newest_first)[::-1][:left]
            if gone:
                await response.write(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n")
                return response
            if events:
                version, left = events[-1][0], left and left - len(events)
                await response.write(b"".join(line for _, line in events))
                await asyncio.sleep(0.005)  # So that a burst of changes is sent in few writes.
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(deadline - time.monotonic() if left is None else None):
                        await changed.wait()
        await stream.finish(request, response)
        return response
