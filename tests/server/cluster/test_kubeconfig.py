"""Each kubeconfig field works as in kubectl, or gets a warning or an error that names it."""

import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from quota.objects.kinds import PODS
from server.cluster import credentials
from server.cluster.client import ApiClient, ApiError, ConfigError, path_of
from server.cluster.credentials import Credentials
from tests.support.kubeconfig import Identity, write_kubeconfig
from tests.support.ports import free_port
from tests.support.scripted_api import ScriptedApi
from tests.support.tools import require
from tests.support.waiting import wait_until

SERVER = {"server": "https://127.0.0.1:1"}
V1 = "client.authentication.k8s.io/v1"
EXEC = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"}
IMPERSONATION = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["a", "b"],
    "as-user-extra": {"example.com/scopes": ["read", "write"]},
}
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
ID_TOKEN = "e30.eyJleHAiOjk5OTk5OTk5OTl9.x"
GCLOUD = {"cmd-path": "echo", "cmd-args": """'{"credential": {"access_token": "new"}}'"""}


def write_plugin(folder, status='{"token": "from-plugin" + os.environ.get("SUFFIX", "")}'):
    """It leaves what it was told in the file `told`."""
    (folder / "plugin").write_text(
        f"#!{sys.executable} -S\nimport json, os\n"
        f"open({str(folder / 'told')!r}, 'w').write(os.environ['KUBERNETES_EXEC_INFO'])\n"
        f"print(json.dumps({{'apiVersion': {V1!r}, 'kind': 'ExecCredential', 'status': {status}}}))"
    )
    (folder / "plugin").chmod(0o700)


def jwt(seconds):
    claims = json.dumps({"exp": int(time.time()) + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.x"


def oidc(**config):
    config = {"client-id": "c", "idp-issuer-url": SERVER["server"]} | config
    return {"auth-provider": {"name": "oidc", "config": config}}


def gcp(**config):
    return {"auth-provider": {"name": "gcp", "config": config}}


def inline(path):
    return base64.b64encode(path.read_bytes()).decode()


def kubectl(kubeconfig, *arguments, **options):
    command = [require("kubectl"), *arguments]
    environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def identities(api):
    """The headers that say who made each call."""
    names = ("authorization", "impersonate-")
    return [
        {name.lower(): value for name, value in call.headers.items() if name.lower().startswith(names)}
        for call in api.calls(PODS)
    ]


@pytest.fixture
def api(tmp_path):
    """With TLS, since kubectl sends no credentials without."""
    with ScriptedApi(tmp_path, identity=Identity(tmp_path)) as scripted:
        yield scripted


@pytest.fixture
def same_as_kubectl(api, connect):
    async def call_with_both(kubeconfig):
        done = kubectl(kubeconfig, "get", "--raw", path_of(PODS))
        assert done.returncode == 0, done.stderr
        await (await connect(Path(kubeconfig))).request("GET", path_of(PODS))
        theirs, ours = identities(api)
        assert ours == theirs
        return ours["authorization"]

    return call_with_both


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"token": "t", **IMPERSONATION}, "Bearer t"),
        ({"tokenFile": "token"}, "Bearer from-file"),
        ({"token": "t", "tokenFile": "gone"}, "Bearer t"),
        ({"username": "u", "password": "p"}, "Basic dTpw"),
        ({"exec": EXEC | {"args": None, "env": [{"name": "SUFFIX", "value": "!"}]}}, "Bearer from-plugin!"),
        (oidc(**{"id-token": ID_TOKEN}), f"Bearer {ID_TOKEN}"),
    ],
)
async def test_a_user_is_who_kubectl_would_be(api, tmp_path, same_as_kubectl, user, authorization):
    (tmp_path / "token").write_text("from-file\n")
    write_plugin(tmp_path)
    assert await same_as_kubectl(write_kubeconfig(tmp_path / "config", api.endpoint, user)) == authorization


