"""Each test that takes `stack` runs in both modes, unless it is marked `only`."""

import pytest

MODES = ("extender", "gates")


def pytest_generate_tests(metafunc):
    if "stack" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        metafunc.parametrize("mode", only.args[:1] if only else MODES)


@pytest.fixture
def stack(stack, cluster, mode):
    cluster.gates = mode == "gates"
    return stack
