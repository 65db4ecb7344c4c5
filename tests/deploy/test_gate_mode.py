"""Gate mode as Helm installs it, on a real API server that has MutatingAdmissionPolicy."""

import json

import pytest

from quota.objects.kinds import NAMESPACES, PODS
from server.cluster.wire import PAGE_SIZE
from server.gates.marks import GATE, MARK, WITHOUT_GATE
from tests.support.admin import Admin
from tests.support.chart_checks import ENFORCE, refusal
from tests.support.control_plane import ControlPlane
from tests.support.kube_scheduler import Scheduler
from tests.support.sidecar import fairweir
from tests.support.waiting import wait_until

OTHER = "example.com/other"
DAEMON_SETS = "system:serviceaccount:kube-system:daemon-set-controller"


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory, network):
    flags = [
        network.flag,
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]
    with ControlPlane(tmp_path_factory.mktemp("policies"), api_server_flags=flags) as plane:
        yield plane


def gates(pod):
    return [each["name"] for each in pod["spec"].get("schedulingGates", [])]


def gated_by(*names):
    return {"schedulingGates": [{"name": name} for name in names]}


def tried(cluster, namespace, **options):
    """The pod as admission leaves it, or None if it is refused."""
    pod = cluster.pod("tried", namespace=namespace, **options)
    return cluster.create(pod, dryRun="All", ignore=[403, 500])


def daemon_pod(cluster, namespace):
    pod = cluster.pod("daemon", namespace=namespace)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "owner", "uid": "1", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def check_exempt_pods(cluster):
    """Real DaemonSet pods, mirror pods, and those outside the chosen namespaces get no gate."""
    team = cluster.unique("team")

    def created_by(user, group, pod):
        flags = [f"--as={user}", f"--as-group={group}", "--as-group=system:masters", "--validate=false"]
        return json.loads(
            cluster.kubectl("create", "--dry-run=server", "-ojson", "-f-", *flags, input=json.dumps(pod))
        )

    mirror = cluster.pod(
        "mirror", namespace=team, nodeName="node", annotations={"kubernetes.io/config.mirror": "1"}
    )
    assert gates(created_by("system:node:node", "system:nodes", mirror)) == []
    assert gates(created_by(DAEMON_SETS, "system:serviceaccounts", daemon_pod(cluster, team))) == []
    for name in (cluster.namespace, "kube-system"):
        cluster.patch(cluster.manifest(NAMESPACES, name), {"metadata": {"labels": ENFORCE}})
    for name in (cluster.namespace, "kube-system", "default"):
        assert gates(tried(cluster, name)) == []


def check_gated_pods(cluster, team):
    assert gates(tried(cluster, team, schedulerName="default-scheduler")) == [GATE]
    assert gates(tried(cluster, team, **gated_by(OTHER))) == [OTHER, GATE]
    assert gates(cluster.create(daemon_pod(cluster, team), dryRun="All")) == [GATE]
    for own in ({}, gated_by(GATE)):
        copy = tried(cluster, team, annotations={MARK: "v1", "kept": "yes"}, **own)
        assert (gates(copy), copy["metadata"]["annotations"]) == ([GATE], {"kept": "yes"})
    repeats = [{"name": "main", "image": "pause", "env": [{"name": "A", "value": "1"}, {"name": "A"}]}]
    assert gates(tried(cluster, team, containers=repeats)) == [GATE]


def wait_for_the_gate(cluster, team):
    """Pods are refused for a moment, while the API server learns of a webhook or a policy."""
    wait_until(lambda: (pod := tried(cluster, team)) and gates(pod), equals=[GATE])


def wait_for_the_policy(cluster, team):
    bound = cluster.pod("bound", namespace=team, nodeName="node")
    wait_until(lambda: refusal(cluster.create, bound).startswith("spec.nodeName would bypass"))


