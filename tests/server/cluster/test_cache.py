"""The cache against a real API server."""

import asyncio
import math

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.objects import Object, decode_object, kinds, pod_requests
from quota.objects.kinds import ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, PODS, Kind
from server.cluster.cache import NotSyncedError
from tests.support.control_plane import quota_definition
from tests.support.rbac import watch_rules
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_faults import Refuse
from tests.support.waiting import eventually

CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps", Object)
QUOTAS = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)


async def listed(cache, *wanted):
    """Wait until each kind's first list has been answered, with its objects or a refusal."""
    await eventually(lambda: all(cache.age(kind) < math.inf or cache.why_withheld(kind) for kind in wanted))


def install_plugin_crd(cluster):
    definition = cluster.create(quota_definition(PLUGIN_ELASTIC_QUOTAS))
    cluster.control_plane.install(quota_definition(PLUGIN_ELASTIC_QUOTAS))
    return definition


def examples(cluster):
    """For each kind: an object's fields, a part of its record, and what that part should be."""
    template, storage = cluster.template(labels={"app": "a"}), {"storage": "1Gi"}
    workload = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    job = {"parallelism": 3, "suspend": True, "template": cluster.template(restartPolicy="Never")}
    replicas = {"spec": {**workload, "replicas": 0}}, "spec.replicas", 0
    quota = {"spec": {"max": {"cpu": 2}}}, "spec.max", ResourceList(cpu=2)
    access = {"accessModes": ["ReadWriteOnce"]}
    volume = {**access, "capacity": storage, "csi": {"driver": "example.com", "volumeHandle": "a"}}
    claim = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    pool = {
        "driver": "example.com",
        "allNodes": True,
        "pool": {"name": "a", "generation": 2, "resourceSliceCount": 1},
    }
    limit = {"type": "Container", "max": {"cpu": "9"}}
    return {
        kinds.NAMESPACES: ({}, "kind", "Namespace"),
        kinds.NODES: ({"status": {"capacity": {"cpu": "8"}}}, "allocatable", ResourceList(cpu=8)),
        kinds.PODS: ({"spec": template["spec"]}, "spec.scheduler_name", cluster.scheduler_name),
        kinds.SERVICES: ({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}, "spec.type", "NodePort"),
        kinds.REPLICATION_CONTROLLERS: ({"spec": {"replicas": 0, "template": template}}, "spec.replicas", 0),
        kinds.VOLUMES: ({"spec": volume}, "spec.capacity", ResourceList(storage)),
        kinds.CLAIMS: (
            {"spec": {**access, "resources": {"requests": storage}}},
            "spec.resources.requests",
            ResourceList(storage),
        ),
        kinds.RESOURCE_QUOTAS: ({"spec": {"hard": {"secrets": 9}}}, "spec.hard", ResourceList(secrets=9)),
        kinds.LIMIT_RANGES: ({"spec": {"limits": [limit]}}, "spec.limits.0.default", ResourceList(cpu=9)),
        kinds.DAEMON_SETS: ({"spec": workload}, "spec.template.metadata.labels", {"app": "a"}),
        kinds.DEPLOYMENTS: replicas,
        kinds.REPLICA_SETS: replicas,
        kinds.STATEFUL_SETS: replicas,
        kinds.JOBS: ({"spec": job}, "spec.parallelism", 3),
        kinds.CRON_JOBS: (
            {"spec": {"schedule": "@yearly", "jobTemplate": {"spec": job}}},
            "spec.job_template.spec.parallelism",
            3,
        ),
        kinds.DISRUPTION_BUDGETS: (
            {"spec": {"selector": workload["selector"], "minAvailable": "50%"}},
            "spec.selector.match_labels",
            {"app": "a"},
        ),
        kinds.STORAGE_CLASSES: ({"provisioner": "example.com/a"}, "volume_binding_mode", "Immediate"),
        kinds.PRIORITY_CLASSES: ({"value": 7}, "value", 7),
        kinds.RUNTIME_CLASSES: (
            {"handler": "a", "overhead": {"podFixed": {"cpu": "1"}}},
            "overhead.pod_fixed",
            ResourceList(cpu=1),
        ),
        ELASTIC_QUOTAS: quota,
        PLUGIN_ELASTIC_QUOTAS: quota,
        kinds.QUOTA_GROUPS: quota,
        kinds.FLAVORS: ({"spec": {"order": 3}}, "spec.order", 3),
        kinds.DEVICE_CLASSES: (
            {"spec": {"selectors": [{"cel": {"expression": "true"}}]}},
            "spec.selectors.0.cel.expression",
            "true",
        ),
        kinds.RESOURCE_SLICES: ({"spec": pool}, "spec.pool.generation", 2),
        kinds.RESOURCE_CLAIMS: ({"spec": claim}, "spec.devices.requests.0.name", "gpu"),
        kinds.CLAIM_TEMPLATES: ({"spec": {"spec": claim}}, "spec.spec.devices.requests.0.name", "gpu"),
        CONFIG_MAPS: ({"data": {"a": "b"}}, "kind", "ConfigMap"),
    }


