"""A trace's row with a `gang_size` is one job of that many pods."""

import json
from collections import Counter

import pytest

from server.files.errors import InputError
from server.files.trace import read_trace
from server.simulator.figures import compare
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.sidecar import fairweir
from tests.support.simulated import GPU, group, job, manifest, node, scenario, seeded

NODES = [node(f"n{n}") for n in range(4)]
on_nodes_or_not = pytest.mark.parametrize("on_nodes", [False, True], ids=["pool", "nodes"])


def played(groups, jobs, on_nodes, policy=Policy.ELASTIC):
    case = scenario([*groups, *NODES], None, jobs, on_nodes)
    outcome = replay(case, policy, 30)
    runs = [(run.job.name, run.start // 1000, run.end // 1000) for run in outcome.runs]
    return runs, compare(case, [outcome], 30).policies[0]


@on_nodes_or_not
def test_a_gang_starts_and_ends_whole_and_counts_as_one_job_with_all_its_gpus(on_nodes):
    jobs = [job("first", "a", 0, 100, 8, gang_size=3), job("second", "a", 0, 100, 8, gang_size=2)]
    runs, figures = played([group("a", 32, 32)], jobs, on_nodes)
    assert runs == [("first", 0, 100), ("second", 100, 200)]
    assert (figures.jobs, figures.utilisation[GPU]) == (2, 0.75)


@on_nodes_or_not
def test_an_evicted_gang_goes_whole_and_is_submitted_again_whole(on_nodes):
    jobs = [job("borrows", "a", 0, 1000, 8, gang_size=4), job("owns", "b", 10, 100, 8)]
    runs, figures = played([group("a", 0, 32), group("b", 32, 32)], jobs, on_nodes, Policy.RECLAIM)
    assert runs == [("borrows", 0, 40), ("owns", 40, 140), ("borrows", 140, 1140)]
    assert (figures.evictions, figures.lost_resource_seconds[GPU]) == (1, 32 * 40)


@pytest.mark.parametrize("sizes", [(4, 1), (1, 4)])
def test_of_a_gang_and_a_lone_job_that_come_together_the_earlier_row_is_the_older(sizes):
    jobs = [job(f"row-{n}", "a", 0, 10, 8, gang_size=size) for n, size in enumerate(sizes)]
    assert played([group("a", 32, 32)], jobs, False)[0] == [("row-0", 0, 10), ("row-1", 10, 20)]


@pytest.mark.parametrize(
    ("most", "gpus", "size", "on_nodes", "reason"),
    [
        (16, 8, 3, False, "quota group a can never fit gang big: it would exceed its max"),
        (99, 8, 5, False, "it is larger than the pool"),
        (99, 5, 5, True, "even if they were empty, the nodes could not hold all of its pods"),
        (99, 9, 2, True, "no node accepts it"),
    ],
)
def test_a_gang_that_can_never_run_is_turned_away_with_the_reason(most, gpus, size, on_nodes, reason):
    _, figures = played([group("a", 0, most)], [job("big", "a", 0, 10, gpus, gang_size=size)], on_nodes)
    assert [each.reason[: len(reason)] for each in figures.never_ran_jobs] == [reason]


def test_a_gang_is_stranded_while_the_gpus_are_free_but_not_the_places():
    jobs = [job("small", "a", 0, 100, 5, gang_size=4), job("large", "a", 0, 10, 4, gang_size=2)]
    _, figures = played([group("a", 32, 32)], jobs, True)
    assert figures.fragmentation_resource_seconds[GPU] == 8 * 100


@pytest.mark.parametrize("seed", range(8))
def test_with_reclaim_no_node_is_overfilled_and_each_job_finishes_once_or_never_runs(seed):
    case = seeded(seed, on_nodes=True, gangs=True)
    outcome = replay(case, Policy.RECLAIM, 30)
    done = [run.job for run in outcome.runs if not run.evicted] + [each.job for each in outcome.never_ran]
    assert sorted(each.line for each in done) == sorted(each.line for each in case.jobs)
    sizes = {each.name: each.allocatable.amounts for each in case.nodes.all}
    runs = [run for run in outcome.runs if run.job.requests]
    for now in {run.start for run in runs}:
        used = Counter()
        for run in (run for run in runs if run.start <= now < run.end):
            assert 1 + len(run.other_nodes) == run.job.gang_size
            for name in (run.node, *run.other_nodes):
                used.update({(name, resource): n for resource, n in run.job.requests.amounts.items()})
        assert all(amount <= sizes[name][resource] for (name, resource), amount in used.items())


def trace(folder, *sizes, heading="gang_size"):
    rows = [f"name,quota,submit,duration,{heading},{GPU}", *(f"j,a,0,10,{size},2" for size in sizes)]
    (file := folder / "trace.csv").write_text("\n".join(rows))
    return str(file)


def test_an_empty_size_is_a_lone_pod(tmp_path):
    jobs = read_trace(trace(tmp_path, "", "1", "4.0", "8192", heading="Gang_Size"))
    assert [(each.gang_size, each.total(GPU)) for each in jobs] == [(1, 2), (1, 2), (4, 8), (8192, 16384)]


@pytest.mark.parametrize("size", ["0", "-2", "1.5", "four", "8193", "1e999"])
def test_a_bad_size_is_an_error_with_its_line(tmp_path, size):
    with pytest.raises(InputError, match=rf"trace.csv:3: gang_size: '{size}': write a whole number"):
        read_trace(trace(tmp_path, "2", size))


def test_the_command_replays_a_large_gang(tmp_path):
    (quotas := tmp_path / "quotas.json").write_text(manifest([group("a", 0, 1024)]))
    result = fairweir(
        "simulate", "-f", quotas, "--trace", trace(tmp_path, 512), f"--capacity={GPU}=1024", "-o", "json"
    )
    assert [
        (each["finished"], each["utilisation"][GPU]) for each in json.loads(result.stdout)["policies"]
    ] == [
        (0, 0),
        (1, 1),
        (1, 1),
    ]
