"""What explain says where a guarantee cannot be met, or GPUs stand idle."""

import itertools

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine, seen_from_its_namespace, wording
from quota.elastic.explain.findings import Owner
from quota.elastic.model.placement import Placement, PodSelector, PodTerm
from quota.objects.meta import Labels, LabelSelector, OwnerReference
from quota.objects.node import Taint
from quota.steps import finish
from tests.support.inside import state_of
from tests.support.reclaim_world import group, node

TAINT = (Taint(key="k", effect="NoSchedule"),)


def cluster(*specs, nodes=None, **options):
    engine = Engine(Options(in_cluster=True, queue=True, **options))
    engine.apply_quotas(specs)
    for each in nodes or [node("n", gpu=4), node("idle", taints=TAINT, gpu=64)]:
        engine.put_node(each.name, each)
    return engine


def add(engine, name, quota, gpu, on="", **fields):
    engine.apply_pod(
        pod := QuotaPod(name, quota=quota, requests=ResourceList(gpu=gpu), node_name=on, **fields)
    )
    return pod


def said(engine, pod, *labels, budgets=lambda _: {}, reclaim="on", shadow=False, for_tenant=False, **server):
    explainer = engine.explainer(lambda each: Owner("Job", each.key.partition("-")[0]))
    found = finish(explainer.explain(pod, None, budgets, float("inf")))
    lines = wording.details(
        seen_from_its_namespace(found) if for_tenant else found, reclaim, shadow, **server
    )
    return [line for line in lines if line.partition(":")[0] in labels]


def test_it_names_the_node_who_is_on_it_why_each_stays_and_what_to_do():
    engine = cluster(group("a", 1), group("b", 4), group("c"))
    add(engine, "safe", "a", 1, "n")
    add(engine, "web-0", "c", 1, "n")
    add(engine, "batch", "c", 1, "n")
    add(engine, "stray", DEFAULT, 1, "n")
    pod = add(engine, "large", "b", 4)
    assert said(
        engine,
        pod,
        "Min",
        "Room",
        "Stays",
        "Remedy",
        "Or",
        budgets=lambda each: {"ns/web": 0} if "web" in each.uid else {},
    ) == [
        "Min: the pod is within b's effective min.",
        "Room: node n would still lack 3 gpu after evicting 1 pod.",
        "Stays: Job web of group c has 1 gpu: PodDisruptionBudget ns/web allows no more evictions.",
        f"Stays: Job stray of group {DEFAULT} has 1 gpu: reclaim never evicts from that group.",
        "Stays: Job safe of group a has 1 gpu: a has no more than its effective min of 1 gpu.",
        "Remedy: let PodDisruptionBudget ns/web allow more evictions.",
        "Or: move Job stray into a quota group; --require-group refuses such pods.",
        "Or: keep a's pods off the nodes that b needs, or lower a's min for gpu.",
        "Or: add a node that the pod can use.",
    ]


@pytest.mark.parametrize(
    ("quota", "fields", "why"),
    [
        ("b", {}, "it is in this pod's own group"),
        ("a", {"evictable": False}, "DaemonSet and static pods are never evicted"),
        ("a", {"non_preemptible": True}, "it is non-preemptible, within a's min"),
        ("a", {"terminates_at": -100.0}, "it is still there past its grace period"),
    ],
)
def test_each_reason_to_stay_is_told(quota, fields, why):
    engine = cluster(group("a", 4), group("b", 8))
    add(engine, "holder", quota, 4, "n", **fields)
    assert said(engine, add(engine, "waits", "b", 4), "Stays") == [
        f"Stays: Job holder of group {quota} has 4 gpu: {why}."
    ]


def test_a_pod_beyond_its_min_is_told_that_this_is_why_borrowers_stay():
    engine = cluster(group("a"), group("b", 2))
    add(engine, "holder", "a", 4, "n")
    assert said(engine, add(engine, "waits", "b", 4), "Min", "Remedy") == [
        "Remedy: raise b's min for gpu until it covers this pod."
    ]


def test_a_pod_beyond_its_runtime_is_told_that_this_is_why_other_groups_stay():
    engine = cluster(group("a", 2), group("b", 2), nodes=[node("n", gpu=4)])
    add(engine, "holder", "a", 3, "n")
    add(engine, "own", "b", 1, "n")
    assert said(engine, add(engine, "waits", "b", 2, priority=5), "Stays") == [
        "Stays: Job holder of group a has 3 gpu: this pod is beyond b's runtime, and so may displace only pods of b."
    ]


