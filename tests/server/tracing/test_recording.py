"""What becomes of pods in a trace, and that the file can be read back at every moment."""

import resource
import signal

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, Lifetime
from server.files.trace import TraceJob, read_trace
from server.files.trace_writer import MOST_RESOURCES, TraceWriter
from server.tracing.recorder import Recorder
from tests.support.gang_world import GangWorld, nodes
from tests.support.reclaim_world import group


class Recorded(GangWorld):
    recorder = None

    def begin(self):
        self.recorder = Recorder(self.manager.view, lambda view: view.group)
        self.recorder.begin(self.now)

    def put(self, pod):
        super().put(pod)
        if self.recorder:
            self.recorder.follow(pod.uid, self.now)
        return pod

    def delete(self, pod):
        super().delete(pod)
        self.recorder.follow(pod.uid, self.now)

    def rows(self):
        return [(it.name, it.submit / 1000, it.duration / 1000, it.gang_size) for it in self.recorder.take()]


@pytest.fixture
def world():
    world = Recorded(group("a"), nodes=nodes(2))
    world.advance(100)
    return world


def test_a_row_has_the_arrival_and_the_time_from_the_binding_to_the_end(world):
    world.begin()
    [pod] = world.add("a", gpu=2, priority=7, lifetime=Lifetime(active_deadline=60))
    world.advance(130)
    world.bind(pod, "n0")
    world.advance(180.5)
    assert world.recorder.take() == []
    world.delete(pod)
    assert world.recorder.take() == [TraceJob("a-0", "a", 100_000, 50_500, 7, pod.requests, 0, 1, "", 90_000)]


def test_what_was_there_comes_in_its_order_and_what_still_runs_ends_with_the_recording(world):
    [waits], _, _ = world.add("a", gpu=8), world.add("a", gpu=8, on="n0"), world.add("a", gpu=8)
    world.add("a", on="n0")
    world.add("a", gpu=1, on="n1", evictable=False)
    world.begin()
    world.advance(150)
    world.bind(waits, "n1")
    world.recorder.stop(200)
    assert sorted(world.rows()) == [("a-0", 99.998, 50, 1), ("a-1", 99.997, 100.003, 1)]
    assert world.recorder.never_started == 1


def test_a_row_has_what_was_left_of_the_deadline_and_a_gang_has_one_only_if_every_member_does(world):
    lifetime = Lifetime(active_deadline=600)
    world.add("a", gpu=1, on="n0", lifetime=lifetime, started=-100.0)
    for each in (lifetime, None):
        world.add("a", gpu=1, on="n0", lifetime=each, gang=Gang("train", 2))
    world.begin()
    world.recorder.stop(200)
    assert {it.name: it.active_deadline for it in world.recorder.take()} == {"a-0": 430_001, "train": None}


def test_a_gang_is_one_row_despite_a_replacement_and_its_surplus_is_another(world):
    world.begin()
    first, second, surplus = world.gang("a", "train", 3, size=2, gpu=4)
    for pod in (first, second, surplus):
        world.bind(pod, "n0")
    world.advance(111)
    world.delete(first)
    world.create(replace(first, node_name="n1"))
    world.advance(121)
    world.end("train")
    assert sorted(world.rows()) == [("a-2", 101, 20, 1), ("train", 101, 20, 2)]


def test_nothing_is_remembered_of_pods_that_have_gone(world):
    world.begin()
    for number in range(200):
        world.add("a", 2, gpu=1, on="n0" * (number % 2), gang=Gang(str(number), 2))
        world.end(str(number))
    assert len(world.rows()) == 100
    assert not any(each for each in vars(world.recorder).values() if isinstance(each, dict | list))


def job(name="ns/train", quota="a", **requests):
    return TraceJob(name, quota, 1_798_000_000_120, 1500, -3, ResourceList(requests or {"cpu": "500m"}), 0)


def read(path):
    return [each._replace(line=0) for each in read_trace(str(path))]


def test_the_file_reads_back_after_each_row_and_gains_a_column_for_a_new_resource(tmp_path):
    writer, written = TraceWriter(path := tmp_path / "week.csv"), []
    for each in (
        job(),
        job(**{"nvidia.com/gpu": 8, "memory": "1Gi"})._replace(
            gang_size=4, flavor="h100", active_deadline=90_000
        ),
        job('ns/a "gang", so named', **{"hugepages-2Mi": "4Mi"})._replace(
            duration=0, submit=1_798_000_000_000
        ),
    ):
        writer.add([each])
        assert read(path) == (written := [*written, each])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["007", "1e5", "mar-1", "=1+1", "true", "1/2"])
def test_names_stay_text_in_a_spreadsheet_and_come_back_as_they_were(tmp_path, name):
    TraceWriter(path := tmp_path / "week.csv").add([given := job(name, name)._replace(flavor=name)])
    assert path.read_text().count(f"'{name},") == 3
    assert read(path) == [given]


def test_made_up_resources_neither_widen_the_file_without_end_nor_spoil_it(tmp_path):
    writer = TraceWriter(path := tmp_path / "week.csv")
    writer.add([job(**{"a.io/GPU": 1, "a.io/gpu": 2})])
    writer.add([job(**{f"b.io/thing-{number}": 1}) for number in range(500)])
    assert len(path.read_text().partition("\n")[0].split(",")) == 8 + MOST_RESOURCES
    assert read(path)[0] == job(**{"a.io/gpu": 2})
    assert "a.io/GPU" in writer.left_out


def test_a_write_that_fails_leaves_no_half_row(tmp_path):
    writer = TraceWriter(path := tmp_path / "week.csv")
    writer.add([job()])
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            writer.add([job()])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert read(path) == [job()]


def test_an_earlier_recording_is_not_overwritten(tmp_path):
    TraceWriter(path := tmp_path / "week.csv").add([job()])
    with pytest.raises(FileExistsError):
        TraceWriter(path)
    assert read(path) == [job()]


def test_a_job_ends_at_its_deadline_and_a_note_says_so(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "name,quota,submit,duration,active_deadline_seconds,cpu\nx,a,0,90,60,1\ny,a,0,90,,1\nz,a,0,90,90,1\n"
    )
    jobs = read_trace(str(path), notes := [])
    assert [each.duration for each in jobs] == [60_000, 90_000, 90_000]
    assert [each.active_deadline for each in jobs] == [60_000, None, 90_000]
    assert notes == ["Durations in the trace that are cut to their active_deadline_seconds: 1."]


@pytest.mark.parametrize(("cell", "more"), [("02:00:00", {}), ("120", {"time_limit": 120})])
def test_another_schedulers_time_limit_is_a_column_like_any_other(tmp_path, cell, more):
    (path := tmp_path / "t.csv").write_text(
        f"name,quota,submit,duration,time_limit,cpu\nx,a,0,3600,{cell},1\n"
    )
    assert read(path) == [TraceJob("x", "a", 0, 3_600_000, 0, ResourceList(more, cpu=1), 0)]
