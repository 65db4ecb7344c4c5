"""The log of a real process."""

import json
import os
import re
import subprocess

import grpc
import pytest

from server.rpc.generated.quota_pb2 import ApplyQuotaRequest
from server.rpc.generated.scheduler_pb2 import BatchRequest, Pod, ReserveRequest
from server.rpc.generated.scheduler_pb2_grpc import SchedulerServiceStub
from tests.support.sidecar import FAIRWEIR, http
from tests.support.waiting import wait_until


def test_there_is_one_line_for_each_decision_that_changes_and_names_stay_text(serve):
    server, name = serve("--capacity=cpu=8"), 'a"\n\x1b[2J\x9b\u2028é'
    request = ReserveRequest(pod=Pod(uid="a", name=name, quota="team", requests={"cpu": "2"}))
    for most in ("1", "2"):
        server.quotas.ApplyQuota(ApplyQuotaRequest(quota={"name": "team", "max": {"cpu": most}}))
        for _ in range(3):
            server.scheduler.Reserve(request)
    assert server.terminate() == 0

    (refused,), (admitted,) = server.logged("refused"), server.logged("admitted")
    assert refused.pop("time").endswith("Z")
    assert refused == {
        "level": "info",
        "event": "refused",
        "pod": name,
        "quota": "team",
        "reason": "larger_than_max",
        "limited_by": "team",
        "exceeded": ["cpu"],
    }
    assert (admitted["pod"], admitted["reason"]) == (name, "fits")
    assert all(line.isascii() and line.isprintable() for line in server.log.read_text().split("\n"))


@pytest.fixture
def piped():
    """A server whose log goes to a pipe that only the test reads."""
    command = [*FAIRWEIR, "serve", "--listen=0", "--metrics-listen=0", "--require-group"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield (
                process,
                next(each for each in map(json.loads, process.stderr) if each["event"] == "listening"),
            )
        finally:
            process.kill()


def test_a_log_that_nobody_reads_drops_and_counts_lines_and_stops_nothing(piped):
    process, listening = piped
    sent, read = [], bytearray()

    def dropped():
        text = http(f"http://{listening['metrics']}/metrics")[1]
        return float(re.search(r"^fairweir_log_lines_dropped_total (\S+)", text, re.MULTILINE)[1])

    def refuse_more():
        pods = [Pod(name=f"{len(sent) + n:0>400}") for n in range(500)]
        with grpc.insecure_channel(listening["grpc"]) as channel:
            batch = BatchRequest(calls=[{"reserve": {"pod": pod}} for pod in pods])
            sent.extend(SchedulerServiceStub(channel).Batch(batch, timeout=60).results)
        return dropped()

    def entries():
        read.extend(process.stderr.read() or b"")
        return [json.loads(line) for line in read.split(b"\n")[:-1]]

    def accounted():
        return sum(each.get("lines", each["event"] == "refused") for each in entries())

    wait_until(refuse_more)
    os.set_blocking(process.stderr.fileno(), False)
    wait_until(accounted, equals=len(sent))
    told = sum(each["lines"] for each in entries() if each["event"] == "log lines dropped")
    assert told == dropped() > 0

    wait_until(lambda: refuse_more() > told)
    process.terminate()
    assert process.wait(60) == 0
