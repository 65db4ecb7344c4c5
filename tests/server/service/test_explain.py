"""What an explanation says, and that its remedies work."""

import itertools
import random
import time
from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, NotFoundError, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import no_disruption_budgets
from quota.elastic.explain.findings import Action, Owner, PodStatus, ReclaimStage
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from server.rpc.insight_replies import write_explanation
from server.service.explain import explain, explain_named
from server.service.settings import ReclaimMode
from tests.support.generated_states import everything, generated_specs, generated_state
from tests.support.inside import plans_of, state_of
from tests.support.local_server import state_with

SEEDS = 60


def group(name, min=0, max=100, **fields):
    return QuotaSpec(name, min=ResourceList(cpu=min), max=ResourceList(cpu=max), **fields)


def add(state, quota, name, cpu, node="", **fields):
    pod = QuotaPod(
        name, namespace="ns", name=name, quota=quota, requests=ResourceList(cpu=cpu), node_name=node, **fields
    )
    state.engine.apply_pod(pod)
    return pod


async def said(state, name):
    explanation = await explain_named(state, "ns", name)
    return [explanation.headline, *explanation.lines]


def labelled(lines, *labels):
    return [line for line in lines if line.partition(":")[0] in labels]


async def test_scaled_guarantees_are_explained_with_their_total():
    """Case S4."""
    state = state_with(group("a", 12, 16), group("b", 4, 16), cpu=12)
    add(state, "a", "a-runs", 9, "n")
    add(state, "a", "a-waits", 3)
    add(state, "b", "b-runs", 3, "n")
    add(state, "b", "b-waits", 1)
    assert await said(state, "a-waits") == [
        "ns/a-waits is refused: quota group a would exceed its runtime (current share) for cpu.",
        "Group: a, which the pod names.",
        "Limit: a uses 9 cpu against a runtime of 9, and the pod asks for 3.",
        "Runtime: a asks for 12 and gets 9 of the pool's 12 cpu: "
        "its min of 12 is scaled to 9, as the mins at its level add up to 16.",
        "Held: a uses 9 cpu (Pod ns/a-runs: 9).",
        "Held: b uses 3 cpu (Pod ns/b-runs: 3).",
        "Remedy: free 3 cpu in a.",
        "Or: add 4 cpu to the pool.",
    ]


async def test_borrowing_is_followed_down_from_the_top():
    state = state_with(
        group("org", 8, 30, is_parent=True), group("team", 2, 30, parent="org"), group("rival", 4, 10), cpu=20
    )
    add(state, "team", "runs", 14, "n")
    add(state, "team", "waits", 4)
    add(state, "rival", "big", 10)
    lines = await said(state, "waits")
    assert labelled(lines, "Group", "Runtime") == [
        "Group: org > team, which the pod names.",
        "Runtime: org asks for 18 and gets 14 of the pool's 20 cpu: its min of 8, plus 6 borrowed at weight 30.",
        "Runtime: team asks for 18 and gets 14 of org's 14 cpu: its min of 2, plus 12 borrowed at weight 30.",
    ]


async def test_a_full_parent_is_named_with_the_sibling_that_fills_it():
    state = state_with(
        group("org", 8, 8, is_parent=True), group("a", 4, 8, parent="org"), group("b", 4, 8, parent="org")
    )
    add(state, "b", "hog", 8, "n")
    add(state, "a", "waits", 2)
    assert labelled(await said(state, "waits"), "Limit", "Held", "Remedy", "Or", "Reclaim") == [
        "Limit: org uses 8 cpu against a max of 8, and the pod asks for 2.",
        "Held: b uses 8 cpu, 2 over its runtime (Pod ns/hog: 8).",
        "Remedy: run the server in a cluster with --reclaim=on, which would make room for this pod.",
        "Or: free 2 cpu in b.",
        "Or: raise org's max for cpu to 10.",
        "Reclaim: it is off, but would evict ns/hog.",
    ]


async def test_freeing_is_not_offered_where_the_runtime_would_fall_with_the_demand():
    """With no weight, the team gets half of its parent's runtime, and that follows the team's demand."""
    weightless = ResourceList(cpu=0, memory=1)
    state = state_with(
        group("org", 20, is_parent=True),
        group("team", 10, parent="org", shared_weight=weightless),
        group("idle", 10, parent="org"),
    )
    add(state, "team", "runs", 4, "n")
    waits = add(state, "team", "waits", 2)
    remedies = (await explain_named(state, "ns", "waits")).found.remedies
    assert not [step for remedy in remedies for step in remedy.steps if step.action is Action.FREE]
    state.engine.delete_pod("runs")
    assert not state.engine.pre_filter(waits).fits


