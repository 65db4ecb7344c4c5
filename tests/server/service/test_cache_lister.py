"""Usage through the faults that a real API server cannot be made to give."""

import json

import grpc
import pytest

from quota.objects import Object, kinds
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
