"""Background processes whose logs are shown when a test fails."""

import http.client
import ssl
import subprocess
from pathlib import Path
from typing import ClassVar

from tests.support.waiting import wait_until


class Daemon:
    """A process, started at once, that appends its output to `log`."""

    reported: ClassVar[list["Daemon"]] = []
    """Those that run, or ran during the current test."""

    def __init__(self, command, log: Path, *, env=None):
        self.command, self.log, self._env = [str(word) for word in command], log, env
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, env=self._env
            )
        if self not in self.reported:
            self.reported.append(self)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self) -> int:
        """Ask it to stop, and return its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def tail(self, lines=20) -> str:
        return "\n".join(line[:400] for line in self.log.read_text(errors="replace").splitlines()[-lines:])

    def wait_until(self, condition, what):
        """Wait as `wait_until` does, but give up at once if the process ends."""

        def check():
            if not self.running:
                raise RuntimeError(f"{self.log.stem} exited with {self.process.returncode}:\n{self.tail()}")
            return condition()

        return wait_until(check, what, timeout=120)

    def wait_healthy(self, port, path, *, tls: ssl.SSLContext | None = None):
        """Wait for a 200 from this loopback port."""

        def healthy():
            if tls:
                connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=tls)
            else:
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
            try:
                connection.request("GET", path)
                return connection.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False
            finally:
                connection.close()

        self.wait_until(healthy, f"{self.log.stem} to answer {path}")