def part_of(record, path):
    for step in path.split("."):
        record = record[int(step)] if step.isdecimal() else getattr(record, step)
    return record


async def test_every_kind_is_listed_and_watched_with_just_the_rights_that_it_asks_for(cluster, start_cache):
    cases = examples(cluster)
    assert {*cases, kinds.DEFINITIONS} >= set(kinds.KINDS)
    if int(cluster.request("GET", "/version")["minor"].rstrip("+")) < 34:
        cases = {kind: case for kind, case in cases.items() if kind.group != "resource.k8s.io"}
    definition = install_plugin_crd(cluster)
    account = cluster.add_account("reader", watch_rules([*cases, kinds.DEFINITIONS]))

    def create(name):
        name = cluster.unique(name)
        return [(kind, cluster.create(cluster.manifest(kind, name, **cases[kind][0]))) for kind in cases]

    objects = create("listed")
    cache = await start_cache(account, *cases, kinds.DEFINITIONS)
    await eventually(lambda: all(map(cache.served, cases)))
    objects += create("watched")

    for kind, obj in objects:
        key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
        store = cache.store(kind)
        await eventually(lambda s=store, k=key, o=obj: s.get(*k) == decode_object(cluster.refresh(o)), kind)
        assert part_of(store.get(*key), cases[kind][1]) == cases[kind][2], kind
        assert store.get(*key).api_version == kind.api_version
    assert (
        cache.store(kinds.DEFINITIONS).get("", definition["metadata"]["name"]).spec.names.kind
        == "ElasticQuota"
    )
    assert cache.unreadable == []


async def test_a_pod_is_followed_until_the_field_selector_drops_it(cluster, start_cache):
    selector = f"metadata.namespace={cluster.namespace},status.phase!=Succeeded"
    cluster.finish(cluster.create(cluster.pod("done")))
    cache = await start_cache(cluster.kubeconfig, PODS, field_selectors={PODS: selector})
    pod = cluster.create(cluster.pod("a", {"cpu": "1500m"}))
    cluster.patch(pod, {"metadata": {"labels": {"tier": "gold"}}})
    await cache.catch_up()
    [record] = cache.store(PODS).in_namespace(cluster.namespace)
    assert (record.metadata.labels, pod_requests(record)) == ({"tier": "gold"}, ResourceList(cpu="1.5"))

    cluster.finish(pod)
    await eventually(lambda: cache.changes, equals=[("add", "a"), ("update", "a"), ("delete", "a")])


async def test_the_owners_go_as_far_as_the_watched_kinds_lead(cluster, start_cache):
    def owned(manifest, owner):
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        manifest["metadata"]["ownerReferences"] = [reference | identity]
        return cluster.create(manifest)

    # Paused and labelled, so that a real cluster's controllers leave the chain as it is.
    manifest = cluster.deployment("web", 1)
    deployment = cluster.create({**manifest, "spec": {**manifest["spec"], "paused": True}})
    replicas = cluster.manifest(kinds.REPLICA_SETS, "web-1", labels={"app": "web"}, spec=manifest["spec"])
    replica_set = owned(replicas, deployment)
    pod = decode_object(owned(cluster.pod("web-1-a", labels={"app": "web"}), replica_set))
    cache = await start_cache(cluster.kubeconfig, PODS)
    assert cache.owners(pod)[-1].name == "web-1"
    assert cache.owners(decode_object(deployment)) == []

    cache.watch(kinds.REPLICA_SETS)
    await listed(cache, kinds.REPLICA_SETS)
    assert (cache.owners(pod)[-1].kind, cache.owners(pod)[-1].name) == ("Deployment", "web")
    stranger = replace(pod.metadata.controller, uid="an earlier replica set")
    assert (
        cache.owners(replace(pod, metadata=replace(pod.metadata, owner_references=(stranger,))))[-1]
        == stranger
    )

    cache.unwatch(kinds.REPLICA_SETS)
    assert cache.owners(pod)[-1].name == "web-1"
    with pytest.raises(NotSyncedError, match="not watched"):
        cache.store(kinds.REPLICA_SETS)


