"""The scheduler's calls, whichever way they arrive. Shadow mode and unavailability are decided here."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from quota.elastic import Decision, InvalidError, QuotaPod, Reason
from quota.elastic.engine import UNSEEN, Plan
from quota.objects.kinds import PODS
from server.cluster.client import ApiError, path_of
from server.service import clock
from server.service.disruption_budgets import disruption_budgets
from server.service.preemption import check_preemption
from server.service.slices import run_sliced
from server.service.state import State, UnavailableError, WrongModeError

_UNJUDGED = Decision(True, Reason.FITS, "")
_VERDICT_TIME = 0.5
"""Seconds past a Binding's deadline to wait for the API server, so that it gives up before the scheduler is told."""


class Scheduling:
    def __init__(self, state: State) -> None:
        self._state, self._engine, self._pods = state, state.engine, state.engine.view.pods
        self._shadow, self._devices = state.settings.shadow, state.devices
        self._parks = state.cluster is not None and not self._shadow
        """Whether the scheduler puts a refused pod aside until it is woken."""
        has_waker = self._parks and not state.settings.options.gates
        self._notes_pods = has_waker and state.settings.scheduler_names is None
        """Without --scheduler-name, only these calls tell our scheduler's pods from those of others."""

    def pre_filter(self, pod: QuotaPod) -> Decision:
        if not self._is_active_or_raise():
            return _UNJUDGED
        start = time.perf_counter()
        return self._record("pre_filter", pod, self._engine.pre_filter(self._with_devices(pod)), start)

    def reserve(self, pod: QuotaPod, offered: Sequence[str] = ()) -> Decision:
        self._require_no_gates()
        if not self._is_active_or_raise():
            return _UNJUDGED
        start = time.perf_counter()
        pod = self._completed(pod)
        return self._record("reserve", pod, self._engine.reserve_among(pod, clock.now(), offered), start)

    def reserve_gang(self, pods: Sequence[QuotaPod]) -> Decision:
        self._require_no_gates()
        if not self._is_active_or_raise():
            return _UNJUDGED
        start, pods = time.perf_counter(), [self._with_devices(each) for each in pods]
        return self._record("reserve", pods[0], self._engine.reserve_gang(pods, clock.now()), start)

    def kept_nodes(self, pod: QuotaPod, offered: Sequence[str] = ()) -> list[str]:
        """The nodes that a pod which fits must keep off. `offered` are those that the scheduler has found for it."""
        if offered and (planned := self._engine.steer(pod.uid, offered)):
            return [node for node in offered if node != planned]
        return self._engine.kept_nodes(self._completed(pod), offered)

    def of_other_flavors(self, pod: QuotaPod, kept: Sequence[str]) -> list[str]:
        return self._engine.of_other_flavors(pod.uid, kept)

    def unreserve(self, uid: str) -> None:
        self._require_no_gates()
        if not self._is_active_or_raise():
            return
        self._engine.give_back(uid, self._parks)
        self._state.changed.set()

    def post_bind(self, uid: str, node_name: str) -> None:
        self._require_no_gates()
        if not self._is_active_or_raise():
            return
        info = self._pods.get(uid)
        # A pod that the watch does not have may be deleted already, and nothing would ever free it.
        if not self._state.cluster or (info and info.applied):
            self._engine.post_bind(uid, node_name)

    async def post_filter(self, pod: QuotaPod) -> Plan | None:
        if not self._is_active_or_raise():
            return None
        plan = await run_sliced(
            self._engine.plan_for(self._with_devices(pod), disruption_budgets(self._state))
        )
        return plan if self._is_active_or_raise() else None

    async def check_preemption(
        self, pod: QuotaPod, victims_by_node: Mapping[str, Iterable[str]]
    ) -> list[str]:
        if self._shadow:
            return list(victims_by_node)
        self.require_active()
        nodes = await check_preemption(self._state, self._completed(pod), victims_by_node)
        if self._notes_pods:
            self._engine.note_asked(pod.uid)
        self.require_active()  # The term may have ended during its writes.
        return nodes

    async def bind(self, uid: str, namespace: str, name: str, node_name: str) -> str:
        """Create the pod's Binding if it still has, or can get, a hold. Returns why not, if not."""
        if self._state.cluster is None:
            raise WrongModeError("only a server in a cluster can bind pods")
        self._require_no_gates()
        if not (uid and namespace and name and node_name):
            raise InvalidError("binding needs the pod's UID, namespace and name, and a node")
        if not self._shadow:
            self.require_active()
            info = self._pods.get(uid)
            if info is None:
                return "the pod has no hold on its quota"
            if not (decision := self._engine.reserve_among(info.pod, clock.now(), [node_name])).fits:
                return decision.message
            if self._engine.of_other_flavors(uid, [node_name]):
                self._engine.unreserve(uid)
                return "the pod's hold has ended, and its group has no quota for this node's flavor now"
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": namespace, "name": name, "uid": uid},
            "target": {"kind": "Node", "name": node_name},
        }
        # The scheduler gives the node's room to another pod once this call fails, so no Binding may land later.
        seconds = self._state.settings.bind_timeout
        try:
            await self._state.cluster.client.request(
                "POST",
                path_of(PODS, namespace, name, "binding"),
                binding,
                params={"timeout": f"{seconds:g}s"},
                timeout=seconds + _VERDICT_TIME,
            )
        except ApiError as error:
            # The hold stays until it expires, since the pod may have been bound all the same.
            self._state.journal.write_failed("binding", f"{namespace}/{name}", error)
            return f"could not bind the pod: {error}"
        return ""

    def _require_no_gates(self) -> None:
        if self._state.settings.options.gates:
            raise WrongModeError(
                "with --gates, a pod is admitted by its release, and no scheduler reserves or binds"
            )

    def _completed(self, pod: QuotaPod) -> QuotaPod:
        """The pod with its devices, and with the gang that the server knows it to have.

        The extender can tell only that a pod may be in a gang. Without a cluster, no watch will tell more.
        """
        if pod.gang is not None and pod.gang == UNSEEN:
            known = self._pods.get(pod.uid)
            if known or not self._state.cluster:
                pod = replace(pod, gang=known.pod.gang if known else None)
        return self._with_devices(pod)

    def _with_devices(self, pod: QuotaPod) -> QuotaPod:
        devices = self._devices
        return devices.as_asked(pod) if pod.has_claims or devices.classes or devices.claimants else pod

    def require_active(self) -> None:
        """Shadow mode lets every pod through, so it need not be."""
        if not self._shadow:
            self._is_active_or_raise()

    def _is_active_or_raise(self) -> bool:
        """A call that this replica cannot decide is counted. In shadow mode it gets False instead of an error."""
        reason = self._state.inactive()
        if reason is None:
            return True
        self._state.journal.unavailable_calls += 1
        if self._shadow:
            return False
        raise UnavailableError(reason)

    def _record(self, call: str, pod: QuotaPod, decision: Decision, start: float) -> Decision:
        state = self._state
        state.journal.decided(call, pod, decision, time.perf_counter() - start)
        if self._notes_pods:
            self._engine.note_asked(pod.uid)
        if decision.fits:
            return decision
        self._engine.note_refusal(pod.uid, self._parks)
        if self._parks and decision.reason is not Reason.OVER_MAX:
            state.changed.set()
        return replace(decision, fits=True) if self._shadow else decision
