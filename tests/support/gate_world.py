"""A cluster in gate mode. Its scheduler asks nobody, is slow, and picks any node that a released pod allows."""

from msgspec.structs import replace

from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels, all_match
from quota.objects.pod import NodeSelector, NodeSelectorTerm
from tests.support.gang_world import GangWorld


class GateWorld(GangWorld):
    def __init__(self, *specs, stated=None, **more):
        self.released, self._stated = {}, stated
        """By UID, until the pod is bound."""
        super().__init__(*specs, gates=True, capacity=stated, **more)

    def restart(self):
        super().restart()
        for release in self.released.values():
            self._show(release)
        self.manager.restart_turns()

    def release(self):
        """Returns the UIDs of the pods that are released now."""
        self.run_pass()
        taken = [each for workload in self.manager.releases.take(100) for each in workload]
        for each in taken:
            self.released[each.pod.uid] = each
            self._show(each)
        return [each.pod.uid for each in taken]

    def allowed(self, uid):
        """The nodes that have room for a released pod, beside the pods that are nominated there."""
        pod, confinement = self.pods[uid], self.released[uid].confinement
        return [
            name
            for name in self.places(pod)
            if confinement.node_selector.items() <= self.nodes[name].labels.items()
            and all_match(confinement.term.match_expressions, self.nodes[name].labels)
            and all_match(confinement.term.match_fields, {"metadata.name": name})
            and self.has_room(name, self._with_nominees(pod, name))
        ]

    def place(self, uid, node=None):
        allowed = self.allowed(uid)
        assert allowed, f"{uid} was released, and has no room"
        planned = self.released[uid].planned_node
        self.bind(self.pods[uid], node or (planned if planned in allowed else self.rng.choice(allowed)))

    def bind(self, pod, place):
        self.released.pop(pod.uid, None)
        self.manager.releases.held.forget(pod.uid, is_bound=True)
        super().bind(pod, place)

    def delete(self, pod):
        self.released.pop(pod.uid, None)
        self.manager.releases.held.forget(pod.uid)
        super().delete(pod)

    def start(self):
        while self.release() or self.released:
            self.place(self.rng.choice(list(self.released)))
        return self.bound()

    def _with_nominees(self, pod, node):
        others = [it.pod for uid, it in self.released.items() if it.planned_node == node and uid != pod.uid]
        return replace(pod, requests=sum((each.requests for each in others), pod.requests))

    def _show(self, release):
        """As the watch would."""
        pod, confinement = self.pods[release.pod.uid], release.confinement
        placement = pod.placement or Placement()
        placement = replace(
            placement,
            node_selector=Labels({**placement.node_selector, **confinement.node_selector}),
            required=None if confinement.term == NodeSelectorTerm() else NodeSelector((confinement.term,)),
        )
        self.manager.releases.held.apply(
            replace(pod, placement=placement), release.flavor, release.planned_node
        )
