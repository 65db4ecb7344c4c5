"""Generated creates, updates and resizes get the same answer from a sidecar as from the API server that it follows.

FAIRWEIR_TEST_SEEDS sets the number of namespaces that each test generates.
"""

import json
import os
import re
from collections import Counter
from datetime import UTC, datetime

import pytest

from quota import Quantity, ResourceList
from quota.objects import decode_object, kinds
from quota.resourcequota import MemoryLister, quota_usage
from tests.support.admin import RefusedError, kind_of
from tests.support.admission_cases import Cases, DeviceCases
from tests.support.resource_quota_calls import admission, synced_usage
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only("extender", reason="no pod is scheduled")

SEEDS = int(os.environ.get("FAIRWEIR_TEST_SEEDS", "6"))
# Rules that have nothing to do with amounts, or that say what an update may change, are not modelled.
NOT_MODELLED = re.compile(
    r"is invalid: .*(Forbidden|QOS|pod-level|immutable)|only dynamically provisioned|only bound persistent"
)


def ask_api_server(cluster, new, old, subresource):
    try:
        if old is None:
            cluster.create(new, dryRun="All")
        else:
            meta = new["metadata"]
            api = f"/{'apis' if kind_of(new).group else 'api'}/{new['apiVersion']}"
            path = f"{api}/namespaces/{meta['namespace']}/{kind_of(new).plural}/{meta['name']}/{subresource}"
            cluster.request("PUT", path.rstrip("/"), new, dryRun="All")
    except RefusedError as refusal:
        return refusal.message
    return ""


def comparable(message):
    """Without what Go's map order decides: the notation of a sum, and the order of a list of problems."""
    message = re.sub(r"(?<==)[0-9][^,]*", lambda amount: str(Quantity(amount[0]).milli_value), message)
    subject, _, cause = message.partition(": ")
    return subject, sorted(cause[1:-1].split(", ")) if cause.startswith("[") else cause


def agree(ours, theirs):
    """Of several quotas that refuse, the API server names any one."""
    named = [re.search(r"(?:exceeded|failed) quota: ([\w-]+)", message) for message in (ours, theirs)]
    return comparable(ours) == comparable(theirs) or (all(named) and named[0][1] != named[1][1])


def add_classes(cluster, defaults):
    default_mark = {"storageclass.kubernetes.io/is-default-class": "true" if defaults else "false"}
    expandable = {"provisioner": "example.com/disk", "allowVolumeExpansion": True}
    overhead = {"podFixed": {"cpu": "50m", "memory": "20Mi"}}
    classes = {
        "priority": [
            (kinds.PRIORITY_CLASSES, "low", {"value": 5, "globalDefault": defaults}),
            (kinds.PRIORITY_CLASSES, "high", {"value": 100, "preemptionPolicy": "Never"}),
        ],
        "runtime": [
            (kinds.RUNTIME_CLASSES, "plain", {"handler": "plain"}),
            (kinds.RUNTIME_CLASSES, "heavy", {"handler": "heavy", "overhead": overhead}),
        ],
        "storage": [
            (kinds.STORAGE_CLASSES, "slow", {"annotations": default_mark, **expandable}),
            (kinds.STORAGE_CLASSES, "fast", expandable),
        ],
    }
    for group in classes.values():
        for kind, name, fields in group:
            cluster.create(cluster.manifest(kind, cluster.unique(name), **fields))
    return {use: [cluster.unique(name) for _, name, _ in group] for use, group in classes.items()}


def is_older(cluster):
    """Than 1.34, which fairweir follows. These differ in pod-level resources, scopes, and how a pod may change."""
    return int(cluster.request("GET", "/version")["minor"].rstrip("+")) < 34


def start_counting(cluster):
    """The controller counts a new quota from caches that may lag, and by default corrects that after five minutes."""
    cluster.start_controllers(["resourcequota"], ["--resource-quota-sync-period=1s"])


