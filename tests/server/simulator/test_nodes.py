"""Small traces on nodes, whose outcomes can be worked out by hand."""

import pytest

from quota import ResourceList
from server.files.errors import InputError
from server.simulator.figures import compare
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.simulated import GPU, group, job, node, scenario

FIXED, ELASTIC, RECLAIM = Policy
TWO_NODES = [node("m"), node("n")]
ALL = group("a", 16, 16)
GPU_TAINT = f"{GPU}=present:NoSchedule"


def on_nodes(objects, jobs):
    return scenario(objects, None, jobs, on_nodes=True)


def stays(case, policy=ELASTIC):
    """For each job, the node, start and end of each of its runs, in seconds."""
    found = {}
    for run in replay(case, policy, 30).runs:
        found.setdefault(run.job.name, []).append((run.node, run.start / 1000, run.end / 1000))
    return found


def figures(case, policy=ELASTIC):
    return compare(case, [replay(case, policy, 30)], 30).policies[0]


def idle(case, policy=ELASTIC):
    return figures(case, policy).fragmentation_resource_seconds


def reasons(case):
    return {each.name: each.reason for each in figures(case).never_ran_jobs}


def one_gpu_on_each_node(*others):
    """`filler` ends at 10 s, and leaves `first` on m and `second` on n."""
    return [job("first", "a", 0, 1000), job("filler", "a", 0, 10, 7), job("second", "a", 1, 500), *others]


STRANDED = one_gpu_on_each_node(job("large", "b", 20, 100, 8))


@pytest.mark.parametrize("policy", Policy)
def test_small_jobs_within_their_min_strand_a_large_one_that_the_pool_would_start(policy):
    groups = [group("a", 9, 16), group("b", 8, 16), node("spare", 1)]
    case = on_nodes([*TWO_NODES, *groups], STRANDED)
    assert stays(case, policy) == {
        "first": [("m", 0, 1000)],
        "filler": [("m", 0, 10)],
        "second": [("n", 1, 501)],
        "large": [("n", 501, 601)],
    }
    assert idle(case, policy) == {GPU: 8 * 481}
    assert stays(scenario([*TWO_NODES, *groups], None, STRANDED), policy)["large"] == [("pool", 20, 120)]


def test_reclaim_moves_one_small_borrower_to_the_other_node():
    case = on_nodes([*TWO_NODES, group("a", 1, 16), group("b", 8, 16)], STRANDED)
    assert (stays(case)["large"], idle(case)) == ([("n", 501, 601)], {GPU: 8 * 481})
    assert stays(case, RECLAIM) == {
        "first": [("m", 0, 1000)],
        "filler": [("m", 0, 10)],
        "second": [("n", 1, 50), ("m", 50, 550)],
        "large": [("n", 50, 150)],
    }
    result = figures(case, RECLAIM)
    assert (result.evictions, result.lost_resource_seconds) == (1, {GPU: 49})
    assert result.fragmentation_resource_seconds == {GPU: 8 * 30}


def test_a_job_takes_the_first_node_in_the_files_that_has_room():
    jobs = [job(name, "a", 0, 9, gpus) for name, gpus in (("five", 5), ("four", 4), ("three", 3))]
    found = stays(on_nodes([ALL, node("z"), node("y")], jobs))
    assert {name: runs[0][0] for name, runs in found.items()} == {"five": "z", "four": "y", "three": "z"}


def test_no_more_is_lost_than_stands_idle():
    jobs = [*[job("five", "a", 0, 100, 5)] * 2, *[job("four", "a", 0, 10, 4)] * 2]
    assert idle(on_nodes([ALL, *TWO_NODES], jobs)) == {GPU: 6 * 100}


@pytest.mark.parametrize("policy", Policy)
def test_a_wait_that_the_sum_of_the_free_room_would_not_end_is_no_fragmentation(policy):
    jobs = [*[job("five", "a", 0, 100, 5)] * 2, job("seven", "b", 1, 10, 7)]
    case = on_nodes([group("a", 10, 16), group("b", 7, 16), *TWO_NODES], jobs)
    assert (stays(case, policy)["seven"][0][1] > 1, idle(case, policy)) == (True, {GPU: 0})


@pytest.mark.parametrize("policy", Policy)
def test_a_wait_for_quota_is_no_fragmentation(policy):
    jobs = [*[job("five", "a", 0, 100, 5)] * 2, job("four", "a", 0, 10, 4)]
    case = on_nodes([group("a", 12, 12), *TWO_NODES], jobs)
    assert (stays(case, policy)["four"], idle(case, policy)) == ([("m", 100, 110)], {GPU: 0})


@pytest.mark.parametrize(("most", "seconds"), [(16, 99), (13, 0)])
def test_a_job_that_could_have_backfilled_within_its_max_is_stranded(most, seconds):
    """b's job takes a share but does not fit the free room, which leaves a above its runtime."""
    jobs = [*[job("five", "a", 0, 100, 5)] * 2, job("four", "a", 1, 10, 4), job("seven", "b", 1, 10, 7)]
    case = on_nodes([group("a", 10, most), group("b", 6, 16), *TWO_NODES], jobs)
    assert (idle(case, ELASTIC), idle(case, RECLAIM)) == ({GPU: 0}, {GPU: 4 * seconds})


