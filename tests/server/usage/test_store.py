"""Servers on the test's own loop keep usage in a real API server, with a write every few moments."""

import base64
import gzip
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from quota import ResourceList
from quota.elastic import Options, QuotaPod, Reason
from quota.elastic.engine import day_number
from server.app.serve import cluster_state
from server.service import clock
from server.service.settings import Settings
from server.usage import keeper, sync
from server.usage.record import CONFIG_MAPS, KEY
from tests.support.local_server import local_server
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _busy_group(same_day, cluster, monkeypatch):
    monkeypatch.setattr(sync, "WRITE_EVERY", 0.05)
    cluster.create(cluster.quota("team", max={"cpu": "9"}, namespaces=[cluster.namespace]))
    cluster.create(cluster.pod("pod", nodeName=cluster.add_node()))


def ago(days):
    return datetime.now(UTC).date() - timedelta(days)


def slot(cluster, back, **fields):
    return cluster.manifest(CONFIG_MAPS, f"usage-{day_number(ago(back)) % 64:02}", **fields)


def put(cluster, back, version="1", holds=None):
    """One borrowed core-hour. It was written just now, so there is no gap to make up for."""
    now, groups = datetime.now(UTC).timestamp(), {"team": {"cpu": [0, 3_600_000]}}
    text = json.dumps({"day": str(holds or ago(back)), "at": now, "groups": groups})
    packed = base64.b64encode(gzip.compress(text.encode())).decode()
    return cluster.create(slot(cluster, back, data={"version": version}, binaryData={KEY: packed}))


def stored_hours(cluster, back):
    packed = (cluster.refresh(slot(cluster, back)) or {}).get("binaryData", {}).get(KEY)
    record = json.loads(gzip.decompress(base64.b64decode(packed))) if packed else {"day": ""}
    used = record["groups"].get("team") if record["day"] == str(ago(back)) else None
    return sum(used["cpu"]) / 3_600_000 if used else 0


@asynccontextmanager
async def running(cluster, kubeconfig=None, half_life=None, **more):
    settings = Settings(
        options=Options(in_cluster=True, queue=True, half_life=half_life),
        kubeconfig=kubeconfig or cluster.kubeconfig,
        usage_store=(cluster.namespace, "usage"),
        resource_quotas=False,
        **more,
    )
    async with cluster_state(settings) as state, local_server(state):
        await eventually(state.unready, equals=None)
        await state.usage_read.wait()
        yield state


async def test_what_cannot_be_read_is_left_alone_and_what_is_deleted_comes_back(cluster):
    newer, later, kept = put(cluster, 0, "2"), put(cluster, 1, holds=ago(-63)), put(cluster, 2)
    put(cluster, 63)
    async with running(cluster) as state:
        assert [each.day for each in state.engine.usage.daily("team", until=ago(1))] == [ago(63), ago(2)]
        cluster.delete(kept)
        await eventually(lambda: state.journal.failed_writes["usage"] > 4)
        assert [cluster.refresh(each) for each in (newer, later)] == [newer, later]
        assert sum("is left as it is" in each for each in state.usage_problems) == 2
        cluster.delete(newer)
        await eventually(lambda: (stored_hours(cluster, 0) > 0, len(state.usage_problems)), equals=(True, 1))
        await eventually(lambda: stored_hours(cluster, 2), equals=1)


async def test_a_day_takes_the_place_of_the_one_64_days_before(cluster):
    put(cluster, 0, holds=ago(64))
    async with running(cluster) as state:
        await eventually(lambda: 0 < stored_hours(cluster, 0) < 1)
        assert not state.usage_problems


async def test_the_days_of_an_outage_are_all_written_before_today(cluster, monkeypatch):
    monkeypatch.setattr(sync, "WRITE_EVERY", 60)
    put(cluster, 5)
    async with running(cluster) as state:
        await eventually(lambda: stored_hours(cluster, 0) > 0)
        assert all(cluster.refresh(slot(cluster, back)) for back in range(1, 5))
    async with running(cluster) as state:
        assert state.engine.usage.unseen[day_number(ago(3))] == 86400


async def test_a_replica_whose_clock_is_wrong_makes_up_for_nothing_and_writes_nothing(cluster, monkeypatch):
    monkeypatch.setattr(clock, "_OFFSET", clock._OFFSET + 86400)
    before = put(cluster, 0)
    async with running(cluster) as state:
        assert "minutes ahead of the API server's" in state.usage_problems[0]
        assert sum(each.borrowed for each in state.engine.usage.daily("team")) < 1.1
    assert cluster.list(CONFIG_MAPS, labelSelector="fairweir.io/usage") == []
    assert cluster.refresh(before) == before


async def test_shadow_mode_reads_and_writes_nothing_back(cluster):
    before = put(cluster, 0)
    async with running(cluster, shadow=True) as state:
        await eventually(lambda: state.engine.usage.daily("team")[-1].borrowed > 1 + 0.3 / 3600)
    assert cluster.list(CONFIG_MAPS, labelSelector="fairweir.io/usage") == []
    assert cluster.refresh(before) == before


async def test_a_store_that_is_forbidden_stops_no_scheduling_and_is_added_once_it_is_allowed(
    cluster, monkeypatch
):
    monkeypatch.setattr(keeper, "_RETRY_AFTER", 0.1)
    put(cluster, 0)
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}
    async with running(cluster, cluster.add_account("reader", [rule]), write_status=False) as state:
        assert "stored usage cannot be read: 403" in state.usage_problems[0]
        assert not state.journal.failed_writes["usage"]
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
        cluster.patch(
            role | {"metadata": {"name": cluster.unique("reader")}}, {"rules": [rule | {"verbs": ["*"]}]}
        )
        await eventually(lambda: 1 < stored_hours(cluster, 0) < 1.1)


async def test_a_spent_budget_and_history_are_there_as_soon_as_a_server_is_ready(cluster):
    budget = {"period": "Day", "hours": {"cpu": "500m"}}
    cluster.delete(cluster.quota("team"))
    cluster.create(cluster.group("team", max={"cpu": 9}, namespaces=[cluster.namespace], budget=budget))
    put(cluster, 0)
    histories = []
    for _ in ("from the daily totals", "from what the first server wrote"):
        async with running(cluster, half_life=30 * 86400) as state:
            pod = QuotaPod("new", namespace=cluster.namespace, requests=ResourceList(cpu=1))
            assert state.engine.pre_filter(pod).reason is Reason.OVER_BUDGET
            histories.append(state.engine.usage.find("team", "cpu").recent / 3_600_000)
    assert 0.98 < histories[0] < histories[1] < 1.02
