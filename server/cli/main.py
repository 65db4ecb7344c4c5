"""The subcommands, and the one place where a failure becomes a line of text and an exit status."""

from __future__ import annotations

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from server.cli import (
    check,
    demo,
    explain,
    extender,
    guard_api,
    import_quotas,
    lint,
    queue,
    serve,
    simulate,
    status,
    trace,
    ungate,
    usage,
    what_if,
)
from server.cli.connection import is_kubectl_plugin
from server.cli.outcome import FAILED, REFUSED, CommandError
from server.files.errors import InputError, one_line

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    serve.serve,
    extender.extender,
    status.status,
    queue.queue,
    usage.usage,
    explain.explain,
    check.check,
    what_if.what_if,
    simulate.simulate,
    trace.trace,
    lint.lint,
    ungate.ungate,
    guard_api.guard_api,
):
    # `explain job train` is told how to write that.
    app.command(context_settings={"allow_extra_args": command is explain.explain})(command)
app.command("import")(import_quotas.import_quotas)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fairweir {version('fairweir')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Elastic, hierarchical quota for Kubernetes.

    Exit status: 0; 1 for a "no" (refused, invalid); 2 for a wrong call or a failure.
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
