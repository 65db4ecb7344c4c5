"""Which namespaces a ClusterQueue's group gets. In Kueue a job names a LocalQueue; here a namespace has one group."""

from __future__ import annotations

from collections.abc import Mapping

from quota.importing.draft import CannotImportError, Draft, Source, without_pods
from quota.objects import LabelSelector
from quota.objects.kueue import ClusterQueue, LocalQueue

STOPPED = "not carried over: its pods will start; a max of 0 holds them"


def namespaces_by_queue(draft: Draft, groups: Mapping[str, str]) -> dict[str, list[str]]:
    """`groups` and the result are by ClusterQueue. Kueue's own default is the LocalQueue that is called `default`."""
    queues = {each.name: each.object for each in draft.of_kind(ClusterQueue)}
    found: dict[str, list[str]] = {name: [] for name in queues}
    for each in sorted(draft.of_kind(LocalQueue), key=lambda each: each.name != "default"):
        namespace, target = each.object.metadata.namespace, each.object.spec.cluster_queue
        if target not in queues:
            raise CannotImportError(
                each, "spec.clusterQueue", f"the ClusterQueue {target} is not in the input"
            )
        if each.object.spec.stop_policy != "None":
            draft.note(each, "spec.stopPolicy", STOPPED)
        if (
            _is_allowed(draft, each, namespace, queues[target].spec.namespace_selector)
            and draft.claim(namespace, groups[target], each, "spec.clusterQueue")
            and namespace not in found[target]
        ):
            found[target].append(namespace)
    return found


def _is_allowed(
    draft: Draft, local: Source[LocalQueue], namespace: str, selector: LabelSelector | None
) -> bool:
    if selector and not draft.can_match(selector, namespace):
        text = (
            "its ClusterQueue's namespaceSelector is taken to allow the namespace, which is not in the input"
        )
        draft.note(local, "spec.clusterQueue", text)
        return True
    if selector and selector.matches(draft.labels_of(namespace)):
        return True
    text = (
        "not carried over: its ClusterQueue's namespaceSelector does not allow the namespace; "
        "pods with no group are not limited, unless --require-group makes them wait"
    )
    draft.note(local, "spec.clusterQueue", text)
    return False


def selector_of(
    draft: Draft, queue: Source[ClusterQueue], group: str, has_locals: bool
) -> LabelSelector | None:
    """For a ClusterQueue that no LocalQueue gave a namespace.

    Its selector only says who may submit, so it stands in for LocalQueues just where the input has none.
    """
    selector = queue.object.spec.namespace_selector
    if selector and selector.text and not has_locals:
        text = "the input has no LocalQueue, so the group gets every namespace that this allows"
        draft.note(queue, "spec.namespaceSelector", text)
        return selector
    text = f"no LocalQueue in the input gives the group a namespace, {without_pods(group)}"
    draft.note(queue, "spec.namespaceSelector", text)
    return None
