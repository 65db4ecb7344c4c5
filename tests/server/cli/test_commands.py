"""`lint`, `status` and `serve -f`, as a user runs them."""

import json
from pathlib import Path

import pytest

from server.rpc.generated.quota_pb2 import ApplyPodRequest
from tests.support.daemon import Daemon
from tests.support.ports import free_port
from tests.support.sidecar import FAIRWEIR, fairweir

EXAMPLE = Path(__file__).parents[3] / "examples/quotas.yaml"
CAPACITY = "--capacity=cpu=128,nvidia.com/gpu=16"


def test_lint_passes_the_example_from_standard_input():
    result = fairweir("lint", "-", CAPACITY, input=EXAMPLE.read_text())
    assert (result.returncode, result.stdout, result.stderr) == (0, "ok: 4 groups\n", "")


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("cpu: 32", "cpu: 4GB", "QuotaGroup serving: spec.min"),
        ("  min: {cpu: 32", "  mim: {cpu: 32", "QuotaGroup serving: spec.mim"),
        ("name: research", "name: science", "parent research does not exist"),
    ],
)
def test_a_wrong_file_is_a_no_from_lint_and_serve_alike(tmp_path, right, wrong, error):
    file = tmp_path / "quotas.yaml"
    file.write_text(EXAMPLE.read_text().replace(right, wrong))
    linted, served = fairweir("lint", file, "-o", "json"), fairweir("serve", "-f", file)
    first = json.loads(linted.stdout)["errors"][0]
    assert first.startswith(f"{file}:")
    assert error in first
    assert (linted.returncode, served.returncode, served.stderr) == (1, 1, f"error: {first}\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lint", "missing.yaml"], "missing.yaml"),
        (["serve", "--capacity=memory=4GB"], "4Gi"),
        (["serve", "--hold-time=soon"], "duration"),
    ],
)
def test_a_wrong_call_exits_2(arguments, cause):
    result = fairweir(*arguments)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_status_without_a_server_says_so():
    result = fairweir("status", "--server", f"127.0.0.1:{free_port()}")
    assert (result.returncode, "no fairweir answers at" in result.stderr) == (2, True)


def test_a_file_saved_by_powershell_gives_the_same_status_as_a_clean_one(serve, tmp_path):
    saved = tmp_path / "folder/Quotas.YML"
    saved.parent.mkdir()
    text = "---\n---\n" + EXAMPLE.read_text().replace('"true"', "true")
    saved.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    clean, messy = (
        serve("-f", source, CAPACITY).run("status", "-o", "json").stdout for source in (EXAMPLE, saved.parent)
    )
    assert messy == clean
    assert {each["name"]: each["parent_name"] for each in json.loads(clean)["quotas"]}["vision"] == "research"


def test_status_shows_the_tree_and_watch_follows_it(serve, tmp_path):
    server = serve("-f", EXAMPLE, CAPACITY)
    watcher = Daemon([*FAIRWEIR, "status", "--watch", "--server", server.address], tmp_path / "watch.log")
    try:
        watcher.wait_until(lambda: "vision" in watcher.tail(), "the first table")
        requests = {"nvidia.com/gpu": "8", "cpu": "500m"}
        server.quotas.ApplyPod(
            ApplyPodRequest(pod={"uid": "a", "namespace": "vision", "requests": requests, "node_name": "n"})
        )
        stray = {"uid": "b", "requests": {"[red]x": "1"}, "node_name": "n"}
        server.quotas.ApplyPod(ApplyPodRequest(pod=stray))
        watcher.wait_until(lambda: "borrows 2" in watcher.tail(), "the change")
    finally:
        watcher.kill()
    rows = [" ".join(line.split()) for line in server.run("status").stdout.splitlines()]
    first = rows.index("│ └ vision cpu 48 128 0.5 0.5 0.5 can lend 47.5")
    assert rows[first + 1] == "│ nvidia.com/gpu 6 12 8 8 8 borrows 2"
    assert "└ (default) [red]x - - 1 - 1" in rows


def test_kubectls_habits_work(serve):
    assert fairweir("lint", "-f", EXAMPLE).stdout == "ok: 4 groups\n"
    server = serve()
    server.quotas.ApplyPod(ApplyPodRequest(pod={"namespace": "web", "name": "a"}))
    assert server.run("explain", "-n", "web", "a").stdout.startswith("web/a fits")
