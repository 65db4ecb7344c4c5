"""The scheduler's calls, whichever way they arrive. Shadow mode and unavailability are decided here."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from quota.elastic import Decision, InvalidError, QuotaPod, Reason
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo, PodState
from quota.elastic.reclaim.planner import Plan, Planner
from quota.elastic.reclaim.preemption import acceptable_nodes
from quota.objects.kinds import PODS
from quota.steps import Steps
from server.cluster.client import ApiError, path_of
from server.service.budgets import disruption_budgets
from server.service.slices import run_sliced
from server.service.state import State, UnavailableError, WrongModeError

_UNJUDGED = Decision(True, Reason.FITS, "")


class Scheduling:
    def __init__(self, state: State) -> None:
        self._state, self._manager, self._books = state, state.manager, state.books
        self._shadow = state.settings.shadow

    def pre_filter(self, pod: QuotaPod) -> Decision:
        if not self._can_answer():
            return _UNJUDGED
        start = time.perf_counter()
        return self._record("pre_filter", pod, self._manager.pre_filter(pod), start)

    def reserve(self, pod: QuotaPod) -> Decision:
        if not self._can_answer():
            return _UNJUDGED
        start = time.perf_counter()
        return self._record("reserve", pod, self._manager.reserve(pod, time.monotonic()), start)

    def kept_nodes(self, pod: QuotaPod) -> list[str]:
        """The nodes that a pod which fits must keep off."""
        nominations = self._books.nominations
        if nominations.by_uid and pod.priority < SYSTEM_CRITICAL_PRIORITY:
            return nominations.nodes_kept_from(pod)
        return []

    def unreserve(self, uid: str) -> None:
        if not self._can_answer():
            return
        self._manager.unreserve(uid)
        info = self._books.pods.pending.get(uid)
        # It may have had only nodes that were kept for another, which is a refusal like any other.
        if info and self._state.cluster and not self._shadow and self.kept_nodes(info.pod):
            self._state.parked[uid] = time.monotonic()

    def post_bind(self, uid: str, node_name: str) -> None:
        if not self._can_answer():
            return
        info = self._books.pods.infos.get(uid)
        # A pod that the watch does not have may be deleted already, and nothing would ever free it.
        if not self._state.cluster or (info and info.applied):
            self._manager.post_bind(uid, node_name)

    async def post_filter(self, pod: QuotaPod) -> Plan | None:
        if not self._can_answer():
            return None
        books = self._books
        planner = Planner(books, time.time(), disruption_budgets(self._state), self._state.reclaimer.evicted)
        if info := books.pods.infos.get(pod.uid):
            steps = planner.for_pod(info)
        else:
            info = PodInfo(replace(pod, node_name=""), PodState.PENDING, None)
            steps = self._as_if_added(info, planner.for_pod(info))
        plan = await run_sliced(steps)
        await run_sliced(planner.release())
        return plan

    def check_preemption(self, pod: QuotaPod, victims_by_node: Mapping[str, Iterable[str]]) -> list[str]:
        if self._shadow:
            return list(victims_by_node)
        self._can_answer()
        return acceptable_nodes(self._books, pod, victims_by_node)

    async def bind(self, uid: str, namespace: str, name: str, node_name: str) -> str:
        """Create the pod's Binding if it still has, or can get, a hold. Returns why not, if not."""
        if self._state.cluster is None:
            raise WrongModeError("only a server in a cluster can bind pods")
        if not (uid and namespace and name and node_name):
            raise InvalidError("binding needs the pod's UID, namespace and name, and a node")
        if not self._shadow:
            self._can_answer()
            info = self._books.pods.infos.get(uid)
            if info is None:
                return "the pod has no hold on its quota"
            if not (decision := self._manager.reserve(info.pod, time.monotonic())).fits:
                return decision.message
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": namespace, "name": name, "uid": uid},
            "target": {"kind": "Node", "name": node_name},
        }
        try:
            await self._state.cluster.client.request(
                "POST", path_of(PODS, namespace, name, "binding"), binding
            )
        except ApiError as error:
            # The hold stays until it expires, since the pod may have been bound all the same.
            self._state.journal.write_failed("binding", f"{namespace}/{name}", error)
            return f"could not bind the pod: {error}"
        return ""

    def _can_answer(self) -> bool:
        """False where shadow mode lets the pod through unjudged."""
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
        if self._shadow:
            return replace(decision, fits=True)
        if state.cluster:
            if not decision.fits:
                state.parked[pod.uid] = time.monotonic()
            elif call == "reserve":
                state.parked.pop(pod.uid, None)
        return decision

    def _as_if_added(self, info: PodInfo, steps: Steps[Plan | None]) -> Steps[Plan | None]:
        """Put an unknown pod on the books for each step only, so that no other call ever sees it."""
        pods = self._books.pods
        while info.pod.uid not in pods.infos:
            pods.add(info)
            try:
                next(steps)
            except StopIteration as stop:
                plan: Plan | None = stop.value
                return plan
            finally:
                pods.remove(info)
            yield
        return None