def test_policies_add_and_guard_the_gate_until_uninstalling_releases_every_pod(cluster, install, request):
    release = install("--skip-crds", mode="gates", gates={"addWith": "policy"})
    team = cluster.add_namespace("team", labels=ENFORCE)
    wait_for_the_gate(cluster, team)
    wait_for_the_policy(cluster, team)
    check_gated_pods(cluster, team)
    check_exempt_pods(cluster)

    account = Admin(release.kubeconfig, cluster.control_plane.directory)
    request.addfinalizer(account.close)
    waiting, released = (
        cluster.create(cluster.pod(name, namespace=team)) for name in ("waiting", "released")
    )
    marked = {"metadata": {"annotations": {MARK: "v1"}}}
    account.patch(released, {**marked, "spec": WITHOUT_GATE}, style="strategic-merge")

    def changing(pod, field, key, value):
        change = {"metadata": {field: {key: value}}}
        (why,) = {refusal(cluster.patch, pod, change, subresource) for subresource in ("", "status")}
        return why

    assert refusal(cluster.patch, waiting, {"spec": {"schedulingGates": None}}).startswith(
        "only fairweir may remove"
    )
    for pod, value in ((waiting, "v1"), (released, "v1:h100"), (released, None)):
        assert changing(pod, "annotations", MARK, value).startswith("only fairweir may add, change or remove")
    for field, key in (("labels", "fairweir.io/group"), ("annotations", "fairweir.io/gang-size")):
        assert changing(waiting, field, key, "2") == ""
        assert changing(released, field, key, "2").endswith("cannot change once the pod is released or bound")
    assert changing(released, "labels", "version", "2") == ""
    larger = {
        "spec": {
            "containers": [{**released["spec"]["containers"][0], "resources": {"requests": {"cpu": "9"}}}]
        }
    }
    assert refusal(cluster.patch, waiting, larger, "resize") == ""
    assert refusal(cluster.patch, released, larger, "resize").startswith("a released pod cannot be resized")
    binding = {"metadata": {"name": "released"}, "target": {"name": "node"}}
    cluster.request("POST", f"/api/v1/namespaces/{team}/pods/released/binding", binding)
    assert "released pod" not in refusal(cluster.patch, released, larger, "resize")

    shared = cluster.create(cluster.pod("shared", namespace=team, **gated_by(OTHER, "example.com/third")))
    assert gates(cluster.patch(shared, {"spec": gated_by(OTHER, GATE)})) == [OTHER, GATE]
    by_hand = fairweir("ungate", f"--kubeconfig={cluster.kubeconfig}", "--retry-for=0")
    assert (by_hand.returncode, by_hand.stdout) == (1, "Released 0 pods. Could not release 2 pods.\n")
    assert f"{team}/waiting: 403 Forbidden" in by_hand.stderr

    leaving = cluster.add_namespace("leaves", labels=ENFORCE)
    wait_for_the_gate(cluster, leaving)
    cluster.create(cluster.pod("left", namespace=leaving))
    cluster.kubectl("label", "namespace", leaving, "fairweir.io/enforce-")
    assert fairweir("ungate", f"--kubeconfig={cluster.kubeconfig}", "-n", leaving).returncode == 0

    cluster.create(cluster.pod("elsewhere", namespace=cluster.add_namespace("other"), **gated_by(GATE)))
    assert release.with_hook(release.uninstall).startswith("Released 3 pods.")
    left = {pod["metadata"]["name"]: gates(pod) for pod in cluster.list(PODS)}
    assert left == {"waiting": [], "released": [], "shared": [OTHER], "left": [], "elsewhere": []}
    assert "fairweir" not in cluster.kubectl("get", "clusterroles,clusterrolebindings", "-oname")


def serving(cluster, release, network):
    """Its server, behind its Service."""
    (service,) = release.all("Service")
    network.route(cluster.refresh(service), release.container("fairweir"))
    return release.start_sidecar()


def second_claim(cluster, team):
    """Why another group may not claim the namespace, which the CRD's own rules cannot see."""
    return refusal(cluster.create, cluster.group("rival", namespaces=[team], max={"cpu": "2"}))


def wait_for_the_review(cluster, team):
    wait_until(lambda: f"also claims namespace {team}" in second_claim(cluster, team))


def certificates(cluster, release):
    (secret,) = map(cluster.refresh, release.all("Secret"))
    configurations = [obj for obj in release.objects if obj["kind"].endswith("WebhookConfiguration")]
    bundles = {
        cluster.refresh(each)["webhooks"][0]["clientConfig"].get("caBundle") for each in configurations
    }
    return secret["data"], bundles


def waiting(cluster, team):
    """What each gated pod says."""
    return [pod["status"].get("message", "") for pod in cluster.list(PODS, team) if gates(pod)]


