"""Generated nonsense, to every gRPC method that reflection lists and to every extender verb."""

import http.client
import json
import os
import random
import socket
from collections import Counter
from contextlib import suppress

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from server.rpc.generated import quota_pb2, scheduler_pb2
from tests.support.malformed import fill, spoil_bytes, spoil_json
from tests.support.sandbox_objects import SandboxObjects

pytestmark = pytest.mark.parametrize("seed", os.environ.get("FAIRWEIR_TEST_SEEDS", "1").split(","))

REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "UNIMPLEMENTED"}
POD = SandboxObjects("team").pod("new", priority=5, overhead={"cpu": "1m"}, schedulingGates=[], volumes=[{}])
POD["metadata"] |= {"uid": "new", "creationTimestamp": "2026-01-01T00:00:00Z", "deletionTimestamp": None}
POD["status"] = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]}
VICTIMS = {"NumPDBViolations": 0}
CALLS = [
    ("/filter", {"Pod": POD, "Nodes": None, "NodeNames": ["node"]}),
    ("/filter", {"Pod": POD, "Nodes": {"items": [{"metadata": {"name": "node"}}]}}),
    ("/preempt", {"Pod": POD, "NodeNameToMetaVictims": {"node": {"Pods": [{"UID": "bound"}], **VICTIMS}}}),
    (
        "/preempt",
        {"Pod": POD, "NodeNameToVictims": {"node": {"Pods": [{"metadata": {"uid": "bound"}}], **VICTIMS}}},
    ),
    ("/bind", {"PodName": "held", "PodNamespace": "team", "PodUID": "held", "Node": "node"}),
]


@pytest.fixture
def server(serve):
    server = serve("--capacity=cpu=1000", "--hold-time=1h")
    furnish(server)
    yield server
    assert "traceback" not in server.log.read_text().lower()
    assert server.terminate() == 0


def furnish(server):
    for spec in (
        {"name": "org", "is_parent": True},
        {"name": "team", "parent": "org", "namespaces": ["team"]},
    ):
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota={**spec, "max": {"cpu": "500"}}))
    for name, node in (("bound", "node"), ("held", ""), ("waiting", "")):
        pod = {"uid": name, "namespace": "team", "name": name, "requests": {"cpu": "1"}, "node_name": node}
        server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=pod))
    assert server.scheduler.Reserve(scheduler_pb2.ReserveRequest(pod={"uid": "held"})).decision.fits


def snapshot(server):
    """Every group's spec and totals, and the pods of the group that the calls aim at."""
    groups = list(server.quotas.ListQuotas(quota_pb2.ListQuotasRequest(), timeout=60).quotas)
    return groups, [server.summary("team", include_pods=True) for group in groups if group.name == "team"]


def methods(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    pool = DescriptorPool(database)
    found = [method for name in database.get_services() for method in pool.FindServiceByName(name).methods]
    return sorted(found, key=lambda method: ("Delete" in method.name, method.full_name))


def call(server, method, data: bytes) -> tuple[str, str]:
    """Every kind of call looks the same on the wire, and the first reply is enough."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    replies = server.channel.unary_stream(path)(data, timeout=60)
    try:
        next(replies, None)
        return "OK", ""
    except grpc.RpcError as error:
        return error.code().name, error.details()
    finally:
        replies.cancel()


def test_no_grpc_call_fails_inside_and_a_refused_one_changes_nothing(server, seed):
    chance, outcomes, before = random.Random(seed), Counter(), snapshot(server)
    faults = {}
    for method in methods(server):
        for attempt in range(30):
            data = fill(chance, GetMessageClass(method.input_type)()).SerializeToString()
            data = data if attempt % 3 else spoil_bytes(chance, data)
            code, details = call(server, method, data)
            outcomes[code] += 1
            after = snapshot(server)
            if code != "OK":
                assert after == before, (method.name, data[:300])
                if code not in REFUSALS:
                    faults[method.name, code, details[:200]] = data[:200]
            before = after
    assert not faults
    assert outcomes["OK"] > 50
    assert outcomes["INVALID_ARGUMENT"] > 50


def test_no_extender_call_fails_inside_and_a_refused_one_changes_nothing(server, seed):
    chance, outcomes, before = random.Random(seed), Counter(), snapshot(server)
    connection = http.client.HTTPConnection("127.0.0.1", server.extender_port, timeout=60)
    for attempt in range(400):
        path, document = chance.choice(CALLS)
        body = (
            spoil_json(chance, document)
            if attempt % 4
            else spoil_bytes(chance, json.dumps(document).encode())
        )
        connection.request("POST", path, body)
        response = connection.getresponse()
        assert response.status in (200, 400), (path, body[:2000])
        reply = json.load(response)
        passed = path == "/filter" and bool(reply.get("NodeNames") or reply.get("Nodes", {}).get("items"))
        outcomes[response.status, passed] += 1
        if passed:
            server.scheduler.Unreserve(scheduler_pb2.UnreserveRequest(uid="new"))
            before = snapshot(server)
        else:
            assert snapshot(server) == before, (path, body[:2000])
    connection.close()
    assert min(outcomes[key] for key in ((200, True), (200, False), (400, False))) > 10


def test_what_is_not_http_or_grpc_is_dropped(server, seed):
    chance, before = random.Random(seed), snapshot(server)
    requests = [
        b"POST /filter HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n{}",
        b"POST /bind HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        b"GET http://h:1/healthz?a=%00 HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00",
    ]
    for _ in range(600):
        port = chance.choice([server.grpc_port, server.extender_port, server.extender_port, server.http_port])
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(spoil_bytes(chance, chance.choice(requests)))
            connection.shutdown(socket.SHUT_WR)
            with suppress(ConnectionResetError):
                assert b" 500 " not in connection.recv(64)
    assert snapshot(server) == before
