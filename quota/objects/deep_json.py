"""JSON that the API server stores and returns, but that is too deep for msgspec even to skip.

A tenant can put it in any object's `managedFields`. Left whole, it would spoil every list and watch of the kind.
"""

from __future__ import annotations

import re

_DEEPEST = 100
"""No record reads a tenth as deep. Go allows 10,000 levels."""
_TO_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}]|.*)', re.DOTALL)


def pruned(text: bytes) -> bytes:
    """What is nested too deeply becomes null. Text whose brackets do not pair up is left as it is."""
    kept, start, depth = [], 0, 0
    for match in _TO_NEXT_BRACKET.finditer(text):
        if match[1] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept += [text[start : match.start(1)], b"null"]
        elif match[1] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = match.end()
            depth -= 1
    return text if depth else b"".join([*kept, text[start:]])
