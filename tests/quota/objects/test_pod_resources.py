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


def test_a_bad_quantity_names_its_field():
    with pytest.raises(ObjectError, match=r"^spec.containers\[0\].resources.requests: memory: '4GB'"):
        pod(container(memory="4GB"))
