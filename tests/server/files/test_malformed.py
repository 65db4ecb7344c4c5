"""Whatever the readers are given, they return or raise InputError, and they keep to their limits."""

import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from quota.objects import decode_object
from server.files import InputError, manifests, trace
from server.files.manifests import parse_manifests, read_manifests
from server.files.syntax import MAX_OBJECT_SIZE
from server.files.text import MIB, read_text
from server.files.trace import read_trace

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=250)

YAML = """\
apiVersion: v1
kind: List
items:
- apiVersion: scheduling.sigs.k8s.io/v1alpha1
  kind: ElasticQuota
  metadata: {name: a, namespace: b, labels: {c: true}, creationTimestamp: "2026-01-01T00:00:00Z"}
  spec: {min: &min {cpu: 0.5}, max: {<<: *min, memory: 4Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {generateName: p-}
  spec:
    priority: 1
    containers: [{name: c, resources: {requests: *min}}]
- {apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {a: b}}}
"""
JSON = json.dumps(yaml.safe_load(YAML), indent=1)
CSV = 'sep=;\nname;quota;submit;duration;priority;cpu\n"a";q;0;1,5;3;500m\nb;q;1.2E+03;7;;\n'
PIECES = [
    *"{}[]:,;\"'\n\t -#&*!|>%?\\\0\ufeff\xa0\u2028\u00b2",
    *("<<: ", "*min", "---\n", "!!int ", "!%ff ", "null", "1e999", "1e" + "9" * 30, "9" * 5000, "0x_", "NaN"),
    *('"\\ud800"', '"\\UFFFFFFFF"', "items: ", "kind: ", "%YAML 9.9\n"),
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(PIECES)) + text[at + draw(st.integers(0, 8)) :]
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-16-le"])))


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@st.composite
def reshaped(draw):
    """Well-formed text, with a value of the wrong type or size somewhere in it."""
    value = json.loads(JSON)
    spots = list(places(value))
    holder, key = spots[draw(st.integers(0, len(spots) - 1))]
    holder[key] = draw(st.sampled_from([None, True, -1, 10**400, 1e308, "", "List", [], [[1]], {}, {"": {}}]))
    return draw(st.sampled_from([json.dumps, yaml.safe_dump]))(value).encode()


@settings(SEEDED, max_examples=700)
@given(damaged(YAML) | damaged(JSON) | reshaped() | st.binary())
def test_a_malformed_manifest_is_read_or_refused_in_one_line(data):
    try:
        documents = parse_manifests(data, "in")
    except InputError as error:
        assert str(error).startswith("in:")
        assert str(error).isprintable()
    else:
        for document in documents:
            assert decode_object(document.body) == document.object


@SEEDED
@given(data=damaged(CSV) | st.binary())
def test_a_malformed_trace_is_read_or_refused_in_one_line(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "malformed.csv"
    path.write_bytes(data)
    try:
        jobs = read_trace(str(path))
    except InputError as error:
        assert str(error).startswith(f"{path}:")
        assert str(error).isprintable()
    else:
        assert all(job.submit >= 0 and job.duration >= 0 for job in jobs)


SECRET = "apiVersion: v1\nkind: Secret\n"
PAST_A_LIMIT = {
    "deep flow": (lambda: "a: " + "[" * 200_000, "nested deeper"),
    "deep block": (lambda: "- " * 200_000, "nested deeper"),
    "deep merges": (lambda: "a: " + "{<<: " * 200_000, "nested deeper"),
    "deep JSON": (lambda: '{"a":' * 200_000, "nested deeper"),
    "deep but finished JSON": (lambda: '{"a":' * 200 + "1" + "}" * 200, "nested deeper"),
    "deep aliases": (
        lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)),
        "nested deeper",
    ),
    "alias in itself": (lambda: "a: &a [*a]", "finished anchor"),
    "doubling aliases": (
        lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "aliases expand",
    ),
    "aliases over documents": (
        lambda: f"{SECRET}a: &a {'x' * 9999}\nb: [{'*a,' * 999}]\n---\n" * 9,
        "aliases",
    ),
    "long YAML scalar": (lambda: "a: " + "x" * (MAX_OBJECT_SIZE + 3 * MIB), "larger than the limit"),
    "long JSON string": (lambda: '{"a": "' + "x" * (MAX_OBJECT_SIZE + MIB), "larger than the limit"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_manifest_past_a_limit_is_refused(case):
    make, message = PAST_A_LIMIT[case]
    with pytest.raises(InputError, match=message):
        parse_manifests(make().encode(), "in")


@pytest.mark.parametrize("form", ["JSON", "YAML"])
def test_a_list_may_be_far_larger_than_any_object(form):
    item = json.dumps({"apiVersion": "v1", "kind": "Secret", "data": "é" + "x" * MIB}, ensure_ascii=False)
    text = "[\n" + ",\n".join([item] * 40) + "]" if form == "JSON" else "\n" + f"- {item}\n" * 40
    assert [document.line for document in parse_manifests(text.encode(), "in")] == list(range(2, 42))


@pytest.mark.parametrize(
    ("read", "limit"),
    [(lambda path: read_manifests([path]), manifests.MAX_FILE_SIZE), (read_trace, trace.MAX_FILE_SIZE)],
)
def test_an_oversized_file_is_refused_unread(tmp_path, read, limit):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read(str(tmp_path / "sparse"))


def test_a_pipe_is_read_no_further_than_the_limit():
    pipe = io.BytesIO(b"#\n" * 4 * MIB)
    with pytest.raises(InputError, match="larger than the limit of 2 MiB"):
        list(read_text(pipe, "in", 2 * MIB))
    assert pipe.tell() == 3 * MIB


def test_a_trace_with_an_endless_line_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x" * 3 * MIB)
    with pytest.raises(InputError, match="1: a line is longer"):
        read_trace(str(tmp_path / "t.csv"))
