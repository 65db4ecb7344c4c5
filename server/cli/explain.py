"""`fairweir explain`."""

from typing import Annotated

import typer
from rich.text import Text

from server.cli import flags
from server.cli.connection import TIMEOUT, TlsDir, connect
from server.cli.outcome import REFUSED
from server.cli.output import as_data, console, print_json
from server.files.errors import one_line

_LABEL_WIDTH = 9


def explain(
    pod: Annotated[str, typer.Argument(help="With no namespace, it is default.", metavar="NAMESPACE/POD")],
    namespace: Annotated[
        str, flags.flag("--namespace -n", "For a POD that names none.", metavar="NAME")
    ] = "",
    server: flags.Server = flags.DEFAULT_ADDRESS,
    tls_dir: TlsDir = None,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Say why a pod waits, and what would let it run. Exits with 1 if quota refuses it."""
    from server.rpc.generated.insight_pb2 import ExplainRequest
    from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub

    named, _, name = pod.rpartition("/")
    namespace = named or namespace
    if not name or not (namespace + name).isprintable():
        raise typer.BadParameter(f"{pod!r} is not NAMESPACE/POD")
    with connect(server, tls_dir) as channel:
        reply = QuotaServiceStub(channel).Explain(
            ExplainRequest(namespace=namespace, name=name), timeout=TIMEOUT
        )
    if output is flags.Format.JSON:
        print_json(as_data(reply))
    else:
        out = console()
        out.print(one_line(reply.headline), style="bold")
        for line in reply.lines:
            label, _, text = one_line(line).partition(" ")
            for row in Text(text).wrap(out, max(_LABEL_WIDTH, out.width - _LABEL_WIDTH)):
                out.print(Text.assemble((label.ljust(_LABEL_WIDTH), "bold"), row))
                label = ""
    if not reply.decision.fits:
        raise typer.Exit(REFUSED)
