"""What explain says of a gang's members, and of drivers and their later pods."""

import math

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, Reason
from quota.elastic.engine import findings, no_disruption_budgets, wording
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels, OwnerReference
from quota.steps import finish
from server.rpc.generated.insight_pb2 import ExplainResponse
from server.rpc.insight_replies import write_explanation
from server.service.explain import Explanation
from tests.support.gang_cases import RACKS, add, cluster, gang
from tests.support.gang_world import nodes
from tests.support.inside import plans_of, turns
from tests.support.reclaim_world import group, node


def explained(engine, pod, budgets=no_disruption_budgets):
    explainer = engine.explainer(lambda each: findings.Owner("Job", each.uid.partition("-")[0]))
    return finish(explainer.explain(pod, None, budgets, math.inf))


def said(engine, pod, *labels, budgets=no_disruption_budgets, reclaim="on", shadow=False, **server):
    found = explained(engine, pod, budgets)
    lines = wording.details(found, reclaim, shadow, **server)
    return [wording.headline(found)] * ("" in labels) + [it for it in lines if it.partition(":")[0] in labels]


def reply(engine, pod, budgets=no_disruption_budgets):
    return write_explanation(Explanation(explained(engine, pod, budgets), "", []), shadow=False)


def test_every_member_is_told_what_the_gang_needs_and_what_is_kept_for_it():
    engine = cluster(group("a", 24), group("b", 8), reserve_after=0)
    for number in range(2):
        add(engine, f"web-{number}", "b", 1, f"n{number}")
    members = gang(engine, "train", "a", 3)
    for pod in members:
        assert said(engine, pod, "", "Gang", "Min", "Remedy", "Queue", "Kept") == [
            f"{pod.key} waits with gang train, which needs 24 gpu on 3 nodes; 30 are free, "
            "but there is room for 2 of its 3 pods.",
            "Gang: train has a minimum of 3 pods; 3 exist and none runs.",
            "Min: the gang is within a's effective min.",
            "Remedy: free or add nodes for 1 more of its pods.",
            "Queue: it is number 1 of 1 in a's queue.",
            "Kept: gpu=24 on nodes n0, n2 and n3 for this gang, which is the head of a's queue. "
            "No pod behind it in any group may take what is freed.",
        ]
    assert "Stays: Job web of group b has 1 gpu: b has no more than its effective min of 8 gpu." in said(
        engine, members[1], "Stays"
    )
    needs = reply(engine, members[2]).gang.needs
    assert (needs.requests, needs.free, needs.nodes, needs.pods_with_room) == (
        {"gpu": "24"},
        {"gpu": "30"},
        3,
        2,
    )


def test_a_pod_that_a_gang_holds_back_is_told_of_the_gang_and_its_nodes():
    engine = cluster(group("a", 32), group("b", 2), nodes=[*RACKS, node("cpu", gpu=4)], reserve_after=0)
    add(engine, "web", "b", 1, "n0")
    gang(engine, "train", "a", 4)
    small = add(engine, "small", "a", 8, created=1)
    engine.set_time(2)
    assert said(engine, small, "Queue", "Kept") == [
        "Queue: it is number 2 of 2 in a's queue, behind gang train.",
        "Kept: gpu=32 on nodes n0, n1, n2 and 1 more for gang train, which is the head of a's queue.",
    ]
    [against] = reply(engine, small).queue.reserved_against
    assert (against.gang, against.node_names) == ("train", ["n0", "n1", "n2", "n3"])


def test_the_turns_of_an_admitted_gang_are_one_reservation():
    engine = cluster(group("a", 32))
    *members, surplus = gang(engine, "train", "a", 4, count=5)
    assert said(engine, members[2], "Kept") == [
        "Kept: gpu=32 on nodes n0, n1, n2 and 1 more for this gang, which has its turn."
    ]
    assert said(engine, add(engine, "late", "a", created=1), "Kept")[1:] == [
        "Kept: gpu=32 on nodes n0, n1, n2 and 1 more for gang train, which has its turn."
    ]
    assert "beyond its minimum" in said(engine, surplus, "", "Limit", "Remedy")[-1]
    assert reply(engine, surplus).gang.beyond_minimum


def test_limits_and_remedies_are_the_whole_gangs():
    engine = cluster(group("a", 8, 24))
    add(engine, "old", "a", 8, "n0")
    members = gang(engine, "train", "a", 3)
    assert said(engine, members[1], "Limit", "Remedy", "Or") == [
        "Limit: a uses 8 gpu against a max of 24, and the gang asks for 24.",
        "Remedy: free 8 gpu in a.",
        "Or: raise a's max for gpu to 32.",
    ]
    engine.apply_quota(group("a", 8, 32))
    assert turns(engine).keys() == {pod.uid for pod in members}


