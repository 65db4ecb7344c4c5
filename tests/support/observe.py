"""What a user would see of a sandbox's pods and of a sidecar."""

from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from quota.objects.kinds import PODS
from server.gates.marks import MARK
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


def was_tried(cluster, name) -> bool:
    """Whether the pod has been told that it cannot start, by the scheduler or by fairweir."""
    return "Unschedulable" in str(cluster.get(PODS, name)["status"]) or name in refusals(cluster)


def woken(cluster) -> list[str]:
    """The pods that fairweir has sent to the scheduler: woken, or released."""
    sign = MARK if cluster.gates else "fairweir.io/wake"
    metadata = (pod["metadata"] for pod in cluster.list(PODS))
    return sorted(each["name"] for each in metadata if sign in each.get("annotations", {}))


def metric(sidecar, name) -> float:
    """The sum over all labels."""
    families = text_string_to_metric_families(http(f"{sidecar.http_url}/metrics")[1])
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)
