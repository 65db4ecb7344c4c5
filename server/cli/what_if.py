"""`fairweir what-if`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer
from rich.console import Group

from quota.elastic.engine import Rule, Violation
from quota.objects.flavor import FlavorObject
from quota.objects.quotas import GroupObject
from server.cli import flags
from server.cli.connection import Context, Kubeconfig, Server, TlsDir, connect
from server.cli.outcome import REFUSED, UNCHECKED, CommandError
from server.cli.output import print_json
from server.cli.terminal import console
from server.cli.what_if_report import report
from server.files.errors import InputError, one_line
from server.files.manifests import read_manifests
from server.files.other_quotas import unread_quotas
from server.files.specs import Specs, read_specs
from server.rpc.generated.insight_pb2 import WhatIfRequest, WhatIfResponse
from server.rpc.generated.quota_pb2_grpc import QuotaServiceStub
from server.rpc.plain_data import as_data

_TIMEOUT = 600.0
"""Seconds. A server gives a forecast only the time that scheduling leaves, and makes one at a time."""


def what_if(
    invocation: typer.Context,
    files: flags.Files = None,
    delete: Annotated[
        list[str] | None, flags.flag("--delete", "A group to delete. Repeatable.", metavar="NAME")
    ] = None,
    prune: Annotated[bool, flags.flag("--prune", "Also delete each group that is not in the files.")] = False,
    fail_on_eviction: Annotated[
        bool,
        flags.flag(
            "--fail-on-eviction", "Exit with 1 if a pod would be evicted, and with 3 if that cannot be known."
        ),
    ] = False,
    capacity: flags.Capacity = None,
    limit: Annotated[
        int, flags.flag("--limit", "The most rows in each list.", min=1, max=1000, metavar="N")
    ] = 20,
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Show how a change of quotas would move the groups' shares, and which pods would start or be evicted.

    It applies nothing. Give the change with --file, --delete or --capacity.
    """

    if not (files or delete or capacity):
        raise CommandError("there is no change to try: give --file, --delete or --capacity")
    if prune and not files:
        raise CommandError("--prune needs the whole set of groups: give --file")
    try:
        specs, unread = _read(files or [], may_be_empty=prune)
    except InputError as error:
        raise _refusal([error], output) from None
    if specs.errors:
        raise _refusal(specs.errors, output)
    request = WhatIfRequest(
        objects_json=[
            document.json.decode()
            for document in (*specs.documents.values(), *specs.flavors.documents.values())
        ],
        delete=map(one_line, delete or ()),
        capacity=capacity.to_strings() if capacity else None,
        limit=limit,
        prune=prune,
    )
    with connect(invocation, server, tls_dir, kubeconfig, context, falls_back=False) as (channel, _):
        reply = QuotaServiceStub(channel).WhatIf(request, timeout=_TIMEOUT)
    if prune and not reply.HasField("pruned"):
        raise _refusal([InputError("the server is too old to know --prune: upgrade it")], output, UNCHECKED)
    if reply.violations:
        raise _refusal([_locate(specs, each, request) for each in reply.violations], output)
    if not (reply.evictions_checked or reply.unchecked):
        reply.unchecked.append("the server is too old to say what its forecast leaves out")
    reply.unchecked.extend(unread)
    reply.evictions_checked = not reply.unchecked
    if output is flags.Format.JSON:
        print_json(as_data(reply))
    else:
        console().print(Group(*report(reply, fail_on_eviction)))
    _conclude(reply, is_empty=not specs.documents, fails_on_eviction=fail_on_eviction)


def _conclude(reply: WhatIfResponse, is_empty: bool, fails_on_eviction: bool) -> None:
    """An empty set is more often a step that failed earlier in a pipeline than a wish to delete every group."""
    for reason in reply.unchecked:
        print(f"{'not checked' if fails_on_eviction else 'warning'}: {one_line(reason)}", file=sys.stderr)
    errors = []
    if is_empty and reply.pruned.total:
        errors.append(
            "the files have no QuotaGroup or ElasticQuota, so every group would go; if that is meant, --delete each"
        )
    if fails_on_eviction and reply.evicted.total:
        errors.append(f"pods would be evicted: {reply.evicted.total:,}")
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    if errors or (fails_on_eviction and reply.unchecked):
        raise typer.Exit(REFUSED if errors else UNCHECKED)


def _read(files: list[str], may_be_empty: bool) -> tuple[Specs, list[str]]:
    """Also returns a line for each quota of a kind that is not read."""

    documents = read_manifests(files)
    unread = unread_quotas(documents)
    others = sum(not isinstance(document.object, GroupObject | FlavorObject) for document in documents)
    if files and others == len(documents) and not may_be_empty:
        raise InputError(
            unread[0] if unread else f"{', '.join(files)}: no QuotaGroup or ElasticQuota objects"
        )
    specs = read_specs(documents)
    ignored = (
        [f"objects that are not QuotaGroups, ElasticQuotas or Flavors are ignored: {others}"]
        if others
        else []
    )
    for warning in (*specs.warnings, *ignored):
        if warning not in unread:
            print(f"warning: {one_line(warning)}", file=sys.stderr)
    return specs, unread


def _locate(specs: Specs, violation: WhatIfResponse.Violation, request: WhatIfRequest) -> InputError:
    if violation.field == "delete":
        flag = "--delete" if violation.quota in request.delete else "--prune"
        return InputError(f"{flag} {violation.quota}: {violation.problem}")
    rule = Rule.EXISTS if violation.missing_quota else Rule.OTHER
    return specs.locate(
        Violation(violation.quota, violation.field, violation.problem, rule, violation.missing_quota)
    )


def _refusal(errors: list[InputError], output: flags.Format, status: int = REFUSED) -> typer.Exit:
    if output is flags.Format.JSON:
        print_json({"errors": [str(error) for error in errors]})
    else:
        for error in errors:
            print(f"error: {error}", file=sys.stderr)
    return typer.Exit(status)
