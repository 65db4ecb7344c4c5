"""Files with DRA's kinds, through `lint`, a standalone server and `check`."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from quota.objects import kinds
from server.cli.main import app
from server.rpc.generated.resource_quota_pb2 import Stop
from tests.support.device_objects import (
    DeviceObjects,
    exactly,
    first_available,
    from_template,
    is_model,
    resource_of,
    with_claim,
)
from tests.support.resource_quota_calls import forecast, usage, write
from tests.support.sandbox_objects import SandboxObjects
from tests.support.sidecar import Sidecar, http

sandbox = SandboxObjects("team")
make = DeviceObjects(sandbox)
GPU, NODE = resource_of("gpu"), sandbox.unique("node")
HARDWARE = [sandbox.node("node"), make.device_class("gpu"), make.slice(NODE, ["a100"] * 8)]


def lint(path, *objects):
    result = CliRunner().invoke(app, ["lint", "--strict", str(write(path / "q.json", *objects))])
    return result.exit_code, result.output


FORMER_KIND = {"apiVersion": "resource.k8s.io/v1alpha2", "kind": "ResourceClass", "metadata": {"name": "gpu"}}


@pytest.mark.parametrize("others", [[], HARDWARE, [make.device_class("gpu")], [FORMER_KIND]])
def test_lint_passes_a_right_name(tmp_path, others):
    hard = sandbox.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": {GPU: "4"}})
    assert lint(tmp_path, sandbox.quota("team", min={GPU: "2"}, max={GPU: "4"}), hard, *others)[0] == 0


@pytest.mark.parametrize(
    ("resource", "others", "message"),
    [
        (resource_of("gpus"), HARDWARE, "there is no DeviceClass gpus; did you mean gpu?"),
        ("gpu.deviceclass.resource.k8s.io/device", [], "are named CLASS.deviceclass"),
        (GPU, [make.device_class("gpu", extendedResourceName="nvidia.com/gpu")], "write nvidia.com/gpu"),
        (GPU, [*HARDWARE, make.device_class("a100", is_model("a100"))], f"are also {resource_of('a100')}"),
        (GPU, [make.device_class("gpu", "device.colour"), HARDWARE[2]], "state them with --capacity"),
        (GPU, [*HARDWARE, HARDWARE[2]], "metadata.name: it is also at"),
        (GPU, [make.claim("c", exactly("gpu", -1))], "exactly.count: Expected `int` >= 0"),
        (GPU, [make.claim("c", exactly("gpu", "All", cuont=2))], "cuont: unknown field; did you mean count?"),
        (GPU, [make.device_class("gpu", extendedResourceNme="a/b")], "did you mean extendedResourceName?"),
        (GPU, [make.device_class("gpu") | {"spec": {"selector": []}}], "did you mean selectors?"),
        (GPU, [make.claim("c") | {"spec": {"devices": {"request": []}}}], "did you mean requests?"),
        (GPU, [make.template("t") | {"spec": {"devices": {}}}], "indent it under a second spec"),
        (
            GPU,
            [sandbox.pod("p", resourceClaims=[{"name": "gpus", "resourceClaimTemplatName": "t"}])],
            "did you mean resourceClaimTemplateName?",
        ),
    ],
)
def test_lint_names_what_is_wrong(tmp_path, resource, others, message):
    status, output = lint(tmp_path, sandbox.quota("team", max={resource: "4"}), *others)
    assert (status, message in output) == (1, True), output


def test_the_manuals_example_is_valid(tmp_path):
    page = (Path(__file__).parents[3] / "docs/devices.md").read_text()
    (tmp_path / "q.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])
    assert CliRunner().invoke(app, ["lint", "--strict", str(tmp_path)]).exit_code == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("devices")
    world = write(
        directory / "world.json",
        sandbox.quota("team", max={GPU: "6"}),
        *(sandbox.pod(name, nodeName=NODE, **with_claim("shared")) for name in "ab"),
        sandbox.pod("c", nodeName=NODE, **from_template("one")),
        make.allocated(make.claim("shared", exactly("gpu", 2)), NODE, 0, 1),
        make.template("one", exactly("gpu")),
        sandbox.manifest(kinds.RESOURCE_QUOTAS, "q", namespace="hard", spec={"hard": {GPU: "5"}}),
        make.claim("idle", exactly("gpu", adminAccess=True), namespace="hard"),
        *HARDWARE,
    )
    sidecar = Sidecar(directory, f"--file={world}", "--queue")
    try:
        yield sidecar.wait_listening()
    finally:
        sidecar.close()


def test_a_standalone_server_counts_its_files_devices(server, tmp_path):
    assert (server.figure("team", "used", GPU), usage(server, "hard")) == (3, {"q": ({GPU: "1"}, [])})
    assert GPU in http(f"{server.http_url}/page-data")[1]
    lowered = write(tmp_path / "lowered.json", sandbox.quota("team", max={GPU: "2"}))
    assert GPU in server.invoke("what-if", "-f", lowered, env={"COLUMNS": "300"}).stdout


def test_check_starts_pods_as_far_as_their_devices_fit_the_elastic_quota(server):
    joining, adding = forecast(
        server,
        sandbox.deployment("joining", 5, **with_claim("shared")),
        sandbox.deployment("adding", 5, **from_template("one")),
    ).objects
    assert (joining.starting, adding.starting, [*joining.unchecked, *adding.unchecked]) == (5, 3, [])
    assert [(stop.cause, list(stop.decision.exceeded)) for stop in adding.stops] == [
        (Stop.CAUSE_ELASTIC_QUOTA, [GPU])
    ]


def test_check_charges_the_claims_that_templates_lead_to(server, tmp_path):
    pod = sandbox.pod("p", namespace="hard", **from_template("two"))
    job = sandbox.job("j", 3, namespace="hard", **from_template("two"))
    files = write(tmp_path / "job.json", pod, job, make.template("two", exactly("gpu", 2), namespace="hard"))
    result = server.invoke("check", "-f", files, env={"COLUMNS": "300"})
    assert result.exit_code == 1
    assert "3 wanted, 3 accepted, 1 would start" in result.stdout
    assert "2 left without devices" in result.stdout
    assert f"exceeded quota: q, requested: {GPU}=2, used: {GPU}=5, limited: {GPU}=5" in result.stdout


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([sandbox.pod("p", **from_template("absent"))], "ResourceClaimTemplate absent has not been seen"),
        ([make.claim("c", exactly("absent")), sandbox.pod("p", **with_claim("c"))], "DeviceClass absent"),
        ([make.claim("c", exactly("gpu")), sandbox.job("j", 2, **with_claim("c"))], "share ResourceClaim c"),
        (
            [make.claim("c", first_available(("gpu", 2), ("gpu", 1))), sandbox.pod("p", **with_claim("c"))],
            "firstAvailable",
        ),
        (
            [make.claim("c", exactly("gpu", allocationMode="all")), sandbox.pod("p", **with_claim("c"))],
            "allocationMode 'all'",
        ),
        ([make.template("one", exactly("gpu", 2))], "its spec changes"),
        ([make.device_class("new")], "the effect of DeviceClasses"),
    ],
)
def test_check_says_what_it_cannot_tell_of_devices(server, objects, why):
    response = forecast(server, *objects)
    assert not response.ok
    assert why in response.objects[-1].unchecked[0]


def test_a_rollout_gets_back_the_claims_of_the_pods_that_it_replaces(serve, tmp_path):
    def web(image, **strategy):
        made = sandbox.deployment("web", 2, **from_template("one"))
        made["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return made | {"spec": made["spec"] | {"strategy": {"rollingUpdate": strategy}}}

    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "controller": True}
    objects = [web("old"), make.template("one", exactly("gpu")), *HARDWARE]
    for name in "ab":
        pod = sandbox.pod(name, labels={"pod-template-hash": "abc"}, nodeName=NODE, **from_template("one"))
        pod["metadata"]["ownerReferences"] = [owner]
        pod["status"] = {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": name}]}
        objects += [pod, make.claim(name, exactly("gpu"))]
    hard = sandbox.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": {GPU: "2"}})
    server = serve(f"--file={write(tmp_path / 'world.json', hard, *objects)}")
    assert forecast(server, web("new", maxSurge=0, maxUnavailable=1)).ok
    (hung,) = forecast(server, web("new", maxSurge=1, maxUnavailable=0)).objects
    assert [stop.cause for stop in hung.stops] == [Stop.CAUSE_RESOURCE_CLAIM]


def test_the_simulator_places_jobs_on_the_nodes_devices(tmp_path):
    files = write(
        tmp_path / "world.json",
        sandbox.quota("team", max={GPU: "100"}),
        HARDWARE[0] | {"spec": {}},
        *HARDWARE[1:],
    )
    (trace := tmp_path / "trace.csv").write_text(
        f"name,quota,submit,duration,{GPU}\na,team,0,60,5\nb,team,0,60,5\n"
    )
    result = CliRunner().invoke(
        app, ["simulate", "-f", str(files), "--trace", str(trace), "--nodes", "-o", "json"]
    )
    report = json.loads(result.output)
    assert (report["capacity"], report["policies"][-1]["last_finish_seconds"]) == ({GPU: "8"}, 120)
