"""Where to listen or connect."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Address:
    """A host and port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> Address:
        """`HOST:PORT`, `[V6]:PORT`, `:PORT` for every interface, a bare port for loopback, or `unix:PATH`."""
        if text.startswith("unix:"):
            if path := text.removeprefix("unix://" if text.startswith("unix:///") else "unix:"):
                return cls(path=path)
        else:
            host, colon, port = text.rpartition(":")
            if re.fullmatch("[0-9]{1,5}", port) and int(port) < 65536 and "/" not in host:
                return cls(host.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"), int(port))
        raise ValueError(f"{text!r} is not an address: write HOST:PORT or unix:PATH")

    @property
    def is_local(self) -> bool:
        """Whether only this machine, or this pod, can reach it."""
        try:
            return bool(self.path) or self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
