"""The tests run side by side, so the ports that they give their servers must not collide."""

import subprocess
import sys
from pathlib import Path

from tests.support.ports import free_port


def test_no_port_is_given_twice_in_one_process_or_in_two():
    ours = [free_port() for _ in range(60)]
    script = "from tests.support.ports import free_port; print(*(free_port() for _ in range(60)))"
    theirs = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1]).split()
    assert len({*ours, *map(int, theirs)}) == 120
