"""A real `helm install`, and the pod's containers as processes, since there is no kubelet."""

from contextlib import ExitStack

import pytest

from tests.support.chart import CHART, Release, helm
from tests.support.daemon import Daemon, free_port
from tests.support.sidecar import FAIRWEIR


class Installed(Release):
    """The release `fairweir`, in the sandbox's namespace."""

    def __init__(self, cluster, cleanup, *flags, **values):
        self._cluster, self._cleanup = cluster, cleanup
        self._where = [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={cluster.namespace}"]
        self.ports = {name: free_port() for name in ("grpc", "extender", "page", "metrics")}
        helm("install", "fairweir", CHART, *self._where, *flags, values={"ports": self.ports, **values})
        cleanup.callback(helm, "uninstall", "fairweir", *self._where)
        super().__init__(helm("get", "manifest", "fairweir", *self._where))
        self.kubeconfig = cluster.kubeconfig_of(self.pod["spec"]["serviceAccountName"])

    def start_sidecar(self) -> Daemon:
        """With its container's arguments and its ServiceAccount, once its readiness probe passes."""
        container = self.container("fairweir")
        words = [
            word.replace("$(POD_IP)", "127.0.0.1").replace("--in-cluster", f"--kubeconfig={self.kubeconfig}")
            for word in container["args"]
        ]
        log = self._cluster.control_plane.directory / f"installed-{self.ports['grpc']}.log"
        sidecar = Daemon([*FAIRWEIR, *words], log)
        self._cleanup.callback(sidecar.kill)
        (port,) = container["ports"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert container[probe]["httpGet"]["port"] == port["name"]
            sidecar.wait_healthy(port["containerPort"], container[probe]["httpGet"]["path"])
        return sidecar


@pytest.fixture
def install(cluster):
    """Takes Helm's flags, and values as keywords."""
    cluster.control_plane.require_owned()
    with ExitStack() as cleanup:
        yield lambda *flags, **values: Installed(cluster, cleanup, *flags, **values)
