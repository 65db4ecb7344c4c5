"""docs/migration.md, followed on a cluster that has never seen fairweir."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from quota.objects.kinds import DEPLOYMENTS, NAMESPACES, PODS, QUOTA_GROUPS, RESOURCE_QUOTAS
from server.gates.marks import GATE
from tests.support.admin import RefusedError
from tests.support.chart import DEPLOY, Release, helm
from tests.support.control_plane import ControlPlane
from tests.support.daemon import Daemon
from tests.support.imported import run
from tests.support.kube_scheduler import scheduler_config
from tests.support.ports import free_port
from tests.support.sidecar import FAIRWEIR
from tests.support.tools import require
from tests.support.waiting import wait_until

GUIDE = (DEPLOY.parent / "docs/migration.md").read_text()
SAMPLE = Path(__file__).parents[1] / "support/other_quotas.yaml"
DEFAULT = {"schedulerName": "default-scheduler"}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("migration"), crd=False) as plane:
        yield plane


class Reader:
    """Types the guide's commands into a shell.

    There is no kubelet or kube-proxy. So fairweir's container is a process on loopback, which Helm does not wait for,
    and which `kubectl exec`, `kubectl logs` and the webhooks' Service are redirected to.
    """

    def __init__(self, cluster, directory):
        self._cluster, self._directory, self.server, self._services = cluster, directory, None, []
        self._ports = {name: free_port() for name in ("grpc", "page", "metrics", "webhook")}
        (directory / "deploy").symlink_to(DEPLOY)
        tools = [Path(each).parent for each in (sys.executable, require("kubectl"), require("helm"))]
        self._env = os.environ | {
            "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]]),
            "KUBECONFIG": str(cluster.kubeconfig),
            "KUBECACHEDIR": str(directory / "cache"),
            "IMAGE": "localhost/fairweir",
            "FAIRWEIR_SERVER": f"127.0.0.1:{self._ports['grpc']}",
        }

    def follow(self, heading) -> str:
        """All that the section's commands print."""
        block = re.search(rf"### {re.escape(heading)}\n.*?```sh\n(.*?)```", GUIDE, re.DOTALL)[1]
        return "".join(map(self.type, block.replace("\\\n", "").splitlines()))

    def type(self, line):
        if line.startswith("helm "):
            return self._roll_out(line)
        if logs := re.match(r"kubectl logs -n fairweir -l (\S+)=(\S+) --tail=-1", line):
            assert self._release.pod["metadata"]["labels"][logs[1]] == logs[2]
            line = line.replace(logs[0], f"cat {self.server.log}")
        return self._shell(line.removeprefix("kubectl exec -n fairweir deployment/fairweir -- "))

    def _shell(self, line):
        done = subprocess.run(
            line, shell=True, cwd=self._directory, env=self._env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{line}: {done.stderr}"
        return done.stderr + done.stdout

    def _roll_out(self, line):
        cluster, ports = self._cluster, self._ports
        for configuration, service in self._services:
            self._route(configuration, {"service": service})
        here = [f"ports.{name}={port}" for name, port in ports.items()] + [
            "extraArgs[0]=--webhook-host=127.0.0.1"
        ]
        said = self._shell(f"{line.replace(' --wait', '')} --set '{','.join(here)}'")
        where = f"--kubeconfig={cluster.kubeconfig}", "--namespace=fairweir"
        release = self._release = Release(helm("get", "manifest", "fairweir", *where))
        hooks = release.all("MutatingWebhookConfiguration") + release.all("ValidatingWebhookConfiguration")
        self._services = [(each, each["webhooks"][0]["clientConfig"]["service"]) for each in hooks]
        if self.server:
            self.server.terminate()
        for configuration, service in self._services:
            self._route(configuration, {"url": f"https://127.0.0.1:{ports['webhook']}{service['path']}"})
        account = cluster.kubeconfig_of(release.pod["spec"]["serviceAccountName"], "fairweir")
        words = [
            word.replace("$(POD_IP)", "127.0.0.1").replace("--in-cluster", f"--kubeconfig={account}")
            for word in release.container("fairweir")["args"]
        ]
        self.server = Daemon([*FAIRWEIR, *words], self._directory / f"{line.split()[1]}.log")
        self.server.wait_until(lambda: '"event":"active"' in self.server.log.read_text(), "the Lease")
        return said

    def _route(self, configuration, target):
        change = [{"op": "add", "path": "/webhooks/0/clientConfig", "value": target}]
        self._cluster.patch(configuration, change, style="json")


@pytest.fixture
def reader(cluster, tmp_path):
    reader = Reader(cluster, tmp_path)
    yield reader
    if reader.server:
        reader.server.kill()


def test_a_team_moves_to_gate_mode_and_back_and_no_pod_is_restarted(cluster, reader):
    cluster.add_node()
    cluster.start_controllers(["resourcequota", "deployment", "replicaset", "job"])
    cluster.start_scheduler(config=scheduler_config("default-scheduler", None))
    for team, hard in (("vision", {"requests.cpu": "4", "pods": "50"}), ("speech", {"cpu": "1"})):
        cluster.create(cluster.manifest(NAMESPACES, team))
        cluster.create(cluster.manifest(RESOURCE_QUOTAS, "compute", namespace=team, spec={"hard": hard}))
    cluster.start_kubelet()

    def pod(name, team="vision", cpu=1, **options):
        return cluster.pod(name, {"cpu": str(cpu)}, namespace=team, **DEFAULT, **options)

    def tried(manifest):
        """The pod's gates as admission leaves them, or why it is refused."""
        try:
            return cluster.create(manifest, dryRun="All")["spec"].get("schedulingGates", [])
        except RefusedError as error:
            return error.message

    def running():
        pods = cluster.list(PODS, fieldSelector="status.phase=Running")
        return {it["metadata"]["uid"]: (it["spec"], it["metadata"].get("deletionTimestamp")) for it in pods}

    def why_waiting(name):
        return cluster.get(PODS, name, "vision")["status"].get("message", "")

    for team in ("vision", "speech"):
        wait_until(lambda team=team: "exceeded quota" in tried(pod("large", team, cpu=5)))
    cluster.create(cluster.deployment("web", 1, namespace="vision", **DEFAULT))
    cluster.create(cluster.job("train", 1, namespace="vision", **DEFAULT))
    for each in (pod("notebook"), pod("notebook", "speech")):
        cluster.create(each)
    wait_until(lambda: len(running()), equals=4)
    before = running()

    said = reader.follow("1. Import")
    assert "vision/compute: spec.hard.pods: not carried over" in said
    assert said.endswith("ok: 2 groups\n")

    reader.follow("2. Install in shadow mode")
    wait_until(lambda: "speech" in reader.type("fairweir status"))
    cluster.patch(cluster.get(RESOURCE_QUOTAS, "compute", "speech"), {"spec": {"hard": {"cpu": "9"}}})
    wait_until(lambda: tried(pod("extra", "speech")), equals=[])
    cluster.create(pod("extra", "speech"))
    reader.server.wait_until(lambda: "would refuse" in reader.server.log.read_text(), "a report")
    report = reader.follow("3. Read the report")
    assert re.findall(r'"pod": ?"(\S+?)"', report) == ["speech/extra"]
    assert "vision" in report
    assert cluster.bound("speech") == ["extra", "notebook"]

    reader.follow("4. Enforce")
    wait_until(lambda: tried(pod("fits")), equals=[{"name": GATE}])
    assert tried(pod("elsewhere", "speech")) == []
    wait_until(lambda: cluster.get(QUOTA_GROUPS, "vision").get("status", {}).get("used"), equals={"cpu": "3"})
    assert "exceeded quota" in tried(pod("large", cpu=2))

    reader.follow("5. Raise or remove the ResourceQuota")
    wait_until(lambda: tried(pod("large", cpu=2)), equals=[{"name": GATE}])
    fits = cluster.create(pod("fits"))
    wait_until(lambda: "fits" in cluster.bound("vision"))
    for each in (pod("next"), pod("last"), pod("stray", labels={"fairweir.io/group": "speech"})):
        cluster.create(each)
    wait_until(lambda: "its max" in why_waiting("next") and "speech" in why_waiting("stray"))
    assert len(cluster.bound("vision")) == 4
    cluster.finish(fits)
    wait_until(lambda: "next" in cluster.bound("vision") and "its max" in why_waiting("last"))
    assert len(cluster.bound("vision")) == 4

    reader.follow("Going back")
    wait_until(lambda: {"last", "stray"} <= set(cluster.bound("vision")))
    wait_until(lambda: "exceeded quota" in tried(pod("refused")))
    wait_until(lambda: tried(pod("free", cpu=0)), equals=[])
    assert {uid: each for uid, each in running().items() if uid in before} == before
    assert cluster.get(DEPLOYMENTS, "web", "vision")["metadata"]["generation"] == 1
    assert '"forbidden"' not in reader.server.log.read_text().lower()


def test_the_api_server_stores_what_import_prints_for_every_kind(cluster):
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", DEPLOY / "helm/fairweir/crds")
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    text = run("import", SAMPLE.read_text()).stdout
    stored = yaml.safe_load_all(cluster.kubectl("create", "--dry-run=server", "-oyaml", "-f-", input=text))
    printed = [(each["metadata"]["name"], each["spec"]) for each in yaml.safe_load_all(text)]
    assert len(printed) == 6
    assert [(each["metadata"]["name"], each["spec"]) for each in stored] == printed
