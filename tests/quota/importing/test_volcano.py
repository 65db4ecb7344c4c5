"""Imported Queues limit and share as Volcano's capacity and proportion plugins do."""

import pytest

from tests.support.imported import GPU, VOLCANO, Imported, manifest, refusal, volcano_queue

CAPACITY = {"cpu": 20, "memory": "100Gi", GPU: 8}
DEVICES = "gpu.example.com.deviceclass.resource.k8s.io/devices"


def enforced(*queues):
    return Imported(*queues).enforced(capacity=CAPACITY)


def test_weights_divide_the_cluster_and_an_idle_queue_lends():
    queues = volcano_queue("a", weight=1), volcano_queue("b", weight=3)
    assert enforced(*queues).compete("a", "b") == [5, 15]
    assert enforced(*queues).most("a") == 20


def test_a_capability_is_a_ceiling_but_for_a_zero_of_cpu():
    cluster = enforced(
        volcano_queue("a", capability={"cpu": 0, GPU: 0}), volcano_queue("b", capability={GPU: 3})
    )
    assert [cluster.most("a"), cluster.most("a", GPU), cluster.most("b", GPU)] == [20, 0, 3]


def test_what_is_deserved_is_lent_and_a_guarantee_is_not():
    queues = volcano_queue("a", deserved={"cpu": 16}, guarantee={"resource": {"cpu": 3}})
    queues += volcano_queue("b", deserved={"cpu": 4})
    assert enforced(queues).most("b") == 17
    assert enforced(queues).compete("a", "b") == [16, 4]


def test_a_parents_capability_holds_its_children_together():
    cluster = enforced(
        manifest(VOLCANO, "Queue", "root"),
        manifest(VOLCANO, "Queue", "org", {"parent": "root", "capability": {"cpu": 10}}),
        volcano_queue("a", parent="org", capability={"cpu": 6, GPU: 2}, deserved={"cpu": 2}),
        volcano_queue("b", parent="org"),
    )
    assert [cluster.most("a"), cluster.most("b"), cluster.most("a", GPU), cluster.most("b", GPU)] == [
        6,
        4,
        2,
        6,
    ]


def test_the_hierarchy_in_annotations_divides_level_by_level():
    paths = {"a": ("root/eng/a", "1/1/1"), "b": ("root/eng/b", "1/1/4"), "c": ("root/c", "1/1")}
    keys = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
    queues = [volcano_queue(name, dict(zip(keys, path, strict=True))) for name, path in paths.items()]
    assert enforced(*queues).compete("a", "b", "c") == [2, 8, 10]


def test_a_limit_on_a_device_class_holds_under_the_name_that_claims_are_charged_by():
    limits = {"deviceclass/gpu.example.com": 2, "cores.deviceclass/gpu.example.com": 800}
    imported = Imported(volcano_queue("a", capability=limits))
    assert imported.enforced(capacity={DEVICES: 8}).most("a", DEVICES) == 2
    assert imported.warns("spec.capability.cores.deviceclass/gpu.example.com: not carried over")


@pytest.mark.parametrize(
    ("name", "fields", "warning"),
    [
        ("b", {"spec": {"reclaimable": False}}, "spec.reclaimable: not carried over"),
        ("b", {"spec": {"priority": 5}}, "spec.priority: not carried over"),
        ("b", {"spec": {"capability": {"pods": 5}}}, "spec.capability.pods: not carried over"),
        ("b", {"spec": {"affinity": {"nodeGroupAffinity": {}}}}, "spec.affinity: not carried over"),
        ("b", {"spec": {"deserved": {"cpu": 5}, "capability": {"cpu": 2}}}, "cut to the capability of 2"),
        ("b", {"status": {"state": "Closed"}}, "the queue is Closed, but its pods will start"),
        ("b", {}, "it limits no pod yet"),
        ("root", {"spec": {"capability": {"cpu": 5}}}, "spec.capability: not carried over"),
    ],
)
def test_what_is_not_carried_over_is_named(name, fields, warning):
    imported = Imported(volcano_queue("a"), manifest(VOLCANO, "Queue", name) | fields)
    assert imported.warns(f"Queue {name}:", warning)


@pytest.mark.parametrize(
    ("queue", "cause"),
    [
        (volcano_queue("a", parent="absent"), "the Queue absent is not in the input"),
        (volcano_queue("a", parent="a"), "form a cycle"),
        (volcano_queue("a", capabilty={"cpu": 1}), "did you mean capability?"),
        (volcano_queue("a", weight=-1), "-1 is negative"),
        (volcano_queue("a", {"volcano.sh/hierarchy": "root/a"}), "one weight for each name"),
        (volcano_queue("a", capability={"cpu": 1}, guarantee={"resource": {"cpu": 2}}), "spec.min.cpu"),
    ],
)
def test_input_that_would_need_a_guess_is_refused(queue, cause):
    assert cause in refusal(queue)
