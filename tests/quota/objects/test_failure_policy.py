"""What a Job's `podFailurePolicy` makes of an evicted pod."""

import json

import pytest

from quota.objects.decode import decode
from quota.objects.workloads import Workload


def on_disruption(action):
    return {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}


def fail_on(operator, *values):
    return {"action": "FailJob", "onExitCodes": {"operator": operator, "values": values}}


@pytest.mark.parametrize(
    ("rules", "ignores", "may_fail"),
    [
        ([], False, False),
        ([on_disruption("Ignore"), fail_on("NotIn", 0)], True, False),
        ([fail_on("NotIn", 0), on_disruption("Ignore")], False, True),
        ([fail_on("In", 42), on_disruption("Ignore")], False, False),
        ([fail_on("In", 137)], False, True),
        ([fail_on("NotIn", 1, 137, 143)], False, False),
        ([on_disruption("FailJob")], False, True),
        ([on_disruption("Count"), fail_on("NotIn", 0)], False, False),
    ],
)
def test_the_first_rule_that_matches_decides(rules, ignores, may_fail):
    job = decode(json.dumps({"spec": {"podFailurePolicy": {"rules": rules}}}).encode(), Workload)
    policy = job.spec.pod_failure_policy
    assert (policy.ignores_disruptions, policy.may_fail_on_disruption) == (ignores, may_fail)
