import json
from contextlib import ExitStack

import pytest

from tests.support.daemon import Daemon
from tests.support.sidecar import FAIRWEIR


class Process(Daemon):
    """A long-running command with just the listeners that the test names."""

    def logged(self, event) -> list[dict]:
        return [
            entry
            for line in self.log.read_text().split("\n")[:-1]
            if (entry := json.loads(line))["event"] == event
        ]

    def wait_logged(self, event, count=1) -> dict:
        return self.wait_until(lambda: self.logged(event)[count - 1 :], f"{event!r} in the log")[0]

    def port(self, listener) -> int:
        return int(self.wait_logged("listening")[listener].rpartition(":")[2])


@pytest.fixture
def start(tmp_path):
    with ExitStack() as started:

        def start(*arguments, env=None):
            log = tmp_path / f"process-{len(list(tmp_path.glob('process-*')))}.log"
            process = Process([*FAIRWEIR, *arguments], log, env=env)
            started.callback(process.kill)
            process.wait_logged("listening")
            return process

        yield start
