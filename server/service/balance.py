"""The words that the terminal and the page share: amounts, built-in names, and who lends or borrows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from quota.elastic import DEFAULT, ROOT, SYSTEM
from quota.objects.meta import LabelSelector
from quota.resources import counts_bytes, counts_millis, hours_text

SHOWN_AS = {ROOT: "(cluster)", DEFAULT: "(default)", SYSTEM: "(system)"}
NO_LIMIT = "no limit"
_BINARY_UNITS = (("Ei", 60), ("Pi", 50), ("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10))


def readable(resource: str, amount: int) -> str:
    """An entry of `ResourceList.amounts` for people, rounded where it is long."""
    if counts_millis(resource):
        whole, millis = divmod(amount, 1000)
        return f"{whole}.{millis:03}".rstrip("0").rstrip(".") if millis else str(whole)
    for suffix, bits in _BINARY_UNITS if counts_bytes(resource) else ():
        if amount >> bits:
            return f"{amount / 2**bits:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def readable_min(resource: str, stated: int, effective: int | None) -> str:
    """A min, and the effective min only where that is lower."""
    text = readable(resource, stated)
    if effective is None or effective == stated:
        return text
    return f"{text} (effective {readable(resource, effective)})"


def group_settings(reserve_after: str, selector: LabelSelector | None, min_runtime: str) -> list[str]:
    """Those of a group's settings that are about no one resource, and that it has set."""
    said = [f"reserveAfter {reserve_after}"] if reserve_after else []
    said += [f"minRuntime {min_runtime}"] if min_runtime else []
    if selector is not None:
        said.append(
            f"selects namespaces with {selector.text}" if selector.text else "selects every namespace"
        )
    return said


class Balance(NamedTuple):
    kind: Literal["over", "borrows", "lends"]
    amount: int
    limit: str = ""
    """The name of the limit that the use is over."""

    def words(self, resource: str) -> str:
        amount = readable(resource, self.amount)
        if self.kind == "over":
            return f"{amount} over {self.limit}"
        return f"borrows {amount}" if self.kind == "borrows" else f"can lend {amount}"


def flavor_balances(notes: list[Balance], plain: list[Balance], guarantee: int | None) -> list[Balance]:
    """Of one flavor, given what `balances` says of it and of the plain resource.

    Use within the plain min is neither borrowed nor over a runtime. Where the flavor has no min, it is the plain
    resource that says what is borrowed.
    """
    is_borrowing = any(each.kind != "lends" for each in plain)
    return [
        note
        for note in notes
        if note.kind == "lends"
        or note.limit in ("max", "capacity")
        or guarantee is None
        or (is_borrowing and (guarantee or note.kind == "over"))
    ]


def balances(
    used: int,
    request: int,
    guarantee: int | None,
    limits: Iterable[tuple[str, int | None]],
    capacity: int | None,
) -> list[Balance]:
    """All that is true of one resource, and first what is most worth saying.

    `guarantee` is the effective min; None outside the sharing. It can exceed the `capacity` if mins are not scaled.
    """
    notes = [
        Balance("over", used - limit, name) for name, limit in limits if limit is not None and used > limit
    ]
    if guarantee is None:
        return notes
    if used > guarantee:
        return [*notes, Balance("borrows", used - guarantee)]
    idle = (guarantee if capacity is None else min(guarantee, capacity)) - request
    return [*notes, Balance("lends", idle)] if idle > 0 else notes


def budget_words(resource: str, period: str, hours: float, used: float) -> str:
    left = hours_text(resource, hours - used) if used < hours else "none"
    return (
        f"budget {hours_text(resource, hours)} {'GiB-' * counts_bytes(resource)}hours a {period.lower()}: "
        f"{hours_text(resource, used)} used, {left} left"
    )
