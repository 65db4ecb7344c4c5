"""Replicas that share a Lease on one machine, and a load for them."""

import json
from collections import Counter
from datetime import UTC, datetime

import grpc

from quota.objects.kinds import PODS
from server.controllers.lease import LEASES
from server.rpc.generated import scheduler_pb2
from tests.support import sidecar as sidecars
from tests.support.kube_scheduler import Scheduler, scheduler_config
from tests.support.sandbox_objects import QUOTA_PREFIX


def lease(cluster):
    return cluster.manifest(LEASES, cluster.scheduler_name)


def renew(cluster, holder, seconds):
    """Write the Lease as a scheduler would whose clock is years behind."""
    now = datetime.now(UTC).strftime("2001-01-01T%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}
    cluster.patch(lease(cluster), {"spec": spec})


def is_active(sidecar) -> bool:
    try:
        sidecar.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod={"uid": "probe"}), timeout=60)
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.UNAVAILABLE:
            raise
        return False
    return True


def ask_filter(sidecar, pod) -> dict:
    return json.loads(sidecars.http(f"{sidecar.extender_url}/filter", {"Pod": pod, "NodeNames": ["node"]})[1])


def group_of(pod) -> str:
    return pod["metadata"]["labels"][QUOTA_PREFIX + "name"]


def cpu_of(pod) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def bound_cpu(pods) -> Counter:
    used = Counter()
    for pod in pods:
        if "nodeName" in pod["spec"]:
            used[group_of(pod)] += cpu_of(pod)
    return used


class _SchedulerOnHost(Scheduler):
    """In a UTS namespace of its own, as in a pod, since its identity starts with its host's name."""

    def __init__(self, host, *arguments):
        self._wrapper = ["unshare", "-Uru", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        super().__init__(*arguments)

    def start(self):
        if self.command[0] != self._wrapper[0]:
            self.command = [*self._wrapper, *self.command]
        super().start()


class Replica:
    """A sidecar and its scheduler. The options are those of `scheduler_config`."""

    def __init__(self, cluster, stack, name, *flags, bind=False, **options):
        self._cluster, self.name = cluster, name
        election = [f"--lease={cluster.namespace}/{cluster.scheduler_name}", f"--lease-identity={name}"]
        self.sidecar = stack.sidecar(*election, *flags, bind=bind)
        config = scheduler_config(
            cluster.scheduler_name,
            self.sidecar.extender_url,
            bind=bind,
            lease_namespace=cluster.namespace,
            **options,
        )
        self.scheduler = _SchedulerOnHost(name, cluster.control_plane, config, cluster.kubeconfig)
        stack.callback(self.scheduler.kill)

    @property
    def holds_lease(self) -> bool:
        current = self._cluster.refresh(lease(self._cluster))
        return bool(current) and current["spec"].get("holderIdentity", "").startswith(f"{self.name}_")

    def revive(self):
        """Start again whatever has ended, as a kubelet would. A scheduler exits when it loses the Lease."""
        for container in (self.sidecar, self.scheduler):
            if not container.running:
                container.start()

    def kill(self):
        self.sidecar.kill()
        self.scheduler.kill()

    def hand_over(self):
        self.scheduler.terminate()


class GateReplica:
    """A server that stands for election itself."""

    def __init__(self, cluster, stack, name, *flags, **_):
        self.name = name
        self.sidecar = stack.sidecar(f"--elect={cluster.namespace}/{cluster.scheduler_name}", *flags)
        self.kill, self.hand_over = self.sidecar.kill, self.sidecar.terminate

    @property
    def holds_lease(self) -> bool:
        return is_active(self.sidecar)

    def revive(self):
        if not self.sidecar.running:
            self.sidecar.start()


class Churn:
    """A load that keeps every group full, with a short queue, and knows the most that each ever had bound.

    Use falls only when this load ends a pod, so it peaks at the revision before that, which etcd still has.
    """

    def __init__(self, cluster, chance, groups):
        self._cluster, self._chance, self._groups = cluster, chance, groups
        self.peaks = Counter()
        self.ever_bound = set()

    def step(self):
        cluster, chance, pods = self._cluster, self._chance, self.look()
        bound = [pod for pod in pods if "nodeName" in pod["spec"]]
        if len(pods) - len(bound) < 15:
            name, cpu = f"pod-{chance.getrandbits(48):x}", str(chance.randint(1, 3))
            cluster.create(cluster.pod(name, {"cpu": cpu}, quota=chance.choice(self._groups)))
            return
        if bound and chance.random() < 0.8:
            ended = cluster.finish(chance.choice(bound))
        else:
            ended = cluster.delete(chance.choice(pods))
        for revision in self._revisions_before(ended, pods):
            self.look(resourceVersion=revision, resourceVersionMatch="Exact")
        cluster.delete(ended, ignore=[404])

    def _revisions_before(self, ended, listed):
        """A deletion takes two writes. If another client's patch does the second, the reply has no revision."""
        if revision := ended["metadata"].get("resourceVersion"):
            return [int(revision) - 1]
        now = self._cluster.request("GET", f"/api/v1/namespaces/{self._cluster.namespace}/pods", limit=1)
        last_seen = max(int(pod["metadata"]["resourceVersion"]) for pod in listed)
        return range(last_seen, int(now["metadata"]["resourceVersion"]))

    def look(self, **when):
        """The pods that have not finished."""
        pods = self._cluster.list(PODS, fieldSelector="status.phase!=Succeeded", **when)
        self.peaks |= bound_cpu(pods)
        self.ever_bound.update(pod["metadata"]["uid"] for pod in pods if "nodeName" in pod["spec"])
        return pods
