"""What is true of an untidy cluster at one moment, worked out from nothing. It shares no code with the engine."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from tests.support.naive_sharing import Share, divide
from tests.support.untidy_clusters import CPU, GPU, Workload


@dataclass(frozen=True, eq=False)
class Pod:
    uid: str
    of: Workload
    created: float
    node: str = ""
    is_terminating: bool = False
    owner: str = ""
    """The UID of the pod that owns it."""

    @property
    def controller(self):
        return (self.owner or self.uid) if self.of.kind == "Driver" else self.of.name

    @property
    def order(self):
        return -self.of.priority, self.created


class Facts:
    """A pod that is terminating on a node that is not ready is past its grace period, and counts for nothing."""

    def __init__(self, cluster, pods):
        self.cluster, self.groups, self._uses = cluster, cluster.groups, {}
        self._mins = {}
        self.nodes = {node.name: node for node in cluster.nodes}
        self.bound = frozenset(
            pod for pod in pods if pod.node and (self.nodes[pod.node].is_ready or not pod.is_terminating)
        )
        self.staying = frozenset(pod for pod in self.bound if not pod.is_terminating)
        self.waiting = sorted(
            (pod for pod in pods if not (pod.node or pod.is_terminating)), key=lambda p: p.order
        )

    def path(self, name):
        """The group and its ancestors. The default group has none."""
        return [name, *self.path(self.groups[name].parent)] if name else []

    def counted(self, workload):
        counts = self.groups[workload.group].max if workload.group else ()
        return [each for each in workload.requests if each in counts]

    def use(self, pods):
        """By group or node, and resource. A group's use of what it does not count is there too."""
        pods = frozenset(pods)
        if pods not in self._uses:
            used = self._uses[pods] = Counter()
            for pod in pods:
                for where in (*self.path(pod.of.group), pod.node):
                    for resource, amount in pod.of.requests.items():
                        used[where, resource] += amount
        return self._uses[pods]

    def running(self, workload, pods=None):
        return [pod for pod in (self.staying if pods is None else pods) if pod.of is workload]

    def needs(self, workload):
        """How many more of its pods must start together. 0 for lone pods, and for a gang that is whole."""
        return max(0, workload.gang_size - len(self.running(workload)))

    def unit(self, pod):
        """The waiting pod; or, as one pod with the age of the oldest, all that its gang needs."""
        if not (count := self.needs(pod.of)):
            return pod
        created = min(each.created for each in (*self.running(pod.of), *self.waiting) if each.of is pod.of)
        return replace(pod, of=pod.of.times(count), created=created)

    def domains(self, workload, nodes):
        """The lists of these nodes of which the workload must keep to one."""
        if not workload.topology:
            return [nodes]
        taken = [pod.node for pod in self.running(workload.member or workload)]
        values = {self.nodes[name].labels[workload.topology] for name in taken or nodes}
        return [
            [name for name in nodes if self.nodes[name].labels[workload.topology] == each] for each in values
        ]

    def can_place(self, workload, nodes, pods):
        """Whether one pod, or all that a gang needs, has room. Members are alike, so the first fit is the best."""
        member = workload.member or workload
        for domain in self.domains(workload, nodes):
            taken, left = set(pods), workload.requests[CPU] // member.requests[CPU]
            for node in domain:
                while left and self.has_room(member, node, taken):
                    taken.add(Pod("", member, 0, node))
                    left -= 1
            if not left:
                return True
        return False

    def accepting(self, workload):
        workload = workload.member or workload
        return [
            node.name
            for node in self.nodes.values()
            if node.is_ready
            and node.state != "cordoned"
            and workload.selector.items() <= node.labels.items()
            and (workload.tolerates or not node.is_tainted)
            and all(amount <= node.allocatable[each] for each, amount in workload.requests.items())
        ]

    def clashing(self, workload, node, pods):
        """The pods whose host port, or whose anti-affinity, keeps the workload off the node."""

        workload = workload.member or workload

        def domain(name):
            return self.nodes[name].labels.get(workload.spreads_by, name)

        return {
            pod
            for pod in pods
            if (workload.has_port and pod.of.has_port and pod.node == node)
            or (workload.spreads_by and pod.of is workload and domain(pod.node) == domain(node))
        }

    def node_lack(self, workload, node, pods):
        """The resources of which the node has too little."""
        used, size = self.use(pods), self.nodes[node].allocatable
        return {each for each, amount in workload.requests.items() if used[node, each] + amount > size[each]}

    def has_room(self, workload, node, pods):
        return not (self.node_lack(workload, node, pods) or self.clashing(workload, node, pods))

    def over(self, workload, pods, limit):
        """The groups and resources at which one more pod would pass `limit(group, resource)`."""
        used = self.use(pods)
        return {
            (name, each)
            for name in self.path(workload.group)
            for each in self.counted(workload)
            if used[name, each] + workload.requests[each] > limit(name, each)
            and not (limit == self.runtime and self._is_kept_below(name, each, workload, used))
        }

    def _is_kept_below(self, name, resource, workload, used):
        """An ancestor's runtime does not hold back what is within its max, and within a min that is not lent."""
        path, amount = self.path(workload.group), workload.requests[resource]
        return used[name, resource] + amount <= self.max(name, resource) and any(
            used[it, resource] + amount <= min(self.groups[it].unlent(resource), self.min(it, resource))
            for it in path[: path.index(name)]
        )

    def idle_below(self, name, resource, used):
        """The mins that are neither lent nor used, below a group or, for the empty name, in the pool."""
        return sum(
            max(
                self.idle_below(each.name, resource, used),
                min(each.unlent(resource), self.min(each.name, resource)) - used[each.name, resource],
            )
            for each in self.groups.values()
            if each.parent == name and resource.partition("@")[0] in each.max
        )

    def on_unlent(self, workload, pods):
        """The groups, with the empty name for the pool, and resources at which one more pod takes what is not lent."""
        before, found, path = self.use(pods), set(), self.path(workload.group)
        after = before + Counter({(name, each): n for name in path for each, n in workload.requests.items()})
        for each in self.counted(workload):
            if not any(group.unlent(each) for group in self.groups.values()):
                continue
            tops = [it.name for it in self.groups.values() if not it.parent and each in it.max]
            for name in (*path, ""):
                was, idle = (self.idle_below(name, each, used) for used in (before, after))
                taken = after[name, each] if name else sum(after[top, each] for top in tops)
                limit = self.max(name, each) if name else self.pool[each]
                if idle and was - idle < workload.requests[each] and taken + idle > limit:
                    found.add((name, each))
        return found

    def use_with_unlent(self, pods, resources):
        """Of these resources, a parent counts as using what the groups below it keep idle."""
        used = self.use(pods)
        return used + Counter(
            {(it, r): self.idle_below(it, r, used) for it in self.groups for r in resources}
        )

    def is_past_its_min(self, workload, pods):
        """Whether it is non-preemptible, and would take such use past its group's min."""
        if not (workload.non_preemptible and workload.group):
            return False
        used, promised = (
            self.use(pod for pod in pods if pod.of.non_preemptible),
            self.groups[workload.group].min,
        )
        return any(
            used[workload.group, r] + n > promised[r] for r, n in workload.requests.items() if r in promised
        )

    def is_within_min(self, workload, pods):
        """On each resource that its own group's min names."""
        promised = self.groups[workload.group].min if workload.group else {}
        named = [each for each in workload.requests if each in promised and (each == GPU or promised[each])]
        return bool(named) and not {(workload.group, each) for each in named} & self.over(
            workload, pods, self.min
        )

    @cached_property
    def demand(self):
        """The waiting pods that could ever run. Of a controller's pods that repel each other, one for each place."""
        found, taken = [], set(self.bound)
        for pod in self.waiting:
            own = [each for each in taken if each.controller == pod.controller]
            places = [node for node in self.accepting(pod.of) if not self.clashing(pod.of, node, own)]
            if places and not self.over(pod.of, (), self.max):
                found.append(pod)
                taken.add(replace(pod, node=places[0]))
        for of in {pod.of for pod in found if self.needs(pod.of)}:
            members, whole = [pod for pod in found if pod.of is of], of.times(of.gang_size)
            could_run = (
                len(members) >= self.needs(of)
                and not self.over(whole, (), self.max)
                and self.can_place(of.times(self.needs(of)), self.accepting(of), self.running(of))
            )
            found = [pod for pod in found if could_run or pod.of is not of]
        return found

    def max(self, name, resource):
        return self.groups[name].max[resource]

    def runtime(self, name, resource):
        return self._shares[name, resource].runtime

    def min(self, name, resource):
        """The effective min."""
        if (name, resource) not in self._mins:
            group = self.groups[name]
            total = self.min(group.parent, resource) if group.parent else self.pool[resource]
            siblings = (each for each in self.groups.values() if each.parent == group.parent)
            mins = sum(each.min.get(resource, 0) for each in siblings)
            self._mins[name, resource] = group.min.get(resource, 0) * min(total, mins) // (mins or 1)
        return self._mins[name, resource]

    @cached_property
    def pool(self):
        used, pool = self.use(self.bound), Counter()
        for node in self.nodes.values():
            for each in (CPU, GPU):
                offered = 0 if node.state in ("dead", "cordoned") else node.allocatable[each]
                pool[each] += max(offered, used[node.name, each])
        for pod in self.bound:
            pool.subtract({} if pod.of.group else pod.of.requests)
        return pool

    @cached_property
    def _shares(self):
        demand = self.use([*self.bound, *self.demand])
        shares = {}

        def children(parent, resource):
            found = []
            for group in self.groups.values():
                if group.parent == parent and resource in group.max:
                    share = shares[group.name, resource] = Share(
                        group.name,
                        group.min.get(resource, 0),
                        group.max[resource],
                        group.weight[resource],
                        group.lends,
                        lending_limit=group.lending_limit.get(resource, math.inf),
                    )
                    share.children = children(group.name, resource)
                    asked = (
                        sum(each.capped_request for each in share.children)
                        if group.is_parent
                        else demand[group.name, resource]
                    )
                    share.request = max(asked, share.unlent)
                    found.append(share)
            return found

        def share_out(total, among):
            divide(total, among, scale_min=True, keeps_mins=True)
            for each in among:
                share_out(each.runtime, each.children)

        for resource in (CPU, GPU):
            share_out(self.pool[resource], children("", resource))
        return shares
