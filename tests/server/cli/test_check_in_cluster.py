"""`check` as a gate, against a real server that follows a cluster."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from quota.elastic import Options
from quota.objects import kinds
from server.app.serve import cluster_state
from server.cli.main import app
from server.cli.outcome import CommandError
from server.service.settings import ReclaimMode, Settings
from tests.support.local_server import local_server
from tests.support.resource_quota_calls import write
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Refuse, Reply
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


def claiming(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def claim(name):
    return make.manifest(kinds.CLAIMS, name, spec={"resources": {"requests": {"storage": "1Gi"}}})


async def test_a_pod_whose_claim_neither_exists_nor_is_given_would_not_start(api, check):
    api.put(claim("old"))
    api.put(make.manifest(kinds.CLAIMS, "data", namespace="other"))
    assert await check(make.deployment("web", 2, **claiming("data"))) == (
        1,
        [
            "Deployment ml/web: 2 wanted, 2 accepted, 0 would start now in group team",
            "2 left without a volume",
            "PersistentVolumeClaim data does not exist, and is not among these objects",
            "No: 1 of 1 new object would meet a limit; 0 of 2 pods would start now.",
        ],
    )
    database = make.deployment("db", 1, **claiming("disk")) | {"kind": "StatefulSet"}
    database["spec"]["volumeClaimTemplates"] = [claim("disk")]
    users = [make.pod(name, **claiming(name)) for name in ("old", "new", "disk-db-0")]
    assert (await check(*users, claim("new"), database))[0] == 0


async def test_claims_that_cannot_be_read_leave_it_open(api, check):
    api.always(kinds.CLAIMS, "list watch", Refuse(403))
    status, lines = await check(make.pod("web", **claiming("data")))
    assert (status, lines[1]) == (
        3,
        "cannot tell: it is not known whether PersistentVolumeClaim data will exist",
    )


def spread(key, when="DoNotSchedule"):
    return {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when}]}


async def test_a_resource_or_a_topology_key_that_nothing_knows_leaves_it_open(api, check):
    api.put(make.quota("licensed", max={"cpu": "1", "example.com/licence": "1"}))
    status, lines = await check(make.pod("typo", {"nvidia.com/gpus": "1"}), make.pod("far", **spread("zoen")))
    assert (status, lines[1], lines[3]) == (
        3,
        "cannot tell: its pods ask for nvidia.com/gpus, which no node lists and their group does not count",
        "cannot tell: its pods must be spread by the label zoen, which no node that accepts them has",
    )
    harmless = (
        make.pod("counted", {"example.com/licence": "1"}, quota="licensed"),
        make.pod("near", **spread("zone")),
        make.pod("anyway", **spread("zoen", "ScheduleAnyway")),
    )
    assert (await check(*harmless))[0] == 0


@pytest.mark.parametrize(
    ("api_version", "kind", "status", "said"),
    [
        (
            "kustomize.config.k8s.io/v1beta1",
            "Kustomization",
            3,
            "cannot tell: a Kustomization is not checked: render it",
        ),
        ("postgresql.cnpg.io/v1", "Cluster", 3, "cannot tell: the pods that this Cluster leads to are not"),
        ("monitoring.coreos.com/v1", "Prometheus", 3, "cannot tell: the pods that this Prometheus leads to"),
        (
            "example.com/v1",
            "Thing",
            0,
            "warning: if objects of these kinds lead to pods, those were not predicted: Thing",
        ),
        ("networking.k8s.io/v1", "Ingress", 0, "Yes: "),
    ],
)
async def test_a_kind_whose_pods_are_not_known_is_told_as_such(check, api_version, kind, status, said):
    found, lines = await check({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}})
    assert (found, lines[1][: len(said)]) == (status, said)


@pytest.mark.parametrize(
    ("most", "replicas", "status"),
    [(4, 3, 0), (4, 6, 1), (2, 3, 3), (8, 6, 3)],
    ids=["yes", "no", "lowered", "raised"],
)
async def test_pods_get_a_firm_answer_only_by_quotas_that_the_files_leave_as_they_are(
    api, check, most, replicas, status
):
    def team(cpu):
        return make.quota("team", max={"cpu": str(cpu)}, namespaces=["ml"])

    api.put(team(4))
    found, lines = await check(make.deployment("web", replicas), team(most))
    doubt = (
        "cannot tell: its pods were checked against the current ElasticQuotas, "
        "which these objects change: apply those first"
    )
    assert (found, doubt in lines) == (status, status == 3)


async def test_a_new_node_leaves_a_lack_of_room_open_but_not_a_refusal_by_the_api_server(check):
    far, node = make.pod("far", nodeSelector={"zone": "b"}), make.node("more", labels={"zone": "b"})
    assert [(await check(*objects))[0] for objects in ([far], [far, node])] == [1, 3]
    assert (await check(make.pod("p", priorityClassName="none"), node))[0] == 1


@pytest.mark.parametrize(
    ("reclaim", "quota", "hint"),
    [
        (ReclaimMode.ON, "team", "reclaim"),
        (ReclaimMode.OFF, "team", "`--reclaim on`"),
        (ReclaimMode.ON, "batch", None),
    ],
)
async def test_a_no_within_the_groups_min_points_to_reclaim(api, check, reclaim, quota, hint):
    api.put(running("job", 8, quota="batch"))
    status, lines = await check(make.deployment("web", 2, quota=quota), reclaim=reclaim)
    hints = [
        f"warning: a waiting pod of Deployment ml/web is within its group's min, so {hint} may make room for it"
    ]
    assert (status, [each for each in lines if each.startswith("warning")]) == (1, hints if hint else [])


async def test_explain_says_why_a_pod_cannot_be_read(api, ask):
    api.put(make.pod("huge", {"cpu": "1e200"}))
    with pytest.raises(CommandError, match=r"pod ml/huge cannot be read, so it is refused.*: .*1e200"):
        await ask("explain", "ml/huge")
    with pytest.raises(CommandError, match="there is no pod ml/other"):
        await ask("explain", "ml/other")
