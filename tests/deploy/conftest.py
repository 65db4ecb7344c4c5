"""A real `helm install`, and the pod's containers as processes, since there is no kubelet."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from quota.objects.kinds import JOBS
from tests.support.chart import CHART, Release, helm
from tests.support.chart_network import ServiceNetwork
from tests.support.daemon import Daemon
from tests.support.ports import free_port
from tests.support.sidecar import FAIRWEIR, fairweir
from tests.support.waiting import wait_until


class Installed(Release):
    """The release `fairweir`, in the sandbox's namespace. `with_kubectl` applies `helm template`'s output instead."""

    def __init__(self, cluster, cleanup, *flags, with_kubectl=False, **values):
        self._cluster, self._cleanup = cluster, cleanup
        self._where = [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={cluster.namespace}"]
        self.ports = {name: free_port() for name in ("grpc", "extender", "page", "metrics", "webhook", "api")}
        arguments, values = ["fairweir", CHART, *self._where, *flags], {"ports": self.ports, **values}
        if with_kubectl:
            self._manifest = helm("template", *arguments, "--no-hooks", values=values)
            cleanup.callback(cluster.kubectl, "delete", "--filename=-", "--wait=false", input=self._manifest)
            self.apply()
        else:
            helm("install", *arguments, values=values)
            cleanup.callback(helm, "uninstall", "fairweir", *self._where, "--no-hooks", "--ignore-not-found")
            self._manifest = helm("get", "manifest", "fairweir", *self._where)
        super().__init__(self._manifest)
        self.kubeconfig = cluster.kubeconfig_of(self.pod["spec"]["serviceAccountName"])

    def apply(self, *flags):
        self._cluster.kubectl("apply", "--filename=-", *flags, input=self._manifest)

    def upgrade(self, *flags, **values):
        helm("upgrade", "fairweir", CHART, *self._where, "--reuse-values", *flags, values=values)
        super().__init__(helm("get", "manifest", "fairweir", *self._where))

    def uninstall(self):
        helm("uninstall", "fairweir", *self._where)

    def with_hook(self, command) -> str:
        """Calls `command`, and runs the Job that Helm then waits for, under its ServiceAccount. Returns its output."""
        cluster = self._cluster
        with ThreadPoolExecutor() as pool:
            done = pool.submit(command)
            job = wait_until(
                lambda: cluster.get(JOBS, "fairweir-ungate") or (done.done() and [done.result()])
            )
            assert job != [None], "Helm ran no hook"
            pod = job["spec"]["template"]["spec"]
            kubeconfig = f"--kubeconfig={cluster.kubeconfig_of(pod['serviceAccountName'])}"
            result = fairweir(
                *(word.replace("--in-cluster", kubeconfig) for word in pod["containers"][0]["args"])
            )
            now = job["metadata"]["creationTimestamp"]
            conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
            status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
            cluster.patch(job, {"status": status}, "status")
            done.result()
        assert result.returncode == 0, result.stderr
        return result.stdout

    def another_replica(self) -> dict:
        """fairweir's container, on ports of its own."""
        ports = {str(port): str(free_port()) for port in self.ports.values()}
        text = json.dumps(self.container("fairweir"))
        return json.loads(re.sub(rf"\b({'|'.join(ports)})\b", lambda match: ports[match[0]], text))

    def start_sidecar(self, container=None) -> Daemon:
        """With its container's arguments and its ServiceAccount, once its readiness probe passes."""
        container = container or self.container("fairweir")
        words = [
            word.replace("$(POD_IP)", "127.0.0.1").replace("--in-cluster", f"--kubeconfig={self.kubeconfig}")
            for word in container["args"]
        ]
        log = (
            self._cluster.control_plane.directory / f"installed-{container['ports'][0]['containerPort']}.log"
        )
        sidecar = Daemon([*FAIRWEIR, *words], log)
        self._cleanup.callback(sidecar.kill)
        port = container["ports"][0]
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


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with ServiceNetwork(tmp_path_factory.mktemp("net")) as started:
        yield started