def test_the_ancestor_whose_min_keeps_a_pod_is_named_and_the_pods_own_job_is_not_to_be_ended():
    engine = cluster(group("p", 3, is_parent=True), group("a", 1, parent="p"), group("b", 4))
    add(engine, "web", "a", 3, "n")
    add(engine, "train-0", "b", 1, "n")
    assert said(engine, add(engine, "train-1", "b", 1), "Stays", "Remedy", "Or") == [
        "Stays: Job web of group a has 3 gpu: p, which a is under, has no more than its effective min of 3 gpu.",
        "Stays: Job train of group b has 1 gpu: it is this pod's own workload.",
        "Remedy: keep a's pods off the nodes that b needs, or lower p's min for gpu.",
        "Or: wait for the running pods of Job train to end, or run fewer of them at once.",
        "Or: add a node that the pod can use.",
    ]


def test_two_budgets_on_one_pod_are_told_as_such():
    engine = cluster(group("a"), group("b", 4))
    add(engine, "web", "a", 4, "n")
    lines = said(engine, add(engine, "waits", "b", 4), "Remedy", budgets=lambda _: {"ns/x": 0, "ns/y": 0})
    assert lines == ["Remedy: let only one of ns/x and ns/y select the pods of Job web."]


def test_a_full_parent_is_named_with_the_pods_that_cannot_leave_it():
    engine = cluster(group("p", 4, 4, is_parent=True), group("a", parent="p"), group("b", 4, parent="p"))
    add(engine, "web", "a", 4, "idle")
    assert said(engine, add(engine, "waits", "b", 4), "Room", "Stays", budgets=lambda _: {"ns/web": 0}) == [
        "Room: group p would lack 4 gpu.",
        "Stays: Job web of group a has 4 gpu: PodDisruptionBudget ns/web allows no more evictions.",
    ]


def beside_a_keeper(*more, lends=0, **options):
    """To evict a's pod empties n8, but a keeps 6 of its 8 GPUs. So 4 of c's pods have to go too."""
    nodes = [node("n8", gpu=8), node("n4", gpu=4), node("n2", taints=TAINT, gpu=2)]
    specs = group("a", 6, lending_limit={"gpu": lends}), group("b", 6), *(more or [group("c", 2)])
    engine = cluster(*specs, nodes=nodes, backfill=True, **options)
    add(engine, "large", "a", 8, "n8")
    return engine, add(engine, "waits", "b", 6)


def add_web(engine, **fields):
    for number in range(6):
        add(engine, f"web-{number}", "c", 1, "n4" if number < 4 else "n2", **fields)


def web_allows(evictions):
    return lambda pod: {"c/web": evictions} if "web" in pod.uid else {}


def test_a_budget_that_runs_out_is_named_where_the_lack_arises_only_once_a_keepers_pod_is_taken():
    engine, pod = beside_a_keeper()
    add_web(engine)
    assert said(engine, pod, "Room", "Stays", "Remedy", "Or", budgets=web_allows(1)) == [
        "Room: the pool would still lack 3 gpu after evicting 2 pods, as a does not lend all that would be freed.",
        "Stays: Job web of group c has 5 gpu in 5 pods: PodDisruptionBudget c/web allows no more evictions.",
        "Remedy: let PodDisruptionBudget c/web allow more evictions.",
        "Or: let a lend more of its min.",
    ]
    assert "will evict" in said(engine, pod, "Reclaim", budgets=web_allows(4))[0]
    engine, pod = beside_a_keeper(lends=3)
    add_web(engine)
    assert "will evict" in said(engine, pod, "Reclaim", budgets=web_allows(1))[0]


@pytest.mark.parametrize("quota", ["a", "c"])
def test_a_group_that_goes_at_any_pause_of_the_search_leaves_an_answer(quota):
    for pause in itertools.count():
        engine, pod = beside_a_keeper()
        add_web(engine)
        steps = engine.explainer(lambda each: Owner("Pod", each.key)).explain(pod, None, web_allows(1), 1000)
        if len(list(itertools.islice(steps, pause + 1))) <= pause:
            break
        for uid in [uid for uid, info in engine.view.pods.items() if info.group == quota]:
            engine.delete_pod(uid)
        engine.delete_quota(quota)
        assert wording.headline(finish(steps)).startswith("waits ")
    assert pause > 10