def test_a_gang_that_is_larger_than_its_max_is_told_the_max_that_admits_it():
    engine = cluster(group("a", 8, 16))
    assert said(engine, gang(engine, "train", "a", 3)[2], "", "Limit", "Remedy", "Or") == [
        "train-2 is refused: quota group a can never fit gang train: it would exceed its max for gpu (16).",
        "Limit: the gang alone asks for 24 gpu, and a's max is 16.",
        "Remedy: raise a's max for gpu to 24.",
        "Or: make the gang smaller; waiting cannot help.",
    ]


def test_a_higher_max_is_not_promised_to_be_enough_where_it_lets_a_rival_gang_in():
    children = [group(name, 0, 24, parent="p") for name in "ab"]
    engine = cluster(group("p", 0, 4, is_parent=True), *children)
    gang(engine, "rival", "b", 2)
    [remedy] = explained(engine, gang(engine, "train", "a", 4, gpu=4)[0]).remedies
    raises_min = any(step.action is findings.Action.RAISE_MIN for step in remedy.steps)
    assert remedy.sufficient and raises_min


def test_a_gang_that_no_domain_could_hold_is_told_so():
    engine = cluster(group("a", 32))
    assert said(engine, gang(engine, "train", "a", 3, topology="rack")[0], "", "Room", "Remedy") == [
        "train-0 waits with gang train, which needs 24 gpu for 3 pods with one value of rack; "
        "in rack=r0, which has the most room, 16 are free.",
        "Room: even if they were empty, the nodes with one value of rack could not hold all of its pods.",
        "Remedy: add nodes with rack=r0 for 1 more of its pods.",
    ]


def test_reclaim_is_told_for_the_gang_and_names_a_gang_that_goes_whole():
    engine = cluster(group("a", 32), group("b"))
    gang(engine, "old", "b", 2, on=["n0", "n1"])
    members = gang(engine, "train", "a", 4)
    assert said(engine, members[3], "Reclaim", reclaim="off") == [
        "Reclaim: it is off, but would evict all of gang old (2 pods), to make room on nodes n0, n1, n2 and 1 more."
    ]
    assert reply(engine, members[3]).reclaim.victim_gangs == ["old"]
    [plan] = plans_of(engine, 1)
    engine.commit(plan)
    [line] = said(engine, members[3], "Reclaim")
    assert line.startswith(
        "Reclaim: room on nodes n0, n1, n2 and 1 more is kept for this gang, which waits for"
    )
    assert "old-0" in line and "old-1" in line


def test_an_incomplete_gang_says_how_many_pods_of_which_role_are_missing():
    engine = cluster(group("a", 32))
    pod = add(engine, "ray-0", "a", gang=Gang("ray", role="worker", role_size=2, roles=("head", "worker")))
    assert said(engine, pod, "Gang", "Missing", "Queue") == [
        "Gang: ray has a minimum of 3 pods; 1 exists and none runs.",
        "Missing: 2 pods, with 1 of role head and 1 of role worker.",
    ]
    assert reply(engine, pod).gang.missing_by_role == {"head": 1, "worker": 1}


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"schedulable": False}, "is gated, or left to another scheduler"),
        ({"gpu": 9}, "could not start even alone: the pod is too large for n0, n1, n2 and 1 more"),
        (
            {"placement": Placement(node_selector=Labels(rack="none"))},
            "could not start even alone: the pod's node selector or affinity rules out n0, n1, n2 and 1 more",
        ),
        (
            {"gpu": 99},
            "could not start even alone: quota group a can never fit this pod: it would exceed its max for gpu (50)",
        ),
    ],
)
def test_each_member_is_told_why_one_of_them_could_not_start_alone(fields, why):
    engine = cluster(group("a", 32, 50))
    for pod in (*gang(engine, "train", "a", 2, 1), add(engine, "odd", "a", gang=Gang("train", 2), **fields)):
        assert said(engine, pod, "Member") == [f"Member: odd {why}."]


@pytest.mark.parametrize(
    ("quota", "stated", "line"),
    [
        ("b", Gang("train", 3), "the quota group is a for train-0 and 1 more; b for odd"),
        ("a", Gang("train", 4), "the size is 3 for train-0 and 1 more; 4 for odd"),
        ("a", Gang("train", 3, "zone"), "the topology key is rack for train-0 and 1 more; zone for odd"),
        ("a", Gang("train", problem="size 'x' is no number"), "for odd, size 'x' is no number"),
    ],
)
def test_an_invalid_gang_names_the_pods_that_disagree(quota, stated, line):
    engine = cluster(group("a", 32), group("b"))
    [pod, _], _ = gang(engine, "train", "a", 3, 2, topology="rack"), add(engine, "odd", quota, gang=stated)
    assert said(engine, pod, "Member") == [f"Member: {line}."]
    assert explained(engine, pod).decision.reason is Reason.INVALID_GANG
    assert "odd" in reply(engine, pod).gang.disagreeing_pods


