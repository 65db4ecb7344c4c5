"""QuotaService: reading the tree and, for a standalone server, editing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from quota.elastic import ROOT
from quota.elastic.engine import GangPhase
from server.rpc.convert import read_pod, read_resources, read_text
from server.rpc.errors import rpc
from server.rpc.flavors import read_flavors, write_flavor
from server.rpc.generated import quota_pb2 as pb
from server.rpc.generated import usage_pb2
from server.rpc.groups import read_spec, write_summary
from server.rpc.insight import InsightCalls, read_limit
from server.rpc.paging import page
from server.rpc.queues import read_queues
from server.rpc.selectors import read_labels
from server.rpc.usage import list_group_usage
from server.service.namespaces import require_namespace
from server.service.slices import run_sliced, sliced

DEFAULT_PAGE = 500


class QuotaServicer(InsightCalls):
    @rpc
    async def GetQuota(self, request: pb.GetQuotaRequest) -> pb.GetQuotaResponse:
        state = self._state
        state.require_ready()
        name = read_text("name", request.name)
        response = pb.GetQuotaResponse(
            quota=self._summary(name, await run_sliced(state.engine.view.gang_counts()))
        )
        if request.include_pods and (group := state.engine.view.groups.get(request.name)):
            async for info in sliced(list(group.pods.values())):
                entry = response.quota.pod_cache[info.pod.key]
                entry.is_assigned = info.is_assigned
                entry.resource.update(info.pod.requests.to_strings())
        return response

    @rpc
    async def ListQuotas(self, request: pb.ListQuotasRequest) -> pb.ListQuotasResponse:
        state = self._state
        state.require_ready()
        names, token = page(state.engine.quota_names(), request.page_size or DEFAULT_PAGE, request.page_token)
        response = pb.ListQuotasResponse(next_page_token=token)
        gangs = await run_sliced(state.engine.view.gang_counts())
        async for name in sliced(names):
            if name == ROOT or name in state.engine.view.groups:
                response.quotas.append(self._summary(name, gangs))
        return response

    @rpc
    async def ListQueues(self, request: pb.ListQueuesRequest) -> pb.ListQueuesResponse:
        self._state.require_ready()
        namespace = request.namespace and read_text("namespace", request.namespace)
        require_namespace(self._state, namespace)
        limit = read_limit(request.limit)
        await self._wait_for_starts()
        return await run_sliced(read_queues(self._state, namespace, limit, self._for_tenants))

    @rpc
    async def ListFlavors(self, _request: pb.ListFlavorsRequest) -> pb.ListFlavorsResponse:
        self._state.require_ready()
        return pb.ListFlavorsResponse(flavors=map(write_flavor, self._state.engine.list_flavors()))

    @rpc
    async def ListGroupUsage(
        self, request: usage_pb2.ListGroupUsageRequest
    ) -> usage_pb2.ListGroupUsageResponse:
        return await list_group_usage(self._state, request)

    @rpc
    async def SetFlavors(self, request: pb.SetFlavorsRequest) -> pb.SetFlavorsResponse:
        self._state.require_standalone()
        self._state.engine.set_flavors(read_flavors(request.flavors))
        return pb.SetFlavorsResponse()

    @rpc
    async def ApplyQuota(self, request: pb.ApplyQuotaRequest) -> pb.ApplyQuotaResponse:
        self._state.require_standalone()
        current = self._state.engine.view.groups.get(request.quota.name)
        self._state.engine.apply_quota(read_spec(request.quota, current.spec if current else None))
        return pb.ApplyQuotaResponse()

    @rpc
    async def DeleteQuota(self, request: pb.DeleteQuotaRequest) -> pb.DeleteQuotaResponse:
        self._state.require_standalone()
        self._state.engine.delete_quota(read_text("name", request.name))
        return pb.DeleteQuotaResponse()

    @rpc
    async def SetCapacity(self, request: pb.SetCapacityRequest) -> pb.SetCapacityResponse:
        self._state.require_standalone()
        self._state.engine.set_capacity(read_resources("total", request.total))
        return pb.SetCapacityResponse()

    @rpc
    async def ApplyPod(self, request: pb.ApplyPodRequest) -> pb.ApplyPodResponse:
        self._state.require_standalone()
        self._state.engine.apply_pod(read_pod(request.pod, self._state.engine.view.pods))
        return pb.ApplyPodResponse()

    @rpc
    async def DeletePod(self, request: pb.DeletePodRequest) -> pb.DeletePodResponse:
        self._state.require_standalone()
        self._state.engine.delete_pod(read_text("uid", request.uid))
        return pb.DeletePodResponse()

    @rpc
    async def ApplyNamespace(self, request: pb.ApplyNamespaceRequest) -> pb.ApplyNamespaceResponse:
        self._state.require_standalone()
        self._state.engine.apply_namespace(
            read_text("name", request.name), read_labels("labels", request.labels)
        )
        return pb.ApplyNamespaceResponse()

    @rpc
    async def DeleteNamespace(self, request: pb.DeleteNamespaceRequest) -> pb.DeleteNamespaceResponse:
        self._state.require_standalone()
        self._state.engine.delete_namespace(read_text("name", request.name))
        return pb.DeleteNamespaceResponse()

    def _summary(self, name: str, gangs: Mapping[str, Counter[GangPhase]]) -> pb.QuotaInfoSummary:
        summary = write_summary(self._state.engine.get_quota(name))
        if name in gangs:
            summary.gangs.CopyFrom(pb.GangCounts(**{phase.value: gangs[name][phase] for phase in GangPhase}))
        return summary
