"""All the importers in turn, and a note for each thing in the input that none of them reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from quota.elastic.engine import INVALID_ANNOTATION, PAUSE_ANNOTATION, readers
from quota.importing.draft import Draft, Made, Source
from quota.importing.elastic_quotas import import_elastic_quotas
from quota.importing.kueue import import_kueue
from quota.importing.resource_quotas import import_resource_quotas
from quota.importing.volcano import import_volcano
from quota.importing.volcano_tree import PATH_ANNOTATION, WEIGHTS_ANNOTATION
from quota.objects import ElasticQuota, Object, QuotaGroup, ResourceQuota, kueue, volcano
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import PLUGIN_ELASTIC_QUOTAS

RECORDS: dict[tuple[str, str], type[Object]] = {
    **{
        (f"kueue.x-k8s.io/{version}", record.__name__): record
        for version in ("v1beta1", "v1beta2")
        for record in (kueue.ClusterQueue, kueue.Cohort, kueue.ResourceFlavor, kueue.LocalQueue)
    },
    ("kueue.x-k8s.io/v1alpha1", "Cohort"): kueue.Cohort,
    ("scheduling.volcano.sh/v1beta1", "Queue"): volcano.Queue,
}
"""By apiVersion and kind: those that only an import reads."""

_NO_CHECKS = "pods start with no admission check, so with no ProvisioningRequest or MultiKueue"
_WHY_UNREAD = {
    "spec.admissionChecks": _NO_CHECKS,
    "spec.admissionChecksStrategy": _NO_CHECKS,
    "spec.admissionScope": "a group's pods are ordered by priority and age, and not by their LocalQueues' usage",
    "spec.fairSharing": "the namespaces of one group have no weights; give each a group below it",
    "spec.flavorFungibility.preference": "a pod takes any flavor that has room before anything is evicted for it",
    "spec.preemption.borrowWithinCohort.maxPriorityThreshold": "a priority never takes another group's share",
    "spec.nodeTaints": "only the taints that the nodes really have keep pods off them",
    "spec.tolerations": "no toleration is added to a pod, so the workloads need these themselves",
    "spec.topologyName": "a gang asks for a topology with the annotation fairweir.io/gang-topology",
    "spec.affinity": "a group is not tied to nodes; give the nodes a Flavor, and other groups a max of 0 of it",
    "spec.extendClusters": "fairweir serves one cluster",
    "status.effectiveQuotas": "the quotas are taken from the spec",
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_READ_KEYS = {_LAST_APPLIED, PATH_ANNOTATION, WEIGHTS_ANNOTATION}
_KOORDINATOR_KEYS = (
    *("parent", "is-parent", "allow-lent-resource", "allow-force-update", "tree-id", "is-root"),
    *("ignore-default-tree", *readers.SPEC_ANNOTATIONS),
    # These are its status.
    *("runtime", "request", "child-request", "guaranteed", "allocated"),
    *("non-preemptible-request", "non-preemptible-used"),
)
_READ_ON_ELASTIC_QUOTA = {
    PAUSE_ANNOTATION,
    INVALID_ANNOTATION,
    *(readers.PREFIX + key for key in _KOORDINATOR_KEYS),
}


def convert(sources: Sequence[Source[Object]]) -> Draft:
    """Raises `CannotImportError`. The earlier importer has the better right to a name or a namespace."""
    draft = Draft(sources)
    for group in draft.of_kind(QuotaGroup):
        draft.groups[group.name] = Made(group.object.spec, group, *_metadata(group))
    for flavor in draft.of_kind(FlavorObject):
        draft.flavors[flavor.name] = Made(flavor.object.spec, flavor, *_metadata(flavor))
    import_elastic_quotas(draft)
    import_kueue(draft)
    import_volcano(draft)
    import_resource_quotas(draft)
    for each in sources:
        for path in each.unread:
            draft.note(each, path, f"not carried over: {_WHY_UNREAD.get(path, 'fairweir has no such field')}")
    origins = [each.origin for each in draft.groups.values()]
    origins += [each.origin for each in draft.flavors.values()]
    for origin in dict.fromkeys(origins):
        for field, keys in _left_behind(origin):
            draft.note(origin, field, f"not copied: {', '.join(keys)}")
    return draft


def limits_its_namespace(item: Object) -> bool:
    is_plugins = isinstance(item, ElasticQuota) and item.api_version == PLUGIN_ELASTIC_QUOTAS.api_version
    return is_plugins or isinstance(item, ResourceQuota | kueue.LocalQueue)


def _metadata(own: Source[Object]) -> tuple[dict[str, str], dict[str, str]]:
    """fairweir's own kinds pass through, since what is imported may refer to them."""
    annotations = {key: text for key, text in own.annotations.items() if key != _LAST_APPLIED}
    return dict(own.object.metadata.labels), annotations


def _left_behind(source: Source[Object]) -> Iterator[tuple[str, list[str]]]:
    """A copy of Helm's or Argo CD's labels would make them take the new object for their own."""
    if isinstance(source.object, QuotaGroup | FlavorObject):
        return
    read = _READ_KEYS | _READ_ON_ELASTIC_QUOTA if isinstance(source.object, ElasticQuota) else _READ_KEYS
    for field, given in (("labels", source.object.metadata.labels), ("annotations", source.annotations)):
        if keys := sorted(given.keys() - read):
            yield f"metadata.{field}", keys
