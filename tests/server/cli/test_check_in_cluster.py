"""`check` as a gate, against a real server that follows a cluster."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from quota.elastic import Options
from quota.objects import kinds
from server.app.serve import cluster_state
from server.cli.main import app
from server.service.settings import Settings
from tests.support.local_server import local_server
from tests.support.resource_quota_calls import write
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Reply
from tests.support.waiting import eventually

make = SandboxObjects("ml")
NODE = make.node("node", {"cpu": "8"}, labels={"zone": "a"})
TEAM = make.quota("team", min={"cpu": "4"}, max={"cpu": "4"}, namespaces=["ml"])


def running(name, cpu, **options):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return make.pod(name, {"cpu": str(cpu)}, nodeName="ml-node", **options) | {"status": status}


@pytest.fixture
def api(tmp_path):
    with ScriptedApi(tmp_path) as scripted:
        for each in (NODE, TEAM, make.quota("batch", max={"cpu": "8"})):
            scripted.put(each)
        yield scripted


@pytest.fixture
def ask(api, tmp_path):
    """Runs a command against a server that starts on the cluster as it is then."""

    async def run(*arguments, **more):
        options = Options(in_cluster=True, queue=True)
        settings = Settings(options=options, kubeconfig=api.kubeconfig, scheduler_names=("ml",), **more)
        async with cluster_state(settings) as state, local_server(state) as server:
            await eventually(state.unready, equals=None)
            arguments = [*map(str, arguments), "--server", str(server.address)]
            done = await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)
        return done.exit_code, [line.strip() for line in done.output.splitlines() if line]

    return run


@pytest.fixture
def check(ask, tmp_path):
    return lambda *objects, **more: ask("check", "-f", write(tmp_path / "change.json", *objects), **more)


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


@pytest.mark.parametrize(
    ("rank", "strategy", "borrowed", "status"),
    [
        ({"value": 1000}, rolling(1, 1), 6, 3),
        ({"value": 1000}, rolling(0, 1), 6, 3),
        ({"value": 1000}, rolling(1, 1), 4, 0),
        ({"value": 1000}, {"type": "Recreate"}, 6, 0),
        ({"value": 0}, rolling(1, 1), 6, 0),
        ({"value": 1000, "preemptionPolicy": "Never"}, rolling(1, 1), 6, 0),
    ],
)
async def test_a_rollout_with_no_room_may_have_the_scheduler_preempt(
    api, check, rank, strategy, borrowed, status
):
    def web(image):
        made = make.deployment("web", 2, priorityClassName="web")
        made["spec"]["template"]["spec"]["containers"][0]["image"] = image
        made["spec"]["strategy"] = strategy
        return made

    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "controller": True}
    for name in ("web-0", "web-1"):
        old = running(name, 1, labels={"pod-template-hash": "abc"}, priority=rank["value"])
        api.put(old | {"metadata": old["metadata"] | {"ownerReferences": [owner]}})
    api.put(make.manifest(kinds.PRIORITY_CLASSES, "web", **rank))
    api.put(running("job", borrowed, quota="batch"))
    stored = json.dumps({"items": [web("web:1")]}).encode()
    api.always("/apis/apps/v1/namespaces/ml/deployments", "list", Reply(body=stored))
    found, lines = await check(web("web:2"))
    assert (found, lines[0].split(";")[0]) == (status, "Deployment ml/web: rolled out")
    warning = "cannot tell: kube-scheduler may preempt pods of a lower priority to make room for its pods"
    assert (warning in lines) == bool(status)
