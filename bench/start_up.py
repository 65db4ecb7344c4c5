"""How long a short command takes from start to exit, against `python -c "import typer"`."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.size import Size
from bench.table import Row

_ROOT = Path(__file__).parents[1]
_TURNS = 21
_FAIRWEIR = "from server.cli.main import main; main()"
"""What the installed script does."""
_IDLE_COMMAND = """
import typer
def idle(file: str) -> None: ...
typer.run(idle)
"""
"""typer imports pydantic to read any argument, so no command that takes one can be faster than this."""
_BASELINE = ("import typer",)
_MEASURED = {
    "`fairweir --help`": ((_FAIRWEIR, "--help"), ("≤", 2)),
    "`fairweir lint examples/quotas.yaml`": ((_FAIRWEIR, "lint", "examples/quotas.yaml"), ("≤", 3)),
    "A typer command that takes one argument and does nothing": ((_IDLE_COMMAND, "file"), None),
}


def start_up_rows(folder: Path, size: Size) -> Iterator[Row]:
    """The commands take turns. The first turn is not counted, since it writes the bytecode."""
    times: dict[tuple[str, ...], list[float]] = {_BASELINE: []}
    times |= {command: [] for command, _ in _MEASURED.values()}
    for _ in range(1 + size.of(_TURNS)):
        for command, taken in times.items():
            taken.append(_milliseconds(command))
    medians = {command: statistics.median(taken[1:]) for command, taken in times.items()}
    for what, (command, target) in _MEASURED.items():
        yield Row(what, medians[command], "ms", medians[_BASELINE], "ms to import typer", target)


def _milliseconds(command: tuple[str, ...]) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", *command], cwd=_ROOT, env=environment, stdout=subprocess.DEVNULL, check=True
    )
    return 1000 * (time.perf_counter() - started)
