"""ResourceQuotaService, `check` and `status` on real standalone servers."""

import gzip
import json
from pathlib import Path

import grpc
import pytest

from quota import ResourceList
from quota.elastic import DEFAULT
from quota.objects import decode_object, kinds
from server.cli.check import as_sent
from server.files.manifests import parse_manifests
from server.rpc.generated import scheduler_pb2
from server.rpc.generated.resource_quota_pb2 import Stop
from tests.support.resource_quota_calls import admission, call, forecast, usage, write
from tests.support.sandbox_objects import SandboxObjects
from tests.support.sidecar import Sidecar, fairweir

RECORDING = Path(__file__).parents[2] / "recorded" / "resource-quota.jsonl.gz"
make = SandboxObjects("team")


def recorded_cases():
    return [json.loads(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]


def limit(namespace, hard, name="compute", **spec):
    return make.manifest(kinds.RESOURCE_QUOTAS, name, namespace=namespace, spec={"hard": hard, **spec})


def service(name, namespace="team"):
    return make.manifest(kinds.SERVICES, name, namespace=namespace, spec={"ports": [{"port": 80}]})


def figures(response):
    return [
        (each.wanted, each.accepted, each.starting, [(stop.cause, stop.replicas) for stop in each.stops])
        for each in response.objects
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("resource-quotas")
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}
    world = write(
        directory / "world.json",
        make.quota("team", max={"cpu": "4"}),
        limit("team", {"cpu": "6500m", "services": "1", "limits.nvidia.com/gpu": "1"}),
        make.manifest(kinds.LIMIT_RANGES, "defaults", spec=defaults),
        make.deployment("old", 100),
        make.quota("c8", max={"cpu": "4"}, namespace="c8"),
        limit("c8", {"cpu": "6"}),
        make.pod("big", {"cpu": "6"}, namespace="c8"),
        limit("broken", {"pods": "1"}, scopes=["Sometimes"]),
        limit("devices", {"gpu.deviceclass.resource.k8s.io/devices": "1"}, name="[red]\x1b[2J"),
    )
    sidecar = Sidecar(directory, f"--file={world}", "--capacity=cpu=20")
    try:
        yield sidecar.wait_listening()
    finally:
        sidecar.close()


def test_every_recorded_case_gets_the_recorded_answers(serve, tmp_path):
    cases = recorded_cases()
    world = write(
        tmp_path / "world.json", *(each for case in cases for each in (case["quota"], *case["objects"]))
    )
    sidecar, answers = serve(f"--file={world}"), 0
    for case in cases:
        metadata = case["quota"]["metadata"]
        used, unknown = usage(sidecar, metadata["namespace"])[metadata["name"]]
        assert (ResourceList(used), unknown) == (ResourceList(case["used"]), []), case["name"]
        for recorded in case["admit"]:
            answer = admission(sidecar, recorded["object"])
            assert (answer.allowed, answer.message) == (recorded["allowed"], recorded.get("message", ""))
            answers += 1
    assert (len(cases), answers) == (58, 251)


def test_a_pending_pod_is_charged_once_and_is_stopped_by_its_group(server):
    """Field case C8."""
    asked = scheduler_pb2.PreFilterRequest(pod=scheduler_pb2.Pod(uid="c8/big"))
    decision = server.scheduler.PreFilter(asked).decision
    assert (decision.fits, decision.limited_by) == (False, "c8")
    assert decision.reason == scheduler_pb2.REASON_LARGER_THAN_MAX
    again = forecast(server, make.pod("big", {"cpu": "6"}, namespace="c8")).objects[0]
    assert (again.exists, list(again.stops)) == (True, [])
    assert usage(server, "c8") == {"compute": ({"cpu": "6"}, [])}


def test_a_refusal_names_its_quota_and_resources(server):
    answer = admission(server, make.pod("p", {"cpu": "7"}))
    assert (answer.allowed, answer.quota, answer.resources, answer.unknown) == (
        False,
        "compute",
        ["cpu"],
        False,
    )


def test_a_class_that_the_files_do_not_have_is_reported(server):
    answer = admission(server, make.pod("p", priorityClassName="high"))
    assert answer.allowed
    assert answer.warnings == [
        "PriorityClass defaults and rules were not applied: "
        "the server's files have no priorityclasses.scheduling.k8s.io"
    ]


def test_usage_comes_in_pages_with_groups_and_problems(server):
    first = call(server, "ListUsage", page_size=3)
    second = call(server, "ListUsage", page_size=3, page_token=first.next_page_token)
    entries = [*first.namespaces, *second.namespaces]
    assert [each.namespace for each in entries] == ["broken", "c8", "devices", "team"]
    assert (len(first.namespaces), second.next_page_token, entries[3].group) == (3, "", "team")
    assert "Sometimes" in entries[0].problem
    assert entries[2].quotas[0].used == {"gpu.deviceclass.resource.k8s.io/devices": "0"}
    assert usage(server, "nowhere") == {}


def test_objects_add_up_with_their_defaults_and_leave_no_trace(server):
    before = server.run("status", "-o", "json").stdout
    objects = make.deployment("a", 1, {}), make.deployment("b", 10), service("one"), service("two")
    assert figures(forecast(server, *objects)) == [
        (1, 1, 1, []),
        (10, 4, 2, [(Stop.CAUSE_RESOURCE_QUOTA, 6), (Stop.CAUSE_ELASTIC_QUOTA, 2)]),
        (1, 1, 0, []),
        (1, 0, 0, [(Stop.CAUSE_RESOURCE_QUOTA, 1)]),
    ]
    assert server.run("status", "-o", "json").stdout == before


def test_a_new_version_of_a_quota_applies_to_the_objects_after_it(server):
    response = forecast(server, limit("team", {"cpu": "2"}), make.deployment("web", 3))
    assert response.objects[0].exists
    assert figures(response)[1] == (3, 2, 2, [(Stop.CAUSE_RESOURCE_QUOTA, 1)])


def test_two_billion_replicas_fill_the_pool(server):
    many = 2_000_000_000
    response = forecast(server, make.deployment("web", many, namespace="free"))
    assert figures(response) == [(many, many, 20, [(Stop.CAUSE_NO_ROOM, many - 20)])]


def test_a_standalone_server_puts_a_pod_of_no_known_group_in_the_default_one(server):
    assert forecast(server, make.pod("p", quota="nope")).objects[0].group == DEFAULT


def test_gated_pods_and_pods_of_a_missing_class_do_not_start(server):
    gated = make.deployment("gated", 2, schedulingGates=[{"name": "wait"}])
    only_class = make.manifest(kinds.PRIORITY_CLASSES, "low", value=1)
    response = forecast(server, gated, only_class, make.pod("p", priorityClassName="high"))
    assert figures(response) == [
        (2, 2, 0, [(Stop.CAUSE_SCHEDULING_GATE, 2)]),
        (1, 1, 0, []),
        (1, 0, 0, [(Stop.CAUSE_ADMISSION, 1)]),
    ]


NAIVE = {"apiVersion": "v1", "kind": "Pod", "metadata": {"deletionTimestamp": "2030-01-01T00:00:00"}}


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("GetUsage", {}, "namespace is required"),
        ("ListUsage", {"page_size": -1}, "page_size"),
        ("ListUsage", {"page_token": "x"}, "page_token"),
        ("CheckAdmission", {}, "object_json is required"),
        ("CheckAdmission", {"object_json": "{"}, "object_json: "),
        ("CheckAdmission", {"object_json": "{}"}, "apiVersion and a kind"),
        ("CheckAdmission", {"object_json": json.dumps(NAIVE)}, "deletionTimestamp"),
        ("CheckAdmission", {"object_json": json.dumps(make.pod("p", {"cpu": "lots"}))}, "lots"),
        (
            "CheckAdmission",
            {"object_json": json.dumps(make.pod("p")), "old_object_json": json.dumps(service("p"))},
            "the old object is services",
        ),
        ("CheckObjects", {}, "got 0"),
        ("CheckObjects", {"objects_json": ["{}"] * 1001}, "got 1001"),
        ("CheckObjects", {"objects_json": [json.dumps(make.deployment("d", -1))]}, "[0]: replicas"),
        ("CheckObjects", {"objects_json": [json.dumps(limit("a", {}, scopes=["Never"]))]}, "Never"),
    ],
)
def test_a_bad_call_is_invalid_and_says_why(server, name, fields, cause):
    with pytest.raises(grpc.RpcError) as raised:
        call(server, name, **fields)
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert cause in raised.value.details()


