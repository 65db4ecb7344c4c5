"""What the YAML and JSON parsers hand over, and the limits that both keep to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from server.files.text import MIB

MAX_DEPTH = 128
MAX_OBJECT_SIZE = 16 * MIB
"""In characters. The API server takes 3 MiB, and indentation can multiply that."""

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_LARGE = f"an object is larger than the limit of {MAX_OBJECT_SIZE // MIB} MiB"


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted number or boolean. Only the field that it is in tells whether its text or value is meant."""

    text: str
    value: bool | int | float


class Parsed(NamedTuple):
    """A document, or an item of one that is a list.

    Items come one at a time, so that a cluster's worth is never in memory as mappings. Their document
    follows them, without them.
    """

    line: int
    value: Any
    within: dict[str, Any] | None = None
    """For an item, the fields of its list that have been read so far."""
