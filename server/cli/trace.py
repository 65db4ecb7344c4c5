"""`fairweir trace`."""

import asyncio
import logging
import math
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from server.cli import flags
from server.cli.outcome import CommandError
from server.cluster.client import ApiClient, ConfigError
from server.files.errors import one_line
from server.files.trace_writer import TraceWriter
from server.service.state import UnavailableError
from server.tracing.session import knows_flavors, reading, record


def trace(
    file: Annotated[Path, typer.Argument(help="The CSV file to write. It must not exist.", metavar="FILE")],
    seconds: Annotated[
        float | None, flags.duration_flag("--for", "How long to record. The default is until Ctrl-C.")
    ] = None,
    namespace: flags.OnlyNamespace = None,
    gang_kinds: flags.GangKinds = None,
    kubeconfig: flags.Kubeconfig = None,
    context: Annotated[
        str, flags.flag("--context", "Use this context of the kubeconfig.", metavar="NAME")
    ] = "",
    in_cluster: flags.InCluster = False,
) -> None:
    """Record a cluster's jobs as a trace for `fairweir simulate`.

    It only reads from the cluster, and fairweir need not be installed there.
    """

    if in_cluster and (kubeconfig or context):
        raise CommandError("give either --in-cluster, or --kubeconfig and --context")
    if namespace is not None and not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise CommandError(
            f"--namespace: {namespace!r} is no namespace's name; leave it out to record them all"
        )
    kinds, only = flags.parse_gang_kinds(gang_kinds), namespace or ""
    config = None if in_cluster else flags.kubeconfig_or_default(kubeconfig)

    def on_start() -> None:
        logging.disable(logging.NOTSET)
        print(
            one_line(f"Recording to {file}. Ctrl-C stops it, and adds the jobs that still run."),
            file=sys.stderr,
        )

    async def run() -> None:
        client = await ApiClient.connect(config, context)
        try:
            async with reading(client, only, kinds) as state:
                writer = TraceWriter(file)
                recorder = await record(
                    state, writer, only, math.inf if seconds is None else seconds, on_start
                )
        finally:
            await client.close()
        print(one_line(f"Jobs recorded in {file}: {writer.jobs:,}."))
        if not knows_flavors(state):
            print("Flavors are not recorded, as you may not read the cluster's flavors and nodes.")
        if recorder.never_started:
            print(f"Pods that never started, and are left out: {recorder.never_started:,}.")
        if writer.left_out:
            print(one_line(f"Resources that have no column: {', '.join(sorted(writer.left_out))}."))
        if writer.is_full:
            print("The recording was stopped, as the file is nearly as large as a trace may be.")

    # Most of the kinds that are tried at first are optional, and a tenant may not read them.
    logging.disable(logging.WARNING)
    try:
        asyncio.run(run())
    except (ConfigError, UnavailableError) as error:
        raise CommandError(str(error)) from None
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}") from None
