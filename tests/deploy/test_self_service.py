"""Self-service as Helm installs it, behind a real API server's aggregation layer."""

import http.client
import json
import os
import subprocess
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from quota.objects import Object, ObjectError
from quota.objects.kinds import NAMESPACES, PODS, Kind
from server.api import guard, registration
from server.api.api_service import OBJECT
from server.api.names import PATH
from server.app.address import Address
from server.cli import flags
from server.cluster.client import ApiClient
from server.service.settings import ApiSettings
from tests.support.admin import Admin, RefusedError
from tests.support.certificates import Authority, http_context
from tests.support.chart import render
from tests.support.chart_checks import ENFORCE
from tests.support.cluster import ACCOUNTS, ROLES
from tests.support.commands import run_main
from tests.support.control_plane import ControlPlane
from tests.support.daemon import Daemon
from tests.support.kube_scheduler import Scheduler
from tests.support.local_server import state_with
from tests.support.sidecar import FAIRWEIR
from tests.support.sidecar import http as http_get
from tests.support.tools import require
from tests.support.waiting import wait_until

RBAC = "rbac.authorization.k8s.io"
ROLE_BINDINGS = Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings", Object)
CONTROLLERS = ["clusterrole-aggregation", "garbagecollector", "job", "namespace"]


@pytest.fixture(scope="module")
def front_proxy():
    return Authority("front proxy")


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory, network, front_proxy):
    directory = tmp_path_factory.mktemp("aggregation")
    proxy = front_proxy.issue(directory / "proxy", name="front-proxy-client")
    flags = [
        network.flag,
        f"--requestheader-client-ca-file={proxy / 'ca.crt'}",
        "--requestheader-allowed-names=front-proxy-client",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={proxy / 'tls.crt'}",
        f"--proxy-client-key-file={proxy / 'tls.key'}",
    ]
    with ControlPlane(directory, api_server_flags=flags) as plane:
        plane.start_controller_manager(CONTROLLERS)
        yield plane


def put_behind_services(cluster, release, network, container):
    """The API server wants a Service to have a ready address. It calls the cluster IP, which leads to loopback."""
    for service in map(cluster.refresh, release.all("Service")):
        network.route(service, container)
        name, ports = service["metadata"]["name"], [{"name": service["spec"]["ports"][0]["name"], "port": 1}]
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
        endpoints = {"metadata": metadata, "subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": ports}]}
        cluster.request("POST", f"/api/v1/namespaces/{cluster.namespace}/endpoints", endpoints)
        ready = [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}}]
        slice_ = {"metadata": metadata, "addressType": "IPv4", "endpoints": ready, "ports": ports}
        cluster.request(
            "POST", f"/apis/discovery.k8s.io/v1/namespaces/{cluster.namespace}/endpointslices", slice_
        )


def api_service(cluster):
    return cluster.request("GET", OBJECT, ignore=[404])


def wait_until_served(cluster):
    wait_until(lambda: cluster.request("GET", f"{PATH}/quotaqueues", ignore=[404, 429, 503]))


