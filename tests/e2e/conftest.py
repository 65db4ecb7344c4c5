"""Each test that takes `stack` runs in both modes, unless it is marked `only`, which says why."""

import pytest


def pytest_generate_tests(metafunc):
    if "stack" in metafunc.fixturenames:
        metafunc.parametrize("mode", ["extender", "gates"])


def pytest_collection_modifyitems(items):
    def applies(item):
        only, mode = item.get_closest_marker("only"), getattr(item, "callspec", None)
        return not (only and mode) or mode.params.get("mode") in (None, only.args[0])

    items[:] = filter(applies, items)


@pytest.fixture
def stack(stack, cluster, mode):
    cluster.gates = mode == "gates"
    return stack
