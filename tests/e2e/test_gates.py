"""What only gate mode does: its writes, their faults, and the pods that it must let go."""

import asyncio
import itertools

import pytest

from quota.elastic import Options
from quota.objects.kinds import NAMESPACES, PODS
from server.app.controllers import controllers
from server.app.process import in_background
from server.app.serve import cluster_state
from server.cli.flags import parse_selector
from server.cluster.client import ApiError
from server.gates.marks import GATE, MARK
from server.service.settings import ReclaimMode, Settings
from tests.support.observe import events, metric, refusals, running_by_app, woken
from tests.support.waiting import eventually, wait_until

pytestmark = pytest.mark.only("gates", reason="there is no gate otherwise")
GPU = "nvidia.com/gpu"


def team(cluster, cpu):
    return cluster.create(cluster.quota("team", max={"cpu": str(cpu)}, namespaces=[cluster.namespace]))


def in_gate_mode(cluster, **settings):
    """A server's state in this process, so that its calls can be made to fail and its waits cut short."""
    options, nodes = Options(in_cluster=True, queue=True, gates=True), parse_selector(cluster.node_selector)
    return cluster_state(
        Settings(options=options, kubeconfig=cluster.kubeconfig, node_selector=nodes, **settings)
    )


def gates(cluster, namespace=None):
    pods = cluster.list(PODS, namespace)
    return {
        it["metadata"]["name"]: [gate["name"] for gate in it["spec"].get("schedulingGates", ())]
        for it in pods
    }


def test_a_release_confines_the_pod_to_its_flavor_and_changes_nothing_else(cluster, stack):
    """Case A2. fairweir's record of a pod has none of these fields."""
    cluster.add_node("spot", {GPU: "8"}, labels={"model": "h100", "spot": "true", "zone": "a"})
    plain = cluster.add_node("plain", {GPU: "1"}, labels={"model": "h100", "zone": "b"})
    cluster.create(cluster.flavor("h100"))
    cluster.create(cluster.flavor("spot", nodeLabels={"model": "h100", "spot": "true"}))
    cluster.create(cluster.group("team", max={f"{GPU}@spot": 0}, namespaces=[cluster.namespace]))
    zones = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"]
    unknown = {
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
        "readinessGates": [{"conditionType": "example.com/ready"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": zones}}
        },
    }
    other = {"name": "example.com/other"}
    pod = cluster.create(
        cluster.pod("p", {GPU: "1"}, schedulingGates=[other, {"name": "fairweir.io/quota"}], **unknown)
    )
    sidecar = stack.sidecar()
    assert "other scheduling gates" in sidecar.invoke("explain", f"{cluster.namespace}/p").stdout
    assert sidecar.figure("team", "request", GPU) == 0

    expected = cluster.patch(pod, {"spec": {"schedulingGates": [{"name": GATE}]}})["spec"]
    wait_until(lambda: gates(cluster), equals={"p": []})
    del expected["schedulingGates"]
    expected["nodeSelector"]["model"] = "h100"
    for term in expected["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]:
        term["matchExpressions"].append({"key": "spot", "operator": "NotIn", "values": ["true"]})
    released = cluster.refresh(pod)
    assert (released["spec"], released["metadata"]["annotations"]) == (
        expected,
        {"fairweir.io/released": "v1:h100"},
    )

    # It is found again from its mark, while no scheduler has bound it.
    sidecar.kill()
    sidecar.start()
    assert sidecar.wait_ready().figure("team", "used", f"{GPU}@h100") == 1
    cluster.start_scheduler()
    wait_until(lambda: cluster.refresh(pod)["spec"].get("nodeName"), equals=plain)


@pytest.mark.parametrize("lands", ["before the timeout", "after the timeout", "never"])
async def test_a_release_that_times_out_is_charged_once_and_happens(cluster, stack, lands):
    """Case A3. The first try for each pod gets no answer."""
    cluster.add_node()
    team(cluster, 2)
    for name in "abc":
        cluster.create(cluster.pod(name))
    async with in_gate_mode(cluster) as state:
        client, unanswered, late = state.cluster.client, set(), {}
        request = client.request

        async def faulty(method, path, *more, **named):
            if method == "PATCH" and path[-2:] in ("/a", "/b", "/c"):
                if path not in unanswered:
                    unanswered.add(path)
                    if lands == "before the timeout":
                        await request(method, path, *more, **named)
                    late[path] = more, named
                    raise ApiError(0, "Timeout", "no answer")
                if lands == "after the timeout" and (first := late.pop(path, None)):
                    await request(method, path, *first[0], **first[1])
            return await request(method, path, *more, **named)

        client.request = faulty
        async with in_background(controllers(state)):
            state.cluster.cache.start()
            await eventually(lambda: (state.journal.releases, list(refusals(cluster))), equals=(2, ["c"]))
            assert (woken(cluster), str(state.engine.get_quota("team").used)) == (["a", "b"], "cpu=2")
            cluster.delete(cluster.get(PODS, "a"))
            await eventually(lambda: (state.journal.releases, woken(cluster)), equals=(3, ["b", "c"]))
            assert (len(unanswered), str(state.engine.get_quota("team").used)) == (3, "cpu=2")


async def test_a_namespace_whose_releases_hang_holds_up_no_other(cluster, stack):
    cluster.add_node(resources={"cpu": "99", "pods": "99"})
    hanging = cluster.add_namespace("hanging")
    for number in range(80):
        cluster.create(cluster.pod(f"pod-{number}", namespace=hanging))
    cluster.create(cluster.pod("later"))
    async with in_gate_mode(cluster) as state:
        request = state.cluster.client.request

        async def faulty(method, path, *more, **named):
            if method == "PATCH" and f"/{hanging}/" in path:
                await asyncio.Future()
            return await request(method, path, *more, **named)

        state.cluster.client.request = faulty
        async with in_background(controllers(state)):
            state.cluster.cache.start()
            await eventually(lambda: woken(cluster), equals=["later"])


def test_a_pod_whose_release_is_refused_says_so_and_holds_up_nobody(cluster, stack):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
    check = {"expression": f"object.metadata.name != '{cluster.name}'", "message": "this pod is frozen"}
    for kind, spec in {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [check],
        },
        "validatingadmissionpolicybindings": {"policyName": cluster.name, "validationActions": ["Deny"]},
    }.items():
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}"
        cluster.request("POST", path, {"metadata": {"name": cluster.name}, "spec": spec})
        stack.callback(cluster.request, "DELETE", f"{path}/{cluster.name}")
    frozen, tries = cluster.create(cluster.pod(cluster.name)), itertools.count()
    wait_until(
        lambda: not cluster.patch(frozen, {"metadata": {"labels": {"n": str(next(tries))}}}, ignore=[422])
    )
    cluster.add_node()
    team(cluster, 1)
    cluster.create(cluster.pod("younger"))
    stack.start()
    wait_until(cluster.bound, equals=["younger"])
    [(name, message)] = wait_until(lambda: events(cluster, "ReleaseRefused"))
    assert (name, "this pod is frozen" in message) == (cluster.name, True)


