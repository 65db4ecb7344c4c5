"""The `fairweir` command as a real process, and clients for it."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from typer.testing import CliRunner

from quota import ResourceList
from server.cli.main import app
from server.rpc.generated import quota_pb2, quota_pb2_grpc, scheduler_pb2_grpc
from tests.support.daemon import Daemon
from tests.support.ports import free_port

FAIRWEIR = [sys.executable, "-m", "server"]
CHANNEL_OPTIONS = [("grpc.initial_reconnect_backoff_ms", 50), ("grpc.max_reconnect_backoff_ms", 100)]


def fairweir(*arguments, **options) -> subprocess.CompletedProcess:
    """Run a command to its end. No outcome may show a traceback."""
    result = subprocess.run(
        [*FAIRWEIR, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def http(url, body=None):
    """The status and text of a GET or, with a body, of a POST."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, data, timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Sidecar(Daemon):
    """`fairweir serve` with all its listeners on loopback ports, which it keeps across restarts."""

    def __init__(self, directory: Path, *flags, env=None):
        self.grpc_port, self.extender_port, self.http_port = free_port(), free_port(), free_port()
        self.address = f"127.0.0.1:{self.grpc_port}"
        self.extender_url = None if "--gates" in flags else f"http://127.0.0.1:{self.extender_port}"
        self.http_url = f"http://127.0.0.1:{self.http_port}"
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.quotas = quota_pb2_grpc.QuotaServiceStub(self.channel)
        self.scheduler = scheduler_pb2_grpc.SchedulerServiceStub(self.channel)
        listeners = [
            f"--listen={self.address}",
            *[f"--extender-listen=127.0.0.1:{self.extender_port}"] * bool(self.extender_url),
            f"--http-listen=127.0.0.1:{self.http_port}",
        ]
        super().__init__(
            [*FAIRWEIR, "serve", *listeners, *flags], directory / f"sidecar-{self.grpc_port}.log", env=env
        )

    def start(self):
        self._starts = len(self.logged("listening")) if self.log.exists() else 0
        super().start()

    def wait_listening(self):
        self.wait_until(lambda: len(self.logged("listening")) > self._starts, "the sidecar to listen")
        HealthStub(self.channel).Check(HealthCheckRequest(), wait_for_ready=True, timeout=60)
        return self

    def wait_ready(self):
        self.wait_listening().wait_healthy(self.http_port, "/readyz")
        return self

    def close(self):
        self.channel.close()
        self.kill()

    def logged(self, event) -> list[dict]:
        lines = self.log.read_text().split("\n")[:-1]
        return [
            entry for line in lines if line.startswith("{") and (entry := json.loads(line))["event"] == event
        ]

    def run(self, *arguments, **options):
        """Another `fairweir` command, aimed at this server."""
        return fairweir(*arguments, "--server", self.address, **options)

    def invoke(self, *arguments, **options):
        """The same in this process, which saves the second that a new one takes to start."""
        arguments = [*map(str, arguments), "--server", self.address]
        return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)

    def summary(self, name, include_pods=False):
        request = quota_pb2.GetQuotaRequest(name=name, include_pods=include_pods)
        return self.quotas.GetQuota(request, timeout=60, wait_for_ready=True).quota

    def figure(self, name, field, resource="cpu"):
        """One figure in whole units, or None while the group is not known."""
        try:
            amounts = ResourceList(dict(getattr(self.summary(name), field)))
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.UNAVAILABLE):
                return None
            raise
        return amounts[resource].value if resource in amounts else 0
