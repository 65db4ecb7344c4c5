"""What the YAML and JSON parsers hand over, and the limits that both keep to."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from server.files.text import MIB

MAX_DEPTH = 128
MAX_OBJECT_SIZE = 16 * MIB
"""In characters. The API server takes 3 MiB, and indentation can multiply that."""

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_LARGE = f"an object is larger than the limit of {MAX_OBJECT_SIZE // MIB} MiB"


class Bare:
    """An unquoted number or boolean. Only its field tells whether the text or the value is meant."""

    # Not a dataclass, which msgspec would encode as a map without asking its hook.
    __slots__ = ("text", "value")

    def __init__(self, text: str, value: bool | int | float) -> None:
        self.text, self.value = text, value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bare) and self.text == other.text

    def __repr__(self) -> str:
        return self.text

    def for_json(self) -> bool | int | float | str:
        """As kubectl sends it, where `3.0` and `1e3` are whole numbers and `1e999` is text."""
        if not isinstance(self.value, float):
            return self.value
        if math.isinf(self.value):
            return self.text
        return int(self.value) if self.value.is_integer() and abs(self.value) < 2**53 else self.value


class Parsed(NamedTuple):
    """A document, or an item of one that is a list.

    Items come one at a time, so that a cluster's worth is never in memory as mappings. Their document
    follows them, without them.
    """

    line: int
    value: Any
    within: dict[str, Any] | None = None
    """For an item, the fields of its list that have been read so far."""
