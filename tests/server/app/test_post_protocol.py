"""The HTTP that the extender and the webhooks speak, over real sockets."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from server.app.address import Address
from server.app.guards import CallLimits
from server.app.listeners import serving_posts
from server.app.post_protocol import MAX_HEADERS, MAX_PIPELINED
from server.routes import Reply

pytestmark = pytest.mark.timeout(60)

UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"


class Server:
    """It takes bodies of up to 100 bytes. `/wait` answers once `go` is set."""

    def __init__(self):
        self.stack, self.go, self.waiting = AsyncExitStack(), asyncio.Event(), asyncio.Queue()
        self.writers = []

    async def echo(self, body):
        return Reply(body)

    async def large(self, _):
        return Reply(bytes(8 * 2**20))

    async def fail(self, _):
        raise KeyError("uid")

    async def wait(self, body):
        self.waiting.put_nowait(asyncio.current_task())
        await self.go.wait()
        return Reply(body)

    async def send(self, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def status_of_a_new_call(self):
        return (await reply((await self.send(post()))[0]))[0]


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr("server.app.post_protocol.LINGER_TIME", 0.01)
    server = Server()
    routes = {f"/{name}": getattr(server, name) for name in ("echo", "large", "fail", "wait")}
    listener = serving_posts(routes, CallLimits(False, 100), Address("127.0.0.1", 0), None, 1000)
    async with server.stack:
        server.port = (await server.stack.enter_async_context(listener)).port
        yield server
        for each in server.writers:
            each.close()


def post(path=b"/echo", body=b"hi", more=b""):
    return b"POST %s HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\n\r\n%s" % (path, more, len(body), body)


def chunked(*chunks, trailer=b""):
    body = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in chunks)
    return b"POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%s0\r\n%s\r\n" % (body, trailer)


async def reply(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head.split()[1]), await reader.readexactly(int(head.partition(b"Length:")[2].split()[0]))


async def test_a_call_may_come_a_byte_at_a_time_in_chunks_or_with_a_query(server):
    reader, writer = await server.send(b"")
    for byte in post(b"/echo?timeout=10s") + chunked(b"a", b"b", trailer=b"Expect: x\r\n") + post(body=b""):
        writer.write(bytes([byte]))
        await asyncio.sleep(0)
    assert [await reply(reader) for _ in range(3)] == [(200, b"hi"), (200, b"ab"), (200, b"")]


@pytest.mark.parametrize("size", [1, 1000])
async def test_an_offer_of_http_2_is_passed_over(server, size):
    reader, writer = await server.send(b"")
    calls = post(more=UPGRADE) + chunked(b"a", b"b").replace(b"Transfer", UPGRADE + b"Transfer") + post()
    for start in range(0, len(calls), size):
        writer.write(calls[start : start + size])
        await asyncio.sleep(0)
    assert [await reply(reader) for _ in range(3)] == [(200, b"hi"), (200, b"ab"), (200, b"hi")]


async def test_a_call_in_http_1_0_gets_one_reply_and_the_connection_closes(server):
    call = post(more=b"Connection: keep-alive\r\nExpect: 100-continue\r\n").replace(b"1.1", b"1.0")
    reader, _ = await server.send(call)
    assert (await reply(reader), await reader.read()) == ((200, b"hi"), b"")


async def test_a_handler_that_is_cancelled_closes_the_connection(server):
    reader, _ = await server.send(post(b"/wait"))
    (await server.waiting.get()).cancel()
    assert await reader.read() == b""


async def test_calls_that_are_sent_together_are_answered_in_order_and_only_so_many_are_taken(server):
    reader, _ = await server.send(post(b"/wait", b"first") + post() * MAX_PIPELINED)
    await server.waiting.get()
    server.go.set()
    assert await reply(reader) == (200, b"first")
    assert [(await reply(reader))[0] for _ in range(MAX_PIPELINED)] == [200] * (MAX_PIPELINED - 1) + [429]


@pytest.mark.parametrize(
    ("call", "status", "complaint"),
    [
        (post(b"/other"), 404, "the paths are /echo"),
        (post().replace(b"POST", b"PUT"), 405, "must be POST"),
        (post(body=bytes(101), more=UPGRADE), 413, "at most 100 bytes"),
        (post().replace(b"POST", b"CONNECT"), 405, "must be POST"),
        (post(more=b"Expect: \xff\r\n"), 417, "100-continue"),
        (post(more=b"content-encoding: GZIP\r\n"), 415, "compressed"),
        (post(body=bytes(101)), 413, "at most 100 bytes"),
        (chunked(bytes(60), bytes(41)), 413, "at most 100 bytes"),
        (post(more=b"Content-Length: 3\r\n"), 400, "not valid HTTP"),
        (post(more=b"Transfer-Encoding: chunked\r\n"), 400, "not valid HTTP"),
        (chunked(b"a").replace(b"1\r\na", b"z\r\na"), 400, "not valid HTTP"),
        (b"POST /echo HTTP/1.1\r\nLong: " + b"a" * MAX_HEADERS, 431, "headers have at most"),
        (chunked(b"a")[:-2] + b"Long: " + b"a" * 8 * MAX_HEADERS, 431, "headers have at most"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_a_bad_call_is_told_why_is_its_connections_last_and_keeps_no_share(
    server, monkeypatch, call, status, complaint
):
    monkeypatch.setattr("server.app.guards.MAX_CALLS", 1)
    monkeypatch.setattr("server.app.post_protocol.LINGER_TIME", 0.2 if status == 431 else 0.01)
    reader, _ = await server.send(call)
    given, body = await reply(reader)
    assert (given, complaint in json.loads(body)["Error"]) == (status, True), body
    assert await reader.read() == b""
    assert await server.status_of_a_new_call() == 200


async def test_a_handler_that_fails_is_logged_and_the_connection_goes_on(server, caplog):
    reader, _ = await server.send(post(b"/fail") + post())
    assert [(await reply(reader))[0] for _ in range(2)] == [500, 200]
    assert "KeyError: 'uid'" in caplog.text


async def test_a_caller_that_hangs_up_cancels_its_call_and_frees_its_share(server, monkeypatch):
    monkeypatch.setattr("server.app.guards.MAX_CALLS", 1)
    _, writer = await server.send(post(b"/wait"))
    call = await server.waiting.get()
    assert await server.status_of_a_new_call() == 429
    writer.close()
    await asyncio.wait([call])
    assert call.cancelled()
    assert await server.status_of_a_new_call() == 200


async def test_a_reply_keeps_its_share_until_it_is_read(server, monkeypatch):
    monkeypatch.setattr("server.app.guards.MAX_CALLS", 1)
    reader, _ = await server.send(post(b"/large"))
    await reader.readuntil(b"\r\n\r\n")
    assert await server.status_of_a_new_call() == 429
    await reader.readexactly(8 * 2**20)
    assert await server.status_of_a_new_call() == 200


async def test_an_idle_connection_is_closed_and_one_whose_call_takes_longer_is_not(server, monkeypatch):
    for name in ("IDLE_TIME", "BODY_TIME"):
        monkeypatch.setattr(f"server.app.post_protocol.{name}", 0.05)
    slow, _ = await server.send(post() + post(b"/wait"))
    await server.waiting.get()
    idle, _ = await server.send(post())
    assert (await reply(idle), await idle.read()) == ((200, b"hi"), b"")
    server.go.set()
    assert [await reply(slow) for _ in range(2)] == [(200, b"hi")] * 2


async def test_a_caller_may_ask_for_the_connection_to_be_closed(server):
    reader, _ = await server.send(post(more=b"Connection: close\r\n"))
    assert (await reader.read()).endswith(b"Connection: close\r\n\r\nhi")


async def test_stopping_closes_idle_connections_and_answers_calls_in_flight(server):
    idle, _ = await server.send(post())
    busy, _ = await server.send(post(b"/wait"))
    await reply(idle), await server.waiting.get()

    async def finish_once_stopping():
        assert await idle.read() == b""
        server.go.set()
        return await busy.read()

    finishing = asyncio.create_task(finish_once_stopping())
    await server.stack.aclose()
    assert (await finishing).endswith(b"Connection: close\r\n\r\nhi")


async def test_stopping_gives_up_on_a_call_that_takes_too_long(server, monkeypatch):
    monkeypatch.setattr("server.app.listeners.DRAIN_TIME", 0.05)
    reader, _ = await server.send(post(b"/wait"))
    call = await server.waiting.get()
    await server.stack.aclose()
    assert (await reader.read(), call.cancelled()) == (b"", True)
