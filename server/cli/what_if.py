"""`fairweir what-if`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Group

from quota.elastic.engine import Rule, Violation
from server.cli import flags
from server.cli.connection import TlsDir, connect
from server.cli.outcome import REFUSED, CommandError
from server.cli.output import as_data, console, print_json
from server.files.errors import InputError, one_line

if TYPE_CHECKING:
    from server.files.state import Specs
    from server.rpc.generated.insight_pb2 import WhatIfResponse

_TIMEOUT = 600.0
"""Seconds. A server gives a forecast only the time that scheduling leaves, and makes one at a time."""


def what_if(
    files: flags.Files = None,
    delete: Annotated[
        list[str] | None, flags.flag("--delete", "A group to delete. Repeatable.", metavar="NAME")
    ] = None,
    capacity: flags.Capacity = None,
    limit: Annotated[int, flags.flag("--limit", "The most rows in each list.", min=1, max=1000)] = 20,
    server: flags.Server = flags.DEFAULT_ADDRESS,
    tls_dir: TlsDir = None,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Show what new ElasticQuotas would do to runtimes and pods, without applying them."""
    from server.cli.what_if_report import report
    from server.rpc.generated.insight_pb2 import WhatIfRequest
    from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub

    if not (files or delete or capacity):
        raise CommandError("there is no change to try: give --file, --delete or --capacity")
    try:
        specs = _read(files or [])
    except InputError as error:
        raise _refusal([error], output) from None
    if specs.errors:
        raise _refusal(specs.errors, output)
    request = WhatIfRequest(
        objects_json=[document.json.decode() for document in specs.documents.values()],
        delete=map(one_line, delete or ()),
        capacity=capacity.to_strings() if capacity else None,
        limit=limit,
    )
    with connect(server, tls_dir) as channel:
        reply = QuotaServiceStub(channel).WhatIf(request, timeout=_TIMEOUT)
    if reply.violations:
        raise _refusal([_locate(specs, each) for each in reply.violations], output)
    if output is flags.Format.JSON:
        print_json(as_data(reply))
    else:
        console().print(Group(*report(reply)))


def _read(files: list[str]) -> Specs:
    from quota.objects import ElasticQuota
    from server.files.manifests import read_manifests
    from server.files.state import read_specs

    documents = read_manifests(files)
    others = sum(not isinstance(document.object, ElasticQuota) for document in documents)
    if files and others == len(documents):
        raise InputError(f"{', '.join(files)}: no ElasticQuota objects")
    specs = read_specs(documents)
    ignored = [f"objects that are not ElasticQuotas are ignored: {others}"] if others else []
    for warning in (*specs.warnings, *ignored):
        print(f"warning: {one_line(warning)}", file=sys.stderr)
    return specs


def _locate(specs: Specs, violation: WhatIfResponse.Violation) -> InputError:
    if violation.field == "delete":
        return InputError(f"--delete {violation.quota}: {violation.problem}")
    rule = Rule.EXISTS if violation.missing_quota else Rule.OTHER
    return specs.locate(
        Violation(violation.quota, violation.field, violation.problem, rule, violation.missing_quota)
    )


def _refusal(errors: list[InputError], output: flags.Format) -> typer.Exit:
    if output is flags.Format.JSON:
        print_json({"errors": [str(error) for error in errors]})
    else:
        for error in errors:
            print(f"error: {error}", file=sys.stderr)
    return typer.Exit(REFUSED)
