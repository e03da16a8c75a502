"""Keys, the hook that hears charges, and usage that a failed call leaves behind."""

from contextlib import suppress

import pytest

from guard import Guard, GuardUnavailable, Policy, RunStopped, Usage
from tests.support.turns import fresh, start, stopped


def test_a_key_counts_once_whoever_reports_it(guard, make_guard):
    run = start(guard)
    first, second = run.begin(1), make_guard().run("r").begin(1)
    first.charge(Usage(10, cost=1), "call-1", retries=2)
    second.charge(Usage(10, cost=1), key="call-1", retries=2)
    run.charge(Usage(10, cost=1), "call-1")
    run.charge(Usage(10, cost=1), key="call-2")
    second.next().charge(Usage(10, cost=1), "call-2")
    first.charge(Usage(10, cost=1), "call-3")
    snapshot = run.snapshot()
    assert (snapshot.tokens, snapshot.cost, snapshot.provider_retries) == (30, 3, 2)


@pytest.mark.parametrize(
    ("policy", "charge", "verdict"),
    [
        ({"max_tokens": 5}, {"usage": Usage(6)}, "budget_exhausted/tokens"),
        ({"max_cost": 1}, {"usage": Usage(6)}, "failed/unpriced"),
        ({"max_provider_retries": 1}, {"retries": 2}, "budget_exhausted/provider_retries"),
    ],
)
def test_a_keyed_charge_is_judged(guard, policy, charge, verdict):
    assert str(stopped(start(guard, **policy).begin().charge, key="k", **charge)) == verdict


def test_a_healthy_run_outlasts_a_provider_that_often_refuses(guard):
    turn = start(guard).begin()
    for _ in range(30):
        turn.charge(Usage(10), retries=2)
        turn = turn.next([fresh()])
    verdict = turn.finish()
    assert (verdict.outcome, verdict.provider_retries) == ("completed", 60)


def test_a_run_remembers_its_latest_ten_thousand_charges(server):
    with Guard.from_url(server.url) as guard, server.client() as client:
        run = guard.start("r")
        for number in range(10_050):
            run.charge(Usage(1), str(number))
        assert client.hlen("guard:{r}:turns") == 2 * 10_001
        run.charge(Usage(1), "50")
        assert run.snapshot().tokens == 10_050
        run.charge(Usage(1), "49")
        assert run.snapshot().tokens == 10_051


def test_the_hook_hears_each_counted_charge_once(make_guard):
    heard = []
    run = make_guard(on_charge=heard.append).start("r", labels={"tenant": "acme"})
    turn = run.begin(lane="sub")
    turn.charge(Usage(1_000_000, model="gpt-4o"), "k")
    turn.charge(Usage(1_000_000, model="gpt-4o"), "k")
    turn.charge(retries=1)
    for _ in range(2):
        turn.end(usage=Usage(5, cost=0.25))
    run.stop()
    with pytest.raises(RunStopped):
        run.charge(Usage(7))
    assert [(it.lane, it.model, it.tokens, it.cost) for it in heard] == [
        ("sub", "gpt-4o", 1_000_000, 2.5),
        ("sub", None, 5, 0.25),
        ("main", None, 7, None),
    ]
    assert {(it.run_id, *it.labels.items()) for it in heard} == {("r", ("tenant", "acme"))}


@pytest.mark.parametrize("arrives", [False, True])
def test_a_later_call_makes_up_for_an_unanswered_charge(server, monkeypatch, arrives):
    heard = []
    with Guard.from_url(server.url, on_charge=heard.append) as guard:
        turn = start(guard).begin()
        transport = guard._dispatcher.transport
        retrying = transport.retrying

        async def unanswered(work):
            if arrives:
                await retrying(work)
            raise GuardUnavailable

        with monkeypatch.context() as patch:
            patch.setattr(transport, "retrying", unanswered)
            for key in ("a", None, "a"):
                with suppress(GuardUnavailable):
                    turn.charge(Usage(10), key)
        assert heard == []
        assert turn.finish().tokens == sum(charge.tokens for charge in heard) == 20


@pytest.mark.parametrize(("then", "total"), [(None, 100), (Usage(100), 100), (Usage(30), 130)])
def test_usage_survives_an_interrupt_while_results_are_digested(guard, then, total):
    class Interrupt(BaseException):
        pass

    def results():
        raise Interrupt
        yield

    run = start(guard)
    turn = run.begin()
    with pytest.raises(Interrupt):
        turn.next(results(), usage=Usage(100))
    turn.next(usage=then)
    assert run.snapshot().tokens == total


def test_cache_reads_weigh_a_tenth_wherever_tokens_are_judged(guard):
    run = start(guard, max_tokens=1000)
    turn = run.begin(reserve=Usage(cache_read_tokens=10_000))
    turn.end(usage=Usage(cache_read_tokens=7000))
    snapshot = run.snapshot()
    assert (snapshot.tokens, snapshot.cache_read_tokens, snapshot.weighted_tokens) == (7000, 7000, 700)
    assert snapshot.warnings == []
    turn = run.begin().next(usage=Usage(70, cache_read_tokens=300))
    assert run.snapshot().warnings == ["tokens"]
    turn.charge(Usage(cache_read_tokens=2000))
    verdict = stopped(turn.charge, Usage(1))
    assert (str(verdict), verdict.tokens) == ("budget_exhausted/tokens", 9371)


def test_a_weight_of_one_counts_cache_reads_in_full(guard):
    run = guard.start("r", Policy(max_tokens=1000, cache_read_weight=1))
    assert stopped(run.charge, Usage(cache_read_tokens=1001)).reason == "tokens"


def test_estimated_tokens_are_shown(guard):
    run = start(guard)
    run.begin().next(usage=Usage(10)).charge(Usage(5, 2, estimated=True), "k")
    assert (run.snapshot().tokens, run.snapshot().estimated_tokens) == (17, 7)
