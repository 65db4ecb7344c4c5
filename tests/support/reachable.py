"""Everything that some objects keep alive, with the attributes by which they do."""

import asyncio
import gc
from collections import deque
from functools import partial
from types import FunctionType, MethodType

import msgspec

_CONTAINERS = (list, tuple, set, frozenset, deque)
_LOOKED_INTO = ("quota", "server", "bench")


def reachable(*roots):
    """Each object once, with its path. Other libraries' objects, classes and globals are not followed."""
    seen, pending = {}, deque((each, type(each).__name__) for each in roots)
    while pending:
        thing, path = pending.popleft()
        if id(thing) not in seen and not isinstance(thing, int | float | type | None):
            seen[id(thing)] = thing
            yield thing, path
            pending.extend((part, f"{path}.{name}" if name else path) for name, part in _parts(thing))


def _parts(thing):
    if isinstance(thing, dict):
        yield from (("", part) for item in thing.items() for part in item)
    elif isinstance(thing, _CONTAINERS):
        yield from (("", part) for part in thing)
    elif isinstance(thing, msgspec.Struct):
        yield from ((name, getattr(thing, name)) for name in thing.__struct_fields__)
    elif isinstance(thing, MethodType):
        yield "", thing.__self__
    elif isinstance(thing, FunctionType):
        yield from (("", part) for cell in thing.__closure__ or () for part in gc.get_referents(cell))
    elif isinstance(thing, partial):
        yield from (("", part) for part in (thing.func, thing.args, thing.keywords))
    elif isinstance(thing, asyncio.Task):
        yield "", thing.get_coro()
    elif asyncio.iscoroutine(thing) and (frame := getattr(thing, "cr_frame", None)):
        yield from ((f"{thing.__name__}.{name}", part) for name, part in frame.f_locals.items())
        yield "", thing.cr_await
    elif isinstance(thing, asyncio.Queue) or type(thing).__module__.startswith(_LOOKED_INTO):
        slots = [name for base in type(thing).__mro__ for name in getattr(base, "__slots__", ())]
        yield from ((name, getattr(thing, name, None)) for name in slots)
        yield from getattr(thing, "__dict__", {}).items()
