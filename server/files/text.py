"""From a file, a pipe or standard input to text, whatever encoding and line ends it was saved with."""

from __future__ import annotations

import codecs
import io
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import CharsetMatch, from_bytes

from server.files.errors import InputError

MIB = 2**20

_ENCODINGS = ["ascii", "utf_8", "cp1252", "latin_1", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
"""Latin-1 stands for Windows-1252 with the five bytes that it leaves undefined, as in a browser."""
_MARK_IN_CP1252 = codecs.BOM_UTF8.decode("cp1252")
"""What UTF-8's byte order mark reads as, in a file that has Windows-1252 elsewhere."""
_PACKED = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "compressed with gzip",
}

Watcher = Callable[[str, str], None]
"""Is shown each piece's encoding and text, with the line ends and inner byte order marks that it was saved with."""


def source_name(source: str) -> str:
    """What messages call a source."""
    return "<stdin>" if source == "-" else source


@contextmanager
def open_source(source: str, limit: int, watcher: Watcher | None = None) -> Iterator[Iterator[str]]:
    """The text of a path, or of standard input for `-`, as `read_text` gives it."""
    name = source_name(source)
    try:
        if source == "-":
            if sys.stdin is None:
                raise InputError(f"{name}: standard input is closed")
            yield read_text(sys.stdin.buffer, name, limit, watcher)
            return
        with Path(source).open("rb") as stream:
            _check_size(os.fstat(stream.fileno()).st_size, name, limit)
            yield read_text(stream, name, limit, watcher)
    except OSError as error:
        raise unreadable(name, error) from None


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"{name}: cannot be read: {(error.strerror or str(error)).lower()}")


def read_text(stream: BinaryIO, name: str, limit: int, watcher: Watcher | None = None) -> Iterator[str]:
    """Pieces of about a MiB, none empty, with `\\n` for every line end and no byte order marks."""
    encoding, line_ends = "ascii", io.IncrementalNewlineDecoder(None, translate=True)
    for data in _pieces(stream, name, limit):
        # ASCII is a part of UTF-8 and of Windows-1252, so the question stays open until a piece has more.
        if encoding == "ascii":
            encoding = _encoding(data, name)
            letters = codecs.getincrementaldecoder(encoding)(
                "replace" if encoding in ("utf_8", "cp1252") else "strict"
            )
        try:
            saved = letters.decode(data, final=not data).replace(_MARK_IN_CP1252, "\ufeff")
        except UnicodeError:
            raise _not_text(name) from None
        if "\0" in saved:
            raise _not_text(name)
        if watcher:
            watcher(encoding, saved)
        # Files that were joined with `cat` have marks in the middle too.
        if text := line_ends.decode(saved, final=not data).replace("\ufeff", ""):
            yield text


def _encoding(data: bytes, name: str) -> str:
    """Of the encodings that the library finds possible, the one that gives the most ASCII.

    Its own `best()` is made for prose. It takes some tab-separated files in UTF-8 for UTF-16 or Windows-1252.
    """
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = max(
        (each for found in readings for each in (found, *found.submatch)), key=_ascii_share, default=None
    )
    if best is None:
        raise _not_text(name)
    return best.encoding.replace("latin_1", "cp1252")


def _ascii_share(reading: CharsetMatch) -> float:
    """Zeros count against a reading, as they are the other halves of UTF-16's characters."""
    text = str(reading)
    return (len(text.encode("ascii", "ignore")) - 2 * text.count("\0")) / len(text) if text else 1


def _pieces(stream: BinaryIO, name: str, limit: int) -> Iterator[bytes]:
    """Each is read on to the next ASCII, so that it does not end inside a character. The last is empty."""
    size = 0
    while data := stream.read(MIB):
        for magic, packing in _PACKED.items():
            if not size and data.startswith(magic):
                raise InputError(f"{name}: not a text file: it is {packing}; save or unpack it as plain text")
        piece = bytearray(data)
        while not piece[-2:].isascii() and len(piece) < 2 * MIB and (more := stream.read(4)):
            piece += more
        size += len(piece)
        _check_size(size, name, limit)
        yield bytes(piece)
    yield b""


def _not_text(name: str) -> InputError:
    return InputError(f"{name}: not a text file in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name}: larger than the limit of {limit // MIB:,} MiB")
