"""The Flavors among some documents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from quota.elastic import Flavor
from quota.elastic.engine import MOST_FLAVORS, Flavors, problems_of, readers
from quota.objects import Node
from quota.objects.flavor import FlavorObject
from server.files.documents import Document
from server.files.errors import InputError


@dataclass(frozen=True)
class FileFlavors:
    by_name: dict[str, Flavor]
    documents: dict[str, Document]
    errors: list[InputError]

    @property
    def all(self) -> tuple[Flavor, ...]:
        return tuple(self.by_name.values())


def read_flavors(documents: Sequence[Document]) -> FileFlavors:
    found = FileFlavors({}, {}, [])
    for document in documents:
        if not isinstance(document.object, FlavorObject):
            continue
        flavor = readers.flavor_from_object(document.object)
        problems = [
            f"spec.{each}" if each.startswith(("capacity", "order")) else f"metadata.name: {each}"
            for each in problems_of(flavor)
        ]
        if first := found.documents.get(flavor.name):
            problems.append(
                f"metadata.name: flavor {flavor.name} is already defined at {first.source}:{first.line}"
            )
        else:
            found.by_name[flavor.name], found.documents[flavor.name] = flavor, document
            problems += [f"there can be at most {MOST_FLAVORS} flavors"] * (
                len(found.by_name) == MOST_FLAVORS + 1
            )
        found.errors.extend(InputError(f"{document.where}: {each}") for each in problems)
    return found


def overlaps(found: FileFlavors, documents: Sequence[Document]) -> Iterator[str]:
    has_nodes = any(isinstance(each.object, Node) for each in documents)
    for loser, _, text in overlapping(found.all, has_nodes):
        yield f"{found.documents[loser].where}: {text}"


def overlapping(flavors: Sequence[Flavor], has_nodes: bool) -> Iterator[tuple[str, str, str]]:
    """The loser, the winner and the warning. Two flavors overlap unless they want different values of some label.

    Without nodes, a flavor that has a capacity and no labels is just a pool.
    """
    of_nodes = [it for it in flavors if it.node_labels or has_nodes or not it.capacity]
    for pair in combinations(of_nodes, 2):
        labels = {**pair[0].node_labels, **pair[1].node_labels}
        if pair[0].node_labels.items() <= labels.items():
            winner = Flavors(pair).of_node(labels)
            loser = next(each.name for each in pair if each.name != winner)
            outcome = f"a node that matches both counts only as {winner}"
            yield loser, winner, f"spec.nodeLabels: it overlaps flavor {winner}, and {outcome}"