@pytest.mark.parametrize(
    ("server", "rest"),
    [
        ({}, "and its bound pods are evicted in 500s unless the rest start first"),
        (
            {"budgets": lambda _: {"ns/train": 1}},
            "and its bound pods are due to be evicted in 500s, "
            "but PodDisruptionBudget ns/train does not let all its bound pods go",
        ),
        (
            {"paused_by": "ops/a", "reclaim": "off"},
            "and its bound pods are due to be evicted in 500s, "
            "but ElasticQuota ops/a has the annotation fairweir.io/pause-evictions",
        ),
        (
            {"shadow": True},
            "and its bound pods are due to be evicted in 500s, but this server evicts nothing",
        ),
    ],
)
def test_a_partly_bound_gang_says_when_it_is_taken_back_and_what_keeps_that_from_happening(server, rest):
    engine = cluster(group("a", 24), group("b", 8), nodes=RACKS[:3])
    add(engine, "web", "b", 1, "n2")
    members = gang(engine, "train", "a", 3, on=["n0", "n1"])
    turns(engine)
    engine.set_time(100)
    for pod in members:
        lines = said(engine, pod, "Gang", **server)
        assert lines[0] == "Gang: train has a minimum of 3 pods; 3 exist and 2 run."
        assert lines[-1] == f"Gang: it is partly bound, {rest}."


def test_a_gang_that_was_taken_back_says_how_long_it_backs_off():
    engine = cluster(group("a", 16), group("b", 8), nodes=RACKS[:2])
    add(engine, "web", "b", 1, "n1")
    bound, waiting = gang(engine, "train", "a", 2, on=["n0"])
    turns(engine)
    engine.set_time(600)
    engine.commit(engine.plan_take_back())
    engine.delete_pod(bound.uid)
    engine.apply_pod(replace(bound, uid="again", node_name=""))
    assert reply(engine, waiting).gang.backoff_seconds > 0
    assert said(engine, waiting, "Gang")[1].startswith(
        "Gang: its last start failed, and it is back in the queue in"
    )


def test_a_bound_member_says_which_gang_it_is_in():
    engine = cluster(group("a", 32))
    assert said(engine, gang(engine, "train", "a", 2, on=["n2", "n3"], topology="rack")[0], "", "Gang") == [
        "train-0 is bound to node n2.",
        "Gang: train has a minimum of 2 pods; 2 exist and 2 run, on nodes with rack=r1.",
    ]


def test_a_driver_says_what_is_set_aside_for_its_later_pods():
    engine = cluster(group("a", 0, 8, "cpu"))
    driver = add(engine, "driver", "a", 0, "n0", 1, gang=Gang("app", 1, later_requests=ResourceList(cpu=5)))
    add(engine, "first", "a", 0, "n0", 2, gang=Gang("app"))
    second = add(engine, "second", "a", 0, "", 2, gang=Gang("app"))
    assert said(engine, driver, "Later") == [
        "Later: this pod declares 5 cpu for the pods that it will create, and 3 cpu is set aside."
    ]
    assert said(engine, second, "Later") == [
        "Later: 2 cpu of this pod's request comes out of what its driver set aside."
    ]


def test_a_waiting_driver_is_judged_with_what_it_declares():
    engine = cluster(group("a", 0, 8))
    add(engine, "old", "a", 4, "n0")
    driver = add(engine, "driver", "a", 0, "", 1, gang=Gang("app", 1, later_requests=ResourceList(gpu=6)))
    assert said(engine, driver, "Limit", "Remedy") == [
        "Limit: a uses 4 gpu against a max of 8, and the gang asks for 6.",
        "Remedy: free 2 gpu in a.",
    ]


def drivers_and_executors(most, drivers):
    engine, pods = cluster(group("a", 0, most, "cpu")), []
    for name in (f"driver-{n}" for n in range(drivers)):
        owner = OwnerReference(kind="Pod", name=name, uid=name)
        pods += [add(engine, name, "a", 0, "n0", 1), add(engine, f"of-{name}", "a", 0, "", 2, owner=owner)]
    return engine, pods


def test_drivers_that_fill_their_group_are_told_of_the_deadlock_and_the_annotation():
    engine, pods = drivers_and_executors(most=3, drivers=3)
    for pod in pods:
        stuck, remedy = said(engine, pod, "Stuck", "Remedy")
        assert stuck.startswith(
            "Stuck: a is in a deadlock. The drivers driver-0, driver-1 and driver-2 hold 3 cpu"
        )
        assert remedy.endswith('fairweir.io/later-requests: "cpu=2".')
    assert reply(engine, pods[1]).deadlock.drivers_total == 3


