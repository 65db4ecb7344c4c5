"""Usage through the faults that a real API server cannot be made to give."""

import json
from dataclasses import replace

import grpc
import pytest

from quota.objects import Object, kinds
from server.feeds.devices import DEVICE_KINDS
from tests.support.device_objects import resource_of
from tests.support.resource_quota_calls import admission, call, usage
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Refuse, Reply
from tests.support.waiting import wait_until

WIDGETS = kinds.Kind("example.com/v1", "Widget", "widgets", Object)
COUNT = "count/widgets.example.com"
make = SandboxObjects("team")


def reply(**body):
    return Reply(json.dumps(body).encode())


def listed(sidecar):
    """The one namespace's problem, or else its used and unknown names."""
    try:
        entries = call(sidecar, "ListUsage").namespaces
    except grpc.RpcError as error:
        return error.details()
    return [each.problem or (dict(each.quotas[0].used), list(each.quotas[0].unknown)) for each in entries]


@pytest.fixture
def api(tmp_path):
    with ScriptedApi(tmp_path, (*kinds.KINDS, WIDGETS)) as scripted:
        yield scripted


def test_a_list_that_fails_or_cannot_be_read_never_gives_a_part(api, serve):
    api.put(make.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": {"services": "5", "pods": "1"}}))
    api.put(make.manifest(kinds.SERVICES, "good"))
    api.put(make.manifest(kinds.SERVICES, "odd", spec={"ports": "all"}))
    api.always(kinds.SERVICES, "list", Refuse(500))
    sidecar = serve(f"--kubeconfig={api.kubeconfig}").wait_ready()
    wait_until(lambda: listed(sidecar), equals=["the list of services has not synced yet"])
    with pytest.raises(grpc.RpcError, match="services has not synced") as raised:
        usage(sidecar, "team")
    assert raised.value.code() is grpc.StatusCode.UNAVAILABLE
    assert admission(sidecar, make.pod("p")).allowed

    api.always(kinds.SERVICES, "list", None)
    wait_until(lambda: listed(sidecar), equals=[({"pods": "0"}, ["services"])])
    api.delete(kinds.SERVICES, "team", "odd")
    wait_until(lambda: listed(sidecar), equals=[({"pods": "0", "services": "1"}, [])])


def test_a_count_is_unknown_until_its_group_can_be_discovered(api, serve):
    hard = {COUNT: "5", "count/things.made-up.example.com": "1"}
    api.put(make.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": hard}))
    api.put(make.manifest(WIDGETS, "one"))
    group = {"name": "example.com", "versions": [{"groupVersion": "example.com/v1"}]}
    api.always("/apis", "list", reply(groups=[group]))
    api.always("/apis/example.com/v1", "list", Refuse(503))
    sidecar = serve(f"--kubeconfig={api.kubeconfig}").wait_ready()
    wait_until(lambda: listed(sidecar), equals=[({}, [COUNT])])

    verbs = ["create", "delete", "list", "watch"]
    resource = {"name": "widgets", "kind": "Widget", "namespaced": True, "verbs": verbs}
    api.always("/apis/example.com/v1", "list", reply(resources=[resource]))
    wait_until(lambda: listed(sidecar), equals=[({COUNT: "1"}, [])])
    assert all("as=PartialObjectMetadata" in each.headers["Accept"] for each in api.calls(WIDGETS))
    assert not any("made-up" in each.path for each in api.calls())
    assert sidecar.log.read_text().count("cannot discover") == 1


def test_claims_are_counted_where_the_cluster_has_them_only_in_a_beta_version(tmp_path, serve):
    beta = [replace(each, api_version="resource.k8s.io/v1beta1") for each in DEVICE_KINDS]
    claims, templates = beta[2:]
    used = {f"count/{claims.resource}": "1", f"count/{templates.resource}": "0", resource_of("gpu"): "2"}
    with ScriptedApi(tmp_path, (*kinds.KINDS, *beta)) as api:
        for each in DEVICE_KINDS:
            api.always(each, "list", Refuse(404))
        api.put(make.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": dict.fromkeys(used, "5")}))
        request = {"name": "gpu", "deviceClassName": "gpu", "count": 2}
        api.put(make.manifest(claims, "c", spec={"devices": {"requests": [request]}}))
        group = {"name": claims.group, "versions": [{"groupVersion": claims.api_version}]}
        api.always("/apis", "list", reply(groups=[group]))
        verbs = ["create", "delete", "list", "watch"]
        served = [
            {"name": it.plural, "kind": it.name, "namespaced": it.namespaced, "verbs": verbs} for it in beta
        ]
        api.always(f"/apis/{claims.api_version}", "list", reply(resources=served))
        sidecar = serve(f"--kubeconfig={api.kubeconfig}").wait_ready()
        wait_until(lambda: listed(sidecar), equals=[(used, [])])