def test_the_pods_of_a_namespace_that_leaves_are_released_and_no_others(cluster, stack):
    """Case A4."""
    leaving, staying = (cluster.add_namespace(name, labels={"on": cluster.name}) for name in ("go", "stay"))
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "0"}, namespaces=[leaving, staying]))
    sidecar = stack.start(f"--gate-namespaces=on={cluster.name}", "--reclaim=on", "--reclaim-after=0s")
    for name, namespace in zip("abcd", (leaving, leaving, leaving, staying), strict=True):
        cluster.create(cluster.pod(name, namespace=namespace))
    wait_until(lambda: sorted(refusals(cluster)), equals=list("abcd"))
    cluster.patch(cluster.manifest(NAMESPACES, leaving), {"metadata": {"labels": {"on": None}}})
    wait_until(lambda: (cluster.bound(), sidecar.figure("team", "used")), equals=(list("abc"), 3))
    wait_until(lambda: [it["status"].get("message") for it in cluster.list(PODS, leaving)], equals=[None] * 3)
    assert (gates(cluster, staying), sidecar.logged("evicted")) == ({"d": [GATE]}, [])

    # No policy guards the mark there any more.
    copied = {"schedulingGates": [], "schedulerName": "none", "annotations": {MARK: "v1"}}
    cluster.create(cluster.pod("marked", namespace=leaving, **copied))
    wait_until(lambda: len(sidecar.summary("team", include_pods=True).pod_cache), equals=5)
    assert sidecar.figure("team", "used") == 3


