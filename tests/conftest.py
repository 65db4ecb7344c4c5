"""The fixtures that give a test a real control plane, and the hooks that show process logs on failure."""

import os
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane
from tests.support.daemon import Daemon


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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if report.failed:
        report.sections += [(f"end of {daemon.log}", daemon.tail()) for daemon in Daemon.reported]
    if call.when == "teardown":
        Daemon.reported[:] = [daemon for daemon in Daemon.reported if daemon.running]
    return report
