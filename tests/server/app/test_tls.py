"""Mutual TLS. A listener on every interface stands for one off loopback, and is only ever called on 127.0.0.1."""

import http.client
import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from server.app.tls import Certificates, TlsError
from tests.support.certificates import Authority, grpc_credentials, http_context
from tests.support.kube_scheduler import scheduler_config
from tests.support.sidecar import fairweir
from tests.support.waiting import wait_until

FILTER = json.dumps({"Pod": {"metadata": {"uid": "u"}}, "NodeNames": ["node"]})


def grpc_answers(port, directory=None, **options) -> bool:
    target, own_connection = f"127.0.0.1:{port}", [("grpc.use_local_subchannel_pool", 1)]
    if directory:
        channel = grpc.secure_channel(target, grpc_credentials(directory, **options), own_connection)
    else:
        channel = grpc.insecure_channel(target, own_connection)
    with channel:
        try:
            return bool(
                health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=60)
            )
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.UNAVAILABLE
            return False


def extender_answers(port, directory=None, **options) -> bool:
    if directory:
        connection = http.client.HTTPSConnection(
            "127.0.0.1", port, context=http_context(directory, **options)
        )
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("POST", "/filter", FILTER)
        return json.load(connection.getresponse()) == {"NodeNames": ["node"]}
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def test_only_the_authority_s_clients_are_answered_before_and_after_a_rotation(start, tmp_path):
    old, new = Authority("old"), Authority("new")
    secret, friend = old.issue(tmp_path / "secret"), old.issue(tmp_path / "friend")
    server = start("serve", "--listen=:0", "--extender-listen=:0", "--tls-dir", secret)

    def answers(*client, **options):
        return {
            grpc_answers(server.port("grpc"), *client, **options),
            extender_answers(server.port("extender"), *client, **options),
        }

    assert answers(friend) == {True}
    assert answers() == {False}
    assert answers(friend, anonymous=True) == {False}
    assert answers(new.issue(tmp_path / "stranger", trusting=old)) == {False}

    (secret / "tls.crt").write_bytes((tmp_path / "stranger/tls.crt").read_bytes())
    assert "tls.key" in server.wait_logged("keeping the old certificates")["error"]
    assert answers(friend) == {True}

    new.issue(secret)
    server.wait_logged("certificates reloaded")
    assert answers(new.issue(friend)) == {True}
    assert answers(old.issue(friend, trusting=new)) == {False}

    command = ["status", "--server", f"127.0.0.1:{server.port('grpc')}"]
    assert "give --tls-dir" in fairweir(*command).stderr
    assert "mutual TLS with 127.0.0.1" in fairweir(*command, "--tls-dir", friend).stderr
    assert fairweir(*command, "--tls-dir", new.issue(friend)).returncode == 0
    assert "traceback" not in server.log.read_text()


def test_loopback_stays_plain_beside_a_listener_with_tls(start, tmp_path):
    secret = Authority("ca").issue(tmp_path / "secret")
    server = start("serve", "--listen=:0", "--extender-listen=127.0.0.1:0", "--tls-dir", secret)
    assert extender_answers(server.port("extender"))
    assert not grpc_answers(server.port("grpc"))


def test_insecure_allows_plain_text_on_every_interface(start):
    server = start("serve", "--listen=:0", "--extender-listen=:0", "--insecure")
    assert grpc_answers(server.port("grpc"))
    assert extender_answers(server.port("extender"))


def test_a_real_scheduler_calls_an_extender_that_has_tls_on_both_sides(cluster, start, tmp_path):
    old, new = Authority("old"), Authority("new")
    secret = old.issue(tmp_path / "secret")
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "2"}, namespaces=[cluster.namespace]))
    flags = [
        "--tls-dir",
        secret,
        f"--kubeconfig={cluster.kubeconfig}",
        f"--node-selector={cluster.node_selector}",
    ]
    server = start("serve", "--listen=:0", *flags)
    upstream = f"127.0.0.1:{server.port('grpc')}"
    extender = start(
        "extender", "--listen=:0", "--tls-dir", secret, "--server", upstream, "--server-tls-dir", secret
    )

    new.issue(secret)
    server.wait_logged("certificates reloaded")
    extender.wait_logged("certificates reloaded", count=2)
    client = new.issue(tmp_path / "scheduler")
    config = scheduler_config(cluster.scheduler_name, f"https://127.0.0.1:{extender.port('extender')}")
    files = {"caFile": "ca.crt", "certFile": "tls.crt", "keyFile": "tls.key"}
    config["extenders"][0] |= {
        "enableHTTPS": True,
        "tlsConfig": {field: str(client / name) for field, name in files.items()},
    }
    cluster.start_scheduler(config=config)
    pods = [cluster.create(cluster.pod(f"pod-{number}")) for number in range(3)]
    wait_until(lambda: len(cluster.bound()), equals=2)
    wait_until(lambda: any("fairweir: " in str(cluster.refresh(pod)["status"]) for pod in pods))


@pytest.mark.parametrize("name", ["tls.crt", "tls.key", "ca.crt"])
@pytest.mark.parametrize("length", [None, 0, 150], ids=["missing", "empty", "half written"])
def test_a_broken_file_is_named(tmp_path, name, length):
    file = Authority("ca").issue(tmp_path) / name
    if length is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(TlsError, match=name):
        Certificates(tmp_path)
