"""Manifests as people save them read the same as clean ones."""

import io
import json
import os
import sys

import pytest
import yaml

from quota.objects import ElasticQuota, Object, decode_object
from quota.resources import ResourceList
from server.files import InputError
from server.files.manifests import parse_manifests, read_manifests

QUOTA = """\
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: team-a  # René's team
spec:
  min: {cpu: 0.5, memory: 4Gi}
  max: {cpu: 8}
"""
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  priority: 1000
  containers:
  - name: app
    resources:
      requests: {cpu: 250m}
"""
BOTH = f"{QUOTA}---\n{POD}"
OBJECTS = list(yaml.safe_load_all(BOTH))
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}


@pytest.fixture(autouse=True, params=["libyaml", "pure Python"])
def parser(request, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)


def parse(content):
    return parse_manifests(content if isinstance(content, bytes) else content.encode(), "in.yaml")


def objects(content):
    return [document.object for document in parse(content)]


def refusal(content):
    with pytest.raises(InputError) as caught:
        parse(content)
    return str(caught.value)


def test_a_document_has_its_record_its_place_and_a_body_for_the_server():
    quota, pod = parse(BOTH)
    assert isinstance(quota.object, ElasticQuota)
    assert quota.object.spec.min == ResourceList(cpu="500m", memory="4Gi")
    assert pod.object.spec.priority == 1000
    assert (quota.where, pod.where) == (
        "in.yaml:1: ElasticQuota default/team-a",
        "in.yaml:9: Pod default/web",
    )
    assert decode_object(json.dumps(pod.body)) == pod.object


SAVED = {
    "BOM": BOTH.encode("utf-8-sig"),
    "joined files with BOMs": QUOTA.encode("utf-8-sig") + f"---\n{POD}".encode("utf-8-sig"),
    "CRLF": BOTH.replace("\n", "\r\n"),
    "CR": BOTH.replace("\n", "\r"),
    **{name: BOTH.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "empty documents": f"---\n# nothing\n---\n{BOTH}...\n---\nnull\n---\n{{}}\n",
    "YAML list": yaml.safe_dump(LIST),
    "YAML sequence": yaml.safe_dump(OBJECTS),
    "YAML flow style": yaml.safe_dump(LIST, default_flow_style=True),
    "JSON list with tabs": json.dumps(LIST, indent="\t"),
    "JSON from PowerShell": json.dumps(LIST, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "JSON array": json.dumps(OBJECTS),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)),
    "JSON run together": "".join(map(json.dumps, OBJECTS)),
    "JSON between dashes": "\n---\n".join(map(json.dumps, OBJECTS)),
    "list in a list": json.dumps({**LIST, "items": [LIST, {**LIST, "items": None}]}),
    "nulls": BOTH.replace("metadata:\n", "status:\nmetadata:\n  labels:\n  namespace: ~\n") + "  volumes:\n",
    "managed fields": BOTH.replace("metadata:\n", "metadata:\n  managedFields: [{fieldsV1: {f:spec: {}}}]\n"),
    "whole float": BOTH.replace("1000", "1e3"),
    "merge keys": BOTH.replace("min: {cpu: 0.5,", "min: &min {<<: [{cpu: 0.5}, {cpu: 9}],").replace(
        "max: {cpu: 8}", "max: {<<: {cpu: 1}, cpu: 8}"
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_other_ways_to_save_a_file_give_the_same_objects(form):
    assert objects(SAVED[form]) == objects(BOTH)


def test_an_alias_repeats_its_anchor():
    [quota] = objects(QUOTA.replace("min:", "min: &min").replace("{cpu: 8}", "{<<: *min, cpu: 8}"))
    assert quota.spec.max == ResourceList(cpu=8, memory="4Gi")


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("order", [("kind", "apiVersion", "items"), ("apiVersion", "items", "kind")])
def test_items_take_their_kind_from_their_list(dump, order):
    item = {key: OBJECTS[1][key] for key in ("metadata", "spec")}
    listed = {"apiVersion": "v1", "kind": "PodList", "items": [item]}
    assert objects(dump({key: listed[key] for key in order}, sort_keys=False)) == objects(POD)


def test_items_know_their_own_line():
    item = json.dumps(OBJECTS[1])
    as_json = f'{{"apiVersion": "v1", "items": [\n{item},\n\n{item}], "kind": "List"}}'
    as_yaml = f"apiVersion: v1\nitems:\n- {item}\n\n- {item}\nkind: List\n"
    assert [document.line for document in parse(as_json) + parse(as_yaml)] == [2, 4, 3, 5]


@pytest.mark.parametrize(
    "text", ["true", "no", "18340441938858026940", "1.10", "010", "1e3", "1:30", "2024-01-02", "0x1F", "1_0"]
)
def test_unquoted_names_labels_and_annotations_keep_their_text(text):
    metadata = f"name: {text}\n  labels:\n    {text}: {text}\n  annotations:\n    fairweir.io/a: {text}\n"
    [pod] = parse(POD.replace("name: web\n", metadata))
    assert pod.object.metadata.name == text
    assert pod.object.metadata.labels == pod.body["metadata"]["labels"] == {text: text}
    assert pod.object.metadata.annotations == {"fairweir.io/a": text}


def test_unquoted_json_labels_keep_their_text():
    labels = '"name": "web", "labels": {"a": 1.10, "b": true, "c": 18340441938858026940, "d": null}'
    [pod] = objects(json.dumps(OBJECTS[1]).replace('"name": "web"', labels))
    assert pod.metadata.labels == {"a": "1.10", "b": "true", "c": "18340441938858026940", "d": ""}


def test_fields_that_are_not_read_reach_the_body_with_kubectls_types():
    [pod] = parse(POD + "  extra: [0644, yes, '1', 1.5, 1:30, 2024-01-02, !!str 5]\n")
    assert pod.body["spec"]["extra"] == [0o644, True, "1", 1.5, "1:30", "2024-01-02", "5"]


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ("1e3", "1000"),
        ("129e6", "129M"),
        ("0.1", "100m"),
        (".5", "500m"),
        ("0", "0"),
        ("'010'", "10"),
        ("9007199254740993", "9007199254740993"),
        ("'18340441938858026941'", "18340441938858026941"),
    ],
)
def test_quantities_are_exact(written, amount):
    assert objects(QUOTA.replace("cpu: 8", f"cpu: {written}"))[0].spec.max == ResourceList(cpu=amount)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("4GB", "'4GB' is not a quantity: write 4Gi"),
        ("010", "010 is 8 to YAML"),
        ("1_000", "1_000 is 1000 to YAML"),
        ("0x10", "0x10 is 16 to YAML"),
        ("'1:30'", "'1:30' is not a quantity"),
        ("18340441938858026941", "kubectl would round"),
        ("0.12345678901234567891", "kubectl would round"),
        ("1e999", "'1e999' is out of range"),
        ("true", "'true' is not a quantity"),
        ("Gi", "expected a quantity"),
        ("null", "expected a quantity"),
        ("-1", "-1 is negative"),
    ],
)
def test_a_doubtful_quantity_names_the_file_the_object_and_the_field(written, cause):
    message = refusal(QUOTA.replace("cpu: 8", f"cpu: {written}"))
    assert message.startswith(f"in.yaml:1: ElasticQuota default/team-a: spec.max.cpu: {cause}")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min:", "mim:", "team-a: spec.mim: unknown field; did you mean min?"),
        ("  max:", "max:", "team-a: max: unknown field; the fields here are"),
        ("name: team-a", "name: a\n  lables: {}", "metadata.lables: unknown field; did you mean labels?"),
        ("name: web", "name: web\n  namepsace: a", "did you mean namespace?"),
        ("name: web", "name: web\n  namespace: [a]", "metadata.namespace: expected text"),
        ("name: web", "name: web\n  labels: {a: \u201ctrue\u201d}", "a label is ASCII"),
        (
            "requests:",
            "request:",
            "spec.containers[0].resources.request: unknown field; did you mean requests?",
        ),
        ("resources:", "resource:", "did you mean resources?"),
        ("containers:", "container:", "did you mean containers?"),
        ("priority: 1000", "nodename: a", "did you mean nodeName?"),
        ("      requests:", "    requests:", "indent it under resources"),
        ("  priority", "\xa0\xa0priority", "in.yaml:14: indented with no-break spaces"),
        (
            "apiVersion: scheduling",
            "apiVersion:\xa0 scheduling",
            "an ordinary space follows each key's colon",
        ),
        ("  priority", "\tpriority", "in.yaml:14: not valid YAML"),
        ("250m", "-250m", "Pod default/web: spec.containers[0].resources.requests.cpu: -250m is negative"),
        ("1000", "high", "Pod default/web: spec.priority: "),
        ("1000", "1e999", "Pod default/web: spec.priority: "),
        ("max:", "min:", "in.yaml:7: the key 'min' is given twice, first on line 6"),
        ("---\n", "", "is a --- missing"),
        ("{cpu: 8}", "{cpu: 8, <<: {cpu: 1}}", "put << first"),
        ("{cpu: 8}", "*nowhere", "in.yaml:7: *nowhere needs a finished anchor"),
        ("{cpu: 8}", "{{ .Values.max }}", "render it first"),
        ("kind: ElasticQuota\n", "", "in.yaml:1: object team-a: kind: missing"),
        ("kind: ElasticQuota", "Kind: ElasticQuota", "is 'Kind' meant to be kind?"),
        ("ElasticQuota", "ElasticQouta", "did you mean ElasticQuota?"),
        ("ElasticQuota", "Quota", "did you mean ElasticQuota?"),
        ("kind: Pod", "kind: pod", "did you mean Pod?"),
        ("kind: Pod", "kind: LIST", "'LIST' is not a kind"),
        ("kind: Pod", "kind: PodList", "items: missing"),
        ("v1alpha1", "v1", "did you mean scheduling.sigs.k8s.io/v1alpha1?"),
        ("sigs.k8s.io", "koordinator.sh", "has no ElasticQuota; write scheduling.sigs.k8s.io/v1alpha1 or"),
        ("apiVersion: v1", "apiVersion: apps/v1", "has no Pod; write v1"),
        ("name: web", "uid: a", "in.yaml:9: Pod: metadata.name: missing"),
    ],
)
def test_a_slip_is_refused_rather_than_misread(old, new, message):
    assert message in refusal(BOTH.replace(old, new))


def test_a_resource_quotas_spec_has_no_unknown_fields():
    quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {scope: [BestEffort]}}"
    assert refusal(quota).endswith("ResourceQuota default/q: spec.scope: unknown field; did you mean scopes?")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1,\n"a": 2}', "in.yaml:2: the key 'a' is given twice"),
        ('{"a":\n{"b": 1, "b": 2}}', "in.yaml:2: the key 'b' is given twice"),
        ('{"a": {\n\n"b" 1}}', "in.yaml:3: not valid JSON: expecting ':'"),
        ('{"items": [', "in.yaml:1: not valid JSON"),
        ('{"a": NaN}', "in.yaml:1: not valid JSON: NaN"),
        ('{"apiVersion": "v1", "kind": "Secret", "a": "\\ud800"}', "in.yaml:1: Secret: the text has half"),
    ],
)
def test_broken_json_names_the_line(text, message):
    assert refusal(text).startswith(message)


def test_users_text_stays_on_one_short_harmless_line():
    message = refusal(POD.replace("web", '"\\e[2J\\n' + "x" * 5000 + '"').replace("250m", "lots"))
    assert message.isprintable()
    assert len(message) < 700
    assert "'lots' is not a quantity" in message


def test_generated_names_differ():
    first, second = objects("---\n".join([POD.replace("name: web", "generateName: web-")] * 2))
    assert first.metadata.name.startswith("web-")
    assert first.metadata.name != second.metadata.name


def test_a_cluster_wide_kind_has_no_namespace():
    assert objects("{apiVersion: v1, kind: Node, metadata: {name: a, namespace: b}}")[0].metadata.key == "a"


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("v1", "ConfigMap"),
        ("v1", "ServiceAccount"),
        ("serving.knative.dev/v1", "Service"),
        ("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
        ("quota.koordinator.sh/v1alpha1", "ElasticQuotaProfile"),
        ("example.com/v1", "AllowList"),
    ],
)
def test_unrelated_kinds_are_plain_objects_however_odd(api_version, kind):
    metadata = "{name: 7, namespace: a, labels: [odd], creationTimestamp: never}"
    [found] = objects(f"{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}, spec: !Ref x}}")
    assert (type(found), found.kind, found.metadata.key) == (Object, kind, "a/7")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return str(folder)


def test_a_folder_is_searched_in_order_and_other_tools_files_are_passed_over(tmp_path):
    files = {
        "b.YML": POD,
        "a/deep/z.yaml": QUOTA,
        "c.json": json.dumps(OBJECTS[1]),
        ".hidden.yaml": "{",
        "notes.txt": "{",
        "kustomization.yaml": "resources: [b.YML]",
        "Chart.yaml": "apiVersion: v2\nname: chart",
        "patch.json": '[{"op": "remove", "path": "/spec"}]',
    }
    folder = write(tmp_path, files)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    sources = [document.source for document in read_manifests([folder, f"{folder}/kustomization.yaml"])]
    assert sources == [f"{folder}/{name}" for name in ("a/deep/z.yaml", "b.YML", "c.json")]


def test_a_mounted_config_map_is_read_once(tmp_path):
    write(tmp_path, {"..2026_01_01/quota.yaml": QUOTA})
    (tmp_path / "..data").symlink_to("..2026_01_01")
    (tmp_path / "quota.yaml").symlink_to("..data/quota.yaml")
    assert len(read_manifests([str(tmp_path)])) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUOTA.replace("kind: ElasticQuota\n", ""), "kind: missing"),
        (QUOTA.split("\n", 2)[2], "apiVersion: missing"),
        (QUOTA.replace("  max:", "---\nmax:"), "a.yaml:8: object: apiVersion: missing"),
        (f"stray: 1\n---\n{QUOTA}", "a.yaml:1: object: apiVersion: missing"),
        ("replicas: 3", "no manifests"),
    ],
)
def test_a_broken_quota_in_a_folder_is_not_passed_over(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_manifests([write(tmp_path, {"a.yaml": text})])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: no such file"),
        (b"\x7fELF\x02\x01\x01\0\0\0\xff\xfe\xfd", "not a text file"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"a: \x01", "not a text file"),
        (b"replicas: 3", "apiVersion: missing"),
        (b"NAME READY STATUS", "expected a Kubernetes object"),
    ],
)
def test_a_named_file_must_be_a_manifest(tmp_path, content, message):
    if content:
        (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"a.yaml.*{message}"):
        read_manifests([str(tmp_path / "a.yaml")])


def test_standard_input_and_pipes_are_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(QUOTA.encode("utf-16"))))
    output, entry = os.pipe()
    os.write(entry, POD.encode())
    os.close(entry)
    try:
        documents = read_manifests(["-", f"/dev/fd/{output}"])
    finally:
        os.close(output)
    assert [document.object for document in documents] == objects(BOTH)
    assert documents[0].source == "<stdin>"
