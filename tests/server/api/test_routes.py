"""The aggregated API's answers, on loopback. tests/deploy/test_self_service.py has it behind a real API server."""

import asyncio
import json
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import pytest

from quota import ResourceList
from quota.elastic import Options, QuotaPod, QuotaSpec
from quota.objects.decode import decode_object
from server.api import resources
from server.api.names import PATH
from server.api.routes import Routes
from server.api.trust import User
from server.app.address import Address
from server.app.listeners import serving_http
from server.service import queues
from server.service.state import State
from tests.support.local_server import state_with


class Reviews:
    """An API server that allows all but what is `denied`, and never answers for the namespace `slow`."""

    def __init__(self):
        self.asked, self.denied, self.is_stuck = [], {"pods"}, asyncio.Event()

    async def request(self, _method, _path, review, **_):
        self.asked.append(asked := review["spec"]["resourceAttributes"])
        if asked.get("namespace") == "slow":
            self.is_stuck.set()
            await asyncio.Event().wait()
        return json.dumps({"status": {"allowed": asked["resource"] not in self.denied}}).encode()


def cluster_with(*waiting):
    """Each is (namespace, name, group), and is owned by the Job of that name up to its dash."""
    groups = (QuotaSpec(name, max=ResourceList(cpu=1)) for name in "gh")
    base = state_with(*groups, options=Options(queue=True))
    for name in "gh":
        base.engine.apply_pod(QuotaPod(name, quota=name, requests=ResourceList(cpu=1), node_name="n"))
    records = []
    for number, (namespace, name, group) in enumerate(waiting):
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name.split("-")[0], "controller": True}
        metadata = {"namespace": namespace, "name": name, "ownerReferences": [owner]}
        records.append(decode_object(json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})))
        one = ResourceList(cpu=1)
        base.engine.apply_pod(
            QuotaPod(
                f"{namespace}/{name}",
                namespace=namespace,
                name=name,
                quota=group,
                requests=one,
                created=number,
            )
        )
    return State(base.settings, base.engine, objects=records)


@pytest.fixture
async def api():
    state = cluster_with(("a", "one-0", "g"), ("a", "two-0", "g"), ("a", "two-1", "h"), ("b", "one-0", "g"))
    trust = SimpleNamespace(identify=lambda _: (User(user="u", uid="", groups=[], extra={}), False))
    app = Routes(state, reviews := Reviews(), trust, None).app()
    async with AsyncExitStack() as stack:
        address = await stack.enter_async_context(serving_http(app, Address("127.0.0.1", 0)))
        session = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(20)))

        async def get(path, **params):
            async with session.get(f"http://{address}{PATH}/{path}", params=params) as reply:
                return await reply.json() if reply.content_type == "application/json" else await reply.read()

        yield SimpleNamespace(get=get, address=address, reviews=reviews, state=state)


def keys(listed):
    return sorted("{namespace}/{name}".format(**each["metadata"]) for each in listed["items"])


@pytest.mark.parametrize("framing", ["Content-Length: 2", "Transfer-Encoding: chunked"])
@pytest.mark.parametrize("is_standby", [False, True])
async def test_a_get_with_a_body_is_refused_without_waiting_for_it(api, monkeypatch, framing, is_standby):
    monkeypatch.setattr(State, "standby", is_standby)
    reader, writer = await asyncio.open_connection(api.address.host, api.address.port)
    writer.write(
        f"GET {PATH}/namespaces/a/calls/ListQueues HTTP/1.1\r\nHost: x\r\n{framing}\r\n\r\n".encode()
    )
    assert b" 400 " in await asyncio.wait_for(reader.readline(), 10)
    writer.close()


async def test_a_slow_check_of_rights_holds_up_no_other_namespace(api):
    stuck = asyncio.create_task(api.get("namespaces/slow/quotaqueues"))
    await api.reviews.is_stuck.wait()
    assert keys(await api.get("namespaces/b/waitingworkloads")) == ["b/job.one"]
    stuck.cancel()


@pytest.mark.parametrize("path", ["quotaqueues", "waitingworkloads", "namespaces/a/waitingworkloads"])
async def test_a_list_by_label_is_empty_and_costs_nothing(api, path):
    for selector in ("kapp.k14s.io/app=1", "app", "app in (a,b),!other"):
        assert keys(await api.get(path, labelSelector=selector)) == []
    assert api.reviews.asked == []
    assert keys(await api.get(path, labelSelector="!app,tier!=web")) == keys(await api.get(path)) != []


@pytest.mark.parametrize(
    ("path", "selector", "found"),
    [
        ("waitingworkloads", "metadata.name=job.one", ["a/job.one", "b/job.one"]),
        ("waitingworkloads", "metadata.namespace==a,metadata.name!=job.one", ["a/job.two"]),
        ("namespaces/a/waitingworkloads", "metadata.namespace=b", []),
        ("namespaces/a/quotaqueues", "metadata.name=h", ["a/h"]),
    ],
)
async def test_a_list_can_be_chosen_by_name_and_namespace(api, path, selector, found):
    assert keys(await api.get(path, fieldSelector=selector)) == found


async def test_a_selector_that_cannot_be_followed_is_refused_rather_than_ignored(api):
    for selector in ({"fieldSelector": "status.pods=1"}, {"labelSelector": "a b"}):
        assert (await api.get("waitingworkloads", **selector))["code"] == 400


async def test_one_workload_is_found_beyond_the_limit_and_no_other_is_explained(api, monkeypatch):
    explained, brief_findings = [], queues.brief_findings
    monkeypatch.setattr(
        queues, "brief_findings", lambda state, pod: explained.append(pod.key) or brief_findings(state, pod)
    )
    monkeypatch.setattr(resources, "MAX_LIMIT", 1)
    assert (await api.get("namespaces/a/waitingworkloads/job.two"))["status"]["position"] == 2
    assert (await api.get("namespaces/a/waitingworkloads/job.none"))["code"] == 404
    assert explained == ["a/two-0"]


async def test_all_that_is_listed_has_a_name_of_its_own_by_which_it_can_be_fetched(api):
    listed = {resource: await api.get(resource) for resource in ("quotaqueues", "waitingworkloads")}
    assert keys(listed["quotaqueues"]) == ["a/g", "a/h", "b/g"]
    assert keys(listed["waitingworkloads"]) == ["a/job.one", "a/job.two", "b/job.one"]
    for resource, objects in listed.items():
        for each in objects["items"]:
            assert (
                await api.get("namespaces/{namespace}/{0}/{name}".format(resource, **each["metadata"]))
                == each
            )
    split = (await api.get("namespaces/a/waitingworkloads/job.two"))["status"]
    assert [split["quota"], *(each["quota"] for each in split["in_other_groups"])] == ["g", "h"]


@pytest.mark.parametrize("path", ["calls/ListQueues", "waitingworkloads"])
async def test_a_queue_is_redacted_unless_the_user_may_list_every_pod(api, monkeypatch, path):
    redacted = []
    monkeypatch.setattr(
        queues, "seen_from_its_namespace", lambda found: redacted.append(found.pod.key) or found
    )
    await api.get(f"namespaces/b/{path}")
    assert redacted == ["b/one-0"]
    api.reviews.denied.clear()
    await api.get(f"namespaces/b/{path}")
    assert redacted == ["b/one-0"]
