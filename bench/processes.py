"""Starting the processes under test, and reading what they have used. Linux only."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.daemon import Daemon
from tests.support.ports import free_port
from tests.support.sidecar import Sidecar


def cpu_seconds(process: Any) -> float:
    """Of all its threads, in user and kernel mode."""
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process: Any) -> int:
    return int(Path(f"/proc/{process.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def sidecar(folder: Path, *flags: str) -> Iterator[Any]:
    started = Sidecar(folder, *flags)
    try:
        yield started.wait_ready()
    finally:
        started.close()


@contextmanager
def baseline(folder: Path, name: str, *arguments: str) -> Iterator[tuple[Any, str]]:
    """One of the servers in `bench.baselines`, and its address."""
    port = free_port()
    started = Daemon(
        [sys.executable, "-m", "bench.baselines", name, port, *arguments], folder / f"{name}-{port}.log"
    )

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        started.wait_until(listening, f"the {name} baseline")
        yield started, f"127.0.0.1:{port}"
    finally:
        started.kill()
