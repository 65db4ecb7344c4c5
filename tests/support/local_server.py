"""A server on the test's own event loop, so that a test can use real sockets and still see the state."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import grpc

from quota import ResourceList
from quota.elastic import QuotaSpec
from quota.elastic.engine import Engine
from server.app.address import Address
from server.app.listeners import Listeners
from server.app.serve import serving
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub
from server.service import clock
from server.service.settings import Settings
from server.service.state import State


def state_with(*specs: QuotaSpec, cpu=100, **settings) -> State:
    settings = Settings(**settings)
    manager = Engine(settings.options, settings.reclaim_after, clock.now())
    manager.set_capacity(ResourceList(cpu=cpu))
    manager.apply_quotas(specs)
    return State(settings, manager)


@asynccontextmanager
async def local_server(state: State):
    anywhere = Address("127.0.0.1", 0)
    async with (
        serving(state, Listeners(grpc=anywhere, extender=anywhere, http=anywhere)) as listening,
        grpc.aio.insecure_channel(str(listening.grpc)) as channel,
        aiohttp.ClientSession() as http,
    ):
        yield SimpleNamespace(
            state=state,
            address=listening.grpc,
            channel=channel,
            scheduler=SchedulerServiceStub(channel),
            quotas=QuotaServiceStub(channel),
            http=http,
            extender_url=f"http://{listening.extender}",
            http_url=f"http://{listening.http}",
        )
