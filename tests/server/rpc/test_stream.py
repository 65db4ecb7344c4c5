"""StreamCalls, over a real socket."""

import asyncio

import grpc
import pytest
from grpc import StatusCode

from quota.elastic import QuotaSpec, Reason
from server.app.address import Address
from server.app.guards import MAX_MESSAGE
from server.app.listeners import Listeners
from server.app.serve import serving
from server.app.tls import Certificates
from server.rpc.generated import scheduler_pb2 as pb
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub
from server.service.scheduling import Scheduling
from tests.support.certificates import Authority, grpc_credentials
from tests.support.local_server import local_server, state_with
from tests.support.waiting import eventually

Call = pb.BatchRequest.Call
TEAM = QuotaSpec("team", max={"cpu": 4})
LOOPBACK = Listeners(grpc=Address("127.0.0.1", 0))
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]


def pod(uid, cpu, **fields):
    return {"pod": {"uid": uid, "name": uid, "quota": "team", "requests": {"cpu": str(cpu)}, **fields}}


def decisions(state):
    return state.journal.decisions.total()


async def ask(stream, **call):
    await stream.write(Call(**call))
    return await stream.read()


@pytest.fixture(autouse=True)
def grpc_logs_no_fault(caplog):
    yield
    of_grpc = [each for each in caplog.get_records("call") if each.name.startswith("grpc")]
    assert [each.getMessage() for each in of_grpc if each.levelname == "ERROR"] == []


async def test_calls_sent_without_waiting_get_a_batchs_results_in_order_and_are_counted_alike():
    calls = [
        Call(reserve=pod("a", 3)),
        Call(pre_filter=pod("b", 3)),
        Call(reserve={"pod": {"uid": "a"}}),
        Call(post_bind={"uid": "nobody", "node_name": "n1"}),
        Call(unreserve={"uid": "a"}),
        Call(reserve=pod("b", 3)),
        Call(post_bind={"uid": "b", "node_name": "n1"}),
        Call(post_filter=pod("c", 3, priority=1)),
    ]
    async with local_server(state_with(TEAM)) as streamed, local_server(state_with(TEAM)) as batched:
        stream = streamed.scheduler.StreamCalls(iter(calls))
        results = [each async for each in stream]
        assert await stream.code() is StatusCode.OK
        assert results == list((await batched.scheduler.Batch(pb.BatchRequest(calls=calls))).results)
    assert results[1].pre_filter.decision.reason == pb.REASON_OVER_MAX
    assert [victim.uid for victim in results[-1].post_filter.victims] == ["b"]
    assert streamed.state.journal.decisions == {
        ("reserve", Reason.FITS): 3,
        ("pre_filter", Reason.OVER_MAX): 1,
    }


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({}, "the call is empty"),
        ({"reserve": pod("a", "4GB")}, "pod.requests: cpu: '4GB' is not a quantity"),
        ({"reserve": pod("a", 1, flavor="h100")}, "h100"),
        ({"unreserve": {}}, "uid is required"),
        ({"post_bind": {"uid": "a"}}, "node_name is required"),
    ],
)
async def test_a_bad_call_gets_an_error_and_the_stream_goes_on(call, cause):
    async with local_server(state_with(TEAM)) as server:
        stream = server.scheduler.StreamCalls()
        error = (await ask(stream, **call)).error
        assert (error.code, cause in error.message) == ("INVALID_ARGUMENT", True)
        assert (await ask(stream, reserve=pod("b", 4))).reserve.decision.fits


async def test_a_demoted_server_says_so_to_each_call_and_answers_again_once_it_is_active():
    async with local_server(state := state_with(TEAM)) as server:
        stream = server.scheduler.StreamCalls()
        assert (await ask(stream, pre_filter=pod("a", 4))).pre_filter.decision.fits
        state.standby = "another replica is active"
        error = (await ask(stream, reserve=pod("a", 4))).error
        assert error == pb.BatchResponse.Error(code="UNAVAILABLE", message="another replica is active")
        assert state.journal.unavailable_calls == 1
        state.standby = None
        assert (await ask(stream, reserve=pod("b", 4))).reserve.decision.fits


@pytest.mark.parametrize("shadow", [False, True])
async def test_a_batch_of_one_call_to_a_standby_is_counted_once(shadow):
    async with local_server(state := state_with(TEAM, shadow=shadow)) as server:
        state.standby = "another replica is active"
        call = server.scheduler.Batch(pb.BatchRequest(calls=[Call(reserve=pod("a", 1))]))
        assert await call.code() is (StatusCode.OK if shadow else StatusCode.UNAVAILABLE)
        assert state.journal.unavailable_calls == 1


@pytest.mark.parametrize(
    ("size", "code"), [(1, StatusCode.INVALID_ARGUMENT), (MAX_MESSAGE + 1, StatusCode.RESOURCE_EXHAUSTED)]
)
async def test_a_message_that_cannot_be_read_ends_the_stream_and_its_holds_stay(size, code):
    async with local_server(state_with(TEAM)) as server:
        stream = server.channel.stream_stream("/fairweir.v1.SchedulerService/StreamCalls")()
        await stream.write(Call(reserve=pod("a", 4)).SerializeToString())
        assert pb.BatchResponse.Result.FromString(await stream.read()).reserve.decision.fits
        await stream.write(b"\xff" * size)
        assert await stream.code() is code
        assert not (await server.scheduler.Reserve(pb.ReserveRequest(**pod("b", 1)))).decision.fits