async def test_a_list_of_files_is_merged_and_the_first_to_name_a_thing_wins(api, tmp_path, same_as_kubectl):
    (tmp_path / "near").mkdir()
    (tmp_path / "near/token").write_text("near")
    (tmp_path / "near/config").write_text("users: [{name: test, user: {tokenFile: token}}]\nclusters: null")
    write_kubeconfig(tmp_path / "far", api.endpoint, {"token": "far"})
    listed = os.pathsep.join(str(tmp_path / name) for name in ("gone", "near/config", "far"))
    assert await same_as_kubectl(listed) == "Bearer near"


async def test_a_plugin_is_told_of_the_cluster_what_kubectl_tells_it(api, tmp_path, connect):
    write_plugin(tmp_path)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    cluster = api.endpoint | {"extensions": extensions, "tls-server-name": "127.0.0.1"}
    path = write_kubeconfig(tmp_path / "config", cluster, {"exec": EXEC | {"provideClusterInfo": True}})
    assert kubectl(path, "get", "--raw", path_of(PODS)).returncode == 0
    theirs = json.loads((tmp_path / "told").read_text())
    (tmp_path / "told").unlink()
    await connect(path)
    assert json.loads((tmp_path / "told").read_text()) == theirs
    assert theirs["spec"]["cluster"]["config"] == {"audience": "a"}


async def test_a_real_api_server_takes_a_plugins_certificate_and_an_impersonation(
    control_plane, tmp_path, connect
):
    control_plane.require_owned()
    admin = control_plane.identity
    pair = {"clientCertificateData": admin.certificate.read_text(), "clientKeyData": admin.key.read_text()}
    write_plugin(tmp_path, repr(pair))
    path = write_kubeconfig(
        tmp_path / "config", control_plane.admin.endpoint, {"exec": EXEC, **IMPERSONATION}
    )
    client = await connect(path)
    reply = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert json.loads(reply)["status"]["userInfo"] == {
        "username": "zoë",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/scopes": ["read", "write"]},
    }


@pytest.mark.parametrize(
    ("fields", "trusted"),
    [
        ({"certificate-authority": "tls.crt"}, True),
        ({"certificate-authority": "tls.crt", "tls-server-name": "another"}, False),
        ({"insecure-skip-tls-verify": True}, True),
        ({"insecure-skip-tls-verify": False}, False),
        ({"insecure-skip-tls-verify": "true"}, True),
        ({"insecure-skip-tls-verify": 1}, True),
        ({"insecure-skip-tls-verify": "false"}, False),
        (
            {
                "insecure-skip-tls-verify": True,
                "certificate-authority": "tls.crt",
                "tls-server-name": "another",
            },
            True,
        ),
    ],
)
async def test_a_server_is_trusted_only_as_the_cluster_says(api, tmp_path, connect, fields, trusted):
    path = write_kubeconfig(tmp_path / "config", {"server": api.endpoint["server"], **fields}, {"token": "t"})
    call = (await connect(path)).request("GET", path_of(PODS))
    if trusted:
        assert json.loads(await call)["items"] == []
    else:
        with pytest.raises(ApiError, match="certificate verify failed"):
            await call


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({"proxy-url": "socks5://127.0.0.1:1"}, {}, "proxy-url is a SOCKS proxy"),
        ({"certificate-authority": "empty"}, {}, "certificate-authority .*empty is empty"),
        ({"certificate-authority-data": "?"}, {}, "certificate-authority-data is not base64"),
        ({}, {"client-certificate-data": "YWJj"}, "client-key must be given together"),
        ({}, {"client-certificate": "empty", "client-key": "empty"}, "client-certificate .*empty is empty"),
        ({}, {"tokenFile": "gone"}, "tokenFile .*gone: No such file"),
        ({}, {"tokenFile": "empty"}, "tokenFile .*empty: it is empty"),
        ({}, {"as": "a", "as-groups": "b"}, "Expected `array`.*as-groups"),
        ({}, gcp(**{"access-token": "old", "expiry": PAST}), "auth-provider gcp has no valid access-token"),
        ({}, gcp(**{"cmd-path": "echo", "cmd-args": "{}"}), "gcp command echo gave no credentials"),
        ({}, {"token": "a\nb"}, "Authorization a control character"),
        ({}, oidc(**{"id-token": jwt(-5)}), "cannot renew the id-token: there is no 'refresh-token'"),
        ({}, {"exec": EXEC | {"command": "./gone", "installHint": "Ask Sam."}}, "cannot be run: .* Ask Sam."),
        ({}, {"exec": EXEC | {"apiVersion": f"{V1}beta1"}}, f"answered in {V1}, not in"),
    ],
)
async def test_what_cannot_be_honoured_is_named(tmp_path, cluster, user, cause):
    write_plugin(tmp_path)
    (tmp_path / "empty").touch()
    with pytest.raises(ConfigError, match=cause):
        await ApiClient.connect(write_kubeconfig(tmp_path / "config", SERVER | cluster, user))


