"""All that is known of devices, and what it adds to each pod and node."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap

from msgspec.structs import replace

from quota.caches import cached
from quota.devices.charges import Charges, allocated
from quota.devices.claims import Key, Use, made_from, uses_of, why_missing
from quota.devices.classes import classes_requested, resource_for
from quota.devices.named import NamedDevices
from quota.devices.narrowing import Narrowing, Selection
from quota.devices.sharers import Sharers
from quota.devices.supply import Supply
from quota.elastic import QuotaPod
from quota.elastic.engine import Engine
from quota.objects import Object, Pod
from quota.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from quota.objects.pod import NodeSelector
from quota.resources import ResourceList
from quota.steps import Steps, finish

_UNSEEN_POD = "the pod has not been seen yet"
_MOST_REQUESTS = 512
"""In all the claims of a waiting pod, with each alternative as one. They are read with no pause."""
_TOO_MANY_REQUESTS = f"its claims have more than {_MOST_REQUESTS} requests and alternatives"


@dataclass(slots=True)
class Claimant:
    """A pod that asks for devices."""

    pod: QuotaPod
    """Without them."""
    record: Pod
    uses: list[Use]
    selections: set[Selection] = field(default_factory=set)


@dataclass(slots=True)
class Demand:
    """What some claims add to a pod."""

    amounts: Counter[str] = field(default_factory=Counter)
    nodes: list[NodeSelector] = field(default_factory=list)
    shares_with: list[str] = field(default_factory=list)
    selections: set[Selection] = field(default_factory=set)
    unknown: str = ""
    requests_left: float = _MOST_REQUESTS
    """Below zero, no further claim is read and the pod is refused."""


class Inventory:
    """Whoever feeds the engine tells it of each change, and then feeds again the pods that it names."""

    def __init__(self, engine: Engine, is_live: bool = False) -> None:
        """`is_live` is for a cluster, where a controller makes claims from templates and a watch shows every pod."""
        self._engine, self.is_live = engine, is_live
        self.classes: dict[str, DeviceClass] = {}
        self.claims: dict[Key, ResourceClaim] = {}
        self.templates: dict[Key, ResourceClaimTemplate] = {}
        self.supply = Supply(self.classes)
        self.narrowing = Narrowing(self.supply.pools)
        self.named = NamedDevices(engine.view, self.classes)
        self.claimants: dict[str, Claimant] = {}
        self.sharers: dict[Key, Sharers] = {}
        self.obstacle = ""
        """Why classes or claims cannot be read, if they cannot."""
        self.urgent: set[str] = set()
        """The UIDs of the pods that a charge has passed to or from. Feed them before the engine is asked anything."""
        self.stale: set[str] = set()
        """Those of the other pods that have to be fed again."""
        self._basis: object = None

    @classmethod
    def of(cls, engine: Engine, objects: Iterable[Object]) -> Inventory:
        """Of the objects in some files, for an engine that has their quotas."""
        inventory, has_slices = cls(engine), False
        for each in objects:
            inventory.put(None, each)
            has_slices |= isinstance(each, ResourceSlice)
        inventory.supply.set_obstacle("" if has_slices else "the files have no ResourceSlice")
        finish(inventory.catch_up())
        return inventory

    def put(self, old: Object | None, new: Object | None) -> None:
        """An object has come, changed or gone. One of another kind than DRA's is passed over."""
        item = new or old
        key = (item.metadata.namespace, item.metadata.name) if item else ("", "")
        if isinstance(old, ResourceSlice | None) and isinstance(new, ResourceSlice | None):
            self.supply.put_slice(old, new)
        elif isinstance(old, ResourceClaim | None) and isinstance(new, ResourceClaim | None):
            self._put_claim(key, old, new)
        elif isinstance(new, ResourceClaimTemplate):
            self.templates[key] = new
        elif isinstance(old, ResourceClaimTemplate):
            self.templates.pop(key, None)
        elif isinstance(old, DeviceClass | None) and isinstance(new, DeviceClass | None):
            self._put_class(key[1], new)

    def catch_up(self) -> Steps[None]:
        """Count the devices again. Afterwards `supply.totals` may be another object, which nodes must then follow."""
        yield from self.supply.catch_up()
        totals = self.supply.totals
        self._engine.set_capacity_off_nodes(totals.off_nodes)
        basis = totals.largest, totals.off_nodes, self.named.resources(), self.obstacle
        if basis != self._basis:
            self._basis = basis
            self.stale.update(self.claimants)

    def applied_to(self, pod: QuotaPod, record: Pod) -> QuotaPod:
        """Follow a pod, and return it with its devices among its requests."""
        if not (record.spec.resource_claims or classes_requested(pod.requests)):
            return pod
        old, new = self.claimants.get(pod.uid), Claimant(pod, record, uses_of(record))
        self.claimants[pod.uid] = new
        self._follow(pod, old, new)
        demand = self._demand(new)
        new.selections = set() if pod.node_name else demand.selections
        self.narrowing.follow(pod.uid, pod.namespace, old.selections if old else set(), new.selections)
        return self.with_demand(pod, demand)

    def forget(self, uid: str) -> None:
        if old := self.claimants.pop(uid, None):
            self._follow(old.pod, old, None)
            self.narrowing.follow(uid, old.pod.namespace, old.selections, set())

    def as_asked(self, pod: QuotaPod) -> QuotaPod:
        """A pod that a scheduler asks about, which says nothing of its devices, with those that it is charged for."""
        claimant = self.claimants.get(pod.uid)
        if claimant is None:
            may_claim = self.is_live and (pod.has_claims or classes_requested(pod.requests))
            known = self._engine.view.pods.get(pod.uid) if may_claim else None
            is_unseen = may_claim and not (known and known.applied) and self.named.resources()
            return replace(pod, unknown_devices=_UNSEEN_POD) if is_unseen else pod
        pod = replace(pod, requests=claimant.pod.requests)
        asked = self.with_demand(pod, demand := self._demand(claimant))
        if all(map(self._will_pay, demand.shares_with)) or not self._engine.pre_filter(asked).fits:
            return asked
        # That check may have given the gang its turn.
        not_paying = {uid for uid in demand.shares_with if not self._will_pay(uid)}
        return self.with_demand(pod, self._demand(claimant, not_paying))

    def is_current(self, pod: QuotaPod) -> bool:
        """False if the engine's record of a waiting pod charges it for other devices than it would have to pay for."""
        return pod.uid not in self.claimants or self.as_asked(pod).requests == pod.requests

    def add_claim(self, demand: Demand, claim: ResourceClaim, is_charged: bool, is_in_use: bool) -> None:
        """`is_in_use` if other pods are bound with it, so that its devices are where they will stay."""
        if demand.requests_left >= 0:
            demand.requests_left -= sum(len(each.alternatives) for each in claim.spec.devices.requests)
        if demand.requests_left < 0:
            return
        charges = Charges(self.classes, self.supply.totals.most_for_one_pod, self.named.resources())
        if (name := charges.missing_class(claim)) is not None:
            demand.unknown = f"DeviceClass {name} has not been seen"
        if is_charged:
            demand.amounts.update(charges.of(claim))
        if is_in_use and claim.status.allocation and claim.status.allocation.node_selector:
            demand.nodes.append(claim.status.allocation.node_selector)
        for selection, count in self._selections(claim):
            demand.selections.add(selection)
            demand.nodes += filter(None, [self.narrowing.nodes_for(selection, count)])

    def _selections(self, claim: ResourceClaim) -> Iterator[tuple[Selection, int]]:
        """With the least number of devices that must match."""
        for request in claim.spec.devices.requests:
            first, *others = request.alternatives
            if first.selectors and not others:
                resource = resource_for(self.classes, first.device_class_name)
                if resource in self.supply.totals.largest:
                    yield (resource, first.selectors), first.count or 1

    def with_demand(self, pod: QuotaPod, demand: Demand) -> QuotaPod:
        amounts, unknown, placement = +demand.amounts, demand.unknown, pod.placement
        for resource, name in classes_requested(pod.requests).items():
            amounts[resource_for(self.classes, name)] += pod.requests.amounts[resource]
            if name not in self.classes:
                unknown = f"DeviceClass {name} has not been seen"
        wanted = [
            *demand.nodes,
            *filter(None, starmap(self.supply.totals.nodes_for, sorted(amounts.items()))),
        ]
        if placement and wanted and not pod.node_name:
            nodes = {id(each): each for each in (*placement.volume_nodes, *wanted)}
            placement = replace(placement, volume_nodes=tuple(nodes.values()))
        unknown = self.obstacle or unknown
        return replace(
            pod,
            requests=_with_devices(pod.requests, tuple(sorted(amounts.items()))),
            placement=placement,
            over_limit=pod.over_limit or (_TOO_MANY_REQUESTS if demand.requests_left < 0 else ""),
            shares_with=tuple(dict.fromkeys(demand.shares_with)) if pod.node_name else (),
            unknown_devices=unknown if unknown and not pod.node_name and self.named.resources() else "",
        )

    def _demand(self, claimant: Claimant, not_paying: Iterable[str] = ()) -> Demand:
        pod = claimant.pod
        demand = Demand(requests_left=math.inf) if pod.node_name else Demand()
        for use in claimant.uses:
            claim, sharers = self._claim_for(pod, use), self.sharers.get((pod.namespace, use.claim))
            if claim is None:
                demand.unknown = why_missing(use)
                continue
            payer = sharers.payer_for(pod) if sharers else pod.uid
            is_charged = payer == pod.uid or payer in not_paying
            self.add_claim(demand, claim, is_charged, is_in_use=sharers is not None and sharers.is_open)
            if not is_charged and (claim.status.allocation is None or any(allocated(claim))):
                demand.shares_with.append(payer)
        return demand

    def _claim_for(self, pod: QuotaPod, use: Use) -> ResourceClaim | None:
        """In a cluster a pod waits for the claim itself, since its template may have been replaced meanwhile."""
        claim, template = (
            self.claims.get((pod.namespace, use.claim)),
            self.templates.get((pod.namespace, use.template)),
        )
        return made_from(template) if claim is None and template and not self.is_live else claim

    def _will_pay(self, uid: str) -> bool:
        """Whether another pod may count on this one to be charged for the claim that they share.

        A member of its gang must be starting too. And reclaim evicts a claim's pods one by one, so the first one's
        replacement would otherwise join the last, and keep the devices.
        """
        engine, known = self._engine, self._engine.view.pods.get(uid)
        is_starting = known is not None and (known.is_assigned or engine.is_in_admitted_gang(uid))
        return is_starting and not engine.is_victim(uid)

    def _follow(self, pod: QuotaPod, old: Claimant | None, new: Claimant | None) -> None:
        before, now = ({use.claim for use in each.uses} if each else set() for each in (old, new))
        for name in (before | now) - {""}:
            key = pod.namespace, name
            sharers = self.sharers.get(key) or self.sharers.setdefault(key, Sharers())
            self.urgent.update(sharers.put(pod.uid, pod if name in now else None))
            self._choose_payer(key, sharers)
            if not sharers.pods:
                del self.sharers[key]
        self.urgent.discard(pod.uid)
        self.stale.discard(pod.uid)

    def _choose_payer(self, key: Key, sharers: Sharers, has_changed: bool = False) -> None:
        claim, payer, was_open = self.claims.get(key), sharers.payer, sharers.is_open
        if (
            sharers.choose_payer(each.uid for each in (claim.status.reserved_for if claim else ()))
            or has_changed
        ):
            self.urgent.update(filter(None, (payer, sharers.payer)))
            self.stale.update(sharers.pods)
        if was_open and not sharers.is_open:
            # A pod that was admitted to join for nothing keeps the devices now, though it is not bound yet.
            known = self._engine.view.pods
            self.urgent.update(uid for uid in sharers.pods if uid in known and known[uid].is_assigned)

    def _put_claim(self, key: Key, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new:
            self.claims[key] = new
        else:
            self.claims.pop(key, None)
        has_changed = not (old and new and old.status.allocation == new.status.allocation)
        if has_changed:
            self.supply.put_claim(old, new)
        if sharers := self.sharers.get(key):
            self._choose_payer(key, sharers, has_changed)

    def _put_class(self, name: str, new: DeviceClass | None) -> None:
        old = self.classes.pop(name, None)
        if new:
            self.classes[name] = new
        if not (old and new and old.spec == new.spec):
            self.supply.note_classes()
            self.named.review()
            self.stale.update(self.claimants)


@cached(4096)
def _with_devices(requests: ResourceList, amounts: tuple[tuple[str, int], ...]) -> ResourceList:
    if by_class := classes_requested(requests):
        requests = requests.mask(name for name in requests if name not in by_class)
    return requests + ResourceList.from_amounts(dict(amounts))
