"""Kubernetes manifests from files, folders and standard input: which files, and which objects in them."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from server.files.documents import Document, make_document
from server.files.errors import InputError
from server.files.json_syntax import is_json, parse_json
from server.files.syntax import Parsed
from server.files.text import MIB, open_source, read_text, source_name, unreadable
from server.files.yaml_syntax import parse_yaml

__all__ = ["Document", "parse_manifests", "read_manifests"]

MAX_FILE_SIZE = 4096 * MIB
"""`kubectl get pods -A -o json` prints about half of this for 150,000 pods."""
MAX_OBJECTS = 1_000_000

_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(sources: Sequence[str], namespace: str = "default") -> list[Document]:
    """The objects in files, folders, pipes and `-`, in order. Raises `InputError` at the first mistake.

    `namespace` is for the objects of a known, namespaced kind that name none.
    """
    documents: list[Document] = []
    for source in sources:
        if not source:
            raise InputError("a file name is empty")
        if source == "-" or not os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for some names
            documents += _read_file(
                source, namespace, may_be_foreign=Path(source).stem.lower() == "kustomization"
            )
            continue
        found = [document for file in _files(Path(source)) for document in _read_file(file, namespace, True)]
        if not found:
            raise InputError(f"{source}: no manifests in this folder's {', '.join(_SUFFIXES)} files")
        documents += found
    return documents


def parse_manifests(data: bytes, source: str) -> list[Document]:
    """The objects in one file's content. `source` is its name in messages."""
    return _parse(read_text(io.BytesIO(data), source, MAX_FILE_SIZE), source, "default", may_be_foreign=False)


def _files(folder: Path) -> Iterator[str]:
    """Links are followed, as a mounted ConfigMap is made of them, but nothing is visited twice."""
    pending, seen = [folder], set[Path]()
    while pending:
        path = pending.pop()
        if (real := Path(os.path.realpath(path))) in seen:
            continue
        try:
            if path.is_dir():
                seen.add(real)
                pending += sorted((p for p in path.iterdir() if not p.name.startswith(".")), reverse=True)
            elif path.suffix.lower() in _SUFFIXES and (path.is_file() or not path.exists()):
                seen.add(real)
                yield str(path)
        except OSError as error:
            raise unreadable(str(path), error) from None


def _read_file(source: str, namespace: str, may_be_foreign: bool) -> list[Document]:
    with open_source(source, MAX_FILE_SIZE) as text:
        return _parse(text, source_name(source), namespace, may_be_foreign)


def _parse(text: Iterator[str], source: str, namespace: str, may_be_foreign: bool) -> list[Document]:
    """With `may_be_foreign`, a file in which nothing resembles an object is some other tool's, and empty."""
    start = next(text, "")
    parse = parse_json if is_json(start) else parse_yaml
    objects = _objects(parse(itertools.chain([start] if start else [], text), source), source)
    documents: list[Document] = []
    foreign: Parsed | None = None
    for parsed in objects:
        if may_be_foreign and not documents and not _resembles_object(parsed.value):
            foreign = foreign or parsed
            continue
        # Beside an object, what seemed foreign is a broken piece of one, and gets its error.
        line, value, _ = foreign or parsed
        documents.append(make_document(value, source, line, len(documents), namespace))
    return documents


def _resembles_object(value: Any) -> bool:
    if type(value) is not dict:
        return False
    keys = {key.lower() for key in value}
    return len(keys & {"apiversion", "kind", "metadata", "spec"}) >= 2


def _objects(stream: Iterator[Parsed], source: str) -> Iterator[Parsed]:
    """Each object by itself, out of its lists."""
    # Items with no kind take their list's, which comes after them where keys are sorted.
    waiting: list[Parsed] = []
    for count, parsed in enumerate(stream):
        if count > MAX_OBJECTS:
            raise InputError(f"{source}: more than the limit of {MAX_OBJECTS:,} objects")
        if parsed.within is None:
            for item in [*waiting, parsed]:
                yield from _unlist(item)
            waiting.clear()
        elif waiting or not (_has_kind(parsed.value) or _has_kind(parsed.within)):
            waiting.append(parsed)
        else:
            yield from _unlist(parsed)


def _has_kind(value: Any) -> bool:
    return type(value) is dict and "kind" in value and "apiVersion" in value


def _unlist(parsed: Parsed) -> Iterator[Parsed]:
    line, value, within = parsed
    if value in (None, [], {}):
        return
    if within and _has_kind(within) and not _has_kind(value):
        kind = _item_kind(within)
        if kind is None:
            # Some custom kind has a field of this name.
            return
        if kind and type(value) is dict:
            value = {"apiVersion": within["apiVersion"], "kind": kind} | value
    if type(value) is dict and _item_kind(value) is not None and "items" in value:
        items = value["items"] or []
        for item in items if type(items) is list else [items]:
            yield from _unlist(Parsed(line, item, value))
    else:
        yield Parsed(line, value)


def _item_kind(value: dict[str, Any]) -> str | None:
    """`Pod` for a PodList, empty for a List, and None for what is not a list."""
    kind = value.get("kind")
    return kind.removesuffix("List") if type(kind) is str and kind.endswith("List") else None