@pytest.mark.parametrize(
    ("user", "authorization", "warning"),
    [
        ({"token": "t", "username": "u", "password": "p"}, "Bearer t", "token, so username is ignored"),
        ({"tokenFile": "token", "password": "p"}, "Bearer from-file", "tokenFile, so password is ignored"),
        ({"token": "t", "tokenFile": "token"}, "Bearer t", "token, so tokenFile is ignored"),
        ({"token": 123}, "Bearer 123", "token is not in quotes"),
        ({"token": "t", "as-groups": ["a"]}, "Bearer t", "no `as`, so as-groups is ignored"),
        (
            {"token": "t", "client-key": "tls.key"},
            "Bearer t",
            "no client-certificate, so client-key is ignored",
        ),
        ({"exec": EXEC, "token": "t"}, "Bearer from-plugin", "token is used only if the plugin fails"),
        (
            {"exec": EXEC, "tokenFile": "gone"},
            "Bearer from-plugin",
            "tokenFile is used only if the plugin fails",
        ),
        ({"exec": EXEC | {"command": "false"}, "token": "t"}, "Bearer t", "false gave no credentials"),
        ({"exec": EXEC | {"interactiveMode": "Always"}}, "Bearer from-plugin", "interactiveMode: Always"),
        ({"exec": EXEC | {"provideClusterInfo": "true"}}, "Bearer from-plugin", "which is taken as true"),
        ({"exec": EXEC, **oidc(**{"id-token": ID_TOKEN})}, f"Bearer {ID_TOKEN}", "so exec is ignored"),
        ({"token": "t", **oidc(**{"id-token": ID_TOKEN})}, f"Bearer {ID_TOKEN}", "so token is ignored"),
        ({"token": "t", "auth-provider": {"name": "azure"}}, "Bearer t", "auth-provider 'azure' is ignored"),
        (gcp(**{"access-token": "g"}), "Bearer g", "auth-provider gcp"),
        (gcp(**{"access-token": "g", "expiry": FUTURE}, **GCLOUD), "Bearer g", "auth-provider gcp"),
        (gcp(**{"access-token": "g", "expiry": PAST}, **GCLOUD), "Bearer new", "auth-provider gcp"),
        (gcp(**GCLOUD), "Bearer new", "auth-provider gcp"),
    ],
)
async def test_a_doubtful_user_works_with_a_warning(
    api, tmp_path, connect, caplog, monkeypatch, user, authorization, warning
):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    (tmp_path / "token").write_text("from-file\n")
    write_plugin(tmp_path)
    client = await connect(write_kubeconfig(tmp_path / "config", api.endpoint, user))
    await client.request("GET", path_of(PODS))
    assert identities(api) == [{"authorization": authorization}]
    assert warning in caplog.text


async def test_an_expiry_need_not_be_in_quotes(tmp_path):
    path = write_kubeconfig(tmp_path / "config", SERVER, gcp(**{"access-token": "g", "expiry": FUTURE}))
    path.write_text(path.read_text().replace(f'"{FUTURE}"', FUTURE))
    assert (await Credentials(path).current()).headers == (("Authorization", "Bearer g"),)


