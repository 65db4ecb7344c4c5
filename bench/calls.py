"""The engine and the gRPC service under the contended load, against an empty grpc.aio server."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from statistics import median
from typing import Any

from google.protobuf.message import Message

from bench import engine, one_in_flight, run_ghz
from bench.load import SHAPES, Load, Shape, contended, new_pods
from bench.manifests import pod_object, quota_object, write_objects
from bench.processes import baseline, resident_bytes, sidecar
from bench.size import Size
from bench.table import Row
from quota.elastic import QuotaPod
from server.rpc.convert import write_pod
from server.rpc.generated import scheduler_pb2 as pb

_BATCH = 100
_DEFAULT_PODS_A_SECOND = 50


def engine_rows(folder: Path, size: Size) -> Iterator[Row]:
    shapes = [shape for shape in SHAPES if size.divisor == 1 or shape.leaves <= 100]
    requests = _requests("reserve", new_pods(contended(shapes[0]).specs))
    with baseline(folder, "grpc") as (empty, address):
        runs = [run_ghz.run("reserve", requests, empty, address, folder, size) for _ in range(size.runs)]
    call = median(run.server_microseconds for run in runs)
    cycles = {
        figure.shape: figure.microseconds for figure in engine.measure(shapes, size.of(4000), size.runs + 2)
    }
    for shape, cycle in cycles.items():
        target = ("≤", 1 / 2 if shape.fanouts[1:] else 1 / 3)
        yield Row(f"Engine, pod cycle: {shape}", cycle, "µs", call, "µs, an empty call", target)
    small, tree, wide = Shape((10,)), Shape((10, 10, 10)), Shape((5000,))
    comparisons = [
        (Shape((100,), flavors=4), Shape((100,)), "with none", 2),
        (replace(tree, flavors=4), tree, "with none", 2),
        (tree, small, "flat 10", 1.5),
        (wide, small, "flat 10", 4),
        (replace(wide, scaled=True), replace(small, scaled=True), "flat 10", 4),
        (replace(wide, distinct_weights=True), wide, "with 64 weights", 2),
    ]
    for shape, other, other_is, most in comparisons if size.divisor == 1 else comparisons[:1]:
        one, against = engine.measure_in_turns((shape, other), size.of(4000), size.runs + 2)
        what = f"Engine, pod cycle: {shape}"
        yield Row(what, one.microseconds, "µs", against.microseconds, f"µs, {other_is}", ("≤", most))


def grpc_rows(folder: Path, size: Size) -> Iterator[Row]:
    load = contended(Shape((size.of(1000),)), size.of(150_000))
    pods = new_pods(load.specs)
    with _loaded(folder, load) as server, _default_pods(server, load):
        yield from _ghz_rows(folder, size, server, pods)
        yield _stream_row(size, server, pods)


def _turns(size: Size) -> range:
    """Two cores are noisy, so the sides take many short turns."""
    return range(4 * size.runs - 3)


def _ghz_rows(folder: Path, size: Size, server: Any, pods: Iterator[QuotaPod]) -> Iterator[Row]:
    results: dict[tuple[str, str], list[run_ghz.Result]] = defaultdict(list)
    with baseline(folder, "grpc") as refusing, baseline(folder, "grpc", "empty") as empty:
        sides = {"refusing": refusing, "empty": empty, "fairweir": (server, server.address)}
        runs = [*product(("pre_filter", "reserve"), sides), ("batch", "fairweir")]
        for _, (call, side) in product(_turns(size), runs):
            process, address = sides[side]
            results[call, side].append(
                run_ghz.run(call, _requests(call, pods), process, address, folder, size)
            )

    def figure(call: str, side: str, field: str) -> float:
        return float(median(getattr(result, field) for result in results[call, side]))

    for call, name in (("pre_filter", "PreFilter"), ("reserve", "Reserve")):
        for what, field, unit, side, side_is, target in (
            ("rate", "rate", "calls/s", "refusing", "empty server", ("≥", 0.7)),
            ("p99", "p99_ms", "ms", "refusing", "empty server", ("≤", 2.0)),
            ("server CPU", "server_microseconds", "µs", "empty", "empty server and reply", ("≤", 1 / 0.8)),
        ):
            ours, theirs = figure(call, "fairweir", field), figure(call, side, field)
            yield Row(f"{name} under ghz, {what}", ours, unit, theirs, f"{unit}, {side_is}", target)
    decisions, unary = _BATCH * figure("batch", "fairweir", "rate"), figure("reserve", "refusing", "rate")
    yield Row(
        f"Batch of {_BATCH} Reserves under ghz", decisions, "decisions/s", unary, "empty calls/s", ("≥", 4)
    )


def _stream_row(size: Size, server: Any, pods: Iterator[QuotaPod]) -> Row:
    unary, streamed = list[float](), list[float]()
    for _ in _turns(size):
        for rates, measure in ((unary, one_in_flight.unary_rate), (streamed, one_in_flight.stream_rate)):
            requests = [pb.ReserveRequest(pod=write_pod(pod)) for pod in islice(pods, size.of(2000))]
            rates.append(measure(server.address, requests))
    what = "Reserve on a stream, one in flight"
    return Row(what, median(streamed), "decisions/s", median(unary), "decisions/s, unary", ("≥", 2))


def churn_rows(folder: Path, size: Size) -> Iterator[Row]:
    """A million new pods are reserved and released, through the server, with its journal and its caches."""
    load, cycles = contended(Shape((size.of(1000),)), size.of(150_000)), size.of(1_000_000)
    pods, megabytes = new_pods(load.specs), []
    with _loaded(folder, load) as server:
        for _ in range(10):
            for _ in range(max(1, cycles // 10 // 500)):
                batch = pb.BatchRequest()
                for pod in islice(pods, 500):
                    batch.calls.add(reserve=pb.ReserveRequest(pod=write_pod(pod)))
                    batch.calls.add(unreserve=pb.UnreserveRequest(uid=pod.uid))
                server.scheduler.Batch(batch)
            megabytes.append(resident_bytes(server) / 1e6)
    yield Row(
        f"Memory after {cycles:,} pod cycles",
        megabytes[-1],
        "MB",
        megabytes[0],
        "MB, after a tenth",
        ("≤", 1.05),
    )


@contextmanager
def _loaded(folder: Path, load: Load) -> Iterator[Any]:
    """Holds last a second, so that the pods which fit come and go."""
    state = write_objects(
        folder / "state.json", [*map(quota_object, load.specs), *map(pod_object, load.pods)]
    )
    with sidecar(folder, f"--file={state}", f"--capacity={load.capacity}", "--hold-time=1s") as server:
        yield server


@contextmanager
def _default_pods(server: Any, load: Load) -> Iterator[None]:
    """Keeps the pool moving, also while the measured calls change nothing."""
    stop = threading.Event()

    def reserve() -> None:
        for request in _requests("reserve", new_pods(load.specs, seed=1, default_share=1)):
            if stop.wait(1 / _DEFAULT_PODS_A_SECOND):
                return
            server.scheduler.Reserve(request)

    thread = threading.Thread(target=reserve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _requests(call: str, pods: Iterator[QuotaPod]) -> Iterator[Message]:
    while call == "batch":
        reserves = (pb.ReserveRequest(pod=write_pod(pod)) for pod in islice(pods, _BATCH))
        yield pb.BatchRequest(calls=[pb.BatchRequest.Call(reserve=reserve) for reserve in reserves])
    for pod in pods:
        yield (
            pb.ReserveRequest(pod=write_pod(pod))
            if call == "reserve"
            else pb.PreFilterRequest(pod=write_pod(pod))
        )
