"""Kubernetes manifests from files, folders and standard input: which files, and which objects in them."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from server.files.api_rules import rejections
from server.files.audit import Audit, FileAudit, Remark
from server.files.documents import Document, make_document
from server.files.errors import InputError
from server.files.json_syntax import is_json, parse_json
from server.files.lists import objects_in
from server.files.spelling import QUOTAS
from server.files.syntax import Parsed
from server.files.text import MIB, open_source, read_text, source_name, unreadable
from server.files.yaml_syntax import parse_yaml

MAX_FILE_SIZE = 4096 * MIB
"""`kubectl get pods -A -o json` prints about half of this for 150,000 pods."""

_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(
    sources: Sequence[str], namespace: str = "default", audit: Audit | None = None
) -> list[Document]:
    """The objects in files, folders, pipes and `-`, in order. Raises `InputError` at the first mistake.

    `namespace` is for the objects of a known, namespaced kind that name none. An `audit` is told what kubectl
    would not apply, and which files gave no object.
    """
    documents: list[Document] = []
    for source in sources:
        if not source:
            raise InputError("a file name is empty")
        if source == "-" or not os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for some names
            documents += _read_file(source, namespace, Path(source).stem.lower() == "kustomization", audit)
            continue
        found: list[Document] = []
        for file in _files(Path(source), audit):
            found += (read := _read_file(file, namespace, True, audit))
            if audit and read and not file.endswith(_SUFFIXES):
                audit.reject(
                    file, "kubectl passes over this file in a folder; write its suffix in lower case"
                )
        if not found:
            raise InputError(f"{source}: no manifests in this folder's {', '.join(_SUFFIXES)} files")
        documents += found
    return documents


def parse_manifests(data: bytes, source: str) -> list[Document]:
    """The objects in one file's content. `source` is its name in messages."""
    text = read_text(io.BytesIO(data), source, MAX_FILE_SIZE)
    return [document for _, document in _parse(text, source, "default", may_be_foreign=False)]


def _files(folder: Path, audit: Audit | None) -> Iterator[str]:
    """Links are followed, as a mounted ConfigMap is made of them, but nothing is visited twice."""
    pending, seen = [folder], set[Path]()
    while pending:
        path = pending.pop()
        if (real := Path(os.path.realpath(path))) in seen:
            continue
        try:
            if path.is_dir():
                seen.add(real)
                entries = sorted(path.iterdir())
                pending += [each for each in reversed(entries) if not each.name.startswith(".")]
                if audit:
                    hidden = [each for each in entries if each.name.startswith(".")]
                    audit.passed_over += [str(each) for each in hidden if each.suffix in _SUFFIXES]
            elif path.suffix.lower() in _SUFFIXES and (path.is_file() or not path.exists()):
                seen.add(real)
                yield str(path)
        except OSError as error:
            raise unreadable(str(path), error) from None


def _read_file(source: str, namespace: str, may_be_foreign: bool, audit: Audit | None) -> list[Document]:
    name, file = source_name(source), FileAudit() if audit else None
    documents = []
    with open_source(source, MAX_FILE_SIZE, file.watch if file else None) as text:
        for written, document in _parse(text, name, namespace, may_be_foreign, file.remark if file else None):
            documents.append(document)
            if audit and isinstance(document.object, QUOTAS):
                for problem in rejections(written, document):
                    audit.reject(document.where, f"the API server would reject {problem}")
    if audit and not documents:
        audit.passed_over.append(name)
    elif audit and file:
        for what, line in file.lines.items():
            audit.reject(f"{name}:{line}", f"kubectl does not read {what}")
    return documents


def _parse(
    text: Iterator[str], source: str, namespace: str, may_be_foreign: bool, remark: Remark | None = None
) -> Iterator[tuple[Any, Document]]:
    """Each object as it was written, and its document.

    With `may_be_foreign`, a file in which nothing resembles an object is some other tool's, and empty.
    """
    start = next(text, "")
    text = itertools.chain([start] if start else [], text)
    if is_json(start):
        stream = parse_json(text, source)
    else:
        stream = parse_yaml(text, source, remark)
        if remark and start.lstrip().startswith("{"):
            remark(1, "YAML that starts with {, before version 1.33; start the file with a line of ---")
    count = 0
    foreign: Parsed | None = None
    for parsed in objects_in(stream, source, remark):
        if may_be_foreign and not count and not _resembles_object(parsed.value):
            foreign = foreign or parsed
            continue
        # Beside an object, what seemed foreign is a broken piece of one, and gets its error.
        line, value, _ = foreign or parsed
        yield value, make_document(value, source, line, count, namespace)
        count += 1


def _resembles_object(value: Any) -> bool:
    if type(value) is not dict:
        return False
    keys = {key.lower() for key in value}
    return len(keys & {"apiversion", "kind", "metadata", "spec"}) >= 2
