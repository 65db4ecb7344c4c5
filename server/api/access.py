"""Asks the API server what a user may do. Nothing is remembered, so a right that is taken away ends at once."""

from __future__ import annotations

import msgspec

from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.objects.meta import Record
from server.api.names import GROUP, VERSION
from server.api.refusals import RefusedError
from server.api.trust import User
from server.cluster.client import QUICK_CALL, ApiClient, ApiError

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class _Verdict(Record):
    allowed: bool = False


class _Review(Record):
    status: _Verdict


class Access:
    def __init__(self, client: ApiClient, user: User) -> None:
        self._client, self._user = client, user

    async def require(self, verb: str, resource: str, namespace: str, name: str) -> None:
        """The API server has checked this before it sent the call. Another holder of its certificate may not have."""
        if not await self._may(
            group=GROUP, version=VERSION, verb=verb, resource=resource, namespace=namespace, name=name
        ):
            where = f"in namespace {namespace}" if namespace else "in the whole cluster"
            raise RefusedError(403, f"user {self._user.user} may not {verb} {resource}.{GROUP} {where}")

    async def sees_every_pod(self) -> bool:
        return await self._may(version="v1", verb="list", resource="pods")

    async def _may(self, **attributes: str) -> bool:
        try:
            review = {"spec": msgspec.structs.asdict(self._user) | {"resourceAttributes": attributes}}
            reply = await self._client.request("POST", _REVIEWS, review, timeout=QUICK_CALL, on_standby=True)
            return decode(reply, _Review).status.allowed
        except UnicodeError:
            raise RefusedError(400, "a name in the call, or of its user, is not text") from None
        except (ApiError, ObjectError) as error:
            raise RefusedError(503, f"fairweir cannot check the user's rights: {error}") from None
