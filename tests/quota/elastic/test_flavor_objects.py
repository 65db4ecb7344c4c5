"""A cluster's Flavors, and the QuotaGroups that name them, in whatever order they come and go."""

import itertools
from collections import Counter

import pytest

from quota import ResourceList
from quota.elastic import GroupQuotaManager, Options, QuotaPod, QuotaSpec, Reason
from quota.elastic.engine import MOST_FLAVORS, Change, Engine, NodeInfo, readers
from quota.objects import decode_object
from quota.objects.kinds import QUOTA_GROUPS
from quota.steps import finish

GPU = "example.com/gpu"
A100, H100 = f"{GPU}@a100", f"{GPU}@h100"


def manifest(kind, name, **spec):
    metadata = {"name": name, "uid": f"{kind} {name}"}
    return decode_object(
        {"apiVersion": "fairweir.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
    )


def flavor(name, **spec):
    return manifest("Flavor", name, **{"nodeLabels": {"model": name}, **spec})


def group(name, **spec):
    return manifest("QuotaGroup", name, **spec)


class Cluster:
    """One node of 8 A100s, and one of 8 H100s."""

    def __init__(self, *objects, backfill=False):
        self.engine = Engine(Options(in_cluster=True, queue=True, backfill=backfill))
        self.objects, self._serial = self.engine.quota_objects, itertools.count()
        for model in ("a100", "h100"):
            self.engine.put_node(model, NodeInfo(model, ResourceList({GPU: 8}), {"model": model}))
        self.put(*objects)

    def put(self, *objects):
        for each in objects:
            if each.kind == "Flavor":
                self.objects.put_flavor(each)
            else:
                self.objects.put(QUOTA_GROUPS, each)
        finish(self.objects.review())

    def delete_flavor(self, name):
        self.objects.drop_flavor(name)
        self.put()

    def run(self, quota="", count=0):
        """Add pods with no selector. Returns the group's running pods by node."""
        for serial in itertools.islice(self._serial, count):
            self.engine.apply_pod(QuotaPod(f"p{serial}", quota=quota, requests=ResourceList({GPU: 1})))
        finish(self.engine.start_in_order())
        pods = [info.pod for info in self.engine.view.groups[quota].pods.values()]
        return dict(Counter(pod.node_name for pod in pods if pod.node_name))

    def problems(self, name):
        return self.objects.entries[f"QuotaGroup {name}"].problems

    def flavors(self):
        return [each.name for each in self.engine.list_flavors()]


BOTH = flavor("a100"), flavor("h100")
INTERNS = group("interns", max={H100: 2})


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_objects_may_come_in_any_order(order):
    cluster = Cluster()
    for at in order:
        cluster.put((*BOTH, INTERNS)[at])
    assert (cluster.run("interns", 16), cluster.problems("interns")) == ({"a100": 8, "h100": 2}, [])


@pytest.mark.parametrize(
    ("known", "advice"),
    [((), ""), (BOTH[:1], "; did you mean a100?"), ([flavor("t4")], "; the flavors are t4")],
)
def test_the_pods_of_a_new_group_wait_until_its_flavor_comes(known, advice):
    cluster = Cluster(*known, INTERNS)
    assert cluster.run("interns", 16) == {}
    assert cluster.engine.pre_filter(cluster.engine.view.pods["p0"].pod).reason is Reason.INVALID_GROUP
    [problem] = cluster.problems("interns")
    assert problem.startswith("its pods wait, because")
    assert problem.endswith(f"max.{H100}: there is no flavor 'h100'{advice}")

    same = Change((readers.spec_from_object(INTERNS),))
    assert finish(cluster.engine.simulate_change(same, None, 20)).started.total == 0
    h100 = readers.flavor_from_object(BOTH[1])
    change = Change(flavors=(*cluster.engine.list_flavors(), h100))
    assert finish(cluster.engine.simulate_change(change, None, 20)).started.total == 10
    cluster.put(BOTH[1])
    assert (cluster.run("interns"), cluster.problems("interns")) == ({"a100": 8, "h100": 2}, [])


def test_an_edit_that_names_an_unknown_flavor_is_held_until_it_comes():
    cluster = Cluster(group("interns", max={GPU: 1}))
    cluster.put(INTERNS)
    assert sum(cluster.run("interns", 16).values()) == 1
    assert cluster.problems("interns") == [
        f"max.{H100}: there is no flavor 'h100'; the spec from before this edit stays in force"
    ]
    cluster.put(*BOTH)
    assert (cluster.run("interns"), cluster.problems("interns")) == ({"a100": 8, "h100": 2}, [])


def test_a_deleted_flavor_stays_in_force_until_no_group_names_it():
    cluster = Cluster(*BOTH, INTERNS)
    cluster.delete_flavor("a100")
    cluster.delete_flavor("h100")
    assert (cluster.flavors(), cluster.run("interns", 16)) == (["h100"], {"a100": 8, "h100": 2})
    [problem] = cluster.problems("interns")
    assert problem.startswith("the Flavor h100 has been deleted; it stays in force")
    cluster.put(BOTH[1])
    assert cluster.problems("interns") == []
    cluster.delete_flavor("h100")
    cluster.put(group("interns", max={GPU: 11}))
    assert (cluster.flavors(), cluster.problems("interns")) == ([], [])
    assert cluster.run("interns") == {"a100": 8, "h100": 3}


def test_an_invalid_flavor_keeps_its_last_good_version():
    cluster = Cluster(*BOTH, INTERNS)
    cluster.put(flavor("h100", nodeLabels={"model": "other"}, capacity={H100: 1}))
    cluster.objects.put_flavor(flavor("a100", nodeLabels={}), "spec.order: expected a number")
    cluster.put(flavor("new", capacity={H100: 1}))
    assert (cluster.flavors(), cluster.run("interns", 16)) == (["a100", "h100"], {"a100": 8, "h100": 2})
    assert {meta.name: text.rpartition("; ")[2] for meta, text in cluster.objects.flavors.problems()} == {
        "a100": "its last valid version stays in force",
        "h100": "its last valid version stays in force",
        "new": "it has no effect",
    }


def test_a_flavor_past_the_limit_displaces_none_and_gets_the_next_free_place():
    cluster = Cluster(*(flavor(f"m{number}") for number in range(MOST_FLAVORS)), flavor("h100"), INTERNS)
    assert [meta.name for meta, _ in cluster.objects.flavors.problems()] == ["h100"]
    assert cluster.run("interns", 16) == {}
    cluster.delete_flavor("m0")
    assert cluster.run("interns") == {"a100": 8, "h100": 2}


def test_a_group_with_only_a_min_of_a_flavor_borrows_the_others_and_so_do_its_children():
    cluster = Cluster(*BOTH, group("llm", min={H100: 8}), group("team", parent="llm", max={A100: 3}))
    assert cluster.run("llm", 4) == {"h100": 4}
    assert cluster.run("team", 8) == {"a100": 3, "h100": 4}
    assert cluster.run("llm", 8) == {"a100": 5, "h100": 4}
    assert cluster.problems("llm") == cluster.problems("team") == []


@pytest.mark.parametrize("backfill", [False, True])
@pytest.mark.parametrize("limit", [{H100: 3}, {GPU: 3}, {GPU: 3, H100: 5}])
def test_what_is_not_lent_of_a_flavor_stays_free_on_it(limit, backfill):
    llm = group("llm", min={H100: 8}, lendingLimit=limit)
    cluster = Cluster(*BOTH, llm, group("other", max={GPU: 16}), backfill=backfill)
    assert cluster.run("other", 16) == {"a100": 8, "h100": 3}
    assert cluster.engine.get_quota("other").runtime[GPU].value == 11
    assert cluster.run("llm", 5) == {"h100": 5}


@pytest.mark.parametrize("backfill", [False, True])
def test_a_plain_min_does_not_take_what_is_not_lent_of_a_flavor(backfill):
    llm, other = (
        group("llm", min={H100: 8}, lendingLimit={H100: 3}),
        group("other", min={GPU: 8}, max={GPU: 16}),
    )
    cluster = Cluster(flavor("a100", order=1), flavor("h100"), llm, other, backfill=backfill)
    assert cluster.run("other", 8) == {"a100": 5, "h100": 3}


def test_a_weight_of_a_flavor_divides_that_flavor():
    groups = [
        group(name, max={GPU: 16}, weight={H100: weight}) for name, weight in (("a", 3), ("b", 1), ("c", 0))
    ]
    cluster = Cluster(*BOTH, *groups)
    for name, serial in itertools.product("ab", range(8)):
        cluster.engine.apply_pod(
            QuotaPod(f"{name}{serial}", quota=name, requests=ResourceList({GPU: 1}), flavor="h100")
        )
    assert [cluster.run(name) for name in "ab"] == [{"h100": 6}, {"h100": 2}]
    assert Cluster(*BOTH, *groups).run("c", 16) == {"a100": 8}


def test_with_no_flavors_the_library_takes_an_at_sign_as_part_of_a_name():
    manager = GroupQuotaManager()
    manager.set_capacity(ResourceList({"seats@eu": 5}))
    manager.apply_quota(QuotaSpec("team", max={"seats@eu": 1}))
    pods = [QuotaPod(uid, quota="team", requests=ResourceList({"seats@eu": 1})) for uid in "ab"]
    assert [manager.reserve(pod).reason for pod in pods] == [Reason.FITS, Reason.OVER_MAX]


def test_an_edit_that_takes_all_the_nodes_from_a_flavor_in_use_waits_for_a_node_that_it_selects():
    cluster, edit = Cluster(*BOTH, INTERNS), flavor("h100", nodeLabels={"model": "H100"})
    change = Change(flavors=tuple(map(readers.flavor_from_object, (BOTH[0], edit))))
    [violation] = finish(cluster.engine.review(change))
    assert "no node has these, so the limits of interns would stop applying" in violation.problem
    cluster.put(edit)
    assert cluster.run("interns", 16) == {"a100": 8, "h100": 2}
    [(_, problem)] = cluster.objects.flavors.problems()
    assert problem == f"{violation.problem}; the version from before this edit stays in force"
    cluster.engine.put_node("h100", NodeInfo("h100", ResourceList({GPU: 8}), {"model": "H100"}))
    assert (cluster.run("interns"), [*cluster.objects.flavors.problems()]) == ({"a100": 8, "h100": 2}, [])
