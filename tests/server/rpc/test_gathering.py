"""Calls that arrive together are answered together, and no call waits for long."""

import asyncio

import pytest

from server.rpc.gathering import MOST_GATHERED, MOST_IN_VAIN, THEN_PASSED, Gathering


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
