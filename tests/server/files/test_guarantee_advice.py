"""Warnings about quotas that undermine a guarantee: their own, or another group's."""

import pytest
import yaml

from quota.elastic import Options
from server.files.advice import advise
from server.files.manifests import parse_manifests
from server.files.state import load
from tests.support.sandbox_objects import QUOTA_PREFIX, SandboxObjects

make = SandboxObjects("ml")
GPU = "nvidia.com/gpu"
BOTH = {"cpu": 8, GPU: 8}


def warnings(*objects, **options):
    """Each without its file and line."""
    documents = parse_manifests(yaml.safe_dump_all(objects).encode(), "in.yaml")
    found = advise(documents, load(documents, Options(**options), None))
    return [each.rpartition("ElasticQuota ml/")[2] for each in found]


def test_a_group_that_does_not_count_what_another_is_guaranteed():
    assert warnings(make.quota("a", max={"cpu": 8}), make.quota("b", min=BOTH, max=BOTH)) == [
        f"a: spec.max omits {GPU}, which b is guaranteed, so nothing limits the group's use of it, "
        "and reclaim may evict its pods for it"
    ]


def test_in_a_tree_it_is_said_once_of_the_group_whose_max_must_name_it():
    found = warnings(
        make.quota("top", is_parent=True, max={"cpu": 8}),
        make.quota("child", parent="top", max={"cpu": 8}),
        make.quota("b", min=BOTH, max=BOTH),
    )
    assert [each.partition(":")[0] for each in found] == ["top"]


@pytest.mark.parametrize(
    "others",
    [
        [make.quota("b", max=BOTH)],
        [
            make.quota(
                "b",
                min=BOTH,
                max=BOTH,
                is_parent=True,
                labels={QUOTA_PREFIX + "tree-id": "t", QUOTA_PREFIX + "is-root": "true"},
                annotations={QUOTA_PREFIX + "total-resource": f'{{"cpu": 8, "{GPU}": 8}}'},
            )
        ],
    ],
    ids=["no min", "another tree"],
)
def test_a_resource_that_nobody_in_the_tree_is_guaranteed_may_go_uncounted(others):
    assert warnings(make.quota("a", max={"cpu": 8}), *others) == []


@pytest.mark.parametrize(("min_", "fault"), [({GPU: 8}, "omits"), ({GPU: 8, "cpu": 0}, "has no")])
def test_a_gpu_guarantee_that_rests_on_borrowed_cpu(min_, fault):
    assert warnings(make.quota("a", min=min_, max=BOTH)) == [
        f"a: spec.min {fault} cpu, so its guarantee of {GPU} rests on borrowed cpu: "
        "its pods may wait or be evicted for other groups, non-preemptible or not"
    ]


@pytest.mark.parametrize(
    ("min_", "max_"),
    [
        ({}, BOTH),
        ({GPU: 0}, BOTH),
        ({GPU: 8}, {GPU: 8}),
        ({"cpu": 8, GPU: 0}, BOTH),
        ({"cpu": 8}, BOTH | {GPU: 0}),
    ],
)
def test_no_warning_without_a_guarantee_or_with_nothing_to_borrow_beside_it(min_, max_):
    assert warnings(make.quota("a", min=min_, max=max_)) == []


@pytest.mark.parametrize(
    ("parent", "child_min", "starts", "says"),
    [
        ({"min": {GPU: 8}, "max": BOTH}, {}, "top: ", f"its guarantee of {GPU} rests on borrowed cpu"),
        ({"min": BOTH, "max": BOTH}, {GPU: 8}, "child: ", "for other groups under top,"),
    ],
)
def test_in_a_tree_the_warning_is_on_the_group_that_lacks_the_min(parent, child_min, starts, says):
    (only,) = warnings(
        make.quota("top", is_parent=True, **parent),
        make.quota("child", parent="top", min=child_min, max=BOTH),
    )
    assert only.startswith(starts)
    assert says in only


def test_children_may_live_on_their_parents_min():
    top = make.quota("top", is_parent=True, min=BOTH, max=BOTH)
    assert warnings(top, make.quota("child", parent="top", max=BOTH)) == []


def test_a_resource_that_no_node_lists_has_no_limit_in_a_cluster():
    objects = make.node("one"), make.quota("a", max={GPU: 8})
    assert warnings(*objects, in_cluster=True) == [
        f"no node lists {GPU}, so it has no limit but the groups' maxes"
    ]
    assert warnings(*objects) == [
        f"the capacity has no {GPU}, so the groups that count it get none; "
        "in a cluster it has no limit but their maxes"
    ]
