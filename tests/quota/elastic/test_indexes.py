"""The indexes give what looking at every node, or at every workload, gives."""

import random

import pytest

from quota.elastic import DEFAULT, Options
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import AmountIndex
from quota.elastic.queue.waiting import Waiting
from quota.elastic.state.quota_state import QuotaState
from quota.steps import finish
from tests.support.reclaim_world import accepts
from tests.support.untidy import random_node, random_pod

seeds = pytest.mark.parametrize("seed", range(5))


@seeds
def test_the_nodes_with_at_least_some_amounts(seed):
    rng, index, amounts = random.Random(seed), AmountIndex(), {}

    def some():
        return {
            name: rng.randint(1, 2 ** rng.choice([2, 3, 40])) for name in rng.sample("abc", rng.randint(0, 3))
        }

    for _ in range(500):
        amounts[number] = some() if (number := rng.randrange(70)) else {}
        index.put(number, amounts[number])
        needs, among = rng.choice([some(), amounts[number]]), rng.getrandbits(70)
        enough = [n for n in range(70) if all(amounts.get(n, {}).get(r, 0) >= needs[r] for r in needs)]
        assert index.at_least(needs, among) == among & sum(1 << n for n in enough)


@seeds
def test_the_nodes_that_accept_a_pod_as_nodes_come_change_and_go(seed):
    rng, table = random.Random(seed), QuotaState(Options()).nodes
    for _ in range(500):
        name = f"n{rng.randrange(30)}"
        table.put(name, None if name in table.nodes and rng.random() < 0.4 else random_node(rng, name))
        pod = random_pod(rng)
        assert set(table.names(table.accepting(pod))) == {
            n for n, it in table.nodes.items() if accepts(it, pod)
        }


@seeds
def test_the_first_workload_that_fits_as_workloads_join_and_leave(seed):
    rng, state = random.Random(seed), QuotaState(Options())
    waiting, in_line = Waiting(state.nodes), {}
    for number in range(1500):
        if in_line and rng.random() < (0.3 if number < 900 else 0.8):
            waiting.leave_line(in_line.pop(rng.choice(list(in_line))).uid)
        else:
            info = state.record_for(random_pod(rng, str(number), rng.random()))
            waiting.join_line(in_line.setdefault(str(number), Workload.of(info)))
        free = {"cpu": 1000 * rng.randint(0, 5), "gpu": rng.randint(0, 4), "pods": 1}

        def fits(request, free=free):
            return all(amount <= free[name] for name, amount in request.footprint.items())

        expected = min(filter(fits, in_line.values()), key=lambda each: each.order, default=None)
        assert finish(waiting.find(DEFAULT, fits)) is expected
