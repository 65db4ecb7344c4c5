"""The fixtures that give a test a real control plane or server, and the hooks that show process logs on failure."""

import os
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from quota.elastic.model.days import day_of
from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane
from tests.support.daemon import Daemon
from tests.support.sidecar import Sidecar
from tests.support.stack import Stack
from tests.support.waiting import wait_until


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """One for each pytest-xdist worker, or the cluster that FAIRWEIR_TEST_KUBECONFIG names."""
    existing = os.environ.get("FAIRWEIR_TEST_KUBECONFIG")
    directory = tmp_path_factory.mktemp("control-plane")
    with ControlPlane(directory, existing=Path(existing).resolve() if existing else None) as plane:
        yield plane


@pytest.fixture
def cluster(control_plane):
    with Cluster(control_plane) as sandbox:
        yield sandbox


@pytest.fixture
def stack(cluster, tmp_path):
    with Stack(cluster, tmp_path) as started:
        yield started


@pytest.fixture
def serve(tmp_path):
    """Starts `fairweir serve` with the given flags, and returns it once it listens."""
    with ExitStack() as started:

        def start(*flags, **options):
            sidecar = Sidecar(tmp_path, *flags, **options)
            started.callback(sidecar.close)
            return sidecar.wait_listening()

        yield start


@pytest.fixture
def same_day():
    """For a test that counts days from today. In the last minute of a day in UTC, it waits for the next."""
    wait_until(lambda: day_of(time.time() - 1) == day_of(time.time() + 60), "midnight to pass", timeout=120)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if report.failed:
        report.sections += [(f"end of {daemon.log}", daemon.tail()) for daemon in Daemon.reported]
    if call.when == "teardown":
        Daemon.reported[:] = [daemon for daemon in Daemon.reported if daemon.running]
    return report
