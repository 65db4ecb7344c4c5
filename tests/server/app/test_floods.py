"""Callers that connect and say nothing, or that never read, cost the others nothing."""

import asyncio
import http.client
import json
import socket
from contextlib import ExitStack, suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from quota.elastic import QuotaSpec
from server.app import descriptors
from server.app.address import Address
from server.app.listeners import Listeners
from server.app.serve import serving
from server.app.tls import Certificates
from server.web import metrics
from server.web.app import MAX_REPLIES
from tests.server.app.conftest import Process
from tests.support.certificates import Authority
from tests.support.local_server import local_server, state_with
from tests.support.sidecar import FAIRWEIR
from tests.support.sidecar import http as fetch
from tests.support.waiting import eventually, wait_until

OPEN_FILES = 256
LISTENERS = ["grpc", "extender", "http", "metrics"]
FILTER = {"Pod": {"metadata": {"uid": "u"}}, "NodeNames": ["node"]}
GET = b"GET %s HTTP/1.1\r\nHost: h\r\n\r\n"
ANYWHERE = Address("127.0.0.1", 0)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--listen=0", "--extender-listen=0", "--http-listen=0", "--metrics-listen=0"]
    limited = ["sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh"]
    process = Process([*limited, *FAIRWEIR, "serve", *flags], tmp_path_factory.mktemp("floods") / "log")
    try:
        process.wait_logged("listening")
        yield process
        assert process.terminate() == 0
        assert "traceback" not in process.log.read_text().lower()
    finally:
        process.kill()


def is_closed(connection) -> bool:
    try:
        while connection.recv(2**16, socket.MSG_DONTWAIT):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def connect(stack, port, first=b""):
    connection = stack.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", port))
    with suppress(ConnectionError):
        connection.sendall(first)
    return connection


@pytest.mark.parametrize(
    ("flooded", "first"),
    [*(([each], b"") for each in LISTENERS), (LISTENERS, b""), (["http", "metrics"], GET % b"/healthz")],
    ids=[*LISTENERS, "all", "idle after one call"],
)
def test_more_connections_than_there_are_open_files_leave_filter_and_the_probes_working(
    server, flooded, first
):
    descriptors.raise_limit()  # Four floods take more than the usual 1,024 open files of this process.
    scheduler = http.client.HTTPConnection("127.0.0.1", server.port("extender"), timeout=60)

    def filter_on_the_kept_connection():
        scheduler.request("POST", "/filter", json.dumps(FILTER))
        return json.load(scheduler.getresponse())

    with ExitStack() as stack:
        stack.callback(scheduler.close)
        passed = filter_on_the_kept_connection()
        for port in map(server.port, flooded):
            flood = [connect(stack, port, first) for _ in range(OPEN_FILES + 20)]
            wait_until(lambda flood=flood: sum(not is_closed(each) for each in flood) <= OPEN_FILES // 4)
            assert not all(map(is_closed, flood)), "it was a deadline, and no cap, that closed them"
        assert filter_on_the_kept_connection() == passed == {"NodeNames": ["node"]}
        assert fetch(f"http://127.0.0.1:{server.port('extender')}/filter", FILTER)[0] == 200
        assert fetch(f"http://127.0.0.1:{server.port('metrics')}/readyz") == (200, "ok\n")


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
async def test_a_connection_that_sends_no_whole_headers_is_closed_and_a_used_one_is_not(
    tls, monkeypatch, tmp_path
):
    for module in ("connections", "grpc_listener"):
        monkeypatch.setattr(f"server.app.{module}.HEADER_TIME", 0.5)
    monkeypatch.setattr(Address, "is_local", False)
    certificates = Certificates(Authority("ca").issue(tmp_path / "secret")) if tls else None
    listeners = Listeners(**dict.fromkeys(LISTENERS, ANYWHERE))
    async with serving(state_with(), listeners, certificates) as bound:
        with ExitStack() as stack:
            used = connect(stack, bound.metrics.port, GET % b"/healthz")
            stalled = [connect(stack, getattr(bound, each).port) for each in LISTENERS]
            stalled.append(connect(stack, bound.metrics.port, b"GET /healthz HTTP/1.1\r\nHo"))
            await eventually(lambda: [is_closed(each) for each in stalled], equals=[True] * 5, timeout=30)
            assert not is_closed(used)


async def test_scrapes_that_are_not_read_are_cut_off_and_few_are_in_memory_at_once(monkeypatch):
    monkeypatch.setattr("server.app.connections.REPLY_TIME", 0.2)
    scrape, begun, in_memory = metrics.Metrics.scrape, [], []

    async def counted(self):
        begun.append(asyncio.current_task())
        in_memory.append(sum(not each.done() for each in begun))
        return await scrape(self)

    monkeypatch.setattr(metrics.Metrics, "scrape", counted)
    groups = [QuotaSpec(f"{'g' * 200}-{number}", max={"cpu": 1}) for number in range(500)]
    async with local_server(state_with(*groups)) as server:
        port = int(server.http_url.rpartition(":")[2])
        with ExitStack() as stack:
            for _ in range(3 * MAX_REPLIES):
                connect(stack, port, GET % b"/metrics")
            await eventually(lambda: sum(each.done() for each in begun), equals=3 * MAX_REPLIES)
            assert all(each.cancelled() for each in begun)
            assert max(in_memory) == MAX_REPLIES
            monkeypatch.setattr("server.app.connections.REPLY_TIME", 60)
            async with server.http.get(f"{server.http_url}/metrics") as reply:
                assert "fairweir_invalid_groups 0" in await reply.text()


async def test_a_health_watch_is_told_of_the_shutdown_and_does_not_hold_it_up(monkeypatch):
    monkeypatch.setattr("server.app.grpc_listener.DRAIN_TIME", 3600)
    statuses = health_pb2.HealthCheckResponse
    async with asyncio.timeout(60):
        async with serving(state_with(), Listeners(grpc=ANYWHERE)) as bound:
            channel = grpc.aio.insecure_channel(str(bound.grpc))
            watch = health_pb2_grpc.HealthStub(channel).Watch
            known, unknown = (watch(health_pb2.HealthCheckRequest(service=name)) for name in ("", "other"))
            assert (await known.read()).status == statuses.SERVING
            assert (await unknown.read()).status == statuses.SERVICE_UNKNOWN
        assert (await known.read()).status == statuses.NOT_SERVING
        for each in (known, unknown):
            assert (await each.code(), await each.details()) == (
                grpc.StatusCode.UNAVAILABLE,
                "the server is shutting down",
            )
        await channel.close()
