"""The rules of fairweir, as a library: no I/O, locks, threads or clock.

The public names are those in `__all__` here and in `quota.elastic`, `quota.objects` and
`quota.resourcequota`. The modules below those packages are private and may change.
"""

from quota.quantity import Quantity, QuantityError
from quota.resources import ResourceList

__all__ = ["Quantity", "QuantityError", "ResourceList"]
