"""Answers recorded from kube-apiserver and kube-controller-manager."""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from quota import ResourceList
from quota.objects import decode_object
from quota.resourcequota import Ledger, MemoryLister, QuotaUsage, Request, quota_usage, resource_of

RECORDING = Path(__file__).parents[2] / "recorded" / "resource-quota.jsonl.gz"
CASES = [json.loads(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]
NOW = datetime(2026, 12, 26, tzinfo=UTC)

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def test_the_recording_is_whole():
    assert (len(CASES), sum(len(case["admit"]) for case in CASES)) == (58, 251)


@each_case
def test_usage_is_what_the_controller_recorded(case):
    quota = decode_object(case["quota"])
    lister = MemoryLister([quota, *map(decode_object, case["objects"])])
    assert quota_usage(quota, lister, NOW) == QuotaUsage(quota, ResourceList(case["used"]))


@each_case
def test_admission_answers_in_the_api_servers_own_words(case):
    ledger = Ledger([QuotaUsage(decode_object(case["quota"]), ResourceList(case["used"]))], NOW)
    for recorded in case["admit"]:
        item = decode_object(recorded["object"])
        verdict = ledger.admit(Request(resource_of(item), item))
        assert (verdict.allowed, verdict.message) == (recorded["allowed"], recorded.get("message", ""))
