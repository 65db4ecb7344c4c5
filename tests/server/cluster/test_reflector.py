"""List and watch through the faults of a scripted API server."""

import asyncio
import json
import math
import time
from itertools import pairwise

import pytest

from quota.objects.kinds import ELASTIC_QUOTAS, NODES, PLUGIN_ELASTIC_QUOTAS, PODS, SERVICES
from server.cluster.cache import NotSyncedError
from server.cluster.wire import PAGE_SIZE
from tests.support.realistic_pods import load_pods
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_faults import SILENCE, Refuse, Reply, Stream, status
from tests.support.waiting import eventually

make = SandboxObjects("team")


def error_event(code, message="scripted"):
    return Reply(json.dumps({"type": "ERROR", "object": status(code, message)}).encode() + b"\n")


async def more_calls(api, kind, verb, count):
    before = len(api.calls(kind, verb))
    await eventually(lambda: len(api.calls(kind, verb)) >= before + count)


async def test_reading_before_the_first_list_is_an_error_that_says_why(api, start_cache):
    api.always(PODS, "list", Refuse(500))
    cache = await start_cache(api.kubeconfig, NODES, PODS, synced=False)
    reason = "pods have not been listed yet (500 InternalServerError: scripted)"
    await eventually(cache.unavailable, equals=reason)
    with pytest.raises(NotSyncedError, match="pods have not been listed yet"):
        cache.store(PODS)
    with pytest.raises(NotSyncedError, match="services are not watched"):
        cache.store(SERVICES)
    assert cache.age(PODS) == math.inf

    api.always(PODS, "list", None)
    await cache.wait_synced()
    assert len(cache.store(PODS)) == 0


@pytest.mark.parametrize("then", ["hang", "reset", "end"])
async def test_a_watch_that_stops_after_three_events_resumes_from_the_last(api, start_cache, then):
    api.script(PODS, "list", Reply(b'{"metadata":{"resourceVersion":"1"},"items":[]}'))
    api.script(PODS, "watch", Stream(3, then))
    versions = [api.put(make.pod(name)) for name in "abcd"]
    cache = await start_cache(api.kubeconfig, PODS, timings={"grace": 1})

    await eventually(lambda: cache.changes, equals=[("add", name) for name in "abcd"])
    assert len(api.calls(PODS, "list")) == 1
    if then != "reset":  # A reset may take the events before it along.
        assert api.calls(PODS, "watch")[1].query["resourceVersion"] == versions[2]


@pytest.mark.parametrize("fault", [SILENCE, Reply(b""), Refuse(503), Refuse(403), Stream(1, "hang")])
async def test_the_cache_is_stale_until_a_watch_really_works_again(api, start_cache, fault):
    cache = await start_cache(api.kubeconfig, PODS, stale_after=0.4, timings={"probe": 0.1, "grace": 0.15})
    api.always(PODS, "watch", fault)
    await more_calls(api, PODS, "watch", 2)
    assert "pods are out of date" in await eventually(cache.unavailable)

    api.put(make.pod("a"))
    calls = len(api.calls(PODS, "watch"))
    while len(api.calls(PODS, "watch")) < calls + 2:
        assert cache.unavailable()
        await asyncio.sleep(0.002)

    api.always(PODS, "watch", None)
    await cache.wait_synced()
    assert cache.changes == [("add", "a")]


async def test_a_quiet_kind_with_no_bookmarks_stays_current_without_being_listed_again(api, start_cache):
    cache = await start_cache(api.kubeconfig, PODS)
    for _ in range(3):
        moment = time.monotonic()
        await eventually(lambda moment=moment: time.monotonic() - cache.age(PODS) > moment)
    assert len(api.calls(PODS, "list")) == 1


async def test_a_bookmark_moves_the_version_and_nothing_else(api, start_cache):
    cache = await start_cache(api.kubeconfig, PODS)
    version = api.bookmark(PODS)
    await eventually(lambda: [c.query["resourceVersion"] for c in api.calls(PODS, "watch")][-1:] == [version])
    assert cache.changes == []


async def test_a_410_inside_a_stream_takes_five_pods_to_three_and_never_through_zero(api, start_cache):
    for name in "abcde":
        api.put(make.pod(name))
    cache = await start_cache(api.kubeconfig, PODS)
    sizes = []
    cache.subscribe(PODS, lambda old, new: sizes.append(len(cache.store(PODS))))

    api.compact(PODS, lambda: [api.delete(PODS, "team", name) for name in "bd"])

    await eventually(lambda: sizes, equals=[4, 3])
    assert [pod.metadata.name for pod in cache.store(PODS)] == ["a", "c", "e"]


async def test_a_relist_tells_only_the_differences_and_deletions_come_last(api, start_cache):
    for name in ("gone", "same", "edited", "reborn"):
        api.put(make.pod(name))
    cache = await start_cache(api.kubeconfig, PODS)
    cache.changes.clear()
    reborn = make.pod("reborn")
    reborn["metadata"]["uid"] = "second"

    def unseen():
        api.delete(PODS, "team", "gone")
        for pod in (make.pod("edited", nodeName="n"), reborn, make.pod("new")):
            api.put(pod)

    api.compact(PODS, unseen)

    await eventually(lambda: ("delete", "gone") in cache.changes)
    assert cache.changes == [
        ("update", "edited"),
        ("delete", "reborn"),
        ("add", "reborn"),
        ("add", "new"),
        ("delete", "gone"),
    ]


