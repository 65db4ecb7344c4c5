"""From a file, a pipe or standard input to text, whatever encoding and line ends it was saved with."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from server.files.errors import InputError

MIB = 2**20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_PACKED = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "compressed with gzip",
}
_OR_WINDOWS_1252 = "fairweir-windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_OR_WINDOWS_1252, _as_windows_1252)


def source_name(source: str) -> str:
    """What messages call a source."""
    return "<stdin>" if source == "-" else source


@contextmanager
def open_source(source: str, limit: int) -> Iterator[Iterator[str]]:
    """The text of a path, or of standard input for `-`, as `read_text` gives it."""
    name = source_name(source)
    try:
        if source == "-":
            if sys.stdin is None:
                raise InputError(f"{name}: standard input is closed")
            yield read_text(sys.stdin.buffer, name, limit)
            return
        with Path(source).open("rb") as stream:
            _check_size(os.fstat(stream.fileno()).st_size, name, limit)
            yield read_text(stream, name, limit)
    except OSError as error:
        raise unreadable(name, error) from None


def unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"{name}: cannot be read: {(error.strerror or str(error)).lower()}")


def read_text(stream: BinaryIO, name: str, limit: int) -> Iterator[str]:
    """Pieces of about a MiB, none empty, with `\\n` for every line end and no byte order marks."""
    data, size = stream.read(MIB), 0
    for magic, packing in _PACKED.items():
        if data.startswith(magic):
            raise InputError(f"{name}: not a text file: it is {packing}; save or unpack it as plain text")
    encoding = _encoding(data)
    letters = codecs.getincrementaldecoder(encoding)(_OR_WINDOWS_1252 if encoding == "utf-8" else "strict")
    decoder = io.IncrementalNewlineDecoder(letters, translate=True)
    while True:
        size += len(data)
        _check_size(size, name, limit)
        try:
            # Files that were joined with `cat` have marks in the middle too.
            text = decoder.decode(data, final=not data).replace("\ufeff", "")
        except UnicodeError:
            raise InputError(f"{name}: not a text file, or damaged {encoding}; save it as UTF-8") from None
        if "\0" in text:
            raise InputError(f"{name}: not a text file, or one in mixed encodings; save it as UTF-8")
        if text:
            yield text
        if not data:
            return
        data = stream.read(MIB)


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of each ASCII letter.
    even, odd = start[0:4096:2], start[1:4096:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else "utf-8"


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name}: larger than the limit of {limit // MIB:,} MiB")
