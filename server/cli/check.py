"""`fairweir check`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from server.cli import flags
from server.cli.connection import TIMEOUT, TlsDir, connect
from server.cli.outcome import REFUSED, CommandError
from server.cli.output import as_data, console, print_json
from server.files.errors import InputError

if TYPE_CHECKING:
    from server.files.documents import Document


def check(
    files: flags.Files = None,
    namespace: Annotated[
        str, flags.flag("--namespace -n", "For the objects that name none.", metavar="NAME")
    ] = "default",
    server: flags.Server = flags.DEFAULT_ADDRESS,
    tls_dir: TlsDir = None,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Say how many replicas would be accepted, how many would start now, and what stops the rest."""
    from server.cli.check_report import report
    from server.files.manifests import read_manifests
    from server.rpc.generated.resource_quota_pb2 import CheckObjectsRequest
    from server.rpc.generated.resource_quota_pb2_grpc import ResourceQuotaServiceStub

    if not files:
        raise CommandError("give the manifests to check: -f FILE")
    documents = read_manifests(files, namespace)
    if not documents:
        raise InputError(f"{', '.join(files)}: no objects")
    request = CheckObjectsRequest(objects_json=[as_sent(each, namespace) for each in documents])
    with connect(server, tls_dir) as channel:
        response = ResourceQuotaServiceStub(channel).CheckObjects(request, timeout=TIMEOUT)
    if output is flags.Format.JSON:
        print_json(as_data(response))
    else:
        console().print(report(response))
    if not response.ok:
        raise typer.Exit(REFUSED)


def as_sent(document: Document, namespace: str) -> str:
    """Only what quota reads: a Secret's data and a container's environment never leave this machine."""
    import msgspec

    from quota.objects import ObjectError
    from quota.objects.kinds import find_kind
    from quota.resourcequota.dryrun.expansion import validate

    item = document.object
    try:
        validate(item)
    except ObjectError as error:
        raise InputError(f"{document.where}: {error}") from None
    kind = find_kind(item.api_version, item.kind)
    body = msgspec.to_builtins(item, enc_hook=lambda value: {key: str(each) for key, each in value.items()})
    if kind is None and not item.metadata.namespace:
        body.setdefault("metadata", {})["namespace"] = namespace
    return json.dumps(body)
