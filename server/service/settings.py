"""What `fairweir serve` was told."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path

from quota import ResourceList
from quota.elastic import Options
from quota.elastic.engine import GangReader
from quota.objects.meta import LabelSelector

LONGEST_BIND_TIMEOUT = 30.0


class ReclaimMode(enum.StrEnum):
    OFF = "off"
    DRY_RUN = "dry-run"
    ON = "on"


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    identity: str
    """The holder that is this sidecar's own scheduler: its host name, or its whole identity."""
    is_own: bool = False
    """No scheduler holds it: the replicas compete for it themselves."""


@dataclass(frozen=True)
class CertificateSettings:
    """Of the one that the webhooks and the aggregated API are served with."""

    secret: tuple[str, str]
    """Its namespace and name."""
    hosts: frozenset[str]
    config: str = ""
    """Empty if `caBundle` is somebody else's to set."""


@dataclass(frozen=True)
class ApiSettings:
    service: tuple[str, str]
    """Its namespace and name."""
    owner: str = ""
    """A ClusterRole, whose deletion deletes the APIService."""

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        return f"{self.service[1]}.{self.service[0]}.svc"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the flag of the same name. Times are in seconds."""

    options: Options = field(default_factory=Options)
    files: tuple[str, ...] = ()
    capacity: ResourceList | None = None
    kubeconfig: Path | None = None
    """None with `options.in_cluster` means the pod's service account."""
    scheduler_names: frozenset[str] | None = None
    gang_kinds: frozenset[str] = frozenset()
    node_selector: LabelSelector | None = None
    gate_namespaces: LabelSelector | None = None
    lease: LeaseSettings | None = None
    """From `--lease` or `--elect`."""
    certificate: CertificateSettings | None = None
    """From the `--webhook-` flags."""
    api: ApiSettings | None = None
    stale_after: float = 60.0
    orphan_grace: float = 300.0
    bind_timeout: float = 4.0
    write_status: bool = True
    usage_store: tuple[str, str] | None = None
    """A namespace, and what the ConfigMaps' names start with."""
    resource_quotas: bool = True
    count_secrets: bool = False
    shadow: bool = False
    reclaim: ReclaimMode = ReclaimMode.OFF
    reclaim_after: float = 30.0
    eviction_rate: int = 60
    """Pods a minute."""

    @property
    def in_cluster(self) -> bool:
        return self.options.in_cluster

    @property
    def gang_reader(self) -> GangReader:
        return GangReader(self.gang_kinds, self.scheduler_names)

    @property
    def evicts(self) -> bool:
        return self.reclaim is ReclaimMode.ON and self.in_cluster and not self.shadow
