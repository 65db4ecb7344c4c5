"""The flags of `fairweir serve`, in the sections of its help."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from quota import ResourceList
from quota.objects.meta import LabelSelector
from server.app.address import Address
from server.cli import flags, security
from server.cli.flags import flag, parse_address, parse_duration, parse_resources, parse_selector
from server.service.settings import ReclaimMode

_listener = partial(flag, rich_help_panel="Listeners", parser=parse_address, metavar="ADDR")
_cluster = partial(flag, rich_help_panel="In a cluster")
_cluster_time = partial(_cluster, parser=parse_duration, metavar="TIME")
_gates = partial(flag, rich_help_panel="Gate mode")
_rule = partial(flag, rich_help_panel="Rules")
_rule_time = partial(_rule, parser=parse_duration, metavar="TIME")
_webhook = partial(flag, rich_help_panel="Webhooks")
_api = partial(flag, rich_help_panel="Self-service")
_OBJECT = "NAMESPACE/NAME"


@dataclass(frozen=True, kw_only=True)
class ServeFlags:
    files: flags.Files = None
    capacity: flags.Capacity = None
    shadow: flags.Shadow = False
    log_level: flags.LogLevel = flags.Level.INFO

    listen: Annotated[Address, _listener("--listen", "Serve gRPC here.")] = flags.DEFAULT_ADDRESS
    extender_listen: Annotated[
        Address | None, _listener("--extender-listen", "Serve kube-scheduler's extender calls here.")
    ] = None
    http_listen: Annotated[
        Address | None, _listener("--http-listen", "Serve the web page, /metrics, /healthz and /readyz here.")
    ] = None
    metrics_listen: Annotated[
        Address | None, _listener("--metrics-listen", "Serve only /metrics, /healthz and /readyz here.")
    ] = None
    tls_dir: security.ListenerTlsDir = None
    insecure: security.Insecure = False

    kubeconfig: Annotated[
        Path | None, _cluster("--kubeconfig", "Watch the cluster of this kubeconfig.", metavar="FILE")
    ] = None
    in_cluster: Annotated[bool, _cluster("--in-cluster", "Watch the cluster that this pod runs in.")] = False
    scheduler_name: Annotated[
        list[str] | None,
        _cluster("--scheduler-name", "Count only this scheduler's waiting pods. Repeatable.", metavar="NAME"),
    ] = None
    node_selector: Annotated[
        LabelSelector | None,
        _cluster(
            "--node-selector", "Share only the nodes that match.", parser=parse_selector, metavar="SELECTOR"
        ),
    ] = None
    lease: Annotated[
        str | None,
        _cluster("--lease", "Be active only while this pod's scheduler holds this Lease.", metavar=_OBJECT),
    ] = None
    lease_identity: Annotated[
        str | None,
        _cluster(
            "--lease-identity", "The scheduler's host name, if it is not this machine's.", metavar="NAME"
        ),
    ] = None
    stale_after: Annotated[
        float, _cluster_time("--stale-after", "Stop answering after this long without the API server.")
    ] = 60
    orphan_grace: Annotated[
        float,
        _cluster_time(
            "--orphan-grace",
            "How long a namespace that loses its group waits before its pods may use the default group.",
        ),
    ] = 300
    bind_timeout: Annotated[
        float,
        _cluster_time(
            "--bind-timeout",
            "How long it may take to bind a pod. Keep it 1s or more below the scheduler's httpTimeout.",
        ),
    ] = 4
    write_status: Annotated[
        bool,
        _cluster("--write-status/--no-write-status", "Write the status of QuotaGroups and ElasticQuotas."),
    ] = True
    usage_store: Annotated[
        str | None,
        _cluster(
            "--usage-store",
            "Keep daily totals of usage in the ConfigMaps NAME-00 to NAME-63.",
            metavar=_OBJECT,
        ),
    ] = None
    resource_quotas: Annotated[
        bool, _cluster("--resource-quotas/--no-resource-quotas", "Watch ResourceQuotas and what they count.")
    ] = True
    count_secrets: Annotated[
        bool, _cluster("--count-secrets", "Watch Secrets' metadata, for ResourceQuotas that count them.")
    ] = False

    gates: Annotated[
        bool,
        _gates(
            "--gates", "Admit pods by removing the scheduling gate fairweir.io/quota. It needs no extender."
        ),
    ] = False
    gate_namespaces: Annotated[
        LabelSelector | None,
        _gates(
            "--gate-namespaces",
            "Enforce quota only in the namespaces that match, and release gated pods elsewhere at once.",
            parser=parse_selector,
            metavar="SELECTOR",
        ),
    ] = None
    elect: Annotated[
        str | None, _gates("--elect", "Elect one active replica, through this Lease.", metavar=_OBJECT)
    ] = None

    scale_min: Annotated[
        bool, _rule("--scale-min/--no-scale-min", "Shrink mins in proportion when they cannot all be met.")
    ] = True
    check_parent: Annotated[
        bool, _rule("--check-parent/--no-check-parent", "A pod must also fit in each group above its own.")
    ] = True
    guarantee_usage: Annotated[
        bool,
        _rule(
            "--guarantee-usage/--no-guarantee-usage", "Never lend a min, and never take back what is in use."
        ),
    ] = False
    backfill: Annotated[
        bool,
        _rule(
            "--backfill/--no-backfill", "Let a group exceed its share, in room that no other group can use."
        ),
    ] = False
    queue: Annotated[
        bool, _rule("--queue", "Give quota to waiting pods in order. In a cluster this is always on.")
    ] = False
    reserve_after: Annotated[
        float, _rule_time("--reserve-after", "How long a pod that does not fit lets smaller ones pass it.")
    ] = 600
    half_life: flags.HalfLife = None
    reclaim: Annotated[
        ReclaimMode,
        _rule(
            "--reclaim",
            "Evict pods to take back borrowed quota, or for a higher priority in the same group. "
            "dry-run only reports them.",
        ),
    ] = ReclaimMode.OFF
    reclaim_after: Annotated[
        float, _rule_time("--reclaim-after", "How long a pod is blocked before others are evicted for it.")
    ] = 30
    max_grace: Annotated[
        float, _rule_time("--max-grace", "The longest grace period that an evicted pod gets.")
    ] = 600
    gang_kinds: flags.GangKinds = None
    start_timeout: Annotated[
        float,
        _rule_time(
            "--start-timeout",
            "How long a gang may be partly bound, or a released pod unbound, before it is evicted.",
        ),
    ] = 600
    eviction_rate: Annotated[
        int, _rule("--eviction-rate", "The most pods to evict in a minute.", min=1, max=10**6, metavar="N")
    ] = 60
    hold_time: Annotated[
        float,
        _rule_time("--hold-time", "How long quota is kept for a pod that is admitted but not yet bound."),
    ] = 30
    default_max: Annotated[
        ResourceList | None,
        _rule(
            "--default-max",
            "The max of the default group, which has the pods that match no other.",
            parser=parse_resources,
            metavar="NAME=AMOUNT,...",
        ),
    ] = None
    system_namespace: Annotated[
        list[str] | None,
        _rule(
            "--system-namespace",
            "A namespace whose pods may use the system group. Repeatable. In a cluster the default is kube-system.",
            metavar="NAME",
        ),
    ] = None
    restrict_namespaces: Annotated[
        bool, _rule("--restrict-namespaces", "A pod may name only its namespace's group, or one below it.")
    ] = False
    require_group: Annotated[bool, _rule("--require-group", "Refuse pods that match no group.")] = False

    webhook_listen: Annotated[
        Address | None,
        _listener(
            "--webhook-listen", "Serve the admission webhooks here, over HTTPS.", rich_help_panel="Webhooks"
        ),
    ] = None
    webhook_secret: Annotated[
        str | None,
        _webhook(
            "--webhook-secret",
            "Keep the certificate of the webhooks, and of --api-listen, in this Secret.",
            metavar=_OBJECT,
        ),
    ] = None
    webhook_host: Annotated[
        list[str] | None,
        _webhook(
            "--webhook-host",
            "A DNS name or IP address at which the API server calls the webhooks. Repeatable.",
            metavar="NAME",
        ),
    ] = None
    webhook_config: Annotated[
        str | None,
        _webhook(
            "--webhook-config",
            "Keep caBundle current in the webhook configurations of this name.",
            metavar="NAME",
        ),
    ] = None

    api_listen: Annotated[
        Address | None,
        _listener(
            "--api-listen",
            "Serve the aggregated API here. The other replicas must be able to reach this address.",
            rich_help_panel="Self-service",
        ),
    ] = None
    api_service: Annotated[
        str | None,
        _api("--api-service", "The Service whose port 443 leads to --api-listen.", metavar=_OBJECT),
    ] = None
    api_owner: Annotated[
        str | None,
        _api(
            "--api-owner",
            "A ClusterRole that owns the APIService, so that both are deleted together.",
            metavar="NAME",
        ),
    ] = None

    @property
    def has_cluster(self) -> bool:
        return self.in_cluster or self.kubeconfig is not None
