"""Kinds of workload as people type them for kubectl: `job`, `Jobs`, `job.batch`, `deploy`."""

from __future__ import annotations

from quota.objects.pod_sets.table import GANG_KINDS

_SHORT = {
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "lws": "leaderworkerset",
    "po": "pod",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sparkapp": "sparkapplication",
    "sts": "statefulset",
}
_USUAL = (*_SHORT.values(), *GANG_KINDS, "gang", "rayjob")


def names_kind(word: str, kind: str) -> bool:
    word, kind = word.partition(".")[0].lower(), kind.lower()
    return _SHORT.get(word, word) in (kind, f"{kind}s", f"{kind}es")


def is_usual_kind(word: str) -> bool:
    return any(names_kind(word, kind) for kind in _USUAL)
