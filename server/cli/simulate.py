"""`fairweir simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from rich.console import Console
from rich.progress import Progress

from server.cli import flags
from server.cli.outcome import CommandError
from server.cli.output import print_json
from server.cli.terminal import console
from server.files.errors import one_line
from server.files.manifests import read_manifests
from server.files.text import source_name
from server.files.trace import read_trace
from server.simulator import tables
from server.simulator.figures import compare
from server.simulator.policy import Policy
from server.simulator.replay import EndlessError, replay
from server.simulator.report import render_report
from server.simulator.scenario import prepare

_LONGEST_WAIT = 365 * 86400


def simulate(
    trace: Annotated[
        str,
        flags.flag(
            "--trace",
            "The jobs, a row each. The columns are name, quota, submit and duration (both in seconds), and one for "
            "each resource. Optional columns are priority, gang_size, flavor and active_deadline_seconds.",
            parser=flags.parse_source,
            metavar="CSV",
        ),
    ],
    files: flags.Files = None,
    capacity: flags.Capacity = None,
    nodes: Annotated[
        bool, flags.flag("--nodes", "Place the jobs on the Nodes in the files, and not in one pool.")
    ] = False,
    policies: Annotated[
        list[Policy] | None,
        flags.flag(
            "--policy",
            "A policy to replay. Repeatable; the default is all. "
            + " ".join(f"{policy}: {policy.meaning}." for policy in Policy),
            metavar="NAME",
        ),
    ] = None,
    reclaim_after: Annotated[
        float,
        flags.duration_flag("--reclaim-after", "How long a job is blocked before others are evicted for it."),
    ] = 30,
    reserve_after: Annotated[
        float,
        flags.duration_flag("--reserve-after", "How long a job that does not fit lets smaller ones pass it."),
    ] = 600,
    half_life: flags.HalfLife = None,
    report: Annotated[
        Path | None, flags.flag("--report", "Also write an HTML report with plots.", metavar="FILE")
    ] = None,
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Replay a trace of jobs, to compare fixed quotas with elastic ones. It needs no server or cluster.

    Give the quotas with --file, and the jobs with --trace.
    """

    if not files:
        raise CommandError("give the quotas with --file")
    if trace == "-" and "-" in files:
        raise CommandError("only one of --file and --trace can be standard input")
    if nodes and capacity is not None:
        raise CommandError("with --nodes the capacity is what the nodes have, so leave out --capacity")
    for flag, seconds in (("--reclaim-after", reclaim_after), ("--reserve-after", reserve_after)):
        if seconds > _LONGEST_WAIT:
            raise CommandError(f"{flag} must be at most 365d")
    if report:
        _check_target(report, [trace, *files])
    documents, notes = read_manifests(files), list[str]()
    scenario = prepare(documents, capacity, read_trace(trace, notes), source_name(trace), nodes, notes)

    outcomes, errors = [], Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.file.isatty()) as bars:
        chosen = dict.fromkeys(policies or Policy)
        tasks = {policy: bars.add_task(policy, total=len(scenario.jobs)) for policy in chosen}
        for policy, task in tasks.items():
            try:
                outcomes.append(
                    replay(
                        scenario, policy, reclaim_after, partial(bars.advance, task), reserve_after, half_life
                    )
                )
            except EndlessError as error:
                raise CommandError(str(error)) from None

    comparison = compare(scenario, outcomes, reclaim_after, reserve_after, half_life)
    if output is flags.Format.JSON:
        print_json(msgspec.to_builtins(comparison))
    else:
        out = console()
        for part in tables.render(comparison):
            out.print(part)
    if report:
        page = render_report(scenario, outcomes, comparison, one_line(Path(source_name(trace)).name))
        try:
            report.write_text(page, encoding="utf-8")
        except OSError as error:
            raise CommandError(f"--report: {report}: {error.strerror}") from None


def _check_target(report: Path, sources: list[str]) -> None:
    """Find the likely mistakes before the replay, and not after it."""
    try:
        if report.is_dir() or not report.parent.is_dir():
            problem = "it is a folder" if report.is_dir() else f"there is no folder {report.parent}"
            raise CommandError(f"--report: {report}: {problem}")
        if report.is_file() and any(source != "-" and report.samefile(source) for source in sources):
            raise CommandError(f"--report: {report}: it is an input, and would be overwritten")
    except OSError as error:
        raise CommandError(f"--report: {report}: {error.strerror}") from None
