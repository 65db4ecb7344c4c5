"""The entry point, and the one place where a failure becomes a line of text and an exit status."""

from __future__ import annotations

import io
import os
import sys
from typing import Annotated

import typer

from server.cli.commands import Commands
from server.cli.outcome import FAILED, REFUSED, CommandError
from server.cli.program import is_kubectl_plugin
from server.files.errors import InputError, one_line

# Help is plain text: rich takes as long to import as typer, and cuts long names off in 80 columns.
app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # Slow to import, and no command needs it.

        print(f"fairweir {version('fairweir')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Elastic, hierarchical quota for Kubernetes. To see it work, run `fairweir demo`.

    The exit status is 0 for yes or done, 1 for no (a refused pod, an invalid file), 2 for a wrong call or a
    failure, and 3 if something could not be checked.
    """


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kubectl fairweir" if is_kubectl_plugin() else "fairweir")
    except (InputError, CommandError) as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, InputError) else FAILED)
