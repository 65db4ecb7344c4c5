"""The flags that several commands share, and the parsers of flag values."""

from __future__ import annotations

import enum
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from quota import ResourceList, durations
from quota.objects import selector_text
from quota.objects.meta import LabelSelector
from quota.objects.pod_sets.table import GANG_KINDS
from quota.resources import parse_pairs
from server.app.address import Address
from server.cli.outcome import CommandError


def flag(names: str, help: str, **more: Any) -> Any:
    """An option with its `FAIRWEIR_` variable. `names` is such as `--file -f`, or `--backfill/--no-backfill`."""
    variable = "FAIRWEIR_" + names.split()[0].split("/")[0].removeprefix("--").replace("-", "_").upper()
    return typer.Option(*names.split(), help=help, envvar=variable, **more)


def parse_address(text: str | Address) -> Address:
    try:
        return Address.parse(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_duration(text: str | float) -> float:
    """Seconds, from `30s`, `1m30s`, `500ms` or a bare number of seconds."""
    try:
        return durations.parse_duration(re.sub(r"^([\d.]+)$", r"\1s", str(text).strip()))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_half_life(text: str) -> float:
    if not 1 <= (seconds := parse_duration(text)) <= 365 * 86400:
        raise typer.BadParameter("it must be from 1s to 365d; leave it out to turn it off")
    return seconds


def parse_resources(text: str) -> ResourceList:
    try:
        return parse_pairs(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_selector(text: str) -> LabelSelector:
    try:
        return selector_text.parse_selector(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_gang_kinds(given: list[str] | None) -> frozenset[str]:
    known = {kind.lower(): kind for kind in GANG_KINDS}
    names = [name.strip() for names in given or () for name in names.split(",") if name.strip()]
    for name in names:
        if name.lower() not in known:
            raise CommandError(f"--gang-kinds: {name!r} is unknown; the kinds are {', '.join(GANG_KINDS)}")
    return frozenset(known[name.lower()] for name in names)


def parse_source(text: str) -> str:
    """A missing file is found here, so that the command exits with 2, and not with the 1 of an invalid file."""
    try:
        if text != "-":
            Path(text).stat()
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"{text}: {getattr(error, 'strerror', None) or error}") from None
    return text


def kubeconfig_or_default(given: Path | None) -> Path:
    """The default is kubectl's, which may be a list of files."""
    return given or Path(os.environ.get("KUBECONFIG") or "~/.kube/config")


def address_flag(names: str, help: str, **more: Any) -> Any:
    return flag(names, help, parser=parse_address, metavar="ADDR", **more)


def duration_flag(names: str, help: str, **more: Any) -> Any:
    return flag(names, help, parser=parse_duration, metavar="TIME", **more)


class Format(enum.StrEnum):
    TABLE = "table"
    JSON = "json"


class Level(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


DEFAULT_ADDRESS = Address("127.0.0.1", 50051)

Files = Annotated[
    list[str] | None,
    flag(
        "--file -f",
        "Manifests: a file, a folder or - for standard input. Repeatable.",
        parser=parse_source,
        metavar="FILE",
    ),
]
Capacity = Annotated[
    ResourceList | None,
    flag(
        "--capacity",
        "The total to share, such as cpu=128,nvidia.com/gpu=16. A resource that is left out is zero, and a "
        "NAME may be RESOURCE@FLAVOR. The default is what the nodes have.",
        parser=parse_resources,
        metavar="NAME=AMOUNT,...",
    ),
]
Namespace = Annotated[
    str,
    flag(
        "--namespace -n",
        "The namespace, where none is named. The default is the context's, or `default` if no kubeconfig is used.",
        metavar="NAME",
    ),
]
OnlyNamespace = Annotated[str | None, flag("--namespace -n", "Only this namespace's pods.", metavar="NAME")]
Kubeconfig = Annotated[
    Path | None, flag("--kubeconfig", "Use the cluster of this kubeconfig.", metavar="FILE")
]
InCluster = Annotated[bool, flag("--in-cluster", "Use the cluster that this pod runs in.")]
Output = Annotated[Format, flag("--output -o", "Print for people, or as JSON.")]
LogLevel = Annotated[Level, flag("--log-level", "How much to log. debug adds every admitted pod.")]
Shadow = Annotated[
    bool, flag("--shadow", "Let every pod through, change nothing, and report what would be refused.")
]
HalfLife = Annotated[
    float | None,
    flag(
        "--half-life",
        "Give spare capacity first to groups that have borrowed less lately. Borrowing that is this old counts "
        "for half.",
        parser=parse_half_life,
        metavar="TIME",
    ),
]
GangKinds = Annotated[
    list[str] | None,
    flag(
        "--gang-kinds",
        "Kinds of workload whose pods must start together, such as Job,JobSet. Repeatable.",
        metavar="KIND,...",
    ),
]
