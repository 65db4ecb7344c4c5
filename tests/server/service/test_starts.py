"""Expected starts in explain, and what asking for them costs."""

import asyncio

import pytest

from quota import ResourceList
from quota.elastic import Lifetime, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import StartReason
from quota.steps import finish
from server.app.serve import standalone_state
from server.files.advice import advise
from server.files.manifests import read_manifests
from server.rpc.generated.insight_pb2 import ExplainRequest
from server.service import starts
from server.service.explain import explain_named
from server.service.queues import waiting_in
from server.service.settings import Settings
from tests.support.local_server import local_server, state_with
from tests.support.simulated import group, manifest


def add(state, name, node="", lifetime=None):
    requests = ResourceList(cpu=4)
    state.engine.apply_pod(
        QuotaPod(
            name, namespace="ns", name=name, quota="a", requests=requests, node_name=node, lifetime=lifetime
        )
    )


@pytest.fixture
def state(monkeypatch):
    """One pod has two hours to go, and two wait. `forecasts` counts those that are made."""
    state = state_with(QuotaSpec("a", max=ResourceList(cpu=4)), options=Options(queue=True))
    add(state, "runs", "n", Lifetime(expected_duration=7200))
    add(state, "first")
    add(state, "second")
    state.forecasts, expect = [], state.engine.expect_starts
    monkeypatch.setattr(state.engine, "expect_starts", lambda *it: state.forecasts.append(1) or expect(*it))
    return state


async def test_waiting_is_the_first_remedy_where_it_will_do_and_the_queue_says_where_it_will_not(state):
    huge = QuotaPod("huge", namespace="ns", name="huge", quota="a", requests=ResourceList(cpu=5))
    state.engine.apply_pod(huge)
    await state.starts.current()
    lines = (await explain_named(state, "ns", "first")).lines
    assert "Remedy: wait, as it is expected to start in 2h." in lines
    rows = (await waiting_in(state, "a")).rows
    assert {row.pod.uid: (row.start_text, row.headline.partition(":")[0]) for row in rows} == {
        "first": ("in 2h", "waits"),
        "second": ("unknown", "waits"),
        "huge": ("never", "refused"),
    }


async def test_explain_gives_the_start_or_says_that_it_is_unknown(state):
    async with local_server(state) as server:
        first, second = [
            await server.quotas.Explain(ExplainRequest(namespace="ns", name=name))
            for name in ("first", "second")
        ]
    assert (
        "Start: expected in 2h, if pods run as long as they state and no new work goes ahead." in first.lines
    )
    assert first.queue.expected_start_seconds == pytest.approx(7200, abs=30)
    assert "Start: unknown, as it is not known when the pods in its way end." in second.lines
    assert not second.queue.HasField("expected_start_seconds")


@pytest.mark.parametrize("has_durations", [True, False])
async def test_a_pod_that_is_not_in_line_or_can_never_fit_is_not_said_to_wait_for_others_to_end(
    state, has_durations
):
    add(state, "unlimited", "n")
    state.engine.apply_pod(
        QuotaPod("huge", namespace="ns", name="huge", quota="a", requests=ResourceList(cpu=5))
    )
    state.engine.apply_pod(QuotaPod("gated", quota="a", requests=ResourceList(cpu=1), schedulable=False))
    if not has_durations:
        state.engine.delete_pod("runs")
    await state.starts.current()
    why = {row.pod.uid: row.start.why for row in (await waiting_in(state, "a")).rows}
    assert (why["second"], why["huge"], why["gated"]) == (
        StartReason.NO_DURATION if has_durations else StartReason.NOTHING_STATED,
        StartReason.NOT_BY_WAITING,
        StartReason.NOT_IN_LINE,
    )


async def test_many_who_ask_share_one_forecast_until_something_changes(state):
    for _ in range(3):
        await asyncio.gather(*(state.starts.current() for _ in range(100)))
    assert len(state.forecasts) == 1
    state.engine.delete_pod("first")
    assert (await state.starts.current()).of("second").at is not None
    assert len(state.forecasts) == 2


async def test_while_it_rests_the_last_forecast_is_given_at_once(state, monkeypatch):
    monkeypatch.setattr(starts, "_REST_FACTOR", 10**7)
    await state.starts.current()
    for number in range(50):
        add(state, f"later-{number}")
        found = await state.starts.current()
    assert len(state.forecasts) == 1
    assert found.of("first").at is not None
    assert found.of("later-0").why is StartReason.NOT_YET


@pytest.mark.parametrize(
    ("duration", "age", "is_given"), [(7200, 290, True), (7200, 310, False), (60, 100, False)]
)
async def test_an_old_forecast_or_a_start_that_has_passed_is_not_given(
    state, monkeypatch, duration, age, is_given
):
    monkeypatch.setattr(starts, "_REST_FACTOR", 10**7)
    add(state, "runs", "n", Lifetime(expected_duration=duration))
    assert (await state.starts.current()).of("first").at is not None
    finish(state.engine.advance(state.engine.view.now + age))
    found = (await state.starts.current()).of("first")
    assert found.why is (StartReason.KNOWN if is_given else StartReason.NOT_YET)


async def test_a_forecast_stops_when_its_time_is_spent(state, monkeypatch):
    monkeypatch.setattr(starts, "_MOST_PLAYED", 0)
    assert (await state.starts.current()).of("first").why is StartReason.TOO_FAR


async def test_none_is_made_where_no_running_pod_states_a_duration(state):
    add(state, "runs", "n")
    assert (await state.starts.current()).of("first").why is StartReason.NOTHING_STATED
    assert state.forecasts == []


async def test_files_give_a_jobs_deadline_and_an_unreadable_annotation_is_told_of(tmp_path):
    def pod(name, node="", **metadata):
        containers = [{"name": "main", "resources": {"requests": {"nvidia.com/gpu": 4}}}]
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "ns", "labels": {"fairweir.io/group": "a"}, **metadata},
            "spec": {"nodeName": node, "containers": containers},
        }

    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "namespace": "ns"}}
    objects = [
        group("a", 4, 4),
        job | {"spec": {"activeDeadlineSeconds": 3600}},
        pod("runs", "n", ownerReferences=[{"kind": "Job", "name": "train", "controller": True}]),
        pod("waits", annotations={"fairweir.io/expected-duration": "6 hours"}),
    ]
    (path := tmp_path / "all.json").write_text(manifest(objects))
    capacity = ResourceList({"nvidia.com/gpu": 4})
    state = standalone_state(Settings(options=Options(queue=True), files=(str(path),), capacity=capacity))
    await state.starts.current()
    start, ignored = (await explain_named(state, "ns", "waits")).lines[-2:]
    problem = "annotation fairweir.io/expected-duration: '6 hours' is not a duration"
    assert start.startswith("Start: expected in 1h,")
    assert ignored.startswith(f"Ignored: {problem}")
    assert [problem in each for each in advise(read_manifests([str(path)]), state.engine)] == [True]
