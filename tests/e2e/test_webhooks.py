"""A real API server calls the webhooks at a loopback URL, and trusts them by the caBundle that they set."""

import asyncio
import base64
import json
import ssl
import subprocess
import urllib.error
import urllib.request

import msgspec
import pytest

from quota.elastic import Options
from quota.objects import Object
from quota.objects.decode import decode
from quota.objects.kinds import ELASTIC_QUOTAS, QUOTA_GROUPS, Kind
from server.app.process import in_background
from server.app.serve import cluster_state
from server.cluster.client import path_of
from server.feeds.quotas import QuotaFeed
from server.gates.marks import GATE, MARK
from server.service.settings import Settings
from server.webhook import review
from server.webhook.wire import Request
from tests.support.admin import RefusedError
from tests.support.daemon import Daemon, free_port
from tests.support.sidecar import FAIRWEIR, http
from tests.support.tools import require
from tests.support.waiting import eventually, wait_until

ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING, VALIDATING = (
    Kind(ADMISSION, name, f"{name.lower()}s", Object, namespaced=False)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
SECRETS = Kind("v1", "Secret", "secrets", Object)


class Replica(Daemon):
    def __init__(self, cluster, directory, *flags, kubeconfig=None):
        self.port, self.http_port = free_port(), free_port()
        command = [
            *FAIRWEIR,
            "serve",
            f"--kubeconfig={kubeconfig or cluster.kubeconfig}",
            "--listen=127.0.0.1:0",
            f"--http-listen=127.0.0.1:{self.http_port}",
            f"--webhook-listen=127.0.0.1:{self.port}",
            f"--webhook-secret={cluster.namespace}/webhook",
            "--webhook-host=127.0.0.1",
            f"--webhook-config={cluster.name}",
            "--no-resource-quotas",
        ]
        super().__init__([*command, *flags], directory / f"replica-{self.port}.log")

    def wait_ready(self):
        self.wait_healthy(self.http_port, "/readyz")
        return self

    def get(self, path):
        try:
            return http(f"http://127.0.0.1:{self.http_port}{path}")[1]
        except OSError:
            return ""

    def post(self, path, body, bundle):
        """On a new connection, so that the certificate is checked each time."""
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=bundle))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        try:
            with opener.open(f"https://127.0.0.1:{self.port}{path}", body, timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


@pytest.fixture
def start(cluster, tmp_path, stack):
    def replica(*flags, **options):
        started = Replica(cluster, tmp_path, *flags, **options)
        stack.callback(started.kill)
        return started

    return replica


def register(cluster, stack, kind, replica):
    """With no caBundle. Pods are gated only in namespaces labelled `gated`."""
    hook = {"name": "test.fairweir.io", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    if kind is MUTATING:
        rule = {"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}
        hook["namespaceSelector"] = {"matchLabels": {"gated": cluster.name}}
    else:
        hook["failurePolicy"] = "Ignore"
        rule = {
            "apiGroups": ["*"],
            "operations": ["*"],
            "resources": ["quotagroups", "elasticquotas", "flavors"],
        }
    url = f"https://127.0.0.1:{replica.port}/{'gate' if kind is MUTATING else 'review'}"
    hook |= {"clientConfig": {"url": url}, "rules": [{**rule, "apiVersions": ["*"]}]}
    manifest = {"metadata": {"name": cluster.name}, "webhooks": [hook]}
    cluster.request("POST", path_of(kind), manifest)
    stack.callback(cluster.request, "DELETE", path_of(kind, name=cluster.name))


def bundle_of(cluster, kind):
    config = cluster.request("GET", path_of(kind, name=cluster.name))["webhooks"][0]["clientConfig"]
    return base64.b64decode(config.get("caBundle", "")).decode()


def kubectl(cluster, *arguments, objects=()):
    """Its exit status, and its warnings and errors."""
    cache = cluster.control_plane.directory / "kubectl"
    command = [require("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cache}", *arguments]
    text = "\n".join(map(json.dumps, objects))
    done = subprocess.run([*command, "-f", "-"], input=text, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stderr


def tried(cluster, manifest):
    """The object as a dry run would store it, or the error's text."""
    try:
        return cluster.create(manifest, dryRun="All")
    except RefusedError as error:
        return str(error)


def test_only_pods_that_quota_governs_are_gated_and_an_outage_stops_no_other(cluster, stack, start):
    team, system = (
        cluster.add_namespace(name, labels={"gated": cluster.name}) for name in ("team", "system")
    )
    replica = start("--gates", f"--system-namespace={system}", f"--gate-namespaces=gated={cluster.name}")
    register(cluster, stack, MUTATING, replica)
    replica.wait_ready()

    def gates(pod):
        return [each["name"] for each in pod["spec"].get("schedulingGates", ())]

    def pod(namespace=team, **options):
        return cluster.pod("p", namespace=namespace, **options)

    wait_until(lambda: isinstance(it := tried(cluster, pod()), dict) and gates(it), equals=[GATE])
    other = {"name": "example.com/other"}
    assert gates(tried(cluster, pod(schedulingGates=[other]))) == [other["name"], GATE]
    assert gates(tried(cluster, pod(schedulingGates=[{"name": GATE}, other]))) == [GATE, other["name"]]
    assert gates(tried(cluster, pod(system))) == []
    assert gates(tried(cluster, pod(nodeName="n"))) == []
    assert gates(tried(cluster, pod(nodeName="n", annotations={"kubernetes.io/config.mirror": "x"}))) == []

    copied = cluster.create(pod(annotations={MARK: "v1", "kept": "yes"}))
    assert (gates(copied), copied["metadata"]["annotations"]) == ([GATE], {"kept": "yes"})

    owned = cluster.pod("daemon", namespace=team)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    assert gates(tried(cluster, owned)) == [GATE]
    as_controller = [
        "--as=system:serviceaccount:kube-system:daemon-set-controller",
        "--as-group=system:masters",
    ]
    made = cluster.kubectl("create", *as_controller, "-o=json", "-f", "-", input=json.dumps(owned))
    assert gates(json.loads(made)) == []

    bundle = bundle_of(cluster, MUTATING)
    for body in (b"", b"\xff", b"[]", b'{"request": {}}', b"[" * 100_000):
        status, text = replica.post("/gate", body, bundle)
        assert (status, text.startswith("fairweir: not an AdmissionReview")) == (400, True), text
    metrics = replica.get("/metrics")
    assert 'fairweir_webhook_calls_total{hook="gate",outcome="bad_request"} 5.0' in metrics
    assert 'fairweir_webhook_calls_total{hook="gate",outcome="passed"} 4.0' in metrics
    assert "\nfairweir_webhook_certificate_expiry_timestamp_seconds " in metrics

    assert replica.terminate() == 0
    assert "failed calling webhook" in tried(cluster, cluster.pod("late", namespace=team))
    assert gates(cluster.create(cluster.pod("unmanaged"))) == []


def test_kubectl_applies_and_deletes_a_whole_tree_and_is_refused_a_harmful_edit(cluster, stack, start):
    replica = start()
    register(cluster, stack, VALIDATING, replica)
    replica.wait_ready()
    broken = cluster.quota("broken", min={"cpu": "2"}, max={"cpu": "1"})
    wait_until(lambda: "spec.min.cpu: 2 is more than the max of 1" in str(tried(cluster, broken)))
    stack.callback(cluster.kubectl, "delete", "quotagroups", "org", "a", "b", "--ignore-not-found")

    def tree(org, each):
        limits = {"max": {"cpu": 100}}
        return [
            cluster.group("org", min={"cpu": org}, **limits),
            *(cluster.group(name, parent="org", min={"cpu": each}, **limits) for name in "ab"),
        ]

    status, told = kubectl(cluster, "apply", objects=tree(10, 5)[::-1])
    assert status == 0
    assert told.startswith("Warning: fairweir: spec.parent: parent org does not exist; the group's pods wait")
    assert kubectl(cluster, "apply", objects=tree(20, 10)) == (0, "")

    status, told = kubectl(cluster, "apply", objects=tree(8, 4))
    assert status == 1
    assert "the mins of org's children add up to 20, more than its own min of 8" in told
    assert "apply them again" in told
    assert kubectl(cluster, "apply", objects=tree(8, 4)) == (0, "")

    doubtful = cluster.group("doubtful", max={"cpu": 1, "memory": 64})
    assert kubectl(cluster, "apply", "--dry-run=server", objects=[doubtful]) == (
        0,
        "Warning: fairweir: spec.max.memory: 64 is in bytes; for more, add a suffix such as Gi\n",
    )

    status, told = kubectl(cluster, "delete", "--wait=false", objects=tree(8, 4))
    assert (status, cluster.list(QUOTA_GROUPS)) == (0, [])
    assert "Warning: fairweir: org has children: a, b" in told

    # This is the call with which the namespace controller empties a namespace.
    cluster.create(cluster.quota("top", max={"cpu": "9"}, is_parent=True))
    cluster.create(cluster.quota("under", max={"cpu": "9"}, parent="top"))
    cluster.request("DELETE", path_of(ELASTIC_QUOTAS, cluster.namespace))
    assert cluster.list(ELASTIC_QUOTAS) == []


async def test_a_replica_whose_watch_is_behind_waits_for_it_or_says_that_it_did_not_check(
    cluster, monkeypatch
):
    org = cluster.create(cluster.group("org", min={"cpu": 1}, max={"cpu": 100}))
    gone = cluster.create(cluster.group("gone", namespaces=["n"], max={"cpu": 1}))
    child = cluster.group("a", parent="org", namespaces=["n"], min={"cpu": 5}, max={"cpu": 100})
    kind = {"group": "fairweir.io", "version": "v1alpha1", "kind": "QuotaGroup"}
    text = msgspec.json.encode({"uid": "1", "kind": kind, "operation": "CREATE", "object": child})
    request = decode(text, Request)
    settings = Settings(options=Options(in_cluster=True, queue=True), kubeconfig=cluster.kubeconfig)
    async with cluster_state(settings) as state:
        cache, reviewer = state.cluster.cache, review.Reviewer(state, state.cluster)
        async with in_background([QuotaFeed(state, cache).run()]):
            assert (await reviewer.answer(request)).outcome == "unchecked"
            cache.start()
            await eventually(state.unready, equals=None)
            monkeypatch.setattr(review, "REVIEW_TIME", 60)
            assert (await reviewer.answer(request)).outcome == "refused"

            await cache.stop()
            cluster.patch(org, {"spec": {"min": {"cpu": 5}}})
            cluster.delete(gone)
            waiting = asyncio.create_task(reviewer.answer(request))
            await asyncio.sleep(0)
            monkeypatch.setattr(review, "REVIEW_TIME", 0.3)
            hasty = await review.Reviewer(state, state.cluster).answer(request)
            assert (hasty.refusal, hasty.warnings[0][:27]) == ("", "this change was not checked")
            cache.start()
            assert (await waiting).outcome == "allowed"


def test_standbys_that_start_together_share_a_certificate_and_mend_it_with_no_failed_call(
    cluster, stack, start
):
    standby = f"--lease={cluster.namespace}/nobody-holds-this"
    replicas = [start(standby), start(standby, "--webhook-host=localhost")]
    register(cluster, stack, MUTATING, replicas[0])
    secret_path = path_of(SECRETS, cluster.namespace, "webhook")

    def stored(key):
        secret = cluster.request("GET", secret_path, ignore=[404]) or {}
        return base64.b64decode(secret.get("data", {}).get(key, "")).decode()

    def all_serve_the_stored_leaf():
        bundle = bundle_of(cluster, MUTATING)
        for each in replicas:
            assert each.post("/gate", b"{}", bundle)[0] == 400
        return {ssl.get_server_certificate(("127.0.0.1", it.port)) for it in replicas} == {stored("tls.crt")}

    for each in replicas:
        assert "\nfairweir_active 0.0" in each.wait_ready().get("/metrics")
    first = wait_until(lambda: bundle_of(cluster, MUTATING))
    assert (stored("version"), stored("ca.crt"), first.count("BEGIN")) == ("1", first, 1)

    cluster.request("DELETE", secret_path)
    wait_until(all_serve_the_stored_leaf)
    assert stored("ca.crt").count("BEGIN") == 2

    wipe = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
    path = path_of(MUTATING, name=cluster.name)
    cluster.request("PATCH", path, wipe, content_type="application/json-patch+json")
    wait_until(lambda: bundle_of(cluster, MUTATING), equals=stored("ca.crt"))


def test_a_replica_that_may_not_read_its_secret_is_not_ready_and_says_why(cluster, start):
    groups = ["", "apps", "batch", "fairweir.io", "scheduling.sigs.k8s.io", "scheduling.x-k8s.io"]
    rules = [
        {
            "apiGroups": groups,
            "resources": ["pods", "nodes", "quotagroups", "flavors", "elasticquotas"],
            "verbs": ["list", "watch"],
        }
    ]
    replica = start(kubeconfig=cluster.add_account("no-secrets", rules))
    told = wait_until(lambda: "cannot be set up" in (text := replica.get("/readyz")) and text)
    assert 'secrets "webhook" is forbidden' in told
