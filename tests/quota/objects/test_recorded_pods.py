"""Answers recorded from Kubernetes' own libraries, version by version."""

import gzip
import json
from pathlib import Path

import pytest

from quota import ResourceList as R
from quota.elastic.model.placement import Placement
from quota.objects import decode_object, pod_requests
from quota.objects.decode import decode
from quota.objects.node import Taint
from quota.objects.pod import Toleration
from quota.objects.pod_resources import pod_requirements


def recorded(name):
    path = Path(__file__).parents[2] / "recorded" / f"{name}.jsonl.gz"
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


@pytest.mark.parametrize("version", ["1.33", "1.34", "1.35", "1.36", "1.37"])
def test_a_pod_counts_as_for_the_scheduler_and_for_a_resource_quota(version):
    cases = [case for case in recorded("pod-resources") if case["version"] == version]
    assert len(cases) > 100
    for case in cases:
        pod = decode_object(case["pod"])
        quota = pod_requirements(pod)
        ours = [pod_requests(pod), quota.requests, quota.limits]
        theirs = [R(case["scheduler"]), R(case["quota"]["requests"]), R(case["quota"]["limits"])]
        if pod.status.resources and (pod.spec.resources or version == "1.37"):
            # These schedulers add the overhead to a status that includes it. A pod's charge must not rise as it starts.
            assert not ours[0].exceeded(theirs[0]) or case["state"] == "several", case
            assert not theirs[0].exceeded(ours[0] + pod.spec.overhead), case
            if pod.spec.overhead:
                del ours[0], theirs[0]
        if version == "1.37" and case["state"] == "several":
            # It lets one container's shrinking offset another's growth, which the earlier versions do not.
            assert not any(one.exceeded(other) for one, other in zip(theirs, ours, strict=True)), case
        else:
            assert ours == theirs, case


def test_a_taint_is_tolerated_as_in_kubernetes():
    cases = recorded("tolerations")
    assert len(cases) == 1752
    for case in cases:
        placement = Placement(tolerations=(decode(case["toleration"], Toleration),))
        assert placement.tolerates(decode(case["taint"], Taint)) == case["tolerates"], case