def test_upgrades_to_gate_mode_and_back_keep_the_certificate_and_strand_no_pod(
    cluster, install, network, request
):
    release = install("--skip-crds", reviewQuotas=True, schedulerName=cluster.scheduler_name)
    team = cluster.add_namespace("team", labels=ENFORCE)
    cluster.add_node()
    cluster.create(cluster.group("team", namespaces=[team], max={"cpu": "2"}))
    server = serving(cluster, release, network)
    wait_for_the_review(cluster, team)
    first = certificates(cluster, release)
    cluster.create(cluster.pod("from-before", namespace=team))
    server.terminate()

    release.upgrade(mode="gates")
    _, *flags = release.container("kube-scheduler")["args"]
    scheduler = Scheduler(cluster.control_plane, release.scheduler_config, release.kubeconfig, *flags)
    request.addfinalizer(scheduler.kill)
    wait_until(lambda: tried(cluster, team) is None)
    wait_for_the_policy(cluster, team)
    check_exempt_pods(cluster)
    assert gates(tried(cluster, team, **gated_by(GATE))) == [GATE]
    assert second_claim(cluster, team) == ""

    server = serving(cluster, release, network)
    wait_until(lambda: tried(cluster, team))
    check_gated_pods(cluster, team)
    wait_for_the_review(cluster, team)
    wait_until(lambda: cluster.bound(team), equals=["from-before"])
    for name in "ab":
        cluster.create(cluster.pod(name, namespace=team))
    wait_until(lambda: ["its max" in why for why in waiting(cluster, team)], equals=[True])
    wait_until(lambda: cluster.bound(team), equals=["a", "from-before"])

    server.terminate()
    release.upgrade(failOpen=True)
    assert certificates(cluster, release) == first
    assert gates(wait_until(lambda: tried(cluster, team))) == []
    forged = cluster.pod("forged", namespace=team, annotations={MARK: "v1"})
    assert refusal(cluster.create, forged).startswith("only fairweir may add")

    assert release.with_hook(lambda: release.upgrade(mode="extender")).startswith("Released 1 pod.")
    assert waiting(cluster, team) == []
    assert certificates(cluster, release) == first
    assert "forbidden" not in (server.log.read_text() + scheduler.log.read_text()).lower()


def test_a_namespace_that_leaves_and_shadow_mode_release_their_pods(cluster, install, network):
    release = install("--skip-crds", mode="gates")
    staying, leaving = teams = [cluster.add_namespace(name, labels=ENFORCE) for name in ("stays", "leaves")]
    cluster.add_node()
    cluster.create(cluster.group("teams", namespaces=teams, max={"cpu": "0"}))
    server = serving(cluster, release, network)
    wait_for_the_gate(cluster, staying)
    for team in teams:
        for name in "abc":
            cluster.create(cluster.pod(name, namespace=team))
        assert len(waiting(cluster, team)) == 3

    cluster.patch(cluster.manifest(NAMESPACES, leaving), {"metadata": {"labels": dict.fromkeys(ENFORCE)}})
    wait_until(lambda: waiting(cluster, leaving), equals=[])
    assert len(waiting(cluster, staying)) == 3

    server.terminate()
    release.upgrade(shadow=True)
    assert [each["name"] for each in release.pod["spec"]["containers"]] == ["fairweir"]
    server = serving(cluster, release, network)
    wait_until(lambda: waiting(cluster, staying), equals=[])
    assert gates(cluster.create(cluster.pod("new", namespace=staying))) == []
    assert tried(cluster, staying, nodeName="node")
    assert "forbidden" not in server.log.read_text().lower()

    release.upgrade(shadow=False)
    wait_until(lambda: None not in certificates(cluster, release)[1])
    assert gates(wait_until(lambda: tried(cluster, staying))) == []


def test_applying_the_rendered_chart_again_keeps_its_certificate(cluster, install, network):
    release = install(mode="gates", with_kubectl=True)
    team = cluster.add_namespace("team", labels=ENFORCE)
    serving(cluster, release, network).terminate()
    first = certificates(cluster, release)
    assert None not in first[1]
    for flags in ([], ["--server-side", "--force-conflicts"]):
        release.apply(*flags)
        assert certificates(cluster, release) == first
    serving(cluster, release, network)
    wait_for_the_gate(cluster, team)
    assert certificates(cluster, release) == first


def test_ungate_reads_every_page_and_keeps_to_its_namespace(cluster):
    team = cluster.add_namespace("team")
    for number in range(PAGE_SIZE):
        cluster.create(cluster.pod(f"a{number}", namespace=team))
    pods = [
        cluster.create(cluster.pod("z", namespace=each, **gated_by(GATE)))
        for each in (team, cluster.namespace)
    ]
    result = fairweir("ungate", f"--kubeconfig={cluster.kubeconfig}", "-n", team)
    assert (result.returncode, result.stdout) == (
        0,
        f"Released 1 pod. No pod in {team} has fairweir's gate.\n",
    )
    assert [gates(cluster.refresh(pod)) for pod in pods] == [[], [GATE]]
    cluster.control_plane.admin.delete_all(PODS, team)


def test_ungate_says_why_it_could_not_look(cluster):
    for flags, cause in (
        ([], "give one of --kubeconfig and --in-cluster"),
        ([f"--kubeconfig={cluster.kubeconfig}", "--namespace="], "--namespace is empty"),
        (
            [f"--kubeconfig={cluster.add_account('nobody', [])}"],
            "cannot list pods, with 0 pods released: 403",
        ),
    ):
        result = fairweir("ungate", *flags)
        assert (result.returncode, result.stdout) == (2, "")
        assert cause in result.stderr
