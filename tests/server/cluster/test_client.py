"""Calls, their errors, and credentials that change."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from quota.objects.kinds import DEPLOYMENTS, NODES, PODS
from server.cluster import credentials
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, ConfigError, path_of
from tests.support.kubeconfig import Identity, write_kubeconfig
from tests.support.ports import free_port
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import SILENCE, Refuse, Reply

SERVER = {"server": "https://127.0.0.1:1"}


def plugin(code):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-S", "-c", code]}}


def tokens(api):
    return [call.headers["Authorization"].split()[1] for call in api.calls()]


def test_paths():
    assert path_of(PODS) == "/api/v1/pods"
    assert path_of(PODS, "a", "b", "binding") == "/api/v1/namespaces/a/pods/b/binding"
    assert path_of(NODES, "a", "b/c") == "/api/v1/nodes/b%2Fc"
    assert path_of(DEPLOYMENTS, "a") == "/apis/apps/v1/namespaces/a/deployments"


async def test_writes_reach_a_real_api_server_and_its_refusals_come_back(cluster, connect):
    client = await connect(cluster.kubeconfig)
    pods = path_of(PODS, cluster.namespace)
    await client.request("POST", pods, cluster.pod("a"))
    change = {"metadata": {"labels": {"a": "b"}}}
    reply = await client.request("PATCH", f"{pods}/a", change, content_type=MERGE_PATCH)
    assert json.loads(reply)["metadata"]["labels"] == {"a": "b"}

    with pytest.raises(ApiError) as raised:
        await client.request("POST", pods, cluster.pod("a"))
    error = raised.value
    assert (error.status, error.reason, error.message) == (409, "AlreadyExists", 'pods "a" already exists')


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Refuse(429, retry_after=7), (429, "TooManyRequests", 7)),
        (Reply(b'{"reason":"Busy","details":{"retryAfterSeconds":3}}', 429), (429, "Busy", 3)),
        (Reply(b"<html>\xff</html>", 502), (502, "Bad Gateway", None)),
        (Refuse(401), (401, "Unauthorized", None)),
        (SILENCE, (0, "Timeout", None)),
    ],
)
async def test_every_failure_is_an_api_error(api, connect, fault, expected):
    api.always(PODS, "list", fault)
    client = await connect(api.kubeconfig)
    with pytest.raises(ApiError) as raised:
        await client.request("GET", path_of(PODS), timeout=0.1 if fault is SILENCE else 60)
    assert (raised.value.status, raised.value.reason, raised.value.retry_after) == expected


async def test_a_server_that_is_down_or_not_trusted_is_a_transport_failure(tmp_path, connect):
    with ScriptedApi(tmp_path, identity=Identity(tmp_path)) as api:
        for port, cause in [(free_port(), "Cannot connect"), (api.port, "certificate verify failed")]:
            path = write_kubeconfig(
                tmp_path / "config", {"server": f"https://127.0.0.1:{port}"}, {"token": "t"}
            )
            with pytest.raises(ApiError, match=cause) as raised:
                await (await connect(path)).request("GET", path_of(PODS))
            assert raised.value.status == 0


async def test_a_rotated_token_file_is_read_when_the_old_token_is_refused(api, tmp_path, connect):
    (tmp_path / "token").write_text("first\n")
    client = await connect(write_kubeconfig(tmp_path / "config", api.endpoint, {"tokenFile": "token"}))
    (tmp_path / "token").write_text("second\n")
    api.token = "second"
    await client.request("GET", path_of(PODS))
    assert tokens(api) == ["first", "second"]


async def test_a_pods_token_is_read_again_in_time_and_kept_if_the_file_goes(tmp_path, connect, monkeypatch):
    identity, token = Identity(tmp_path), tmp_path / "token"
    token.write_text("first")
    with ScriptedApi(tmp_path, identity=identity) as api:
        (tmp_path / "ca.crt").write_bytes(identity.certificate.read_bytes())
        monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
        monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
        client = await connect(None)
        for change in (lambda: None, lambda: token.write_text("second"), token.unlink):
            change()
            await client.request("GET", path_of(PODS))
        assert tokens(api) == ["first", "second", "second"]


async def test_an_exec_plugin_is_run_again_only_once_its_token_expires(api, tmp_path, connect):
    answer = tmp_path / "answer"
    user = plugin(f"print(open({str(answer)!r}).read())")

    def issue(token, seconds):
        expiry = f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
        status = {"token": token, "expirationTimestamp": expiry}
        version = user["exec"]["apiVersion"]
        answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    issue("expired", 0)
    client = await connect(write_kubeconfig(tmp_path / "config", api.endpoint, user))
    issue("lasting", 3600)
    await asyncio.gather(*(client.request("GET", path_of(PODS)) for _ in range(2)))
    issue("unasked", 3600)
    await client.request("GET", path_of(PODS))
    assert tokens(api) == ["lasting"] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "it is empty"),
        ("a: [", "not valid YAML"),
        ("just text", "does not have the shape of a kubeconfig"),
        ("kind: Config", "current-context"),
        (({"server": "127.0.0.1:1"}, {"token": "t"}), "starts with https://"),
        (({**SERVER, "certificate-authority": "gone.crt"}, {"token": "t"}), "gone.crt"),
        (
            ({**SERVER, "certificate-authority-data": "YWJj"}, {"token": "t"}),
            "certificate or key is not valid",
        ),
        ((SERVER, plugin("raise SystemExit(1)")), "gave no credentials"),
    ],
)
async def test_a_wrong_kubeconfig_is_one_clear_error(tmp_path, content, cause):
    path = tmp_path / "config"
    if isinstance(content, str):
        path.write_text(content)
    elif content:
        write_kubeconfig(path, *content)
    with pytest.raises(ConfigError, match=f"^cannot use the kubeconfig {path}: .*{cause}"):
        await ApiClient.connect(path)


async def test_in_cluster_credentials_outside_a_cluster_are_a_clear_error(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ConfigError, match="cannot use in-cluster credentials: Service host/port is not set"):
        await ApiClient.connect(None)
