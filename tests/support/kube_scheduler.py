"""A real kube-scheduler that consults an extender."""

import json

from tests.support.daemon import Daemon, free_port
from tests.support.tools import require


def scheduler_config(name, extender_url, *, bind=False, ignorable=False, lease_namespace=None) -> dict:
    """With `lease_namespace`, it elects a leader through the Lease `name` there, with short terms."""
    extender = {
        "urlPrefix": extender_url,
        "filterVerb": "filter",
        "preemptVerb": "preempt",
        "bindVerb": "bind" if bind else "",
        "nodeCacheCapable": True,
        "ignorable": ignorable,
    }
    election = {
        "leaderElect": True,
        "resourceNamespace": lease_namespace,
        "resourceName": name,
        "leaseDuration": "6s",
        "renewDeadline": "5s",
        "retryPeriod": "500ms",
    }
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"qps": 5000, "burst": 5000},
        "leaderElection": election if lease_namespace else {"leaderElect": False},
        "podMaxBackoffSeconds": 2,
        "profiles": [{"schedulerName": name}],
        "extenders": [extender] if extender_url else [],
    }


class Scheduler(Daemon):
    def __init__(self, control_plane, config, kubeconfig):
        self._port, self._tls = free_port(), control_plane.identity.client_context()
        path = control_plane.directory / f"kube-scheduler-{self._port}.json"
        connection = {**config.get("clientConnection", {}), "kubeconfig": str(kubeconfig)}
        path.write_text(json.dumps({**config, "clientConnection": connection}))
        flags = [f"--config={path}", *control_plane.identity.serving_flags(self._port)]
        super().__init__([require("kube-scheduler"), *flags], path.with_suffix(".log"))

    def wait_ready(self):
        self.wait_healthy(self._port, "/readyz", tls=self._tls)
