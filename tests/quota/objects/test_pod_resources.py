import json

import pytest

from quota import ResourceList as R
from quota.objects import ObjectError, decode_object, pod_limits, pod_requests


def container(name="app", sidecar=False, limits=None, **requests):
    policy = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "resources": {"requests": requests, "limits": limits}, **policy}


def pod(*containers, status=None, **spec):
    body = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers, **spec}}
    return decode_object(json.dumps({**body, "status": status or {}}))


def test_an_init_container_counts_with_the_sidecars_started_before_it():
    init = [container("early", True, cpu=1), container("setup", cpu=5), container("late", True, cpu=2)]
    assert pod_requests(pod(container(cpu=1), initContainers=init)) == R(cpu=6)
    assert pod_requests(pod(container(cpu=4), initContainers=init)) == R(cpu=7)


def test_a_limit_stands_for_a_missing_request():
    assert pod_requests(pod(container(cpu=1, limits={"cpu": 2, "a.io/gpu": 1}))) == R({"a.io/gpu": 1}, cpu=1)


def test_pod_level_resources_replace_the_containers_and_overhead_is_added():
    made = pod(
        container(cpu=1, memory="1Gi", limits={"a.io/gpu": 1}),
        resources={"requests": {"cpu": 3}, "limits": {"cpu": 4}},
        overhead={"cpu": "100m", "memory": "1Gi"},
    )
    assert pod_requests(made) == R({"a.io/gpu": 1}, cpu="3100m", memory="2Gi")
    assert pod_limits(made) == R({"a.io/gpu": 1}, cpu="4100m")


def test_a_pod_level_limit_is_the_request_only_where_no_container_asks():
    made = pod(container(cpu=1), resources={"limits": {"cpu": 4, "memory": "1Gi"}})
    assert pod_requests(made) == R(cpu=1, memory="1Gi")


@pytest.mark.parametrize(
    ("spec", "reason", "counted"), [(1, "Deferred", 3), (8, "Deferred", 8), (8, "Infeasible", 3)]
)
def test_a_resize_counts_the_most_that_the_pod_may_have(spec, reason, counted):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [
            {"name": "app", "resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": 3}}
        ],
    }
    assert pod_requests(pod(container(cpu=spec), status=status)) == R(cpu=counted)


@pytest.mark.parametrize(
    ("spec", "reason", "counted"), [(1, "", 9), (8, "", 9), (20, "Deferred", 21), (20, "Infeasible", 9)]
)
def test_a_pod_level_resize_counts_the_most_that_the_pod_may_have_and_its_overhead_once(
    spec, reason, counted
):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else [],
        "resources": {"requests": {"cpu": 9}},
        "allocatedResources": {"cpu": 2},
    }
    made = pod(container(), resources={"requests": {"cpu": spec}}, overhead={"cpu": 1}, status=status)
    assert pod_requests(made) == R(cpu=counted)


def test_very_many_containers_with_resources_of_their_own_are_counted():
    """At this size, a cost that grew with the square would run into the test's timeout."""
    names = [f"a.io/{number}" for number in range(45_000)]
    made = [container(name, number % 3 == 0, **{name: 1}) for number, name in enumerate(names)]
    statuses = [{"name": name, "resources": {"requests": {name: 2}}} for name in names]
    requests = pod_requests(
        pod(*made[30_000:], initContainers=made[:30_000], status={"containerStatuses": statuses})
    )
    assert requests.amounts == dict.fromkeys(names, 2)


def test_a_bad_quantity_names_its_field():
    with pytest.raises(ObjectError, match=r"^spec.containers\[0\].resources.requests: memory: '4GB'"):
        pod(container(memory="4GB"))
