"""The review of one write, on an engine that has been fed objects as a cluster's would be."""

from types import SimpleNamespace

import msgspec
import pytest

from quota import ResourceList
from quota.elastic import Options
from quota.elastic.engine import Engine, NodeInfo
from quota.objects.decode import decode, decode_object
from quota.objects.kinds import FLAVORS, find_kind
from quota.objects.meta import Labels
from quota.steps import finish
from server.service.settings import Settings
from server.service.state import State
from server.webhook.review import Reviewer
from server.webhook.wire import Request

PREFIX = "quota.scheduling.koordinator.sh/"


def manifest(kind, name, spec, api_version="fairweir.io/v1alpha1", **metadata):
    metadata = {"name": name, "uid": f"{kind}/{metadata.get('namespace')}/{name}", **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def group(name, cpu=0, **spec):
    return manifest("QuotaGroup", name, {"min": {"cpu": cpu}, "max": {"cpu": 100}, **spec})


def elastic(name, namespace="a", cpu=0, api_group="sigs.k8s.io", **metadata):
    spec = {"min": {"cpu": cpu}, "max": {"cpu": 100}}
    version = f"scheduling.{api_group}/v1alpha1"
    return manifest("ElasticQuota", name, spec, version, namespace=namespace, **metadata)


def flavor(name, model, **spec):
    return manifest("Flavor", name, {"nodeLabels": {"model": model}, **spec})


class World:
    def __init__(self, *objects, shadow=False):
        options = Options(in_cluster=True, queue=True)
        self.state = State(Settings(options=options, shadow=shadow), Engine(options))
        self.state.engine.put_node(
            "n", NodeInfo("n", ResourceList({"cpu": 100, "nvidia.com/gpu": 8}), Labels(model="h100"))
        )
        for each in objects:
            record, stored = decode_object(each), self.state.engine.quota_objects
            kind = find_kind(record.api_version, record.kind)
            stored.put_flavor(record) if kind is FLAVORS else stored.put(kind, record)
            finish(stored.review())

    async def write(self, old, new):
        """The outcome, and all that the user is told."""
        api_group, version = (new or old)["apiVersion"].split("/")
        request = {
            "uid": "1",
            "kind": {"group": api_group, "version": version, "kind": (new or old)["kind"]},
            "operation": "UPDATE" if old and new else "CREATE" if new else "DELETE",
            "oldObject": old,
            "object": new,
        }
        nothing_to_wait_for = SimpleNamespace(client=None, cache=SimpleNamespace(served=lambda _: False))
        reviewer = Reviewer(self.state, nothing_to_wait_for)
        answer = await reviewer.answer(decode(msgspec.json.encode(request), Request))
        return answer.outcome, "\n".join([answer.refusal, *answer.warnings]).strip()


ORG, A, B = group("org", 10), group("a", 8, parent="org"), group("b", 8, parent="org")
HELD = group("a", 50, parent="org")
H100, ON_H100 = flavor("h100", "h100"), group("g", max={"cpu": 100, "cpu@h100": 4})
OLDER, YOUNGER = (
    elastic("q", creationTimestamp="2020-01-01T00:00:00Z"),
    elastic("q", "b", creationTimestamp="2021-01-01T00:00:00Z"),
)
UNREADABLE = group("u", max={"cpu": "lots"})
CASES = {
    "a child that fits": ([ORG], None, A, "allowed", ""),
    "a child that does not": ([ORG, A], None, B, "refused", "group org: min.cpu: the mins of org's children"),
    "a parent that shrinks": ([ORG, A], ORG, group("org", 7), "refused", "spec.min.cpu: the mins"),
    "a cycle": ([ORG, A], ORG, group("org", 8, parent="a"), "refused", "cycle"),
    "a partial repair": ([ORG, A, B], B, group("b", 5, parent="org"), "warned", "add up to 13"),
    "worse still": ([ORG, A, B], B, group("b", 9, parent="org"), "refused", "add up to 17"),
    "a partial repair of a held edit": ([ORG, A, HELD], HELD, group("a", 30, parent="org"), "warned", "30"),
    "a held edit undone": ([ORG, A, HELD], HELD, A, "allowed", ""),
    "a label on a broken group": (
        [ORG, A, B],
        B,
        B | {"metadata": B["metadata"] | {"labels": {"x": "y"}}},
        "allowed",
        "",
    ),
    "a child before its parent": ([], None, A, "warned", "org does not exist; the group's pods wait"),
    "its parent": ([A], None, ORG, "allowed", ""),
    "its parent, too small": ([A, B], None, ORG, "refused", "add up to 16"),
    "a move to no parent": ([ORG, A], A, group("a", 8, parent="ogr"), "refused", "ogr does not exist"),
    "a group before its flavor": ([], None, ON_H100, "warned", "there is no flavor 'h100'"),
    "a parent deleted first": ([ORG, A], ORG, None, "warned", "org has children: a"),
    "a leaf deleted": ([ORG, A], A, None, "allowed", ""),
    "an unknown object deleted": ([], A, None, "allowed", ""),
    "a namespace claimed twice": (
        [group("x", namespaces=["n"])],
        None,
        group("y", namespaces=["n"]),
        "refused",
        "group x also claims namespace n",
    ),
    "a name that is taken": ([OLDER], None, YOUNGER, "refused", "ElasticQuota a/q has this name"),
    "a name taken across API groups": (
        [elastic("a")],
        None,
        elastic("z", api_group="x-k8s.io"),
        "refused",
        "a/a has this name",
    ),
    "the name's loser edited": (
        [OLDER, YOUNGER],
        YOUNGER,
        elastic("q", "b", 1),
        "warned",
        "a/q has this name",
    ),
    "a QuotaGroup that takes over": ([OLDER], None, group("q"), "allowed", ""),
    "an ElasticQuota that is passed over": ([group("q")], None, OLDER, "warned", "this object is ignored"),
    "a min above the max": ([], None, elastic("q", cpu=101), "refused", "spec.min.cpu: 101 is more"),
    "a bad annotation": (
        [],
        None,
        elastic("q", annotations={PREFIX + "shared-weight": "x"}),
        "refused",
        "annotation",
    ),
    "a misspelt label": (
        [elastic("q")],
        elastic("q"),
        elastic("q", labels={PREFIX + "parnet": "x"}),
        "warned",
        "stays in force",
    ),
    "an unreadable object": ([], None, UNREADABLE, "refused", "cannot be read"),
    "an unreadable object kept": ([], UNREADABLE, UNREADABLE, "warned", "cannot be read"),
    "an unreadable object mended": ([], UNREADABLE, group("u"), "allowed", ""),
    "an unreadable object deleted": ([], UNREADABLE, None, "allowed", ""),
    "advice on itself": ([], None, group("g", max={"cpu": 1, "memory": 64}), "warned", "64 is in bytes"),
    "a budget of no resource": (
        [],
        None,
        group("g", budget={"period": "Day", "hours": {"gpu": 1}}),
        "warned",
        "spec.budget.hours.gpu: no pod can ask for this",
    ),
    "a budget of nearly a resource": (
        [],
        None,
        group("g", budget={"period": "Day", "hours": {"nvidia.com/gpus": 1}}),
        "warned",
        "no node has nvidia.com/gpus; did you mean nvidia.com/gpu?",
    ),
    "advice on its parent": (
        [ORG],
        None,
        group("g", parent="org", max={"cpu": 200}),
        "warned",
        "out of reach",
    ),
    "advice on a stranger": (
        [ORG],
        None,
        group("g", min={}, max={"memory": "1Gi"}),
        "warned",
        "which org is guaranteed",
    ),
    "a flavor that loses its nodes": (
        [H100, ON_H100],
        H100,
        flavor("h100", "h10"),
        "refused",
        "no node has these",
    ),
    "an unused flavor that does": ([H100], H100, flavor("h100", "h10"), "allowed", ""),
    "an invalid flavor": ([], None, flavor("f", "f", capacity={"cpu@f": 1}), "refused", "plain resource"),
    "flavors that overlap": ([H100], None, flavor("twin", "h100"), "warned", "it overlaps flavor h100"),
    "one flavor too many": (
        [flavor(f"f{n}", str(n)) for n in range(64)],
        None,
        H100,
        "refused",
        "at most 64",
    ),
    "a flavor deleted in use": ([H100, ON_H100], H100, None, "warned", "group g names the flavor h100"),
}


@pytest.mark.parametrize(("objects", "old", "new", "outcome", "told"), CASES.values(), ids=CASES)
async def test_the_outcome_of_a_write(objects, old, new, outcome, told):
    world = World(*objects)
    version = world.state.engine.view.version
    got, text = await world.write(old, new)
    assert (got, told in text) == (outcome, True), text
    assert world.state.engine.view.version == version


async def test_shadow_mode_warns_in_place_of_refusing():
    outcome, text = await World(ORG, A, shadow=True).write(None, B)
    assert outcome == "would_refuse"
    assert text.startswith("outside shadow mode this would be refused: group org: min.cpu")


async def test_a_selector_that_another_group_shares_is_warned_of():
    selector = {"matchLabels": {"team": "ml"}}
    world = World(group("first", namespaceSelector=selector))
    world.state.engine.quota_objects.put_namespace("ml", {"team": "ml"})
    _, text = await world.write(None, group("second", namespaceSelector=selector))
    assert "first also selects ml" in text
