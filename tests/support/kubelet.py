"""What a kubelet would do for a sandbox's fake nodes, from a thread."""

import http.client
import threading
from datetime import UTC, datetime

from quota.objects.kinds import NODES, PODS
from tests.support.admin import RefusedError


class Routine:
    """Repeats a step until stopped. It outlasts an API server that is away and objects that have changed."""

    def __init__(self, step, interval):
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(step, interval), daemon=True)
        self._thread.start()

    def _run(self, step, interval):
        while not self._stopped.wait(interval):
            try:
                step()
            except (OSError, http.client.HTTPException, RefusedError):
                continue

    def stop(self):
        self._stopped.set()
        self._thread.join()


def run_pods(admin, namespaces, down=()):
    """Mark bound pods Running and Ready, and remove the terminating ones, on all but the nodes that are `down`."""
    conditions = [{"type": name, "status": "True"} for name in ("Initialized", "ContainersReady", "Ready")]
    for namespace in namespaces:
        for pod in admin.list(PODS, namespace, fieldSelector="spec.nodeName!="):
            if pod["spec"]["nodeName"] in down:
                continue
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                admin.delete(pod, ignore=[404])
            elif pod["status"]["phase"] == "Pending":
                change = {
                    "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
                    "status": {"phase": "Running", "conditions": conditions},
                }
                admin.patch(pod, change, "status", style="strategic-merge", ignore=[404, 409])


def renew_leases(admin, selector):
    """Without this, a real cluster's node controller declares fake nodes unreachable within a minute."""
    for node in admin.list(NODES, labelSelector=selector):
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "namespace": "kube-node-lease", "ownerReferences": [owner]},
            "spec": {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")},
        }
        if admin.patch(lease, lease, ignore=[404]) is None:
            admin.create(lease)