def populate(cluster, cases):
    """Objects, some with a status, and then the limits that they never had to pass."""
    existing = []
    for _ in range(12):
        if stored := cluster.create(cases.anything(), ignore=[403, 422]):
            status = cases.status(stored)
            if status and is_older(cluster):
                status.pop("containerStatuses", None)
            existing.append(cluster.patch(stored, {"status": status}, "status") if status else stored)
    lister, now = MemoryLister(map(decode_object, existing)), datetime.now(UTC)
    limits = cases.some([cases.limit_range()], 0.5)
    for _ in range(cases.pick([1, 1, 2])):
        quota = cases.quota()
        limits.append(cases.with_room(quota, quota_usage(decode_object(quota), lister, now).used))
    for limit in limits:
        cluster.create(limit, ignore=[422] if is_older(cluster) else [])
    return existing


def compare(cluster, sidecar, seed, cases, existing):
    """Yields the operation and the API server's message for each request that both sides answered."""

    def recorded():
        statuses = (
            (q["metadata"]["name"], q["status"]) for q in cluster.list(kinds.RESOURCE_QUOTAS, cases.namespace)
        )
        return {
            name: ResourceList(status.get("used")) if status.get("hard") else None
            for name, status in statuses
        }

    def disagreement():
        ours = {
            name: ResourceList(used) for name, (used, _) in synced_usage(sidecar, cases.namespace).items()
        }
        return None if ours == (theirs := recorded()) else (ours, theirs)

    wait_until(disagreement, f"the controller to count as we do (seed {seed})", equals=None)
    requests = [(cases.anything(), "", None) for _ in range(25)]
    requests += [(*cases.change(old), old) for old in existing * 2]
    for new, subresource, old in requests:
        if new["kind"] == "Pod" and (old or "resources" in new["spec"]) and is_older(cluster):
            continue
        theirs = settled_answer(cluster, sidecar, new, old, subresource, seed)
        if not NOT_MODELLED.search(theirs):
            yield subresource or ("update" if old else "create"), theirs


def settled_answer(cluster, sidecar, new, old, subresource, seed):
    """Both sides read caches that lag behind the writes, so a difference has to persist."""
    answers = []

    def difference():
        answers.append(theirs := ask_api_server(cluster, new, old, subresource))
        ours = admission(sidecar, new, old).message
        return None if NOT_MODELLED.search(theirs) or agree(ours, theirs) else (ours, theirs)

    wait_until(
        difference, f"one answer (seed {seed}) to {json.dumps(new)}\nfrom {json.dumps(old)}", equals=None
    )
    return answers[-1]


@pytest.mark.parametrize("defaults", [False, True], ids=["no default classes", "default classes"])
def test_fairweir_answers_as_the_api_server_does(cluster, stack, defaults):
    cluster.control_plane.require_owned()  # A default class would apply to everybody's pods.
    names, sidecar = add_classes(cluster, defaults), stack.sidecar(counted=["configmaps"])
    start_counting(cluster)
    seen = Counter()
    for seed in range(defaults, 2 * SEEDS, 2):
        cases = Cases(seed, cluster.add_namespace(f"seed-{seed}"), names)
        for operation, message in compare(cluster, sidecar, seed, cases, populate(cluster, cases)):
            outcome = "exceeded" if "exceeded quota" in message else "refused" if message else "allowed"
            seen[operation, outcome] += 1
    print(sorted(seen.items()))  # The size and mix of a run, for `pytest -s`.
    operations = ("create",) if is_older(cluster) else ("create", "update", "resize")
    assert all(seen[op, outcome] for op in operations for outcome in ("allowed", "exceeded"))


def test_fairweir_counts_resource_claims_as_the_api_server_does(cluster, stack):
    if is_older(cluster):
        pytest.skip("resource.k8s.io/v1 came with 1.34")
    sidecar, seen = stack.sidecar(), Counter()
    start_counting(cluster)
    for seed in range(max(1, SEEDS // 2)):
        namespace = cluster.add_namespace(
            f"seed-{seed}", labels={"resource.kubernetes.io/admin-access": "true"}
        )
        cases = DeviceCases(seed, namespace, {})
        for operation, message in compare(cluster, sidecar, seed, cases, populate(cluster, cases)):
            seen[operation, "exceeded" if "exceeded quota" in message else message] += 1
    assert set(seen) == {("create", ""), ("create", "exceeded"), ("update", "")}
