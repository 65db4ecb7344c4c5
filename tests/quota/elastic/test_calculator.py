"""The incremental share-out against the naive one, in families large enough to be answered by bounds."""

import random
from dataclasses import dataclass

import pytest

from quota import ResourceList
from quota.elastic import GroupQuotaManager, QuotaPod, QuotaSpec
from quota.elastic.sharing.calculator import SMALL_FAMILY, RuntimeQuotaCalculator
from quota.elastic.sharing.leftovers import Leftovers
from tests.support.naive_model import NaiveModel
from tests.support.naive_sharing import Share, divide, koordinator_rounds, water_level


@dataclass(eq=False)
class Child:
    name: str
    min: int
    weight: int
    capped_request: int
    guaranteed: int = 0


def exact_shares(children, total, scale_min):
    shares = [
        Share(
            c.name,
            c.min,
            shared_weight=c.weight,
            request=c.capped_request,
            guaranteed=c.guaranteed,
            lends=not c.guaranteed,
        )
        for c in children
    ]
    divide(total, shares, scale_min)
    return {share.name: share.runtime for share in shares}


@pytest.mark.parametrize("batch", range(4))
def test_bounds_hold_the_exact_share_while_everything_moves(batch):
    for seed in range(batch * 30, batch * 30 + 30):
        wander(random.Random(seed))


def wander(rng):
    unit, guarantees = rng.choice([3, 10, 1000, 2**34]), rng.random() < 0.15
    scale_min = not guarantees and rng.random() < 0.85
    weights = rng.choice([[1], [1, 2, 3], [0, 1, 7], [0, 1, 10**30], range(1, 65), [10**30, 10**30 + 1]])
    calculator, children, appetite = RuntimeQuotaCalculator(scale_min), [], rng.choice([1, 2, 4])

    def set_demand(child):
        request = rng.choice([0, 1, 1, 1]) * rng.randint(0, appetite * unit)
        calculator.set_request(child, max(request, child.min) if guarantees else request)
        if guarantees:
            child.guaranteed = max(child.min, rng.randint(0, unit))
            calculator.changed.add(child)

    def add():
        children.append(Child(f"g{rng.random()}", rng.randint(0, unit), rng.choice(weights), 0))
        calculator.add(children[-1])
        set_demand(children[-1])

    for _ in range(rng.choice([2, SMALL_FAMILY, SMALL_FAMILY + 2, 30])):
        add()
    total = rng.randint(0, calculator.mins * rng.choice([1, 1, 2]))
    for _ in range(40):
        roll = rng.random()
        if roll < 0.05:
            add()
        elif roll < 0.1 and children[1:]:
            calculator.remove(children.pop(rng.randrange(len(children))))
        elif roll < 0.6:
            set_demand(rng.choice(children))
        total = max(0, total + rng.randint(-1, 1) * rng.randint(0, rng.choice([2, 100, unit, 5 * unit])))
        most = total + rng.choice([0, 0, 1, rng.randint(0, unit)])
        exact = {at: exact_shares(children, at, scale_min) for at in {total, rng.randint(total, most), most}}
        for child in children:
            low, high = calculator.bounds(child, total, most)
            assert all(low <= shares[child.name] <= high for shares in exact.values())
        for child in children if rng.random() < 0.3 else ():
            assert calculator.runtime(child, total) == exact[total][child.name]


def test_the_water_level_is_within_two_units_of_koordinators_rounds():
    rng = random.Random(0)
    for _ in range(1500):
        unit, names = rng.choice([4, 30, 10**6]), [f"g{n}" for n in range(rng.randint(1, 12))]
        needs = {name: rng.randint(0, unit) for name in names}
        weights = {name: rng.randint(0, rng.choice([3, 100])) for name in names}
        spare = rng.randint(0, sum(needs.values()) + 2)
        ours, theirs = water_level(spare, needs, weights), koordinator_rounds(spare, needs, weights)
        assert sum(ours.values()) == sum(theirs.values())
        assert all(abs(ours[name] - theirs[name]) <= 2 for name in names)


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_are_exact_in_wide_trees(seed):
    rng = random.Random(seed)

    def some(most):
        return ResourceList.from_amounts({"cpu": rng.randint(0, most * 1000), "gpu": rng.randint(0, most)})

    specs = [
        QuotaSpec(f"p{n}", is_parent=True, min=some(9), max=some(9) + ResourceList(cpu=40, gpu=40))
        for n in range(18)
    ]
    specs += [
        QuotaSpec(f"c{n}", parent="p0", min=some(3), shared_weight=some(3), force=True) for n in range(20)
    ]
    model = NaiveModel(capacity=ResourceList(cpu=30 * (1 + seed % 3), gpu=30 * (1 + seed % 3)), specs=specs)
    manager = GroupQuotaManager()
    manager.set_capacity(model.capacity)
    manager.apply_quotas(specs)
    verdicts = set()
    for number in range(150):
        pod = QuotaPod(str(number), quota=rng.choice([*model.specs, "", ""]), requests=some(2))
        expected, decision = model.verdict(pod), manager.reserve(pod)
        assert (decision.fits, tuple(decision.exceeded)) == (expected.fits, expected.exceeded)
        verdicts.add(decision.fits)
        manager.apply_pod(pod)
        (model.held if decision.fits else model.pods)[pod.uid] = pod
    assert verdicts == {True, False}


@pytest.mark.parametrize("seed", range(8))
def test_leftover_units_among_many_distinct_weights(seed):
    """Small parts are settled by counting, and a tie or a ninth question by ranking."""
    rng = random.Random(seed)
    weights = {f"g{n}": rng.randint(1, rng.choice([150, 150, 400])) for n in range(300)}
    leftovers, total = Leftovers((weight, name) for name, weight in weights.items()), sum(weights.values())
    for amount in rng.sample(range(1, 1500), 10):
        exact = water_level(amount, dict.fromkeys(weights, amount), weights)
        by_remainder = sorted(weights, key=lambda name: (-(amount * weights[name] % total), name))
        last = amount - sum(amount * weight // total for weight in weights.values())
        near_the_cutoff = by_remainder[max(0, last - 4) : last + 4]
        for name in [*rng.sample(near_the_cutoff, len(near_the_cutoff)), *weights]:
            assert leftovers.part(weights[name], name, amount, total) == exact[name]


def test_a_short_group_that_asks_for_more_gets_it_once_the_total_rises():
    calculator = RuntimeQuotaCalculator(scale_min=True)
    first, *others = children = [Child(name, 0, 1, 10) for name in "abcd"]
    for child in children:
        calculator.add(child)
    assert calculator.runtime(first, 20) == 5
    calculator.set_request(first, 50)
    assert [calculator.runtime(first, total) for total in (20, 40, 60, 100)] == [5, 10, 30, 50]
    assert [calculator.runtime(each, 60) for each in others] == [10, 10, 10]
