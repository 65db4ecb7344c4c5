import pytest

from quota import ResourceList as R
from quota.elastic import DEFAULT, GroupQuotaManager, QuotaSpec, SpecError
from quota.elastic.engine import Change, Engine
from quota.steps import finish
from tests.support.reclaim_world import group

TOP = {"is_parent": True, "tree": "t", "tree_capacity": R(gpu=8)}


@pytest.fixture
def manager():
    manager = GroupQuotaManager()
    manager.apply_quotas(
        [group("a", 3, 8, parent="p", namespaces=["team"]), group("p", 5, 10, is_parent=True)]
    )
    return manager


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ([group("x"), group("x")], "x: name: two groups have this name"),
        ([group("root")], "root: name: it is reserved"),
        ([group(DEFAULT)], "name: it is reserved"),
        ([group("x\ny")], "'x\\ny': name: a name is 1 to 253 letters"),
        ([group("")], "'': name: a name is 1 to 253 letters"),
        ([group("x", -1)], "x: min.gpu: -1 is negative"),
        ([group("x", 0, -1)], "x: max.gpu: -1 is negative"),
        ([group("x", shared_weight=R(gpu=-1))], "x: shared-weight.gpu: -1 is negative"),
        ([group("x", 5, 4)], "x: min.gpu: 5 is more than the max of 4"),
        ([QuotaSpec("x", min=R(cpu=1))], "x: min.cpu: max does not name it"),
        (
            [QuotaSpec("x", parent="p", min=R(gpu=11), force=True)],
            "x: min.gpu: 11 is more than the max of 10",
        ),
        ([group("x", resource="cpu", parent="p")], "x: max.cpu: the max of its parent p does not name it"),
        (
            [group("p", resource="cpu", is_parent=True)],
            "a: max.gpu: the max of its parent p does not name it",
        ),
        ([group("x", parent="gone")], "x: parent: parent gone does not exist"),
        ([group("x", parent="a")], "x: parent: a cannot have children: is-parent is not true"),
        ([group("p", 5, 10)], "a: parent: p cannot have children"),
        ([group("x", parent=DEFAULT)], "is built in and cannot be a parent"),
        ([group("x", parent="x")], "x: parent: parents form a cycle: x -> x"),
        ([group("p", 5, 10, is_parent=True, parent="a")], "parents form a cycle: p -> a -> p"),
        (
            [group(f"d{n}", is_parent=True, parent=f"d{n - 1}" * (n > 0)) for n in range(33)],
            "d32: parent: a tree is at most 32 levels deep",
        ),
        (
            [group("x", 3, parent="p")],
            "p: min.gpu: the mins of p's children add up to 6, more than its own min of 5: a 3, x 3",
        ),
        (
            [group("p", 2, is_parent=True)],
            "p: min.gpu: the mins of p's children add up to 3, more than its own min of 2",
        ),
        ([QuotaSpec("p", max=R(gpu=9), is_parent=True)], "add up to 3, more than its own min of 0"),
        ([group("x", namespaces=["team"])], "x: namespaces: group a also claims namespace team"),
        (
            [group("x", namespaces=["n"]), group("y", namespaces=["n"])],
            "y: namespaces: group x also claims namespace n",
        ),
        ([group("x", namespaces=[""])], "x: namespaces: a namespace cannot be empty"),
        ([group("x", parent="p", tree="t")], "x: tree-id: it is 't', but its parent's is ''"),
        ([group("p", 5, is_parent=True, tree="t")], "p: tree-id: it cannot change from '' to 't'"),
        ([group("x", tree_capacity=R())], "x: is-root: a tree's root needs a tree-id"),
        ([group("x", **TOP), group("y", **TOP)], "x: is-root: y is also the root of tree 't'"),
    ],
)
def test_a_spec_that_breaks_a_rule_is_refused_whole(manager, specs, message):
    before = [manager.get_quota(name) for name in manager.quota_names()]
    with pytest.raises(SpecError) as refusal:
        manager.apply_quotas([group("innocent"), *specs])
    assert message in str(refusal.value)
    assert [manager.get_quota(name) for name in manager.quota_names()] == before


@pytest.mark.parametrize(
    "specs",
    [
        pytest.param([group("x", 2, 99, parent="p")], id="a child's max above its parent's"),
        pytest.param([group("x", 9, parent="p", force=True)], id="a forced min"),
        pytest.param([group("x", 4, parent="p"), group("a", 1, parent="p")], id="min moved between siblings"),
        pytest.param([group("x", namespaces=["team"]), group("a", parent="p")], id="a namespace handed over"),
        pytest.param([group("p", 0), group("a", 3)], id="a parent's last child moved out"),
        pytest.param([QuotaSpec("x", parent="p", min=R(gpu=2))], id="a min under an inherited max"),
        pytest.param([QuotaSpec("x", min=R(gpu=2), no_ceiling=["gpu"])], id="a min with no ceiling"),
    ],
)
def test_only_the_result_has_to_be_valid(manager, specs):
    manager.apply_quotas(specs)
    assert [manager.get_quota(spec.name).min for spec in specs] == [spec.min for spec in specs]


def test_a_child_inherits_its_tree_whose_root_may_shrink_below_it(manager):
    manager.apply_quotas([group("top", 8, **TOP), group("x", 8, parent="top")])
    manager.apply_quota(group("top", 4, **TOP))
    assert manager.get_quota("x").tree == "t"


@pytest.mark.parametrize("exists", [False, True])
def test_a_group_that_is_its_own_parent_has_only_that_problem(exists):
    engine, children = Engine(), (group("a", 2, parent="p"), group("b", 2, parent="p"))
    if exists:
        engine.apply_quotas([group("p", 4, is_parent=True), *children])
    change = Change((group("p", 4, is_parent=True, parent="p"), *(() if exists else children)))
    assert [str(each.error()) for each in finish(engine.review(change))] == [
        str(SpecError("p", "parent", "parents form a cycle: p -> p"))
    ]
