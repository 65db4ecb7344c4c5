"""From users' documents to the manifests that `fairweir import` prints, checked as `lint` would check them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec import inspect

from quota.elastic import Options
from quota.importing.convert import RECORDS, convert, limits_its_namespace
from quota.importing.draft import CannotImportError, Draft, Source
from quota.objects import Object, ObjectError, QuotaGroup
from quota.objects.decode import decode
from quota.objects.kinds import NAMESPACES, find_kind
from quota.objects.kueue import LocalQueue
from quota.objects.meta import Labels
from quota.quantity import QuantityError
from server.files.advice import advise
from server.files.api_rules import rejections
from server.files.documents import Document
from server.files.errors import InputError, nearest
from server.files.fields import clean
from server.files.manifests import parse_manifests
from server.files.other_quotas import unread_quotas
from server.files.specs import read_specs
from server.files.spelling import QUOTAS, field_problem, field_types
from server.files.state import load
from server.files.writing import manifests_of

_FRACTIONS_AS_TEXT = msgspec.json.Decoder(dict[str, Any], float_hook=str)
_API_GROUPS = {api_version.partition("/")[0] for api_version, _ in RECORDS}


@dataclass
class Imported:
    """With any error there is no text."""

    text: str = ""
    groups: int = 0
    flavors: int = 0
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    other_objects: list[Document] = field(default_factory=list)
    has_unread_quotas: bool = False


def import_documents(documents: Sequence[Document]) -> Imported:
    """Raises `InputError` at an object that cannot be read or imported."""
    sources, others = _sources(documents)
    specs = read_specs([each for each in sources.values() if isinstance(each.object, QUOTAS)])
    if errors := [str(each) for each in specs.violations()]:
        return Imported(errors=errors)
    try:
        draft = convert(list(sources))
    except CannotImportError as error:
        raise InputError(f"{sources[error.about].where}: {error}") from None
    except QuantityError as error:
        raise InputError(f"the result would be invalid: {error}") from None
    unread = unread_quotas(others)
    warnings = [*specs.warnings, *_notes(draft, sources), *unread]
    found = Imported("", len(draft.groups), len(draft.flavors), [], warnings, others, bool(unread))
    text = manifests_of(draft)
    written = list(_read_back(text, draft, sources))
    found.errors += _problems(written)
    if not found.errors:
        found.text = text
        found.warnings += advise(written, load(written, Options(), None))
    return found


def _read_back(text: str, draft: Draft, sources: dict[Source[Object], Document]) -> Iterator[Document]:
    """Each has the file and line of the object that it was made from, for the findings about it."""
    for each in parse_manifests(text.encode(), "the result"):
        made = draft.groups if isinstance(each.object, QuotaGroup) else draft.flavors
        origin = sources[made[each.object.metadata.name].origin]
        yield replace(each, source=origin.source, line=origin.line)


def _problems(written: list[Document]) -> Iterator[str]:
    specs = read_specs(written)
    yield from map(str, specs.violations())
    yield from (problem for _, problem in specs.without_any_flavor())
    for each in written:
        yield from (f"{each.where}: the API server would reject {it}" for it in rejections(each.body, each))


def _notes(draft: Draft, sources: dict[Source[Object], Document]) -> Iterator[str]:
    """In the order of the input, and then those about whole kinds."""
    position: dict[object, int] = {source: at for at, source in enumerate(sources)}
    for note in sorted(draft.notes, key=lambda each: position.get(each.about, len(position))):
        where = note.about if isinstance(note.about, str) else sources[note.about].where
        yield f"{where}: {note.field}: {note.text}"


def _sources(documents: Sequence[Document]) -> tuple[dict[Source[Object], Document], list[Document]]:
    """What can be imported, and the rest. An object that is given twice alike counts once."""
    sources, others = dict[Source[Object], Document](), list[Document]()
    seen: dict[tuple[str, str, str], Source[Object]] = {}
    for document in documents:
        if (source := _source(document)) is None:
            others.append(document)
            continue
        item = source.object
        if limits_its_namespace(item) and not item.metadata.namespace:
            raise InputError(
                f"{document.where}: metadata.namespace: it is missing, and decides whose pods are limited; "
                "add it, or export the object with kubectl"
            )
        first = seen.setdefault((item.api_version.rpartition("/")[0], item.kind, item.metadata.key), source)
        if first is source:
            sources[source] = document
        elif sources[first].body != document.body:
            place = f"{sources[first].source}:{sources[first].line}"
            raise InputError(f"{document.where}: metadata.name: it is also at {place}, and differs")
    return sources, others


def _source(document: Document) -> Source[Object] | None:
    item = document.object
    is_read = isinstance(item, QUOTAS) or find_kind(item.api_version, item.kind) is NAMESPACES
    if not (record := type(item) if is_read else _record(document)):
        return None
    body = _FRACTIONS_AS_TEXT.decode(document.json)
    annotations = body["metadata"].get("annotations") or {}
    if is_read:
        return Source(item, annotations)
    if record is not LocalQueue:  # The API server ignores a namespace on the others.
        body["metadata"].pop("namespace", None)
    try:
        if not item.metadata.name:
            raise ObjectError("metadata.name: missing")
        item = decode(clean(body, record), record)
        rest = {key: value for key, value in document.body.items() if key not in ("metadata", "status")}
        unread = list(_unread(rest, inspect.type_info(record), ""))
    except ObjectError as error:
        raise InputError(f"{document.where}: {error}") from None
    status = body.get("status")
    unread += ["status.effectiveQuotas"] * (type(status) is dict and "effectiveQuotas" in status)
    return Source(item, annotations, unread)


def _record(document: Document) -> type[Object] | None:
    """A slip in the version or kind would otherwise make a quota one of the other objects."""
    api_version, kind = document.object.api_version, document.object.kind
    group = nearest(api_version.partition("/")[0], _API_GROUPS)
    kinds = {name for version, name in RECORDS if version.startswith(f"{group}/")}
    if (api_version, kind) in RECORDS or not (near := nearest(kind, kinds)):
        return RECORDS.get((api_version, kind))
    versions = " or ".join(version for version, name in RECORDS if name == near)
    raise InputError(
        f"{document.where}: {kind} of {api_version} is unknown; import reads {near} of {versions}"
    )


def _unread(value: Any, shape: Any, path: str) -> Iterator[str]:
    """The fields that are set, and that a record of this shape does not keep. Raises `ObjectError` at a slip."""
    if isinstance(shape, inspect.UnionType):
        yield from _unread(value, shape.types[0], path)
    elif isinstance(shape, inspect.VarTupleType):
        for index, item in enumerate(value or ()):
            yield from _unread(item, shape.item_type, f"{path}[{index}]")
    elif isinstance(shape, inspect.StructType):
        types = field_types(shape.cls)
        for key, entry in (value or {}).items():
            where = f"{path}.{key}".removeprefix(".")
            if key in types:
                yield from _unread(entry, types[key], where)
            elif near := nearest(key, types):
                raise ObjectError(f"{where}: unknown field; did you mean {near}?")
            elif problem := field_problem(shape.cls, key, True):
                raise ObjectError(f"{where}: {problem}")
            elif entry not in (None, "", [], {}):
                yield where
    elif isinstance(shape, inspect.CustomType) and shape.cls is Labels:
        # Its text is lost by now: `11.10` has become 11.1, and `yes` true.
        for key in (key for key, text in (value or {}).items() if type(text) is not str):
            raise ObjectError(f"{path}.{key}: a label's value is text; write it in quotes")
