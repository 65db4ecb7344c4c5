"""`fairweir import`."""

from __future__ import annotations

from collections import Counter

import typer

from server.cli import flags
from server.cli.outcome import REFUSED, UNCHECKED, CommandError
from server.files.errors import one_line
from server.files.imports import import_documents
from server.files.manifests import read_manifests


def import_quotas(paths: flags.Files = None) -> None:
    """Print QuotaGroups and Flavors for ResourceQuotas, ElasticQuotas, and the queues of Kueue and Volcano.

    It applies nothing. Standard error lists what is not carried over, and what will behave differently.
    """

    if not paths:
        raise CommandError("give the manifests to import: fairweir import -f FILE")
    found = import_documents(read_manifests(paths, namespace=""))
    for level, messages in (("warning", found.warnings), ("error", found.errors)):
        for message in messages:
            _say(f"{level}: {message}")
    if found.errors:
        raise typer.Exit(REFUSED)
    print(found.text, end="")
    for kind, count in sorted(Counter(each.object.kind for each in found.other_objects).items()):
        _say(f"not imported: objects of another kind: {kind} ({count:,})")
    if not found.text:
        _say("nothing to import: no object in the input makes a QuotaGroup or a Flavor")
        raise typer.Exit(UNCHECKED)
    _say(f"printed: QuotaGroup ({found.groups:,}), Flavor ({found.flavors:,})")
    if found.has_unread_quotas:
        raise typer.Exit(UNCHECKED)


def _say(line: str) -> None:
    typer.echo(one_line(line), err=True)
