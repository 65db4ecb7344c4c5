"""The log of a real process."""

from server.rpc.generated.quota_pb2 import ApplyQuotaRequest
from server.rpc.generated.scheduler_pb2 import Pod, ReserveRequest


def test_there_is_one_line_for_each_decision_that_changes_and_names_stay_text(serve):
    server, name = serve("--capacity=cpu=8"), 'a"\n\x1b[2J\x9b\u2028é'
    request = ReserveRequest(pod=Pod(uid="a", name=name, quota="team", requests={"cpu": "2"}))
    for most in ("1", "2"):
        server.quotas.ApplyQuota(ApplyQuotaRequest(quota={"name": "team", "max": {"cpu": most}}))
        for _ in range(3):
            server.scheduler.Reserve(request)
    assert server.terminate() == 0

    (refused,), (admitted,) = server.logged("refused"), server.logged("admitted")
    assert refused.pop("time").endswith("Z")
    assert refused == {
        "level": "info",
        "event": "refused",
        "pod": name,
        "quota": "team",
        "reason": "larger_than_max",
        "limited_by": "team",
        "exceeded": ["cpu"],
    }
    assert (admitted["pod"], admitted["reason"]) == (name, "fits")
    assert all(line.isascii() and line.isprintable() for line in server.log.read_text().split("\n"))
