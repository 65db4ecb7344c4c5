"""What subscribers are told, unreadable objects, and the cost of many pods."""

import asyncio
import gc
import time
from collections import Counter
from sys import getsizeof

import pytest
from msgspec import Struct
from msgspec.structs import astuple

from quota.objects import Pod
from quota.objects.decode import decode
from quota.objects.kinds import PODS
from quota.objects.pod_groups import VOLCANO_POD_GROUPS
from quota.objects.pod_sets.table import entry_for
from server.cluster import sharing
from tests.support.operator_objects import FORTY_GPUS, custom
from tests.support.realistic_pods import load_pods
from tests.support.sandbox_objects import SandboxObjects
from tests.support.waiting import eventually

make = SandboxObjects("team")
VOLCANO_GROUP = custom(VOLCANO_POD_GROUPS.api_version, "PodGroup", minMember=2, minTaskMember={"worker": 2})


def unreadable(name, **metadata):
    pod = make.pod(name, {"memory": "4GB"})
    return {**pod, "metadata": pod["metadata"] | metadata}


def reports(cache):
    return [(name, message and "4GB" in message) for name, message in cache.unreadable]


async def test_a_handler_that_fails_is_logged_and_stops_nothing(api, start_cache, caplog):
    cache = await start_cache(api.kubeconfig, PODS)
    after = []
    cache.subscribe(PODS, lambda old, new: 1 / 0)
    cache.subscribe(PODS, lambda old, new: after.append(new.metadata.name))
    api.put(make.pod("a"))
    api.put(make.pod("b"))
    await eventually(lambda: after, equals=["a", "b"])
    assert "a handler failed on Pod 'team/a'" in caplog.text


async def test_an_unreadable_object_is_reported_once_and_spoils_no_others(api, start_cache, caplog):
    for pod in (make.pod("a"), unreadable("bad"), make.pod("c")):
        api.put(pod)
    cache = await start_cache(api.kubeconfig, PODS)
    api.compact(PODS, lambda: api.put(make.pod("d")))
    await eventually(lambda: cache.changes, equals=[("add", name) for name in "acd"])
    assert reports(cache) == [("bad", True)]
    assert cache.store(PODS).get("team", "bad") is None

    api.put(unreadable("bad"))
    api.delete(PODS, "team", "bad")
    await eventually(lambda: reports(cache), equals=[("bad", True), ("bad", True), ("bad", None)])
    assert caplog.text.count("cannot read Pod 'team/bad'") == 1
    assert len(cache.changes) == 3


async def test_the_last_readable_version_stays_until_the_object_is_mended(api, start_cache):
    api.put(make.pod("a"))
    cache = await start_cache(api.kubeconfig, PODS)
    first = cache.store(PODS).get("team", "a")
    api.put(unreadable("a"))
    await eventually(lambda: reports(cache), equals=[("a", True)])
    assert cache.store(PODS).get("team", "a") is first

    api.put(make.pod("a", {"memory": "4Gi"}))
    await eventually(lambda: cache.changes, equals=[("add", "a"), ("update", "a")])
    assert reports(cache) == [("a", True), ("a", None)]


async def test_a_relist_deletes_unreadable_objects_and_those_that_one_has_replaced(api, start_cache):
    api.put(unreadable("bad", creationTimestamp="never"))
    api.put(make.pod("reborn"))
    cache = await start_cache(api.kubeconfig, PODS)

    api.compact(PODS, lambda: (api.delete(PODS, "team", "bad"), api.put(unreadable("reborn", uid="second"))))

    await eventually(lambda: reports(cache)[1:], equals=[("reborn", True), ("bad", None)])
    assert cache.changes == [("add", "reborn"), ("delete", "reborn")]


async def test_other_work_goes_on_during_a_relist_of_20000_pods_and_a_burst_of_events(api, start_cache):
    keys = load_pods(api, 20_000)
    cache = await start_cache(api.kubeconfig, PODS, stale_after=600)
    kept = cache.store(PODS).get(*keys[-1])
    turn, changes_in_turn = 0, Counter()

    def slow_handler(old, new):
        changes_in_turn[turn] += 1
        time.sleep(0.001)

    async def count_turns(until):
        nonlocal turn
        while changes_in_turn.total() < until:
            turn += 1
            await asyncio.sleep(0)

    def unseen():
        for number in range(100):
            api.delete(PODS, *keys[number])
            api.put(make.pod(f"listed-{number}"))

    cache.subscribe(PODS, slow_handler)
    api.compact(PODS, unseen)
    await count_turns(until=200)
    for number in range(100):
        api.put(make.pod(f"watched-{number}"))
    await count_turns(until=300)

    # Each change takes at least a millisecond, so a slower machine only lowers this.
    assert max(changes_in_turn.values()) <= 10
    assert len(cache.store(PODS)) == 20_100
    assert cache.store(PODS).get(*keys[-1]) is kept


async def test_a_replica_costs_under_a_kilobyte(api, start_cache):
    load_pods(api, 2000, nodes=70)
    cache = await start_cache(api.kubeconfig, PODS)
    sizes, pending = {}, [cache.store(PODS)]
    while pending:
        part = pending.pop()
        if id(part) not in sizes and not isinstance(part, type):
            sizes[id(part)] = getsizeof(part)
            pending += astuple(part) if isinstance(part, Struct) else gc.get_referents(part)
    assert 300 < sum(sizes.values()) / 2000 < 1000


@pytest.mark.parametrize("source", [*FORTY_GPUS, VOLCANO_GROUP], ids=lambda source: source["kind"])
def test_the_operators_kinds_can_be_mirrored(source):
    entry = entry_for(source["apiVersion"], source["kind"])
    kind = entry.kind if entry else VOLCANO_POD_GROUPS
    record = decode(source, kind.record)
    sharing.compact(record, kind)
    assert record == decode(source, kind.record)


def test_sharing_changes_no_value_and_its_tables_stay_bounded():
    for number in range(sharing._TABLE_SIZE + 10):
        source = {"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": f"n{number}", "priority": number}}
        pod = decode(source, Pod)
        sharing.compact(pod, PODS)
        assert pod == decode(source, Pod)
    assert sharing._part.cache_info().currsize == sharing._text.cache_info().currsize == sharing._TABLE_SIZE
