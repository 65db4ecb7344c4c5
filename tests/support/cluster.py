"""One test's sandbox on a shared control plane, which leaves nothing behind."""

import secrets
from contextlib import ExitStack

from quota.objects import Object, kinds
from tests.support.admin import Admin, kind_of
from tests.support.control_plane import CONTROLLERS
from tests.support.kube_scheduler import Scheduler, scheduler_config
from tests.support.kubeconfig import write_kubeconfig
from tests.support.kubelet import Routine, renew_leases, run_pods
from tests.support.sandbox_objects import SandboxObjects
from tests.support.waiting import wait_until

EVENTS = kinds.Kind("v1", "Event", "events", Object)
ACCOUNTS = kinds.Kind("v1", "ServiceAccount", "serviceaccounts", Object)
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_RBAC = "rbac.authorization.k8s.io"
ROLES = kinds.Kind(f"{_RBAC}/v1", "ClusterRole", "clusterroles", Object, namespaced=False)
BINDINGS = kinds.Kind(f"{_RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", Object, namespaced=False)


class Cluster(SandboxObjects):
    """A context manager. Builders such as `pod` return a manifest; `create` and the `add_` methods make it.

    `refresh`, `patch`, `delete`, `request` and `kubectl` are those of `Admin`.
    """

    def __init__(self, control_plane):
        super().__init__(f"t{secrets.token_hex(4)}")
        self.control_plane, self.kubeconfig = control_plane, control_plane.kubeconfig
        admin: Admin = control_plane.admin
        self._admin, self.request, self.kubectl = admin, admin.request, admin.kubectl
        self.refresh, self.patch, self.delete = admin.refresh, admin.patch, admin.delete
        self.namespaces = []
        self._cluster_scoped = []
        self._running = ExitStack()

    def __enter__(self):
        self._add_namespace(self.manifest(kinds.NAMESPACES, self.namespace))
        if not self.control_plane.owned:
            self._running.callback(Routine(lambda: renew_leases(self._admin, self.node_selector), 5).stop)
        return self

    def __exit__(self, *_):
        self._running.close()
        for namespace in self.namespaces:
            self._remove_namespace(namespace)
        for obj in self._cluster_scoped:
            self._remove(obj)
        self._admin.delete_all(kinds.NODES, labelSelector=self.node_selector)

    def create(self, obj, **options):
        created = self._admin.create(obj, **options)
        if created and "dryRun" not in options:
            if obj["kind"] == "Namespace":
                self.namespaces.append(created["metadata"]["name"])
            elif created["metadata"].get("namespace") not in self.namespaces:
                self._cluster_scoped.append(created)
        return created

    def get(self, kind, name, namespace=None):
        """The object, or None."""
        return self._admin.get(kind, name, namespace or self.namespace)

    def list(self, kind, namespace=None, **params):
        """The objects in one namespace or all of the sandbox's. Of nodes, the sandbox's own."""
        if kind == kinds.NODES:
            return self._admin.list(kind, labelSelector=self.node_selector)
        scopes = [namespace] if namespace or not kind.namespaced else self.namespaces
        return [obj for scope in scopes for obj in self._admin.list(kind, scope, **params)]

    def bound(self, namespace=None, **params):
        """The sorted names of the pods that are on a node and have not finished."""
        selector = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        pods = self.list(kinds.PODS, namespace, fieldSelector=selector, **params)
        return sorted(pod["metadata"]["name"] for pod in pods)

    def finish(self, pod, phase="Succeeded"):
        return self.patch(pod, {"status": {"phase": phase}}, "status")

    def add_namespace(self, name, **metadata) -> str:
        """Returns its name, which is made unique."""
        return self._add_namespace(self.manifest(kinds.NAMESPACES, self.unique(name), **metadata))

    def add_node(self, name="node", resources=None, **options) -> str:
        return self.create(self.node(name, resources, **options))["metadata"]["name"]

    def add_priority_class(self, value, **fields) -> str:
        """Returns the name to give as a pod's `priorityClassName`."""
        name = self.unique(f"priority-{value}")
        self.create(self.manifest(kinds.PRIORITY_CLASSES, name, value=value, **fields), ignore=[409])
        # Admission reads classes from a cache, and refuses a pod until that has the new one.
        probe = self.pod("priority-probe", priorityClassName=name)
        wait_until(lambda: self.create(probe, dryRun="All", ignore=[403]), f"pods to be admitted with {name}")
        return name

    def add_account(self, name, rules):
        """Returns the kubeconfig of a new ServiceAccount with just these cluster-wide RBAC rules."""
        role = self.unique(name)
        self.create(self.manifest(ACCOUNTS, name))
        self.create(self.manifest(ROLES, role, rules=rules))
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.namespace}
        reference = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role}
        self.create(self.manifest(BINDINGS, role, roleRef=reference, subjects=[subject]))
        for rule in rules[:1]:  # The authorizer learns of a role a moment after it is stored.
            resource, _, subresource = rule["resources"][0].partition("/")
            action = {
                "group": rule["apiGroups"][0],
                "resource": resource,
                "subresource": subresource,
                "name": rule.get("resourceNames", [""])[0],
                "verb": rule["verbs"][0],
            }
            user = f"system:serviceaccount:{self.namespace}:{name}"
            review = {"spec": {"user": user, "resourceAttributes": action}}
            wait_until(lambda review=review: self.request("POST", _REVIEWS, review)["status"]["allowed"])
        return self.kubeconfig_of(name)

    def kubeconfig_of(self, account, namespace=None):
        path = f"/api/v1/namespaces/{namespace or self.namespace}/serviceaccounts/{account}/token"
        user = {"token": self.request("POST", path, {"spec": {}})["status"]["token"]}
        file = self.control_plane.directory / f"{self.unique(account)}.kubeconfig"
        return write_kubeconfig(file, self._admin.endpoint, user)

    def start_scheduler(
        self, extender_url=None, *, leader_elect=False, config=None, kubeconfig=None, **options
    ) -> Scheduler:
        """A kube-scheduler for the sandbox's pods. The options are `bind` and `ignorable`.

        Its Lease is `scheduler_name` in `namespace`. A whole `config` is used as given, but for credentials.
        """
        lease_namespace = self.namespace if leader_elect else None
        usual = scheduler_config(
            self.scheduler_name, extender_url, lease_namespace=lease_namespace, **options
        )
        scheduler = Scheduler(self.control_plane, config or usual, kubeconfig or self.kubeconfig)
        self._running.callback(scheduler.kill)
        scheduler.wait_ready()
        return scheduler

    def start_controllers(self, controllers=CONTROLLERS, flags=()):
        """Run kube-controller-manager until the test ends."""
        self._running.callback(self.control_plane.stop_controller_manager)
        self.control_plane.start_controller_manager(controllers, flags)

    def start_kubelet(self, down=()) -> Routine:
        """Until stopped, bound pods become Running and Ready, and terminating ones go, but on the nodes in `down`."""
        kubelet = Routine(lambda: run_pods(self._admin, tuple(self.namespaces), down), 0.1)
        self._running.callback(kubelet.stop)
        return kubelet

    def _add_namespace(self, manifest):
        name = self.create(manifest)["metadata"]["name"]
        if not self.control_plane.owned:
            # Pods are refused there until the account exists, which its controller may take a while over.
            self.create(self.manifest(ACCOUNTS, "default", namespace=name), ignore=[409])
        return name

    def _remove(self, obj):
        self.delete(obj, ignore=[404])
        if kind_of(obj) == kinds.DEFINITIONS:  # Its finalizer is the API server's, and removes its objects.
            wait_until(lambda: self.refresh(obj) is None)
        else:
            self.patch(obj, {"metadata": {"finalizers": None}}, ignore=[404])

    def _remove_namespace(self, name):
        # Once the namespace is terminating, no controller can replace what is deleted.
        namespace = self.manifest(kinds.NAMESPACES, name)
        self.delete(namespace, ignore=[404, 409])

        def remove_contents():
            namespaced = [kind for kind in kinds.KINDS if kind.namespaced]
            left = [obj for kind in namespaced for obj in self._admin.list(kind, name, ignore=[404])]
            for obj in left:
                if obj["metadata"].get("finalizers"):
                    self._remove(obj)
            for kind in set(map(kind_of, left)):
                self._admin.delete_all(kind, name)
            return [f"{obj['kind']} {obj['metadata']['name']}" for obj in left]

        wait_until(remove_contents, f"{name} to be empty", equals=[])
        if self.control_plane.owned:  # No namespace controller runs here.
            emptied = {**namespace, "spec": {"finalizers": []}}
            self.request("PUT", f"/api/v1/namespaces/{name}/finalize", emptied, ignore=[404])
