"""From manifests to the engine, and the warnings about them."""

import pytest
import yaml

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, Options
from quota.objects.kinds import PLUGIN_ELASTIC_QUOTAS
from server.files import InputError
from server.files.advice import advise
from server.files.manifests import parse_manifests, read_manifests
from server.files.state import load
from tests.support.sandbox_objects import QUOTA_PREFIX, SandboxObjects

make = SandboxObjects("ml")
CPU = {"min": {"cpu": 1}, "max": {"cpu": 4}}


def documents(*objects):
    return parse_manifests(yaml.safe_dump_all(objects).encode(), "in.yaml")


def test_capacity_is_the_nodes_unless_it_is_given():
    cordoned = make.node("two", {"cpu": "8"})
    cordoned["spec"]["unschedulable"] = True
    nodes = documents(make.node("one", {"cpu": "8"}), cordoned)
    assert load(nodes, Options(), None).get_quota(ROOT).runtime["cpu"].value == 16
    assert load(nodes, Options(), ResourceList(cpu=3)).get_quota(ROOT).runtime == ResourceList(cpu=3)


def test_objects_may_come_in_any_order_and_finished_pods_do_not_count():
    finished = make.pod("done", nodeName="n") | {"status": {"phase": "Succeeded"}}
    objects = [
        make.pod("running", nodeName="n"),
        make.pod("waiting", {"cpu": 0.5}),
        finished,
        make.quota("ml", parent="department"),
        make.quota("department", is_parent=True, **CPU),
        make.quota(DEFAULT, max={"cpu": 1}),
    ]
    team = load(documents(*objects), Options(), None).get_quota("ml")
    assert (team.used, team.request, team.max) == (
        ResourceList(cpu=1),
        ResourceList(cpu=1.5),
        ResourceList(cpu=4),
    )


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        (
            [make.quota("research", is_parent=True), make.quota("a", parent="reserch")],
            f"ElasticQuota ml/a: label {QUOTA_PREFIX}parent: parent reserch does not exist; did you mean research?",
        ),
        (
            [make.quota("a", min={"cpu": 5}, max={"cpu": 4})],
            "ElasticQuota ml/a: spec.min.cpu: 5 is more than the max of 4",
        ),
        (
            [make.quota("a"), make.quota("a", namespace="other")],
            "ElasticQuota other/a: metadata.name: group a is already defined at in.yaml:1",
        ),
        (
            [make.quota("ml"), make.quota("x", kind=PLUGIN_ELASTIC_QUOTAS)],
            "ElasticQuota ml/x: metadata.name: group ml is already",
        ),
        (
            [make.quota("a", annotations={QUOTA_PREFIX + "shared-weight": "cpu: 1"})],
            f"annotation {QUOTA_PREFIX}shared-weight: expected JSON",
        ),
        ([make.quota("a\u200db" * 50)], "metadata.name: a name is"),
        ([make.quota("a b")], "ElasticQuota ml/a b: metadata.name: a name is"),
        ([make.pod("a"), make.pod("a")], "Pod ml/a: metadata.name: it is also at in.yaml:1"),
    ],
)
def test_an_error_names_the_file_the_object_and_the_field(objects, error):
    with pytest.raises(InputError, match=r"^in\.yaml:\d+: ") as caught:
        load(documents(*objects), Options(), None)
    assert error in str(caught.value)


@pytest.mark.parametrize(
    ("objects", "warning"),
    [
        ([make.quota("a", max={"gpu": 1})], "a device has a vendor"),
        ([make.quota("a", max={"memory": 8})], "8 is in bytes"),
        ([make.quota("a", max={"nvidia.com/gpu": 1})], "the capacity has no nvidia.com/gpu"),
        ([make.quota("a")], "nothing limits the group"),
        ([make.quota("a", max={"requests.cpu": 1})], "no pod asks for this"),
        (
            [make.quota("a", is_parent=True, **CPU), make.quota("b", parent="a", max={"cpu": 5})],
            "5 is out of reach",
        ),
        ([make.quota("a", min={"cpu": 1}, max={"cpu": 1, "memory": "1Gi"})], "spec.min omits memory"),
        (
            [make.quota("a", **CPU, annotations={QUOTA_PREFIX + "shared-weight": '{"memory": 1}'})],
            "that weight is ignored",
        ),
        ([make.quota("a", **CPU, labels={QUOTA_PREFIX + "parnet": "b"})], "did you mean parent?"),
        ([make.quota("a", **CPU, annotations={QUOTA_PREFIX + "parent": "b"})], "it must be a label"),
        ([make.quota("a", **CPU, annotations={QUOTA_PREFIX + "namespaces": "ml"})], "none is claimed"),
        ([make.quota("a", **CPU, labels={QUOTA_PREFIX + "tree-id": "t"})], "has no capacity"),
        ([make.quota("a", min={"cpu": 11}, max={"cpu": 11})], "add up to 11, more than the capacity of 10"),
        ([make.pod("p", quota="gone")], "in a cluster it would wait"),
        ([make.quota("ml", **CPU), make.pod("p", {"cpu": 5})], "can never fit"),
        (
            [make.quota("ml", max={"cpu": 4}), make.pod("p", labels={QUOTA_PREFIX + "preemptible": "false"})],
            "reclaim may evict it",
        ),
    ],
)
def test_what_is_valid_but_doubtful_gets_one_warning(objects, warning):
    read = documents(*objects)
    (only,) = advise(
        read, load(read, Options(), ResourceList({"requests.cpu": 1}, cpu=10, memory="1Ti", gpu=1))
    )
    assert warning in only


def test_a_namespace_given_to_the_reader_is_only_for_objects_that_name_none(tmp_path):
    unnamed = make.pod("a")
    del unnamed["metadata"]["namespace"]
    file = tmp_path / "pods.yaml"
    file.write_text(yaml.safe_dump_all([unnamed, make.pod("b", namespace="default")]))
    assert [each.object.metadata.key for each in read_manifests([str(file)], "team")] == [
        "team/a",
        "default/b",
    ]
