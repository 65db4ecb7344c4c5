"""Refusals, as the Status objects that Kubernetes' clients expect."""

from __future__ import annotations

from aiohttp import web

from server.files.errors import one_line

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    413: "RequestEntityTooLarge",
    429: "TooManyRequests",
    503: "ServiceUnavailable",
}


class RefusedError(Exception):
    def __init__(self, status: int, message: str, reason: str = "", will_pass: bool = False) -> None:
        """Clients repeat a call whose refusal `will_pass`."""
        super().__init__(message)
        self.status, self.reason, self.will_pass = status, reason or _REASONS.get(status, ""), will_pass

    def response(self) -> web.Response:
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        return web.json_response(
            status | {"message": one_line(str(self)), "reason": self.reason, "code": self.status},
            status=self.status,
            headers={"Retry-After": "1"} if self.will_pass else None,
        )
