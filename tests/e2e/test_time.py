"""Deadlines and traces, on a real control plane."""

import json
import signal
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

from typer.testing import CliRunner

from quota.objects.kinds import PODS
from server.cli.main import app
from server.files.trace import read_trace
from server.rpc.generated.insight_pb2 import ExplainRequest
from tests.support import simulated
from tests.support.sidecar import FAIRWEIR, fairweir
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"


def test_a_jobs_deadline_gives_an_expected_start_and_a_short_pod_uses_the_reserved_room(cluster, stack):
    node = cluster.add_node("node", {GPU: "8"})
    cluster.create(
        cluster.group(cluster.name, max={GPU: "8"}, namespaces=[cluster.namespace], reserveAfter="0s")
    )
    job = cluster.create(cluster.job("train", 1, {GPU: "4"}))
    running = cluster.pod("train-0", {GPU: "4"}, nodeName=node, activeDeadlineSeconds=36000)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": job["metadata"]["uid"]}
    running["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    running = cluster.create(running)
    sidecar = stack.start()

    def start_of(name):
        queue = sidecar.quotas.Explain(ExplainRequest(namespace=cluster.namespace, name=name)).queue
        return round(queue.expected_start_seconds / 600) * 600

    cluster.create(cluster.pod("large", {GPU: "8"}))
    cluster.create(cluster.pod("estimated", {GPU: "4"}, annotations={"fairweir.io/expected-duration": "1m"}))
    cluster.create(cluster.pod("short", {GPU: "4"}, activeDeadlineSeconds=600))
    cluster.patch(job, {"status": {"startTime": f"{datetime.now(UTC):%FT%TZ}"}}, "status")
    cluster.patch(job, {"spec": {"activeDeadlineSeconds": 7200}})
    wait_until(cluster.bound, equals=["short", "train-0"])
    wait_until(lambda: start_of("large"), equals=7200)
    for pod in (cluster.get(PODS, "short"), running):
        cluster.finish(pod)
    wait_until(cluster.bound, equals=["large"])


@contextmanager
def recording(path, *flags):
    command = [*FAIRWEIR, "trace", path, "--for=2m", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Recording to")
            yield process
        finally:
            process.kill()


def test_a_recorded_trace_replays_whether_the_recording_was_stopped_or_killed(cluster, tmp_path):
    """No fairweir runs, and the test binds the pods, so the mode plays no part."""
    node, name = cluster.add_node("node", {GPU: "8"}), cluster.name
    group = cluster.create(
        cluster.group(name, min={GPU: "8"}, max={GPU: "8"}, namespaces=[cluster.namespace])
    )
    cluster.create(cluster.pod("stays", {GPU: "1"}, nodeName=node))
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    tenant = f"--kubeconfig={cluster.add_account('tenant', [rule])}"
    whole, own = tmp_path / "whole.csv", tmp_path / "own.csv"
    refused = fairweir("trace", whole, tenant)
    assert (refused.returncode, "give --namespace" in refused.stderr, whole.exists()) == (2, True, False)

    with (
        recording(whole, f"--kubeconfig={cluster.kubeconfig}") as stopped,
        recording(own, tenant, "-n", cluster.namespace),
    ):
        gang = {"fairweir.io/gang": "train", "fairweir.io/gang-size": "2"}
        pods = [cluster.pod(f"train-{n}", {GPU: "2"}, annotations=gang) for n in range(2)]
        pods = list(map(cluster.create, [*pods, cluster.pod("lone", activeDeadlineSeconds=600)]))
        cluster.create(cluster.pod("waits", {GPU: "8"}))
        for pod in pods:
            path = f"/api/v1/namespaces/{cluster.namespace}/pods/{pod['metadata']['name']}/binding"
            cluster.request(
                "POST", path, {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}}
            )
        for pod in pods:
            cluster.finish(pod)
        wait_until(
            lambda: [each.read_text().count(cluster.namespace + "/") for each in (whole, own)], equals=[2, 2]
        )
        stopped.send_signal(signal.SIGINT)
        out, errors = stopped.communicate(timeout=60)
    assert (stopped.returncode, errors) == (0, "")
    assert "never started, and are left out: 1." in out
    assert "Flavors are not recorded" not in out
    brief = fairweir("trace", tmp_path / "brief.csv", "--for=1ms", tenant, "-n", cluster.namespace)
    assert "Flavors are not recorded" in brief.stdout

    def rows(path):
        jobs = read_trace(str(path))
        return {it.name.partition("/")[2]: (it.quota, it.total(GPU), it.active_deadline) for it in jobs}

    assert rows(whole) == {"train": (name, 4, None), "lone": (name, 0, 630_000), "stays": (name, 1, None)}
    assert rows(own) == {"train": (cluster.namespace, 4, None), "lone": (cluster.namespace, 0, 630_000)}
    for path in (whole, own):
        group["metadata"]["name"] = rows(path)["lone"][0]
        files = simulated.manifest([group, simulated.node("node", {GPU: 8, "cpu": 100})])
        arguments = ["simulate", "-f", "-", "--trace", str(path), "--nodes", "-o", "json"]
        replayed = json.loads(CliRunner().invoke(app, arguments, files, catch_exceptions=False).stdout)
        assert [each["finished"] for each in replayed["policies"]] == [len(rows(path))] * 3
