"""Which group a pod belongs to."""

from __future__ import annotations

from collections.abc import Mapping

from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.spec import DEFAULT, SYSTEM, QuotaSpec
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.state.namespaces import Namespaces

_OWN, _LISTED, _SELECTED = range(3)
_Rank = tuple[int, bool, float, str]
"""Of a claim: how it is made, whether its group is faulty, and that group's age and name. The least wins."""


def own_namespace(spec: QuotaSpec) -> tuple[str, ...]:
    return (spec.name,) if spec.name == spec.namespace else ()


class Membership:
    """The group that the pod names; else the one named after its namespace, one that claims it, or default."""

    def __init__(self, tree: QuotaTree, options: Options) -> None:
        self._groups, self._options = tree.groups, options
        self._claims: dict[str, dict[str, _Rank]] = {}
        """For each namespace, the groups that want it and their rank."""
        self._homes: dict[str, str] = {}
        self.namespaces = Namespaces(options.system_namespaces or ())
        self.former_homes: dict[str, str] = {}
        """By namespace: the group that it has just lost. Meanwhile its pods may not start in the default group."""

    def home(self, namespace: str) -> str:
        """The group of the namespace's pods that name none."""
        return self._homes.get(namespace, DEFAULT)

    def claimants(self, namespace: str) -> list[str]:
        """The groups that list the namespace, the one with the best right to it first."""
        names = [rank[-1] for rank in sorted(self._claims.get(namespace, {}).values())]
        return [name for name in names if namespace in self._groups[name].spec.namespaces]

    def claimed_by(self, spec: QuotaSpec) -> set[str]:
        """The namespaces that the spec asks for in any way. Another group may have a better right to some."""
        return {*spec.namespaces, *own_namespace(spec), *self.namespaces.selected_by(spec.namespace_selector)}

    def is_selected(self, namespace: str) -> bool:
        """Whether it is a selector that gives the namespace its group."""
        return namespace in self._homes and self._claims[namespace][self._homes[namespace]][0] == _SELECTED

    def home_with(self, namespace: str, labels: Mapping[str, str] | None) -> str:
        """The namespace's group, if it had these labels."""
        claims = self._claims_with(namespace, labels)
        return min(claims.values())[-1] if claims else DEFAULT

    def update(self, old: QuotaSpec | None, new: QuotaSpec | None, faulty: bool = False) -> set[str]:
        """Follow an edit. Returns the namespaces that it touches."""
        touched: set[str] = set()
        if old:
            for namespace in self.claimed_by(old):
                del self._claims[namespace][old.name]
                touched.add(namespace)
            self.namespaces.put_selector(old.name, None)
        if new:
            self.namespaces.put_selector(new.name, new.namespace_selector)
            named = dict.fromkeys(new.namespaces, _LISTED) | dict.fromkeys(own_namespace(new), _OWN)
            for namespace in self.claimed_by(new):
                rank = (named.get(namespace, _SELECTED), faulty, new.created, new.name)
                self._claims.setdefault(namespace, {})[new.name] = rank
                touched.add(namespace)
        for namespace in touched:
            self._settle(namespace)
        return touched

    def put_namespace(self, namespace: str, labels: Mapping[str, str] | None) -> None:
        self._claims[namespace] = self._claims_with(namespace, labels)
        self.namespaces.put(namespace, labels)
        self._settle(namespace)

    def _claims_with(self, namespace: str, labels: Mapping[str, str] | None) -> dict[str, _Rank]:
        groups = (self._groups[name] for name in self.namespaces.selecting(namespace, labels))
        selecting = {
            each.name: (_SELECTED, bool(each.spec_error), each.spec.created, each.name) for each in groups
        }
        return selecting | {
            name: rank for name, rank in self._claims.get(namespace, {}).items() if rank[0] != _SELECTED
        }

    def _settle(self, namespace: str) -> None:
        if self._claims[namespace]:
            self._homes[namespace] = min(self._claims[namespace].values())[-1]
        else:
            del self._claims[namespace]
            self._homes.pop(namespace, None)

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
            if home == DEFAULT and self._may_be_selected(namespace):
                return name, Reason.UNKNOWN_NAMESPACE
            if options.require_group:
                return name, Reason.NO_GROUP
        return name, Reason.INVALID_GROUP if self._groups[name].placement_error else None

    def _may_be_selected(self, namespace: str) -> bool:
        """A pod may be seen before its namespace is."""
        known = self.namespaces
        return self._options.in_cluster and bool(known.selectors) and namespace not in known.labels

    def _may_name(self, name: str, namespace: str, home: str) -> bool:
        options = self._options
        if name == SYSTEM:
            if options.system_namespaces is None:
                return not options.restrict_namespaces
            return namespace in options.system_namespaces
        if options.restrict_namespaces:
            return any(group.name == home for group in self._groups[name].lineage())
        return name != DEFAULT or options.system_namespaces is None
