from decimal import Decimal

import pytest

from guard import TurnBusy, Usage
from tests.support.servers import wait_until
from tests.support.turns import start, stopped


def fits(run, tokens=0, cost=None):
    try:
        run.begin(lane="probe", reserve=Usage(tokens, cost=cost)).release()
    except TurnBusy:
        return False
    return True


def test_other_holds_make_a_turn_wait_and_count_no_turn(guard):
    run = start(guard, max_tokens=1000)
    run.begin(reserve=Usage(600))
    with pytest.raises(TurnBusy) as busy:
        run.begin(reserve=Usage(401))
    assert 0 < busy.value.retry_after <= 1
    assert (run.snapshot().turns, run.snapshot().tokens, fits(run, 400)) == (1, 0, True)


def test_a_charge_comes_out_of_the_hold_and_the_end_frees_the_rest(guard):
    run = start(guard, max_tokens=1000)
    turn = run.begin(reserve=Usage(600))
    turn.charge(Usage(250))
    assert (fits(run, 400), fits(run, 401)) == (True, False)
    turn.end(usage=Usage(50))
    assert fits(run, 700)


def test_spending_past_a_hold_takes_nothing_from_the_others(guard):
    run = start(guard, max_tokens=1000)
    turn, _ = run.begin(reserve=Usage(100)), run.begin(reserve=Usage(300))
    turn.charge(Usage(200))
    assert (fits(run, 500), fits(run, 501)) == (True, False)


@pytest.mark.parametrize(("reserve", "reason"), [(Usage(701), "tokens"), (Usage(cost=0.71), "cost")])
def test_a_reserve_that_can_never_fit_exhausts_the_budget(guard, reserve, reason):
    run = start(guard, max_tokens=1000, max_cost=1)
    run.begin().end(usage=Usage(300, cost=0.3))
    assert str(stopped(run.begin, reserve=reserve)) == f"budget_exhausted/{reason}"


def test_dollars_are_held_too(guard):
    run = start(guard, max_cost=1)
    run.begin(reserve=Usage(cost=0.7))
    assert (fits(run, cost=0.3), fits(run, cost=0.300000001)) == (True, False)


def test_thousands_of_holds_can_lapse_together(server, connect):
    run = start(connect(server.url), max_tokens=3000, max_turns=3000)
    for _ in range(2100):
        run.begin(reserve=Usage(1))
    with server.client() as client:
        client.zadd("guard:{r}:holds", dict.fromkeys(client.zrange("guard:{r}:holds", 0, -1), 0))
    assert fits(run, 3000)


def test_a_hold_lapses_with_its_lease(guard):
    run = start(guard, max_tokens=1000)
    late = run.begin(lease=0.05, reserve=Usage(1000))
    wait_until(lambda: fits(run, 1000), "the hold to lapse")
    run.begin(reserve=Usage(500))
    late.end(usage=Usage(100))
    assert (fits(run, 400), fits(run, 401)) == (True, False)


def test_a_hold_lasts_ten_minutes_without_a_lease_and_is_renewed(guard, store):
    turn = start(guard).begin(reserve=Usage(5))
    [(hold, lapses)] = store.zrange("guard:{r}:holds", 0, -1, withscores=True)
    assert lapses - int(store.hget("guard:{r}:state", "last_seen_ms")) == 600_000
    store.zincrby("guard:{r}:holds", -300_000, hold)
    turn.renew()
    assert store.zscore("guard:{r}:holds", hold) >= lapses


def test_a_losing_attempt_keeps_its_hold_until_it_ends(guard):
    run = start(guard, max_tokens=1000)
    loser, winner = (run.begin(1, reserve=Usage(400)) for _ in range(2))
    winner.end()
    assert (fits(run, 600), fits(run, 601)) == (True, False)
    loser.release()
    assert fits(run, 1000)


def test_holds_keep_nobody_waiting_in_shadow_mode(guard):
    run = start(guard, max_tokens=1000, shadow=True)
    run.begin(reserve=Usage(1000))
    assert fits(run, 1000)


@pytest.mark.parametrize("tenth", [0.1, Decimal("0.1")])
def test_dollars_add_up_exactly(guard, tenth):
    run = start(guard, max_cost=0.3)
    turn = run.begin()
    for _ in range(3):
        turn.charge(Usage(1, cost=tenth))
    assert (run.snapshot().cost, run.snapshot().verdict) == (0.3, None)
    assert stopped(turn.charge, Usage(cost=1e-9)).reason == "cost"


def test_a_billionth_of_a_dollar_is_kept_beside_the_largest_sums(guard, store):
    turn = start(guard, max_cost=1_000_000).begin()
    for cost in [10_000] * 20 + [1e-9]:
        turn.charge(Usage(cost=cost))
    assert store.hget("guard:{r}:state", "cost_nanodollars") == "200000000000001"


def test_renew_takes_a_lapsed_hold_again_only_if_there_is_room(guard, store):
    run = start(guard, max_tokens=1000)
    slow = run.begin(lane="slow", lease=60, reserve=Usage(1000))
    store.zadd("guard:{r}:holds", dict.fromkeys(store.zrange("guard:{r}:holds", 0, -1), 1))
    other = run.begin(reserve=Usage(1000))
    with pytest.raises(TurnBusy):
        slow.renew()
    other.release()
    slow.renew()
    assert store.hget("guard:{r}:state", "held_tokens") == "1000"
    with pytest.raises(TurnBusy):
        run.begin(lane="third", reserve=Usage(1))
