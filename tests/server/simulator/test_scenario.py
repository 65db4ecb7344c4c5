"""Quotas, capacity and trace are checked against each other."""

import pytest

from quota import ResourceList
from server.files.errors import InputError
from tests.support.simulated import GPU, group, job, scenario

VISION = [group("vision", 2, 4)]


def test_an_unknown_group_is_an_error_that_names_the_line_and_the_others():
    jobs = [job("x", name, 0, 1) for name in ("vision", "Vision", "speech")]
    with pytest.raises(
        InputError, match=r"trace.csv:3: .*no group 'Vision'.*nor 'speech'.*did you mean vision\?"
    ):
        scenario(VISION, 4, jobs)


@pytest.mark.parametrize("capacity", [None, {"cpu": 4}])
def test_a_counted_resource_must_be_in_the_capacity(capacity):
    with pytest.raises(InputError, match=f"trace.csv:2: .*group vision counts it.*add {GPU}=AMOUNT"):
        scenario(VISION, capacity, [job("x", "vision", 0, 1)])


def test_a_resource_that_nothing_limits_is_noted():
    case = scenario(VISION, {GPU: 4, "cpu": 8}, [job("x", "vision", 0, 1, {GPU: 1, "memory": "1Gi"})])
    assert case.notes == ["Not limited, being in neither the capacity nor any quota: memory."]
    assert case.capacity == ResourceList({GPU: 4})


def test_a_trace_that_nothing_limits_is_an_error():
    with pytest.raises(InputError, match=f"the jobs ask for gpu, and the capacity has {GPU}"):
        scenario(VISION, 4, [job("x", "vision", 0, 1, {"gpu": 1})])


def test_a_separate_tree_is_an_error():
    with pytest.raises(InputError, match="separate tree 'other', and the simulator has one pool"):
        scenario([group("vision", 2, 4, tree_id="other")], 4, [job("x", "vision", 0, 1)])


def test_nodes_add_up_to_the_pool_and_pods_are_left_out():
    status = {"allocatable": {GPU: "3", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]}
    nodes = [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status} for name in "mn"
    ]
    spec = {"containers": [{"name": "c", "image": "i"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    case = scenario([*VISION, *nodes, pod], None, [job("x", "vision", 0, 1)])
    assert case.capacity == ResourceList({GPU: 6})
    assert case.notes == ["The pods in the manifests are left out: the trace is the whole workload."]


def test_amounts_that_are_rounded_up_are_counted():
    asked = [{GPU: 0.25, "cpu": 0.25}, {GPU: 0.25}, {GPU: 1.5, "cpu": "0.0001"}, {GPU: 2}]
    case = scenario(VISION, {GPU: 3.5, "cpu": 8}, [job("x", "vision", 0, 1, each) for each in asked])
    assert case.notes == [
        "Jobs whose cpu is rounded up, as a scheduler counts it (100u to 1m): 1.",
        f"Jobs whose {GPU} is rounded up, as a scheduler counts it (250m to 1): 3.",
        f"The capacity of {GPU} is rounded up: 3500m to 4.",
    ]


@pytest.mark.parametrize("slip", ["nvidia.com/gup", "nvida.com/gpu", "gpus", "gpu"])
def test_a_misspelt_resource_is_noted_with_the_one_that_was_meant(slip):
    case = scenario(VISION, {GPU: 4, "cpu": 8}, [job("x", "vision", 0, 1, {"cpu": 1, slip: 1})])
    assert case.notes[0].endswith(f"any quota: {slip} (did you mean {GPU}?).")


def test_a_resource_quota_is_left_out_with_a_note():
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    case = scenario([*VISION, quota], 4, [job("x", "vision", 0, 1)])
    assert case.notes == ["Only elastic quotas limit the jobs. Left out of the manifests: ResourceQuota."]


@pytest.mark.parametrize("resource", ["cpu", "amd.com/gpu"])
def test_a_real_resource_is_not_taken_for_a_slip(resource):
    case = scenario(VISION, 4, [job("x", "vision", 0, 1, {GPU: 1, resource: 1})])
    assert case.notes == [f"Not limited, being in neither the capacity nor any quota: {resource}."]
