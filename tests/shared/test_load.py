"""Many processes under one limit, and many runs through one budget."""

import time
from collections import Counter
from random import Random

import pytest

from guard import BudgetSpent, Guard, Policy, SharedBudget, TurnBusy, Usage
from tests.shared.crowd import IS_FULL, SEED, processes, show
from tests.support.servers import wait_until
from tests.support.turns import fresh

pytestmark = pytest.mark.chaos

WORKERS, RUNS, RESERVE = 20, 200, 100
LIMIT = 1_000_000 if IS_FULL else 20_000
BATCHES, BATCH = (10, 10_000) if IS_FULL else (2, 100)


def spend_what_is_left(url, unit, worker):
    """Reserve for each attempt and spend some of that, until the budget has nothing left."""
    chance, most, seen = Random(f"{SEED} {worker}"), RESERVE, Counter()

    def usage(amount):
        return Usage(amount, cost=amount / 1e9)

    with Guard.from_url(url, timeout=20) as guard:
        while most > 0:
            try:
                turn = guard.run(str(chance.randrange(RUNS))).begin(lane=str(worker), reserve=usage(most))
            except TurnBusy:
                seen["busy"] += 1
                time.sleep(0.02)
            except BudgetSpent as spent:
                most = round((spent.limit - spent.spent) * (1e9 if unit == "cost" else 1))
            else:
                amount = chance.randint(1 + most // 2, most)
                time.sleep(0.01)  # the model call, while the others ask
                turn.charge(usage(amount // 2))
                turn.end([fresh()], usage=usage(amount - amount // 2))
                seen.update(turns=1, spent=amount)
    return seen


@pytest.mark.parametrize("unit", ["tokens", "cost"] if IS_FULL else ["cost"])
def test_attempts_that_reserve_reach_the_limit_and_do_not_pass_it(site, unit, request):
    limit = {"max_tokens": LIMIT} if unit == "tokens" else {"max_cost": LIMIT / 1e9}
    policy = Policy(shared=[SharedBudget("tenant", "total"), SharedBudget(period="total", **limit)])
    with Guard.from_url(site.url, timeout=20) as guard, processes(WORKERS) as pool:
        for number in range(RUNS):
            guard.start(str(number), policy, {"tenant": str(number % 7)})
        workers = [pool.submit(spend_what_is_left, site.url, unit, worker) for worker in range(WORKERS)]
        seen = sum((worker.result(600) for worker in workers), Counter())
        status = guard.budget("all/total").status()
        assert seen["spent"] == status.tokens == round(status.cost * 1e9) == LIMIT
        assert sum(run.tokens for run in guard.runs()) == LIMIT
    assert seen["busy"]
    show(request, **seen)


def live_briefly(url, numbers):
    """Some runs complete, and some are abandoned with a hold."""
    policy = Policy(ttl=5 if IS_FULL else 1.5, shared=[SharedBudget(period="month", max_tokens=10**9)])
    with Guard.from_url(url, timeout=20) as guard:
        for number in numbers:
            turn = guard.start(f"run-{number}", policy).begin(lease=1, reserve=Usage(20))
            usage = Usage(10, cost=0.001, model=f"model-{number % 40}")
            turn.finish(usage=usage) if number % 3 else turn.charge(usage)


def sizes(site):
    """The bytes of each key."""
    found = {}
    for server in site.servers:
        with server.client(decode_responses=True) as client:
            found |= {key: client.memory_usage(key, samples=0) for key in client.scan_iter(count=1000)}
    return found


def test_memory_stays_flat_as_runs_expire(site, request):
    def is_all_expired():
        guard.sweep()
        return all(":budget:" in key for key in sizes(site))

    totals = []
    with Guard.from_url(site.url, timeout=20) as guard, processes(2) as pool:
        for first in range(0, BATCHES * BATCH, BATCH):
            halves = [range(first + half, first + BATCH, 2) for half in (0, 1)]
            list(pool.map(live_briefly, [site.url] * 2, halves))
            wait_until(is_all_expired, "the runs, their records and the index to go", 120)
            last = guard.start("last", Policy(ttl=0.5, shared=[SharedBudget(period="month")]))
            last.begin(reserve=Usage(1)).finish()  # which drops the lapsed holds
            totals.append(sum(size for key, size in sizes(site).items() if ":budget:" in key))
        status = guard.budget("all/month").status()
    assert (status.runs, status.tokens) == (BATCHES * (BATCH + 1), 10 * BATCHES * BATCH)
    assert totals[-1] - totals[0] <= 512  # its figures have more digits
    show(request, runs=status.runs, first_bytes=totals[0], last_bytes=totals[-1])
