"""A real kube-scheduler that consults an extender."""

import json

from tests.support.chart import render
from tests.support.daemon import Daemon
from tests.support.ports import free_port
from tests.support.tools import require


def scheduler_config(
    name, extender_url, *, bind=False, ignorable=False, shadow=False, lease_namespace=None, term=20
) -> dict:
    """What the chart renders, but for the name, the extender's address and the election.

    With `lease_namespace`, it elects a leader through the Lease `name` there, for `term` seconds at a time. A
    scheduler that is held up for that long exits.
    """
    client = {"qps": 5000, "burst": 5000}
    config = render(bind=bind, failOpen=ignorable, shadow=shadow, scheduler=client).scheduler_config
    config["profiles"][0]["schedulerName"] = name
    config["extenders"] = [
        {**each, "urlPrefix": extender_url} for each in config["extenders"] if extender_url
    ]
    config["leaderElection"] = {"leaderElect": False}
    if lease_namespace:
        config["leaderElection"] = {
            "leaderElect": True,
            "resourceNamespace": lease_namespace,
            "resourceName": name,
            "leaseDuration": f"{term}s",
            "renewDeadline": f"{term - 1}s",
            "retryPeriod": "500ms",
        }
    return config


class Scheduler(Daemon):
    def __init__(self, control_plane, config, kubeconfig, *more_flags):
        self._port, self._tls = free_port(), control_plane.identity.client_context()
        path = control_plane.directory / f"kube-scheduler-{self._port}.json"
        connection = {**config.get("clientConnection", {}), "kubeconfig": str(kubeconfig)}
        path.write_text(json.dumps({**config, "clientConnection": connection}))
        flags = [f"--config={path}", *control_plane.identity.serving_flags(self._port), *more_flags]
        super().__init__([require("kube-scheduler"), *flags], path.with_suffix(".log"))

    def wait_ready(self):
        self.wait_healthy(self._port, "/readyz", tls=self._tls)
