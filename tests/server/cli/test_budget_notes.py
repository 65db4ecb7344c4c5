"""What is said of a budget before it has refused anything."""

import pytest
from rich.console import Console

from quota import ResourceList
from quota.elastic import Budget, QuotaPod, QuotaSpec
from server.cli.tree_table import share_table
from server.rpc.groups import write_summary
from tests.support.reclaim_world import World, node

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("resource", "hours", "said"),
    [
        (GPU, "10", "10 hours a day: 4 used, 6 left"),
        (GPU, "0.055", "0.055 hours a day: 4 used, none left"),
        ("cpu", "2k", "2,000 hours a day: 1 used, 1,999 left"),
        ("memory", "1Ti", "1,024 GiB-hours a day: 6 used, 1,018 left"),
    ],
)
def test_a_groups_row_has_what_is_spent_and_left(resource, hours, said):
    requests = {GPU: 2, "cpu": "500m", "memory": "3Gi"}
    spec = QuotaSpec("a", max=requests, budget=Budget("Day", {resource: hours}))
    world = World(spec, nodes=[node("node", **requests)])
    world.manager.apply_pod(QuotaPod("pod", quota="a", requests=ResourceList(requests), node_name="node"))
    world.expire(0)
    world.advance(2 * 3600)
    world.expire(world.now)
    console = Console(width=200, color_system=None)
    with console.capture() as shown:
        console.print(share_table(write_summary(world.manager.get_quota("a"))))
    assert f"budget {said}" in shown.get()
