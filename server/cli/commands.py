"""The list of subcommands. Importing is most of a short command's time, so only the one that runs is imported."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# Each name has a module in this package, a function of the module's name in it, and a line in `fairweir --help`.
_COMMANDS = {
    "demo": ("demo", "Watch two teams share GPUs, with no cluster."),
    "serve": ("serve", "Run the quota server, on a cluster or on manifests."),
    "extender": ("extender", "Run the scheduler extender as a process of its own."),
    "status": ("status", "Show each group's quota and what it uses."),
    "queue": ("queue", "List the workloads that wait, and why."),
    "usage": ("usage", "Show the resource-hours that each group has used."),
    "explain": ("explain", "Say why a workload waits, and what would let it run."),
    "check": ("check", "Say whether workloads would start if you applied them."),
    "what-if": ("what_if", "Show what a change of quotas would do, without making it."),
    "simulate": ("simulate", "Replay a trace of jobs under fixed and elastic quotas."),
    "trace": ("trace", "Record a cluster's jobs as a trace for simulate."),
    "lint": ("lint", "Find mistakes in quota manifests."),
    "ungate": ("ungate", "Remove fairweir's scheduling gate from every pod."),
    "guard-api": ("guard_api", "Delete fairweir's APIService while it is unavailable."),
    "import": ("import_quotas", "Turn the quotas of another system into QuotaGroups."),
}


class Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (module, summary) in _COMMANDS.items():
            self.add_command(_LazyCommand(name, module, summary))


class _LazyCommand(TyperCommand):
    """It knows its line in the list. For anything more, it imports the real command."""

    def __init__(self, name: str, module: str, summary: str) -> None:
        super().__init__(name, short_help=summary)
        del self.params  # The empty list would hide the property.
        self._module = module

    @cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        return list(self._real().params)

    def make_context(self, *arguments: Any, **settings: Any) -> Any:
        """The context names the real command, so that is the one which is then run, or asked for its help."""
        return self._real().make_context(*arguments, **settings)

    def _real(self) -> Any:
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        # `explain job train` is told how to write that.
        settings = {"allow_extra_args": self.name == "explain"}
        alone.command(self.name, cls=_SectionedCommand, context_settings=settings)(_function_of(self._module))
        return typer.main.get_command(alone)


class _SectionedCommand(TyperCommand):
    """Its plain help has the sections that typer gives only to help drawn with rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if (row := each.get_help_record(ctx)) is None:
                continue
            if each.param_type_name == "argument":
                # typer would add the Python type to its name.
                sections.setdefault("Arguments", []).append((each.metavar or row[0], row[1]))
            else:
                sections.setdefault(getattr(each, "rich_help_panel", None) or "Options", []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=20)


@cache
def _function_of(module: str) -> Callable[..., None]:
    """What an import makes lasts as long as the process, so the garbage collector need never look through it."""
    gc.disable()
    try:
        function: Callable[..., None] = getattr(importlib.import_module(f"server.cli.{module}"), module)
    finally:
        gc.freeze()
        gc.enable()
    return function