def test_a_stored_quota_with_a_bad_scope_is_an_error_and_not_a_total(server):
    with pytest.raises(grpc.RpcError, match="Sometimes") as raised:
        usage(server, "broken")
    assert raised.value.code() is grpc.StatusCode.FAILED_PRECONDITION


def test_check_says_which_limit_stops_how_many(server, tmp_path):
    web = make.deployment("web", 10)
    del web["metadata"]["namespace"]
    result = server.run("check", "-n", "team", "-f", write(tmp_path / "web.json", web, service("s", "other")))
    assert (result.returncode, result.stdout.splitlines()) == (
        1,
        [
            "Deployment team/web: 10 wanted, 6 accepted, 4 would start now in group team",
            "  4 refused by ResourceQuota compute",
            '    pods "web-6" is forbidden: exceeded quota: compute, requested: cpu=1, used: cpu=6, limited: cpu=6500m',
            "  2 stopped by the elastic quota",
            "    quota group team would exceed its max for cpu (4)",
            "    cpu: the next pod asks for 1, with 4 of 4 used by then",
            "Service other/s: accepted",
            "",
            "No: 1 of 2 new objects would meet a limit; 4 of 10 pods would start now.",
        ],
    )


def test_check_passes_what_fits_and_does_not_charge_what_exists(server, tmp_path):
    file = write(tmp_path / "web.json", make.deployment("old", 100), make.job("new", 4))
    result = server.run("check", "-f", file, "-o", "json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["ok"]) == (0, True)
    assert [(each["exists"], each["starting"]) for each in answer["objects"]] == [(True, 0), (False, 4)]


def test_check_tells_an_invalid_file_from_a_failure(server, tmp_path):
    invalid = server.run("check", "-f", write(tmp_path / "bad.json", make.deployment("web", -1)))
    assert invalid.returncode == 1
    assert "bad.json:1: Deployment team/web: replicas: " in invalid.stderr
    good = write(tmp_path / "good.json", make.pod("p"))
    assert fairweir("check", "-f", good, "--server", f"unix:{tmp_path}/none").returncode == 2


def test_status_shows_resource_quotas_beside_their_groups(server):
    rows = [" ".join(line.split()) for line in server.run("status").stdout.splitlines()]
    assert "c8 c8 compute cpu 6 6 full" in rows
    assert "team team compute cpu 6.5 0" in rows
    assert "limits.nvidia.com/gpu 1 - not tracked" in rows
    assert r"(default) devices [red]\x1b[2J gpu.deviceclass.resource.k8s.io/devices 1 0" in rows
    data = json.loads(server.run("status", "-o", "json").stdout)
    assert data["resource_quotas"][1] == {
        "namespace": "c8",
        "group": "c8",
        "problem": "",
        "quotas": [{"name": "compute", "hard": {"cpu": "6"}, "used": {"cpu": "6"}, "unknown": []}],
    }


def test_with_resource_quotas_off_the_elastic_half_still_answers(serve, tmp_path):
    world = write(tmp_path / "world.json", make.quota("team", max={"cpu": "4"}), limit("team", {"cpu": "1"}))
    sidecar = serve(f"--file={world}", "--capacity=cpu=20", "--no-resource-quotas")
    with pytest.raises(grpc.RpcError, match="--no-resource-quotas") as raised:
        usage(sidecar, "team")
    assert raised.value.code() is grpc.StatusCode.FAILED_PRECONDITION
    response = forecast(sidecar, make.deployment("web", 5))
    assert figures(response) == [(5, 5, 4, [(Stop.CAUSE_ELASTIC_QUOTA, 1)])]
    assert "ResourceQuotas are not checked" in response.warnings[0]
    status = sidecar.run("status", "-o", "json")
    assert (status.returncode, json.loads(status.stdout)["resource_quotas"]) == (0, [])


def test_check_sends_all_that_quota_reads_and_nothing_else():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"a": "c2VjcmV0"}}
    recorded = [each for case in recorded_cases() for each in (case["quota"], *case["objects"])]
    *documents, hidden = parse_manifests(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [*recorded, secret]}).encode(), "file"
    )
    for document in documents:
        assert decode_object(as_sent(document, "elsewhere")[0]) == document.object
    assert json.loads(as_sent(hidden, "team")[0]) == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "key", "namespace": "team"},
    }
