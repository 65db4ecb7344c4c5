"""One version of an ElasticQuota, and the note by which a later process finds the version that is in force."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from quota.elastic.specs.readers import PREFIX, SPEC_ANNOTATIONS, Reading, read_spec
from quota.objects import ElasticQuota, ObjectError
from quota.objects.decode import decode
from quota.objects.meta import Annotations, Labels, Record
from quota.objects.quotas import ElasticQuotaSpec

INVALID_ANNOTATION = "fairweir.io/invalid"
_FORMAT = 1
"""A note of another version is a later release's, and is not used."""
_MOST_PROBLEMS = 5


@dataclass(frozen=True, slots=True)
class Version:
    object: ElasticQuota
    reading: Reading
    unreadable: str = ""
    """Why the object could not be decoded. Only its metadata is known then."""

    @classmethod
    def of(cls, quota: ElasticQuota, unreadable: str = "") -> Version:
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


class _Note(Record):
    version: int
    in_force: _InForce | None = None


def note(problems: Sequence[str], in_force: ElasticQuota | None) -> str:
    """The annotation's value. `in_force` is the earlier version, where the object's own is not applied."""
    content: dict[str, object] = {"version": _FORMAT, "problems": problems[:_MOST_PROBLEMS]}
    if in_force:
        meta, spec = in_force.metadata, in_force.spec
        content["inForce"] = {
            "labels": {key: text for key, text in sorted(meta.labels.items()) if key.startswith(PREFIX)},
            "annotations": _only(meta.annotations, [PREFIX + key for key in SPEC_ANNOTATIONS]),
            "spec": {"min": spec.min.to_strings(), "max": spec.max.to_strings()},
        }
    # In ASCII, so that no text of the object's can be a terminal's control sequence.
    return json.dumps(content, separators=(",", ":"))


def noted_version(quota: ElasticQuota) -> Version | None:
    """The earlier version that the object's note says is in force."""
    try:
        found = decode(quota.metadata.annotations[INVALID_ANNOTATION], _Note)
    except (KeyError, ObjectError):
        return None
    if found.version != _FORMAT or (earlier := found.in_force) is None:
        return None
    metadata = replace(quota.metadata, labels=earlier.labels, annotations=earlier.annotations)
    return Version.of(replace(quota, metadata=metadata, spec=earlier.spec))


def _only(entries: Mapping[str, str], keys: Sequence[str]) -> dict[str, str]:
    return {key: entries[key] for key in keys if key in entries}
