"""The objects in a standalone server's files, for the gangs that rest on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from quota.elastic.engine import UnknownGangError
from quota.objects import Object, ObjectError
from quota.objects.kinds import Kind
from quota.resourcequota.dryrun.manifest import read_manifest
from server.files.documents import Document


class FileObjects:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._found: dict[tuple[str, str, str, str], Document | Object] = {}
        for each in documents:
            item, meta = each.object, each.object.metadata
            is_whole = type(item) is not Object
            self._found[item.api_version, item.kind, meta.namespace or "default", meta.name] = (
                item if is_whole else each
            )

    def find(self, kind: Kind[Any], namespace: str, name: str) -> Object | None:
        """A custom kind is read only once a pod refers to it."""
        key = kind.api_version, kind.name, namespace, name
        found = self._found.get(key)
        if isinstance(found, Document):
            try:
                found = self._found[key] = read_manifest(found.body).item
            except ObjectError as error:
                raise UnknownGangError(f"its {kind.name} {name} cannot be read: {error}") from None
        if found and not isinstance(found, kind.record):
            raise UnknownGangError(f"its {kind.name} {name} cannot be read")
        return found
