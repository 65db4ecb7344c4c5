"""`status`, `explain` and `what-if` speak of gangs, against a real standalone server."""

import json

from server.rpc.generated import quota_pb2, scheduler_pb2
from tests.support.simulated import GPU, group, manifest

NAME = "[b]train\x1b"


def test_the_commands_speak_of_a_gang(serve, tmp_path):
    (quotas := tmp_path / "quotas.json").write_text(manifest([group("a", 8, 16)]))
    server = serve("-f", quotas, f"--capacity={GPU}=32")
    for name, size, node in (("old", 2, "n"), (NAME, 3, "")):
        for number in range(size):
            pod = scheduler_pb2.Pod(
                namespace="ns", name=f"{size}-{number}", quota="a", requests={GPU: "4"}, node_name=node
            )
            pod.gang.name, pod.gang.size = name, size
            server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=pod))

    assert server.run("status").stdout.splitlines()[-1].split() == ["a", "1", "0", "1"]
    [gangs] = [
        it["gangs"] for it in json.loads(server.run("status", "-o", "json").stdout)["quotas"] if "gangs" in it
    ]
    assert gangs == {"waiting": 1, "partly_bound": 0, "running": 1}

    gang = json.loads(server.run("explain", "ns/3-1", "-o", "json").stdout)["gang"]
    assert (gang["name"], gang["phase"], gang["minimum"]) == (f"ns/{NAME}", "GANG_PHASE_WAITING", 3)
    assert (gang["needs"]["requests"], gang["needs"]["free"]) == ({GPU: "12"}, {GPU: "24"})

    quotas.write_text(manifest([group("a", 8, 20)]))
    report = server.run("what-if", "-f", quotas).stdout
    [line] = [each for each in report.splitlines() if each.startswith("gang ns/[b]train")]
    assert "(3 pods)" in line and f"{GPU}=12" in line
    assert "3 would start" in report and "more" not in report and "\x1b" not in report
