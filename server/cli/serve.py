"""`fairweir serve`."""

import ipaddress
import re
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from quota import ResourceList
from quota.elastic import Options
from quota.objects.meta import LabelSelector
from server.app.address import Address
from server.app.listeners import ListenError, Listeners
from server.app.process import TaskDiedError, run_until_stopped
from server.app.serve import cluster_state, serving, standalone_state
from server.cli import flags, security
from server.cli.flags import address_flag, duration_flag, flag, parse_selector, resources_flag
from server.cli.outcome import CommandError
from server.cluster.client import ConfigError
from server.service.logs import configure_logging
from server.service.settings import (
    LONGEST_BIND_TIMEOUT,
    ApiSettings,
    CertificateSettings,
    LeaseSettings,
    ReclaimMode,
    Settings,
)

_DNS_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")

_listener = partial(address_flag, rich_help_panel="Listeners")
_cluster = partial(flag, rich_help_panel="In a cluster")
_gates = partial(flag, rich_help_panel="Gate mode")
_webhook = partial(flag, rich_help_panel="Webhooks")
_api = partial(flag, rich_help_panel="Self-service")
_rule = partial(flag, rich_help_panel="Rules")
_time = partial(duration_flag, rich_help_panel="Rules")


def serve(
    files: flags.Files = None,
    capacity: flags.Capacity = None,
    shadow: flags.Shadow = False,
    log_level: flags.LogLevel = flags.Level.INFO,
    listen: Annotated[
        Address, _listener("--listen", "gRPC: HOST:PORT or unix:PATH.")
    ] = flags.DEFAULT_ADDRESS,
    extender_listen: Annotated[
        Address | None, _listener("--extender-listen", "/filter, /preempt and /bind.")
    ] = None,
    http_listen: Annotated[
        Address | None, _listener("--http-listen", "The page, /metrics, /healthz and /readyz.")
    ] = None,
    metrics_listen: Annotated[
        Address | None, _listener("--metrics-listen", "The same without the page.")
    ] = None,
    tls_dir: security.ListenerTlsDir = None,
    insecure: security.Insecure = False,
    kubeconfig: Annotated[
        Path | None, _cluster("--kubeconfig", "Follow the cluster that this file names.", metavar="FILE")
    ] = None,
    in_cluster: Annotated[bool, _cluster("--in-cluster", "Follow the cluster that this pod is in.")] = False,
    scheduler_name: Annotated[
        list[str] | None,
        _cluster(
            "--scheduler-name", "Only these schedulers' waiting pods are demand. Repeatable.", metavar="NAME"
        ),
    ] = None,
    node_selector: Annotated[
        LabelSelector | None,
        _cluster(
            "--node-selector", "Only these nodes are capacity.", parser=parse_selector, metavar="SELECTOR"
        ),
    ] = None,
    lease: Annotated[
        str | None,
        _cluster(
            "--lease", "Be active only while this pod's scheduler holds this Lease.", metavar="NAMESPACE/NAME"
        ),
    ] = None,
    lease_identity: Annotated[
        str | None,
        _cluster("--lease-identity", "That scheduler's host name, if not this machine's.", metavar="NAME"),
    ] = None,
    gates: Annotated[
        bool, _gates("--gates", "Release pods from the scheduling gate fairweir.io/quota, with no extender.")
    ] = False,
    gate_namespaces: Annotated[
        LabelSelector | None,
        _gates(
            "--gate-namespaces",
            "Enforce quota only in the namespaces with these labels, and release gated pods elsewhere.",
            parser=parse_selector,
            metavar="SELECTOR",
        ),
    ] = None,
    elect: Annotated[
        str | None,
        _gates("--elect", "Be active only while this replica holds this Lease.", metavar="NAMESPACE/NAME"),
    ] = None,
    stale_after: Annotated[
        float,
        duration_flag(
            "--stale-after", "Stop answering once out of touch for this long.", rich_help_panel="In a cluster"
        ),
    ] = 60,
    orphan_grace: Annotated[
        float,
        duration_flag(
            "--orphan-grace",
            "How long a namespace that loses its group waits before its pods may use the default group.",
            rich_help_panel="In a cluster",
        ),
    ] = 300,
    bind_timeout: Annotated[
        float,
        duration_flag(
            "--bind-timeout",
            "How long a Binding may take. Keep it 1s or more below the scheduler's httpTimeout.",
            rich_help_panel="In a cluster",
        ),
    ] = 4,
    write_status: Annotated[
        bool, _cluster("--write-status/--no-write-status", "Write use and runtime to the quota objects.")
    ] = True,
    usage_store: Annotated[
        str | None,
        _cluster(
            "--usage-store",
            "Keep daily totals of usage in the ConfigMaps NAME-00 to NAME-63.",
            metavar="NAMESPACE/NAME",
        ),
    ] = None,
    resource_quotas: Annotated[
        bool, _cluster("--resource-quotas/--no-resource-quotas", "Watch ResourceQuotas and what they count.")
    ] = True,
    count_secrets: Annotated[
        bool, _cluster("--count-secrets", "Watch Secrets' metadata, for quotas that count them.")
    ] = False,
    scale_min: Annotated[
        bool, _rule("--scale-min/--no-scale-min", "Shrink mins in proportion when they cannot all be met.")
    ] = True,
    check_parent: Annotated[
        bool, _rule("--check-parent/--no-check-parent", "A pod must fit in each ancestor too.")
    ] = True,
    guarantee_usage: Annotated[
        bool,
        _rule("--guarantee-usage/--no-guarantee-usage", "Never lend, and never take back what is in use."),
    ] = False,
    backfill: Annotated[
        bool,
        _rule("--backfill/--no-backfill", "Let pods pass their runtime into room that nobody else can use."),
    ] = False,
    queue: Annotated[
        bool, _rule("--queue", "Give quota to waiting pods in order. In a cluster this is always so.")
    ] = False,
    reserve_after: Annotated[
        float,
        _time("--reserve-after", "The age at which a pod that does not fit stops letting smaller ones pass."),
    ] = 600,
    half_life: flags.HalfLife = None,
    reclaim: Annotated[
        ReclaimMode, _rule("--reclaim", "Evict borrowers, and lower priorities within a group.")
    ] = ReclaimMode.OFF,
    reclaim_after: Annotated[
        float, _time("--reclaim-after", "How long a pod is blocked before others go for it.")
    ] = 30,
    max_grace: Annotated[
        float, _time("--max-grace", "The longest that an evicted pod may take to end.")
    ] = 600,
    gang_kinds: flags.GangKinds = None,
    start_timeout: Annotated[
        float, _time("--start-timeout", "How long a gang may be partly bound before it is taken back.")
    ] = 600,
    eviction_rate: Annotated[
        int, _rule("--eviction-rate", "The most pods to evict in a minute.", min=1, max=10**6)
    ] = 60,
    hold_time: Annotated[
        float, _time("--hold-time", "How long a pod that has passed may take to bind.")
    ] = 30,
    default_max: Annotated[
        ResourceList | None,
        resources_flag("--default-max", "A ceiling for the default group.", rich_help_panel="Rules"),
    ] = None,
    system_namespace: Annotated[
        list[str] | None,
        _rule(
            "--system-namespace",
            "May use the system group. Repeatable. In a cluster the default is kube-system.",
            metavar="NAME",
        ),
    ] = None,
    restrict_namespaces: Annotated[
        bool, _rule("--restrict-namespaces", "A pod may name only its namespace's group, or one below it.")
    ] = False,
    require_group: Annotated[bool, _rule("--require-group", "Refuse pods that match no group.")] = False,
    webhook_listen: Annotated[
        Address | None,
        address_flag("--webhook-listen", "/gate and /review, over HTTPS.", rich_help_panel="Webhooks"),
    ] = None,
    webhook_secret: Annotated[
        str | None,
        _webhook(
            "--webhook-secret",
            "Keep the certificate of the webhooks, and of --api-listen, in this Secret.",
            metavar="NAMESPACE/NAME",
        ),
    ] = None,
    webhook_host: Annotated[
        list[str] | None,
        _webhook(
            "--webhook-host",
            "A DNS name or IP address that the API server calls. Repeatable.",
            metavar="NAME",
        ),
    ] = None,
    webhook_config: Annotated[
        str | None,
        _webhook(
            "--webhook-config",
            "Keep caBundle current in the webhook configurations of this name.",
            metavar="NAME",
        ),
    ] = None,
    api_listen: Annotated[
        Address | None,
        address_flag(
            "--api-listen",
            "The aggregated API, on an address at which the other replicas reach this one.",
            rich_help_panel="Self-service",
        ),
    ] = None,
    api_service: Annotated[
        str | None,
        _api("--api-service", "The Service whose port 443 leads to --api-listen.", metavar="NAMESPACE/NAME"),
    ] = None,
    api_owner: Annotated[
        str | None,
        _api("--api-owner", "A ClusterRole, whose deletion deletes the APIService.", metavar="NAME"),
    ] = None,
) -> None:
    """Answer a scheduler's calls, from manifests or from a cluster."""

    if sum((bool(files), kubeconfig is not None, in_cluster)) > 1:
        raise CommandError("give only one of --file, --kubeconfig and --in-cluster")
    in_cluster = in_cluster or kubeconfig is not None
    if not in_cluster and (scheduler_name or node_selector or lease is not None):
        raise CommandError("--scheduler-name, --node-selector and --lease need --kubeconfig or --in-cluster")
    if gates and not in_cluster:
        raise CommandError("--gates needs --kubeconfig or --in-cluster")
    if gates and (extender_listen or scheduler_name or lease is not None):
        raise CommandError(
            "with --gates no scheduler asks: leave out --extender-listen, --scheduler-name and --lease"
        )
    if not gates and (gate_namespaces or elect is not None):
        raise CommandError("--gate-namespaces and --elect need --gates")
    if webhook_listen and not in_cluster:
        raise CommandError("--webhook-listen needs --kubeconfig or --in-cluster")
    if api_listen and not in_cluster:
        raise CommandError("--api-listen needs --kubeconfig or --in-cluster")
    if api_listen and shadow:
        raise CommandError("--shadow changes nothing, so it cannot register the API of --api-listen")
    if usage_store is not None and not in_cluster:
        raise CommandError("--usage-store needs --kubeconfig or --in-cluster")
    if gang_kinds and not (in_cluster or queue):
        raise CommandError("--gang-kinds needs --queue, --kubeconfig or --in-cluster")
    if tls_dir and insecure:
        raise CommandError("give only one of --tls-dir and --insecure")
    if hold_time <= 0 or stale_after < 3:
        raise CommandError(
            "--hold-time must be above 0" if hold_time <= 0 else "--stale-after must be at least 3s"
        )
    if start_timeout <= 0:
        raise CommandError("--start-timeout must be above 0")
    if not 1 <= bind_timeout <= LONGEST_BIND_TIMEOUT:
        raise CommandError(f"--bind-timeout must be from 1s to {LONGEST_BIND_TIMEOUT:g}s")
    api = _self_service(api_listen, api_service, api_owner, webhook_secret)
    settings = Settings(
        options=Options(
            scale_min=scale_min,
            check_parent=check_parent,
            guarantee_usage=guarantee_usage,
            backfill=backfill,
            queue=queue or in_cluster,
            reserve_after=reserve_after,
            half_life=half_life,
            hold_time=hold_time,
            max_grace=max_grace,
            start_timeout=start_timeout,
            gates=gates,
            default_max=default_max or ResourceList(),
            in_cluster=in_cluster,
            system_namespaces=_names(system_namespace or (["kube-system"] if in_cluster else None)),
            restrict_namespaces=restrict_namespaces,
            require_group=require_group,
        ),
        files=tuple(files or ()),
        capacity=capacity,
        kubeconfig=kubeconfig,
        scheduler_names=_names(scheduler_name),
        gang_kinds=flags.parse_gang_kinds(gang_kinds),
        node_selector=node_selector,
        gate_namespaces=gate_namespaces,
        lease=_lease(lease, lease_identity) or _own_lease(elect),
        certificate=_certificate(webhook_listen, webhook_secret, webhook_host, webhook_config, api),
        api=api,
        stale_after=stale_after,
        orphan_grace=orphan_grace,
        bind_timeout=bind_timeout,
        write_status=write_status,
        usage_store=None if usage_store is None else _usage_store(usage_store),
        resource_quotas=resource_quotas,
        count_secrets=count_secrets,
        shadow=shadow,
        reclaim=reclaim,
        reclaim_after=reclaim_after,
        eviction_rate=eviction_rate,
    )
    listeners = Listeners(
        grpc=listen,
        extender=extender_listen,
        http=http_listen,
        metrics=metrics_listen,
        webhook=webhook_listen,
        api=api_listen,
    )
    tls = security.protect({"--listen": listen, "--extender-listen": extender_listen}, tls_dir, insecure)
    configure_logging(log_level)
    source = cluster_state(settings) if in_cluster else nullcontext(standalone_state(settings))

    @asynccontextmanager
    async def service() -> AsyncIterator[None]:
        async with source as state, serving(state, listeners, tls):
            yield

    try:
        run_until_stopped(service())
    except (ListenError, ConfigError, TaskDiedError) as error:
        raise CommandError(str(error)) from None


