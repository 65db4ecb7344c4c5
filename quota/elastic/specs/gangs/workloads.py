"""The gang that a workload's own figures make, and what a Job's progress does to any gang."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

from quota.elastic.model.gang import Gang
from quota.elastic.specs.gangs.lookup import GangError, Lookup, UnknownGangError, number, require
from quota.objects import Object, ObjectError
from quota.objects.kinds import JOBS, STATEFUL_SETS
from quota.objects.pod_sets import leader_worker_set
from quota.objects.pod_sets.origin import Origin
from quota.objects.pod_sets.pod_set import PodSet, UnknownPodsError, job_size
from quota.objects.pod_sets.table import pod_sets
from quota.objects.workloads import Workload

SIZE = "fairweir.io/gang-size"
ONE_BY_ONE = "its StatefulSet creates a pod only once the last is ready; set podManagementPolicy: Parallel"


def name_of(origin: Origin, stage: str = "") -> str:
    """Such as `job/train`. No name that a pod gives can have a slash."""
    return "/".join(filter(None, (origin.kind.name.lower(), origin.name, origin.group, stage)))


def of_workload(origin: Origin, item: Object) -> Gang:
    """It leaves out the pod sets that would never join: another scheduler's, and those that state another size."""
    if isinstance(item, leader_worker_set.LeaderWorkerSet) and origin.group_size:
        item = leader_worker_set.with_size(item, number(leader_worker_set.SIZE, origin.group_size, least=1))
    try:
        sets = pod_sets(item)
    except (ObjectError, UnknownPodsError) as error:
        raise UnknownGangError(
            f"the size of {origin.kind.name} {origin.name} is not known: {error}"
        ) from None

    def sort_of(each: PodSet) -> tuple[object, ...]:
        size = each.template.metadata.annotations.get(SIZE)
        return each.stage, each.template.spec.scheduler_name, size

    own = next((each for each in sets if each.name == origin.pod_set), None)
    if own is None:
        raise GangError(f"{origin.kind.name} {origin.name} has no pods called {origin.pod_set!r}")
    members, roles = [each for each in sets if sort_of(each) == sort_of(own)], Counter[str]()
    size = sum(each.needed for each in members)
    for each in members if len(members) > 1 else ():
        roles[each.name] += each.essential
    if size > 1 and creates_one_by_one(item):
        raise GangError(ONE_BY_ONE)
    if not size and origin.kind is JOBS:
        # The Job's next version may be on its way, and must not find that its pods have started one by one.
        raise GangError(f"Job {origin.name} asks for no pods")
    role = own.name if roles[own.name] else ""
    name = name_of(origin, own.stage)
    return Gang(name, max(1, size), role=role, role_size=roles[role], roles=tuple(sorted(+roles)))


def creates_one_by_one(item: Object) -> bool:
    policy = item.spec.pod_management_policy if isinstance(item, Workload) else ""
    return item.kind == STATEFUL_SETS.name and policy != "Parallel"


def within_job(gang: Gang, namespace: str, origin: Origin, lookup: Lookup) -> Gang:
    """Near its end a Job runs fewer pods, which must not wait for others that will never come.

    Say it runs 4 at once and has 6 completions. After 4 have succeeded, a gang of 4 becomes one of 2. If the gang is
    larger than the Job, its other members cannot tell, so the Job's last pods leave it.
    """
    job = require(lookup, JOBS, namespace, origin.name, origin.uid)
    try:
        at_first, now = job_size(job.spec), job_size(job.spec, job.done)
    except ObjectError as error:
        raise UnknownGangError(f"the size of Job {origin.name} is not known: {error}") from None
    if gang.size > at_first and gang.name == name_of(origin):
        raise GangError(f"{SIZE} is {gang.size}, but Job {origin.name} runs only {at_first} at once")
    if now == at_first:
        return gang
    if gang.spans_namespaces:
        return replace(gang, role_size=min(gang.role_size, max(1, now)))
    if gang.size > at_first or gang.roles:
        return Gang(name_of(origin), 1)
    return replace(gang, size=min(gang.size, max(1, now)))
