"""Resource lists, and the integer units that elastic quota counts them in."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, Mapping
from functools import lru_cache

from quota.caches import shared_text
from quota.quantity import NANO, Notation, Quantity, QuantityError, from_nanos

MAX_RESOURCES = 1024
MAX_NAME_LENGTH = 512

_ZERO = Quantity()


class ResourceList(Mapping[str, Quantity]):
    """An immutable map from resource names to quantities. An entry of zero is not the same as none.

    `ResourceList({"nvidia.com/gpu": 2}, cpu="500m")` takes whatever `Quantity` takes. Lists compare by value,
    and `+`, `-` and `*` work entry by entry, reading a missing entry as zero.
    """

    __slots__ = ("_amounts", "_entries", "_hash")

    def __init__(
        self,
        entries: Mapping[str, str | int | float | Quantity] | None = None,
        /,
        **named: str | int | float | Quantity,
    ) -> None:
        given = {**(entries or {}), **named}
        if len(given) > MAX_RESOURCES:
            raise QuantityError(f"a list names at most {MAX_RESOURCES} resources, and this has {len(given)}")
        self._entries = {_checked(name): _quantity(name, value) for name, value in given.items()}
        self._amounts: dict[str, int] | None = None
        self._hash: int | None = None

    @classmethod
    def from_amounts(cls, amounts: Mapping[str, int]) -> ResourceList:
        """The inverse of `amounts`."""
        return _wrap({name: to_quantity(name, amount) for name, amount in amounts.items()})

    @property
    def amounts(self) -> Mapping[str, int]:
        """The list as a scheduler counts it: millicores for cpu, whole units, rounded up, for the rest."""
        if self._amounts is None:
            self._amounts = {
                name: quantity.milli_value if counts_millis(name) else quantity.value
                for name, quantity in sorted(self._entries.items())
            }
        return self._amounts

    def names(self) -> list[str]:
        """The resource names, sorted."""
        return sorted(self._entries)

    def exceeded(self, limits: ResourceList) -> list[str]:
        """The sorted names that are above their limit. Names missing on either side are ignored."""
        return sorted(name for name, mine in self.items() if name in limits and limits[name] < mine)

    def max(self, other: ResourceList) -> ResourceList:
        """The larger entry for each name of either list."""
        larger = {name: theirs for name, theirs in other.items() if name not in self or self[name] < theirs}
        return _wrap(self._entries | larger) if larger else self

    def mask(self, names: Iterable[str]) -> ResourceList:
        """Only the entries with these names."""
        return _wrap({name: self._entries[name] for name in names if name in self._entries})

    def intersection(self, names: Iterable[str]) -> list[str]:
        """The sorted names that are both in this list and in `names`."""
        return self.mask(names).names()

    def is_zero(self) -> bool:
        return not any(self._entries.values())

    def negative_names(self) -> list[str]:
        return sorted(name for name, quantity in self.items() if quantity < _ZERO)

    def without_zeros(self) -> ResourceList:
        return _wrap({name: quantity for name, quantity in self.items() if quantity})

    def to_strings(self) -> dict[str, str]:
        """The list as Kubernetes writes it."""
        return {name: str(quantity) for name, quantity in sorted(self._entries.items())}

    def __add__(self, other: ResourceList) -> ResourceList:
        if not self or not other:
            return self or other
        mine = self._entries
        return _wrap(mine | {name: mine.get(name, _ZERO) + theirs for name, theirs in other.items()})

    def __sub__(self, other: ResourceList) -> ResourceList:
        return self + other * -1

    def __mul__(self, times: int) -> ResourceList:
        return _wrap({name: quantity * times for name, quantity in self.items()})

    def __getitem__(self, name: str) -> Quantity:
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def items(self) -> ItemsView[str, Quantity]:
        return self._entries.items()

    def __eq__(self, other: object) -> bool:
        return self._entries == other._entries if isinstance(other, ResourceList) else NotImplemented

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self._entries.items()))
        return self._hash

    def __str__(self) -> str:
        return ",".join(f"{name}={text}" for name, text in self.to_strings().items())

    def __repr__(self) -> str:
        return f"ResourceList({self.to_strings()!r})"


NO_RESOURCES = ResourceList()


def counts_millis(name: str) -> bool:
    """Whether `amounts` has the resource in thousandths: cpu, of any flavor."""
    return name == "cpu" or name.startswith("cpu@")


def counts_bytes(name: str) -> bool:
    return name.partition("@")[0].endswith(("memory", "storage")) or name.startswith("hugepages-")


def to_quantity(name: str, amount: int) -> Quantity:
    """One entry of `ResourceList.amounts`, as a quantity that prints the way people write that resource."""
    if counts_millis(name):
        return from_nanos(amount * (NANO // 1000), Notation.DECIMAL)
    binary = counts_bytes(name) and (amount % 2**20 == 0 or amount % 1000 != 0)
    return from_nanos(amount * NANO, Notation.BINARY if binary else Notation.DECIMAL)


def hours_text(resource: str, hours: float) -> str:
    """For people, and without its unit. They are core-hours, byte-hours or unit-hours; bytes are shown as GiB."""
    shown = hours / 2**30 if counts_bytes(resource) else hours
    return f"{shown:,.{2 if shown >= 1 else 4}f}".rstrip("0").rstrip(".")


def amount_text(name: str, amount: int) -> str:
    """`str(to_quantity(name, amount))`, quickly: an amount either needs no suffix, or is likely to come again."""
    if amount % 1000:
        if counts_millis(name):
            return f"{amount}m"
        if amount % 1024:
            return str(amount)
    return _round_amount_text(name, amount)


@lru_cache(maxsize=16384)
def _round_amount_text(name: str, amount: int) -> str:
    return str(to_quantity(name, amount))


def _wrap(entries: dict[str, Quantity]) -> ResourceList:
    wrapped = object.__new__(ResourceList)
    wrapped._entries, wrapped._amounts, wrapped._hash = entries, None, None
    return wrapped


def _checked(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise QuantityError(f"{name!r} is not a resource name")
    if len(name) > MAX_NAME_LENGTH:
        raise QuantityError(f"a resource name has at most {MAX_NAME_LENGTH} characters: {name[:40]!r}...")
    if " " in name or not name.isprintable():
        raise QuantityError(f"{name!r} is not a resource name: it has a space or a control character")
    return shared_text(name)


def _quantity(name: str, value: str | int | float | Quantity) -> Quantity:
    try:
        return value if isinstance(value, Quantity) else Quantity(value)
    except QuantityError as error:
        raise QuantityError(f"{name}: {error}") from None


def parse_pairs(text: str) -> ResourceList:
    """From text such as `cpu=100,memory=400Gi`. Raises `ValueError`."""
    entries: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, amount = map(str.strip, pair.partition("="))
        if not equals or name in entries:
            problem = "is named twice" if equals else "is not NAME=AMOUNT"
            raise ValueError(f"{name!r} {problem}: write such as cpu=100,memory=400Gi")
        entries[name] = amount
    resources = ResourceList(entries)
    if negative := resources.negative_names():
        raise ValueError(f"{negative[0]} is negative")
    return resources
