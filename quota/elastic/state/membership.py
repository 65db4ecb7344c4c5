"""Which group a pod belongs to."""

from __future__ import annotations

from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.spec import DEFAULT, SYSTEM, QuotaSpec
from quota.elastic.sharing.tree import QuotaTree


def own_namespace(spec: QuotaSpec) -> tuple[str, ...]:
    return (spec.name,) if spec.name == spec.namespace else ()


class Membership:
    """The group that the pod names; else the one named after its namespace, one that claims it, or default."""

    def __init__(self, tree: QuotaTree, options: Options) -> None:
        self._groups, self._options = tree.groups, options
        self._claims: dict[str, dict[str, tuple[bool, bool, float, str]]] = {}
        """For each namespace, the groups that want it and their rank."""
        self._homes: dict[str, str] = {}
        self.former_homes: dict[str, str] = {}
        """By namespace: the group that it has just lost. Meanwhile its pods may not start in the default group."""

    def home(self, namespace: str) -> str:
        """The group of the namespace's pods that name none."""
        return self._homes.get(namespace, DEFAULT)

    def claimants(self, namespace: str) -> list[str]:
        """The groups that list the namespace, the one with the best right to it first."""
        names = [rank[-1] for rank in sorted(self._claims.get(namespace, {}).values())]
        return [name for name in names if namespace in self._groups[name].spec.namespaces]

    def update(self, old: QuotaSpec | None, new: QuotaSpec | None, faulty: bool = False) -> set[str]:
        """Follow an edit. Returns the namespaces that it touches."""
        touched: set[str] = set()
        if old:
            for namespace in {*old.namespaces, *own_namespace(old)}:
                del self._claims[namespace][old.name]
                touched.add(namespace)
        if new:
            for namespace in {*new.namespaces, *own_namespace(new)}:
                rank = (namespace not in own_namespace(new), faulty, new.created, new.name)
                self._claims.setdefault(namespace, {})[new.name] = rank
                touched.add(namespace)
        for namespace in touched:
            if self._claims[namespace]:
                self._homes[namespace] = min(self._claims[namespace].values())[-1]
            else:
                del self._claims[namespace], self._homes[namespace]
        return touched

    def of(self, pod: QuotaPod) -> tuple[str, Reason | None]:
        """`resolve`, for one pod."""
        found = self.resolve(pod.quota, pod.namespace)
        if pod.unknown_devices and not (found[1] or pod.over_limit):
            return found[0], Reason.UNKNOWN_DEVICES
        return (found[0], Reason.TOO_COMPLEX) if pod.over_limit else found

    def refusal(self, info: PodInfo, reason: Reason) -> Decision:
        pod = info.pod
        name = self.former_homes[pod.namespace] if reason is Reason.GROUP_REMOVED else pod.quota or info.group
        if reason is Reason.UNKNOWN_DEVICES:
            return Decision(False, reason, name, detail=pod.unknown_devices)
        return Decision(
            False, reason, name, detail=pod.over_limit or self._groups[info.group].placement_error
        )

    def resolve(self, label: str, namespace: str) -> tuple[str, Reason | None]:
        """The group that the pod counts in if it runs, and why it may not start there, if it may not."""
        options = self._options
        home = self._homes.get(namespace, DEFAULT)
        name = label or home
        if name not in self._groups:
            if options.restrict_namespaces:
                return home, Reason.UNKNOWN_GROUP
            return DEFAULT, Reason.UNKNOWN_GROUP if options.in_cluster or options.require_group else None
        if name != home and not self._may_name(name, namespace, home):
            return home, Reason.FORBIDDEN_GROUP
        if name == DEFAULT and namespace not in (options.system_namespaces or ()):
            if home == DEFAULT and namespace in self.former_homes:
                return name, Reason.GROUP_REMOVED
            if options.require_group:
                return name, Reason.NO_GROUP
        return name, Reason.INVALID_GROUP if self._groups[name].placement_error else None

    def _may_name(self, name: str, namespace: str, home: str) -> bool:
        options = self._options
        if name == SYSTEM:
            if options.system_namespaces is None:
                return not options.restrict_namespaces
            return namespace in options.system_namespaces
        if options.restrict_namespaces:
            return any(group.name == home for group in self._groups[name].lineage())
        return name != DEFAULT or options.system_namespaces is None
