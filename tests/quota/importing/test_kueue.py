"""Imported ClusterQueues admit the pods that Kueue's rules admit."""

import random

import pytest

from tests.support.imported import (
    GPU,
    KUEUE,
    Imported,
    cluster_queue,
    local_queue,
    manifest,
    namespace,
    node,
    refusal,
    resource_flavor,
    resource_group,
)

ANY = resource_flavor("any")
MODELS = [resource_flavor(name, model=name) for name in ("a100", "h100")]
NODES = [node(name, {"cpu": 1000, GPU: 1000}, model=name) for name in ("a100", "h100")]


def cpus(nominal, **limits):
    return resource_group("cpu", any={"nominalQuota": nominal, **limits})


class Member:
    """A ClusterQueue or a cohort, for one resource of one flavor, by the rules that Kueue documents."""

    def __init__(self, rng, parent, nominal):
        self.parent, self.children, self.own_use, self.quota = parent, [], 0, {"nominalQuota": nominal}
        if parent:
            parent.children.append(self)
            limits = {"borrowingLimit": rng.randint(0, 6), "lendingLimit": rng.randint(0, nominal)}
            self.quota |= {key: amount for key, amount in limits.items() if rng.random() < 0.4}

    def has(self):
        return self.quota["nominalQuota"] + sum(each.has() - each.keeps() for each in self.children)

    def keeps(self):
        return max(0, self.has() - self.quota.get("lendingLimit", self.has()))

    def uses(self):
        return self.own_use + sum(max(0, each.uses() - each.keeps()) for each in self.children)

    def is_within_limits(self):
        if not self.parent:
            return self.uses() <= self.has()
        return (
            self.uses() <= self.has() + self.quota.get("borrowingLimit", 999)
            and self.parent.is_within_limits()
        )

    def admit(self, amount):
        self.own_use += amount
        if not (fits := self.is_within_limits()):
            self.own_use -= amount
        return fits


def random_tree(rng, resource, flavors):
    """The objects, and by ClusterQueue and flavor the model."""
    objects, members = [], {}
    parents = {"top": "", "middle": "top", "alone": ""} | {it: rng.choice(["top", "middle"]) for it in "abcd"}
    for name, parent in parents.items():
        is_cohort = name in ("top", "middle")
        listed = flavors if is_cohort else rng.sample(flavors, rng.randint(1, len(flavors)))
        for flavor in listed:
            nominal = rng.choice([0, 0, 3]) if is_cohort else rng.randint(0, 8)
            members[name, flavor] = Member(rng, members.get((parent, flavor)), nominal)
        group = resource_group(resource, **{each: members[name, each].quota for each in listed})
        if is_cohort:
            objects.append(manifest(KUEUE, "Cohort", name, {"parentName": parent, "resourceGroups": [group]}))
        else:
            objects.append(cluster_queue(name, group, cohortName=parent))
    return objects, members


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(("resource", "flavors"), [("cpu", ["any"]), (GPU, ["a100", "h100"])])
def test_pods_that_come_one_by_one_get_kueues_verdicts(seed, resource, flavors):
    rng = random.Random(seed)
    objects, members = random_tree(rng, resource, flavors)
    imported = Imported(ANY, MODELS * (resource == GPU), *objects)
    cluster = imported.enforced(NODES)
    for _ in range(60):
        queue, flavor, amount = rng.choice(["alone", *"abcd"]), rng.choice(flavors), rng.randint(1, 3)
        expected = (queue, flavor) in members and members[queue, flavor].admit(amount)
        decision = cluster.admit(queue, {resource: amount}, flavor="" if flavor == "any" else flavor)
        assert decision.fits == expected, (queue, flavor, amount, decision.message)


def test_flavors_are_tried_in_the_queues_order():
    imported = Imported(MODELS, cluster_queue("a", resource_group(GPU, h100=1, a100=2)))
    cluster = imported.enforced(NODES)
    assert [cluster.admit("a", {GPU: 1}).flavor for _ in range(3)] == ["h100", "a100", "a100"]
    assert not cluster.admit("a", {GPU: 1}).fits


def test_an_order_that_another_queue_contradicts_is_reported():
    orders = {"a": resource_group(GPU, h100=1, a100=2), "b": resource_group(GPU, a100=1, h100=2)}
    imported = Imported(MODELS, *(cluster_queue(*each) for each in orders.items()))
    assert [imported.warns(f"ClusterQueue {it}:", "not tried in this order") for it in "ab"] == [False, True]


def test_a_resource_that_only_another_queue_covers_is_refused():
    queues = cluster_queue("a", cpus(4)), cluster_queue("b", cpus(4), resource_group(GPU, a100=2))
    cluster = Imported(ANY, MODELS, *queues).enforced(NODES)
    assert [cluster.most("a", GPU), cluster.most("b", GPU), cluster.most("b")] == [0, 2, 4]


def test_flavors_with_the_same_nodes_add_up():
    flavors = [resource_flavor(name, model="a100") for name in ("reserved", "spot")]
    imported = Imported(flavors, cluster_queue("a", resource_group(GPU, reserved=2, spot=3)))
    assert imported.enforced(NODES).most("a", GPU, flavor="reserved") == 5


