"""Finds the pods of a workload that is given by kind and name."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from quota.elastic import NotFoundError, QuotaPod
from quota.elastic.engine import GANG, findings
from quota.objects.kind_words import names_kind
from quota.steps import Steps, in_slices
from server.service.namespaces import is_absent
from server.service.owners import PodObjects
from server.service.state import State


@dataclass(frozen=True, slots=True)
class WorkloadPods:
    owner: findings.Owner
    pod: QuotaPod
    """The first in line or, if none waits, the oldest."""
    pods: int
    waiting: int

    @property
    def line(self) -> str:
        """The line that its explanation begins with."""
        pods = f"{self.pods} pod{'s' * (self.pods != 1)}"
        wait = f"{self.waiting or 'none'} wait{'s' * (self.waiting <= 1)}"
        which = "first of those" if self.waiting else "oldest"
        return f"Owner: {self.owner.name} has {pods}, of which {wait}. This one is the {which}."


def find_workload(state: State, namespace: str, kind: str, name: str) -> Steps[WorkloadPods]:
    objects, explainer = yield from state.explainers.current()
    best, pods, waiting = None, 0, 0
    for infos in in_slices(state.engine.view.pods_in(namespace), 128):
        for info in infos:
            for its_kind, its_name in _belongs_to(objects, info.pod):
                if its_name == name and names_kind(kind, its_kind):
                    is_leaving = info.pod.terminates_at is not None
                    rank = is_leaving, info.is_assigned, explainer.place_of(info)
                    if best is None or rank < best[0]:
                        best = rank, its_kind, info.pod
                    pods += 1
                    waiting += not (is_leaving or info.is_assigned)
                    break
        yield
    if best is None:
        missing = f"no pod of {kind}/{name} waits or runs in namespace {namespace}"
        if hint := (yield from spelling_hint(state, namespace, name)):
            raise NotFoundError(missing + hint)
        raise NotFoundError(
            f"{missing}. If it exists, it has finished, is suspended, or cannot create its pods: "
            "see `kubectl describe`"
        )
    return WorkloadPods(findings.Owner(best[1], f"{namespace}/{name}"), best[2], pods, waiting)


def spelling_hint(state: State, namespace: str, name: str) -> Steps[str]:
    """What to add to the error for an unknown name. For `train` or `job.train`, it suggests `job/train`."""
    if is_absent(state, namespace):
        return f", as there is no namespace {namespace!r}"
    objects, _ = yield from state.explainers.current()
    word, _, rest = name.partition(".")
    for infos in in_slices(state.engine.view.pods_in(namespace), 128):
        for info in infos:
            for kind, its_name in (*_belongs_to(objects, info.pod), ("Pod", info.pod.name)):
                if its_name == name or (its_name == rest and names_kind(word, kind)):
                    return f"; did you mean {kind.lower()}/{its_name}?"
        yield
    return ""


def _belongs_to(objects: PodObjects, pod: QuotaPod) -> Iterator[tuple[str, str]]:
    record = objects.pod(pod.namespace, pod.name)
    for owner in objects.owners(record) if record else filter(None, [pod.owner]):
        yield owner.kind, owner.name
    if pod.gang:
        yield GANG, pod.gang.name
