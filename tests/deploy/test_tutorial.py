"""docs/tutorial.md, followed as it is written on a control plane that has never seen fairweir.

Helm, kubectl, the API server, the controllers and the scheduler are real. The image is not built. `Kubelet` stands in
for the node's kubelet, and `ServiceNetwork` for its kube-proxy. `make node-test ARGS=tutorial` has a real kubelet.
"""

import json
import os
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest

from quota.objects.kinds import NODES, PODS, SERVICES
from tests.support import tutorial
from tests.support.control_plane import CONTROLLERS, ControlPlane
from tests.support.daemon import Daemon
from tests.support.kube_scheduler import scheduler_config
from tests.support.kubelet import Routine
from tests.support.ports import free_port
from tests.support.sidecar import FAIRWEIR
from tests.support.tools import require

IMAGE, TAG = "localhost/fairweir", "unbuilt"
KUBECTL = """#!/bin/sh
case "$*" in
  "exec -n fairweir deployment/fairweir -- "*) shift 5; . {environment}; exec "$@" ;;
  *) exec {kubectl} "$@" ;;
esac
"""


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory, network):
    directory = tmp_path_factory.mktemp("tutorial")
    with ControlPlane(directory, crd=False, api_server_flags=[network.flag]) as plane:
        yield plane


class Kubelet:
    """Runs each container of fairweir's image as a process, on free loopback ports and under its ServiceAccount.

    Any other pod is only marked as running. `directory` gets a `kubectl` whose `exec` runs the command on this machine,
    with the variables of fairweir's latest container.
    """

    def __init__(self, cluster, network, directory):
        self._cluster, self._network, self._directory = cluster, network, directory
        self._environment = directory / "container.env"
        self.processes = {}
        kubectl = directory / "kubectl"
        kubectl.write_text(KUBECTL.format(environment=self._environment, kubectl=require("kubectl")))
        kubectl.chmod(0o755)
        self._routine = Routine(self._sync, 0.1)

    def close(self):
        self._routine.stop()
        for process in self.processes.values():
            process.kill()

    def _sync(self):
        for pod in self._cluster.control_plane.admin.list(PODS, fieldSelector="spec.nodeName!="):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                if process := self.processes.get(pod["metadata"]["name"]):
                    process.terminate()
                self._cluster.delete(pod, ignore=[404])
            elif pod["status"]["phase"] == "Pending":
                (container,) = pod["spec"]["containers"]
                self._report(pod, self._run(pod) if container["image"] == f"{IMAGE}:{TAG}" else "Running")

    def _run(self, pod) -> str:
        """Returns the pod's phase, once the process is ready or has ended."""
        name, spec = pod["metadata"]["name"], pod["spec"]
        account = self._cluster.kubeconfig_of(spec["serviceAccountName"], "fairweir")
        text = json.dumps(spec["containers"][0]).replace("--in-cluster", f"--kubeconfig={account}")
        for port in re.findall(r'listen=\S+:(\d+)"', text):
            text = re.sub(rf"(?<=[: ]){port}\b", str(free_port()), text)
        container = json.loads(text.replace("$(POD_IP)", "127.0.0.1"))
        process = Daemon([*FAIRWEIR, *container["args"]], self._directory / f"{name}.log")
        self.processes[name] = process
        if spec["restartPolicy"] == "Never":
            return "Failed" if process.process.wait(60) else "Succeeded"
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        probe = container["readinessProbe"]["httpGet"]
        process.wait_healthy(ports[probe["port"]], probe["path"])
        for service in self._cluster.list(SERVICES, "fairweir"):
            self._network.route(service, container)
        variables = [f"{each['name']}={each['value']}" for each in container["env"] if "value" in each]
        self._environment.write_text(shlex.join(["export", *variables]))
        return "Running"

    def _report(self, pod, phase):
        (container,) = pod["spec"]["containers"]
        is_ready = phase == "Running"
        state = {"running": {}} if is_ready else {"terminated": {"exitCode": int(phase == "Failed")}}
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(is_ready)}],
            "containerStatuses": [{"name": container["name"], "ready": is_ready, "state": state}],
        }
        self._cluster.patch(pod, {"status": status}, "status", style="strategic-merge", ignore=[404])


def test_each_step_prints_what_the_page_shows_and_nothing_is_left(cluster, network, tmp_path):
    node = cluster.create(cluster.node("node") | {"spec": {}})
    cluster.start_controllers([*CONTROLLERS, "namespace"])
    cluster.start_scheduler(config=scheduler_config("default-scheduler", None))
    tools = [tmp_path, Path(sys.executable).parent, Path(require("helm")).parent, os.environ["PATH"]]
    env = {"IMAGE": IMAGE, "TAG": TAG, "PATH": os.pathsep.join(map(str, tools))}
    env |= {"KUBECONFIG": str(cluster.kubeconfig), "KUBECACHEDIR": str(tmp_path / "cache")}

    with closing(Kubelet(cluster, network, tmp_path)) as kubelet:
        tutorial.follow(os.environ | env)

    assert [each.process.returncode for each in kubelet.processes.values()] == [0, 0, 0]
    assert cluster.list(NODES)[0]["status"]["allocatable"] == node["status"]["allocatable"]
    kinds = "clusterroles,flowschemas,mutatingwebhookconfigurations,validatingwebhookconfigurations,crds"
    assert "fairweir" not in cluster.kubectl("get", "--output=name", kinds)


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("NAME  AGE\ntrain-bcdfg  1m5s\nmore\ndone\n", True),
        ("NAME  AGE\ntrain-bcdfg  1m5s\nmore\ndone\nerror\n", False),
        ("NAME  AGE\nother-bcdfg  1m5s\nmore\ndone\n", False),
        ("", False),
    ],
)
def test_only_ages_pod_names_and_what_is_left_out_may_differ_from_the_page(printed, is_same):
    assert tutorial.is_as_shown(printed, "NAME    AGE\ntrain-x7k2p   2s\n[...]\ndone\n") is is_same
