"""ResourceQuotaService."""

from __future__ import annotations

from server.service.state import State


class ResourceQuotaServicer:
    def __init__(self, state: State) -> None:
        self._state = state
