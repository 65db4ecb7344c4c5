"""Loopback ports for a process that will listen later, or again after a restart.

A port that the kernel chooses will not do. Once the probe is closed, the kernel may give it to any other listener or
outgoing connection. So these come from below the kernel's range, which starts at 32768 on Linux and higher elsewhere.
Each test process claims a block of them at a time, by listening on the block's first port until it exits.
"""

import socket
from contextlib import ExitStack, suppress

_FIRST, _END, _BLOCK = 12_000, 32_000, 50


def free_port() -> int:
    """No other call returns the same port, in this process or in another that runs meanwhile."""
    if (port := next(_PORTS, None)) is None:
        raise RuntimeError(f"the loopback ports from {_FIRST} to {_END} are used up")
    return port


def _ports():
    with ExitStack() as claims:
        for first in range(_FIRST, _END, _BLOCK):
            if claim := _listener(first):
                claims.enter_context(claim)
                for port in range(first + 1, first + _BLOCK):
                    if probe := _listener(port):
                        probe.close()
                        yield port


def _listener(port):
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))


_PORTS = _ports()
