"""The calls of QuotaService that explain and predict."""

from __future__ import annotations

from server.rpc.errors import rpc
from server.rpc.generated import insight_pb2 as pb
from server.service.state import State


class InsightCalls:
    def __init__(self, state: State) -> None:
        self._state = state

    @rpc
    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        raise NotImplementedError

    @rpc
    async def WhatIf(self, request: pb.WhatIfRequest) -> pb.WhatIfResponse:
        raise NotImplementedError
