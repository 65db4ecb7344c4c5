"""What pods are charged for devices, and what nodes offer, as DRA's objects come and go."""

from itertools import islice

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.devices.inventory import Inventory
from quota.devices.narrowing import MOST_IN_A_NAMESPACE
from quota.elastic import Flavor, Gang, Options, QuotaSpec, Reason, pod_from_object
from quota.elastic.engine import Change, Engine, readers
from quota.objects import decode_object
from quota.steps import finish
from tests.support.device_objects import (
    DeviceObjects,
    cel,
    exactly,
    first_available,
    from_template,
    is_model,
    resource_of,
    with_claim,
)
from tests.support.inside import state_of
from tests.support.sandbox_objects import SandboxObjects

sandbox = SandboxObjects("team")
make = DeviceObjects(sandbox)
GPU, A100, T4 = map(resource_of, ("gpu", "a100", "t4"))
ONE, TWO = map(sandbox.unique, ("one", "two"))
BY_MODEL = [make.device_class(each, is_model(each)) for each in ("a100", "t4")]


class World:
    """Two nodes, and groups a and b, fed as a cluster's would be."""

    def __init__(self, *objects, most=None):
        self.engine = Engine(Options(queue=True, in_cluster=True), reclaim_after=0)
        self.inventory, self._objects = Inventory(self.engine, is_live=True), {}
        most = ResourceList({GPU: 4} if most is None else most)
        self.engine.apply_quotas([QuotaSpec(name, max=most) for name in "ab"])
        self.put(*objects)

    def put(self, *objects):
        for each in map(decode_object, objects):
            key = each.kind, each.metadata.name
            self.inventory.put(self._objects.get(key), each)
            self._objects[key] = each
        self.settle()

    def drop(self, kind, name):
        self.inventory.put(self._objects.pop((kind, name)), None)
        self.settle()

    def pod(self, name, group="a", gang=None, status=None, deleted=False, **spec):
        manifest = sandbox.pod(name, {}, quota=group, **spec) | {"status": status or {}}
        manifest["metadata"] |= {"uid": name} | (
            {"deletionTimestamp": "2100-01-01T00:00:00Z"} if deleted else {}
        )
        record = decode_object(manifest)
        pod = replace(pod_from_object(record), gang=gang)
        self.engine.apply_pod(self.inventory.applied_to(pod, record))
        self.settle()
        return pod

    def end(self, name):
        self.engine.delete_pod(name)
        self.inventory.forget(name)
        self._feed(self.inventory.urgent)

    def settle(self):
        inventory = self.inventory
        finish(inventory.catch_up())
        for name in ("one", "two"):
            node = readers.node_from_object(decode_object(sandbox.node(name)), 0)
            self.engine.put_node(node.name, inventory.supply.totals.applied_to(node))
        self._feed(inventory.urgent | inventory.stale)
        self._feed(finish(inventory.narrowing.catch_up()))

    def _feed(self, uids):
        for each in [self.inventory.claimants[uid] for uid in uids]:
            self.engine.apply_pod(self.inventory.applied_to(each.pod, each.record))

    def charge(self, name):
        return dict(self.engine.view.pods[name].pod.requests.amounts)

    def used(self):
        return [self.engine.get_quota(name).used.amounts.get(GPU, 0) for name in "ab"]

    def capacity(self, resource=GPU):
        return self.engine.view.capacity(self.engine.view.groups["a"], resource)

    def ask(self, pod):
        return self.engine.reserve(self.inventory.as_asked(pod), 0)


def gpus(*more, **options):
    slices = make.slice(ONE, ["a100"] * 4), make.slice(TWO, ["t4"] * 2)
    return World(make.device_class("gpu"), *slices, *more, **options)


@pytest.mark.parametrize(
    ("requests", "charge"),
    [
        ([exactly("a100", 2), exactly("a100", name="more"), exactly("t4", name="other")], {A100: 3, T4: 1}),
        ([{"name": "gpu", "exactly": {"deviceClassName": "t4"}}], {T4: 1}),
        ([{"name": "as-in-v1beta1", "deviceClassName": "t4", "count": 2}], {T4: 2}),
        ([exactly("a100", "All")], {A100: 4}),
        ([exactly("a100", "All", tolerations=[{"operator": "Exists"}])], {A100: 32}),
        ([exactly("t4", 2**63 - 1), exactly("t4", 1, name="more")], {T4: 2**63}),
        ([exactly("a100", 2, adminAccess=True)], {}),
        ([first_available(("a100", 3), ("t4", 2), ("t4", 1))], {A100: 3, T4: 2}),
        ([first_available(("a100", 5), ("t4", 2))], {T4: 2}),
        ([exactly("t4", 3)], {T4: 3}),
    ],
)
def test_a_waiting_pod_is_charged_the_most_that_it_may_be_allocated(requests, charge):
    world = gpus(*BY_MODEL, make.claim("c", *requests), most={A100: 9, T4: 9})
    world.pod("p", **with_claim("c"))
    assert world.charge("p") == charge


