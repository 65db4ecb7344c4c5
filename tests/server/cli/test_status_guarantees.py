"""What `status` says of effective mins, and of use that no quota counts."""

import json

import pytest
import yaml

from tests.support.sandbox_objects import QUOTA_PREFIX, SandboxObjects

make = SandboxObjects("ml")
GPU = "nvidia.com/gpu"


@pytest.fixture
def status(serve, tmp_path):
    """The table's rows without their branches, and the JSON by group."""

    def read(capacity, *objects):
        file = tmp_path / "objects.yaml"
        file.write_text(yaml.safe_dump_all(objects))
        server = serve("-f", file, f"--capacity={capacity}")
        rows = [" ".join(line.strip("│├└ ").split()) for line in server.run("status").stdout.splitlines()]
        quotas = json.loads(server.run("status", "-o", "json").stdout)["quotas"]
        return rows[1:], {each["name"]: each for each in quotas}

    return read


def test_the_effective_min_is_shown_where_it_is_lower_and_borrowing_starts_there(status):
    limits = {"min": {"cpu": 4, GPU: 8}, "max": {"cpu": 8, GPU: 8}}
    rows, data = status(
        f"cpu=8,{GPU}=8",
        make.quota("a", **limits),
        make.quota("b", **limits),
        make.pod("p", {"cpu": 4, GPU: 6}, quota="a", nodeName="n"),
    )
    assert rows[2:] == [
        "a cpu 4 8 4 4 4",
        f"{GPU} 8 (effective 4) 8 6 6 6 borrows 2",
        "b cpu 4 8 0 0 0 can lend 4",
        f"{GPU} 8 (effective 4) 8 0 0 0 can lend 4",
    ]
    assert data["a"]["effective_min"] == {"cpu": "4", GPU: "4"}


def test_uncounted_use_is_shown_up_to_its_trees_top_if_another_group_counts_the_resource(status):
    rows, data = status(
        f"cpu=8,{GPU}=8",
        make.quota("all", is_parent=True, max={"cpu": 8}),
        make.quota("a", parent="all", max={"cpu": 8}),
        make.quota("b", min={GPU: 8}, max={GPU: 8}),
        make.quota("edge", max={"cpu": 8}, labels={QUOTA_PREFIX + "tree-id": "t"}),
        make.pod("p", {GPU: 7, "memory": "1Gi"}, quota="a", nodeName="n"),
        make.pod("q", {GPU: 1}, quota="b", nodeName="n"),
        make.pod("r", {GPU: 2}, quota="edge", nodeName="n"),
    )
    assert rows == [
        "(cluster) cpu - 8 0 8 0",
        f"{GPU} - 8 8 8 8 7 not counted by quota",
        "all cpu - 8 0 0 0",
        f"{GPU} - - 7 - 7 7 not counted by quota",
        "a cpu - 8 0 0 0",
        f"{GPU} - - 7 - 7 7 not counted by quota",
        f"b {GPU} 8 8 1 1 1 can lend 7",
        "edge [tree t] cpu - 8 0 0 0",
        f"{GPU} - - 2 - 2 2 not counted by quota",
    ]
    assert (data["a"]["used"], data["a"]["uncounted_used"]) == ({}, {GPU: "7", "memory": "1Gi"})
