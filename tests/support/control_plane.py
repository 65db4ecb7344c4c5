"""A real etcd and kube-apiserver on loopback, or an existing cluster in their place."""

from pathlib import Path

import pytest
import yaml

from quota.objects.kinds import ELASTIC_QUOTAS
from tests.support.admin import Admin
from tests.support.daemon import Daemon
from tests.support.kubeconfig import Identity, write_kubeconfig
from tests.support.ports import free_port
from tests.support.tools import require
from tests.support.waiting import wait_until

CRD = Path(__file__).parents[2] / "deploy/helm/fairweir/crds/elasticquotas.yaml"
GROUP_CRD = CRD.with_name("quotagroups.yaml")
FLAVOR_CRD = CRD.with_name("flavors.yaml")
CONTROLLERS = ("deployment", "replicaset", "statefulset", "job", "garbagecollector", "disruption")


def quota_definition(kind=ELASTIC_QUOTAS) -> dict:
    """Our CRD; for scheduler-plugins' group, with the status subresource that theirs has."""
    definition = yaml.safe_load(CRD.read_text())
    if kind != ELASTIC_QUOTAS:
        definition["metadata"]["name"], definition["spec"]["group"] = kind.resource, kind.group
        definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    return definition


def group_definition() -> dict:
    return yaml.safe_load(GROUP_CRD.read_text())


def flavor_definition() -> dict:
    return yaml.safe_load(FLAVOR_CRD.read_text())


class ControlPlane:
    """A context manager. `kubeconfig` is an admin's, and `admin` is a client that uses it.

    Given `existing`, a kubeconfig, it starts nothing and uses that cluster.
    """

    def __init__(self, directory: Path, *, existing: Path | None = None, crd=True, api_server_flags=()):
        self.directory, self.owned, self._crd = directory, existing is None, crd
        self.kubeconfig = existing or directory / "admin.kubeconfig"
        self.identity = Identity(directory)
        self.admin, self._api_server_flags = None, api_server_flags
        self._daemons = {}

    def __enter__(self):
        try:
            if self.owned:
                self._start()
            self.admin = Admin(self.kubeconfig, self.directory)
            if self._crd:
                self.install(quota_definition())
                self.install(group_definition())
                self.install(flavor_definition())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self._daemons:
            self._daemons.popitem()[1].kill()
        if self.admin:
            self.admin.close()

    @property
    def daemons(self):
        return list(self._daemons.values())

    def install(self, definition):
        """Create a CRD, unless it exists, and wait until it is served."""
        self.admin.create(definition, ignore=[409])
        spec = definition["spec"]
        path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        wait_until(lambda: self.admin.request("GET", path, ignore=[404, 429]), f"{path} to be served")

    def require_owned(self):
        if not self.owned:
            pytest.skip("this test must own the API server, and FAIRWEIR_TEST_KUBECONFIG names another")

    def stop_api_server(self):
        self.require_owned()
        self._daemons["kube-apiserver"].kill()

    def start_api_server(self):
        """Start it again, on the same port and data."""
        self._daemons["kube-apiserver"].start()
        self._wait_ready()

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()

    def start_controller_manager(self, controllers=CONTROLLERS, flags=()):
        """An existing cluster has its own, which is always on."""
        if not self.owned or "kube-controller-manager" in self._daemons:
            return
        port = free_port()
        self._run(
            "kube-controller-manager",
            *self.identity.serving_flags(port),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            *flags,
        ).wait_healthy(port, "/healthz", tls=self.identity.client_context())

    def stop_controller_manager(self):
        if daemon := self._daemons.pop("kube-controller-manager", None):
            daemon.kill()

    def _run(self, program, *flags):
        self._daemons[program] = Daemon([require(program), *flags], self.directory / f"{program}.log")
        return self._daemons[program]

    def _start(self):
        etcd_port, self._port = free_port(), free_port()
        clients, peers = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{free_port()}"
        self._run(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--heartbeat-interval=20",
            "--election-timeout=200",
            "--unsafe-no-fsync",
        ).wait_healthy(etcd_port, "/health")
        certificate, key = str(self.identity.certificate), str(self.identity.key)
        self._run(
            "kube-apiserver",
            *self.identity.serving_flags(self._port),
            f"--etcd-servers={clients}",
            f"--client-ca-file={certificate}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            # No controller makes default accounts here, or lifts a new node's not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._api_server_flags,
        )
        write_kubeconfig(
            self.kubeconfig,
            {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": certificate},
            {"client-certificate": certificate, "client-key": key},
        )
        self._wait_ready()

    def _wait_ready(self):
        tls = self.identity.client_context()
        self._daemons["kube-apiserver"].wait_healthy(self._port, "/readyz", tls=tls)
