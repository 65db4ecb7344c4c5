"""Seeded untidy clusters and what happens in them, as plain data. It knows nothing of the engine."""

import json
import math
import random
from dataclasses import dataclass, field, replace

CPU, GPU = "cpu", "example.com/gpu"
"""Amounts of cpu are in millicores."""
TAINT = "example.com/reserved"
PORT = 29500


@dataclass
class Node:
    name: str
    size: dict
    labels: dict
    is_tainted: bool = False
    state: str = "up"
    """`up`, `cordoned`, `failing` (not ready for a moment), `dead` (for long) or `no plugin` (it reports no GPU)."""

    @property
    def allocatable(self):
        return self.size | {GPU: 0} if self.state == "no plugin" else self.size

    @property
    def is_ready(self):
        return self.state not in ("failing", "dead")


@dataclass(frozen=True)
class Group:
    name: str
    parent: str
    min: dict
    max: dict
    """It names the resources that the group counts."""
    weight: dict
    lends: bool
    is_parent: bool
    lending_limit: dict = field(default_factory=dict)

    def unlent(self, resource):
        """The part of its min that it keeps for itself. The limit on a plain resource is that on its flavors too."""
        least, plain = self.min.get(resource, 0), resource.partition("@")[0]
        return max(0, least - self.lending_limit.get(plain, least)) if self.lends else least


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    group: str
    """Empty for the default group."""
    kind: str
    """A `Job` or `Deployment` replaces its pods. Of a `Driver`, the first pod owns the others, and none is replaced."""
    replicas: int
    requests: dict
    priority: int = 0
    selector: dict = field(default_factory=dict)
    tolerates: bool = False
    has_port: bool = False
    spreads_by: str = ""
    """The topology key of its anti-affinity to its own pods."""
    non_preemptible: bool = False
    min_available: int | None = None
    """Of its PodDisruptionBudget."""
    grace: int = 30
    gang_size: int = 0
    topology: str = ""
    member: "Workload | None" = None
    """Of several pods taken as one: what each of them is."""

    def times(self, count):
        return replace(self, requests={name: n * count for name, n in self.requests.items()}, member=self)


@dataclass
class Cluster:
    nodes: list
    groups: dict
    backfill: bool
    reserve_after: float
    steps: list
    """Each is a list of ("submit", workload), ("finish", number) and ("node", name, state), after which it settles."""
    flavors: tuple = ()
    """Each is also the value of its nodes' label `model`."""


def untidy_cluster(seed, gangs=False, lending_limits=True):
    rng = random.Random(seed)
    nodes = [_node(rng, f"n{number}") for number in range(rng.randint(2, 5))]
    total = {each: sum(node.size[each] for node in nodes) for each in (CPU, GPU)}
    groups, promised = (
        {},
        {each: int(amount * rng.choice([0.7, 1, 1, 1.2])) for each, amount in total.items()},
    )
    _grow(rng, groups, "", promised, total, depth=1)
    if lending_limits:
        _limit_lending(random.Random(f"lending {seed}"), groups)
    leaves = [name for name, group in groups.items() if not group.is_parent]
    steps, serial = [], iter(range(1000))
    for number in range(rng.randint(3, 5)):
        # The early waves come from few groups, so that they borrow what the later ones want back.
        senders = rng.sample(leaves, min(len(leaves), 1 + (number > 0))) + [""] * (rng.random() < 0.08)
        steps.append(
            [
                ("submit", _workload(rng, f"w{next(serial)}", name, nodes))
                for name in senders
                for _ in range(rng.randint(1, 3 if name else 1))
            ]
        )
        if rng.random() < 0.5:
            steps.append([("finish", rng.randrange(1000)) for _ in range(rng.randint(1, 3))])
        if rng.random() < 0.2:
            state = rng.choice(["dead", "dead", "failing", "cordoned", "no plugin", "up"])
            steps.append([("node", rng.choice(nodes).name, state)])
    cluster = Cluster(nodes, groups, rng.random() < 0.6, rng.choice([math.inf, math.inf, 0]), steps)
    for step in steps if gangs else ():
        step[:] = [("submit", _as_gang(rng, each[1])) if each[0] == "submit" else each for each in step]
    return cluster


def _limit_lending(rng, groups):
    """In a quarter of the clusters, at any depth. It draws from a stream of its own, so the rest of a seed stays."""
    for name, group in groups.items() if rng.random() < 0.25 else ():
        limits = {each: rng.randint(0, least) for each, least in group.min.items() if rng.random() < 0.7}
        if group.lends and rng.random() < 0.4:
            groups[name] = replace(group, lending_limit=limits)


def _as_gang(rng, workload):
    """Most workloads that can be. Some have surplus members, and a few lack one."""
    if workload.kind == "Driver" or workload.replicas == 1 or rng.random() < 0.3:
        return workload
    size = rng.choice([workload.replicas] * 12 + [2] * 5 + [workload.replicas + 1])
    return replace(workload, gang_size=size, topology=rng.choice(["", "", "", "zone"]))


def _node(rng, name):
    cores, gpus = rng.choice([(16, 8), (16, 8), (8, 4), (12, 4), (4, 2), (8, 0)])
    labels = {"model": rng.choice("ab"), "zone": rng.choice("xy")}
    state = "dead" if rng.random() < 0.06 else "up"
    return Node(name, {CPU: 1000 * cores, GPU: gpus}, labels, rng.random() < 0.2, state)