def test_it_is_no_deadlock_if_an_executor_fits_once_other_pods_end_or_never_could():
    engine, pods = drivers_and_executors(most=4, drivers=2)
    add(engine, "batch", "a", 0, "n0", 2)
    assert said(engine, pods[1], "Stuck", "Remedy") == ["Remedy: free 2 cpu in a."]
    engine, pods = drivers_and_executors(most=2, drivers=2)
    assert not said(engine, pods[1], "Stuck")


def test_the_unmet_guarantee_counts_a_gang_whole_and_an_incomplete_one_not_at_all():
    def unmet(least, size, count):
        engine = cluster(group("a", least), group("b"))
        gang(engine, "old", "b", 4, on=[each.name for each in RACKS])
        gang(engine, "train", "a", size, count)
        return finish(engine.view.unmet_guarantees(finish(engine.view.unplaced_pods()))).get(("a", "gpu"), 0)

    assert unmet(24, 3, 3) == 24
    assert unmet(16, 3, 3) == 0
    assert unmet(24, 3, 2) == 0
    assert unmet(24, 2, 3) == 16


def test_a_partly_bound_gangs_own_members_are_not_in_its_way():
    engine = cluster(group("a", 24), group("b", 8), nodes=[*RACKS[:3], *nodes(2, 4, "small")])
    add(engine, "web", "b", 8, "n2")
    waiting = gang(engine, "train", "a", 3, on=["n0", "n1"])[2]
    assert [each.node for each in explained(engine, waiting).obstacles] == ["n2"]
    assert not [line for line in said(engine, waiting, "Stays", "Remedy", "Or") if "Job train" in line]


def test_a_gang_whose_pod_group_is_missing_is_told_that_the_same_pods_will_start():
    engine = cluster(group("a", 32))
    pod = add(engine, "train-0", "a", gang=Gang("train", problem="its PodGroup train does not exist"))
    remedy, other = said(engine, pod, "Remedy", "Or")
    assert "the same pods start" in remedy and "waiting cannot help" not in remedy + other
    engine.apply_pod(replace(pod, gang=Gang("train", 1)))
    assert turns(engine).keys() == {pod.uid}


def test_a_remedy_that_satisfies_only_quota_says_that_room_is_needed_too():
    children = [group(name, 16, 42, parent="p") for name in "ab"]
    engine = cluster(group("p", 32, 42, is_parent=True), *children, nodes=[*RACKS, *nodes(4, 4, "small")])
    gang(engine, "old", "b", 4, on=[each.name for each in RACKS])
    assert said(engine, gang(engine, "train", "a", 2)[0], "Remedy") == [
        "Remedy: free 6 gpu in b; the gang would then still need room on nodes."
    ]


def test_an_executor_above_the_max_is_told_the_max_that_admits_it_beside_the_head():
    engine = cluster(group("a", 0, 6, "cpu"), reserve_after=0)
    later = ResourceList(cpu=4)
    add(engine, "driver", "a", 0, "n0", 1, gang=Gang("app", 1, later_requests=later))
    add(engine, "first", "a", 0, "n0", 4, gang=Gang("app"))
    add(engine, "next", "a", 0, "", 1, gang=Gang("next", 1, later_requests=later))
    extra = add(engine, "extra", "a", 0, "", 2, gang=Gang("app"), created=1)
    engine.set_time(2)
    assert said(engine, extra, "Remedy") == ["Remedy: raise a's max for cpu to 12."]
    engine.apply_quota(group("a", 0, 12, "cpu"))
    assert extra.uid in turns(engine)


def test_members_on_nodes_that_are_not_ready_are_not_said_to_run():
    engine = cluster(group("a", 32))
    members = gang(engine, "train", "a", 2, on=["n0", "n1"])
    engine.put_node("n0", replace(RACKS[0], ready=False))
    assert said(engine, members[1], "Gang") == [
        "Gang: train has a minimum of 2 pods; 2 exist and 2 are bound. Of those, 1 is on a node that is not ready."
    ]


@pytest.mark.parametrize("quota", ["a", "b"])
def test_a_pod_is_told_of_the_place_that_is_kept_for_a_members_replacement(quota):
    engine = cluster(group("a", 16, 16), group("b", 8), nodes=RACKS[:2])
    gone, _ = gang(engine, "train", "a", 2, on=["n0", "n1"])
    turns(engine)
    engine.delete_pod(gone.uid)
    late = add(engine, "late", quota, created=1)
    engine.set_time(30)
    assert said(engine, late, "Kept")[-1] == (
        "Kept: gpu=8 on node n0 for a replacement in gang train, which runs and has lost a member. "
        "It is kept for up to 60s more."
    )
    [kept] = reply(engine, late).queue.reserved_against
    assert (kept.kind, kept.node_names) == (ExplainResponse.RESERVATION_KIND_VACANCY, ["n0"])
