"""Shared budgets on a Redis that is out of memory."""

from contextlib import contextmanager

import pytest

from guard import Guard, GuardUnavailable, Policy, SharedBudget, Usage
from tests.support.servers import dump
from tests.support.turns import fresh

POLICY = Policy(shared=[SharedBudget(period="total", max_tokens=100), SharedBudget(period="month")])


@contextmanager
def full(servers):
    """Nothing may be written to these servers meanwhile."""
    clients = [server.client(decode_responses=True) for server in servers]
    before = [*map(dump, clients)]
    try:
        for client in clients:
            client.config_set("maxmemory", 1)
        yield
    finally:
        for client in clients:
            client.config_set("maxmemory", 0)
    assert [*map(dump, clients)] == before


def test_nothing_is_half_written_and_each_call_can_be_sent_again(site):
    with Guard.from_url(site.url, timeout=0.5) as guard:
        run, budget, outages = guard.start("r", POLICY), guard.budget("all/total"), []
        turn = run.begin(reserve=Usage(50))
        calls = [
            lambda: turn.next([fresh()], usage=Usage(7)),
            lambda: run.begin(lane="sub", reserve=Usage(40)),
            lambda: guard.start("new", POLICY),
            lambda: budget.set(max_runs=9),
        ]
        with full(site.servers):
            for call in calls:
                with pytest.raises(GuardUnavailable, match="out of memory") as outage:
                    call()
                outages.append(outage.value)
            assert budget.status().runs == 1
        for outage in outages:
            outage.retry()
        status = budget.status()
    assert (status.tokens, status.runs, status.max_runs) == (7, 2, 9)


def test_spending_waits_with_its_run_while_only_the_counters_shard_is_full(empty_cluster):
    shard = empty_cluster.owner("guard")
    id = next(id for id in "abcdef" if empty_cluster.owner(id) is not shard)
    with Guard.from_url(empty_cluster.url, timeout=0.5) as guard:
        turn = guard.start(id, POLICY).begin(reserve=Usage(50))
        with full([shard]):
            turn.charge(Usage(3))
            with pytest.raises(GuardUnavailable, match="out of memory"):
                turn.next([fresh()], usage=Usage(4))
        turn.next([fresh()], usage=Usage(4)).finish()
        assert guard.budget("all/total").status().tokens == 7
