"""`fairweir lint`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

import typer

from quota import ResourceList
from quota.elastic import Options
from server.cli import flags
from server.cli.outcome import REFUSED, UNCHECKED, CommandError
from server.cli.output import counted, print_json
from server.files.advice import advise
from server.files.audit import Audit
from server.files.documents import Document
from server.files.errors import InputError, one_line
from server.files.manifests import read_manifests
from server.files.other_quotas import unread_quotas
from server.files.specs import read_specs
from server.files.spelling import QUOTAS
from server.files.state import load, repeats

_FILES_SHOWN = 5


@dataclass
class _Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    groups: int = 0
    quotas: int = 0
    """The objects that were checked: QuotaGroups, ElasticQuotas, Flavors and ResourceQuotas."""
    has_unread_quotas: bool = False
    other_objects: list[Document] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)


def lint(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files, folders, or - for standard input.", parser=flags.parse_source, metavar="FILE"
        ),
    ] = None,
    more_paths: flags.Files = None,
    capacity: flags.Capacity = None,
    strict: Annotated[
        bool, flags.flag("--strict", "Fail on a warning, or if there is no quota to check.")
    ] = False,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Find mistakes in quota manifests, with no server or cluster.

    An error is something for which `fairweir serve` would refuse the files. A warning is something that is doubtful,
    or that `kubectl apply` would refuse.
    """
    files = [*(paths or ()), *(more_paths or ())]
    if not files:
        raise CommandError("give the manifests to check: fairweir lint FILE...")
    found = _check(files, capacity)
    status, verdict = _verdict(found, strict)
    if output is flags.Format.JSON:
        not_checked = [*(each.where for each in found.other_objects), *found.other_files]
        print_json({"errors": found.errors, "warnings": found.warnings, "not_checked": not_checked})
    else:
        _print(found, verdict)
    if status:
        raise typer.Exit(status)


def _check(files: list[str], capacity: ResourceList | None) -> _Findings:

    audit = Audit()
    try:
        documents = read_manifests(files, audit=audit)
        if not documents:
            raise InputError(f"{', '.join(files)}: no objects")
        specs = read_specs(documents)
        errors = [str(error) for error in (*specs.violations(), *repeats(documents))]
        errors += [each for spec, each in specs.without_any_flavor() if spec.is_quota_group]
        advice = specs.warnings if errors else advise(documents, load(documents, Options(), capacity))
    except InputError as error:
        return _Findings([str(error)])
    others = [document for document in documents if not isinstance(document.object, QUOTAS)]
    return _Findings(
        errors,
        [*audit.rejections, *map(one_line, advice)],
        groups=len(specs.specs),
        quotas=len(documents) - len(others),
        has_unread_quotas=bool(unread_quotas(others)),
        other_objects=others,
        other_files=audit.passed_over,
    )


def _verdict(found: _Findings, strict: bool) -> tuple[int, str]:
    """The exit status, and the last line."""
    if found.errors:
        return REFUSED, ""
    if strict and found.warnings:
        return REFUSED, f"failed: {counted(len(found.warnings), 'warning')}, and --strict allows none"
    if (found.has_unread_quotas and not found.groups) or (strict and not found.quotas):
        return UNCHECKED, "cannot tell: there is no QuotaGroup or ElasticQuota to check"
    return 0, f"ok: {counted(found.groups, 'group')}"


def _print(found: _Findings, verdict: str) -> None:
    for message in found.errors:
        typer.echo(f"error: {message}", err=True)
    for message in found.warnings:
        print(f"warning: {message}")
    if kinds := Counter(each.object.kind for each in found.other_objects):
        counts = ", ".join(f"{one_line(kind)} ({count:,})" for kind, count in sorted(kinds.items()))
        print(f"not checked: objects of other kinds: {counts}")
    if files := found.other_files:
        more = f" and {len(files) - _FILES_SHOWN:,} more" if files[_FILES_SHOWN:] else ""
        shown = ", ".join(map(one_line, files[:_FILES_SHOWN]))
        print(f"not checked: files that are hidden or hold no object: {shown}{more}")
    if verdict:
        print(verdict)
