"""A tenant's view names no other namespace's pods or workloads, and its queue agrees with explain."""

import dataclasses
import math
import typing
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, Options, QuotaPod
from quota.elastic.engine import Engine, findings, no_disruption_budgets, seen_from_its_namespace, wording
from quota.elastic.explain.findings import Findings, Owner
from quota.elastic.explain.privacy import TEXTS
from quota.objects.meta import OwnerReference
from quota.steps import finish
from server.rpc.insight_replies import write_explanation
from server.service.explain import Explanation
from tests.support.played_cluster import PlayedCluster
from tests.support.reclaim_world import group, node
from tests.support.untidy_clusters import untidy_cluster


def owner_of(pod):
    return Owner("Job", f"{pod.namespace}/{pod.owner.uid}") if pod.owner else Owner("Pod", pod.key)


def explained(engine, pod, budgets=no_disruption_budgets, **options):
    return finish(engine.explainer(owner_of).explain(pod, None, budgets, math.inf, **options))


def sentences(found):
    return [wording.headline(found), *wording.details(found, "on", shadow=False)]


def everything(found):
    """The findings themselves, their sentences, and the reply's fields."""
    headline, *lines = sentences(found)
    return f"{found!r} {write_explanation(Explanation(found, headline, lines), shadow=False)}"


def leaves(hint):
    parts = [each for each in typing.get_args(hint) if each is not ...]
    return [leaf for each in parts for leaf in leaves(each)] if parts else [hint]


def test_every_text_in_the_findings_is_classified():
    """One that is not would be blank for tenants. Pods and owners are filtered whole."""
    kinds, unclassified = [Findings], []
    for kind in kinds:
        for name, hint in typing.get_type_hints(kind).items():
            for leaf in leaves(hint):
                if leaf in (str, ResourceList):
                    unclassified += [f"{kind.__name__}.{name}"] * (name not in TEXTS.get(kind, {}))
                elif leaf not in (*kinds, QuotaPod, Owner) and (
                    dataclasses.is_dataclass(leaf) or issubclass(leaf, msgspec.Struct | tuple)
                ):
                    kinds.append(leaf)
    assert len(kinds) > 20
    assert unclassified == [], "say in explain/privacy.py whether these can name a pod or a workload"


def test_a_text_that_is_not_classified_is_blank(monkeypatch):
    engine = small_cluster()
    found = explained(engine, add(engine, "own", "waits", "a", 9))
    monkeypatch.setitem(TEXTS, Findings, {})
    assert (found.path, seen_from_its_namespace(found).path) == (("a",), ("",))


@pytest.fixture(scope="module")
def untidy():
    """Clusters at rest, whose workloads are dealt to two namespaces whatever their groups."""
    engines = []
    for seed in range(40):
        played = PlayedCluster(untidy_cluster(seed), seed).play()
        workloads = sorted({pod.of.name for pod in played.pods.values()})
        for uid, pod in played.told.items():
            is_own = workloads.index(played.pods[uid].of.name) % 2
            quota = played.engine.view.pods[uid].group if uid in played.engine.view.pods else pod.quota
            played.engine.delete_pod(uid)
            played.told[uid] = replace(pod, namespace="own" if is_own else "secret", quota=quota)
        for pod in played.told.values():
            played.engine.apply_pod(pod)
        finish(played.engine.advance(played.now + 700))
        while not played.engine.is_queue_settled:
            finish(played.engine.run_queue())
        engines.append(played.engine)
    return engines


