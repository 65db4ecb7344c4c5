"""Flags, sockets, signals, and failures that must not pass unnoticed."""

import asyncio
import http.client
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from server.app.address import Address
from server.app.listeners import Listeners
from server.app.process import TaskDiedError
from server.app.serve import serving, standalone_state
from server.app.sockets import ListenError
from server.cli.main import main
from server.rpc.generated import quota_pb2, quota_pb2_grpc
from server.service.settings import Settings
from tests.support import sidecar
from tests.support.kubeconfig import write_kubeconfig
from tests.support.ports import free_port
from tests.support.waiting import wait_until

ANY_PORT = Address("127.0.0.1", 0)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("serve --listen :50051", "--listen 0.0.0.0:50051 is not on loopback: give --tls-dir"),
        ("serve --extender-listen [::]:8888", "--extender-listen [::]:8888 is not on loopback"),
        ("extender --listen :8888", "--listen 0.0.0.0:8888 is not on loopback"),
        ("extender --server 0.0.0.0:1", "--server 0.0.0.0:1 is not on loopback: give --server-tls-dir"),
        ("serve --tls-dir nowhere", "cannot read nowhere/tls.crt: No such file"),
        ("serve --tls-dir . --insecure", "only one of --tls-dir and --insecure"),
        ("serve --kubeconfig config --in-cluster", "only one of --file, --kubeconfig and --in-cluster"),
        ("serve --lease a/b", "need --kubeconfig or --in-cluster"),
        ("serve --kubeconfig config --lease scheduler", "is not NAMESPACE/NAME"),
        ("serve --kubeconfig config --lease-identity host", "--lease-identity needs --lease"),
        ("serve --gates", "--gates needs --kubeconfig or --in-cluster"),
        ("serve --kubeconfig config --gates --lease a/b", "with --gates no scheduler asks"),
        ("serve --kubeconfig config --elect a/b", "--gate-namespaces and --elect need --gates"),
        ("serve --kubeconfig config --gates --elect lease", "--elect 'lease' is not NAMESPACE/NAME"),
        ("serve --api-listen 1", "--api-listen needs --kubeconfig or --in-cluster"),
        ("serve --kubeconfig config --api-listen :1", "--api-listen must be this pod's own IP:PORT"),
        ("serve --kubeconfig config --api-listen 1", "--api-listen needs --api-service and --webhook-secret"),
        ("serve --kubeconfig config --api-owner a", "--api-service and --api-owner need --api-listen"),
        ("serve --kubeconfig config --api-listen 1 --shadow", "cannot register the API"),
        ("guard-api", "give one of --kubeconfig and --in-cluster"),
        ("serve --hold-time 0", "--hold-time must be above 0"),
        ("serve --bind-timeout 1m", "--bind-timeout must be from 1s to 30s"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_anything_listens(
    arguments, complaint, monkeypatch, capsys, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["fairweir", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert complaint in capsys.readouterr().err


def test_a_bad_kubeconfig_is_named(tmp_path):
    (tmp_path / "config").write_text("clusters: [")
    result = sidecar.fairweir("serve", "--listen=0", "--kubeconfig", tmp_path / "config")
    assert result.returncode == 2
    assert f"cannot use the kubeconfig {tmp_path / 'config'}: it is not valid YAML" in result.stderr


def test_variables_stand_in_for_flags_and_flags_win(start):
    variables = {"FAIRWEIR_LISTEN": "0", "FAIRWEIR_HTTP_LISTEN": "bad", "FAIRWEIR_CAPACITY": "cpu=7"}
    server = start("serve", "--http-listen=0", env=os.environ | variables)
    with grpc.insecure_channel(f"127.0.0.1:{server.port('grpc')}") as channel:
        root = quota_pb2_grpc.QuotaServiceStub(channel).GetQuota(quota_pb2.GetQuotaRequest(name="root"))
    assert root.quota.runtime["cpu"] == "7"


def test_a_second_sidecar_on_the_same_port_exits_and_the_first_goes_on(serve):
    first = serve()
    second = sidecar.fairweir("serve", "--listen", first.address)
    assert second.returncode == 2
    assert f"error: cannot listen on {first.address}: address already in use" in second.stderr
    assert first.summary("root").name


@pytest.mark.parametrize("listener", ["grpc", "extender", "http", "metrics"])
@pytest.mark.parametrize("unix", [False, True], ids=["tcp", "unix"])
async def test_no_listener_is_shared_or_stolen(listener, unix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = Address(path="socket") if unix else Address("127.0.0.1", free_port())
    listeners = Listeners(**{"grpc": ANY_PORT, listener: address})
    async with serving(standalone_state(Settings()), listeners):
        with pytest.raises(ListenError, match=f"{address}: address already in use"):
            async with serving(standalone_state(Settings()), listeners):
                pass
        with socket.socket(socket.AF_UNIX if unix else socket.AF_INET) as client:
            assert client.connect_ex(address.path or (address.host, address.port)) == 0


@pytest.mark.parametrize("listener", ["grpc", "extender"])
async def test_the_socket_file_of_a_dead_process_is_replaced(listener, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("socket")
    listeners = Listeners(**{"grpc": ANY_PORT, listener: Address(path="socket")})
    async with serving(standalone_state(Settings()), listeners):
        with socket.socket(socket.AF_UNIX) as client:
            assert client.connect_ex("socket") == 0


def test_sigterm_fails_readiness_finishes_calls_in_flight_and_exits_with_0(serve):
    server = serve()
    body = json.dumps({"Pod": {"metadata": {"uid": "u"}}, "NodeNames": ["node"]}).encode()
    connection = http.client.HTTPConnection("127.0.0.1", server.extender_port, timeout=60)
    connection.request("POST", "/filter", body[:10], {"Content-Length": str(len(body))})

    def late_request():
        wait_until(lambda: server.logged("draining"))
        yield quota_pb2.GetQuotaRequest(name="root").SerializeToString()

    call = server.channel.stream_unary("/fairweir.v1.QuotaService/GetQuota").future(late_request())
    assert server.summary("root").name  # On the same connection, so the call above has arrived.
    with ThreadPoolExecutor() as pool:
        status = pool.submit(server.terminate)
        wait_until(lambda: server.logged("draining"))
        assert sidecar.http(f"{server.http_url}/readyz")[0] == 503
        connection.send(body[10:])
        assert json.load(connection.getresponse()) == {"NodeNames": ["node"]}
        assert quota_pb2.GetQuotaResponse.FromString(call.result(60)).quota.name
        assert status.result() == 0


async def test_the_server_ends_when_a_background_task_dies(monkeypatch, caplog):
    async def expire_holds(_):
        await asyncio.sleep(0.01)
        raise KeyError("uid")

    monkeypatch.setattr("server.app.controllers.expire_holds", expire_holds)
    port = free_port()
    with pytest.raises(TaskDiedError, match=r"expire_holds failed: KeyError\('uid'\)"):
        async with serving(
            standalone_state(Settings()), Listeners(grpc=ANY_PORT, http=Address("127.0.0.1", port))
        ):
            await asyncio.Event().wait()
    assert "a background task died" in caplog.text
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port)) != 0


def test_a_server_that_cannot_sync_says_why_and_is_not_ready(serve, tmp_path):
    port = free_port()
    server = serve(
        "--kubeconfig",
        write_kubeconfig(tmp_path / "config", {"server": f"http://127.0.0.1:{port}"}, {"token": "t"}),
    )
    detail = wait_until(lambda: server.logged("not ready"))[0]["detail"]
    assert "have not been listed yet" in detail
    assert f"127.0.0.1:{port}" in detail
    assert sidecar.http(f"{server.http_url}/readyz")[0] == 503
    assert server.terminate() == 0
