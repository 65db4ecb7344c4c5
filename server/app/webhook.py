"""The webhooks' listener, with the keeper of its certificate."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from server.app import descriptors
from server.app.address import Address
from server.app.guards import CallLimits
from server.app.listeners import serving_http
from server.app.process import in_background
from server.app.tls import following
from server.service.state import State

if TYPE_CHECKING:
    from server.webhook.keeper import Keeper


@asynccontextmanager
async def keeping_certificate(state: State) -> AsyncIterator[Keeper]:
    # Only a server that needs a certificate pays for loading cryptography.
    from server.webhook.keeper import Keeper

    assert state.cluster and state.settings.certificate
    keeper = Keeper(state, state.cluster.client, state.settings.certificate)
    async with in_background([keeper.run()]):
        yield keeper


@asynccontextmanager
async def serving_webhooks(state: State, keeper: Keeper, address: Address) -> AsyncIterator[Address]:
    from server.webhook.routes import MAX_BODY, webhook_app

    assert state.cluster
    app, limits = webhook_app(state, state.cluster), CallLimits(shadow=False, max_body=MAX_BODY)
    app.middlewares.insert(0, limits.apply)
    tls = following(lambda: keeper.context)
    async with serving_http(app, address, tls, descriptors.webhook_connections()) as bound:
        yield bound
        await limits.let_bodies_arrive()