@pytest.mark.parametrize(("mode", "interactive"), [("Always", True), ("IfAvailable", True), ("Never", False)])
async def test_a_plugin_may_use_the_terminal_if_there_is_one(tmp_path, monkeypatch, mode, interactive):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    write_plugin(tmp_path)
    await Credentials(
        write_kubeconfig(tmp_path / "config", SERVER, {"exec": EXEC | {"interactiveMode": mode}})
    ).current()
    assert json.loads((tmp_path / "told").read_text())["spec"] == {"interactive": interactive}


async def test_a_plugin_that_is_not_beside_the_file_is_found_from_the_working_directory(
    tmp_path, monkeypatch, caplog
):
    write_plugin(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "far").mkdir()
    endpoint = await Credentials(write_kubeconfig(tmp_path / "far/config", SERVER, {"exec": EXEC})).current()
    assert endpoint.headers == (("Authorization", "Bearer from-plugin"),)
    assert "./plugin is taken from the working directory" in caplog.text


@pytest.mark.parametrize("kind", ["cluster", "context", "user"])
async def test_the_first_of_two_entries_with_one_name_is_used(tmp_path, caplog, kind):
    path = write_kubeconfig(tmp_path / "config", SERVER, {"token": "first"})
    config = json.loads(path.read_text())
    config[f"{kind}s"].append({"name": "test", kind: {}})
    path.write_text(json.dumps(config))
    endpoint = await Credentials(path).current()
    assert (endpoint.url, endpoint.headers) == (SERVER["server"], (("Authorization", "Bearer first"),))
    assert f"it has 2 {kind}s named 'test', and the first is used" in caplog.text


async def test_an_authority_that_is_not_checked_is_logged(tmp_path, connect, caplog):
    cluster = SERVER | {
        "insecure-skip-tls-verify": True,
        "certificate-authority-data": inline(Identity(tmp_path).certificate),
    }
    await connect(write_kubeconfig(tmp_path / "config", cluster, {}))
    assert "has insecure-skip-tls-verify, so certificate-authority-data is ignored" in caplog.text


async def test_a_server_without_tls_needs_no_certificate_to_exist(tmp_path):
    cluster = {"server": "http://127.0.0.1:1", "certificate-authority": "gone"}
    path = write_kubeconfig(
        tmp_path / "config", cluster, {"client-certificate": "gone", "client-key": "gone"}
    )
    assert (await Credentials(path).current()).url == cluster["server"]


@pytest.mark.parametrize(
    "case",
    [
        "data beside files",
        "key in the certificate's file",
        "empty tokenFile",
        "plugin's token",
        "plugin fails",
    ],
)
async def test_a_real_api_server_gets_the_certificate_of_a_doubtful_user(
    control_plane, tmp_path, connect, case
):
    control_plane.require_owned()
    admin = control_plane.identity
    write_plugin(tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "both").write_text(admin.certificate.read_text() + admin.key.read_text())
    pair = {"client-certificate-data": inline(admin.certificate), "client-key-data": inline(admin.key)}
    user = {
        "data beside files": pair | {"client-certificate": "gone", "client-key": "gone"},
        "key in the certificate's file": {"client-certificate": "both"},
        "empty tokenFile": pair | {"tokenFile": "empty"},
        "plugin's token": pair | {"exec": EXEC},
        "plugin fails": pair | {"exec": EXEC | {"command": "false"}},
    }[case]
    cluster = {
        "server": control_plane.admin.endpoint["server"],
        "certificate-authority": "gone",
        "certificate-authority-data": inline(admin.certificate),
    }
    client = await connect(write_kubeconfig(tmp_path / "config", cluster, user))
    reply = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert json.loads(reply)["status"]["userInfo"]["username"] == "admin"


