"""Finds the nodes that have at least some amounts, without visiting any node."""

from __future__ import annotations

from quota.elastic.model.charge import Amounts

NodeSet = int
"""Each node has a number, and is in the set if that bit is. `&` and `|` on 5,000 nodes take under a microsecond."""

_REMEMBERED = 256
"""Answers for each resource. Memory has some 40 planes, and most pods ask for one of a few amounts."""


def positive(free: Amounts) -> Amounts:
    """What a node has free, in the form that the index takes."""
    amounts = {resource: amount for resource, amount in free.items() if amount > 0}
    if "pods" in amounts:
        # A footprint never has more, and the exact count would add digits that change with every pod.
        amounts["pods"] = 1
    return amounts


class AmountIndex:
    """Stores the amounts by binary digit: plane d of a resource is the set of nodes whose amount has bit d.

    Say nodes A, B and C have 5, 2 and 6 GPUs: 101, 010 and 110. The planes are then {A}, {B, C} and {A, C}, from the
    lowest. To find who has at least 3, which is 011, start with all the nodes and go up the digits:

        digit 0 is 1, so a node must have it too:            {A, B, C} & {A}    = {A}
        digit 1 is 1, likewise:                              {A}       & {B, C} = {}
        digit 2 is 0, so a node that has it is above anyway: {}        | {A, C} = {A, C}
    """

    __slots__ = ("_amounts", "_answers", "_planes")

    def __init__(self) -> None:
        self._amounts: dict[int, Amounts] = {}
        self._planes: dict[str, list[NodeSet]] = {}
        self._answers: dict[str, dict[int, NodeSet]] = {}
        """For each resource that has planes, by amount: the nodes with at least so much, until the planes change."""

    def copy(self) -> AmountIndex:
        other = AmountIndex()
        other._amounts = dict(self._amounts)
        other._planes = {resource: list(planes) for resource, planes in self._planes.items()}
        other._answers = {resource: {} for resource in self._planes}
        return other

    def put(self, number: int, amounts: Amounts) -> None:
        """Replace a node's amounts, which must be positive and must not be changed afterwards."""
        old, node = self._amounts.get(number, {}), 1 << number
        self._amounts[number] = amounts
        for resource in old.keys() | amounts.keys():
            if flipped := old.get(resource, 0) ^ amounts.get(resource, 0):
                planes, self._answers[resource] = self._planes.setdefault(resource, []), {}
                planes += [0] * (flipped.bit_length() - len(planes))
                while flipped:
                    digit = flipped.bit_length() - 1
                    planes[digit] ^= node
                    flipped ^= 1 << digit
                if resource not in amounts and not any(planes):
                    del self._planes[resource], self._answers[resource]

    def at_least(self, needs: Amounts, among: NodeSet) -> NodeSet:
        for resource, amount in needs.items():
            if not (amount and among):
                continue
            if (answers := self._answers.get(resource)) is None:
                return 0
            if (enough := answers.get(amount)) is None:
                if len(answers) == _REMEMBERED:
                    answers.clear()
                enough = answers[amount] = _at_least(self._planes[resource], amount)
            among &= enough
        return among


def _at_least(planes: list[NodeSet], amount: int) -> NodeSet:
    if amount >> len(planes):
        return 0
    # Every node passes the digits below the lowest that is 1.
    lowest = (amount & -amount).bit_length() - 1
    enough, amount = planes[lowest], amount >> lowest
    for plane in planes[lowest + 1 :]:
        amount >>= 1
        enough = enough & plane if amount & 1 else enough | plane
    return enough
