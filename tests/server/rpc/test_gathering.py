"""Calls that arrive together are answered together, and no call waits for long."""

import asyncio
import math

import pytest
from grpc import StatusCode

from quota.elastic import QuotaSpec
from server.rpc.gathering import MOST_GATHERED, MOST_IN_VAIN, THEN_PASSED, Gathering
from server.rpc.generated.scheduler_pb2 import PreFilterRequest
from tests.support.local_server import local_server, state_with


@pytest.fixture
def gathering(monkeypatch):
    monkeypatch.setattr("server.rpc.gathering.LONGEST_WAIT", 3600)
    return Gathering()


async def test_calls_wait_while_others_keep_arriving_until_there_are_enough(gathering):
    calls = []
    for _ in range(MOST_GATHERED):
        assert not any(each.done() for each in calls)
        calls.append(gathering.join())
        for _ in range(4):
            await asyncio.sleep(0)
    assert all(each.done() for each in calls)


async def test_a_caller_with_one_call_in_flight_seldom_waits(gathering):
    for _ in range(MOST_IN_VAIN - 1):
        await gathering.join()
    for _ in range(2):
        await gathering.join()
        assert not any(gathering.join() for _ in range(THEN_PASSED))


async def test_a_cancelled_call_holds_up_no_other(gathering):
    first, second = gathering.join(), gathering.join()
    first.cancel()
    assert await asyncio.wait_for(second, 60) is None


async def test_a_call_whose_time_is_up_goes_on_at_the_next_turn(monkeypatch):
    monkeypatch.setattr("server.rpc.gathering.LONGEST_WAIT", 0)
    call = Gathering().join()
    await asyncio.sleep(0)
    assert call.done()


async def test_each_gathered_call_gets_its_own_reply_or_status(monkeypatch):
    monkeypatch.setattr("server.rpc.gathering.LONGEST_WAIT", 3600)
    monkeypatch.setattr("server.rpc.gathering._QUIET_TURNS", math.inf)
    names = [f"team-{number}" for number in range(MOST_GATHERED - 1)]
    async with local_server(state_with(*map(QuotaSpec, names))) as server:
        bad, *good = (
            server.scheduler.PreFilter(PreFilterRequest(pod={"uid": name, "quota": name}), timeout=60)
            for name in ("", *names)
        )
        assert await bad.code() is StatusCode.INVALID_ARGUMENT
        assert [(await each).decision.quota for each in good] == names
