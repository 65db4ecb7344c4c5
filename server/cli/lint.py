"""`fairweir lint`."""

from typing import Annotated

import typer

from quota.elastic import Options
from server.cli import flags
from server.cli.outcome import REFUSED, CommandError
from server.cli.output import print_json
from server.files.errors import InputError


def lint(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files, folders, or - for standard input.", parser=flags.parse_source, metavar="FILE..."
        ),
    ] = None,
    more_paths: flags.Files = None,
    capacity: flags.Capacity = None,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Check manifests as `serve` would, and warn about what is valid but doubtful."""
    from server.files.advice import advise
    from server.files.manifests import read_manifests
    from server.files.state import load, read_specs, repeats

    files = [*(paths or ()), *(more_paths or ())]
    if not files:
        raise CommandError("give the manifests to check: fairweir lint FILE...")
    warnings: list[str] = []
    try:
        documents = read_manifests(files)
        if not documents:
            raise InputError(f"{', '.join(files)}: no objects")
        specs = read_specs(documents)
        errors = [str(error) for error in (*specs.violations(), *repeats(documents))]
        if not errors:
            warnings = advise(documents, load(documents, Options(), capacity))
    except InputError as error:
        errors = [str(error)]
    if output is flags.Format.JSON:
        print_json({"errors": errors, "warnings": warnings})
    else:
        for message in errors:
            typer.echo(f"error: {message}", err=True)
        for message in warnings:
            print(f"warning: {message}")
        if not errors:
            groups = len(specs.specs)
            print(f"ok: {groups} {'group' if groups == 1 else 'groups'}")
    if errors:
        raise typer.Exit(REFUSED)
