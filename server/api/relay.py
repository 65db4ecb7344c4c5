"""A standby passes each call on. Only the active replica knows the holds, the turns and the reservations."""

from __future__ import annotations

import aiohttp
from aiohttp import web

from server.api.refusals import RefusedError
from server.api.registration import Registration
from server.api.trust import Trust

_OF_THE_HOP = frozenset(
    ("host", "connection", "content-length", "transfer-encoding", "accept-encoding", "expect")
)
_OF_THE_REPLY = ("Content-Type", "Retry-After", "Warning")


class Relay:
    def __init__(self, trust: Trust, registration: Registration, host: str) -> None:
        self._trust, self._registration, self._host = trust, registration, host
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=600, connect=2),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def pass_on(self, request: web.Request, was_passed_on: bool) -> web.Response:
        """The call keeps its headers, so that the active replica checks the same user's rights."""
        active, none = self._registration.active, "no replica of fairweir is active yet"
        if was_passed_on or active in (None, self._registration.address):
            raise RefusedError(503, none, is_temporary=True)
        try:
            async with self._session.request(
                request.method,
                f"https://{active}{request.raw_path}",
                headers=[each for each in request.headers.items() if each[0].lower() not in _OF_THE_HOP],
                data=await request.read() or None,
                ssl=self._trust.for_client(),
                server_hostname=self._host,
                allow_redirects=False,
            ) as reply:
                headers = {name: reply.headers[name] for name in _OF_THE_REPLY if name in reply.headers}
                return web.Response(body=await reply.read(), status=reply.status, headers=headers)
        except (aiohttp.ClientError, OSError):
            raise RefusedError(503, f"{none}, or this standby cannot reach it", is_temporary=True) from None
