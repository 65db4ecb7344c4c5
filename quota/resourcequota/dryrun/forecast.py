"""The dry run itself: one request as the API server would answer it, or a file's objects adding up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from quota.objects.decode import ObjectError
from quota.objects.kinds import CLAIMS, DEFINITIONS, PODS, RESOURCE_CLAIMS, find_kind
from quota.objects.meta import Object
from quota.objects.pod import Pod, PodTemplate
from quota.resourcequota.dryrun.defaults import prepare
from quota.resourcequota.dryrun.devices import GeneratedClaims
from quota.resourcequota.dryrun.expansion import Expansion
from quota.resourcequota.dryrun.plan import Plan
from quota.resourcequota.ledger import Ledger
from quota.resourcequota.lister import Lister, MemoryLister, namespace_of, records, resource_of
from quota.resourcequota.request import Request
from quota.resourcequota.verdict import Verdict
from quota.steps import Steps


@dataclass(frozen=True)
class Forecast:
    """What one pod set would come to. An object that makes no pods counts as a single replica."""

    expansion: Expansion
    accepted: int = 0
    """The replicas that the API server would accept."""
    stopped_by: Verdict | None = None
    """The refusal of the next replica, or of the workload itself."""
    template: PodTemplate | None = None
    """What the accepted pods are made from, with all defaults applied."""
    stranded: int = 0
    """The accepted pods that cannot start, because a claim for an ephemeral volume or for devices is refused."""
    stranded_by: Verdict | None = None
    is_slowed: bool = False
    """Whether some pod of a rollout would be refused until an old one has gone."""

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
        self._ledger, self._generated = ledger, GeneratedClaims(lister)

    def check(self, item: Object, old: Object | None = None) -> Verdict:
        """The API server's answer to one create, update or resize. Changes nothing."""
        if old and _identity(old) != _identity(item):
            raise ObjectError(f"the old object is {_identity(old)}, but the new one is {_identity(item)}")
        prepared = self._prepare(item, old)
        return self._ledger.admit(prepared.request) if prepared.allowed else prepared

    def release(self, plan: Plan) -> Steps[None]:
        """Give back what the pods that leave at once use. Call it for every plan before the first `apply`."""
        self._generated.expect(plan.source)
        yield from self._release(Expansion(plan.source), plan.leaving)

    def apply(self, plan: Plan) -> Steps[list[Forecast]]:
        """Create or update an object, and make all that controllers would, for later calls to see."""
        _, refusal = self._create(plan.created, 1)
        if plan.old and not refusal:
            prepared = self._prepare(plan.source, plan.old)
            refusal = self._ledger.fill([prepared.request], 1)[1] if prepared.allowed else prepared
        if refusal:
            return [Forecast(each, stopped_by=refusal) for each in plan.expansions]
        self._lister.created.add(plan.source)
        forecasts = []
        for each in plan.expansions:
            forecasts.append(
                (yield from self._expand(each, each.template)) if each.template else Forecast(each, 1)
            )
        return forecasts

    def _expand(self, expansion: Expansion, written: PodTemplate) -> Steps[Forecast]:
        """A rollout goes in rounds, until one starts no more pods. All else takes one round."""
        pod = self._prepare(expansion.pod(written, expansion.ordinals.start)).request.item
        assert isinstance(pod, Pod)
        template = PodTemplate(metadata=pod.metadata, spec=pod.spec)
        old, accepted, provided, is_slowed = expansion.replaced, 0, 0, False
        while True:
            most = expansion.rollout.most_new(len(old)) if expansion.rollout else None
            made, refusal = yield from self._create_replicas(
                expansion, written, expansion.ordinals[accepted:most]
            )
            accepted += made
            made, stranded_by = self._create_each(
                expansion.ordinals[provided:accepted],
                lambda ordinal: self._made_for(expansion, expansion.pod(template, ordinal)),
            )
            provided += made
            leaving = len(old) - expansion.rollout.old_kept(len(old), provided) if expansion.rollout else 0
            if not leaving:
                break
            is_slowed |= bool(refusal or stranded_by)
            yield from self._release(expansion, old[:leaving])
            old = old[leaving:]
        # Pods may be left over with no refusal, where a rollout hangs on those that have no volume.
        if accepted < len(expansion.ordinals) and not refusal:
            accepted = len(expansion.ordinals)
        made_from = template if accepted else None
        return Forecast(expansion, accepted, refusal, made_from, accepted - provided, stranded_by, is_slowed)

    def _made_for(self, expansion: Expansion, pod: Pod) -> list[Object]:
        return [*expansion.ephemeral_claims(pod), *self._generated.for_new(pod)]

    def _release(self, expansion: Expansion, pods: Sequence[Pod]) -> Steps[None]:
        for pod in pods:
            self._ledger.charge(Request(PODS.resource, pod), -1)
            for claim in expansion.ephemeral_claims(pod) if pod.spec.node_name else ():
                self._ledger.charge(self._prepare(claim).request, -1)
            for each in self._generated.of_existing(pod):
                self._ledger.charge(Request(RESOURCE_CLAIMS.resource, each), -1)
            yield

    def _create_replicas(
        self, expansion: Expansion, template: PodTemplate, ordinals: range
    ) -> Steps[tuple[int, Verdict | None]]:
        claims = (
            records(self._lister, CLAIMS, namespace_of(expansion.source)) if expansion.claim_templates else ()
        )
        existing = {claim.metadata.name for claim in claims or ()}

        def replica(ordinal: int) -> list[Object]:
            new_claims = (claim for claim in expansion.claims(ordinal) if claim.metadata.name not in existing)
            return [*new_claims, expansion.pod(template, ordinal)]

        for run in expansion.runs(ordinals, existing) if ordinals else ():
            made, refusal = self._create_each(run, replica)
            if refusal:
                return run[made] - ordinals.start, refusal
            yield
        return len(ordinals), None

    def _create_each(
        self, ordinals: range, replica: Callable[[int], Sequence[Object]]
    ) -> tuple[int, Verdict | None]:
        """The first replica's objects stand for all the others', which differ only in name."""
        if not ordinals:
            return 0, None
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
