"""Imported groups and flavors as YAML for `kubectl apply`."""

from __future__ import annotations

import re
from typing import Any

import msgspec
import yaml

from quota import ResourceList
from quota.importing.draft import Draft, Made
from quota.importing.trees import parents_first
from quota.objects.kinds import FLAVORS, QUOTA_GROUPS, Kind

_PLAIN = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z][\w./@-]*|[\d.]+([KMGTPE]i|[mkMGTs])"
)
"""What is text to every YAML parser. PyYAML would leave `y` and `1e3` bare, which are not text to kubectl."""


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if _PLAIN.fullmatch(text) else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def manifests_of(draft: Draft) -> str:
    """Each object comes after those that it names, since kubectl applies them in order."""
    groups = dict(sorted(draft.groups.items()))
    parents = {
        name: each.spec.parent if each.spec.parent in groups else None for name, each in groups.items()
    }
    names = parents_first(parents, {name: each.origin for name, each in groups.items()})
    objects = [_manifest(FLAVORS, name, each) for name, each in sorted(draft.flavors.items())]
    objects += [_manifest(QUOTA_GROUPS, name, groups[name]) for name in names]
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True)


def _manifest(kind: Kind[Any], name: str, made: Made[Any]) -> dict[str, Any]:
    metadata = {"name": name, "labels": dict(made.labels), "annotations": dict(made.annotations)}
    spec = msgspec.to_builtins(made.spec, enc_hook=ResourceList.to_strings)
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {key: value for key, value in metadata.items() if value},
        # An empty selector, unlike an empty list of amounts, means something.
        "spec": {key: value for key, value in spec.items() if value or key == "namespaceSelector"},
    }