def test_a_tenant_is_told_of_that_budget_without_its_name():
    engine, _ = beside_a_keeper()
    add_web(engine, namespace="c")
    pod = add(engine, "waits", "b", 6, namespace="b")
    lines = " ".join(said(engine, pod, "Room", "Stays", "Remedy", budgets=web_allows(1), for_tenant=True))
    assert "a does not lend" in lines and "PodDisruptionBudget" in lines and "web" not in lines


def test_a_min_that_is_reached_part_way_is_named_beside_the_budget():
    engine, pod = beside_a_keeper(group("c"), group("d", 2))
    for number in range(3):
        add(engine, f"batch-{number}", "d", 1, "n4")
    add(engine, "web-0", "c", 1, "n4")
    add(engine, "web-1", "c", 2, "n2")
    assert said(engine, pod, "Stays", budgets=web_allows(0)) == [
        "Stays: Job web of group c has 3 gpu in 2 pods: PodDisruptionBudget c/web allows no more evictions.",
        "Stays: Job batch of group d has 2 gpu in 2 pods: "
        "d would be left with no more than its effective min of 2 gpu.",
    ]


def test_borrowers_on_other_nodes_that_are_never_evicted_are_named():
    engine, pod = beside_a_keeper(gates=True)
    add_web(engine, namespace="open", evictable=False)
    [stays] = said(engine, pod, "Stays")
    assert stays.endswith("6 pods: quota is not enforced in namespace open, so its pods are never evicted.")


def test_the_node_that_is_named_with_the_victims_is_told_as_the_one_that_gets_room():
    engine, pod = beside_a_keeper()
    add_web(engine)
    assert said(engine, pod, "Reclaim")[0].endswith("and 2 more, to make room on node n8.")


def test_a_budget_that_runs_out_only_after_hundreds_of_evictions_is_named():
    specs = (
        group("p", 300, 300, is_parent=True),
        group("c", 0, 300, parent="p"),
        group("b", 300, 300, parent="p"),
    )
    engine = cluster(*specs, nodes=[node("n", gpu=300), node("idle", taints=TAINT, gpu=300)])
    for number in range(300):
        add(engine, f"web-{number}", "c", 1, "idle")
    room, stays = said(engine, add(engine, "waits", "b", 300), "Room", "Stays", budgets=web_allows(200))
    assert room == "Room: group p would still lack 100 gpu after evicting 200 pods."
    assert stays.endswith("100 pods: PodDisruptionBudget c/web allows no more evictions.")


def test_a_min_that_is_not_scaled_while_a_group_is_invalid_is_not_called_the_effective_one():
    engine = cluster(group("a", 6), group("b", 6), nodes=[node("n", gpu=8)])
    add(engine, "holder", "a", 6, "n")
    state_of(engine).doubts.broken["other"] = "its min cannot be read"
    assert said(engine, add(engine, "waits", "b", 4), "Stays") == [
        "Stays: Job holder of group a has 6 gpu: a has no more than its full min of 6 gpu, "
        "which counts while a group is invalid or a namespace has just lost its group."
    ]


def test_a_parents_own_pods_are_told_as_kept_by_what_is_left_of_its_min():
    engine = cluster(group("p", 8, is_parent=True), group("b", 4, parent="p"))
    add(engine, "holder", "p", 4, "n")
    assert said(engine, add(engine, "waits", "b", 4), "Stays") == [
        "Stays: Job holder of group p has 4 gpu: p has no more than its min leaves for such pods."
    ]


def test_where_no_node_accepts_the_pod_each_is_told_with_its_reason():
    h100 = Labels(model="h100")
    nodes = [node("t4", gpu=8), node("small", h100, gpu=2), node("dead", h100, ready=False, gpu=8)]
    engine = cluster(group("b", 8), nodes=[*nodes, node("kept", h100, TAINT, gpu=8)])
    pod = add(engine, "waits", "b", 4, placement=Placement(node_selector=h100))
    assert said(engine, pod, "Nodes", "Remedy", "Or") == [
        "Nodes: the pod's node selector or affinity rules out t4; the pod is too large for small; "
        "being NotReady rules out dead; the pod does not tolerate a taint on kept.",
        "Remedy: let the pod tolerate the taints on kept.",
        "Or: repair dead.",
        "Or: make the pod smaller, or check the device plugin on small.",
        "Or: add a node that the pod can use.",
    ]


