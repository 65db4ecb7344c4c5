"""From the flags of `fairweir serve` to its settings. Each mistake in them raises `CommandError`."""

import ipaddress
import re
import socket
import uuid
from contextlib import suppress

from quota import ResourceList
from quota.elastic import Options
from server.app.address import Address
from server.cli import flags
from server.cli.outcome import CommandError
from server.cli.serve_flags import ServeFlags
from server.service.settings import (
    LONGEST_BIND_TIMEOUT,
    ApiSettings,
    CertificateSettings,
    LeaseSettings,
    Settings,
)

_DNS_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


def settings_of(given: ServeFlags) -> Settings:
    _check_combination(given)
    _check_times(given)
    api = _self_service(given.api_listen, given.api_service, given.api_owner, given.webhook_secret)
    return Settings(
        options=_options(given),
        files=tuple(given.files or ()),
        capacity=given.capacity,
        kubeconfig=given.kubeconfig,
        scheduler_names=_names(given.scheduler_name),
        gang_kinds=flags.parse_gang_kinds(given.gang_kinds),
        node_selector=given.node_selector,
        gate_namespaces=given.gate_namespaces,
        lease=_lease(given.lease, given.lease_identity) or _own_lease(given.elect),
        certificate=_certificate(
            given.webhook_listen, given.webhook_secret, given.webhook_host, given.webhook_config, api
        ),
        api=api,
        stale_after=given.stale_after,
        orphan_grace=given.orphan_grace,
        bind_timeout=given.bind_timeout,
        write_status=given.write_status,
        usage_store=None if given.usage_store is None else _usage_store(given.usage_store),
        resource_quotas=given.resource_quotas,
        count_secrets=given.count_secrets,
        shadow=given.shadow,
        reclaim=given.reclaim,
        reclaim_after=given.reclaim_after,
        eviction_rate=given.eviction_rate,
    )


def _check_combination(given: ServeFlags) -> None:
    if sum((bool(given.files), given.kubeconfig is not None, given.in_cluster)) > 1:
        raise CommandError("give only one of --file, --kubeconfig and --in-cluster")
    if not given.has_cluster and (given.scheduler_name or given.node_selector or given.lease is not None):
        raise CommandError("--scheduler-name, --node-selector and --lease need --kubeconfig or --in-cluster")
    if given.gates and not given.has_cluster:
        raise CommandError("--gates needs --kubeconfig or --in-cluster")
    if given.gates and (given.extender_listen or given.scheduler_name or given.lease is not None):
        raise CommandError(
            "with --gates no scheduler asks: leave out --extender-listen, --scheduler-name and --lease"
        )
    if not given.gates and (given.gate_namespaces or given.elect is not None):
        raise CommandError("--gate-namespaces and --elect need --gates")
    if given.webhook_listen and not given.has_cluster:
        raise CommandError("--webhook-listen needs --kubeconfig or --in-cluster")
    if given.api_listen and not given.has_cluster:
        raise CommandError("--api-listen needs --kubeconfig or --in-cluster")
    if given.api_listen and given.shadow:
        raise CommandError("--shadow changes nothing, so it cannot register the API of --api-listen")
    if given.usage_store is not None and not given.has_cluster:
        raise CommandError("--usage-store needs --kubeconfig or --in-cluster")
    if given.gang_kinds and not (given.has_cluster or given.queue):
        raise CommandError("--gang-kinds needs --queue, --kubeconfig or --in-cluster")
    if given.tls_dir and given.insecure:
        raise CommandError("give only one of --tls-dir and --insecure")


def _check_times(given: ServeFlags) -> None:
    if given.hold_time <= 0:
        raise CommandError("--hold-time must be above 0")
    if given.stale_after < 3:
        raise CommandError("--stale-after must be at least 3s")
    if given.start_timeout <= 0:
        raise CommandError("--start-timeout must be above 0")
    if not 1 <= given.bind_timeout <= LONGEST_BIND_TIMEOUT:
        raise CommandError(f"--bind-timeout must be from 1s to {LONGEST_BIND_TIMEOUT:g}s")


def _options(given: ServeFlags) -> Options:
    return Options(
        scale_min=given.scale_min,
        check_parent=given.check_parent,
        guarantee_usage=given.guarantee_usage,
        backfill=given.backfill,
        queue=given.queue or given.has_cluster,
        reserve_after=given.reserve_after,
        half_life=given.half_life,
        hold_time=given.hold_time,
        max_grace=given.max_grace,
        start_timeout=given.start_timeout,
        gates=given.gates,
        default_max=given.default_max or ResourceList(),
        in_cluster=given.has_cluster,
        system_namespaces=_names(given.system_namespace or (["kube-system"] if given.has_cluster else None)),
        restrict_namespaces=given.restrict_namespaces,
        require_group=given.require_group,
    )


def _lease(key: str | None, identity: str | None) -> LeaseSettings | None:
    if key is None:
        if identity:
            raise CommandError("--lease-identity needs --lease")
        return None
    return LeaseSettings(
        *_namespace_and_name("--lease", key, "kube-system/kube-scheduler"), identity or socket.gethostname()
    )


def _own_lease(key: str | None) -> LeaseSettings | None:
    if key is None:
        return None
    identity = f"{socket.gethostname()}_{uuid.uuid4()}"
    return LeaseSettings(*_namespace_and_name("--elect", key, "fairweir/fairweir"), identity, is_own=True)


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
    return ApiSettings(_namespace_and_name("--api-service", service, "fairweir/fairweir-api"), owner or "")


def _usage_store(key: str) -> tuple[str, str]:
    namespace, name = _namespace_and_name("--usage-store", key, "fairweir/fairweir-usage")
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
    key = _namespace_and_name("--webhook-secret", secret, "fairweir/fairweir-webhook")
    names = [*map(_host, _names(hosts) or ()), *([api.host] if api else ())]
    return CertificateSettings(key, frozenset(names), config or "")


def _host(given: str) -> str:
    """In the form that a certificate has it."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(ipaddress.ip_address(given).packed))
    if not _DNS_NAME.fullmatch(given.lower()):
        raise CommandError(
            f"--webhook-host {given!r} is not a DNS name or an IP address, such as fairweir.fairweir.svc"
        )
    return given.lower()


def _namespace_and_name(flag_name: str, key: str, example: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([a-z0-9-]+)/([a-z0-9][a-z0-9.-]*)", key)):
        raise CommandError(f"{flag_name} {key!r} is not NAMESPACE/NAME, such as {example}")
    return match[1], match[2]


def _names(given: list[str] | None) -> frozenset[str] | None:
    return frozenset(name.strip() for names in given for name in names.split(",")) if given else None
