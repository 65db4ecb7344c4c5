"""Quota by GPU model, under a real kube-scheduler."""

import json
from collections import Counter

import pytest

from quota.objects.kinds import ELASTIC_QUOTAS, NODES, PODS, QUOTA_GROUPS
from tests.support.admin import RefusedError
from tests.support.control_plane import flavor_definition
from tests.support.observe import refusals
from tests.support.rbac import watch_rules
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
A100, H100 = f"{GPU}@a100", f"{GPU}@h100"


def add_nodes(cluster, model, count, size):
    for number in range(count):
        cluster.add_node(f"{model}-{number}", {GPU: str(size)}, labels={"model": model})


def add_flavors(cluster, *names):
    return [cluster.create(cluster.flavor(name, order=order)) for order, name in enumerate(names)]


def submit(cluster, group, count, size=1, name=None, **options):
    for number in range(count):
        labels = {"fairweir.io/group": group}
        cluster.create(cluster.pod(f"{name or group}-{number}", {GPU: str(size)}, labels=labels, **options))


def held(cluster):
    """GPUs by group and by the model of their node."""
    found = Counter()
    for pod in cluster.list(PODS, fieldSelector="spec.nodeName!="):
        gpus = int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])
        found[pod["metadata"]["labels"]["fairweir.io/group"], pod["spec"]["nodeName"].split("-")[1]] += gpus
    return dict(found)


def ready(cluster, group):
    conditions = cluster.refresh(group).get("status", {}).get("conditions") or [{}]
    return conditions[0].get("reason"), conditions[0].get("message")


def test_a_pod_that_one_models_max_stops_runs_on_the_other_and_each_lands_where_it_is_charged(cluster, stack):
    """Cases F1 and F2."""
    add_nodes(cluster, "x", 2, 8)
    add_nodes(cluster, "y", 2, 8)
    add_flavors(cluster, "x", "y")
    cluster.create(cluster.group("team", max={f"{GPU}@x": 3, f"{GPU}@y": 3}))
    cluster.create(cluster.group("spark", max={f"{GPU}@x": 1, f"{GPU}@y": 8}))
    sidecar = stack.start()
    submit(cluster, "team", 4)
    wait_until(lambda: held(cluster), equals={("team", "x"): 3, ("team", "y"): 1})

    gang = {"fairweir.io/gang": "app", "fairweir.io/gang-size": "5"}
    submit(cluster, "spark", 1, name="driver", annotations=gang)
    submit(cluster, "spark", 4, 2, name="executor", annotations=gang)
    submit(cluster, "team", 3, name="more")
    expected = {("team", "x"): 3, ("team", "y"): 3, ("spark", "x"): 1, ("spark", "y"): 8}
    wait_until(lambda: held(cluster), equals=expected)
    assert {key: sidecar.figure(key[0], "used", f"{GPU}@{key[1]}") for key in expected} == expected
    why = f"would exceed its max for {GPU}@"
    wait_until(lambda: [why in each for each in refusals(cluster).values()], equals=[True])


def test_a_min_of_a_model_displaces_groups_that_are_within_their_plain_mins(cluster, stack):
    """Case F3."""
    add_nodes(cluster, "a100", 2, 4)
    add_nodes(cluster, "h100", 1, 8)
    add_flavors(cluster, "a100", "h100")
    cluster.create(cluster.group("serving", min={A100: 8}))
    for name in "ab":
        cluster.create(cluster.group(name, min={GPU: 4}, max={GPU: 16}))
        submit(cluster, name, 4)
    cluster.start_kubelet()
    stack.start("--reclaim=on", "--reclaim-after=0s")
    wait_until(lambda: held(cluster), equals={("a", "a100"): 4, ("b", "a100"): 4})
    selector = {**cluster.template()["spec"]["nodeSelector"], "model": "a100"}
    submit(cluster, "serving", 1, 4, nodeSelector=selector)
    wait_until(lambda: held(cluster).get(("serving", "a100")), equals=4)
    assert sum(held(cluster).values()) == 8


