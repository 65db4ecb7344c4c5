"""Flavors, between protobuf messages and the engine's type."""

from __future__ import annotations

from collections.abc import Sequence

from quota.elastic import Flavor, InvalidError
from quota.elastic.engine import MOST_FLAVORS
from server.rpc.convert import read_resources, read_text
from server.rpc.generated import spec_pb2
from server.rpc.selectors import read_labels


def read_flavors(messages: Sequence[spec_pb2.Flavor]) -> list[Flavor]:
    if len(messages) > MOST_FLAVORS:
        raise InvalidError(f"flavors: at most {MOST_FLAVORS} entries")
    return [
        Flavor(
            read_text(f"flavors[{at}].name", each.name),
            node_labels=read_labels(f"flavors[{at}].node_labels", each.node_labels),
            order=each.order,
            capacity=read_resources(f"flavors[{at}].capacity", each.capacity),
        )
        for at, each in enumerate(messages)
    ]


def write_flavor(flavor: Flavor) -> spec_pb2.Flavor:
    return spec_pb2.Flavor(
        name=flavor.name,
        node_labels=flavor.node_labels,
        order=flavor.order,
        capacity=flavor.capacity.to_strings(),
    )
