"""A trace is replayed on a pool for each flavor, or on nodes that have flavors."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from server.files.errors import InputError
from server.files.trace import read_trace
from server.simulator.figures import compare
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.sidecar import fairweir
from tests.support.simulated import GPU, job, node, scenario

A100, H100 = f"{GPU}@a100", f"{GPU}@h100"
on_nodes_or_not = pytest.mark.parametrize("on_nodes", [False, True], ids=["pools", "nodes"])


def own(kind, name, **spec):
    return {"apiVersion": "fairweir.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def nodes(model, count, size):
    made = [node(f"{model}-{number}", {GPU: size, "cpu": 8 * size}) for number in range(count)]
    return [each | {"metadata": {**each["metadata"], "labels": {"model": model}}} for each in made]


def on(flavor, *arguments, **more):
    return job(*arguments, **more)._replace(flavor=flavor)


FLAVORS = [own("Flavor", name, nodeLabels={"model": name}) for name in ("a100", "h100")]
GROUPS = [
    own("QuotaGroup", "llm", min={H100: 8}),
    own("QuotaGroup", "interns", max={H100: 2}),
    own("QuotaGroup", "other", min={GPU: 2}, max={GPU: 12}),
]
NODES = [*nodes("a100", 2, 2), *nodes("h100", 2, 4)]


def played(jobs, on_nodes=False, policy=Policy.ELASTIC, objects=(*FLAVORS, *GROUPS, *NODES), capacity=None):
    case = scenario(list(objects), capacity, jobs, on_nodes)
    outcome = replay(case, policy, 30)
    return outcome.runs, compare(case, [outcome], 30)


@on_nodes_or_not
def test_jobs_keep_to_their_groups_flavors_and_the_figures_tell_them_apart(on_nodes):
    runs, result = played([job(f"j{n}", "interns", 0, 100) for n in range(8)], on_nodes)
    assert Counter(run.flavor for run in runs if run.start == 0) == {"a100": 4, "h100": 2}
    assert result.capacity == {GPU: "12", A100: "4", H100: "8"}
    assert result.policies[0].utilisation == {GPU: 0.5, A100: 1, H100: 0.25}


@on_nodes_or_not
def test_a_gang_gets_its_flavor_back(on_nodes):
    jobs = [
        *(job(f"j{n}", "other", 0, 1000) for n in range(12)),
        job("train", "llm", 10, 100, 4, gang_size=2),
    ]
    runs, result = played(jobs, on_nodes, Policy.RECLAIM)
    assert [(run.start, run.flavor) for run in runs if run.job.name == "train"] == [(40_000, "h100")]
    assert result.policies[0].lost_resource_seconds == {GPU: 320, A100: 0, H100: 320}


@on_nodes_or_not
def test_under_fixed_quotas_a_plain_min_keeps_off_anothers_flavor(on_nodes):
    flavors = [own("Flavor", "a100", nodeLabels={"model": "a100"}, order=1), FLAVORS[1]]
    jobs = [job(f"{name}{n}", name, at, 100) for name, at in (("other", 0), ("llm", 1)) for n in range(9)]
    runs, _ = played(jobs, on_nodes, Policy.FIXED, [*flavors, *GROUPS, *NODES])
    at_once = Counter((run.job.quota, run.flavor) for run in runs if run.start == run.queued)
    assert at_once == {("llm", "h100"): 8, ("other", "a100"): 2}


@pytest.mark.parametrize(
    ("on_nodes", "reason"),
    [
        (False, "it is larger than the pool of flavor a100"),
        (True, "no node of flavor a100 accepts it: it is too large for 2 nodes"),
    ],
)
def test_a_job_runs_only_on_the_flavor_that_it_names(on_nodes, reason):
    runs, result = played(
        [on("h100", "small", "other", 0, 10), on("a100", "large", "other", 0, 10, 5)], on_nodes
    )
    assert [run.flavor for run in runs] == ["h100"]
    assert [each.reason for each in result.policies[0].never_ran_jobs] == [reason]


def test_room_on_another_flavor_is_not_idle_by_fragmentation():
    first = [on("h100", f"j{n}", "llm", 0, 100, 3) for n in range(2)]
    for size, lost in ((2, 200), (4, 0)):
        _, result = played([*first, on("h100", "late", "llm", 0, 10, size)], on_nodes=True)
        assert result.policies[0].fragmentation_resource_seconds == {GPU: lost}


def test_a_resource_that_the_capacity_does_not_divide_is_spread_and_the_rest_has_no_flavor():
    jobs = [job(f"j{n}", "interns", 0, 100, {GPU: 1, "cpu": 2}) for n in range(10)]
    runs, result = played(jobs, objects=[*FLAVORS, *GROUPS], capacity={GPU: 16, A100: 4, H100: 8, "cpu": 16})
    assert Counter(run.flavor for run in runs if run.start == 0) == {"a100": 2, "h100": 2, "": 2}
    assert any(
        note.startswith("Spread over the flavors in proportion to their size: cpu.") for note in result.notes
    )


@pytest.mark.parametrize("policy", Policy)
def test_cpu_is_counted_by_flavor_where_the_capacity_divides_it(policy):
    objects = [*FLAVORS, own("QuotaGroup", "web", min={"cpu": 8}, max={"cpu": 8})]
    jobs = [job("a", "web", 0, 10, {"cpu": 3})]
    _, result = played(jobs, policy=policy, objects=objects, capacity={"cpu@a100": 2, "cpu@h100": 6})
    assert result.policies[0].utilisation == {"cpu": 0.375, "cpu@a100": 0, "cpu@h100": 0.5}


def test_a_pool_has_no_limit_on_the_number_of_pods():
    [small] = nodes("h100", 1, 8)
    small["status"]["allocatable"]["pods"] = 1
    runs, _ = played([job(name, "llm", 0, 10) for name in "ab"], objects=[*FLAVORS, *GROUPS, small])
    assert [run.start for run in runs] == [0, 0]


def test_a_flavor_that_is_unknown_or_has_no_capacity_is_an_error():
    with pytest.raises(
        InputError, match=r"trace.csv:2: flavor: there is no flavor 'H100'; did you mean h100\?"
    ):
        played([on("H100", "a", "llm", 0, 1)])
    with pytest.raises(InputError, match="no flavor has any capacity; add RESOURCE@FLAVOR=AMOUNT"):
        played([job("a", "llm", 0, 1)], capacity=12)


def test_the_column_is_skipped_where_the_manifests_have_no_flavor(tmp_path):
    (trace := tmp_path / "t.csv").write_text(
        f"name,quota,submit,duration, Flavor ,{GPU}\na,other,0,1, m1.large ,1\nb,other,0,1,,1\n"
    )
    jobs = read_trace(str(trace))
    assert [each.flavor for each in jobs] == ["m1.large", ""]
    runs, result = played(jobs, objects=GROUPS[2:], capacity=2)
    assert (len(runs), result.notes) == (
        2,
        ["The trace's column flavor is skipped, as the manifests have no Flavor."],
    )


@on_nodes_or_not
@pytest.mark.parametrize("policy", Policy)
def test_a_busy_trace_ends_and_never_passes_a_flavors_max_or_capacity(policy, on_nodes):
    chance = random.Random(1)
    jobs = [
        on(
            chance.choice(["", "", "a100", "h100"]),
            f"j{n}",
            chance.choice(["llm", "interns", "other"]),
            5 * chance.randrange(60),
            5 * chance.randrange(1, 30),
            {GPU: chance.choice([0, 1, 1, 2]), "cpu": chance.randint(1, 9)},
            gang_size=chance.choice([1, 1, 2]),
        )
        for n in range(60)
    ]
    runs, result = played(jobs, on_nodes, policy)
    [figures] = result.policies
    assert figures.jobs == 60
    stuck = {each.name for each in figures.never_ran_jobs if "can never fit" not in each.reason}
    assert stuck <= {each.name for each in jobs if policy is Policy.FIXED and each.flavor == "h100"}
    for time in {run.start for run in runs}:
        now = [run for run in runs if run.start <= time < run.end]
        assert sum(run.total(H100) for run in now if run.job.quota == "interns") <= 2
        assert sum(run.total(H100) for run in now) <= 8
        assert sum(run.total(A100) for run in now) <= 4
    assert all(run.flavor == run.job.flavor for run in runs if run.job.flavor and run.total(GPU))


def test_the_command_reports_by_flavor(tmp_path):
    (trace := tmp_path / "t.csv").write_text(f"name,quota,submit,duration,flavor,{GPU}\na,llm,0,60,h100,8\n")
    quotas, report = Path(__file__).parents[3] / "examples/flavors.yaml", tmp_path / "report.html"
    flags = f"--capacity={H100}=32,{A100}=24", "--report", report, "-o", "json"
    result = json.loads(fairweir("simulate", "-f", quotas, "--trace", trace, *flags).stdout)
    assert [each["utilisation"][H100] for each in result["policies"]] == [0.25] * 3
    assert f"Use of {H100}" in report.read_text()