def test_no_field_or_sentence_names_another_namespaces_workload(untidy):
    def budgets(pod):
        return {f"{pod.namespace}/budget": 0} if pod.name.endswith(("0", "5")) else {}

    had_to_hide = Counter()
    for engine in untidy:
        for info in [each for each in engine.view.pending.values() if each.pod.namespace == "own"][:6]:
            found = explained(engine, info.pod, budgets)
            seen = seen_from_its_namespace(found)
            assert "secret" not in everything(seen)
            assert (seen.status, seen.decision, seen.remedies) == (
                found.status,
                found.decision,
                found.remedies,
            )
            had_to_hide.update(line.partition(":")[0] for line in sentences(found) if "secret" in line)
            unchanged = [line for line in sentences(found) if "secret" not in line]
            assert set(unchanged) <= set(sentences(seen))
    assert {"Held", "Queue", "Kept", "Stays", "Reclaim"} <= set(had_to_hide)


def test_the_queue_has_the_places_and_headlines_of_the_explanations(untidy):
    placed = 0
    for engine in untidy:
        for name in engine.view.groups:
            listed = finish(engine.explainer(owner_of).waiting(name, "own", 4))
            for row in listed.first:
                found = explained(engine, row.pod)
                assert row.pod.namespace == "own"
                assert wording.headline(explained(engine, row.pod, brief=True)) == wording.headline(found)
                if row.position and found.queue:
                    assert (row.position, listed.length) == (found.queue.ahead + 1, found.queue.waiting)
                    placed += row.position > 1
    assert placed > 10


def small_cluster():
    engine = Engine(Options(in_cluster=True, queue=True))
    engine.apply_quotas([group("a", 4), group("b", 4)])
    engine.put_node("n", node("n", gpu=8))
    return engine


def add(engine, namespace, name, quota, gpu, on="", **fields):
    pod = QuotaPod(
        name,
        namespace=namespace,
        name=name,
        quota=quota,
        requests=ResourceList(gpu=gpu),
        node_name=on,
        **fields,
    )
    engine.apply_pod(pod)
    return pod


def test_what_is_hidden_still_reads_as_a_sentence():
    engine = small_cluster()
    for number in range(4):
        add(engine, "secret", f"runs-{number}", "b", 2, "n")
    said = sentences(seen_from_its_namespace(explained(engine, add(engine, "own", "waits", "a", 4))))
    assert "Held: b uses 8 gpu, 4 over its runtime." in said
    assert said[-1].endswith("it will evict 2 pods of other namespaces, to make room on node n.")


def test_a_gang_that_spans_namespaces_shows_only_what_the_pod_itself_lists():
    engine, links = small_cluster(), ("own/x", "other/y")
    gang = Gang(",".join(links), roles=links, role_size=1, spans_namespaces=True)
    add(
        engine,
        "other",
        "secret-0",
        "a",
        1,
        gang=replace(gang, role=links[1], problem="Job secret is too small"),
    )
    found = explained(engine, add(engine, "own", "x-0", "a", 1, gang=replace(gang, role=links[0])))
    assert "Job secret" in wording.headline(found)
    assert "secret" not in everything(seen := seen_from_its_namespace(found))
    assert wording.headline(seen) == f"own/x-0 is refused: gang own/x,other/y is invalid: {findings.HIDDEN}."


def test_a_jobs_pods_are_one_row_and_other_namespaces_only_take_up_places():
    engine, job = small_cluster(), OwnerReference(kind="Job", name="sweep", uid="sweep")
    add(engine, "own", "runs", "a", 8, "n")
    add(engine, "own", "huge", "a", 99, created=0)
    add(engine, "secret", "first", "a", 1, created=1)
    for number in range(3):
        add(engine, "own", f"sweep-{number}", "a", 2, created=2 + number, owner=job)
    for number in range(2):
        add(engine, "own", f"ring-{number}", "a", 1, created=9, gang=Gang("ring", 2))
    listed = finish(engine.explainer(owner_of).waiting("a", "own", 10))
    assert [(row.owner.name, row.position, row.pods, row.requests["gpu"]) for row in listed.first] == [
        ("Job own/sweep", 2, 3, 6),
        ("Gang own/ring", 5, 2, 2),
        ("Pod own/huge", 0, 1, 99),
    ]
    assert (listed.total, listed.length) == (3, 5)