def _lease(key: str | None, identity: str | None) -> LeaseSettings | None:
    if key is None:
        if identity:
            raise CommandError("--lease-identity needs --lease")
        return None
    return LeaseSettings(
        *_object("--lease", key, "kube-system/kube-scheduler"), identity or socket.gethostname()
    )


def _own_lease(key: str | None) -> LeaseSettings | None:
    if key is None:
        return None
    identity = f"{socket.gethostname()}_{uuid.uuid4()}"
    return LeaseSettings(*_object("--elect", key, "fairweir/fairweir"), identity, is_own=True)


def _self_service(
    listen: Address | None, service: str | None, owner: str | None, secret: str | None
) -> ApiSettings | None:
    if listen is None:
        if service is not None or owner is not None:
            raise CommandError("--api-service and --api-owner need --api-listen")
        return None
    if listen.path or listen.host in ("0.0.0.0", "::"):
        raise CommandError("--api-listen must be this pod's own IP:PORT, since standbys pass calls on to it")
    if service is None or secret is None:
        raise CommandError("--api-listen needs --api-service and --webhook-secret")
    if owner is not None and not _DNS_NAME.fullmatch(owner):
        raise CommandError(f"--api-owner {owner!r} is not a ClusterRole's name, such as fairweir")
    return ApiSettings(_object("--api-service", service, "fairweir/fairweir-api"), owner or "")


