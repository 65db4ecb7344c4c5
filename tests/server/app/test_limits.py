"""Past each stated limit comes a clear refusal, and the server goes on."""

import asyncio
import gzip
import http.client
import json
import resource
import socket
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from quota.elastic.sharing.tree import MAX_DEPTH
from quota.resources import MAX_RESOURCES
from server.app import descriptors
from server.app.address import Address
from server.app.guards import LARGE_BODY, MAX_BINDS, MAX_BYTES_IN_FLIGHT, MAX_CALLS, MAX_MESSAGE
from server.app.listeners import Listeners
from server.app.serve import serving, standalone_state
from server.extender.verbs import MAX_BODY
from server.rpc.generated import quota_pb2, scheduler_pb2
from server.rpc.scheduler import MAX_BATCH
from server.service.settings import Settings
from tests.support.local_server import local_server, state_with
from tests.support.sidecar import Sidecar
from tests.support.waiting import eventually, wait_until

MIB = 2**20
POD = {"metadata": {"uid": "u"}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sidecar = Sidecar(tmp_path_factory.mktemp("limits"), "--capacity=cpu=10")
    try:
        yield sidecar.wait_listening()
        assert post(sidecar, {"Pod": POD, "NodeNames": ["node"]}) == (200, {"NodeNames": ["node"]})
        assert "traceback" not in sidecar.log.read_text().lower()
    finally:
        sidecar.close()


@pytest.fixture
def growth(server):
    """Gives how far the server's peak memory has risen during the test, in MiB."""
    process = Path(f"/proc/{server.process.pid}")
    if not process.exists():
        pytest.skip("memory is read from Linux's /proc")

    def peak():
        return int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) // 1024

    before = peak()
    return lambda: peak() - before


