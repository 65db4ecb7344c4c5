"""`fairweir explain`."""

from __future__ import annotations

from typing import Annotated

import grpc
import typer
from rich.text import Text

from quota.objects.kind_words import is_usual_kind
from server.cli import flags
from server.cli.connection import TIMEOUT, Connection, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.outcome import REFUSED, CommandError
from server.cli.output import print_json
from server.cli.terminal import console
from server.files.errors import one_line
from server.rpc.generated.insight_pb2 import ExplainRequest, ExplainResponse
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.plain_data import as_data

_LABEL_WIDTH = 9


def explain(
    invocation: typer.Context,
    target: Annotated[
        str,
        typer.Argument(
            help="KIND/NAME, such as job/train, or a pod as POD or NAMESPACE/POD.", metavar="WORKLOAD"
        ),
    ],
    namespace: flags.Namespace = "",
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Say why a workload or a pod waits, and what would let it run.

    For example: fairweir explain job/train -n vision. It exits with 1 if quota refuses the pod.
    """
    if invocation.args:
        hint = f"; did you mean {target}/{invocation.args[0]}?" * ("/" not in target + invocation.args[0])
        raise CommandError(one_line(f"give one workload or pod{hint}"))
    prefix, _, name = target.rpartition("/")
    if not name or not (namespace + target).isprintable():
        raise typer.BadParameter(f"{target!r} is not NAMESPACE/POD or KIND/NAME")
    with connect(invocation, server, tls_dir, kubeconfig, context) as connection:
        reply = _ask(connection, prefix, name, namespace)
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


def _ask(connection: Connection, prefix: str, name: str, given: str) -> ExplainResponse:
    """`a/b` is pod b of namespace a, or workload b of kind a. Both are tried; the likelier one's error is told."""

    channel, current = connection
    as_pod = ExplainRequest(namespace=prefix or given or current, name=name)
    as_workload = ExplainRequest(namespace=given or current, kind=prefix, name=name)
    seems_a_kind = bool(prefix) and (is_usual_kind(prefix) or given not in ("", prefix))
    # Scripts that call a server directly may have a namespace such as `jobs`, so there the pod is tried first.
    readings = [as_workload, as_pod] if seems_a_kind and current else [as_pod, as_workload]
    errors: dict[bool, grpc.RpcError] = {}
    for request in readings if prefix else [as_pod]:
        try:
            reply = QuotaServiceStub(channel).Explain(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.PERMISSION_DENIED):
                raise
            errors[bool(request.kind)] = error
            continue
        if request.kind and not reply.pod:
            raise CommandError("the server is too old to know KIND/NAME: upgrade it, or give NAMESPACE/POD")
        return reply
    raise errors[seems_a_kind]
