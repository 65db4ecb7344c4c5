"""The timing of a takeover and of stepping down, against an API server that can be made to lag or hang."""

import asyncio
import itertools
import json
from contextlib import AsyncExitStack, suppress

import pytest

from quota.elastic import QuotaPod
from quota.objects.kinds import PODS
from server.app.address import Address
from server.app.listeners import Listeners
from server.app.serve import cluster_state, serving
from server.cluster.client import ApiClient, ApiError, path_of
from server.controllers.candidate import Candidate
from server.controllers.lease import LEASES, Lease
from server.service.scheduling import Scheduling
from server.service.settings import LeaseSettings, Settings
from server.service.state import UnavailableError
from tests.support.inside import state_of
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import SILENCE, Refuse
from tests.support.waiting import eventually

DURATION = 3


class Clock:
    """Stands for the module `time` wherever a term is measured, so that one ends only when the test says so."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        self.now += 1e-6
        return self.now


class Election:
    """Answers reads of the Lease, which its holder has renewed every time. With no holder they hang."""

    def __init__(self, request):
        self.clock = Clock()
        self.holder, self.answered_at = "other_1", 0.0
        self._request, self._renewals = request, itertools.count()

    async def request(self, method, path, *arguments, **options):
        if path != path_of(LEASES, "system", "scheduler"):
            return await self._request(method, path, *arguments, **options)
        if self.holder is None:
            await asyncio.Event().wait()
        self.answered_at = self.clock.monotonic()
        spec = {
            "holderIdentity": self.holder,
            "leaseDurationSeconds": DURATION,
            "renewTime": str(next(self._renewals)),
        }
        return json.dumps({"spec": spec}).encode()


@pytest.fixture
def api(tmp_path):
    with ScriptedApi(tmp_path) as scripted:
        yield scripted


@pytest.fixture
async def replica(api, monkeypatch):
    """A standby whose watch of pods has died unnoticed."""
    api.always(PODS, "watch", SILENCE)
    settings = Settings(kubeconfig=api.kubeconfig, lease=LeaseSettings("system", "scheduler", "host"))
    async with cluster_state(settings) as state:
        election = Election(state.cluster.client.request)
        state.cluster.client.request = election.request
        for module in ("controllers.leader", "service.state", "cluster.client"):
            monkeypatch.setattr(f"server.{module}.time", election.clock)
        async with serving(state, Listeners(grpc=Address("127.0.0.1", 0))):
            await eventually(lambda: state.unready() is None and "held by other_1" in state.standby)
            yield state, election


async def test_it_takes_over_only_after_a_consistent_read(api, replica):
    state, election = replica
    api.put(SandboxObjects("team").pod("unseen", nodeName="node"))
    api.always(PODS, "list", Refuse(500))
    lists = len(api.calls(PODS, "list"))
    election.holder = "host_1"
    await eventually(lambda: len(api.calls(PODS, "list")) > lists + 1)
    assert state.standby
    api.always(PODS, "list", None)
    await eventually(lambda: state.standby, equals=None)
    assert list(state_of(state.engine).pods.infos) == ["uid-team-unseen"]


async def test_no_write_outlives_the_term_and_silence_ends_it(api, replica):
    state, election = replica
    client, binding = state.cluster.client, path_of(PODS, "team", "pod", "binding")
    with pytest.raises(ApiError, match="may not write"):
        await client.request("POST", binding, {})

    election.holder = "host_1"
    await eventually(lambda: state.standby, equals=None)
    election.holder = None
    assert client.writes_end_at <= election.answered_at + DURATION
    with suppress(ApiError):
        await client.request("POST", binding, {})
    [call] = await eventually(lambda: api.calls(verb="POST"))
    assert 0 < float(call.query["timeout"].removesuffix("s")) <= DURATION

    election.clock.now += DURATION
    await eventually(lambda: "did not answer in time" in (state.standby or ""))
    with pytest.raises(ApiError, match="may not write"):
        await client.request("POST", binding, {})


async def test_a_replica_that_was_frozen_past_its_term_answers_and_writes_nothing(api, replica):
    state, election = replica
    scheduling, client, pod = Scheduling(state), state.cluster.client, QuotaPod("uid", name="pod")
    election.holder = "host_1"
    await eventually(lambda: state.standby, equals=None)
    assert scheduling.reserve(pod).fits

    # Nothing below yields to the event loop: the calls come before the next read of the Lease.
    election.clock.now = client.writes_end_at
    for call in (scheduling.pre_filter, scheduling.reserve):
        with pytest.raises(UnavailableError, match="term has ended"):
            call(pod)
    for answer in (
        lambda: scheduling.post_filter(pod),
        lambda: scheduling.check_preemption(pod, {"node": []}),
        lambda: scheduling.bind("uid", "team", "pod", "node"),
    ):
        with pytest.raises(UnavailableError, match="term has ended"):
            await answer()
    with pytest.raises(ApiError, match="may not write"):
        await client.request("POST", path_of(PODS, "team", "pod", "eviction"), {})
    assert not api.calls(verb="POST")


async def test_a_term_that_ends_during_a_preemptions_writes_leaves_it_unapproved(replica, monkeypatch):
    state, election = replica
    election.holder = "host_1"
    await eventually(lambda: state.standby, equals=None)

    async def slow_review(*_):
        state.end_term_at(election.clock.now)
        return ["node"]

    monkeypatch.setattr("server.service.scheduling.check_preemption", slow_review)
    with pytest.raises(UnavailableError, match="term has ended"):
        await Scheduling(state).check_preemption(QuotaPod("uid"), {"node": []})


@pytest.mark.parametrize(("holder", "left_to"), [("host", None), ("rival", "rival")])
async def test_a_leader_that_is_stopped_during_a_renewal_gives_up_the_lease_unless_another_has_it(
    cluster, holder, left_to
):
    lease = cluster.manifest(LEASES, "own")
    async with AsyncExitStack() as stack:
        client = await ApiClient.connect(cluster.kubeconfig)
        stack.push_async_callback(client.close)
        candidate = Candidate(client, LeaseSettings(cluster.namespace, "own", "host", is_own=True))
        await candidate.campaign(Lease())
        # A write whose reply the candidate never reads.
        cluster.patch(lease, {"spec": {"holderIdentity": holder, "renewTime": "2001-01-01T00:00:00.000000Z"}})
        await candidate.resign()
    assert (cluster.refresh(lease)["spec"].get("holderIdentity") or None) == left_to
