"""`fairweir ungate`."""

import asyncio
import sys
from typing import Annotated

import typer

from server.cli import flags
from server.cli.flags import duration_flag
from server.cli.outcome import REFUSED, CommandError
from server.cli.output import counted
from server.cli.ungate_sweep import Sweep
from server.cluster.client import ApiClient, ApiError, ConfigError
from server.files.errors import one_line

_SHOWN = 10


def ungate(
    kubeconfig: flags.Kubeconfig = None,
    in_cluster: flags.InCluster = False,
    namespace: flags.OnlyNamespace = None,
    retry_for: Annotated[
        float,
        duration_flag(
            "--retry-for", "How long to keep trying while the API server refuses a change, or gates new pods."
        ),
    ] = 30,
) -> None:
    """Remove fairweir's scheduling gate from every pod, without checking quota.

    Use it when fairweir is down or has been uninstalled, and pods are left waiting.
    """

    if in_cluster == (kubeconfig is not None):
        raise CommandError("give one of --kubeconfig and --in-cluster")
    if namespace == "":
        raise CommandError("--namespace is empty: leave it out to release the pods of every namespace")
    sweep = Sweep(namespace or "")

    async def run() -> bool:
        client = await ApiClient.connect(kubeconfig)
        try:
            return await sweep.run(client, retry_for)
        finally:
            await client.close()

    try:
        none_is_left = asyncio.run(run())
    except ConfigError as error:
        raise CommandError(str(error)) from None
    except ApiError as error:
        raise CommandError(
            f"cannot list pods, with {counted(sweep.released, 'pod')} released: {error}"
        ) from None
    if none_is_left:
        where = f"in {namespace}" if namespace else "in any namespace"
        print(one_line(f"Released {counted(sweep.released, 'pod')}. No pod {where} has fairweir's gate."))
        return
    for pod, why in sorted(sweep.refused.items())[:_SHOWN]:
        print(one_line(f"{pod}: {why}"), file=sys.stderr)
    if any(each.status in (403, 422) for each in sweep.refused.values()):
        print(
            "If the chart's policy refuses, first remove the label that enforces the namespace.",
            file=sys.stderr,
        )
    left = (
        f"Could not release {counted(len(sweep.refused), 'pod')}"
        if sweep.refused
        else "New pods are still being gated"
    )
    print(f"Released {counted(sweep.released, 'pod')}. {left}.")
    raise typer.Exit(REFUSED)
