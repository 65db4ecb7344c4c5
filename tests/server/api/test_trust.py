"""Whose certificate makes a caller a replica."""

import base64
import json
import ssl
from datetime import UTC, datetime
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from server.api.trust import FrontProxy, Trust
from server.app.address import Address
from server.app.listeners import serving_http
from server.service.settings import CertificateSettings
from server.webhook.keeper import Keeper
from tests.support.certificates import Authority, http_context
from tests.support.local_server import state_with


@pytest.mark.parametrize("allowed_names", ["", '["front-proxy-client"]'])
async def test_an_authority_that_was_found_in_a_ca_bundle_vouches_for_no_caller(tmp_path, allowed_names):
    foreign = Authority("somebody else's")
    hook = {"name": "gate", "clientConfig": {"caBundle": base64.b64encode(foreign.pem).decode()}}

    async def request(_method, path, *_, **__):
        return json.dumps({"webhooks": [hook]} if "webhookconfigurations" in path else {}).encode()

    settings = CertificateSettings(("a", "b"), frozenset(["127.0.0.1"]), "config")
    keeper = Keeper(state_with(), SimpleNamespace(request=request), settings)
    await keeper.round(datetime.now(UTC))
    assert foreign.pem in keeper.bundle
    trust = Trust(None, keeper)
    trust.proxy = FrontProxy.of(
        {
            "requestheader-client-ca-file": Authority("front proxy").pem.decode(),
            "requestheader-allowed-names": allowed_names,
            "requestheader-username-headers": '["X-Remote-User"]',
        }
    )

    async def is_replica(call):
        return web.json_response(trust.identify(call)[1])

    app, stranger = web.Application(), http_context(foreign.issue(tmp_path, name="front-proxy-client"))
    app.router.add_get("/", is_replica)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    async with (
        serving_http(app, Address("127.0.0.1", 0), trust.for_server()) as address,
        aiohttp.ClientSession(f"https://{address}", headers={"X-Remote-User": "u"}) as session,
    ):
        assert await (await session.get("/", ssl=trust.for_client())).json() is True
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.get("/", ssl=stranger)