def test_a_waiting_pod_says_why_in_one_write_while_others_come_and_go(cluster, stack):
    cluster.add_node(resources={"cpu": "4"})
    cluster.add_node("small", {"cpu": "1"})
    quota = team(cluster, 3)
    sidecar = stack.start()
    cluster.create(cluster.pod("running", {"cpu": "2"}, priorityClassName=cluster.add_priority_class(5)))
    wait_until(cluster.bound, equals=["running"])
    waiting = cluster.create(cluster.pod("waiting", {"cpu": "3"}))
    why = "fairweir: quota group team would exceed its max for cpu (3)"
    wait_until(lambda: why in cluster.kubectl("describe", "pod", "-n", cluster.namespace, "waiting"))
    version = cluster.refresh(waiting)["metadata"]["resourceVersion"]

    for number in range(20):
        passing = cluster.create(
            cluster.pod(f"pod-{number}", priorityClassName=cluster.add_priority_class(5))
        )
        wait_until(lambda: len(cluster.bound()), equals=2)
        cluster.delete(passing)
    assert cluster.refresh(waiting)["metadata"]["resourceVersion"] == version
    wait_until(lambda: metric(sidecar, "fairweir_releases_total"), equals=21)

    cluster.patch(quota, {"spec": {"max": {"cpu": "9"}}})
    wait_until(lambda: "no node has room" in cluster.refresh(waiting)["status"]["message"])
    cluster.add_node("second")
    wait_until(lambda: "waiting" in cluster.bound())
    assert "message" not in cluster.refresh(waiting)["status"]
    assert "waiting" not in dict(events(cluster, "FailedScheduling"))


def test_a_pod_that_is_released_in_vain_is_evicted_and_its_replacement_lets_another_go_first(cluster, stack):
    """fairweir does not see topology spread constraints."""
    cluster.add_node()
    team(cluster, 1)
    cluster.start_controllers()
    sidecar = stack.start("--start-timeout=1s")
    spread = [{"maxSkew": 1, "topologyKey": "missing", "whenUnsatisfiable": "DoNotSchedule"}]
    urgent = cluster.add_priority_class(10)
    cluster.create(
        cluster.deployment("broken", 2, priorityClassName=urgent, topologySpreadConstraints=spread)
    )
    [first] = wait_until(lambda: woken(cluster))
    cluster.create(cluster.pod("sound", labels={"app": "sound"}))
    wait_until(lambda: running_by_app(cluster), equals={"sound": 1})
    assert [line["cause"] for line in sidecar.logged("evicted")][:1] == ["not_bound"]
    wait_until(lambda: first in dict(events(cluster, "ReleaseTakenBack")))


async def test_a_guarantee_comes_back_although_a_pod_with_no_gate_takes_the_room_that_was_freed(
    cluster, stack, monkeypatch
):
    """The scheduler starts late, so that it finds both pods and takes the ungated one first."""
    for wait in ("gates.held._RETRY_AFTER", "queue.backoffs.FIRST_BACKOFF"):
        monkeypatch.setattr(f"quota.elastic.{wait}", 0.5)
    node, whole = cluster.add_node(resources={GPU: "4"}), {GPU: "4"}
    cluster.create(cluster.quota("owner", min=whole, max=whole))
    cluster.create(cluster.quota("guest", max={GPU: "8"}))
    cluster.create(cluster.pod("borrower", whole, quota="guest", nodeName=node))
    cluster.start_controllers(["job"])
    cluster.start_kubelet()
    job = cluster.create(cluster.job("train", 1, whole, quota="owner"))
    ungated = {"quota": "guest", "schedulingGates": [], "priorityClassName": cluster.add_priority_class(10)}
    async with (
        in_gate_mode(cluster, reclaim=ReclaimMode.ON, reclaim_after=0) as state,
        in_background(controllers(state)),
    ):
        state.cluster.cache.start()
        [released] = await eventually(lambda: woken(cluster))
        cluster.create(cluster.pod("ungated", whole, **ungated))
        await asyncio.to_thread(cluster.start_scheduler)
        await eventually(lambda: running_by_app(cluster), equals={"train": 1})
        await eventually(
            lambda: [(it.victim.pod.name, it.victim.cause.value) for it in state.journal.recent_evictions],
            equals=[("borrower", "borrowed"), (released, "not_bound"), ("ungated", "borrowed")],
        )
    assert not cluster.refresh(job)["status"].get("failed")


def test_with_a_stated_capacity_a_pod_is_released_for_a_node_that_an_autoscaler_has_yet_to_add(
    cluster, stack
):
    cluster.add_node("cpu-only")
    cluster.create(cluster.quota("team", max={GPU: "8"}, namespaces=[cluster.namespace]))
    stack.start(f"--capacity=cpu=100,{GPU}=16")
    for name in "ab":
        cluster.create(cluster.pod(name, {GPU: "8"}))

    def reasons():
        return [each["reason"] for pod in cluster.list(PODS) for each in pod["status"].get("conditions", ())]

    wait_until(reasons, equals=["Unschedulable", "SchedulingGated"])
    cluster.add_node("bought", {GPU: "16"})
    wait_until(lambda: (cluster.bound(), list(refusals(cluster))), equals=(["a"], ["b"]))
