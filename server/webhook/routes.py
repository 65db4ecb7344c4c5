"""`POST /gate` and `POST /review`. Neither writes anything, so a dry run is answered like any other call."""

from __future__ import annotations

from functools import partial

from quota.objects import ObjectError
from quota.objects.decode import decode
from server.files.errors import one_line
from server.routes import Reply, Routes
from server.service.state import Cluster, State
from server.webhook.gate import gate
from server.webhook.review import Reviewer
from server.webhook.wire import Outcome, Review, reply

MAX_BODY = 16 * 2**20
"""Bytes. The API server takes an object of 3 MiB, and an update's review has two, with their text escaped."""


def webhook_routes(state: State, cluster: Cluster) -> Routes:
    reviewer, calls = Reviewer(state, cluster), state.journal.webhook_calls

    async def answer(hook: str, body: bytes) -> Reply:
        try:
            request = decode(body, Review).request
            given = gate(request, state.settings) if hook == "gate" else await reviewer.answer(request)
        except ObjectError as error:
            calls[hook, Outcome.BAD_REQUEST] += 1
            text = one_line(f"fairweir: not an AdmissionReview: {error}")
            return Reply(text.encode(), 400, "text/plain; charset=utf-8")
        calls[hook, given.outcome] += 1
        return Reply(reply(request, given))

    return {f"/{hook}": partial(answer, hook) for hook in ("gate", "review")}