async def test_a_quota_group_may_be_installed_late_and_removed(cluster, start_cache):
    cache = await start_cache(cluster.kubeconfig, *QUOTAS)
    assert (cache.served(ELASTIC_QUOTAS), cache.served(PLUGIN_ELASTIC_QUOTAS)) == (True, False)
    assert list(cache.store(PLUGIN_ELASTIC_QUOTAS)) == []

    definition = install_plugin_crd(cluster)
    cluster.create(cluster.quota("late", kind=PLUGIN_ELASTIC_QUOTAS))
    await eventually(lambda: cache.served(PLUGIN_ELASTIC_QUOTAS) and cache.changes == [("add", "late")])

    cluster.delete(definition)
    await eventually(lambda: not cache.served(PLUGIN_ELASTIC_QUOTAS))
    assert cache.changes == [("add", "late"), ("delete", "late")]
    assert cache.unavailable() is None


async def test_one_quota_group_is_enough_and_optional_kinds_say_why_they_are_missing(cluster, start_cache):
    widgets = Kind("example.com/v1", "Widget", "widgets", Object)
    account = cluster.add_account("reader", watch_rules([ELASTIC_QUOTAS, widgets]))
    cache = await start_cache(account, *QUOTAS, optional=[CONFIG_MAPS, widgets])
    for kind, why in [
        (CONFIG_MAPS, "forbidden"),
        (PLUGIN_ELASTIC_QUOTAS, "forbidden"),
        (widgets, "not served"),
    ]:
        await listed(cache, kind)
        with pytest.raises(NotSyncedError, match=f"{kind.resource} are {why}"):
            cache.store(kind)
    assert cache.unavailable() is None


async def test_with_both_quota_groups_forbidden_the_cache_is_unavailable(cluster, start_cache):
    cache = await start_cache(cluster.add_account("nobody", []), *QUOTAS, synced=False)
    await listed(cache, *QUOTAS)
    assert 'cannot list resource "elasticquotas"' in cache.unavailable()


async def test_a_group_that_is_forbidden_while_its_quotas_are_in_use_goes_stale(api, start_cache):
    api.put(SandboxObjects("team").quota("team"))
    cache = await start_cache(api.kubeconfig, *QUOTAS, stale_after=0.4)
    api.always(ELASTIC_QUOTAS, "list watch", Refuse(403))
    await eventually(lambda: "are out of date (403" in (cache.unavailable() or ""))
    assert len(cache.store(ELASTIC_QUOTAS)) == 1


async def test_a_counted_kind_is_fetched_as_metadata_only(api, start_cache):
    await start_cache(api.kubeconfig, kinds.NAMESPACES)
    [watch, *_] = await eventually(lambda: api.calls(kinds.NAMESPACES, "watch"))
    assert "as=PartialObjectMetadataList;" in api.calls(kinds.NAMESPACES, "list")[0].headers["Accept"]
    assert "as=PartialObjectMetadata;" in watch.headers["Accept"]


async def test_the_cache_goes_stale_without_the_api_server_and_recovers_with_it(cluster, start_cache):
    cluster.control_plane.require_owned()
    old = cluster.create(cluster.pod("old"))
    cluster.create(cluster.quota("team"))
    cache = await start_cache(cluster.kubeconfig, PODS, ELASTIC_QUOTAS, stale_after=3)
    cluster.control_plane.stop_api_server()
    try:
        assert "are out of date" in await eventually(cache.unavailable)
    finally:
        await asyncio.to_thread(cluster.control_plane.start_api_server)

    cluster.delete(old)
    cluster.create(cluster.pod("new"))
    await cache.catch_up()
    assert [pod.metadata.name for pod in cache.store(PODS)] == ["new"]
    assert [verb for verb, name in cache.changes if name == "team"] == ["add"]
    await cache.wait_synced()