def test_the_group_whose_waiting_pods_hold_a_share_is_named_and_backfill_is_suggested():
    engine = cluster(group("a"), group("b"), nodes=[node("n", gpu=8)])
    add(engine, "other", "b", 8)
    assert said(engine, add(engine, "waits", "a", 8), "Idle", "Remedy") == [
        "Idle: b's waiting pods hold a share of 4 gpu that they do not use.",
        "Remedy: run the server with --backfill, which would start this pod now in room that no other pod can use.",
    ]


@pytest.mark.parametrize("mode", ["off", "dry-run", "on"])
def test_reclaim_is_suggested_where_it_is_not_on_and_would_help(mode):
    engine = cluster(group("a"), group("b", 4))
    add(engine, "holder", "a", 4, "n")
    assert ("--reclaim=on" in str(said(engine, add(engine, "waits", "b", 4), "Remedy", reclaim=mode))) == (
        mode != "on"
    )


TURN_ON = "turn reclaim on with --reclaim=on, or serve.reclaim=on in the Helm chart"
RESUME = "remove the annotation fairweir.io/pause-evictions from QuotaGroup a"


@pytest.mark.parametrize(
    ("server", "steps"),
    [
        ({"reclaim": "off"}, TURN_ON),
        ({"reclaim": "dry-run", "in_cluster": False}, "run the server in a cluster with --reclaim=on"),
        ({"reclaim": "dry-run", "shadow": True}, "run the server with --reclaim=on and without --shadow"),
        ({"paused_by": "a"}, RESUME),
        ({"paused_by": "a", "reclaim": "off"}, f"{TURN_ON}, and {RESUME}"),
    ],
)
def test_the_remedy_names_all_that_keeps_this_server_from_evicting(server, steps):
    engine = cluster(group("a"), group("b", 4))
    add(engine, "holder", "a", 4, "n")
    assert said(engine, add(engine, "waits", "b", 4), "Remedy", **server) == [
        f"Remedy: {steps}, which would make room for this pod."
    ]


def test_a_namespace_that_is_not_enforced_has_one_remedy_and_is_not_named_to_a_tenant():
    engine = cluster(group("a"), group("b", 4), gates=True)
    for name in ("first", "second"):
        add(engine, name, "a", 2, "n", namespace="open", evictable=False)
    pod = add(engine, "waits", "b", 4, namespace="mine")
    why = "quota is not enforced in namespace open, so its pods are never evicted"
    assert said(engine, pod, "Stays", "Remedy", "Or") == [
        f"Stays: Job open/second of group a has 2 gpu: {why}.",
        f"Stays: Job open/first of group a has 2 gpu: {why}.",
        "Remedy: enforce quota in namespace open, so that the pods which borrow there can be evicted.",
        "Or: add a node that the pod can use.",
    ]
    for_tenant = " ".join(said(engine, pod, "Stays", "Remedy", for_tenant=True))
    assert "enforce quota in that workload's namespace" in for_tenant and "open" not in for_tenant


@pytest.mark.parametrize(
    ("quota", "kind", "why"),
    [
        ("a", "DaemonSet", "DaemonSet and static pods are never evicted"),
        ("a", "Node", "DaemonSet and static pods are never evicted"),
        (DEFAULT, "Job", "reclaim never evicts from that group"),
    ],
)
def test_enforcing_is_not_advised_for_a_pod_that_would_stay_all_the_same(quota, kind, why):
    engine = cluster(group("a"), group("b", 4), gates=True)
    add(engine, "holder", quota, 4, "n", evictable=False, owner=OwnerReference(kind=kind, uid="owner"))
    stays, remedy = said(engine, add(engine, "waits", "b", 4), "Stays", "Remedy")
    assert stays.endswith(f"{why}.") and "enforce" not in remedy


def test_a_pool_with_no_limit_is_called_that():
    engine = cluster(
        QuotaSpec(
            "a", min=ResourceList(mem=5), max=ResourceList(mem=99), shared_weight=ResourceList(mem=0, cpu=1)
        )
    )
    for name, on in (("runs", "n"), ("waits", "")):
        engine.apply_pod(pod := QuotaPod(name, quota="a", requests=ResourceList(mem=4), node_name=on))
    assert "gets 5 of the pool's unlimited mem" in said(engine, pod, "Runtime")[0]


