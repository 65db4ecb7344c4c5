import pytest

from quota import ResourceList as R
from quota.elastic import ROOT, QuotaPod, QuotaSpec, SpecError, pod_from_object, spec_from_object
from quota.elastic.nodes.table import NodeTable
from quota.elastic.specs.readers import PREFIX, node_from_object, read_spec
from quota.objects import decode_object

EPOCH = "1970-01-01T00:01:40Z"


def accepts(node, pod):
    table = NodeTable()
    table.put(node.name, node)
    return bool(table.accepting(pod))


def prefixed(entries):
    return {PREFIX + key: value for key, value in (entries or {}).items()}


def elastic_quota(labels=None, annotations=None, api="scheduling.sigs.k8s.io"):
    metadata = {
        "name": "a",
        "namespace": "ns",
        "labels": prefixed(labels),
        "annotations": prefixed(annotations),
    }
    spec = {"min": {"cpu": "1", "gpu": "2"}, "max": {"cpu": "4"}}
    return decode_object(
        {"apiVersion": f"{api}/v1alpha1", "kind": "ElasticQuota", "metadata": metadata, "spec": spec}
    )


def pod(metadata=None, schedulers=None, **spec):
    spec = {"containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}], **spec}
    metadata = {"name": "p", "namespace": "ns", **(metadata or {})}
    return pod_from_object(
        decode_object({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}), schedulers
    )


def node(now=0, ready="True", **spec):
    status = {
        "allocatable": {"cpu": "4"},
        "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": EPOCH}],
    }
    metadata = {"name": "n1", "labels": {"zone": "x", "cores": "8"}}
    return node_from_object(
        decode_object(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}
        ),
        now,
    )


def test_koordinators_labels_and_annotations_are_read():
    labels = {
        "parent": "p",
        "is-parent": "true",
        "allow-lent-resource": "false",
        "allow-force-update": "true",
    }
    labels |= {"tree-id": "t", "is-root": "true", "ignore-default-tree": "true"}
    annotations = {"shared-weight": '{"cpu": 2}', "namespaces": '["x"]', "total-resource": '{"cpu": "9"}'}
    assert spec_from_object(elastic_quota(labels, annotations)) == QuotaSpec(
        "a",
        parent="p",
        is_parent=True,
        min=R(cpu=1, gpu=2),
        max=R(cpu=4),
        shared_weight=R(cpu=2),
        allow_lent_resource=False,
        namespaces=("x",),
        namespace="ns",
        force=True,
        tree="t",
        tree_capacity=R(cpu=9),
        tree_is_extra=True,
    )


def test_a_scheduler_plugins_quota_is_named_after_its_namespace():
    spec = spec_from_object(elastic_quota({"parent": "p"}, api="scheduling.x-k8s.io"))
    assert (spec.name, spec.parent, spec.namespaces, spec.no_ceiling) == ("ns", ROOT, ("ns",), ("gpu",))


def test_an_unreadable_weight_is_an_error():
    with pytest.raises(SpecError, match="group a: shared-weight: expected JSON such as"):
        spec_from_object(elastic_quota(annotations={"shared-weight": "cpu=2"}))


@pytest.mark.parametrize(
    ("labels", "annotations", "warning"),
    [
        ({"is-parent": "yes"}, {}, "is-parent: 'yes' is neither true nor false"),
        ({"is-parnet": "true"}, {}, "is-parnet: unknown label; did you mean is-parent?"),
        ({"shared-weight": "1"}, {}, "shared-weight: it must be an annotation"),
        ({}, {"parent": "p"}, "parent: it must be a label"),
        ({}, {"namespaces": "a,b"}, "namespaces: it is not a JSON list"),
    ],
)
def test_what_is_ignored_is_warned_of(labels, annotations, warning):
    reading = read_spec(elastic_quota(labels, annotations))
    assert reading.spec == spec_from_object(elastic_quota())
    assert [each[: len(warning)] for each in reading.warnings] == [warning]


def test_a_bound_pod_is_read_whole():
    metadata = {"uid": "u", "labels": prefixed({"name": "a", "preemptible": "false"})}
    metadata |= {"creationTimestamp": EPOCH, "deletionTimestamp": EPOCH}
    read = pod(metadata, nodeName="n1", priority=7, preemptionPolicy="Never", terminationGracePeriodSeconds=0)
    assert read == QuotaPod(
        "u",
        namespace="ns",
        name="p",
        quota="a",
        requests=R(cpu=1),
        priority=7,
        non_preemptible=True,
        node_name="n1",
        created=100,
        may_preempt=False,
        grace_period=0,
        terminates_at=100,
        labels=metadata["labels"],
    )


def test_a_plain_pod_is_known_by_name_and_may_be_scheduled_and_evicted():
    plain = pod(schedulers={"default-scheduler"})
    assert (plain.uid, plain.schedulable, plain.evictable, plain.has_claims) == ("ns/p", True, True, False)


def test_special_pods_are_recognised():
    assert not pod(schedulingGates=[{"name": "g"}]).schedulable
    assert not pod(schedulers={"default-scheduler"}, schedulerName="other").schedulable
    assert not pod({"ownerReferences": [{"kind": "DaemonSet", "controller": True}]}).evictable
    assert not pod({"annotations": {"kubernetes.io/config.mirror": "x"}}).evictable
    assert pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]).has_claims
    assert pod(volumes=[{"name": "v", "ephemeral": {}}]).has_claims
    assert pod(resourceClaims=[{"name": "c"}]).has_claims


def test_a_node_leaves_service_when_cordoned_or_five_minutes_unready():
    nodes = [node(999), node(399, "Unknown"), node(400, "False"), node(unschedulable=True)]
    assert [(each.ready, each.in_service) for each in nodes] == [
        (True, True),
        (False, True),
        (False, False),
        (True, False),
    ]
    assert [accepts(each, pod()) for each in nodes] == [True, False, False, False]


def requiring(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return {"affinity": {"nodeAffinity": required}}


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "accepted"),
    [
        ({"nodeSelector": {"zone": "x"}}, True),
        ({"nodeSelector": {"zone": "x", "disk": "ssd"}}, False),
        (requiring(term("zone", "In", "y"), term("cores", "Gt", "4")), True),
        (requiring(term("zone", "NotIn", "x")), False),
        (requiring(term("metadata.name", "In", "n1", kind="matchFields")), True),
        (requiring(term("zone", "Exists") | term("metadata.name", "In", "n2", kind="matchFields")), False),
        (requiring({}), False),
        (requiring(), False),
        ({"overhead": {"cpu": "4"}}, False),
    ],
)
def test_a_node_accepts_by_selector_affinity_and_size(spec, accepted):
    assert accepts(node(), pod(**spec)) == accepted


@pytest.mark.parametrize(
    ("effect", "tolerations", "accepted"),
    [
        ("PreferNoSchedule", [], True),
        ("NoSchedule", [], False),
        ("NoExecute", [{"operator": "Exists"}], True),
        ("NoSchedule", [{"key": "k", "value": "v"}], True),
        ("NoSchedule", [{"key": "k", "value": "other"}], False),
        ("NoSchedule", [{"key": "other", "operator": "Exists"}], False),
        ("NoSchedule", [{"key": "k", "operator": "Exists", "effect": "NoExecute"}], False),
    ],
)
def test_a_tainted_node_accepts_only_pods_that_tolerate_it(effect, tolerations, accepted):
    tainted = node(taints=[{"key": "k", "value": "v", "effect": effect}])
    assert accepts(tainted, pod(tolerations=tolerations)) == accepted
