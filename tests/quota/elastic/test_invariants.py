"""Untidy clusters, played until they settle and judged by a checker that shares no code with the engine.

FAIRWEIR_TEST_CLUSTERS=20000 runs more of them.
"""

import os
from collections import Counter

import pytest

from quota.elastic.reclaim.claims import Claim, Right
from quota.elastic.state.reservation import Reservation
from tests.support.invariants import BreachError
from tests.support.played_cluster import play

CLUSTERS = int(os.environ.get("FAIRWEIR_TEST_CLUSTERS", "400"))
BATCH = 100


@pytest.mark.parametrize("first", range(0, CLUSTERS, BATCH))
def test_no_invariant_is_breached(first):
    checked = sum((play(seed).checker.checked for seed in range(first, first + BATCH)), Counter())
    assert all(
        checked[each] > 30 for each in ("Ceiling", "Guarantee", "Safety", "No waste", "Order", "No harm")
    )


def test_nor_where_the_default_group_leaves_a_nominee_only_what_is_not_lent():
    assert play(478).checker.checked["Lending"]


@pytest.mark.parametrize("seed", [161, 188, 1226, 1667, 1677])
def test_nor_in_the_clusters_that_meet_a_rare_case(seed):
    assert play(seed).checker.checked["Ceiling"]


@pytest.mark.parametrize("first", range(0, CLUSTERS * 3 // 4, BATCH))
def test_no_invariant_is_breached_where_most_workloads_are_gangs(first):
    checked = sum((play(seed, gangs=True).checker.checked for seed in range(first, first + BATCH)), Counter())
    of_gangs = [f"{each} of gangs" for each in ("Guarantee", "No waste", "Order")]
    assert all(checked[each] > 10 for each in ("Whole", "Ceiling", "Safety", "No harm", *of_gangs))


@pytest.mark.parametrize("seed", [574, 631, 752, 803, 810, 1108, 1296, 2576, 2669, 3954, 4214, 4471])
def test_nor_in_the_clusters_with_gangs_that_meet_a_rare_case(seed):
    assert play(seed, gangs=True, lending_limits=False).checker.checked["Whole"]


@pytest.mark.parametrize("first", range(0, CLUSTERS // 4, BATCH))
def test_no_invariant_is_breached_with_flavors(first):
    played = (play(seed, gangs=seed % 2, flavors=True) for seed in range(first, first + BATCH))
    checked = sum((each.checker.checked for each in played), Counter())
    names = ("Ceiling of flavors", "Whole in one flavor", "No waste of flavors", "Safety", "No harm")
    assert all(checked[each] > 30 for each in names)


@pytest.mark.parametrize("seed", [300, 810, 868, 1134])
def test_nor_in_the_clusters_with_flavors_that_meet_a_rare_case(seed):
    assert play(seed, gangs=True, flavors=True, lending_limits=False).checker.checked["No harm"]


@pytest.mark.parametrize("seed", [1252, 2169, 2784, 3040])
def test_nor_in_those_with_gangs_and_lending_limits_that_meet_one(seed):
    assert play(seed, gangs=True).checker.checked["Lending"]


@pytest.mark.parametrize("seed", [1243, 1702, 2169, 2222, 2676])
def test_nor_in_those_with_flavors_and_lending_limits_that_meet_one(seed):
    assert play(seed, gangs=True, flavors=True).checker.checked["Ceiling of flavors"]


def is_found(invariant, gangs=False, flavors=False):
    for seed in range(BATCH):
        try:
            play(seed, gangs, flavors)
        except BreachError as error:
            if error.invariant == invariant:
                return True
    return False


def test_the_checker_fails_without_the_guarantee_claim(monkeypatch):
    right_to = Claim.right_to
    monkeypatch.setattr(
        Claim, "right_to", lambda *given: Right.SHARE if right_to(*given) is Right.SHARE else None
    )
    assert is_found("Guarantee")


def test_the_checker_fails_if_a_guarantee_is_no_protection(monkeypatch):
    monkeypatch.setattr(Claim, "is_above_min", lambda *_: True)
    assert is_found("Safety")


def test_the_checker_fails_if_nothing_is_kept_for_those_ahead(monkeypatch):
    monkeypatch.setattr(Reservation, "blocks", lambda *_: False)
    assert is_found("Order")


def test_the_checker_fails_without_backfill(monkeypatch):
    monkeypatch.setattr("quota.elastic.admission.admit.is_idle", lambda *_: False)
    assert is_found("No waste")


def test_the_checker_fails_if_backfill_takes_what_is_not_lent(monkeypatch):
    monkeypatch.setattr("quota.elastic.sharing.account.Account.scaled_unlent", lambda *_: 0)
    assert is_found("Lending")


def test_the_checker_fails_if_a_pod_within_its_runtime_takes_what_is_not_lent(monkeypatch):
    monkeypatch.setattr("quota.elastic.admission.unlent.schedules", lambda _: False)
    assert is_found("Lending")


def test_the_checker_fails_if_members_are_judged_one_by_one(monkeypatch):
    monkeypatch.setattr("tests.support.played_cluster.Gang", lambda *_: None)
    assert is_found("Whole", gangs=True)


def test_the_checker_fails_if_a_victim_leaves_its_gang_behind(monkeypatch):
    monkeypatch.setattr("quota.elastic.reclaim.victims.breaks_its_gang", lambda *_: False)
    assert is_found("Whole", gangs=True)


def test_the_checker_fails_if_a_gang_claims_nothing(monkeypatch):
    monkeypatch.setattr("quota.elastic.reclaim.gang_search.GangSearch._domains", lambda _: [])
    assert is_found("Guarantee of gangs", gangs=True)


def test_the_checker_fails_if_pods_are_not_confined_to_their_flavor(monkeypatch):
    monkeypatch.setattr("quota.elastic.engine.Engine.kept_nodes", lambda *_: [])
    assert is_found("Ceiling of flavors", flavors=True)


def test_the_checker_fails_if_a_flavored_min_claims_nothing(monkeypatch):
    guaranteed = Claim.guaranteed_against
    monkeypatch.setattr(Claim, "guaranteed_against", lambda *it: {n for n in guaranteed(*it) if "@" not in n})
    assert is_found("Guarantee of flavors", flavors=True)
