"""Which gang a pod is in. Our annotations go before other projects' keys, and those before `--gang-kinds`."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from quota.elastic.model.gang import Gang
from quota.elastic.specs.gangs.declaration import LATER_REQUESTS, NAME, TOPOLOGY, Declaration, declaration_of
from quota.elastic.specs.gangs.lookup import (
    GangError,
    Lookup,
    UnknownGangError,
    is_name,
    name_in,
    number,
    quoted,
    require,
)
from quota.elastic.specs.gangs.workloads import SIZE, name_of, of_workload, within_job
from quota.elastic.specs.pod_limits import MOST_RESOURCES
from quota.objects import Pod
from quota.objects.kinds import PODS
from quota.objects.pod_sets.origin import Origin
from quota.objects.pod_sets.table import JOB_SETS, TRAIN_JOB
from quota.resources import NO_RESOURCES, ResourceList, parse_pairs

UNSEEN = Gang("(unknown)")
"""For a pod that may be a member, until the watch shows it."""

_DRIVER = "driver"
_LABEL_KEY = re.compile(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_MOST_REQUEST_TEXT = 4096


@dataclass(frozen=True)
class GangReader:
    kinds: frozenset[str] = frozenset()
    """Of `GANG_KINDS`."""
    schedulers: Collection[str] | None = None
    """Those that ask, if not all."""

    def gang_of(self, pod: Pod, lookup: Lookup) -> Gang | None:
        declaration = self.declaration_of(pod)
        return self.resolve(declaration, lookup) if declaration else None

    def declaration_of(self, pod: Pod, origin: Origin | None = None) -> Declaration | None:
        return declaration_of(pod, self.kinds, self.schedulers, origin)

    def may_be_member(self, pod: Pod) -> bool:
        """Of a pod that its scheduler asks about. A driver's later pods are left out: they start one by one anyway."""
        declaration = declaration_of(pod, self.kinds, self.schedulers or (pod.spec.scheduler_name,))
        return declaration is not None and not declaration.is_only_owned

    def resolve(self, said: Declaration, lookup: Lookup) -> Gang | None:
        """What cannot be read becomes the gang's problem."""
        gang = None
        try:
            gang = self._stated(said, lookup)
            return self._completed(said, gang, lookup)
        except GangError as error:
            # With its size, a gang that runs is still known to be whole.
            return replace(gang or Gang(_default_name(said)), problem=str(error))

    def require(self, said: Declaration, lookup: Lookup) -> Gang | None:
        """The same, but it raises `GangError`."""
        return self._completed(said, self._stated(said, lookup), lookup)

    def _stated(self, said: Declaration, lookup: Lookup) -> Gang | None:
        if said.size is not None and said.size != "all":
            size = number(SIZE, said.size, least=1, otherwise=", or all")
            if size > 1 and said.name is None and said.owner is None:
                raise GangError(f"a pod with no controller needs {NAME} beside {SIZE}")
            gang = Gang(_default_name(said), size)
        elif said.size is not None:
            if said.origin is None:
                raise GangError(f"{SIZE} is all, but the pod has no controller whose size can be read")
            gang = self._of_workload(said, said.origin, lookup) or Gang(_default_name(said))
        elif said.name is None and said.peer:
            return said.peer.gang(said.namespace, lookup)
        elif said.name is None:
            return next(
                filter(None, (self._of_workload(said, each, lookup) for each in said.gang_kinds)), None
            )
        else:
            gang = Gang(said.name)
        return gang if said.name is None else replace(gang, name=name_in(NAME, said.name))

    def _of_workload(self, said: Declaration, origin: Origin, lookup: Lookup) -> Gang | None:
        item = require(lookup, origin.kind, said.namespace, origin.name, origin.uid)
        if origin.kind is JOB_SETS and said.size is None and JOB_SETS.name not in self.kinds:
            owner = item.metadata.controller
            if owner is None or owner.kind != TRAIN_JOB:
                return None
        return of_workload(origin, item)

    def _completed(self, said: Declaration, gang: Gang | None, lookup: Lookup) -> Gang | None:
        if said.mistake:
            raise GangError(said.mistake)
        topology, later = _topology(said.topology), _later_requests(said.later_requests)
        if gang and _is_several(gang) and (job := said.job):
            gang = within_job(gang, said.namespace, job, lookup)
        if gang and _is_several(gang):
            return replace(gang, topology=topology, later_requests=later)
        if later:
            return Gang(said.name or f"pod/{said.pod}", 1, topology, later, _DRIVER, roles=(_DRIVER,))
        if said.name is None and (driver := self._driver(said, lookup)):
            return Gang(driver.name, topology=topology)
        if gang and not gang.size:
            return replace(gang, topology=topology)
        return Gang(gang.name if gang else _default_name(said), 1, topology) if topology else None

    def _driver(self, said: Declaration, lookup: Lookup) -> Gang | None:
        """The gang of the pod that owns this one, if that is a driver."""
        if said.owner is None or said.owner.kind != PODS.name:
            return None
        try:
            owner = require(lookup, PODS, said.namespace, said.owner.name, said.owner.uid)
        except UnknownGangError:
            return None
        its = None if owner.finished else self.declaration_of(owner)
        # Without later requests it is no driver, and with them it follows no owner of its own.
        gang = self.resolve(its, lookup) if its and _has_later_requests(its) else None
        return gang if gang and gang.roles == (_DRIVER,) and gang.size == 1 else None


def _is_several(gang: Gang) -> bool:
    return gang.size > 1 or gang.spans_namespaces


def _default_name(said: Declaration) -> str:
    """Each Job of a JobSet is its own controller. A LeaderWorkerSet's group and an MPIJob have two, and are one."""
    if said.name is not None and is_name(said.name):
        return said.name
    if said.size is None and said.peer and is_name(said.peer.name):
        return said.peer.name
    if said.origin and not (said.origin.kind is JOB_SETS and said.job and said.size not in (None, "all")):
        return name_of(said.origin)
    if said.owner:
        return f"{said.owner.kind.lower()}/{said.owner.name}"[: 2 * 253]
    return f"pod/{said.pod}" if said.pod else "(invalid)"


def _topology(text: str | None) -> str:
    if text and not _LABEL_KEY.fullmatch(text):
        example = "topology.kubernetes.io/zone"
        raise GangError(
            f"{TOPOLOGY} is {quoted(text)}, and must be the key of a node label, such as {example}"
        )
    return text or ""


def _has_later_requests(said: Declaration) -> bool:
    try:
        return bool(_later_requests(said.later_requests))
    except GangError:
        return False


def _later_requests(text: str | None) -> ResourceList:
    if not text:
        return NO_RESOURCES
    if len(text) > _MOST_REQUEST_TEXT or text.count(",") >= MOST_RESOURCES:
        raise GangError(
            f"{LATER_REQUESTS} has over {MOST_RESOURCES} resources or {_MOST_REQUEST_TEXT} characters"
        )
    try:
        return parse_pairs(text).without_zeros()
    except ValueError as error:
        raise GangError(f"{LATER_REQUESTS}: {error}") from None
