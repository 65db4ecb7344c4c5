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
    def __init__(self, status: int, message: str, reason: str = "", is_temporary: bool = False) -> None:
        """A temporary refusal has a Retry-After header, so that clients repeat the call."""
        super().__init__(message)
        self.status, self.reason, self.is_temporary = status, reason or _REASONS.get(status, ""), is_temporary

    def response(self) -> web.Response:
        status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        return web.json_response(
            status | {"message": one_line(str(self)), "reason": self.reason, "code": self.status},
            status=self.status,
            headers={"Retry-After": "1"} if self.is_temporary else None,
        )
