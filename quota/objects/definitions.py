"""CustomResourceDefinitions, which give a custom kind its plural."""

from __future__ import annotations

from quota.objects.meta import Object, Record


class DefinitionNames(Record):
    kind: str = ""
    plural: str = ""


class DefinitionSpec(Record):
    group: str = ""
    scope: str = "Namespaced"
    names: DefinitionNames = DefinitionNames()


class CustomResourceDefinition(Object):
    spec: DefinitionSpec = DefinitionSpec()
