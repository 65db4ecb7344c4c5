"""Makes filter calls until its standard input closes, and prints the longest wait in milliseconds.

It is a process of its own, so that the benchmark's other work is not counted as waiting.
"""

from __future__ import annotations

import http.client
import itertools
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from bench.manifests import pod_object
from bench.table import Row
from quota import ResourceList
from quota.elastic import QuotaPod

_NODES = [f"node-{number}" for number in range(500)]
"""As many as kube-scheduler sends in a cluster of 5,000."""


def filter_calls(port: int, groups: int, moves_pool: bool = False) -> Iterator[float]:
    """Each step is one call, for a new pod in another group, and gives its seconds.

    With `moves_pool`, one pod in ten is in the default group, whose use comes off what the others share.
    """
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    for number in itertools.count():
        name, requests = f"probe-{os.getpid()}-{time.monotonic_ns()}", ResourceList(cpu="100m", memory="64Mi")
        group = "" if moves_pool and not number % 10 else f"group-{number * 7919 % groups}"
        pod = QuotaPod(name, name=name, quota=group, requests=requests)
        body = json.dumps({"Pod": pod_object(pod), "NodeNames": _NODES}).encode()
        start = time.perf_counter()
        connection.request("POST", "/filter", body)
        reply = connection.getresponse().read()
        if not reply.startswith(b'{"NodeNames"'):
            raise RuntimeError(f"filter failed: {reply[:200]!r}")
        yield time.perf_counter() - start


def longest_wait(
    port: int, groups: int, disturbance: Callable[[], object], moves_pool: bool = False
) -> float:
    command = [sys.executable, "-m", "bench.probe", str(port), str(groups), str(int(moves_pool))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
        assert probe.stdout is not None
        probe.stdout.readline()
        disturbance()
        return float(probe.communicate()[0])


def wait_row(when: str, longest: float, undisturbed: float) -> Row:
    return Row(f"Longest filter call {when}", longest, "ms", undisturbed, "ms, undisturbed", ("≤", 50), True)


def main() -> None:
    port, groups, moves_pool = map(int, sys.argv[1:])
    longest = 0.0
    for number, seconds in enumerate(filter_calls(port, groups, bool(moves_pool))):
        if number == 0:
            print("started", flush=True)
        longest = max(longest, seconds)
        if select.select([sys.stdin], [], [], 0.003)[0]:
            break
    print(longest * 1000)


if __name__ == "__main__":
    main()
