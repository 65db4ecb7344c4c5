"""`make bench`: prints the rows of docs/performance.md, each with its target. All of it runs on loopback."""

from __future__ import annotations

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.calls import churn_rows, engine_rows, grpc_rows
from bench.gangs import gang_rows
from bench.gates import gate_rows
from bench.growth import growth_rows
from bench.memory import memory_rows
from bench.run_ghz import NoGhzError
from bench.scale import scale_rows
from bench.scheduler import scheduler_rows
from bench.simulator import simulator_rows
from bench.size import FULL, TINY
from bench.stalls import stall_rows
from bench.start_up import start_up_rows
from bench.table import HEADING
from bench.wake import wake_rows
from server.files.errors import InputError

PARTS = {
    "engine": engine_rows,
    "grpc": grpc_rows,
    "scheduler": scheduler_rows,
    "gates": gate_rows,
    "scale": scale_rows,
    "stalls": stall_rows,
    "wake": wake_rows,
    "gangs": gang_rows,
    "simulator": simulator_rows,
    "churn": churn_rows,
    "growth": growth_rows,
    "memory": memory_rows,
    "start-up": start_up_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument(
        "--tiny", action="store_true", help="a hundredth of the size, to show that it still runs"
    )
    parser.add_argument(
        "--trace", metavar="CSV", help="for the part simulator, in place of its made-up trace"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    parts = PARTS | {"simulator": partial(simulator_rows, trace=arguments.trace)}
    print(HEADING)
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                for row in parts[part](Path(folder), TINY if arguments.tiny else FULL):
                    print(row, flush=True)
            except (NoGhzError, InputError) as error:
                sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
