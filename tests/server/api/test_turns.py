"""Users' calls take turns, and leave most of the loop to scheduling."""

import asyncio
import time

import pytest

from server.api import turns
from server.api.refusals import RefusedError
from server.service.slices import run_sliced


async def test_a_namespace_waits_for_only_one_call_of_a_busy_one_whose_excess_is_refused(monkeypatch):
    monkeypatch.setattr(turns, "REST", 0)
    line, served = turns.Turns(), []

    async def ask(namespace):
        async with line.take(namespace):
            served.append(namespace)

    calls = [*["busy"] * (turns.MOST_OF_A_NAMESPACE + 3), "quiet"]
    outcomes = await asyncio.gather(*map(ask, calls), return_exceptions=True)
    assert served.index("quiet") == 1
    assert [(each.status, each.will_pass) for each in outcomes if each] == [(429, True)] * 3


@pytest.mark.parametrize(("calls", "steps"), [(10, 1), (2, 40)])
async def test_calls_that_never_let_up_get_a_small_part_of_the_time(calls, steps):
    line = turns.Turns()

    def work():
        for _ in range(steps):
            until = time.thread_time() + 0.001
            while time.thread_time() < until:
                pass
            yield

    async def ask(number):
        async with line.take(f"tenant-{number}"):
            await run_sliced(work())

    began = time.monotonic()
    await asyncio.gather(*map(ask, range(calls)))
    assert calls * steps * 0.001 / (time.monotonic() - began) < 0.25


async def test_a_call_that_is_given_up_or_takes_too_long_frees_the_turn(monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_TURN", 0.01)
    line = turns.Turns()

    async def hang():
        async with line.take("a"):
            await asyncio.Event().wait()

    first, second = asyncio.create_task(hang()), asyncio.create_task(hang())
    await asyncio.sleep(0)
    first.cancel()
    with pytest.raises(RefusedError, match="too busy"):
        await second
