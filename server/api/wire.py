"""Kubernetes' forms for discovery, an object, a list and a table."""

from __future__ import annotations

from typing import Any

from server.api.names import API_VERSION, GROUP, PATH, VERSION
from server.api.resources import RESOURCES, Item, Resource
from server.files.errors import one_line

_META = "meta.k8s.io/v1"
_VERSION = {"groupVersion": API_VERSION, "version": VERSION}
_GROUP = {"name": GROUP, "versions": [_VERSION], "preferredVersion": _VERSION}

# With no `watch` or `delete`, the garbage collector and the namespace controller never call these resources.
DISCOVERY: dict[str, dict[str, Any]] = {
    f"/apis/{GROUP}": {"kind": "APIGroup", "apiVersion": "v1", **_GROUP},
    PATH: {
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": API_VERSION,
        "resources": [
            {
                "name": name,
                "singularName": it.kind.lower(),
                "kind": it.kind,
                "namespaced": True,
                "verbs": it.verbs,
            }
            for name, it in RESOURCES.items()
        ],
    },
    # The API server would log an error for each of these every minute.
    "/openapi/v2": {"swagger": "2.0", "info": {"title": GROUP, "version": VERSION}, "paths": {}},
    "/openapi/v3": {"paths": {}},
}


def as_object(resource: Resource, item: Item) -> dict[str, Any]:
    return {
        "apiVersion": API_VERSION,
        "kind": resource.kind,
        "metadata": _metadata(item),
        "status": item.status,
    }


def as_list(resource: Resource, items: list[Item]) -> dict[str, Any]:
    objects = [as_object(resource, each) for each in items]
    return {"apiVersion": API_VERSION, "kind": f"{resource.kind}List", "metadata": {}, "items": objects}


def as_table(resource: Resource, items: list[Item], with_objects: bool) -> dict[str, Any]:
    """kubectl asks for whole objects where it is to sort by a field."""
    columns = [{"name": each, "type": "string"} for each in resource.columns]
    rows = [
        {
            "cells": [one_line(cell) for cell in ("" if number else item.name, *cells)],
            "object": as_object(resource, item)
            if with_objects
            else {"apiVersion": _META, "kind": "PartialObjectMetadata", "metadata": _metadata(item)},
        }
        for item in items
        for number, cells in enumerate(item.rows)
    ]
    return {
        "apiVersion": _META,
        "kind": "Table",
        "metadata": {},
        "columnDefinitions": [{"name": "Name", "type": "string", "format": "name"}, *columns],
        "rows": rows,
    }


def _metadata(item: Item) -> dict[str, str]:
    return {"name": item.name, "namespace": item.namespace}
