"""ResourceQuotaService."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from quota.elastic import InvalidError
from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.resourcequota import QuotaUsage, Refusal
from quota.resourcequota.dryrun.irreplaceable import irreplaceable
from quota.resourcequota.dryrun.manifest import Manifest, read_manifest
from quota.resourcequota.dryrun.plan import validate
from server.rpc.convert import read_text
from server.rpc.errors import rpc
from server.rpc.forecasts import write_outcome
from server.rpc.generated import resource_quota_pb2 as pb
from server.rpc.paging import page
from server.service.checks.forecasts import Forecaster
from server.service.checks.gang_objects import GangObjects
from server.service.checks.resource_quotas import ResourceQuotas
from server.service.checks.stored import read_stored
from server.service.slices import sliced
from server.service.state import State, UnavailableError, WrongModeError

DEFAULT_PAGE = 100
MAX_OBJECTS = 1000


class ResourceQuotaServicer:
    def __init__(self, state: State) -> None:
        self._state, self._quotas = state, ResourceQuotas(state)

    @rpc
    async def GetUsage(self, request: pb.GetUsageRequest) -> pb.GetUsageResponse:
        usages = await self._quotas.usage(read_text("namespace", request.namespace))
        return pb.GetUsageResponse(quotas=map(_write_usage, usages))

    @rpc
    async def ListUsage(self, request: pb.ListUsageRequest) -> pb.ListUsageResponse:
        names, token = page(
            await self._quotas.namespaces(), request.page_size or DEFAULT_PAGE, request.page_token
        )
        response = pb.ListUsageResponse(next_page_token=token)
        async for name in sliced(names):
            entry = response.namespaces.add(
                namespace=name, group=self._state.engine.view.group_of_namespace(name)
            )
            try:
                entry.quotas.extend(map(_write_usage, await self._quotas.usage(name, patience=0)))
            except (UnavailableError, WrongModeError) as error:
                entry.problem = str(error)
        return response

    @rpc
    async def CheckAdmission(self, request: pb.CheckAdmissionRequest) -> pb.CheckAdmissionResponse:
        item = _read_object("object_json", request.object_json).item
        old = (
            _read_object("old_object_json", request.old_object_json).item if request.old_object_json else None
        )
        verdict, warnings = await self._quotas.admit(item, old)
        return pb.CheckAdmissionResponse(
            allowed=verdict.allowed,
            message=verdict.message,
            quota=verdict.quota,
            resources=verdict.resources,
            unknown=verdict.refusal is Refusal.UNKNOWN,
            warnings=warnings,
        )

    @rpc
    async def CheckObjects(self, request: pb.CheckObjectsRequest) -> pb.CheckObjectsResponse:
        if not 0 < (count := len(request.objects_json)) <= MAX_OBJECTS:
            raise InvalidError(f"expected from 1 to {MAX_OBJECTS} objects, got {count}")
        if len(request.withheld) not in (0, count):
            raise InvalidError(f"withheld: expected none or {count}, got {len(request.withheld)}")
        manifests = [
            _read_object(f"objects_json[{index}]", text)
            async for index, text in sliced(enumerate(request.objects_json))
        ]
        for index, each in enumerate(request.withheld):
            manifests[index] = replace(
                manifests[index], template_digest=each.template_digest, describes_pods=each.describes_pods
            )
        self._state.require_ready()
        stored = await read_stored(self._state, [each.item for each in manifests])
        gangs = GangObjects(self._state, manifests)
        forecast = partial(Forecaster(self._state, self._quotas, gangs.find).run, manifests, stored)
        outcomes, warnings = await self._quotas.run(forecast)
        if await gangs.read_wanted():
            outcomes, warnings = await self._quotas.run(forecast)
        plans = [each.plan for each in outcomes]
        warnings += await self._quotas.run(lambda: irreplaceable(plans, self._quotas.lister))
        objects = [write_outcome(outcome) async for outcome in sliced(outcomes)]
        return pb.CheckObjectsResponse(
            ok=not any(each.stops or each.unchecked for each in objects), objects=objects, warnings=warnings
        )


def _read_object(field: str, text: str) -> Manifest:
    if not text:
        raise InvalidError(f"{field} is required")
    try:
        manifest = read_manifest(decode(text, dict[str, Any]))
        validate(manifest.item)
    except ObjectError as error:
        raise InvalidError(f"{field}: {error}") from None
    return manifest


def _write_usage(usage: QuotaUsage) -> pb.ResourceQuotaUsage:
    return pb.ResourceQuotaUsage(
        name=usage.quota.metadata.name,
        hard=usage.quota.spec.hard.to_strings(),
        used=usage.used.to_strings(),
        unknown=sorted(usage.unknown),
    )
