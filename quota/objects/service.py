"""Services."""

from __future__ import annotations

from quota.objects.meta import Object, Record


class ServicePort(Record):
    port: int = 0
    node_port: int = 0


class ServiceSpec(Record):
    type: str = "ClusterIP"
    ports: tuple[ServicePort, ...] = ()
    allocate_load_balancer_node_ports: bool | None = None


class Service(Object):
    spec: ServiceSpec = ServiceSpec()