async def test_a_pod_larger_than_max_is_told_that_waiting_cannot_help():
    state = state_with(group("a", 0, 4))
    add(state, "a", "big", 6)
    assert (await said(state, "big"))[2:] == [
        "Limit: the pod alone asks for 6 cpu, and a's max is 4.",
        "Remedy: raise a's max for cpu to 6.",
        "Or: make the pod smaller; waiting cannot help.",
    ]


async def test_the_default_groups_max_is_a_flag():
    state = state_with(options=Options(default_max=ResourceList(cpu=2)))
    add(state, "", "runs", 2, "n")
    add(state, "", "first", 1, priority=1)
    add(state, "", "waits", 1)
    assert labelled(await said(state, "waits"), "Group", "Or", "Queue") == [
        f"Group: {DEFAULT}, as the pod names no group and none claims its namespace.",
        "Or: raise --default-max for cpu to 3.",
        "Queue: 1 waiting pod of this group would be tried first.",
    ]


async def test_a_label_that_names_no_group_stays_text():
    state = state_with(options=Options(in_cluster=True))
    add(state, "{x}\x1b[2J", "lost", 1)
    lines = await said(state, "lost")
    assert lines[0] == r"ns/lost is refused: quota group {x}\x1b[2J does not exist."
    assert lines[2].startswith(r"Remedy: create group {x}\x1b[2J, or correct the pod's label")


@pytest.mark.parametrize(
    ("cpu", "fields", "standing"),
    [
        (1, {}, PodStatus.FITS),
        (3, {}, PodStatus.NO_ROOM),
        (5, {}, PodStatus.LARGER_THAN_NODES),
        (1, {"placement": Placement(node_selector=Labels(zone="moon"))}, PodStatus.NO_NODE_ACCEPTS),
        (1, {"schedulable": False}, PodStatus.GATED),
        (1, {"terminates_at": 1.0}, PodStatus.TERMINATING),
        (1, {"node": "n"}, PodStatus.BOUND),
    ],
)
async def test_quota_is_not_blamed_for_what_else_is_in_the_way(cpu, fields, standing):
    state = state_with(group("a", 50), options=Options(in_cluster=True))
    state_of(state.engine).put_node("n", NodeInfo("n", ResourceList(cpu=4)))
    add(state, "a", "runs", 2, "n")
    add(state, "a", "pod", cpu, **fields)
    found = (await explain_named(state, "ns", "pod")).found
    assert (found.status, found.decision.fits, found.remedies) == (standing, True, ())


async def test_a_pod_known_only_by_its_hold_is_found_until_the_hold_ends():
    state = state_with()
    state.engine.reserve(QuotaPod("uid", namespace="ns", name="held", requests=ResourceList(cpu=1)))
    assert (await explain_named(state, "ns", "held")).found.status is PodStatus.HELD
    state.engine.unreserve("uid")
    with pytest.raises(NotFoundError, match="there is no pod ns/held"):
        await explain_named(state, "ns", "held")


async def test_a_reclaim_is_followed_from_due_to_done():
    state = state_with(
        group("a", 5), group("b", 5), cpu=10, options=Options(in_cluster=True), reclaim=ReclaimMode.ON,
        reclaim_after=3600.0,
    )  # fmt: skip
    state_of(state.engine).put_node("n", NodeInfo("n", ResourceList(cpu=10)))
    add(state, "b", "hog", 10, "n")
    add(state, "a", "owed", 2)
    add(state, "b", "greedy", 1)
    now = time.time()
    assert not plans_of(state.engine, now)
    due = await explain_named(state, "ns", "owed")
    assert due.found.reclaim.due_in == pytest.approx(3600, abs=300)
    assert due.lines[-1].startswith("Reclaim: it is due in 3")
    assert due.lines[-1].endswith("s, and will evict ns/hog, to make room on node n.")
    assert (await explain_named(state, "ns", "greedy")).found.reclaim is None

    state.engine.commit(plans_of(state.engine, now + 3601)[0])
    assert (await said(state, "owed"))[-1] == (
        "Reclaim: room on node n is kept for this pod, which waits for ns/hog to go."
    )
    state.engine.delete_pod("hog")
    assert (await explain_named(state, "ns", "owed")).found.status is PodStatus.FITS


