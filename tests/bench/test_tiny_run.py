"""The benchmark still runs. Nothing here judges speed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.table import Row
from tests.support.tools import require


@pytest.mark.parametrize(
    ("part", "rows"),
    [
        ("engine", 5),
        ("grpc", 8),
        ("scheduler", 5),
        ("gates", 6),
        ("scale", 10),
        ("stalls", 5),
        ("wake", 4),
        ("gangs", 4),
        ("simulator", 2),
        ("churn", 1),
        ("growth", 12),
        ("memory", 1),
        ("start-up", 3),
    ],
)
def test_each_part_prints_its_rows(part, rows):
    if part in ("engine", "grpc") and not (shutil.which("ghz") or shutil.which("go") or os.environ.get("CI")):
        pytest.skip("ghz is not on PATH, and there is no Go to install it with")
    for program in ("etcd", "kube-apiserver", "kubectl", "helm") if part in ("scheduler", "gates") else ():
        require(program)
    command = [sys.executable, "-m", "bench", "--tiny", part]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()[2:]) == rows


def test_a_missed_target_is_marked():
    assert str(Row("rate", 60, "calls/s", 100, "calls/s", ("≥", 0.7))).endswith("| 0.60 | ≥ 0.7 | **no** |")
    assert str(Row("wait", 40, "ms", 2, "ms", ("≤", 50), absolute=True)).endswith("| 20.00 | ≤ 50 ms | yes |")
