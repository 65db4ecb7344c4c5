"""A command imports only what it needs. `make bench` shows how long that takes."""

import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from server.cli.main import app

COMMANDS = typer.main.get_command(app).commands
SERVERS = {"aiohttp", "cryptography", "jinja2", "prometheus_client", "server.app.serve"}
LIST_MODULES = """
import sys, typer
unavoidable = set(sys.modules)  # Older versions of typer import rich.
from server.cli.main import main
try:
    main()
finally:
    print(*sys.modules.keys() - unavoidable, file=sys.stderr)
"""


def imported_by(*arguments):
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_the_list_of_commands_imports_no_command():
    modules = imported_by("--help")
    assert "server.cli.commands" in modules
    assert not modules & {*SERVERS, "quota", "server.cli.flags", "asyncio", "grpc", "rich", "yaml"}


def test_lint_imports_nothing_for_the_network_or_for_tables():
    modules = imported_by("lint", "examples/quotas.yaml")
    assert "server.cli.lint" in modules
    assert not modules & {*SERVERS, "asyncio", "cel", "google.protobuf", "grpc", "rich", "ssl"}


@pytest.mark.parametrize("name", ["status", "check"])
def test_a_command_that_only_asks_a_server_imports_no_engine(name):
    modules = imported_by(name, "--help")
    assert f"server.cli.{name}" in modules
    assert not modules & {*SERVERS, "quota.elastic.manager"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_has_help_with_all_its_flags(name):
    assert f"\n  {name} " in CliRunner().invoke(app, ["--help"]).stdout
    result = CliRunner().invoke(app, [name, "--help"])
    assert result.exit_code == 0
    flags = [flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("--")]
    assert [flag for flag in ("--help", *flags) if flag not in result.stdout] == []
