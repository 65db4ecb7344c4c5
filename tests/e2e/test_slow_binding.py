"""A Binding that an admission webhook holds up must not land after the scheduler has given the node's room away."""

import asyncio
import base64
import ssl
from contextlib import suppress
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from server.app.address import Address
from server.app.extender import serving_extender
from tests.support.replicas import ask_filter
from tests.support.waiting import eventually

pytestmark = pytest.mark.only("extender", reason="a released pod's hold does not expire")


@pytest.fixture
async def webhook(cluster):
    """Holds each of the sandbox's Bindings until `released` is set, and counts those that the API server gave up."""
    cluster.control_plane.require_owned()
    identity = cluster.control_plane.identity
    seen = SimpleNamespace(probed=False, time_left=[], held=0, abandoned=0, released=asyncio.Event())

    async def review(request):
        asked = (await request.json())["request"]
        if asked["dryRun"]:
            seen.probed = True
        else:
            seen.held += 1
            seen.time_left.append(request.query["timeout"])
            try:
                await seen.released.wait()
            except asyncio.CancelledError:
                seen.abandoned += 1
                raise
        verdict = {"uid": asked["uid"], "allowed": True}
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict}
        )

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.certificate, identity.key)
    runner = web.ServerRunner(web.Server(review, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    hook = {
        "name": "slow.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods/binding"],
            }
        ],
        "clientConfig": {
            "url": f"https://127.0.0.1:{runner.addresses[0][1]}",
            "caBundle": base64.b64encode(identity.certificate.read_bytes()).decode(),
        },
    }
    cluster.create(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": cluster.unique("slow")},
            "webhooks": [hook],
        }
    )
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/absent/binding"
    probe = {"metadata": {"name": "absent"}, "target": {"name": "node"}}
    async with asyncio.timeout(60):
        while not seen.probed:
            await asyncio.to_thread(cluster.request, "POST", path, probe, dryRun="All", ignore=[404])
    yield seen
    await runner.cleanup()


def held_pod(cluster, sidecar):
    """The bind call for a new pod that has passed filter."""
    node, pod = cluster.add_node(), cluster.create(cluster.pod("slow"))
    sidecar.wait_until(lambda: ask_filter(sidecar, pod).get("NodeNames"), "the pod to pass")
    return {
        "PodName": "slow",
        "PodNamespace": cluster.namespace,
        "PodUID": pod["metadata"]["uid"],
        "Node": node,
    }


async def bind(url, call):
    async with aiohttp.ClientSession() as http, http.post(f"{url}/bind", json=call) as reply:
        return await reply.json()


async def test_the_api_server_gives_up_on_a_slow_binding_at_its_deadline(cluster, stack, webhook):
    sidecar = stack.sidecar("--bind-timeout=1s", bind=True)
    error = (await bind(sidecar.extender_url, held_pod(cluster, sidecar)))["Error"]
    assert "could not bind the pod" in error
    assert set(webhook.time_left) <= {"1s"}
    await eventually(lambda: webhook.abandoned == webhook.held)

    webhook.released.set()
    assert cluster.bound() == []


async def test_a_binding_ends_when_the_scheduler_hangs_up(cluster, stack, webhook):
    sidecar = stack.sidecar("--bind-timeout=30s", bind=True)
    call = held_pod(cluster, sidecar)
    async with serving_extender(Address.parse(sidecar.address), Address("127.0.0.1", 0), False) as remote:
        for count, url in enumerate([sidecar.extender_url, f"http://{remote}"], 1):
            waiting = asyncio.create_task(bind(url, call))
            await eventually(lambda: webhook.held, equals=count)
            waiting.cancel()
            with suppress(asyncio.CancelledError):
                await waiting
            await eventually(lambda: webhook.abandoned, equals=count)
    webhook.released.set()
    assert cluster.bound() == []
    assert not sidecar.logged("write failed"), "it was the deadline that ended a Binding"
    assert await bind(sidecar.extender_url, call) == {}
    assert cluster.bound() == ["slow"]
