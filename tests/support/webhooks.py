"""A server with webhooks, and their registration at its loopback URL."""

import ssl
import urllib.error
import urllib.request

from quota.objects import Object
from quota.objects.kinds import Kind
from server.cluster.client import path_of
from tests.support.daemon import Daemon
from tests.support.ports import free_port
from tests.support.sidecar import FAIRWEIR, http

ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING, VALIDATING = (
    Kind(ADMISSION, name, f"{name.lower()}s", Object, namespaced=False)
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)


class Replica(Daemon):
    def __init__(self, cluster, directory, *flags, kubeconfig=None):
        self.port, self.http_port = free_port(), free_port()
        command = [
            *FAIRWEIR,
            "serve",
            f"--kubeconfig={kubeconfig or cluster.kubeconfig}",
            "--listen=127.0.0.1:0",
            f"--http-listen=127.0.0.1:{self.http_port}",
            f"--webhook-listen=127.0.0.1:{self.port}",
            f"--webhook-secret={cluster.namespace}/webhook",
            "--webhook-host=127.0.0.1",
            f"--webhook-config={cluster.name}",
            "--no-resource-quotas",
        ]
        super().__init__([*command, *flags], directory / f"replica-{self.port}.log")

    def wait_ready(self):
        self.wait_healthy(self.http_port, "/readyz")
        return self

    def get(self, path):
        try:
            return http(f"http://127.0.0.1:{self.http_port}{path}")[1]
        except OSError:
            return ""

    def post(self, path, body, bundle):
        """On a new connection, so that the certificate is checked each time."""
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=bundle))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        try:
            with opener.open(f"https://127.0.0.1:{self.port}{path}", body, timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


def register(cluster, stack, kind, replica):
    """With no caBundle. Pods are gated only in namespaces labelled `gated`."""
    hook = {"name": "test.fairweir.io", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    if kind is MUTATING:
        rule = {"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}
        hook["namespaceSelector"] = {"matchLabels": {"gated": cluster.name}}
    else:
        hook["failurePolicy"] = "Ignore"
        rule = {
            "apiGroups": ["*"],
            "operations": ["*"],
            "resources": ["quotagroups", "elasticquotas", "flavors"],
        }
    url = f"https://127.0.0.1:{replica.port}/{'gate' if kind is MUTATING else 'review'}"
    hook |= {"clientConfig": {"url": url}, "rules": [{**rule, "apiVersions": ["*"]}]}
    manifest = {"metadata": {"name": cluster.name}, "webhooks": [hook]}
    cluster.request("POST", path_of(kind), manifest)
    stack.callback(cluster.request, "DELETE", path_of(kind, name=cluster.name))
