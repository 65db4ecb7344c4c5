"""Waiting for a condition, with a failure that says what was last seen."""

import asyncio
import inspect
import time

import pytest

_TRUTHY = object()


def wait_until(condition, what=None, *, equals=_TRUTHY, timeout=60.0):
    """Poll until `condition()` is true, or is equal to `equals`, and return its value."""
    __tracebackhide__ = True
    for pause, value in _attempts(condition, what, equals, timeout):
        if pause is None:
            return value
        time.sleep(pause)
    return None


async def eventually(condition, what=None, *, equals=_TRUTHY, timeout=60.0):
    """`wait_until` for a test whose event loop must keep running."""
    __tracebackhide__ = True
    for pause, value in _attempts(condition, what, equals, timeout):
        if pause is None:
            return value
        await asyncio.sleep(pause)
    return None


def _attempts(condition, what, equals, timeout):
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        value = condition()
        if value if equals is _TRUTHY else value == equals:
            yield None, value
        if time.monotonic() > deadline:
            wanted = "" if equals is _TRUTHY else f"\nwanted:   {equals!r}"
            pytest.fail(f"waited {timeout:g} s for {what or _source(condition)}{wanted}\nlast saw: {value!r}")
        yield pause, value
        pause = min(pause * 1.5, 0.1)


def _source(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
