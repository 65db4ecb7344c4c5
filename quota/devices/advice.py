"""Why a quota on devices may not do what its author meant."""

from __future__ import annotations

from collections.abc import Container, Iterator
from difflib import get_close_matches

from quota.devices.classes import resource_for
from quota.devices.inventory import Inventory
from quota.objects.devices import PER_CLASS

_MISSPELT = ("deviceclass.resource.", ".deviceclass")


def about_resource(inventory: Inventory, resource: str, stated: Container[str]) -> Iterator[str]:
    """Of a resource that a max names. `stated` are those with a stated capacity."""
    classes, totals, name = inventory.classes, inventory.supply.totals, resource.removesuffix(PER_CLASS)
    if name == resource and any(part in resource for part in _MISSPELT):
        yield f"no pod is charged this; a class's devices are named CLASS{PER_CLASS}"
    elif name in classes and name != resource and (proper := resource_for(classes, name)) != resource:
        yield f"no pod is charged this, since DeviceClass {name} has an extendedResourceName; write {proper}"
    elif inventory.obstacle and resource in inventory.named.resources():
        yield f"pods that claim devices wait, because {inventory.obstacle}"
    elif name != resource and name not in classes and (classes or inventory.is_live):
        near = get_close_matches(name, classes, 1)
        yield f"there is no DeviceClass {name}" + "".join(f"; did you mean {each}?" for each in near)
    elif inventory.supply.pools or inventory.is_live:
        if resource in totals.uncounted and resource not in stated:
            yield f"its devices cannot be counted, so state them with --capacity: {totals.uncounted[resource]}"
        for pair in sorted(pair for pair in totals.overlaps if resource in pair):
            other = pair[pair[0] == resource]
            yield f"some of its devices are also {other}, and a claim for that is not charged here"
