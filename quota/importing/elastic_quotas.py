"""An ElasticQuota becomes a QuotaGroup of the same name that gives the same runtimes, or else it stays."""

from __future__ import annotations

from quota.elastic import ROOT, QuotaSpec
from quota.elastic.engine import BUILT_IN, PAUSE_ANNOTATION, readers, superseded
from quota.importing.draft import Draft, Made, Source
from quota.importing.trees import for_each
from quota.objects import ElasticQuota, QuotaGroup
from quota.objects.kinds import PLUGIN_ELASTIC_QUOTAS
from quota.objects.quota_group import QuotaGroupSpec
from quota.objects.quotas import GroupObject
from quota.resources import NO_RESOURCES, ResourceList


def import_elastic_quotas(draft: Draft) -> None:
    """The caller has checked that they, with the input's QuotaGroups, are a valid tree."""
    given: list[Source[GroupObject]] = [*draft.of_kind(QuotaGroup), *draft.of_kind(ElasticQuota)]
    read = [readers.read_spec(each.object).spec for each in given]
    ignored = superseded(read)
    in_force = [
        (given[at], spec) for at, spec in enumerate(read) if at not in ignored and spec.name not in BUILT_IN
    ]
    specs = {spec.name: spec for _, spec in in_force}
    draft.names |= specs.keys()
    draft.homes |= {namespace: spec.name for spec in specs.values() for namespace in spec.namespaces}
    draft.homes |= {name: name for name, spec in specs.items() if name == spec.namespace}
    for source, spec in in_force:
        if spec.is_quota_group:
            continue
        chain = [spec]
        while chain[-1].parent != ROOT:
            chain.append(specs[chain[-1].parent])
        if reason := _why_it_stays(chain):
            draft.note(
                source, reason[0], f"not imported: {reason[1]}; keep this ElasticQuota, which fairweir reads"
            )
        else:
            kept = {key: text for key, text in source.annotations.items() if key == PAUSE_ANNOTATION}
            draft.groups[spec.name] = Made(_group(draft, source, chain), source, annotations=kept)
    elastic = [source for source, spec in in_force if not spec.is_quota_group]
    for source in (each for each in elastic if not each.object.metadata.namespace):
        text = (
            f"it is missing; if this object is in the namespace {source.name}, list that in spec.namespaces"
        )
        draft.note(source, "metadata.namespace", text)
    if any(each.object.api_version == PLUGIN_ELASTIC_QUOTAS.api_version for each in elastic):
        draft.note(
            f"every ElasticQuota of {PLUGIN_ELASTIC_QUOTAS.group}",
            "spec.min",
            "scheduler-plugins holds all the namespaces together to the sum of their mins, and here they may use "
            "the whole cluster; to keep that limit, give them a parent whose min and max are the sum",
        )


def _why_it_stays(chain: list[QuotaSpec]) -> tuple[str, str] | None:
    """What is below such a group stays with it, so that the result needs no object outside itself."""
    for spec in chain:
        is_tree = spec.parent == ROOT and (spec.tree or spec.tree_capacity is not None)
        if spec is not chain[0] and (is_tree or spec.force):
            return f"label {readers.PREFIX}parent", f"it is below {spec.name}, which is not imported"
        if is_tree:
            return f"label {readers.PREFIX}tree-id", "a QuotaGroup cannot head a tree of its own"
        if spec.force:
            return f"label {readers.PREFIX}allow-force-update", "a QuotaGroup has no such field"
    return None


def _group(draft: Draft, source: Source[GroupObject], chain: list[QuotaSpec]) -> QuotaGroupSpec:
    spec = chain[0]
    wanted = dict.fromkeys([*[spec.name] * (spec.name == spec.namespace), *spec.namespaces])
    field = f"annotation {readers.PREFIX}namespaces"
    return QuotaGroupSpec(
        parent="" if spec.parent == ROOT else spec.parent,
        namespaces=tuple(each for each in wanted if draft.claim(each, spec.name, source, field)),
        min=spec.min,
        max=spec.max,
        weight=_weight(chain),
        lending_limit=NO_RESOURCES if spec.allow_lent_resource else spec.min.without_zeros() * 0,
    )


def _weight(chain: list[QuotaSpec]) -> ResourceList:
    """In an ElasticQuota, all zeros mean the max; and with no ceiling, a min of zero is a weight of zero and not 1."""
    spec = chain[0]
    weight = NO_RESOURCES if spec.shared_weight.is_zero() else spec.shared_weight
    no_ceiling = {name for each in chain for name in each.min} - {name for each in chain for name in each.max}
    return weight + for_each(no_ceiling - spec.min.without_zeros().keys(), 0)