async def test_a_misspelt_field_and_a_missing_user_are_logged(tmp_path, connect, caplog):
    path = write_kubeconfig(tmp_path / "config", SERVER, {"token-file": "token"})
    await connect(path)
    path.write_text(path.read_text().replace('"user": "test"', '"user": "tset"'))
    await connect(path)
    assert "its user has the unknown field 'token-file'" in caplog.text
    assert "it has no user 'tset', so calls are anonymous" in caplog.text


async def test_a_plugin_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_PLUGIN_SECONDS", 1)
    script = f"echo $$ > {tmp_path}/pid; exec sleep 60"
    user = {"exec": EXEC | {"command": "sh", "args": ["-c", script]}}
    with pytest.raises(ConfigError, match="did not finish"):
        await ApiClient.connect(write_kubeconfig(tmp_path / "config", SERVER, user))
    if (tmp_path / "pid").exists():
        process = Path("/proc", (tmp_path / "pid").read_text().strip())
        wait_until(lambda: not process.exists(), "the plugin to end")


async def test_a_running_client_stays_with_its_context_and_server(
    api, tmp_path, connect, monkeypatch, caplog
):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    path = write_kubeconfig(tmp_path / "config", api.endpoint, {"token": "first"})
    client = await connect(path)

    config = json.loads(write_kubeconfig(path, api.endpoint, {"token": "rotated"}).read_text())
    config["users"].append({"name": "other", "user": {"token": "other"}})
    config["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "other"}})
    path.write_text(json.dumps(config | {"current-context": "other"}))
    await client.request("GET", path_of(PODS))
    write_kubeconfig(path, SERVER, {"token": "elsewhere"})
    await client.request("GET", path_of(PODS))

    assert identities(api) == [{"authorization": "Bearer rotated"}] * 2
    assert "it now names the server https://127.0.0.1:1" in caplog.text


async def test_an_expired_id_token_is_renewed_with_the_newest_refresh_token(
    api, tmp_path, connect, monkeypatch
):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    issued, spent = [jwt(5), jwt(3600)], []

    async def discovery(request):
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def token(request):
        spent.append(((await request.post())["refresh_token"], request.headers["Authorization"]))
        return web.json_response({"id_token": issued[len(spent) - 1], "refresh_token": f"r{len(spent)}"})

    issuer = web.Application()
    issuer.add_routes([web.get("/.well-known/openid-configuration", discovery), web.post("/token", token)])
    async with TestServer(issuer) as server:
        config = {"idp-issuer-url": str(server.make_url("/")), "client-secret": "s", "refresh-token": "r0"}
        user = oidc(**config, **{"id-token": jwt(-5)})
        client = await connect(write_kubeconfig(tmp_path / "config", api.endpoint, user))
        for _ in range(2):
            await client.request("GET", path_of(PODS))
    assert spent == [("r0", "Basic Yzpz"), ("r1", "Basic Yzpz")]
    assert identities(api) == [{"authorization": f"Bearer {issued[1]}"}] * 2


async def test_calls_go_through_the_clusters_proxy(tmp_path, connect):
    behind = f"127.0.0.1:{free_port()}"
    with ScriptedApi(tmp_path) as proxy:
        cluster = {"server": f"http://{behind}", "proxy-url": proxy.endpoint["server"]}
        await (await connect(write_kubeconfig(tmp_path / "config", cluster, {}))).request(
            "GET", path_of(PODS)
        )
        assert [call.headers["Host"] for call in proxy.calls()] == [behind]


@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [
        ("api.example.test", "", True),
        ("api.example.test", "other.test, .example.test", False),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "192.0.2.128/25", True),
        ("127.0.0.1", "", False),
    ],
)
async def test_the_environments_proxy_is_chosen_unless_the_server_is_exempt(
    tmp_path, monkeypatch, host, exempt, proxied
):
    """No call is made."""
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exempt)
    monkeypatch.delenv("no_proxy", raising=False)
    path = write_kubeconfig(tmp_path / "config", {"server": f"https://{host}:6443"}, {})
    assert (await Credentials(path).current()).proxy == ("http://127.0.0.1:1" if proxied else None)
