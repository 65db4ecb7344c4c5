"""`fairweir guard-api`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from server.api.guard import guard
from server.api.names import UNAVAILABLE_FOR
from server.app.process import TaskDiedError, in_background, run_until_stopped
from server.cli.flags import Level, duration_flag, flag
from server.cli.outcome import CommandError
from server.cluster.client import ApiClient, ConfigError
from server.service.logs import configure_logging


def guard_api(
    kubeconfig: Annotated[
        Path | None, flag("--kubeconfig", "The cluster that this file names.", metavar="FILE")
    ] = None,
    in_cluster: Annotated[bool, flag("--in-cluster", "The cluster that this pod is in.")] = False,
    withdraw_after: Annotated[
        float, duration_flag("--withdraw-after", "How long the API may be unavailable.")
    ] = UNAVAILABLE_FOR,
) -> None:
    """Delete fairweir's APIService while it is unavailable, so that namespaces can still be deleted."""

    if in_cluster == (kubeconfig is not None):
        raise CommandError("give one of --kubeconfig and --in-cluster")
    configure_logging(Level.INFO)

    @asynccontextmanager
    async def service() -> AsyncIterator[None]:
        client = await ApiClient.connect(kubeconfig)
        try:
            async with in_background([guard(client, withdraw_after)]):
                yield
        finally:
            await client.close()

    try:
        run_until_stopped(service())
    except (ConfigError, TaskDiedError) as error:
        raise CommandError(str(error)) from None
