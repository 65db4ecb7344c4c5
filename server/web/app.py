"""The HTTP routes. None changes anything."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from server.service.state import State
from server.web.document import document
from server.web.metrics import Metrics
from server.web.query import read_query
from server.web.view import view

MAX_REPLIES = 2
"""Scrapes, and likewise pages of data, that one listener holds in memory at once. Further calls wait their turn."""

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def web_app(state: State, *, page: bool) -> web.Application:
    metrics, scraping = Metrics(state), asyncio.Semaphore(MAX_REPLIES)
    has_loaded = False

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    def readiness(unready: str | None) -> web.Response:
        reason = "shutting down" if state.draining else unready or state.certificate_loading
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    async def readyz(_: web.Request) -> web.Response:
        return readiness(state.unready())

    async def webhook_readyz(_: web.Request) -> web.Response:
        """Adding the gate needs no cache. Were it to wait for a stale one, all replicas would leave their Service."""
        nonlocal has_loaded
        has_loaded = has_loaded or not state.unready()
        return readiness(None if has_loaded else state.unready())

    async def scrape(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        response.enable_compression()
        async with scraping:
            pieces = await metrics.scrape()
            with suppress(ConnectionError):
                await response.prepare(request)
                async for piece in pieces:
                    await response.write(piece)
        return response

    app = web.Application()
    app.add_routes(
        [
            web.get("/healthz", healthz),
            web.get("/readyz", readyz),
            web.get("/readyz/webhook", webhook_readyz),
            web.get("/metrics", scrape, allow_head=False),
        ]
    )
    if page:
        app.add_routes(_page_routes(state))
    return app


def _page_routes(state: State) -> list[web.RouteDef]:
    html, policy = document()
    reading = asyncio.Semaphore(MAX_REPLIES)

    async def index(_: web.Request) -> web.Response:
        headers = _HEADERS | {"Content-Security-Policy": policy}
        return web.Response(text=html, content_type="text/html", headers=headers)

    async def data(request: web.Request) -> web.Response:
        async with reading:
            body = msgspec.json.encode(await view(state, read_query(request)))
            response = web.Response(body=body, content_type="application/json", headers=_HEADERS)
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
        return response

    return [web.get("/", index), web.get("/page-data", data)]
