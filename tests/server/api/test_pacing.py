"""Users' calls are answered one at a time, and leave most of the loop to scheduling."""

import asyncio
import time

import pytest

from server.api import pacing
from server.api.refusals import RefusedError
from server.service.slices import run_sliced


async def test_a_namespace_waits_for_only_one_call_of_a_busy_one_whose_excess_is_refused(monkeypatch):
    monkeypatch.setattr(pacing, "REST", 0)
    pacer, served = pacing.Pacer(), []

    async def serve(namespace):
        served.append(namespace)

    async def ask(namespace):
        await pacer.run(namespace, lambda: asyncio.sleep(0, namespace), serve)

    calls = [*["busy"] * (pacing.MOST_OF_A_NAMESPACE + 3), "quiet"]
    outcomes = await asyncio.gather(*map(ask, calls), return_exceptions=True)
    assert served.index("quiet") == 1
    assert [(each.status, each.is_temporary) for each in outcomes if each] == [(429, True)] * 3


@pytest.mark.parametrize(("calls", "steps"), [(10, 1), (2, 40)])
async def test_calls_that_never_let_up_get_a_small_part_of_the_time(calls, steps):
    pacer = pacing.Pacer()

    def work():
        for _ in range(steps):
            until = time.thread_time() + 0.001
            while time.thread_time() < until:
                pass
            yield

    async def ask(number):
        await pacer.run(f"tenant-{number}", lambda: asyncio.sleep(0), lambda _: run_sliced(work()))

    began = time.monotonic()
    await asyncio.gather(*map(ask, range(calls)))
    assert calls * steps * 0.001 / (time.monotonic() - began) < 0.25


async def test_a_call_that_is_given_up_or_takes_too_long_lets_the_next_go(monkeypatch):
    monkeypatch.setattr(pacing, "TIME_LIMIT", 0.01)
    pacer = pacing.Pacer()

    async def hang():
        await pacer.run("a", lambda: asyncio.sleep(0), lambda _: asyncio.Event().wait())

    first, second = asyncio.create_task(hang()), asyncio.create_task(hang())
    await asyncio.sleep(0)
    first.cancel()
    with pytest.raises(RefusedError, match="too busy"):
        await second


async def test_the_wait_has_a_limit_too(monkeypatch):
    monkeypatch.setattr(pacing, "TIME_LIMIT", 0.01)
    with pytest.raises(RefusedError, match="too busy"):
        await pacing.Pacer().run("a", asyncio.Event().wait, asyncio.sleep)