def post(server, body, headers=None, verb="filter"):
    connection = http.client.HTTPConnection("127.0.0.1", server.extender_port, timeout=60)
    try:
        connection.request(
            "POST", f"/{verb}", json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def refusal(call, request) -> tuple[str, str]:
    with pytest.raises(grpc.RpcError) as caught:
        call(request, timeout=60)
    return caught.value.code().name, caught.value.details()


def stall(server, length) -> socket.socket:
    """A call whose body never comes."""
    connection = socket.create_connection(("127.0.0.1", server.extender_port), 60)
    connection.sendall(b"POST /filter HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % length)
    return connection


def test_a_body_that_is_too_large_is_refused_unread(server, growth):
    status, reply = post(server, b"", {"Content-Length": str(MAX_BODY + 1)})
    assert (status, reply) == (413, {"Error": f"fairweir: a body has at most {MAX_BODY} bytes"})
    assert growth() < 16


def test_a_compressed_body_is_never_inflated(server, growth):
    status, reply = post(server, gzip.compress(b" " * MIB) * 1024, {"Content-Encoding": "gzip"})
    assert (status, reply) == (415, {"Error": "fairweir: a body must not be compressed"})
    assert growth() < 16


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_message_that_is_too_large_is_refused(server, growth, compression):
    size = MAX_MESSAGE * (10 if compression is grpc.Compression.Gzip else 1) + 1
    with pytest.raises(grpc.RpcError) as caught:
        server.channel.unary_unary("/fairweir.v1.QuotaService/GetQuota")(bytes(size), compression=compression)
    assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert growth() < 4 * MAX_MESSAGE / MIB


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(server, growth):
    status, _ = post(server, (b" " * MIB for _ in range(MAX_BODY // MIB + 1)))
    assert status == 413
    assert growth() < 3 * MAX_BODY / MIB


def test_a_pod_of_millions_of_tiny_values_is_refused_undecoded(server):
    pod = b'{"metadata": {"uid": "u"}, "spec": {"containers": [' + b"{}," * 2_000_000 + b"{}]}}"
    status, reply = post(server, b'{"Pod": %s, "NodeNames": ["node"]}' % pod)
    assert (status, reply["NodeNames"]) == (200, [])
    assert "at most 1000000 JSON values" in reply["FailedAndUnresolvableNodes"]["node"]


def test_victims_of_millions_of_tiny_values_leave_the_preemptor_no_node(server):
    victims = b'{"node": {"Pods": [' + b"{}," * 2_000_000 + b"{}]}}"
    body = b'{"Pod": %s, "NodeNameToVictims": %s}' % (json.dumps(POD).encode(), victims)
    assert post(server, body, verb="preempt") == (200, {})
    assert "at most 1000000 JSON values" in server.logged("call refused unread")[-1]["detail"]


def test_victims_that_make_a_body_too_large_leave_the_preemptor_no_node(server):
    assert post(server, b"", {"Content-Length": str(MAX_BODY + 1)}, "preempt") == (200, {})
    assert f"at most {MAX_BODY} bytes" in server.logged("call refused unread")[-1]["detail"]


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_json_that_is_never_closed_is_refused(server, opening):
    status, reply = post(server, b'{"Pod": {"unknown": ' + opening * 100_000)
    assert status == 400
    assert "nested too deeply" in reply["Error"]


@pytest.mark.parametrize(
    ("requests", "complaint"),
    [
        ({"cpu": "1" * 129}, "at most 128 characters"),
        ({"cpu": "1e101"}, "an exponent is at most 100"),
        ({"cpu": "1e-999999999999"}, "an exponent is at most 100"),
        ({"x" * 513: "1"}, "512"),
        ({f"r{number}": "1" for number in range(MAX_RESOURCES + 1)}, "at most 1024 resources"),
    ],
    ids=["length", "exponent", "negative exponent", "name", "names"],
)
def test_a_resource_list_past_a_limit_is_refused(server, requests, complaint):
    request = scheduler_pb2.ReserveRequest(pod={"uid": "u", "requests": requests})
    code, message = refusal(server.scheduler.Reserve, request)
    assert code == "INVALID_ARGUMENT"
    assert complaint in message
    pod = {**POD, "spec": {"containers": [{"resources": {"requests": requests}}]}}
    _, reply = post(server, {"Pod": pod, "NodeNames": ["node"]})
    assert complaint in reply["FailedAndUnresolvableNodes"]["node"]


def test_a_tree_is_only_so_deep(server):
    def level(depth):
        parent = f"level-{depth - 1}" if depth > 1 else ""
        return quota_pb2.ApplyQuotaRequest(
            quota={"name": f"level-{depth}", "parent": parent, "is_parent": True}
        )

    for depth in range(1, MAX_DEPTH + 1):
        server.quotas.ApplyQuota(level(depth))
    code, message = refusal(server.quotas.ApplyQuota, level(MAX_DEPTH + 1))
    assert code == "INVALID_ARGUMENT"
    assert "at most 32 levels deep" in message


def test_a_batch_is_only_so_long(server):
    def batch(size):
        return scheduler_pb2.BatchRequest(calls=[{"unreserve": {"uid": "gone"}}] * size)

    assert len(server.scheduler.Batch(batch(MAX_BATCH)).results) == MAX_BATCH
    code, message = refusal(server.scheduler.Batch, batch(MAX_BATCH + 1))
    assert (code, message) == ("INVALID_ARGUMENT", "a batch has at most 1000 calls, and this has 1001")


def test_large_bodies_take_only_so_much_at_once_and_leave_room_for_the_others(server):
    usual = {"Pod": POD, "NodeNames": ["node"]}
    large = {**usual, "Padding": " " * LARGE_BODY}
    with ExitStack() as stalled:
        for _ in range(MAX_BYTES_IN_FLIGHT // MAX_BODY):
            stalled.enter_context(stall(server, MAX_BODY))
        wait_until(lambda: post(server, large), equals=(200, {}))
        assert "may be in flight" in server.logged("call refused unread")[-1]["detail"]
        assert post(server, usual) == (200, {"NodeNames": ["node"]})
    wait_until(lambda: post(server, large), equals=(200, {"NodeNames": ["node"]}))


async def test_the_extender_takes_only_so_many_calls_at_once_and_binds_leave_room_for_filter(monkeypatch):
    for name, value in {"MAX_CALLS": 5, "MAX_BINDS": 3, "BODY_TIME": 3600}.items():
        monkeypatch.setattr(f"server.app.guards.{name}", value)
    call, passed = {"Pod": POD, "NodeNames": ["node"]}, (200, {"NodeNames": ["node"]})
    async with asyncio.timeout(60), local_server(state_with()) as local, AsyncExitStack() as stalled:

        async def ask(verb, body):
            async with local.http.post(f"{local.extender_url}/{verb}", json=body) as reply:
                return reply.status, await reply.json()

        async def hold(verb):
            """The server asks for the body just as it gives the call a place."""
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", int(local.extender_url.rpartition(":")[2])
            )
            stalled.callback(writer.close)
            writer.write(
                b"POST /%s HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n" % verb
            )
            assert b" 100 " in await reader.readline()

        for _ in range(3):
            assert (await ask("bind", {}))[0] != 429
            await hold(b"bind")
        assert (await ask("bind", {}))[0] == 429
        for _ in range(2):
            assert await ask("filter", call) == passed
            await hold(b"filter")
        status, reply = await ask("filter", call)
        assert status == 429
        assert "may be in flight" in reply["Error"]
        await stalled.aclose()
        while (answer := await ask("filter", call))[0] == 429:
            pass
        assert answer == passed


def test_the_extender_has_connections_for_more_calls_than_it_takes(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4 * (MAX_CALLS + 512),) * 2)
    assert MAX_BINDS < MAX_CALLS < descriptors.extender_connections()


async def test_a_stalled_body_gives_up_its_place(monkeypatch):
    monkeypatch.setattr("server.app.guards.BODY_TIME", 0.05)
    anywhere = Address("127.0.0.1", 0)
    async with serving(standalone_state(Settings()), Listeners(grpc=anywhere, extender=anywhere)) as bound:
        reader, writer = await asyncio.open_connection("127.0.0.1", bound.extender.port)
        writer.write(b"POST /filter HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n{")
        assert b" 408 " in await reader.readline()
        writer.close()


async def test_grpc_takes_only_so_many_calls_at_once(server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch
        watches = []
        # A few at a time, since gRPC itself sheds calls when a thousand wait to be accepted.
        while len(watches) < MAX_CALLS:
            watches += [
                watch(health_pb2.HealthCheckRequest(service=f"s{len(watches) + n}")) for n in range(256)
            ]
            await asyncio.gather(*(each.read() for each in watches[-256:]))
        with pytest.raises(grpc.RpcError) as caught:
            await watch(health_pb2.HealthCheckRequest()).read()
        assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        for each in watches:
            each.cancel()
    await eventually(lambda: answers(server))


def answers(server) -> bool:
    try:
        return bool(server.summary("root").name)
    except grpc.RpcError:
        return False