def test_gpus_are_stranded_on_a_node_that_has_no_cpu_left():
    nodes = [node("gpu", {GPU: 8, "cpu": 4}), node("plain", {"cpu": 16})]
    jobs = [job("hog", "a", 0, 100, {GPU: 1, "cpu": 4}), job("next", "a", 0, 10, {GPU: 2, "cpu": "500m"})]
    assert idle(on_nodes([group("a", 8, 8), *nodes], jobs)) == {"cpu": 50, GPU: 200}


def test_a_node_runs_no_more_jobs_than_its_pods():
    case = on_nodes([ALL, node("m", {GPU: 8, "pods": 1})], [job("one", "a", 0, 10)] * 2)
    assert (stays(case), idle(case)) == ({"one": [("m", 0, 10), ("m", 10, 20)]}, {GPU: 0})


def test_a_job_asks_only_for_what_the_trace_names():
    case = on_nodes([ALL, node("m", {GPU: 8, "cpu": "1m", "memory": 1})], [job("one", "a", 0, 10)] * 8)
    assert (stays(case), case.capacity) == ({"one": [("m", 0, 10)] * 8}, ResourceList({GPU: 8}))


def test_only_jobs_that_ask_for_a_resource_tolerate_its_taint():
    nodes = [node("gpu", {GPU: 8, "cpu": 8}, [GPU_TAINT]), node("plain", {"cpu": 2})]
    jobs = [*[job("web", "a", 0, 10, {"cpu": 2, GPU: 0})] * 2, job("train", "a", 0, 10, {GPU: 1, "cpu": 1})]
    case = on_nodes([ALL, *nodes], jobs)
    assert stays(case) == {"web": [("plain", 0, 10), ("plain", 10, 20)], "train": [("gpu", 0, 10)]}
    assert (idle(case), case.notes) == ({"cpu": 0, GPU: 0}, [])


def test_nodes_that_take_no_jobs_are_noted_and_are_no_capacity():
    nodes = [
        node("cordoned", cordoned=True),
        node("down", ready=False),
        node("dedicated", taints=[GPU_TAINT, "team=x:NoSchedule"]),
        node("evicting", taints=[f"{GPU}:NoExecute"]),
        node("reluctant", taints=["spot:PreferNoSchedule"]),
        node("small", 2),
    ]
    case = on_nodes([ALL, *nodes], [job("large", "a", 0, 10, 8)] * 2)
    assert stays(case) == {"large": [("reluctant", 0, 10), ("reluctant", 10, 20)]}
    assert case.capacity == ResourceList({GPU: 10})
    assert case.notes == [
        "No job can use 4 of the 6 nodes (1 cordoned, 1 NotReady, 2 tainted), "
        "and the capacity leaves out what is on them.",
        "Nodes that are too small for any job, but still count in the capacity: 1.",
    ]


def test_a_job_that_no_node_accepts_is_turned_away_and_takes_no_share():
    jobs = [job("nine", "a", 0, 10, 9), *[job("eight", "b", 0, 10, 8)] * 2]
    case = on_nodes([group("a", 8, 16), group("b", 8, 16), *TWO_NODES], jobs)
    assert reasons(case) == {"nine": "no node accepts it: it is too large for 2 nodes"}
    assert stays(case) == {"eight": [("m", 0, 10), ("n", 0, 10)]}


def test_the_reason_names_what_rules_out_each_node():
    nodes = [node("m", 4), node("c", cordoned=True), node("d", ready=False), node("t", 8, ["x:NoSchedule"])]
    assert reasons(on_nodes([ALL, *nodes], [job("eight", "a", 0, 10, 8)])) == {
        "eight": "no node accepts it: it is too large for m; being NotReady rules out d; "
        "a cordon rules out c; it does not tolerate a taint on t"
    }


def test_a_resource_that_only_a_cordoned_node_has_is_still_limited():
    nodes = [node("gpu", {GPU: 8, "cpu": 8}, cordoned=True), node("plain", {"cpu": 8})]
    jobs = [job("train", "a", 0, 10, {GPU: 1, "cpu": 1}), job("web", "a", 0, 10, {"cpu": 1})]
    case = on_nodes([group("a", {}, {"cpu": 8}), *nodes], jobs)
    assert (list(reasons(case)), stays(case)) == (["train"], {"web": [("plain", 0, 10)]})


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([], "the manifests have no Node"),
        (
            [node("m", cordoned=True), node("n", taints=["x:NoSchedule"])],
            r"no job can use any Node in the manifests \(1 cordoned, 1 tainted\)",
        ),
        ([node("m", {"cpu": 8})], "group a counts it, but the capacity has none; add a Node that has it"),
    ],
)
def test_files_without_a_usable_node_are_an_error(nodes, problem):
    with pytest.raises(InputError, match=problem):
        on_nodes([ALL, *nodes], [job("one", "a", 0, 10)])


def test_nodes_that_offer_nothing_are_an_error():
    with pytest.raises(
        InputError, match=r"nothing would be limited, so check the nodes' status\.allocatable"
    ):
        on_nodes([ALL, node("m", {})], [job("one", "a", 0, 10, {"cpu": 1})])