def test_a_higher_min_is_not_suggested_against_a_group_that_is_within_its_own():
    engine = cluster(group("a", 4), group("b", 4), nodes=[node("n", gpu=4), node("t4", taints=TAINT, gpu=4)])
    add(engine, "holder", "a", 4, "n")
    add(engine, "own", "b", 2, "t4")
    assert said(engine, add(engine, "waits", "b", 4, priority=5), "Room", "Stays") == [
        "Room: node n would lack 4 gpu.",
        "Stays: Job holder of group a has 4 gpu: a has no more than its effective min of 4 gpu.",
    ]


def test_a_pod_behind_a_head_that_waits_for_another_node_is_told_how_to_pass_it():
    a100, h100 = Labels(model="a100"), Labels(model="h100")
    nodes = [node("a100", a100, gpu=8), node("h100", h100, gpu=8)]
    engine = cluster(group("a", 8), group("b", 8), nodes=nodes, reserve_after=0)
    add(engine, "holder", "a", 8, "a100")
    head = add(engine, "head", "b", 8, placement=Placement(node_selector=a100), created=-2)
    pod = add(engine, "waits", "b", 4, placement=Placement(node_selector=h100), created=-1)
    assert said(engine, pod, "Remedy") == [
        f"Remedy: delete {head.key}, which holds this pod back, or submit this one at a higher priority than that."
    ]
    urgent = add(engine, "urgent", "b", 4, placement=pod.placement, priority=1)
    assert said(engine, urgent, "Limit", "Room", "Remedy") == []


def test_use_on_a_node_that_is_not_ready_is_told_as_such():
    engine = cluster(group("b", 4, 4), nodes=[node("n", gpu=4), node("dead", ready=False, gpu=4)])
    add(engine, "train-0", "b", 3, "dead")
    add(engine, "train-1", "b", 1, "n")
    assert said(engine, add(engine, "waits", "b", 2), "Held") == [
        "Held: b uses 4 gpu (Job train: 4 in 2 pods). Of that, 3 is on nodes that are not ready."
    ]


@pytest.mark.parametrize(
    ("repels", "has"),
    [
        ("holder", "pod anti-affinity against this pod"),
        ("waits", "labels that this pod's anti-affinity rules out"),
    ],
)
def test_anti_affinity_is_told_from_the_side_that_has_it(repels, has):
    engine = cluster(group("a", 1), group("b", 3), nodes=[node("n", Labels(os="linux"), gpu=4)])
    everyone = PodTerm(topology_key="os", selectors=(PodSelector(namespaces=None, labels=LabelSelector()),))
    placements = {repels: Placement(anti_affinity=(everyone,))}
    add(engine, "holder", "a", 1, "n", placement=placements.get("holder"))
    assert said(engine, add(engine, "waits", "b", 1, placement=placements.get("waits")), "Room", "Stays") == [
        "Room: node n would lack a place that pod anti-affinity allows.",
        f"Stays: Job holder of group a has {has}: a has no more than its effective min of 1 gpu.",
    ]


def test_a_pod_that_its_affinity_keeps_off_every_node_is_not_said_to_lack_quota():
    engine = cluster(group("a"), nodes=[node("n", Labels(os="linux"), gpu=4)])
    wanted = PodSelector(namespaces=None, labels=LabelSelector(match_labels=Labels(app="absent")))
    add(engine, "unrelated", "a", 1, "n")
    pod = add(
        engine,
        "waits",
        "a",
        1,
        placement=Placement(affinity=(PodTerm(topology_key="os", selectors=(wanted,)),)),
    )
    [room] = said(engine, pod, "Room", "Stays")
    assert ("affinity" in room, "gpu" in room) == (True, False)


def test_a_resource_that_no_min_covers_is_named_as_the_cause_and_the_remedy_works():
    engine = cluster(group("a", 1), group("b", 3), nodes=[node("n", gpu=4, memory="128Gi")])
    engine.apply_pod(QuotaPod("hog", quota="a", requests=ResourceList(gpu=1, memory="127Gi"), node_name="n"))
    engine.apply_pod(pod := QuotaPod("waits", quota="b", requests=ResourceList(gpu=1, memory="2Gi")))
    assert said(engine, pod, "Stays", "Remedy") == [
        "Stays: Job hog of group a has 127Gi memory: "
        "b's effective min does not cover this pod's memory, so this pod has no claim to it.",
        "Remedy: count memory in b's quota, with a min that covers this pod.",
    ]
    engine.apply_quotas([QuotaSpec("b", min={"gpu": 3, "memory": "8Gi"}, max={"gpu": 4, "memory": "64Gi"})])
    assert said(engine, pod, "Stays") == []
    assert "hog" in said(engine, pod, "Reclaim")[0]
