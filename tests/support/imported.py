"""Other systems' quota objects, and a cluster that enforces what `fairweir import` prints for them."""

import json
from itertools import count

import yaml
from typer.testing import CliRunner

from quota import ResourceList
from quota.elastic import Options, QuotaPod
from server.cli.main import app
from server.files.errors import InputError
from server.files.manifests import parse_manifests
from server.files.state import load

GPU = "nvidia.com/gpu"
KUEUE, VOLCANO = "kueue.x-k8s.io/v1beta2", "scheduling.volcano.sh/v1beta1"
KOORDINATOR, PLUGINS = "scheduling.sigs.k8s.io/v1alpha1", "scheduling.x-k8s.io/v1alpha1"


def manifest(api_version, kind, name, spec=None, **metadata):
    head = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}
    return head | ({"spec": spec} if spec else {})


def namespace(name, **metadata):
    return manifest("v1", "Namespace", name, **metadata)


def node(name, amounts, **labels):
    status = {"allocatable": {"pods": 1000, **amounts}, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest("v1", "Node", name, labels=labels) | {"status": status}


def resource_quota(where, hard, name="compute", **spec):
    return manifest("v1", "ResourceQuota", name, {"hard": hard, **spec}, namespace=where)


def resource_flavor(name, **labels):
    return manifest(KUEUE, "ResourceFlavor", name, labels and {"nodeLabels": labels})


def resource_group(resource, **by_flavor):
    """A flavor has a nominalQuota, or the fields of its quota."""
    quotas = {name: it if type(it) is dict else {"nominalQuota": it} for name, it in by_flavor.items()}
    flavors = [{"name": name, "resources": [{"name": resource, **it}]} for name, it in quotas.items()]
    return {"coveredResources": [resource], "flavors": flavors}


def cluster_queue(name, *groups, **spec):
    """With a LocalQueue in the namespace of its name."""
    spec = {"namespaceSelector": {}, "resourceGroups": list(groups), **spec}
    return [manifest(KUEUE, "ClusterQueue", name, spec), local_queue(name, name)]


def local_queue(where, target, name="queue", **spec):
    return manifest(KUEUE, "LocalQueue", name, {"clusterQueue": target, **spec}, namespace=where)


def volcano_queue(name, annotations=None, **spec):
    """With a namespace of its name, whose jobs go to it."""
    queue = manifest(VOLCANO, "Queue", name, spec, annotations=annotations or {})
    return [queue, namespace(name, annotations={"scheduling.volcano.sh/queue-name": name})]


def run(command, text):
    return CliRunner().invoke(app, [command, "-f", "-"], input=text, catch_exceptions=False)


def as_text(objects):
    """Each is an object, or a list of them."""
    flat = [each for some in objects for each in (some if type(some) is list else [some])]
    return "".join(f"---\n{json.dumps(each)}\n" for each in flat)


class Enforcing:
    """The engine, with the manifests in `text`."""

    def __init__(self, text, capacity=None):
        documents = list(parse_manifests(text.encode(), "manifests"))
        self.engine, self._uids = (
            load(documents, Options(queue=True), capacity and ResourceList(capacity)),
            count(),
        )

    def pod(self, where, requests, **fields):
        return QuotaPod(f"pod-{next(self._uids)}", namespace=where, requests=ResourceList(requests), **fields)

    def admit(self, where, requests, **fields):
        """The decision. A pod that is refused does not wait."""
        pod = self.pod(where, requests, **fields)
        decision = self.engine.reserve(pod)
        if not decision.fits:
            self.engine.delete_pod(pod.uid)
        return decision

    def most(self, where, resource="cpu", **fields):
        """How many pods of one unit start, of 100."""
        return next((n for n in range(100) if not self.admit(where, {resource: 1}, **fields).fits), 100)

    def compete(self, *namespaces, resource="cpu"):
        """How many pods of one unit start in each, when each has 50 waiting."""
        pods = [[self.pod(each, {resource: 1}) for _ in range(50)] for each in namespaces]
        for pod in (pod for some in pods for pod in some):
            self.engine.apply_pod(pod)
        return [sum(self.engine.reserve(pod).fits for pod in some) for some in pods]


class Imported:
    """A run of the command that succeeds, and whose output passes `lint`."""

    def __init__(self, *objects):
        result = run("import", as_text(objects))
        assert result.exit_code == 0, result.stderr
        self.text, self.said = result.stdout, result.stderr
        linted = run("lint", self.text)
        assert linted.exit_code == 0, linted.stderr

    @property
    def specs(self):
        return {each["metadata"]["name"]: each["spec"] for each in yaml.safe_load_all(self.text)}

    def enforced(self, *others, capacity=None):
        return Enforcing(self.text + as_text(others), capacity)

    def warns(self, *parts):
        return any(all(part in line for part in parts) for line in self.said.splitlines())


def refusal(*objects):
    """What a run says that fails, and so prints no manifest."""
    result = CliRunner().invoke(app, ["import", "-f", "-"], input=as_text(objects))
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert isinstance(result.exception, SystemExit | InputError), result.exception
    return f"{result.stderr}{result.exception}"
