"""What a user would see of a sandbox's pods and of a sidecar."""

from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from quota.objects.kinds import PODS
from tests.support.cluster import EVENTS
from tests.support.sidecar import http


def refusals(cluster) -> dict[str, str]:
    """The message on each unbound pod that fairweir has refused, by the pod's name."""
    return {
        pod["metadata"]["name"]: condition["message"]
        for pod in cluster.list(PODS, fieldSelector="spec.nodeName=")
        for condition in pod["status"].get("conditions", ())
        if "fairweir" in condition.get("message", "")
    }


def running_by_app(cluster) -> dict[str, int]:
    """How many pods of each workload are bound and are not going."""
    return dict(
        Counter(
            pod["metadata"]["labels"].get("app") or pod["metadata"]["labels"].get("job-name")
            for pod in cluster.list(PODS, fieldSelector="spec.nodeName!=,status.phase!=Succeeded")
            if "deletionTimestamp" not in pod["metadata"]
        )
    )


def events(cluster, reason) -> list[tuple[str, str]]:
    """The object's name and the message of each such Event."""
    found = cluster.list(EVENTS, fieldSelector=f"reason={reason}")
    return sorted((event["involvedObject"]["name"], event["message"]) for event in found)


def woken(cluster) -> list[str]:
    pods = cluster.list(PODS)
    return sorted(
        pod["metadata"]["name"]
        for pod in pods
        if "fairweir.io/wake" in pod["metadata"].get("annotations", {})
    )


def metric(sidecar, name) -> float:
    """The sum over all labels."""
    families = text_string_to_metric_families(http(f"{sidecar.http_url}/metrics")[1])
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)
