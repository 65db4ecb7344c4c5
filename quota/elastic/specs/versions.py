"""One version of a group's object, and the note by which a later process finds the version that is in force."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from quota.elastic.specs.readers import PREFIX, SPEC_ANNOTATIONS, Reading, read_spec
from quota.objects import ElasticQuota, ObjectError, QuotaGroup
from quota.objects.decode import decode
from quota.objects.meta import Annotations, Labels, Record
from quota.objects.quota_group import QuotaGroupSpec
from quota.objects.quotas import ElasticQuotaSpec, GroupObject
from quota.resources import ResourceList

INVALID_ANNOTATION = "fairweir.io/invalid"
_FORMAT = 1
"""A note of another version is a later release's, and is not used."""
_MOST_PROBLEMS = 5


@dataclass(frozen=True, slots=True)
class Version:
    object: GroupObject
    reading: Reading
    unreadable: str = ""
    """Why the object could not be decoded. Only its metadata is known then."""

    @classmethod
    def of(cls, quota: GroupObject, unreadable: str = "") -> Version:
        return cls(quota, read_spec(quota), unreadable)

    @property
    def misreadings(self) -> list[str]:
        """What the object says that the spec lacks."""
        if self.unreadable:
            return [f"its object cannot be read: {self.unreadable}"]
        return [*(f"{each.field}: {each.problem}" for each in self.reading.errors), *self.reading.warnings]

    def says_the_same(self, other: Version) -> bool:
        return (self.reading.spec, self.misreadings) == (other.reading.spec, other.misreadings)


class _InForce(Record):
    labels: Labels = Labels()
    annotations: Annotations = Annotations()
    spec: ElasticQuotaSpec = ElasticQuotaSpec()
    api_version: str = ""
    namespace: str = ""
    """These two tell which ElasticQuota a QuotaGroup has yet to take over from."""
    quota_group: QuotaGroupSpec | None = None


class _Note(Record):
    version: int
    in_force: _InForce | None = None


def note(problems: Sequence[str], quota: GroupObject, in_force: GroupObject | None) -> str:
    """For an ElasticQuota's annotation, or a QuotaGroup's status. `in_force` is given while an edit is held."""
    content: dict[str, object] = {"version": _FORMAT, "problems": problems[:_MOST_PROBLEMS]}
    if isinstance(in_force, QuotaGroup):
        content["inForce"] = {
            "quotaGroup": msgspec.to_builtins(in_force.spec, enc_hook=_plain, order="deterministic")
        }
    elif in_force:
        meta, spec = in_force.metadata, in_force.spec
        content["inForce"] = {
            "labels": {key: text for key, text in sorted(meta.labels.items()) if key.startswith(PREFIX)},
            "annotations": _only(meta.annotations, [PREFIX + key for key in SPEC_ANNOTATIONS]),
            "spec": {"min": spec.min.to_strings(), "max": spec.max.to_strings()},
            **(
                {"apiVersion": in_force.api_version, "namespace": meta.namespace}
                if isinstance(quota, QuotaGroup)
                else {}
            ),
        }
    # In ASCII, so that no text of the object's can be a terminal's control sequence.
    return json.dumps(content, separators=(",", ":"))


def noted_version(quota: GroupObject) -> Version | None:
    """The earlier version that the object's note says is in force."""
    try:
        text = (
            quota.status.invalid
            if isinstance(quota, QuotaGroup)
            else quota.metadata.annotations[INVALID_ANNOTATION]
        )
        found = decode(text, _Note)
    except (KeyError, ObjectError):
        return None
    if found.version != _FORMAT or (earlier := found.in_force) is None:
        return None
    metadata = replace(quota.metadata, labels=earlier.labels, annotations=earlier.annotations)
    if isinstance(quota, ElasticQuota):
        return Version.of(replace(quota, metadata=metadata, spec=earlier.spec))
    if earlier.quota_group is not None:
        return Version.of(replace(quota, spec=earlier.quota_group))
    metadata = replace(metadata, namespace=earlier.namespace)
    version = Version.of(ElasticQuota(api_version=earlier.api_version, metadata=metadata, spec=earlier.spec))
    return version if version.reading.spec.name == metadata.name else None


def _plain(entries: ResourceList | Labels) -> dict[str, str]:
    return entries.to_strings() if isinstance(entries, ResourceList) else dict(entries)


def _only(entries: Mapping[str, str], keys: Sequence[str]) -> dict[str, str]:
    return {key: entries[key] for key in keys if key in entries}
