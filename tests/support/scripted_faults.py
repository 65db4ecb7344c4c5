"""The wrong answers that `ScriptedApi` can be told to give."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web


def status(code, message="scripted") -> dict:
    reason = HTTPStatus(code).phrase.replace(" ", "")
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}


@dataclass(frozen=True)
class Refuse:
    """An HTTP error with a Status in it."""

    code: int
    retry_after: int | None = None

    def response(self):
        headers = {} if self.retry_after is None else {"Retry-After": str(self.retry_after)}
        return web.json_response(status(self.code), status=self.code, headers=headers)


@dataclass(frozen=True)
class Reply:
    """Just these bytes."""

    body: bytes
    code: int = 200

    def response(self):
        return web.Response(body=self.body, status=self.code, content_type="application/json")


@dataclass(frozen=True)
class Stream:
    """A 200 that carries this many events, however long they take, and then does as `then` says."""

    events: int | None = None
    then: str = "end"
    """`end` in good order, `hang` with the connection open, or `reset` it."""

    async def finish(self, request, response):
        if self.then == "hang":
            await asyncio.Event().wait()
        elif self.then == "reset":
            request.transport.abort()
        else:
            await response.write_eof()


SILENCE = Stream(0, "hang")
