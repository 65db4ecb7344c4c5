"""Running ghz with one of the config files in bench/ghz."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from bench.processes import cpu_seconds
from bench.size import Size
from tests.support.tools import HOME

MODULE = "github.com/bojand/ghz/cmd/ghz@v0.93.0"


class NoGhzError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    rate: float
    p99_ms: float
    server_microseconds: float
    """The server's CPU time for a call."""


@cache
def program() -> str:
    installed = HOME / "tools-ghz/bin/ghz"
    if found := shutil.which("ghz") or shutil.which(installed):
        return str(found)
    if not shutil.which("go"):
        raise NoGhzError(f"ghz is not on PATH, and there is no Go to install {MODULE} with")
    subprocess.run(["go", "install", MODULE], env=os.environ | {"GOBIN": str(installed.parent)}, check=True)
    return str(installed)


def run(
    name: str, requests: Iterator[Message], server: Any, address: str, folder: Path, size: Size
) -> Result:
    """Sends each request once. They are encoded beforehand, so that ghz does little but send."""
    config = json.loads((Path(__file__).parent / "ghz" / f"{name}.json").read_text())
    config["total"] = total = max(size.of(config["total"]), config["concurrency"])
    data, settings = folder / "requests.bin", folder / "ghz.json"
    data.write_bytes(b"".join(_delimited(request.SerializeToString()) for request in islice(requests, total)))
    settings.write_text(json.dumps(config | {"host": address, "binary-file": str(data)}))
    before = cpu_seconds(server)
    done = subprocess.run(
        [program(), f"--config={settings}"], stdout=subprocess.PIPE, check=True, timeout=600
    )
    used, report = cpu_seconds(server) - before, json.loads(done.stdout)
    if report["statusCodeDistribution"] != {"OK": total}:
        raise RuntimeError(f"ghz: {report['statusCodeDistribution']} {report['errorDistribution']}")
    # ghz decodes the whole file during its first calls, which would slow both sides and flatter the ratio.
    ends = sorted((datetime.fromisoformat(call["timestamp"]), call["latency"]) for call in report["details"])
    steady = ends[total // 5 :]
    rate = (len(steady) - 1) / (steady[-1][0] - steady[0][0]).total_seconds()
    latencies = sorted(latency for _, latency in steady)
    return Result(rate, latencies[len(latencies) * 99 // 100] / 1e6, used / total * 1e6)


def _delimited(message: bytes) -> bytes:
    """With its length before it, as a varint."""
    prefix, length = bytearray(), len(message)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + message
