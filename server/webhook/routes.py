"""`POST /gate` and `POST /review`. Neither writes anything, so a dry run is answered like any other call."""

from __future__ import annotations

from aiohttp import web

from quota.objects import ObjectError
from quota.objects.decode import decode
from server.files.errors import one_line
from server.service.state import Cluster, State
from server.webhook.gate import gate
from server.webhook.review import Reviewer
from server.webhook.wire import Outcome, Review, reply

MAX_BODY = 16 * 2**20
"""Bytes. The API server takes an object of 3 MiB, and an update's review has two, with their text escaped."""


def webhook_app(state: State, cluster: Cluster) -> web.Application:
    reviewer, calls = Reviewer(state, cluster), state.journal.webhook_calls

    async def answer(call: web.Request) -> web.Response:
        hook = call.match_info["hook"]
        try:
            request = decode(await call.read(), Review).request
            given = gate(request, state.settings) if hook == "gate" else await reviewer.answer(request)
        except ObjectError as error:
            calls[hook, Outcome.BAD_REQUEST] += 1
            return web.Response(status=400, text=one_line(f"fairweir: not an AdmissionReview: {error}"))
        calls[hook, given.outcome] += 1
        return web.Response(body=reply(request, given), content_type="application/json")

    app = web.Application(client_max_size=MAX_BODY)
    app.add_routes([web.post("/{hook:gate|review}", answer)])
    return app