def test_interns_never_hold_more_than_two_h100s_and_the_owners_gang_gets_all_four_nodes_back(cluster, stack):
    add_nodes(cluster, "h100", 4, 8)
    add_nodes(cluster, "a100", 6, 4)
    add_flavors(cluster, "h100", "a100")
    cluster.create(cluster.group("llm", min={H100: 32}))
    cluster.create(cluster.group("interns", max={H100: 2}))
    cluster.create(cluster.group("others", max={GPU: 56}))
    cluster.start_kubelet()
    cluster.start_controllers()
    sidecar = stack.start("--reclaim=on", "--reclaim-after=0s")

    def watched():
        found = held(cluster)
        assert found.get(("interns", "h100"), 0) <= 2
        return found

    def run_job(group, count, size, **options):
        labels = {"fairweir.io/group": group}
        cluster.create(cluster.job(group, count, {GPU: str(size)}, labels=labels, **options))

    run_job("interns", 6, 1)
    wait_until(watched, equals={("interns", "h100"): 2, ("interns", "a100"): 4})
    run_job("others", 50, 1)
    full = {("interns", "h100"): 2, ("interns", "a100"): 4, ("others", "h100"): 30, ("others", "a100"): 20}
    wait_until(watched, equals=full)

    run_job("llm", 4, 8, annotations={"fairweir.io/gang-size": "all"})
    wait_until(
        lambda: {key: n for key, n in watched().items() if key[1] == "h100"}, equals={("llm", "h100"): 32}
    )
    assert len({pod["spec"]["nodeName"] for pod in cluster.list(PODS, labelSelector="job-name=llm")}) == 4
    assert sidecar.figure("llm", "used", H100) == 32
    assert "forbidden" not in sidecar.log.read_text().lower()


def test_a_quota_opens_nothing_without_its_flavor_or_the_crd_or_the_right_to_read_it(
    cluster, stack, tmp_path
):
    cluster.control_plane.require_owned()
    add_nodes(cluster, "h100", 1, 8)
    definition = flavor_definition()
    stack.callback(cluster.control_plane.install, definition)
    cluster.delete(definition)
    wait_until(lambda: cluster.refresh(definition) is None)
    interns = cluster.create(cluster.group("interns", max={H100: 2}))
    sidecar = stack.start()
    submit(cluster, "interns", 3)
    wait_until(
        lambda: ["there is no flavor 'h100'" in each for each in refusals(cluster).values()],
        equals=[True] * 3,
    )
    reason, message = wait_until(lambda: (found := ready(cluster, interns))[0] and found)
    assert (reason, message.endswith("the Flavor CRD is not installed"), held(cluster)) == (
        "Invalid",
        True,
        {},
    )

    cluster.control_plane.install(definition)
    for spec in ({"capacity": {H100: 1}}, {"capacity": {GPU: -1}}, {"nodeLabels": {"a b": "c"}}):
        with pytest.raises(RefusedError, match=f"spec.{next(iter(spec))}"):
            cluster.create(cluster.flavor("h100", **spec), dryRun="All")
    [flavor] = add_flavors(cluster, "h100")
    assert cluster.kubectl("get", "flavors", "--no-headers").split()[:3] == ["h100", "0", '{"model":"h100"}']
    wait_until(
        lambda: (held(cluster), ready(cluster, interns)[0]), equals=({("interns", "h100"): 2}, "InForce")
    )

    (file := tmp_path / "h100.json").write_text(
        json.dumps(cluster.flavor("h100", nodeLabels={"model": "typo"}))
    )
    rejected = sidecar.run("what-if", "-f", file)
    assert rejected.returncode and "no node has these" in rejected.stdout + rejected.stderr
    cluster.add_node("other", {GPU: "0"}, labels={"model": "other"})
    file.write_text(json.dumps(cluster.flavor("h100", nodeLabels={"model": "other"})))
    wait_until(lambda: "no node has these" not in sidecar.run("what-if", "-f", file, "-o", "json").stdout)
    forecast = sidecar.run("what-if", "-f", file, "-o", "json")
    assert json.loads(forecast.stdout)["started"]["total"] == 1, forecast.stderr

    account = cluster.add_account("before", watch_rules([ELASTIC_QUOTAS, QUOTA_GROUPS, NODES, PODS]))
    blind = stack.sidecar(f"--kubeconfig={account}", "--shadow")
    assert "there is no flavor 'h100'" in blind.summary("interns").problem

    cluster.delete(flavor)
    wait_until(lambda: ready(cluster, interns)[0], equals="FlavorDeleted")
    assert sidecar.figure("interns", "used", H100) == 2
    sidecar.kill()
    sidecar.start()
    assert "there is no flavor 'h100'" in sidecar.wait_ready().summary("interns").problem
    assert held(cluster) == {("interns", "h100"): 2}
