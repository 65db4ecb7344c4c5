"""The event loop: uvloop, which is the faster, on the platforms that have it."""

try:
    from uvloop import run
except ImportError:
    from asyncio import run  # type: ignore[assignment]

__all__ = ["run"]
