"""`queue` and `explain KIND/NAME` against a standalone server, and which way a command takes."""

import json
import os
import socket
import threading
from contextlib import suppress
from functools import partial

import pytest
import yaml

from server.app.address import Address
from server.cli import flags
from tests.support.commands import run_main
from tests.support.kubeconfig import write_kubeconfig
from tests.support.ports import free_port
from tests.support.sandbox_objects import SandboxObjects
from tests.support.sidecar import Sidecar


def pod(namespace, name, cpu, owner=None, **spec):
    owners = (
        [{"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "controller": True}] if owner else []
    )
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    metadata = {"namespace": namespace, "name": name, "ownerReferences": owners}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": containers, **spec},
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, make = tmp_path_factory.mktemp("queue"), SandboxObjects("t")
    replica_set = pod("vision", "web-1", 1, ("Deployment", "web")) | {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
    }
    objects = [
        make.group("vision", namespaces=["vision", "job"], min={"cpu": "2"}, max={"cpu": "4"}),
        {**replica_set, "spec": {}},
        pod("vision", "web-1-a", 4, ("ReplicaSet", "web-1"), nodeName="n"),
        pod("job", "first", 1, priority=5),
        *(pod("vision", f"train-{number}", 2, ("Job", "train")) for number in range(2)),
        pod("vision", "tune-0", 1, ("HyperJob", "tune"), priority=-1),
    ]
    (folder / "objects.yaml").write_text(yaml.safe_dump_all(objects))
    started = Sidecar(folder, "--queue", "--capacity=cpu=8", "-f", folder / "objects.yaml")
    yield started.wait_ready()
    started.close()


@pytest.fixture
def closed_port():
    return free_port()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, closed_port):
    """The default address and the kubeconfig's cluster are a port of the test's own, at which nothing listens."""
    config = write_kubeconfig(tmp_path / "config", {"server": f"https://127.0.0.1:{closed_port}"}, {})
    monkeypatch.setenv("KUBECONFIG", str(config))
    monkeypatch.delenv("FAIRWEIR_SERVER", raising=False)
    monkeypatch.setattr(flags, "DEFAULT_ADDRESS", Address("127.0.0.1", closed_port))
    return partial(run_main, monkeypatch, capsys)


def test_the_queue_has_the_share_and_each_of_the_namespaces_workloads(server):
    rows = [" ".join(line.split()) for line in server.invoke("queue", "-n", "vision").stdout.splitlines()]
    why = "waits: quota group vision would exceed its max for cpu (4)."
    assert rows == [
        "GROUP RESOURCE MIN MAX REQUEST RUNTIME USED NOTE",
        "vision cpu 2 4 10 4 4 borrows 2",
        "",
        "WORKLOAD PLACE PODS NEEDS EXPECTED START WHY IT WAITS",
        f"job/train 2 2 cpu=4 unknown {why}",
        f"hyperjob/tune 4 1 cpu=1 unknown {why}",
        "The group's queue is 4 long. A gang takes one place, and so does each other pod.",
    ]


def test_with_no_namespace_it_lists_all_up_to_the_limit(server):
    (queue,) = json.loads(server.invoke("queue", "--limit=2", "-o", "json").stdout)["queues"]
    assert [each["name"] for each in queue["workloads"]] == ["job/first", "vision/train"]
    assert "Not listed: 1 more." in server.invoke("queue", "--limit=2").stdout
    assert "Nothing of namespace idle waits." in server.invoke("queue", "-n", "idle").stdout


@pytest.mark.parametrize(
    ("arguments", "explained"),
    [
        ("job/train -n vision", "vision/train-0"),
        ("Jobs.batch/train -n vision", "vision/train-0"),
        ("deploy/web -n vision", "vision/web-1-a"),
        ("rs/web-1 -n vision", "vision/web-1-a"),
        ("hyperjob/tune -n vision", "vision/tune-0"),
        ("pod/train-1 -n vision", "vision/train-1"),
        ("vision/train-1", "vision/train-1"),
        ("vision/train-1 -n other", "vision/train-1"),
        ("job/first", "job/first"),
    ],
)
def test_explain_takes_a_workload_or_a_pod(server, arguments, explained):
    assert json.loads(server.invoke("explain", *arguments.split(), "-o", "json").stdout)["pod"] == explained


def test_a_workloads_explanation_says_which_pod_it_is_of_or_that_there_is_none(server, run):
    found = run("fairweir", "explain", "job/train", "-n", "vision", "--server", server.address)
    assert found.status == 1
    assert "Job vision/train has 2 pods, of which 2 wait. This one is the first of those." in found.out
    missing = run("fairweir", "explain", "job/nothing", "-n", "vision", "--server", server.address)
    assert missing.status == 2
    assert "no pod of job/nothing waits or runs in namespace vision" in missing.err


@pytest.mark.parametrize("slip", ["train", "job.train", "job train", "deploy/train", "vision/train"])
def test_a_workload_that_is_named_in_another_way_is_suggested(server, run, slip):
    ended = run("fairweir", "explain", *slip.split(), "-n", "vision", "--server", server.address)
    assert (ended.status, ended.err.endswith("; did you mean job/train?\n")) == (2, True)


def test_the_queue_has_no_empty_table_and_no_padding(server):
    assert server.invoke("queue", "-n", "idle").stdout.startswith("Group (default) has no limits")
    assert " \n" not in server.invoke("queue").stdout


def test_a_server_at_the_default_address_goes_before_the_kubeconfig(server, run, monkeypatch):
    assert "cannot reach the cluster" in run("fairweir", "status").err
    monkeypatch.setattr(flags, "DEFAULT_ADDRESS", Address.parse(server.address))
    monkeypatch.setenv("FAIRWEIR_KUBECONFIG", os.environ["KUBECONFIG"])
    assert "vision" in run("fairweir", "status").out
    assert "cannot reach the cluster" in run("kubectl-fairweir", "status").err
    assert "cannot reach the cluster" in run("fairweir", "status", "--context=test").err
    assert "vision" in run("kubectl-fairweir", "status", "--server", server.address).out


def test_a_wrong_way_to_ask_is_named(run, monkeypatch, tmp_path, closed_port):
    assert "it has no context 'other'" in run("fairweir", "queue", "--context=other").err
    assert (
        "give either --server and" in run("fairweir", "queue", "--context=a", f"--server={closed_port}").err
    )
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    assert "no fairweir answers at" in run("fairweir", "queue").err
    assert "cannot use the kubeconfig" in run("kubectl-fairweir", "queue").err


@pytest.mark.parametrize("command", ["status", "explain a/b", "queue", "usage"])
def test_a_command_that_turns_to_the_cluster_says_which_context_it_asks(run, closed_port, command):
    ended = run("fairweir", *command.split())
    assert (ended.status, ended.out) == (2, "")
    assert f"no fairweir answers at 127.0.0.1:{closed_port}, so the context 'test' is asked" in ended.err


@pytest.mark.parametrize("command", ["what-if --delete=a", "check -f {}"])
def test_what_if_and_check_ask_a_cluster_only_when_told_to(run, monkeypatch, tmp_path, command):
    (file := tmp_path / "pod.json").write_text(json.dumps(pod("a", "b", 1)))
    words, config = command.format(file).split(), os.environ["KUBECONFIG"]
    monkeypatch.setenv("FAIRWEIR_KUBECONFIG", config)
    alone = run("fairweir", *words)
    assert (alone.status, alone.err.startswith("error: no fairweir answers at")) == (2, True)
    for program, *told in (
        ["kubectl-fairweir"],
        ["fairweir", "--context=test"],
        ["fairweir", "--kubeconfig", config],
    ):
        assert run(program, *words, *told).err.startswith("error: cannot reach the cluster")


@pytest.mark.parametrize(
    ("variables", "arguments", "told"),
    [
        ("KUBECONFIG={config}", "--kubeconfig={config}", "error: cannot reach the cluster"),
        ("SERVER={server}", "--context=test", "error: cannot reach the cluster"),
        ("SERVER={server}", "--server={server} --context=test", "error: give either"),
        ("", "--tls-dir=certificates --context=test", "error: give either"),
        ("CONTEXT=test", "--server={server}", "GROUP"),
        ("CONTEXT=test SERVER={server}", "", "GROUP"),
        ("CONTEXT=test", "", "note: FAIRWEIR_CONTEXT is set, so the context 'test' is asked"),
    ],
)
def test_a_flag_beats_a_variable_and_only_flags_conflict(
    server, run, monkeypatch, variables, arguments, told
):
    values = {"config": os.environ["KUBECONFIG"], "server": server.address}
    monkeypatch.setattr(flags, "DEFAULT_ADDRESS", Address.parse(server.address))
    for each in variables.format(**values).split():
        monkeypatch.setenv(*f"FAIRWEIR_{each}".split("=", 1))
    ended = run("fairweir", "status", *arguments.format(**values).split())
    assert (ended.err + ended.out).startswith(told)


def test_a_port_forward_at_the_default_address_gets_just_one_connection(server, run, monkeypatch):
    def pipe(source, sink):
        with suppress(OSError), source:
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def forward_once():
        with listener:
            near, _ = listener.accept()
        far = socket.create_connection((behind.host, behind.port), 30)
        threading.Thread(target=pipe, args=(far, near), daemon=True).start()
        pipe(near, far)

    listener, behind = socket.create_server(("127.0.0.1", 0)), Address.parse(server.address)
    monkeypatch.setattr(flags, "DEFAULT_ADDRESS", Address(*listener.getsockname()))
    threading.Thread(target=forward_once, daemon=True).start()
    assert "vision" in run("fairweir", "status").out


@pytest.mark.parametrize("name", ["~no-such-user/config", "x" * 300], ids=["unknown user", "too long"])
def test_a_kubeconfig_that_cannot_be_looked_for_is_as_none(run, monkeypatch, name):
    monkeypatch.setenv("KUBECONFIG", name)
    result = run("fairweir", "status")
    assert result.status == 2
    assert "start `fairweir serve`, or give --server" in result.err
