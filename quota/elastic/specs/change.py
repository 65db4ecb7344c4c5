"""A change to the groups and the capacity: whether it is valid, and the truth once it is made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from quota.elastic.model.errors import SpecError
from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.predict.snapshot import Snapshot
from quota.elastic.specs.review import Validator
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps


@dataclass(frozen=True, slots=True)
class Change:
    """The deletions come first."""

    specs: tuple[QuotaSpec, ...] = ()
    deleted: frozenset[str] = frozenset()
    capacity: ResourceList | None = None

    def relative_to(self, snapshot: Snapshot, now: float) -> Steps[Change]:
        """With the ages that the objects would have, and without the specs that are in force already."""
        specs = []
        for spec in self.specs:
            old = None if spec.name in self.deleted else snapshot.specs.get(spec.name)
            spec = replace(spec, created=old.created if old else now)
            if spec != old or spec.name in snapshot.spec_errors:
                specs.append(spec)
            yield
        return replace(self, specs=tuple(specs))

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        changed = {spec.name: spec for spec in self.specs}
        replaced = self.deleted | changed.keys()
        return replace(
            snapshot,
            specs={name: spec for name, spec in snapshot.specs.items() if name not in replaced} | changed,
            spec_errors={name: fault for name, fault in snapshot.spec_errors.items() if name not in replaced},
            capacity=snapshot.capacity if self.capacity is None else self.capacity,
        )

    def violations(self, scratch: QuotaState) -> Iterator[SpecError | None]:
        """Causes first, with None wherever the caller may pause.

        It makes the deletions in `scratch`, which holds the groups as they are.
        """
        changed = {spec.name for spec in self.specs}
        for name in sorted(self.deleted):
            children = {child.name for child in scratch.tree.children(name)} - self.deleted - changed
            if name in (*BUILT_IN, "root"):
                yield SpecError(name, "delete", "it is built in")
            elif name not in scratch.groups:
                yield SpecError(name, "delete", "there is no such group")
            elif children and name not in changed:
                yield SpecError(name, "delete", f"it has children: {', '.join(sorted(children)[:10])}")
            else:
                scratch.remove_quota(name)
        for spec in self.specs if scratch.options.in_cluster else ():
            # kubectl would make a second object, which would be the invalid one.
            if (old := scratch.tree.spec(spec.name)) and old.namespace != spec.namespace:
                yield SpecError(
                    spec.name, "name", f"an ElasticQuota in namespace {old.namespace} has this name"
                )
        yield from Validator(scratch.tree, scratch.membership, self.specs).errors_in_steps()