def viewer(cluster, namespace):
    """The kubeconfig of a user who has the role view there, and has it as their current namespace."""
    cluster.create(cluster.manifest(ACCOUNTS, "researcher", namespace=namespace))
    subject = {"kind": "ServiceAccount", "name": "researcher", "namespace": namespace}
    view = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
    cluster.create(
        cluster.manifest(ROLE_BINDINGS, "view", namespace=namespace, roleRef=view, subjects=[subject])
    )
    path = cluster.kubeconfig_of("researcher", namespace)
    config = json.loads(path.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(json.dumps(config))
    return path


def two_teams(cluster, **options):
    """speech has borrowed the room that vision's Job needs."""
    cluster.add_node(resources={"cpu": "8"})
    vision, speech = (cluster.add_namespace(name, labels=ENFORCE) for name in ("vision", "speech"))
    for name, namespace in (("vision", vision), ("speech", speech)):
        cluster.create(cluster.group(name, namespaces=[namespace], min={"cpu": "4"}, max={"cpu": "8"}))
    for number in range(2):
        cluster.create(cluster.pod(f"secret-{number}", {"cpu": "4"}, namespace=speech, **options))
    return vision, speech


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a command with a kubeconfig in KUBECONFIG."""

    def command(kubeconfig, *arguments):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return run_main(monkeypatch, capsys, "kubectl-fairweir", *arguments)

    monkeypatch.delenv("FAIRWEIR_SERVER", raising=False)
    monkeypatch.setattr(flags, "DEFAULT_ADDRESS", None)
    return command


def test_a_viewer_of_one_namespace_sees_their_own_queue_no_other_and_can_change_nothing(
    cluster, install, network, front_proxy, run, request, monkeypatch, tmp_path
):
    release = install("--skip-crds", selfService=True, schedulerName=cluster.scheduler_name)
    put_behind_services(cluster, release, network, release.container("fairweir"))
    _, *arguments = release.container("kube-scheduler")["args"]
    scheduler = Scheduler(cluster.control_plane, release.scheduler_config, release.kubeconfig, *arguments)
    request.addfinalizer(scheduler.kill)
    sidecar = release.start_sidecar()
    vision, speech = two_teams(cluster)
    wait_until(lambda: len(cluster.bound(speech)), equals=2)
    cluster.create(cluster.job("train", 2, {"cpu": "2"}, namespace=vision))
    kubeconfig = viewer(cluster, vision)
    user, as_user, as_admin = (
        Admin(kubeconfig, tmp_path),
        partial(run, kubeconfig),
        partial(run, cluster.kubeconfig),
    )
    request.addfinalizer(user.close)
    wait_until_served(cluster)
    wait_until(lambda: "job/train 1 2 cpu=4 unknown" in " ".join(as_user("queue").out.split()))

    # kubectl needs discovery, which the API server brings up to date a moment later.
    by_label = "get", "quotaqueues,waitingworkloads", "-l", "app=x", "-o", "name"
    wait_until(lambda: user.kubectl(*by_label, check=False), equals="")
    assert "job.train" in user.kubectl("get", "waitingworkloads", "--field-selector=metadata.name=job.train")
    metrics = f"http://127.0.0.1:{release.ports['metrics']}/metrics"
    wait_until(lambda: "\nfairweir_api_available 1" in http_get(metrics)[1])

    explanation = as_user("explain", "job/train")
    assert "speech uses 8 cpu, 4 over its runtime." in explanation.out
    assert "would evict 1 pod of other namespaces" in explanation.out
    assert "secret-" in as_admin("explain", "job/train", "-n", vision).out
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    answers = [
        explanation.out,
        as_user("explain", "job/train", "-o", "json").out,
        as_user("queue", "-n", vision, "-o", "json").out,
        subprocess.check_output([require("kubectl"), "fairweir", "queue"], text=True),
        user.kubectl("get", "quotaqueues,waitingworkloads"),
        user.kubectl("get", "waitingworkload", "job.train", "-o", "yaml"),
        user.kubectl("get", "explanation", "job.train"),
    ]
    assert [each for each in answers if "train" not in each or "secret" in each] == []

    cluster.create(cluster.pod("bound", namespace=vision, nodeName=cluster.unique("node")))

    def groups_in_usage(ask):
        return {row["group"] for row in json.loads(ask("usage", "-o", "json").out)["rows"]}

    wait_until(lambda: groups_in_usage(as_admin), equals={"vision", "speech"})
    assert groups_in_usage(as_user) == {"vision"}
    assert "'speech' is not a group of namespace" in as_user("usage", "--group=speech").err

    for arguments in (
        f"usage -n {speech}",
        f"queue -n {speech}",
        "queue -A",
        "usage -A",
        f"explain {speech}/secret-0",
        f"explain pod/secret-0 -n {speech}",
        "status",
        "what-if --delete speech",
    ):
        refused = as_user(*arguments.split())
        assert (refused.status, refused.out) == (2, ""), arguments
        assert "is forbidden" in refused.err
    assert "Forbidden" in user.kubectl("get", "waitingworkloads", "-n", speech, check=False)

    for command in ("queue", "usage", "explain job/train"):
        mistyped = as_admin(*command.split(), "-n", "visoin")
        assert (mistyped.status, "there is no namespace 'visoin'" in mistyped.err) == (2, True)
    assert as_admin("queue", "-n", "kube-public").status == 0
    assert "such as job.train" in user.kubectl("get", "explanations", check=False)
    assert "did you mean job.train?" in user.kubectl("get", "explanation", "train", check=False)

    review = {"spec": {"namespace": vision}}
    rules = user.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review)["status"]
    writes = [each for each in rules["resourceRules"] if set(each["verbs"]) - {"get", "list", "watch"}]
    assert all(name.startswith("selfsubject") for each in writes for name in each["resources"])
    for client, method, path, status in (
        (user, "DELETE", f"namespaces/{vision}/waitingworkloads/job.train", 403),
        (user, "GET", f"namespaces/{vision}/calls/ListQuotas", 404),
        (user, "GET", f"namespaces/{vision}/calls/ListQueues?request=A", 400),
        (cluster, "DELETE", f"namespaces/{vision}/waitingworkloads/job.train", 405),
        (cluster, "POST", "calls/Reserve", 404),
        (cluster, "POST", "calls/ApplyQuota", 404),
    ):
        with pytest.raises(RefusedError, match=f"^{status}"):
            client.request(method, f"{PATH}/{path}")

    assert "speech" in as_admin("status").out
    assert as_admin("what-if", "--capacity=cpu=16").status == 0
    (file := tmp_path / "job.json").write_text(
        json.dumps(cluster.job("more", 1, {"cpu": "9"}, namespace=vision))
    )
    assert (checked := as_admin("check", "-f", file)).status == 1, checked

    check_callers(cluster, release, front_proxy, tmp_path, vision, speech)
    assert sidecar.terminate() == 0
    assert api_service(cluster) is None
    assert "does not serve visibility.fairweir.io" in as_user("queue").err


def check_callers(cluster, release, front_proxy, folder, vision, speech):
    """Straight at the listener, only the front proxy's word counts, and the user's rights are checked again."""

    def status(authority, name, namespace, groups=0):
        context = http_context(authority.issue(folder / "caller", name=name))
        context.check_hostname, context.verify_mode = False, 0
        connection = http.client.HTTPSConnection(
            "127.0.0.1", release.ports["api"], timeout=30, context=context
        )
        headers = [("X-Remote-User", f"system:serviceaccount:{vision}:researcher")]
        try:
            connection.putrequest("GET", f"{PATH}/namespaces/{namespace}/quotaqueues")
            for header in (*headers, *(("X-Remote-Group", f"team-{number}") for number in range(groups))):
                connection.putheader(*header)
            connection.endheaders()
            return connection.getresponse().status
        except OSError:
            return None
        finally:
            connection.close()

    assert status(front_proxy, "front-proxy-client", vision, groups=300) == 200
    assert status(front_proxy, "front-proxy-client", speech) == 403
    assert status(front_proxy, "another-name", vision) == 401
    assert status(Authority("another"), "front-proxy-client", vision) is None


def test_a_standby_gives_the_active_replicas_answer_and_a_crash_holds_up_no_namespace(
    cluster, install, network, run, request, tmp_path
):
    release = install("--skip-crds", selfService=True, mode="gates")
    standby_container = release.another_replica()
    put_behind_services(cluster, release, network, standby_container)
    active = release.start_sidecar()
    wait_until(lambda: api_service(cluster))
    standby = release.start_sidecar(standby_container)
    vision, speech = two_teams(cluster, annotations={"fairweir.io/expected-duration": "2h"})
    wait_until(
        lambda: [pod["spec"].get("schedulingGates") for pod in cluster.list(PODS, speech)], equals=[None] * 2
    )
    for pod in cluster.list(PODS, speech):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": cluster.unique("node")}}
        cluster.request("POST", f"/api/v1/namespaces/{speech}/bindings", binding)
    cluster.create(cluster.job("train", 1, {"cpu": "2"}, namespace=vision))
    as_user = partial(run, viewer(cluster, vision))
    wait_until_served(cluster)
    wait_until(lambda: "job/train 1 1 cpu=2 in 2h" in " ".join(as_user("queue").out.split()))
    answer = as_user("explain", "job/train").out
    assert "is the head of vision's queue" in answer
    assert "secret" not in answer
    assert '"event":"active"' not in standby.log.read_text().replace(" ", "")
    assert run(cluster.kubeconfig, "what-if", "--capacity=cpu=16").status == 0

    active.kill()
    standby.kill()
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{cluster.namespace}/endpointslices"
    for path in (slices, f"/api/v1/namespaces/{cluster.namespace}/endpoints"):
        cluster.request("DELETE", path)
    doomed = cluster.manifest(NAMESPACES, cluster.add_namespace("doomed"))
    cluster.delete(doomed)
    wait_until(lambda: "DiscoveryFailed" in str(cluster.refresh(doomed)["status"]))
    (pod,) = (
        it["spec"]["template"]["spec"]
        for it in release.all("Deployment")
        if "guard" in it["metadata"]["name"]
    )
    kubeconfig = f"--kubeconfig={cluster.kubeconfig_of(pod['serviceAccountName'])}"
    arguments = [word.replace("--in-cluster", kubeconfig) for word in pod["containers"][0]["args"]]
    request.addfinalizer(Daemon([*FAIRWEIR, *arguments, "--withdraw-after=1s"], tmp_path / "guard.log").kill)
    wait_until(lambda: cluster.refresh(doomed), equals=None)


async def test_an_api_that_never_becomes_available_is_tried_ever_less_often_and_goes_with_its_owner(
    cluster, monkeypatch, caplog
):
    """Its Service does not exist, so the API server calls nothing."""
    clock = SimpleNamespace(now=0.0)
    for module in (guard, registration):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    owner = cluster.create(cluster.manifest(ROLES, cluster.unique("owner")))
    client, state = await ApiClient.connect(cluster.kubeconfig), state_with()
    trust = SimpleNamespace(is_ready=True, bundle=Authority("own").pem)
    settings = ApiSettings((cluster.namespace, "absent"), owner["metadata"]["name"])
    own, rival = (
        registration.Registration(state, client, trust, each) for each in (settings, ApiSettings(("a", "b")))
    )
    own.address, made_at = Address("127.0.0.1", 1), {}
    try:
        while len(made_at) < 5:
            await own.round()
            if found := api_service(cluster):
                made_at.setdefault(found["metadata"]["uid"], clock.now)
                wait_until(lambda: api_service(cluster)["status"])
            clock.now += 5
        assert [later - earlier for earlier, later in pairwise(made_at.values())] == [35, 45, 65, 105]
        assert state.is_api_available is False
        assert any("reach port 1 " in str(getattr(each, "fields", "")) for each in caplog.records)
        with pytest.raises(ObjectError, match="only one release can serve it"):
            await rival.round()
    finally:
        await client.close()
    cluster.delete(owner)
    wait_until(lambda: api_service(cluster), equals=None)


@pytest.mark.parametrize("mode", ["extender", "gates"])
def test_it_is_off_by_default_and_the_chart_never_holds_the_api_service(mode):
    assert "visibility" not in json.dumps(render(mode=mode).objects)
    in_shadow = json.dumps(render(mode=mode, selfService=True, shadow=True).objects)
    assert "visibility" not in in_shadow
    assert "--api-listen" not in in_shadow
    release = render(mode=mode, selfService=True)
    assert (release.all("APIService"), len(release.all("Secret"))) == ([], 1)
    own, guards = sorted(release.all("Deployment"), key=lambda each: each["metadata"]["name"])
    assert (
        not own["spec"]["selector"]["matchLabels"].items()
        <= guards["spec"]["template"]["metadata"]["labels"].items()
    )
