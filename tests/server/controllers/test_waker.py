"""The waker's patch of a nominated node, against a real API server."""

import pytest
from msgspec.structs import replace

from quota.elastic import QuotaPod
from server.cluster.client import ApiClient, ApiError
from server.controllers.waker import nominate


async def test_a_nomination_is_changed_only_if_it_is_still_the_one_that_was_seen(cluster):
    created = cluster.create(cluster.pod("a"))
    pod = QuotaPod(created["metadata"]["uid"], namespace=cluster.namespace, name="a")
    client = await ApiClient.connect(cluster.kubeconfig)

    async def after(seen, wanted, **changes):
        await nominate(client, replace(pod, nominated_node=seen, **changes), wanted)
        return cluster.refresh(created)["status"].get("nominatedNodeName")

    try:
        assert await after("", "old") == "old"
        assert await after("old", "new") == "new"
        assert await after("old", "") == "new"
        assert await after("", "other") == "new"
        assert await after("new", "", uid="of-an-earlier-pod") == "new"
        assert await after("new", "", name="gone") == "new"
        with pytest.raises(ApiError, match="is invalid"):
            await after("new", "Not a name")
        assert await after("new", "") is None
        assert await after("new", "") is None
    finally:
        await client.close()
