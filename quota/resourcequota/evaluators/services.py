"""Services, their node ports and their load balancers."""

from __future__ import annotations

from datetime import datetime

from quota.objects.service import Service
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.request import Request
from quota.resources import ResourceList


class ServiceEvaluator(Evaluator[Service]):
    resource = "services"

    def tracks(self, name: str) -> bool:
        return name in ("count/services", "services", "services.loadbalancers", "services.nodeports")

    def handles(self, request: Request) -> bool:
        return True

    def usage(self, item: Service, now: datetime) -> ResourceList:
        spec = item.spec
        balanced = spec.type == "LoadBalancer"
        if balanced and spec.allocate_load_balancer_node_ports is False:
            node_ports = sum(port.node_port != 0 for port in spec.ports)
        else:
            node_ports = len(spec.ports) if balanced or spec.type == "NodePort" else 0
        return ResourceList(
            {
                "count/services": 1,
                "services": 1,
                "services.loadbalancers": int(balanced),
                "services.nodeports": node_ports,
            }
        )