def _usage_store(key: str) -> tuple[str, str]:
    namespace, name = _object("--usage-store", key, "fairweir/fairweir-usage")
    if not _DNS_NAME.fullmatch(f"{name}-00"):
        raise CommandError(f"--usage-store: {name}-00 cannot be the name of a ConfigMap")
    return namespace, name


def _certificate(
    listen: Address | None,
    secret: str | None,
    hosts: list[str] | None,
    config: str | None,
    api: ApiSettings | None,
) -> CertificateSettings | None:
    if listen is None:
        if (secret is not None and not api) or hosts or config is not None:
            raise CommandError("--webhook-secret, --webhook-host and --webhook-config need --webhook-listen")
        if not api:
            return None
    elif listen.path:
        raise CommandError(
            "--webhook-listen must be HOST:PORT, since the API server cannot call a Unix socket"
        )
    if secret is None or (listen and not hosts):
        raise CommandError("--webhook-listen needs --webhook-secret and --webhook-host")
    if config is not None and not _DNS_NAME.fullmatch(config):
        raise CommandError(f"--webhook-config {config!r} is not an object's name, such as fairweir")
    key = _object("--webhook-secret", secret, "fairweir/fairweir-webhook")
    names = [*map(_host, _names(hosts) or ()), *([api.host] if api else ())]
    return CertificateSettings(key, frozenset(names), config or "")


def _host(given: str) -> str:
    """As a certificate spells it."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(ipaddress.ip_address(given).packed))
    if not _DNS_NAME.fullmatch(given.lower()):
        raise CommandError(
            f"--webhook-host {given!r} is not a DNS name or an IP address, such as fairweir.fairweir.svc"
        )
    return given.lower()


def _object(flag_name: str, key: str, example: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([a-z0-9-]+)/([a-z0-9][a-z0-9.-]*)", key)):
        raise CommandError(f"{flag_name} {key!r} is not NAMESPACE/NAME, such as {example}")
    return match[1], match[2]


def _names(given: list[str] | None) -> frozenset[str] | None:
    return frozenset(name.strip() for names in given for name in names.split(",")) if given else None
