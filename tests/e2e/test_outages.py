"""The sidecar is down, or is killed in the middle of its work."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from quota.objects.kinds import PODS
from tests.support.observe import refusals
from tests.support.waiting import wait_until


def twenty_pods_while_down(cluster, stack, ignorable):
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "10"}, namespaces=[cluster.namespace]))
    sidecar = stack.start(ignorable=ignorable)
    sidecar.kill()
    for number in range(20):
        cluster.create(cluster.pod(f"pod-{number}"))
    return sidecar


def test_fail_closed_binds_nothing_until_the_sidecar_is_back(cluster, stack):
    """Case C6."""
    sidecar = twenty_pods_while_down(cluster, stack, ignorable=False)
    reason = "SchedulingGated" if cluster.gates else "SchedulerError"
    wait_until(lambda: sum(reason in str(pod["status"]) for pod in cluster.list(PODS)), equals=20)
    assert cluster.bound() == []
    sidecar.start()
    wait_until(lambda: (len(cluster.bound()), str(refusals(cluster)).count("its max")), equals=(10, 10))


@pytest.mark.only("extender", reason="in gate mode that is the webhook's failurePolicy")
def test_fail_open_binds_everything_and_the_excess_shows(cluster, stack):
    """Case C6."""
    sidecar = twenty_pods_while_down(cluster, stack, ignorable=True)
    wait_until(lambda: len(cluster.bound()), equals=20)
    sidecar.start()
    assert "10 over max" in sidecar.wait_ready().run("status").stdout


def test_with_the_bind_verb_or_gates_no_kill_lets_a_group_pass_its_max(cluster, stack):
    groups, limit, each = ("a", "b", "c", "d"), 15, 25
    cluster.add_node()
    for group in groups:
        cluster.create(cluster.quota(group, max={"cpu": str(limit)}))
    sidecar = stack.start("--hold-time=3s", bind=True)

    def bound(group):
        return len(cluster.bound(labelSelector=f"group={group}"))

    with ThreadPoolExecutor(4) as pool:
        for group in groups:
            pods = [cluster.pod(f"{group}-{n}", quota=group, labels={"group": group}) for n in range(each)]
            burst = pool.map(cluster.create, pods)
            wait_until(lambda group=group: bound(group))
            sidecar.kill()
            sidecar.start()
            list(burst)
            sidecar.wait_ready()

    # No pod is ever deleted, so the end state is the highest that any group reached.
    wait_until(
        lambda: (len(cluster.bound()), str(refusals(cluster)).count("its max")), equals=(60, 40), timeout=120
    )
    assert [bound(group) for group in groups] == [limit] * 4
    sidecar.kill()
    sidecar.start()
    sidecar.wait_ready()
    for group in groups:
        summary = sidecar.summary(group, include_pods=True)
        assert (summary.used, summary.request, summary.runtime) == (
            {"cpu": "15"},
            {"cpu": "25"},
            {"cpu": "15"},
        )
        assigned = sorted(key.split("/")[1] for key, info in summary.pod_cache.items() if info.is_assigned)
        assert assigned == cluster.bound(labelSelector=f"group={group}")
