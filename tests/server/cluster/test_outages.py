"""Neither a failing server nor one tenant's object makes a kind look empty, or stops it from being followed."""

import json

import msgspec
import pytest

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import DISRUPTION_BUDGETS, ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, PODS
from server.cluster.client import path_of
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_faults import Refuse, Reply
from tests.support.waiting import eventually

make = SandboxObjects("team")
QUOTAS = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)


def discovery_lists(api, *kinds):
    groups = [{"name": kind.group, "versions": [{"groupVersion": kind.api_version}]} for kind in kinds]
    api.always("/apis", "list", Reply(json.dumps({"groups": groups}).encode()))
    for kind in kinds:
        resources = json.dumps({"resources": [{"name": kind.plural}]}).encode()
        api.always(f"/apis/{kind.api_version}", "list", Reply(resources))


async def lists_again(api, kind):
    before = len(api.calls(kind, "list"))
    await eventually(lambda: len(api.calls(kind, "list")) >= before + 2)


@pytest.mark.parametrize("kind", [ELASTIC_QUOTAS, DISRUPTION_BUDGETS], ids=lambda kind: kind.plural)
async def test_a_404_empties_a_kind_only_once_discovery_agrees(api, start_cache, kind):
    api.put({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"namespace": "a", "name": "a"}})
    cache = await start_cache(api.kubeconfig, *QUOTAS, optional=[DISRUPTION_BUDGETS])
    await eventually(lambda: cache.changes, equals=[("add", "a")])

    api.always(kind, "list watch", Refuse(404))
    await lists_again(api, kind)
    discovery_lists(api, kind)
    await lists_again(api, kind)
    assert (cache.changes, cache.served(kind)) == ([("add", "a")], True)

    discovery_lists(api)
    await eventually(lambda: (cache.changes[1:], cache.served(kind)), equals=([("delete", "a")], False))


async def test_a_start_behind_a_proxy_that_answers_404_does_not_mean_no_quotas(api, start_cache):
    api.always(ELASTIC_QUOTAS, "list", Refuse(404))
    cache = await start_cache(api.kubeconfig, *QUOTAS, synced=False)
    await lists_again(api, ELASTIC_QUOTAS)
    await eventually(lambda: "discovery does not confirm that the kind is gone" in cache.unavailable())


async def test_a_start_with_the_only_installed_quota_kind_forbidden_does_not_mean_no_quotas(api, start_cache):
    discovery_lists(api, ELASTIC_QUOTAS)
    api.put(make.quota("team"))
    api.always(ELASTIC_QUOTAS, "list", Refuse(403))
    api.always(PLUGIN_ELASTIC_QUOTAS, "list", Refuse(404))
    cache = await start_cache(api.kubeconfig, *QUOTAS, synced=False)
    for kind in QUOTAS:
        await lists_again(api, kind)
    assert "have not been listed yet (403" in cache.unavailable()

    api.always(ELASTIC_QUOTAS, "list", None)
    await cache.wait_synced()
    assert len(cache.store(ELASTIC_QUOTAS)) == 1


async def test_a_pod_that_is_nested_thousands_deep_spoils_no_watch_or_list(cluster, connect, start_cache):
    fields = b'{"f:a":' * 3000 + b"{}" + b"}" * 3000
    ours = {"field_selectors": {PODS: f"metadata.namespace={cluster.namespace}"}}
    watching = await start_cache(cluster.kubeconfig, PODS, **ours)
    pod = cluster.pod("odd")
    entry = {"manager": "x", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    pod["metadata"]["managedFields"] = [entry | {"fieldsV1": msgspec.Raw(fields)}]
    client, pods = await connect(cluster.kubeconfig), path_of(PODS, cluster.namespace)
    try:
        assert fields in await client.request("POST", pods, pod)
        listing = await start_cache(cluster.kubeconfig, PODS, synced=False, **ours)
        await eventually(lambda: (watching.changes, listing.changes), equals=([("add", "odd")],) * 2)
    finally:
        await client.request("DELETE", f"{pods}/odd")


def test_pruning_leaves_all_else_as_it_was():
    name = '[{"\\'
    deep = "[" * 5000 + json.dumps("]]}\\") + "]" * 5000
    text = f'{{"a":{deep},"metadata":{{"name":{json.dumps(name)},"uid":"u"}},"b":{deep}}}'
    metadata = decode(text, Object).metadata
    assert (metadata.name, metadata.uid) == (name, "u")
    with pytest.raises(ObjectError, match="nested too deeply"):
        decode('{"a":' + "[" * 5000, Object)
