"""The Helm chart, rendered by the real Helm."""

import json
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.support.tools import require

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/fairweir"
GPU_VALUES = CHART / "values-gpu.yaml"


class HelmError(Exception):
    pass


def helm(*arguments, values=None) -> str:
    """Its output. `values` need not name an image."""
    command = [require("helm"), *map(str, arguments)]
    if values is not None:
        command.append("--values=-")
        values = json.dumps({"image": {"repository": "localhost/fairweir"}, **values})
    done = subprocess.run(command, input=values or "", capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise HelmError(done.stderr + done.stdout)
    return done.stdout


class Release:
    """The objects that an install makes."""

    def __init__(self, manifest: str):
        self.objects = [obj for obj in yaml.load_all(manifest, yaml.CSafeLoader) if obj]

    def all(self, kind) -> list[dict]:
        return [obj for obj in self.objects if obj["kind"] == kind]

    @property
    def pod(self) -> dict:
        workloads = self.all("Deployment") + self.all("DaemonSet")
        (workload,) = (each for each in workloads if not each["metadata"]["name"].endswith("-api-guard"))
        return workload["spec"]["template"]

    def container(self, name) -> dict:
        return next(each for each in self.pod["spec"]["containers"] if each["name"] == name)

    @property
    def scheduler_config(self) -> dict:
        (text,) = filter(None, (obj["data"].get("scheduler.yaml") for obj in self.all("ConfigMap")))
        return yaml.safe_load(text)

    def sidecar_rules(self, kind="ClusterRole") -> list[dict]:
        """Its Roles are for the Lease and the webhooks' Secret, and its ClusterRoles for the rest."""
        roles = (obj for obj in self.all(kind) if obj["metadata"]["name"].endswith((".sidecar", ".webhooks")))
        return [rule for role in roles for rule in role["rules"]]


def render(kube_version="v1.34.3-vendor.1", **values) -> Release:
    """The release `fairweir` in the namespace `fairweir`. Helm runs once for each set of values."""
    return Release(_template(kube_version, json.dumps(values, sort_keys=True)))


@cache
def _template(kube_version, values):
    flags = ["--namespace=fairweir", f"--kube-version={kube_version}"]
    return helm("template", "fairweir", CHART, *flags, values=json.loads(values))