async def test_the_event_loop_turns_between_any_two_calls_of_a_busy_stream():
    seen = set()

    async def watch():
        while True:
            seen.add(decisions(state))
            await asyncio.sleep(0)

    async with local_server(state := state_with(TEAM)) as server:
        watcher = asyncio.create_task(watch())
        async for _ in server.scheduler.StreamCalls(iter([Call(pre_filter=pod("a", 1))] * 100)):
            pass
        watcher.cancel()
    assert seen == set(range(101))


async def test_shutdown_ends_an_idle_stream_at_once(monkeypatch):
    monkeypatch.setattr("server.app.grpc_listener.DRAIN_TIME", 3600)
    monkeypatch.setattr("server.app.grpc_listener._LAST_READ", 3600)
    async with asyncio.timeout(60), serving(state_with(TEAM), LOOPBACK) as bound:
        channel = grpc.aio.insecure_channel(str(bound.grpc))
        used, unused = (SchedulerServiceStub(channel).StreamCalls() for _ in range(2))
        await ask(used, pre_filter=pod("a", 1))
        await unused.initial_metadata()
    async with channel:
        for stream in (used, unused):
            assert await stream.code() is StatusCode.UNAVAILABLE
            assert await stream.details() == "the server is shutting down"


async def test_shutdown_answers_every_call_that_a_busy_stream_has_made(monkeypatch):
    monkeypatch.setattr("server.app.grpc_listener._LAST_READ", 3600)

    async def count_results(stream):
        count = 0
        with pytest.raises(grpc.RpcError, match="shutting down"):
            async for _ in stream:
                count += 1
        return count

    async def send(stream):
        await stream.wait_for_connection()
        for _ in range(300):
            await stream.write(Call(reserve=pod("a", 1)))

    async with serving(state := state_with(TEAM), LOOPBACK) as bound:
        channel = grpc.aio.insecure_channel(str(bound.grpc))
        stream = SchedulerServiceStub(channel).StreamCalls()
        results = asyncio.create_task(count_results(stream))
        await send(stream)
    async with channel:
        assert await results == decisions(state) > 0


async def stall(channel, state):
    """A stream that is never read, once the server has stopped making its calls. Returns it, and how many it sent."""
    stream, sent = SchedulerServiceStub(channel).StreamCalls(), 1000
    for _ in range(sent):
        await stream.write(Call(pre_filter={"pod": {"uid": "a", "quota": "x" * 400}}))
    made = None
    while made != (made := decisions(state)):
        await SchedulerServiceStub(channel).Unreserve(pb.UnreserveRequest(uid="nobody"))
    return stream, sent


async def test_a_client_that_does_not_read_is_not_served_until_it_does():
    async with (
        serving(state := state_with(TEAM), LOOPBACK) as bound,
        grpc.aio.insecure_channel(str(bound.grpc), SMALL_WINDOW) as channel,
    ):
        stream, sent = await stall(channel, state)
        assert decisions(state) < sent / 2
        await stream.done_writing()
        assert len([each async for each in stream]) == sent


async def test_shutdown_cuts_off_a_client_that_does_not_read_but_lets_a_unary_call_finish(monkeypatch):
    monkeypatch.setattr("server.app.grpc_listener.DRAIN_TIME", 3600)
    monkeypatch.setattr("server.app.grpc_listener._LAST_READ", 0.2)
    binding = asyncio.Event()

    async def slow_bind(*_):
        binding.set()
        await eventually(lambda: state.draining)
        await asyncio.sleep(0.6)
        return "late"

    monkeypatch.setattr(Scheduling, "bind", slow_bind)
    async with asyncio.timeout(60), serving(state := state_with(TEAM), LOOPBACK) as bound:
        channel = grpc.aio.insecure_channel(str(bound.grpc), SMALL_WINDOW)
        stream, _ = await stall(channel, state)
        bind = SchedulerServiceStub(channel).Bind(pb.BindRequest())
        await binding.wait()
    async with channel:
        assert (await bind).refusal == "late"
        with pytest.raises(grpc.RpcError) as caught:
            async for _ in stream:
                pass
        assert caught.value.code() is StatusCode.UNAVAILABLE


async def test_a_client_that_hangs_up_on_unread_results_is_no_error_of_the_servers():
    async with (
        serving(state := state_with(TEAM), LOOPBACK) as bound,
        grpc.aio.insecure_channel(str(bound.grpc), SMALL_WINDOW) as channel,
    ):
        stream, _ = await stall(channel, state)
        stream.cancel()
        assert (
            await ask(SchedulerServiceStub(channel).StreamCalls(), reserve=pod("a", 1))
        ).reserve.decision.fits


async def test_a_stream_needs_the_same_certificate_as_any_call(tmp_path):
    authority = Authority("ca")
    tls, friend = Certificates(authority.issue(tmp_path / "server")), authority.issue(tmp_path / "friend")
    async with serving(state_with(TEAM), Listeners(grpc=Address("0.0.0.0", 0)), tls) as bound:
        for anonymous, code in ((False, StatusCode.OK), (True, StatusCode.UNAVAILABLE)):
            credentials = grpc_credentials(friend, anonymous=anonymous)
            async with grpc.aio.secure_channel(f"127.0.0.1:{bound.grpc.port}", credentials) as channel:
                assert await SchedulerServiceStub(channel).StreamCalls(iter([])).code() is code