def test_an_allocation_replaces_the_estimate():
    claim = make.claim("c", first_available(("a100", 3), ("t4", "All")))
    world = gpus(*BY_MODEL, claim, most={A100: 9, T4: 9})
    world.pod("p", nodeName=TWO, **with_claim("c"))
    world.put(make.allocated(claim, TWO, 0, request="gpu/way-1"))
    assert world.charge("p") == {T4: 1}


def test_alternatives_that_no_quota_names_rule_out_no_node():
    world = gpus(*BY_MODEL, make.claim("c", first_available(("a100", 1), ("t4", 1))), most={"cpu": 9})
    world.pod("p", **with_claim("c"))
    assert (world.charge("p"), world.engine.view.pods["p"].is_demand) == ({}, True)


def test_a_pod_passes_no_max_while_it_or_its_claim_or_class_is_unseen():
    world = World(make.slice(ONE, ["a100"] * 8), make.template("t", exactly("gpu", 1)))
    asked = pod_from_object(decode_object(sandbox.pod("p", {}, quota="a", **from_template("t"))))
    assert world.ask(asked).detail == "the pod has not been seen yet"
    assert "from ResourceClaimTemplate t" in world.ask(world.pod("p", **from_template("t"))).message
    made = {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": "p-x"}]}
    pod = world.pod("p", status=made, **from_template("t"))
    assert world.ask(pod).detail == "ResourceClaim p-x has not been seen"
    world.put(make.claim("p-x", exactly("gpu", 5)))
    decision = world.ask(pod)
    assert (decision.reason, decision.reason.never) == (Reason.UNKNOWN_DEVICES, False)
    assert decision.detail == "DeviceClass gpu has not been seen"
    world.put(make.device_class("gpu"))
    assert world.ask(pod).reason is Reason.LARGER_THAN_MAX


def test_nothing_waits_for_a_claim_until_a_quota_names_a_device():
    world = gpus(most={"cpu": 9})
    assert world.ask(world.pod("p", **with_claim("unseen"))).fits


def test_a_shared_claim_is_charged_to_its_first_pod_and_passes_on():
    claim = make.claim("c", exactly("gpu", 3))
    world = gpus(claim)
    for name, group in ("xa", "yb", "za"):
        world.pod(name, group, **with_claim("c"))
    assert [world.charge(name) for name in "xyz"] == [{GPU: 3}] * 3
    for name, group in ("yb", "za", "xa"):
        world.pod(name, group, nodeName=ONE, **with_claim("c"))
    world.put(make.allocated(claim, ONE, 0, 1, 2, reserved_for="xyz"))
    assert world.used() == [3, 0]
    world.end("x")
    assert world.used() == [0, 3]
    world.end("y")
    assert world.used() == [3, 0]
    world.end("z")
    assert (world.used(), world.inventory.sharers, world.inventory.claimants) == ([0, 0], {}, {})


def test_a_pod_joins_a_claim_on_its_node_for_nothing_unless_the_claim_is_on_its_way_out():
    world = gpus(make.allocated(make.claim("c", exactly("gpu", 4)), ONE, 0, 1, 2, 3))
    world.pod("old", nodeName=ONE, **with_claim("c"))
    new = world.pod("new", **with_claim("c"))
    assert (world.charge("new"), world.engine.view.pods["new"].pod.placement.volume_nodes != ()) == ({}, True)
    world.pod("old", nodeName=ONE, deleted=True, **with_claim("c"))
    assert world.ask(new).reason is Reason.OVER_MAX


def test_a_pod_that_was_admitted_to_join_a_claim_is_charged_as_soon_as_the_payer_ends():
    shared = make.allocated(make.claim("c", exactly("gpu", 4)), ONE, 0, 1, 2, 3)
    world = gpus(shared, make.claim("more", exactly("gpu", 2)))
    world.pod("old", nodeName=ONE, **with_claim("c"))
    assert world.ask(world.pod("new", **with_claim("c"))).fits
    other = world.pod("other", **with_claim("more"))
    world.end("old")
    assert (world.used(), world.ask(other).fits) == ([4, 0], False)


def test_a_gang_pays_once_for_its_claim_and_no_member_starts_without_the_payer():
    world = gpus(make.claim("c", exactly("gpu", 3)), make.claim("large", exactly("gpu", 4)), most={GPU: 3})
    members = [world.pod(name, gang=Gang("g", 3), **with_claim("c")) for name in "xyz"]
    assert [world.ask(each).fits for each in reversed(members)] == [True] * 3
    assert world.used() == [3, 0]

    world.pod("decoy", "b", gang=Gang("h", 1), nodeSelector={"no": "node"}, **with_claim("large"))
    assert not world.ask(world.pod("rider", "b", gang=Gang("h", 1), **with_claim("large"))).fits
    assert world.used() == [3, 0]


@pytest.mark.parametrize(("sharers_group", "victims"), [("b", {"x", "y"}), ("a", set())])
def test_reclaim_takes_all_the_pods_of_a_claim_or_none(sharers_group, victims):
    shared = make.allocated(make.claim("c", exactly("gpu", 4)), ONE, 0, 1, 2, 3)
    world = gpus(shared, make.claim("mine", exactly("gpu", 4)))
    world.engine.apply_quota(QuotaSpec("a", min=ResourceList({GPU: 4}), max=ResourceList({GPU: 4})))
    world.pod("x", "b", nodeName=ONE, **with_claim("c"))
    world.pod("y", sharers_group, nodeName=ONE, **with_claim("c"))
    world.pod("p", **with_claim("mine"))
    plan = finish(world.engine.plan_for(world.engine.view.pods["p"].pod, lambda _: {}))
    assert {each.pod.uid for each in (plan.victims if plan else ())} == victims


def test_a_victims_replacement_does_not_join_the_claim_that_is_being_reclaimed():
    shared = make.allocated(make.claim("c", exactly("gpu", 4)), ONE, 0, 1, 2, 3)
    world = gpus(shared, make.claim("mine", exactly("gpu", 4)))
    world.engine.apply_quota(QuotaSpec("a", min=ResourceList({GPU: 4}), max=ResourceList({GPU: 4})))
    for name in "xy":
        world.pod(name, "b", nodeName=ONE, **with_claim("c"))
    world.pod("p", **with_claim("mine"))
    world.engine.commit(finish(world.engine.plan_for(world.engine.view.pods["p"].pod, lambda _: {})))
    world.end("x")
    assert not world.ask(world.pod("replacement", "b", **with_claim("c"))).fits


def test_capacity_follows_each_pools_newest_generation():
    world = gpus()
    assert world.capacity() == 6
    world.put(make.slice(ONE, ["a100"] * 3, name="newer", generation=2))
    assert world.capacity() == 5
    world.put(make.slice(TWO, ["t4"] * 2, taints=[{"key": "broken", "effect": "NoSchedule"}]))
    assert world.capacity() == 3
    for name in (ONE, "newer"):
        world.drop("ResourceSlice", name)
    assert world.capacity() == 0


def test_a_device_that_one_class_holds_leaves_the_capacity_of_another():
    world = gpus(*BY_MODEL, most={GPU: 9, A100: 9})
    assert (world.capacity(GPU), world.capacity(A100)) == (6, 4)
    world.put(make.allocated(make.claim("broad", exactly("gpu", 3)), ONE, 0, 1, 2))
    world.pod("p", nodeName=ONE, **with_claim("broad"))
    assert (world.capacity(GPU), world.capacity(A100), world.charge("p")) == (6, 1, {GPU: 3})
    world.drop("ResourceClaim", "broad")
    assert world.capacity(A100) == 4


def test_devices_on_the_network_are_one_pool_for_all_nodes_in_what_if_too():
    world = gpus(make.slice("", ["a100"] * 3), make.claim("c", exactly("gpu", 10)), most={GPU: 20})
    pod = world.pod("p", **with_claim("c"))
    assert (world.capacity(), world.ask(pod).reason) == (9, Reason.OVER_RUNTIME)
    change = Change((QuotaSpec("a", max=ResourceList({GPU: 30})),))
    assert finish(world.engine.simulate_change(change, None, 10)).started.total == 0


@pytest.mark.parametrize(
    ("more", "why"),
    [
        (
            make.device_class("gpu", "cel.bind(d, device, d.driver != '')"),
            "DeviceClass gpu cannot be evaluated",
        ),
        (make.slice(TWO, ["t4"], allowMultipleAllocations=True), "several claims"),
        (make.slice(TWO, ["t4"], consumesCounters=[{"counterSet": "memory"}]), "partitions"),
    ],
)
def test_devices_that_cannot_be_counted_have_only_a_max_or_a_stated_capacity(more, why):
    world = gpus(more, make.claim("c", exactly("gpu", 3)))
    assert why in world.inventory.supply.totals.uncounted[GPU]
    assert world.capacity() is None
    world.engine.set_capacity(ResourceList({GPU: 2}))
    assert world.ask(world.pod("p", **with_claim("c"))).reason is Reason.OVER_RUNTIME


def test_a_claims_selectors_rule_out_nodes_as_far_as_its_namespace_may_ask():
    world = gpus()
    for n in range(MOST_IN_A_NAMESPACE + 1):
        world.put(make.claim(f"c{n}", exactly("gpu", 2, selectors=cel(is_model("t4") + " " * n))))
        world.pod(f"p{n}", **with_claim(f"c{n}"))

    def nodes(name):
        selectors = world.engine.view.pods[name].pod.placement.volume_nodes
        return [each.node_selector_terms[0].match_fields[0].values for each in selectors]

    assert (nodes("p0"), nodes(f"p{MOST_IN_A_NAMESPACE}")) == ([(TWO,)], [])
    world.put(make.slice(ONE, ["t4"] * 2))
    assert nodes("p0") == [(ONE, TWO)]


def test_a_claim_is_not_served_by_a_node_whose_device_plugin_lists_the_same_resource():
    name = "example.com/gpu"
    its_class = make.device_class("gpu", extendedResourceName=name)
    world = World(its_class, make.slice(TWO, ["t4"] * 2), make.claim("c", exactly("gpu", 2)), most={name: 8})
    plugin = readers.node_from_object(decode_object(sandbox.node("plugin", {name: "8"})), 0)
    world.engine.put_node(plugin.name, world.inventory.supply.totals.applied_to(plugin))
    world.pod("p", **with_claim("c"))
    nodes = state_of(world.engine).nodes
    assert list(nodes.names(nodes.accepting(world.engine.view.pods["p"].pod))) == [TWO]


def test_selectors_that_are_long_together_rule_out_no_node():
    world = gpus(make.claim("c", exactly("gpu", selectors=cel(*[is_model("t4").ljust(600)] * 2))))
    world.pod("p", **with_claim("c"))
    assert world.engine.view.pods["p"].pod.placement.volume_nodes == ()


def test_the_search_for_a_claims_nodes_ends_with_its_last_pod():
    world = gpus(make.claim("c", exactly("gpu", selectors=cel(is_model("t4")))))
    world.pod("p", **with_claim("c"))
    world.inventory.put(None, decode_object(make.slice("third", ["t4"] * 100)))
    finish(world.inventory.catch_up())
    steps = world.inventory.narrowing.catch_up()
    assert len(list(islice(steps, 10))) == 10
    world.end("p")
    assert len(list(steps)) < 10


def test_a_pod_whose_claims_have_too_many_requests_is_refused():
    many = [first_available(*[("gpu", 1)] * 8, name=f"r{n}") for n in range(32)]
    world = gpus(*(make.claim(f"c{n}", *many) for n in range(3)), most={GPU: 999})

    def ask(count):
        claims = [{"name": f"c{n}", "resourceClaimName": f"c{n}"} for n in range(count)]
        return world.ask(world.pod("p", resourceClaims=claims))

    assert (ask(3).reason, "more than 512 requests" in ask(3).message) == (Reason.TOO_COMPLEX, True)
    assert (ask(2).reason is Reason.TOO_COMPLEX, world.charge("p")) == (False, {GPU: 64})


def test_a_max_on_one_flavor_of_a_class_keeps_a_claim_off_its_nodes():
    world = World(make.device_class("gpu"), make.slice(ONE, ["a100"] * 4), make.slice(TWO, ["t4"] * 4))
    world.engine.set_flavors([Flavor("a100", node_labels={"kubernetes.io/hostname": ONE})])
    world.engine.apply_quotas([QuotaSpec(name, max=ResourceList({f"{GPU}@a100": 2})) for name in "ab"])
    assert world.ask(world.pod("early", **with_claim("unseen"))).reason is Reason.UNKNOWN_DEVICES
    world.put(*(make.claim(name, exactly("gpu", 2)) for name in "xy"))
    first, second = (world.pod(name, **with_claim(name)) for name in "xy")
    assert (world.ask(first).flavor, world.ask(second).fits) == ("a100", True)
    assert [world.engine.kept_nodes(each, [ONE, TWO]) for each in (first, second)] == [[TWO], [ONE]]
    assert world.engine.get_quota("a").used == ResourceList({GPU: 4, f"{GPU}@a100": 2})
