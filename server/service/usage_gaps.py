"""What may be missing from the totals of usage."""

from __future__ import annotations

from server.service.state import State

_NO_STORE = "nothing is stored, as the server has no --usage-store: these totals are since it started"
_SHADOW = "shadow mode stores nothing: what this server has counted ends with it"


def usage_gaps(state: State) -> list[str]:
    if state.settings.usage_store and not state.settings.shadow:
        return list(state.usage_problems)
    return [_SHADOW if state.settings.shadow else _NO_STORE, *state.usage_problems]
