"""A new or changed LimitRange, and the pods that exist already."""

import pytest

from quota.objects import decode_object
from quota.resourcequota import MemoryLister
from quota.resourcequota.dryrun.irreplaceable import irreplaceable
from quota.resourcequota.dryrun.plan import Change, Plan
from quota.steps import finish

START = "with LimitRange team/bounds, the pods of "


def limit_range(name="bounds", **cpu):
    limits = [{"type": "Container", **{field: {"cpu": amount} for field, amount in cpu.items()}}]
    metadata = {"name": name, "namespace": "team"}
    return decode_object(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    )


def pod(job, cpu=None, namespace="team", phase="Running"):
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "controller": True}] if job else []
    resources = {side: {"cpu": cpu} for side in ("requests", "limits") if cpu}
    return decode_object(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"{job}-{cpu}", "namespace": namespace, "ownerReferences": owners},
            "spec": {"containers": [{"name": "a", "resources": resources}], "priorityClassName": "high"},
            "status": {"phase": phase},
        }
    )


def warnings(applied, *existing, change=Change.UPDATE):
    return finish(irreplaceable([Plan(applied, change)], MemoryLister(existing)))


def test_each_workload_whose_pods_would_be_refused_is_named_once():
    pods = pod("large", 4), pod("large", 3), pod("small", 1), pod("bare")
    assert warnings(limit_range(max=2), *pods) == [
        START + 'Job large could not be replaced: pods "large-4" is forbidden: '
        "maximum cpu usage per Container is 2, but limit is 4"
    ]


@pytest.mark.parametrize(
    "existing",
    [
        [pod("", 4)],
        [pod("done", 4, phase="Succeeded")],
        [pod("elsewhere", 4, namespace="other")],
        [pod("refused-already", 1), limit_range("another", min="1500m", max=2)],
    ],
    ids=["no controller", "finished", "another namespace", "refused by another"],
)
def test_a_pod_whose_replacement_does_not_depend_on_it_gets_no_warning(existing):
    assert warnings(limit_range(max=2), *existing) == []


def test_a_limit_range_that_is_unchanged_gets_no_warning():
    assert warnings(limit_range(max=2), limit_range(max=2), pod("large", 4), change=Change.NONE) == []


@pytest.mark.parametrize(
    "new", [{"max": 2}, {"maxLimitRequestRatio": 2}], ids=["if it is written", "if it is not"]
)
def test_a_figure_that_may_have_come_from_the_old_default_leaves_a_doubt(new):
    (line,) = warnings(limit_range(**new), limit_range(default=4), pod("job", 4))
    assert line.startswith(START + "Job job may not be replaceable: ")


def test_many_workloads_are_counted_after_the_first_ten():
    lines = warnings(limit_range(max=2), *(pod(f"job-{number}", 4) for number in range(13)))
    assert lines[10:] == [START + "3 more of the namespace's workloads may not be replaceable"]


def test_pods_that_cannot_be_listed_are_said_to_be_unchecked():
    class Blind(MemoryLister):
        def objects(self, resource, namespace):
            return None

    assert finish(irreplaceable([Plan(limit_range(max=2), Change.CREATE)], Blind())) == [
        "LimitRange team/bounds was not checked against existing pods, since the server cannot read them all"
    ]
