"""From the objects of one check to their plans: each is compared with what exists."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from quota.elastic import SpecError, spec_from_object
from quota.elastic.engine import StateView
from quota.objects import Node, Object, Pod
from quota.objects.devices import DeviceClass, ResourceSlice
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import NAMESPACES, PODS, find_kind
from quota.objects.quotas import GroupObject
from quota.resourcequota.dryrun.controllers import controllers_of
from quota.resourcequota.dryrun.forecast import served_as
from quota.resourcequota.dryrun.manifest import Manifest
from quota.resourcequota.dryrun.plan import Change, Plan, plan_creation
from quota.resourcequota.dryrun.updates import plan_update
from quota.resourcequota.lister import namespace_of, records
from quota.steps import Steps, in_slices
from server.service.checks.cache_lister import CacheLister
from server.service.checks.listers import FileLister
from server.service.checks.stored import Stored


def plural(kind: str) -> str:
    return f"{kind}es" if kind.endswith("s") else f"{kind}s"


class ObjectPlanner:
    def __init__(self, lister: CacheLister | FileLister, stored: Stored, view: StateView) -> None:
        self._lister, self._stored, self._view = lister, stored, view
        self._given: dict[tuple[str, str, str], Manifest] = {}
        self._listed: dict[tuple[str, str], dict[str, Object]] = {}
        """By resource and namespace, and then by name."""
        self._pods: dict[str, defaultdict[tuple[str, str], list[Pod]] | None] = {}
        """By namespace, and then by the kind and name of each controller."""

    def plan(self, position: int, manifest: Manifest) -> Steps[Plan]:
        item = manifest.item
        resource, namespace, name = served_as(item, self._lister), namespace_of(item), item.metadata.name
        first = self._given.setdefault((resource, namespace, name), manifest) if name else manifest
        if first == manifest and first is not manifest:
            return Plan(item, Change.NONE)
        if first is not manifest:
            return Plan(item, Change.UPDATE, unchecked=("it is given twice, and only the first was checked",))
        old = self._stored[position] if position in self._stored else (yield from self._find(resource, item))
        if isinstance(old, Manifest):
            pods = (yield from self._pods_of(item)) if position in self._stored else ()
            plan = plan_update(manifest, old, pods)
        else:
            plan = plan_creation(manifest)
        if isinstance(old, str):
            plan = replace(plan, unchecked=(*plan.unchecked, f"the {item.kind} is taken to be new: {old}"))
        if isinstance(item, GroupObject | FlavorObject | Node | DeviceClass | ResourceSlice) and not (
            isinstance(old, Manifest) and _same(item, old.item)
        ):
            why = f"the effect of {plural(item.kind)} is not predicted"
            why += ": see `fairweir what-if`" * (not isinstance(item, DeviceClass | ResourceSlice))
            change = Change.UPDATE if old else Change.CREATE
            return replace(plan, change=change, unchecked=(why,), changes_limits=True)
        meta = item.metadata
        if find_kind(item.api_version, item.kind) is NAMESPACES and self._view.would_move(
            meta.name, meta.labels
        ):
            why = "the effect of the Namespace's labels on its quota group is not predicted"
            return replace(plan, unchecked=(why,), changes_limits=True)
        return plan

    def _find(self, resource: str, item: Object) -> Steps[Manifest | str | None]:
        key = resource, namespace_of(item)
        # Any other kind that is unknown here is either not counted, or refused as unknown.
        if isinstance(item, Pod) and (reason := self._lister.why_unknown(*key)):
            return reason
        if key not in self._listed:
            named = self._listed[key] = {}
            for part in in_slices(self._lister.objects(*key) or ()):
                named.update((each.metadata.name, each) for each in part)
                yield
        found = self._listed[key].get(item.metadata.name)
        return Manifest(found) if found else None

    def _pods_of(self, item: Object) -> Steps[list[Pod] | None]:
        namespace = namespace_of(item)
        if namespace not in self._pods:
            pods, owned = (
                records(self._lister, PODS, namespace),
                defaultdict[tuple[str, str], list[Pod]](list),
            )
            for part in in_slices(pods or ()):
                for pod in part:
                    for owner in () if pod.finished else controllers_of(pod):
                        owned[owner].append(pod)
                yield
            self._pods[namespace] = None if pods is None else owned
        known = self._pods[namespace]
        return None if known is None else known[item.kind, item.metadata.name]


def _same(item: Object, old: Object) -> bool:
    if isinstance(item, GroupObject) and isinstance(old, GroupObject):
        with suppress(SpecError):
            return replace(spec_from_object(item), created=0) == replace(spec_from_object(old), created=0)
    if isinstance(item, FlavorObject | DeviceClass) and isinstance(old, FlavorObject | DeviceClass):
        return item.spec == old.spec
    return item == old
