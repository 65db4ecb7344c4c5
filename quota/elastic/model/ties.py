"""Host ports and required pod affinity and anti-affinity, all in one form: marks that pods leave where they run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from quota.caches import cached
from quota.elastic.model.placement import HostPort, Placement, PodTerm

ONE_NODE = ""
"""The topology key of a mark that reaches no further than its node."""
_PLACE = "a place that pod anti-affinity allows"


class Mark(str):
    """It reaches every node that has the same value of its topology key.

    It is text, so that it can stand beside resource names in what a node lacks.
    """

    topology_key: str
    label: str
    """For people: what a pod that shuns it lacks."""
    as_held: str
    """For people: what a pod that gives it has, told to one that shuns it."""

    @classmethod
    def make(cls, name: str, topology_key: str, label: str, as_held: str = "") -> Mark:
        mark = cls(name)
        mark.topology_key, mark.label, mark.as_held = topology_key, label, as_held or label
        return mark


UNMET_AFFINITY = Mark.make("unmet pod affinity", ONE_NODE, "a pod that the pod affinity selects")
"""What a node lacks where a mark that is needed does not reach. No eviction makes up for it."""


class Ties(NamedTuple):
    """A pod may run where none of the marks that it shuns reaches, and all that it needs do.

    Say web's pods have anti-affinity to `app=db` by zone. A db pod gives the mark "matches that term", which web's
    pods shun. A web pod gives "has that term", which db's pods shun. So neither goes where the other is.
    """

    gives: frozenset[Mark] = frozenset()
    shuns: frozenset[Mark] = frozenset()
    needs: frozenset[Mark] = frozenset()


NO_TIES = Ties()
"""The only `Ties` with no marks, so that `is` tells."""


@cached(4096)
def ties_of(placement: Placement | None, matched: tuple[PodTerm, ...]) -> Ties:
    """`matched` are the terms, of any pod, that select this one."""
    own = placement or Placement()
    gives = [*map(_matches, matched), *map(_has, own.anti_affinity)]
    shuns = [*map(_has, matched), *map(_matches, own.anti_affinity)]
    for port in own.host_ports:
        # A port on every address clashes with any use of it; one on a single address only with two kinds.
        gives += _port_marks(port, [port.ip, "some address"])
        shuns += _port_marks(port, [port.ip, ""] if port.ip else ["some address"])
    ties = Ties(frozenset(gives), frozenset(shuns), frozenset(map(_matches, own.affinity)))
    return ties if any(ties) else NO_TIES


def _matches(term: PodTerm) -> Mark:
    return Mark.make(
        f"matches {term!r}", term.topology_key, _PLACE, "labels that this pod's anti-affinity rules out"
    )


def _has(term: PodTerm) -> Mark:
    return Mark.make(f"has {term!r}", term.topology_key, _PLACE, "pod anti-affinity against this pod")


def _port_marks(port: HostPort, addresses: Iterable[str]) -> list[Mark]:
    label = f"host port {port.port}/{port.protocol}"
    return [Mark.make(f"{label} on {each}", ONE_NODE, label) for each in addresses]
