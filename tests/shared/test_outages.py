"""Shared budgets under `on_unavailable="allow"`, while the server that has their counters is frozen."""

import pytest

from guard import BudgetSpent, Guard, GuardUnavailable, Policy, SharedBudget, Usage
from tests.support.deployments import frozen
from tests.support.turns import fresh


@pytest.fixture(params=["server", "cluster"])
def store(request):
    """Its URL, and the server that has the counters. On the cluster, the run "r" is on another."""
    if request.param == "server":
        server = request.getfixturevalue("server")
        return server.url, server
    cluster = request.getfixturevalue("empty_cluster")
    assert cluster.owner("guard") is not cluster.owner("r")
    return cluster.url, cluster.owner("guard")


@pytest.fixture
def lenient(store):
    with Guard.from_url(store[0], timeout=0.2, on_unavailable="allow") as guard:
        yield guard


def start(guard, limit):
    return guard.start("r", Policy(shared=[SharedBudget(period="total", max_tokens=limit)]))


def test_what_is_spent_meanwhile_reaches_the_counters_once(lenient, store):
    run = start(lenient, 10_000)
    turn = run.begin()
    with frozen(store[1]):
        turn = turn.next([fresh()], usage=Usage(1, cost=0, model="a"))
        turn = turn.next([fresh()], usage=Usage(10, cost=0, model="b"))
        assert not turn.guarded
    verdict = turn.finish(usage=Usage(100, cost=0, model="a"))
    status = lenient.budget("all/total").status()
    assert (verdict.turns, verdict.tokens, status.tokens) == (3, 111, 111)
    assert {model: spent.tokens for model, spent in status.by_model.items()} == {"a": 101, "b": 10}


def test_turns_that_overdraw_meanwhile_are_counted_and_then_refused(lenient, store):
    run = start(lenient, 10)
    turn = run.begin()
    with frozen(store[1]):
        turn = turn.next([fresh()], usage=Usage(10)).next([fresh()], usage=Usage(100))
    with pytest.raises(BudgetSpent):
        turn.next([fresh()], usage=Usage(1000))
    budget = lenient.budget("all/total")
    assert (run.snapshot().tokens, budget.status().tokens, run.snapshot().verdict) == (1110, 1110, None)
    budget.set(max_tokens=2000)
    assert run.begin().finish().tokens == budget.status().tokens == 1110


@pytest.mark.parametrize("lane", ["main", "other"])
def test_no_unguarded_turn_follows_a_refusal(lenient, store, lane):
    run = start(lenient, 10)
    with pytest.raises(BudgetSpent):
        run.begin().next([fresh()], usage=Usage(10))
    with frozen(store[1]), pytest.raises(GuardUnavailable):
        run.begin(lane=lane)
    lenient.budget("all/total").set(max_tokens=20)
    turn = run.begin()
    with frozen(store[1]):
        assert not turn.next([fresh()]).guarded