async def test_an_expired_continue_token_restarts_the_list_and_deletes_nothing_meanwhile(api, start_cache):
    keys = load_pods(api, PAGE_SIZE + 5)
    cache = await start_cache(api.kubeconfig, PODS)
    cache.changes.clear()
    api.always(PODS, "continue", Refuse(410))
    api.compact(PODS, lambda: api.delete(PODS, *keys[0]))
    await more_calls(api, PODS, "list", 3)
    assert cache.changes == []

    api.always(PODS, "continue", None)
    await eventually(lambda: cache.changes, equals=[("delete", keys[0][1])])


async def test_an_object_from_an_abandoned_first_list_is_deleted_if_the_next_lacks_it(api, start_cache):
    keys = load_pods(api, PAGE_SIZE + 5)
    api.always(PODS, "continue", Refuse(410))
    cache = await start_cache(api.kubeconfig, PODS, synced=False)
    await eventually(lambda: len(cache.changes), equals=PAGE_SIZE)
    api.delete(PODS, *keys[0])
    api.always(PODS, "continue", None)
    await eventually(lambda: ("delete", keys[0][1]) in cache.changes)
    assert len(cache.changes) == len(keys) + 1


async def test_a_busy_server_is_asked_for_the_same_page_again(api, start_cache):
    load_pods(api, 2 * PAGE_SIZE + 1)
    api.script(PODS, "continue", None, Refuse(429), Refuse(503), Stream(0, "reset"))
    cache = await start_cache(api.kubeconfig, PODS)
    assert len(cache.store(PODS)) == len(cache.changes) == 2 * PAGE_SIZE + 1
    assert len(api.calls(PODS, "list")) == 1


@pytest.mark.parametrize(
    ("verb", "fault"),
    [
        ("watch", Reply(b"")),
        ("watch", Refuse(500)),
        ("watch", error_event(429)),
        ("watch", error_event(410)),
        ("list", Refuse(429)),
        ("list", Reply(b"")),
        ("list", Reply(b"{}")),
        ("list", Reply(b"<html>Bad Gateway</html>", 502)),
    ],
)
async def test_failures_and_empty_replies_back_off_ever_longer(api, start_cache, verb, fault):
    api.put(make.pod("a"))
    api.script(PODS, verb, *[fault] * 4)
    cache = await start_cache(api.kubeconfig, PODS, timings={"probe": 20})
    await eventually(lambda: len(api.calls(PODS, verb)) >= 5)
    gaps = [later.at - earlier.at for earlier, later in pairwise(api.calls(PODS, verb))]
    assert all(gap >= least for gap, least in zip(gaps, [0.01, 0.02, 0.04, 0.08], strict=False))
    assert cache.changes == [("add", "a")]


async def test_retry_after_is_obeyed(api, start_cache):
    api.script(PODS, "list", Refuse(429, retry_after=1))
    await start_cache(api.kubeconfig, PODS)
    first, second = api.calls(PODS, "list")
    assert second.at - first.at >= 1


async def test_a_list_that_hangs_is_given_up(api, start_cache):
    api.put(make.pod("a"))
    api.script(PODS, "list", SILENCE)
    cache = await start_cache(api.kubeconfig, PODS, timings={"page": 0.3})
    assert cache.changes == [("add", "a")]


@pytest.mark.parametrize(
    ("fault", "lists"),
    [
        (Reply(b'{"type":"ADDED","obj'), 1),
        (Reply(b"not json\n"), 2),
        (Refuse(410), 2),
        (error_event(504, "Too large resource version: 9, current: 3"), 2),
    ],
)
async def test_a_watch_that_cannot_be_resumed_is_replaced_by_a_list(api, start_cache, fault, lists):
    api.script(PODS, "watch", fault)
    cache = await start_cache(api.kubeconfig, PODS)
    await eventually(lambda: len(api.calls(PODS, "watch")) >= 2)
    api.put(make.pod("a"))
    await eventually(lambda: cache.changes, equals=[("add", "a")])
    assert len(api.calls(PODS, "list")) == lists


async def test_an_event_of_megabytes_is_read(api, start_cache):
    cache = await start_cache(api.kubeconfig, PODS)
    api.put(make.pod("long", hostname="x" * 5_000_000))
    api.put(make.pod("short"))
    await eventually(lambda: cache.changes, equals=[("add", "long"), ("add", "short")])


async def test_catch_up_waits_for_what_a_silent_watch_has_missed(api, start_cache):
    api.always(PODS, "watch", SILENCE)
    api.always(PLUGIN_ELASTIC_QUOTAS, "list", Refuse(403))
    api.always(ELASTIC_QUOTAS, "list", Refuse(404))
    api.always("/apis", "list", Reply(b'{"groups":[]}'))
    cache = await start_cache(api.kubeconfig, PODS, ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)
    api.put(make.pod("a"))
    api.put(make.quota("q"))
    api.always(ELASTIC_QUOTAS, "list", None)
    api.script(PODS, "list", None, Refuse(500), Refuse(403))

    await asyncio.gather(cache.catch_up(), cache.catch_up())

    assert sorted(cache.changes) == [("add", "a"), ("add", "q")]


async def test_catch_up_lists_nothing_again_when_the_watch_keeps_up(api, start_cache):
    cache = await start_cache(api.kubeconfig, PODS, timings={"catch_up": 60})
    api.put(make.pod("a"))
    await cache.catch_up()
    assert cache.changes == [("add", "a")]
    assert [call.query["limit"] for call in api.calls(PODS, "list")] == [str(PAGE_SIZE), "1"]
