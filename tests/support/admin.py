"""A small blocking client for the API server, independent of the one under test. Objects are plain dicts."""

import base64
import http.client
import json
import select
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from quota.objects import Object
from quota.objects.kinds import Kind, find_kind
from tests.support.tools import require


class RefusedError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


def kind_of(obj) -> Kind:
    """The table's kind for an object, or else one with the usual plural."""
    version, name = obj["apiVersion"], obj["kind"]
    plural = name.lower().removesuffix("y") + ("ies" if name.endswith("y") else "s")
    return find_kind(version, name) or Kind(version, name, plural, Object, "namespace" in obj["metadata"])


def _path(kind, namespace="", name="", subresource=""):
    scope = f"namespaces/{namespace}" if namespace and kind.namespaced else ""
    parts = ["/apis" if kind.group else "/api", kind.api_version, scope, kind.plural, name, subresource]
    return "/".join(filter(None, parts))


def _path_of(obj, subresource=""):
    return _path(kind_of(obj), obj["metadata"].get("namespace"), obj["metadata"]["name"], subresource)


class Admin:
    """Calls go over one kept-alive connection, and may come from any thread."""

    def __init__(self, kubeconfig: Path, directory: Path):
        self.kubeconfig, self._directory = kubeconfig, directory
        config = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        self.endpoint, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        authority = base64.b64decode(self.endpoint.get("certificate-authority-data", "")).decode()
        tls = ssl.create_default_context(cadata=authority or None)
        if "client-key-data" in user:
            pem = directory / "admin.pem"
            pem.touch(0o600)
            parts = (base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
            pem.write_bytes(b"\n".join(parts))
            tls.load_cert_chain(pem)
            pem.unlink()
        self._headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        address = urlsplit(self.endpoint["server"]).netloc
        self._connection = http.client.HTTPSConnection(address, timeout=60, context=tls)
        self._lock = threading.Lock()

    def kubectl(self, *args, input=None, check=True) -> str:
        """Its output. With `check=False` a failure is no error, and what it said is returned too."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._directory / 'kubectl'}"]
        command = [require("kubectl"), *flags, *map(str, args)]
        done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), f"kubectl {args}: {done.stderr}"
        return done.stdout + (done.stderr if done.returncode else "")

    def request(self, method, path, body=None, *, content_type="application/json", ignore=(), **params):
        """The reply, or None for a status in `ignore`. Any other failure raises `RefusedError`."""
        headers = {**self._headers, "Content-Type": content_type}
        url = f"{path}?{urlencode(params)}" if params else path
        with self._lock:
            connection = self._connection
            if connection.sock and select.select([connection.sock], [], [], 0)[0]:
                connection.close()  # An idle connection is readable only once the server has closed it.
            try:
                connection.request(method, url, None if body is None else json.dumps(body).encode(), headers)
                response = connection.getresponse()
                text = response.read().decode()
            except BaseException:
                connection.close()
                raise
        if response.status in ignore:
            return None
        reply = json.loads(text) if text.startswith("{") else {"message": text}
        if response.status >= 400:
            raise RefusedError(response.status, reply.get("message"))
        return reply

    def create(self, obj, **options):
        return self.request("POST", _path(kind_of(obj), obj["metadata"].get("namespace")), obj, **options)

    def get(self, kind, name, namespace=""):
        """The object, or None."""
        return self.request("GET", _path(kind, namespace, name), ignore=[404])

    def refresh(self, obj):
        """The object as it is now, or None."""
        return self.request("GET", _path_of(obj), ignore=[404])

    def list(self, kind, namespace="", **options):
        reply = self.request("GET", _path(kind, namespace), **options) or {"items": []}
        return [{"apiVersion": kind.api_version, "kind": kind.name, **item} for item in reply["items"]]

    def patch(self, obj, change, subresource="", *, style="merge", **options):
        """`style` is `merge`, `strategic-merge` or `json`."""
        media = f"application/{style}-patch+json"
        return self.request("PATCH", _path_of(obj, subresource), change, content_type=media, **options)

    def delete(self, obj, *, grace=0, **options):
        """At once, unless `grace` is a number of seconds, or None for the object's own."""
        body = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        return self.request("DELETE", _path_of(obj), body, **options)

    def delete_all(self, kind, namespace="", **params):
        body = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        self.request("DELETE", _path(kind, namespace), body, ignore=[404], **params)

    def close(self):
        self._connection.close()
