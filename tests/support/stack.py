"""A sidecar and a real kube-scheduler that consults it, in one test's sandbox."""

from contextlib import ExitStack

from tests.support.sidecar import Sidecar


class Stack(ExitStack):
    """Whatever it starts ends with the test, before the sandbox is cleared."""

    def __init__(self, cluster, directory):
        super().__init__()
        self._cluster, self._directory = cluster, directory

    def sidecar(self, *flags, bind=False) -> Sidecar:
        """A ready sidecar that follows the sandbox's nodes and scheduler. `bind` says that it will bind pods."""
        cluster = self._cluster
        scope = [f"--scheduler-name={cluster.scheduler_name}", f"--node-selector={cluster.node_selector}"]
        sidecar = Sidecar(self._directory, f"--kubeconfig={cluster.kubeconfig}", *scope, *flags)
        self.callback(sidecar.close)
        return sidecar.wait_ready()

    def scheduler(self, extender_url, *, bind=False, ignorable=False):
        return self._cluster.start_scheduler(extender_url, bind=bind, ignorable=ignorable)

    def start(self, *flags, bind=False, ignorable=False) -> Sidecar:
        """Both."""
        sidecar = self.sidecar(*flags, bind=bind)
        self.scheduler(sidecar.extender_url, bind=bind, ignorable=ignorable)
        return sidecar
