"""Messages as JSON's types, for the commands' output and the aggregated API's objects."""

from __future__ import annotations

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message


def as_data(message: Message) -> dict[str, Any]:
    """A message under its proto field names, with defaults written out."""
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
