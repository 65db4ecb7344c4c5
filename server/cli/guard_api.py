"""`fairweir guard-api`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from server.api.guard import guard
from server.api.names import UNAVAILABLE_FOR
from server.app.process import TaskDiedError, in_background, run_until_stopped
from server.cli import flags
from server.cli.flags import Level, duration_flag
from server.cli.outcome import CommandError
from server.cluster.client import ApiClient, ConfigError
from server.service.logs import configure_logging


def guard_api(
    kubeconfig: flags.Kubeconfig = None,
    in_cluster: flags.InCluster = False,
    withdraw_after: Annotated[
        float,
        duration_flag("--withdraw-after", "How long the APIService may be unavailable before it is deleted."),
    ] = UNAVAILABLE_FOR,
) -> None:
    """Delete fairweir's APIService when it has been unavailable for a while.

    Kubernetes cannot finish deleting any namespace while an APIService is unavailable. This command runs until it is
    stopped.
    """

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