def test_flavors_that_can_share_a_node_are_reported():
    groups = resource_group("cpu", spot=4), resource_group(GPU, a100=2)
    imported = Imported(MODELS, resource_flavor("spot", kind="spot"), cluster_queue("a", *groups))
    assert imported.warns("overlaps flavor", "a node that matches both counts only as")


@pytest.mark.parametrize(("weights", "shares"), [((0.5, "1500m"), [3, 9]), ((0, 1), [0, 12])])
def test_what_is_idle_is_shared_by_weight(weights, shares):
    def imported():
        borrowers = [
            cluster_queue(name, cpus(0), cohortName="all", fairSharing={"weight": weight})
            for name, weight in zip("ab", weights, strict=True)
        ]
        return Imported(ANY, cluster_queue("idle", cpus(12), cohortName="all"), *borrowers).enforced(NODES)

    assert imported().compete("a", "b") == shares
    assert imported().most("a") == 12


def test_the_older_version_and_a_cohort_with_a_queues_name():
    queues = [*cluster_queue("a", cpus(2), cohort="a"), *cluster_queue("b", cpus(3), cohort="a")]
    imported = Imported([each | {"apiVersion": "kueue.x-k8s.io/v1beta1"} for each in (ANY, *queues)])
    assert imported.enforced(NODES).most("a") == 5
    assert imported.warns("the name a is taken, so its group is called a-cohort")


def test_a_namespace_with_two_local_queues_gets_its_default_one():
    queues = cluster_queue("a", cpus(2)), cluster_queue("b", cpus(3))
    imported = Imported(ANY, *queues, local_queue("a", "b", name="default"))
    assert imported.enforced(NODES).most("a") == 3
    assert imported.enforced(NODES).most("a", quota="a") == 2
    assert imported.warns("LocalQueue a/queue", "needs the label fairweir.io/group: a")
    assert imported.warns("ClusterQueue a:", "it limits no pod yet")


def test_the_selector_decides_which_namespaces_get_the_quota():
    queue, local = cluster_queue("a", cpus(2), namespaceSelector={"matchLabels": {"team": "x"}})
    namespaces = [namespace("a"), namespace("b", labels={"team": "x"})]
    assert Imported(ANY, queue).enforced(NODES, namespaces).most("b") == 2
    imported = Imported(ANY, queue, local, local_queue("b", "a"), namespaces)
    assert imported.specs["a"]["namespaces"] == ["b"]
    assert imported.warns("LocalQueue a/queue", "does not allow the namespace", "--require-group")


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"stopPolicy": "Hold"}, "stopPolicy"),
        ({"admissionChecksStrategy": {"admissionChecks": [{"name": "x"}]}}, "admissionChecksStrategy"),
        ({"preemption": {"withinClusterQueue": "LowerPriority"}}, "preemption.withinClusterQueue"),
        (
            {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}},
            "preemption.borrowWithinCohort",
        ),
        ({"fairSharing": {"weight": 2}}, "fairSharing.weight"),
        ({"ofALaterVersion": False}, "ofALaterVersion"),
        ({"resourceGroups": [resource_group("pods", any=5)]}, "resourceGroups[0].flavors[0].resources[0]"),
        ({"resourceGroups": [cpus(1, later=0)]}, "resourceGroups[0].flavors[0].resources[0].later"),
    ],
)
def test_a_field_that_is_not_carried_over_is_named(spec, field):
    assert Imported(ANY, cluster_queue("a", cpus(2), **spec)).warns("ClusterQueue a:", f"spec.{field}: ")


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (
            cluster_queue("a", resource_group("cpu", absent=1)),
            "the ResourceFlavor absent is not in the input",
        ),
        ([local_queue("a", "absent")], "the ClusterQueue absent is not in the input"),
        ([*cluster_queue("a", cpus(1)), local_queue("", "a")], "metadata.namespace: it is missing"),
        (cluster_queue("a", cpus("4GB")), "nominalQuota"),
        (cluster_queue("a", cpus("Gi")), "expected a quantity"),
        (cluster_queue("a", cpus(-1)), "-1 is negative"),
        (cluster_queue("a", cpus(1), cpus(2)), "cpu of any is given twice"),
        (cluster_queue("a", cpus(1, borrowingLimit=1)), "only below a cohort"),
        (cluster_queue("a", cpus(1, borrowinglimit=1), cohortName="c"), "did you mean borrowingLimit?"),
        (
            cluster_queue("a", cpus(1), namespaceSelector={"matchLabel": {"a": "b"}}),
            "did you mean matchLabels?",
        ),
        (cluster_queue("a", cpus(1), namespaceSelector={"team": "x"}), "the fields here are matchLabels"),
        (cluster_queue("a", cpus(1, borrowingLimt=1), cohortName="c"), "did you mean borrowingLimit?"),
        ([resource_flavor("new", cuda=11.10)], "spec.nodeLabels.cuda: a label's value is text"),
        ([manifest(KUEUE, "Cohort", a, {"parentName": b}) for a, b in ("ab", "ba")], "form a cycle"),
        ([manifest("kueue.x-k8s.io/v9", "ClusterQueue", "a")], "import reads ClusterQueue of"),
        ([manifest(KUEUE, "ClusterQueue", "a", namespace="x"), *cluster_queue("a")], "and differs"),
    ],
)
def test_input_that_would_need_a_guess_is_refused(objects, cause):
    assert cause in refusal(ANY, objects)
