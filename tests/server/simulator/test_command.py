"""`fairweir simulate` as a process, and the scripts that make its inputs."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from server.cli.main import app
from server.cli.outcome import CommandError
from tests.support.sidecar import FAIRWEIR, fairweir
from tests.support.simulated import GPU, manifest, node

ROOT = Path(__file__).parents[3]
TRACE = ROOT / "examples/trace.csv"
QUOTAS = ["-f", str(ROOT / "examples/quotas.yaml"), "--capacity", f"cpu=128,{GPU}=16"]
EXAMPLE = ["simulate", *QUOTAS, "--trace", str(TRACE)]


def in_process(*arguments, **options):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False, **options).stdout


def script(path, *arguments):
    return subprocess.run(
        [sys.executable, ROOT / path, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_the_example_tells_its_story_the_same_every_time(tmp_path):
    first, second = (
        fairweir(
            *EXAMPLE, "-o", "json", "--report", tmp_path / seed, env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert (first.returncode, first.stderr, first.stdout) == (0, "", second.stdout)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    result = json.loads(first.stdout)
    assert "one pool and no nodes" in result["model"]
    fixed, elastic, reclaim = result["policies"]
    assert elastic["utilisation"][GPU] > fixed["utilisation"][GPU] + 0.1
    waits = [each["groups"]["speech"]["wait_seconds"]["max"] for each in (fixed, elastic, reclaim)]
    assert waits[0] == 0 and waits[1] > 3600 and waits[2] == 30
    assert reclaim["evictions"] == reclaim["groups"]["vision"]["evictions"] > 0


def test_nodes_add_the_cost_of_fragmentation_to_the_table_and_the_json():
    nodes = manifest([node(name, {"cpu": 64, GPU: 8}) for name in "mn"])
    on_nodes = ["simulate", *QUOTAS[:2], "-f", "-", "--trace", TRACE, "--nodes"]
    result = json.loads(in_process(*on_nodes, "-o", "json", input=nodes))
    assert (result["nodes"], result["capacity"]) == (2, {"cpu": "128", GPU: "16"})
    assert "places jobs on nodes" in result["model"]
    hours = [each["fragmentation_resource_seconds"][GPU] / 3600 for each in result["policies"]]
    assert max(hours) > 0

    text = " ".join(in_process(*on_nodes, input=nodes).split())
    cells = [f"{each:.1f}".removesuffix(".0") + " h" if each else "0" for each in hours]
    assert f"Idle by fragmentation, {GPU} {' '.join(cells)}" in text
    assert f"{GPU}=16 on 2 nodes" in text
    assert "no single node had" in text and "one pool" not in text


def test_one_pool_has_no_figure_for_fragmentation():
    result = json.loads(in_process(*EXAMPLE, "--policy=fixed", "-o", "json"))
    assert (result["nodes"], result["policies"][0]["fragmentation_resource_seconds"]) == (None, None)
    assert "fragmentation" not in in_process(*EXAMPLE, "--policy=fixed")


def test_nodes_and_a_stated_capacity_exclude_each_other():
    with pytest.raises(CommandError, match="leave out --capacity"):
        in_process(*EXAMPLE, "--nodes")


def test_nodes_that_the_files_lack_are_a_no():
    result = fairweir("simulate", *QUOTAS[:2], "--trace", TRACE, "--nodes")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the manifests have no Node" in result.stderr


def test_policies_come_once_each_in_the_order_given():
    chosen = ["--policy=reclaim", "--policy=fixed", "--policy=reclaim", "--reclaim-after=2m"]
    policies = json.loads(in_process(*EXAMPLE, *chosen, "-o", "json"))["policies"]
    assert [each["policy"] for each in policies] == ["reclaim", "fixed"]
    assert policies[0]["groups"]["speech"]["wait_seconds"]["max"] == 120


def test_the_table_names_jobs_that_can_never_run_as_plain_text():
    trace = f"name,quota,submit,duration,{GPU}\n" + "[red]big[/red],vision,0,60,8\n" * 7
    lines = in_process("simulate", *QUOTAS, "--trace", "-", input=trace).splitlines()
    rows = [" ".join(line.split()) for line in lines]
    assert "fixed: 7 jobs can never run" in rows
    assert any(row.startswith("[red]big[/red] (line 2): quota group vision can never fit") for row in rows)
    assert "and 2 more, which -o json lists" in rows
    assert "Jobs that can never run 7 0 0" in rows
    assert "Wait, max - 6 min 6 min" in rows
    assert "one pool and no nodes" in rows[-1]


def test_a_terminal_gets_a_progress_bar_beside_clean_json():
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [*FAIRWEIR, *EXAMPLE, "-o", "json"], stdout=subprocess.PIPE, stderr=theirs, env=env
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert len(json.load(process.stdout)["policies"]) == 3
    assert b"reclaim" in shown and b"100%" in shown


def test_an_invalid_trace_is_a_no_and_leaves_no_report(tmp_path):
    trace = "name,quota,submit,duration,cpu\nx,visoin,0,1,1\n"
    result = fairweir("simulate", *QUOTAS, "--trace", "-", "--report", tmp_path / "r.html", input=trace)
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert result.stderr.endswith(
        ":2: quota: there is no group 'visoin' in the manifests; did you mean vision?\n"
    )


@pytest.mark.parametrize(
    ("report", "problem"),
    [(".", "it is a folder"), ("no/r.html", "there is no folder"), ("t.csv", "is an input")],
)
def test_a_report_that_cannot_be_written_is_refused_first(tmp_path, report, problem):
    (tmp_path / "t.csv").write_text("not read")
    with pytest.raises(CommandError, match=problem):
        in_process("simulate", *QUOTAS, "--trace", tmp_path / "t.csv", "--report", tmp_path / report)


@pytest.mark.parametrize(("more", "problem"), [([], "give the quotas"), (["-f", "-"], "standard input")])
def test_the_quotas_need_a_source_of_their_own(more, problem):
    with pytest.raises(CommandError, match=problem):
        in_process("simulate", "--trace", "-", *more)


def test_evictions_without_end_stop_the_replay(monkeypatch):
    monkeypatch.setattr("server.simulator.replay._EVICTIONS_IN_A_ROW", 0)
    with pytest.raises(
        CommandError, match=r"jobs evict each other without end, among them sweep-\d+ on line"
    ):
        in_process(*EXAMPLE)


def test_the_example_trace_is_what_its_generator_prints():
    assert script("examples/make_trace.py") == TRACE.read_text()


def test_quotas_for_a_trace_have_mins_in_proportion_to_peaks(tmp_path):
    rows = ["x,a,0,10,3,1", "x,a,10,10,3,1", "x,b,0,10,2,1", "x,b,9,10,2,2", "x,c,0,10,0,1"]
    (tmp_path / "t.csv").write_text("\n".join([f"name,quota,submit,duration,{GPU},gang_size", *rows]))
    quotas = yaml.safe_load_all(script("bench/trace_quotas.py", tmp_path / "t.csv", f"{GPU}=10"))
    assert {each["metadata"]["name"]: each["spec"] for each in quotas} == {
        name: {"min": {GPU: guarantee}, "max": {GPU: "10"}}
        for name, guarantee in zip("abc", "370", strict=True)
    }


def test_what_is_skipped_or_rounded_in_a_trace_is_said_in_each_output(tmp_path):
    trace = f"name,quota,submit,duration,{GPU},owner\na,vision,0,60,0.25,ana\nb,vision,0,60,0.25,bo\n"
    command = ["simulate", *QUOTAS, "--trace", "-", "--report", tmp_path / "r.html"]
    notes = json.loads(in_process(*command, "-o", "json", input=trace))["notes"]
    assert notes == [
        "Columns that hold no amounts, and are skipped: 'owner'.",
        f"Jobs whose {GPU} is rounded up, as a scheduler counts it (250m to 1): 2.",
    ]
    for output in (in_process(*command, input=trace), (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert notes[1] in " ".join(output.split())