def _grow(rng, groups, parent, promised, total, depth):
    """Adds the children of a parent, which divide `promised`. Some have no min, or count only one resource."""
    count, left = rng.randint(2, 3), dict(promised)
    for number in range(count):
        name = f"{parent or 'g'}{number}"
        counted = list(groups[parent].max) if parent else rng.choice([[CPU, GPU]] * 6 + [[GPU]] * 3 + [[CPU]])
        unit = {CPU: 1000, GPU: 1}
        part = 0 if rng.random() < 0.15 else 1 if number == count - 1 else rng.uniform(0.2, 0.7)
        own = {
            each: int(left.get(each, 0) * part) // unit[each] * unit[each]
            for each in counted
            if each == GPU or rng.random() < 0.75
        }
        left = {each: amount - own.get(each, 0) for each, amount in left.items()}
        ceilings = {
            each: max(own.get(each, 0), total[each] // rng.choice([1, 1, 1, 2]), unit[each])
            for each in counted
        }
        weight = {each: rng.choice([0, *[1, 2, 3] * 4]) * unit[each] for each in counted}
        is_parent = depth < 3 and rng.random() < 0.5 - 0.12 * depth
        groups[name] = Group(
            name,
            parent,
            own,
            ceilings,
            weight if rng.random() < 0.3 and any(weight.values()) else ceilings,
            rng.random() < 0.95,
            is_parent,
        )
        if is_parent:
            _grow(rng, groups, name, own, total, depth + 1)


def _workload(rng, name, group, nodes):
    gpus = rng.choice([0, 1, 1, 1, 1, 2, 2, 4, 8])
    cores = rng.choice([1, 2, 4]) if not gpus else gpus * rng.choice([1, 1, 2])
    kind = rng.choice(["Job"] * 5 + ["Deployment"] * 4 + ["Driver"])
    replicas = rng.randint(1, 6 if gpus < 2 else 3)
    selector = rng.choice(
        [{}] * 8 + [{"model": rng.choice(nodes).labels["model"]}] * 4 + [{"zone": "x"}, {"model": "c"}]
    )
    return Workload(
        name,
        group,
        kind,
        replicas,
        {CPU: 1000 * cores} | ({GPU: gpus} if gpus else {}),
        priority=rng.choice([0, 0, 0, 0, 10, 100]),
        selector=selector,
        tolerates=rng.random() < 0.25,
        has_port=rng.random() < 0.07,
        spreads_by=rng.choice(["kubernetes.io/hostname"] * 2 + ["zone"] + [""] * 27),
        non_preemptible=rng.random() < 0.05,
        min_available=rng.randint(1, replicas) if kind == "Deployment" and rng.random() < 0.25 else None,
        grace=rng.choice([0, 5, 30, 30, 5000]),
    )


def pod_template(workload, make):
    """`make` is a `SandboxObjects`. Returns the arguments for its `pod`, `job` and `deployment`."""
    labels = {"app": workload.name}
    if workload.non_preemptible:
        labels["quota.scheduling.koordinator.sh/preemptible"] = "false"
    requests = {
        name: f"{amount}m" if name == CPU else str(amount) for name, amount in workload.requests.items()
    }
    plain = make.template(requests)["spec"]
    options = {
        "quota": workload.group,
        "labels": labels,
        "nodeSelector": plain["nodeSelector"] | workload.selector,
        "tolerations": plain["tolerations"] + [{"key": TAINT, "operator": "Exists"}] * workload.tolerates,
        "terminationGracePeriodSeconds": workload.grace,
    }
    if workload.gang_size:
        declared = {
            "gang": workload.name,
            "gang-size": str(workload.gang_size),
            "gang-topology": workload.topology,
        }
        options["annotations"] = {f"fairweir.io/{key}": text for key, text in declared.items() if text}
    if workload.has_port:
        options["containers"] = [
            plain["containers"][0] | {"ports": [{"containerPort": PORT, "hostPort": PORT}]}
        ]
    if workload.spreads_by:
        term = {"topologyKey": workload.spreads_by, "labelSelector": {"matchLabels": {"app": workload.name}}}
        options["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return requests, options


def node_manifest(node, make, unready_since):
    """`unready_since` has a timestamp for `failing` and one for `dead`."""
    amounts = {CPU: f"{node.size[CPU]}m", GPU: str(node.allocatable[GPU])}
    manifest = make.node(node.name, amounts, labels=node.labels)
    manifest["spec"]["taints"] += [{"key": TAINT, "effect": "NoSchedule"}] * node.is_tainted
    manifest["spec"]["unschedulable"] = node.state == "cordoned"
    if not node.is_ready:
        manifest["spec"]["taints"].append({"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"})
        down = {"type": "Ready", "status": "Unknown", "lastTransitionTime": unready_since[node.state]}
        manifest["status"]["conditions"] = [down]
    return manifest


def quota_manifest(group, make):
    def text(amounts):
        return {name: f"{amount}m" if name == CPU else str(amount) for name, amount in amounts.items()}

    if group.lending_limit:
        limits = {
            "min": group.min,
            "max": group.max,
            "weight": group.weight,
            "lendingLimit": group.lending_limit,
        }
        return make.group(
            group.name, parent=group.parent, **{key: text(each) for key, each in limits.items()}
        )
    prefix = "quota.scheduling.koordinator.sh/"
    return make.quota(
        group.name,
        min=text(group.min),
        max=text(group.max),
        parent=group.parent,
        is_parent=group.is_parent,
        labels={prefix + "allow-lent-resource": str(group.lends).lower()},
        annotations={prefix + "shared-weight": json.dumps(text(group.weight))},
    )
