"""`fairweir serve`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import wraps
from typing import Any

from server.app.listeners import Listeners
from server.app.process import TaskDiedError, run_until_stopped
from server.app.serve import cluster_state, serving, standalone_state
from server.app.sockets import ListenError
from server.cli import security
from server.cli.outcome import CommandError
from server.cli.serve_flags import ServeFlags
from server.cli.serve_settings import settings_of
from server.cluster.client import ConfigError
from server.service.logs import configure_logging


# typer reads a command's flags from its signature, and this gives it that of the dataclass.
@wraps(ServeFlags, assigned=("__annotations__",), updated=())
def serve(**values: Any) -> None:
    """Run the quota server, which decides whether each pod may start.

    It reads groups, nodes and pods from a cluster (--kubeconfig or --in-cluster), or from manifests (--file).

    An ADDR is HOST:PORT, a port on loopback, or unix:PATH. A TIME is such as 30s, 10m or 1h30m, or a number of
    seconds.
    """
    given = ServeFlags(**values)
    settings = settings_of(given)
    listeners = Listeners(
        grpc=given.listen,
        extender=given.extender_listen,
        http=given.http_listen,
        metrics=given.metrics_listen,
        webhook=given.webhook_listen,
        api=given.api_listen,
    )
    tls = security.protect(
        {"--listen": given.listen, "--extender-listen": given.extender_listen}, given.tls_dir, given.insecure
    )
    configure_logging(given.log_level)
    source = cluster_state(settings) if given.has_cluster else nullcontext(standalone_state(settings))

    @asynccontextmanager
    async def service() -> AsyncIterator[None]:
        async with source as state, serving(state, listeners, tls):
            yield

    try:
        run_until_stopped(service())
    except (ListenError, ConfigError, TaskDiedError) as error:
        raise CommandError(str(error)) from None
