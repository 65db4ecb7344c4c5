"""The aggregated API's listener, with what keeps it registered."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from server.app import descriptors
from server.app.address import Address
from server.app.listeners import serving_http
from server.app.process import in_background
from server.app.tls import following
from server.service.retrying import keep_trying
from server.service.state import State

if TYPE_CHECKING:
    from server.webhook.keeper import Keeper

_MOST_HEADERS = 8192
"""The API server sends one for each of the user's groups."""
_TRUST_POLL = 5.0


@asynccontextmanager
async def serving_api(state: State, keeper: Keeper, address: Address) -> AsyncIterator[Address]:
    # Only a server with this API pays for loading cryptography.
    from server.api.registration import Registration
    from server.api.relay import Relay
    from server.api.routes import Routes
    from server.api.trust import Trust

    assert state.cluster and state.settings.api
    client = state.cluster.client
    trust = Trust(client, keeper)
    registration = Registration(state, client, trust, state.settings.api)
    async with AsyncExitStack() as stack:
        relay = Relay(trust, registration, state.settings.api.host)
        stack.push_async_callback(relay.close)
        app, tls = Routes(state, client, trust, relay).app(), following(trust.for_server)
        registration.address = await stack.enter_async_context(
            serving_http(app, address, tls, descriptors.api_connections(), max_headers=_MOST_HEADERS)
        )
        stack.push_async_callback(registration.leave)
        jobs = [
            keep_trying(trust.refresh, "cannot read how to check the API server's calls", _TRUST_POLL),
            keep_trying(registration.round, "cannot keep the APIService"),
        ]
        async with in_background(jobs):
            yield registration.address
