"""The dry run itself: one request as the API server would answer it, or a file's objects adding up."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from quota.objects.decode import ObjectError
from quota.objects.kinds import CLAIMS, DEFINITIONS, find_kind
from quota.objects.meta import Object
from quota.objects.pod import Pod, PodTemplate
from quota.resourcequota.dryrun.defaults import prepare
from quota.resourcequota.dryrun.expansion import Expansion, expand
from quota.resourcequota.ledger import Ledger
from quota.resourcequota.lister import Lister, MemoryLister, namespace_of, records, resource_of
from quota.resourcequota.request import Request
from quota.resourcequota.verdict import Verdict
from quota.steps import finish


@dataclass(frozen=True)
class Forecast:
    """What applying one object would come to. One that makes no pods counts as a single replica."""

    expansion: Expansion
    accepted: int = 0
    """The replicas that the API server would accept."""
    stopped_by: Verdict | None = None
    """The refusal of the next replica, or of the workload itself."""
    template: PodTemplate | None = None
    """What the accepted pods are made from, with all defaults applied."""
    stranded: int = 0
    """The accepted pods that cannot start, because a claim for an ephemeral volume is refused."""
    stranded_by: Verdict | None = None

    @property
    def wanted(self) -> int:
        return len(self.expansion.ordinals)

    def pods(self) -> Iterator[Pod]:
        """The accepted pods that are not stranded. There may be billions, so each is made on demand."""
        if self.template is not None:
            for ordinal in self.expansion.ordinals[: self.accepted - self.stranded]:
                yield self.expansion.pod(self.template, ordinal)


class DryRun:
    """A cluster as it would be after some objects were applied. `ledger` has their namespaces' quotas."""

    def __init__(self, lister: Lister, ledger: Ledger) -> None:
        self._lister = _Layered(lister)
        self._ledger = ledger

    def check(self, item: Object, old: Object | None = None) -> Verdict:
        """The API server's answer to one create, update or resize. Changes nothing."""
        if old and _identity(old) != _identity(item):
            raise ObjectError(f"the old object is {_identity(old)}, but the new one is {_identity(item)}")
        prepared = self._prepare(item, old)
        return self._ledger.admit(prepared.request) if prepared.allowed else prepared

    def apply(self, item: Object) -> Forecast:
        """Create an object, and all that controllers would make from it, for later calls to see."""
        return finish(self.apply_in_slices(item))

    def assume(self, item: Object) -> None:
        """Let later calls see this version of an object that exists already. It is not charged."""
        self._lister.created.add(item)

    def apply_in_slices(self, item: Object) -> Generator[None, None, Forecast]:
        """`apply` as a generator that pauses often and returns the result."""
        plan = expand(item)
        _, refusal = self._create(plan.owners, 1)
        if refusal:
            return Forecast(plan, stopped_by=refusal)
        self._lister.created.add(item)
        if plan.template is None:
            return Forecast(plan, accepted=1)
        accepted, refusal = yield from self._create_replicas(plan, plan.template)
        if not accepted:
            return Forecast(plan, stopped_by=refusal)
        pod = self._prepare(plan.pod(plan.template, plan.ordinals.start)).request.item
        assert isinstance(pod, Pod)
        template = PodTemplate(metadata=pod.metadata, spec=pod.spec)
        provided, stranded_by = self._create_each(
            plan.ordinals[:accepted], lambda ordinal: plan.ephemeral_claims(plan.pod(template, ordinal))
        )
        return Forecast(plan, accepted, refusal, template, accepted - provided, stranded_by)

    def _create_replicas(
        self, plan: Expansion, template: PodTemplate
    ) -> Generator[None, None, tuple[int, Verdict | None]]:
        claims = records(self._lister, CLAIMS, namespace_of(plan.source)) if plan.claim_templates else ()
        existing = {claim.metadata.name for claim in claims or ()}

        def replica(ordinal: int) -> list[Object]:
            new_claims = (claim for claim in plan.claims(ordinal) if claim.metadata.name not in existing)
            return [*new_claims, plan.pod(template, ordinal)]

        for run in plan.runs(existing):
            made, refusal = self._create_each(run, replica)
            if refusal:
                return run[made] - plan.ordinals.start, refusal
            yield
        return len(plan.ordinals), None

    def _create_each(
        self, ordinals: range, replica: Callable[[int], Sequence[Object]]
    ) -> tuple[int, Verdict | None]:
        """The first replica's objects stand for all the others', which differ only in name."""
        first = replica(ordinals.start)
        made, refusal = self._create(first, len(ordinals))
        if refusal is None:
            return made, None
        position = [*map(_identity, first)].index(_identity(refusal.request.item))
        refused = self._prepare(replica(ordinals[made])[position]).request
        return made, replace(refusal, request=refused)

    def _create(self, items: Sequence[Object], times: int) -> tuple[int, Verdict | None]:
        """Create the objects in turn, `times` over: the number of whole rounds, and what stopped the next."""
        requests: list[Request] = []
        for prepared in map(self._prepare, items):
            if not prepared.allowed:
                return 0, self._ledger.fill(requests, 1)[1] or prepared
            requests.append(prepared.request)
        return self._ledger.fill(requests, times)

    def _prepare(self, item: Object, old: Object | None = None) -> Verdict:
        return prepare(Request(served_as(item, self._lister), item, old), self._lister)


def served_as(item: Object, lister: Lister) -> str:
    """`resource_of`, with the lister's definitions, which are asked for only if the kind may be custom."""
    may_be_custom = "." in item.api_version and find_kind(item.api_version, item.kind) is None
    return resource_of(item, (records(lister, DEFINITIONS) or ()) if may_be_custom else ())


def _identity(item: Object) -> str:
    return f"{resource_of(item)} {namespace_of(item)}/{item.metadata.name}"


class _Layered:
    """A lister with the dry run's objects on top, so that a class or LimitRange applies to later ones."""

    def __init__(self, base: Lister) -> None:
        self._base = base
        self.created = MemoryLister()

    def serves(self, resource: str) -> bool:
        return self._base.serves(resource)

    def objects(self, resource: str, namespace: str) -> Sequence[Object] | None:
        existing, created = self._base.objects(resource, namespace), self.created.objects(resource, namespace)
        if not created:
            return existing
        return list({item.metadata.name: item for item in (*(existing or ()), *created)}.values())
