"""Runs a command in this process as its script would, so that it sees the environment and its own name."""

import sys
from types import SimpleNamespace

import pytest

from server.cli.main import main


def run_main(monkeypatch, capsys, program, *arguments):
    monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        main()
    printed = capsys.readouterr()
    return SimpleNamespace(status=ended.value.code or 0, out=printed.out, err=printed.err)
