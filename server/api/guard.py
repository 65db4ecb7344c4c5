"""Withdraws the APIService while it is unavailable.

For as long as any APIService is unavailable, no namespace in the cluster can finish being deleted. One that has no
`service` does the same, so it has to go altogether. The active replica makes it again.
"""

from __future__ import annotations

import time

from server.api.api_service import ApiService, read, withdraw
from server.api.names import UNAVAILABLE_FOR
from server.cluster.client import ApiClient
from server.service.retrying import keep_trying


class Guard:
    def __init__(self, client: ApiClient, after: float = UNAVAILABLE_FOR) -> None:
        self._client, self._after = client, after
        self._failing = "", 0.0
        """The UID of an APIService that is unavailable, and when it was first seen to be."""

    async def round(self) -> ApiService | None:
        """Returns the APIService as it was before any withdrawal."""
        found = await read(self._client)
        if found is None or found.problem is None:
            self._failing = "", 0.0
            return found
        if self._failing[0] != found.metadata.uid:
            self._failing = found.metadata.uid, time.monotonic()
        if time.monotonic() >= self._failing[1] + self._after:
            await withdraw(self._client, found, found.problem)
        return found


async def guard(client: ApiClient, after: float) -> None:
    await keep_trying(Guard(client, after).round, "cannot guard the APIService")