async def test_a_claim_with_nothing_to_evict_says_so():
    state = state_with(group("a", 5), group("b", 5), cpu=10)
    add(state, "b", "daemon", 10, "n", evictable=False)
    add(state, "a", "owed", 2)
    assert (await explain_named(state, "ns", "owed")).found.reclaim.stage is ReclaimStage.NO_VICTIMS


async def test_a_shadow_server_says_what_it_would_refuse_and_that_the_pod_passes():
    state = state_with(group("a", 0, 1), shadow=True)
    add(state, "a", "big", 2)
    reply = write_explanation(await explain_named(state, "ns", "big"), shadow=True)
    assert (reply.decision.fits, reply.decision.shadowed) == (True, True)
    assert reply.lines[-1] == "Shadow: this server only reports refusals, and lets the pod through."


def test_the_state_may_change_at_any_pause_and_no_trial_is_left_behind():
    def disturb(state, seed):
        rng, inner = random.Random(seed), state_of(state.engine)
        if (roll := rng.random()) < 0.1 and (
            name := rng.choice(["a", "b", "p", "p2", "p21"])
        ) in inner.groups:
            inner.remove_quota(name)
        elif roll < 0.3:
            inner.put_quota(rng.choice(generated_specs(rng)))
        elif roll < 0.4:
            state.engine.delete_pod(f"u{rng.randrange(30)}")

    for seed in range(SEEDS):
        state, twin, pauses = generated_state(seed), generated_state(seed), itertools.count(seed * 1000)
        explainer = state.engine.explainer(lambda pod: Owner("Pod", pod.key))
        for info in list(state_of(state.engine).pods.pending.values())[:3]:
            for _, pause in zip(
                explainer.explain(info.pod, None, no_disruption_budgets, 50), pauses, strict=False
            ):
                disturb(state, pause)
                disturb(twin, pause)
        assert everything(state) == everything(twin), seed


def follow(state, remedy):
    """Through the manager's own calls, so that a spec that is not valid fails."""
    manager, inner, specs = state.engine, state_of(state.engine), {}
    for step in remedy.steps:
        amount = ResourceList.from_amounts({step.resource: step.amount})
        if step.action is Action.ADD_CAPACITY:
            manager.set_capacity(manager.get_quota(ROOT).max + amount)
        elif step.action in (Action.RAISE_MAX, Action.RAISE_MIN):
            spec = specs.get(step.group) or inner.groups[step.group].spec
            field = "max" if step.action is Action.RAISE_MAX else "min"
            specs[step.group] = replace(spec, **{field: ResourceList({**getattr(spec, field), **amount})})
        else:
            left = step.amount
            for info in list(inner.groups[step.group].pods.values()):
                eligible = info.is_assigned and (step.action is Action.FREE or info.pod.non_preemptible)
                if eligible and left > 0 and (has := info.pod.requests.amounts[step.resource]):
                    rest = ResourceList({**info.pod.requests, step.resource: 0})
                    manager.apply_pod(structs.replace(info.pod, requests=rest))
                    left -= has
            assert left <= 0
    manager.apply_quotas(specs.values())


async def test_following_any_remedy_makes_the_pod_fit_and_explaining_changes_nothing():
    followed = Counter()
    for seed in range(SEEDS):
        state = generated_state(seed)
        before = everything(state)
        for uid, info in list(state_of(state.engine).pods.pending.items())[-5:]:
            found = (await explain(state, info.pod)).found
            assert found.decision.fits == state.engine.pre_filter(info.pod).fits
            if found.status is PodStatus.REFUSED:
                followed["refused"] += 1
                followed["helpless"] += not found.remedies
            for remedy in found.remedies:
                if any(step.group == DEFAULT and step.action is Action.RAISE_MAX for step in remedy.steps):
                    continue  # It takes a restart.
                copy = generated_state(seed)
                follow(copy, remedy)
                decision = copy.engine.pre_filter(state_of(copy.engine).pods.infos[uid].pod)
                assert decision.fits if remedy.sufficient else not decision.reason.never, (seed, uid, remedy)
                followed.update({step.action for step in remedy.steps})
        assert everything(state) == before, seed
    assert all(followed[action] for action in Action)
    assert followed["helpless"] < followed["refused"] / 50
