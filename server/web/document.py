"""The page as one document, so that it loads under any path, and the policy that lets nothing else run."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

_SCRIPTS = ("dom.js", "tree.js", "group.js", "usage.js", "activity.js", "address.js", "focus.js", "main.js")
"""Joined into one module, in this order."""


class Document(NamedTuple):
    html: str
    policy: str


def document() -> Document:
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    html = _read("index.html").replace("/* style */", style).replace("/* script */", script)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    )
    return Document(html, policy)


def _read(name: str) -> str:
    return (files("server.web") / "page" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
