"""In a cluster, a resource that no node lists has no limit, and no report gives it a figure."""

import asyncio
import json
import re

import pytest

from quota import ResourceList
from quota.elastic import ROOT
from server.rpc.generated.insight_pb2 import WhatIfRequest
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.sidecar import fairweir
from tests.support.waiting import eventually

GPUMEM = "nvidia.com/gpumem"


@pytest.fixture
async def server(api, make, follow):
    api.put(make.quota("team", min={GPUMEM: "2000"}, max={GPUMEM: "8000"}))
    api.put(make.pod("a", {GPUMEM: "3000"}, quota="team", nodeName="ml-node"))
    api.put(make.pod("b", {GPUMEM: "500"}, nodeName="ml-node"))
    return await follow()


async def test_the_roots_summary_names_it_as_having_no_ceiling(server):
    engine = server.state.engine
    root, team = engine.get_quota(ROOT), engine.get_quota("team")
    assert (GPUMEM in root.max, GPUMEM in root.runtime, root.no_ceiling) == (False, False, (GPUMEM,))
    assert (team.effective_min.amounts, team.runtime.amounts) == ({GPUMEM: 2000}, {GPUMEM: 3000})
    assert engine.view.capacity(engine.view.groups["team"], GPUMEM) is None


async def test_status_says_no_limit(server):
    shown = await asyncio.to_thread(fairweir, "status", "--server", server.address)
    assert shown.stdout.splitlines()[1].split() == f"(cluster) {GPUMEM} - no limit 3500 no limit 3500".split()


async def test_the_tree_has_a_series_for_its_use_alone(server):
    async with server.http.get(f"{server.http_url}/metrics") as reply:
        text = await reply.text()
    assert re.findall(rf'^fairweir_(tree_\w+).*"{GPUMEM}"}} (.*)', text, re.MULTILINE) == [
        ("tree_used", "3500")
    ]
    assert f'fairweir_group_runtime{{group="team",resource="{GPUMEM}"}} 3000\n' in text


async def test_the_runtime_that_is_written_is_the_request(api, server):
    first, *_ = await eventually(lambda: api.calls(verb="PATCH"))
    written = json.loads(first.body)["metadata"]["annotations"][QUOTA_PREFIX + "runtime"]
    assert ResourceList(json.loads(written)).amounts == {GPUMEM: 3000}


async def test_what_if_shows_a_pool_only_once_it_has_a_limit(server):
    capacity = {"cpu": "100", "memory": "400Gi", "pods": "1000", GPUMEM: "2999"}
    reply = await server.quotas.WhatIf(WhatIfRequest(capacity=capacity))
    changes = {each.quota: (each.before, each.after) for each in reply.runtimes if each.resource == GPUMEM}
    assert (changes[ROOT], changes["team"][1]) == (("", "2499"), "2499")


async def test_what_if_shows_no_change_of_a_pool_that_stays_without_a_limit(server, make):
    lower = json.dumps(make.quota("team", max={GPUMEM: "999"}))
    reply = await server.quotas.WhatIf(WhatIfRequest(objects_json=[lower]))
    assert [(each.quota, each.after) for each in reply.runtimes] == [("team", "999")]
    assert [each.quota for each in reply.over_limit] == ["team"]
