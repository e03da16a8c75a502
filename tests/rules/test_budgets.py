"""Limits, their warnings, and `extend`."""

from datetime import timedelta

import pytest

from guard import TurnBusy, Usage
from tests.support.turns import failure, fresh, kinds, pass_time, play, read, start, stopped, story

SPEND = {
    "tokens": lambda turn, n: turn.charge(Usage(n)),
    "cost": lambda turn, n: turn.charge(Usage(cost=n)),
    "provider_retries": lambda turn, n: turn.charge(retries=n),
    "context_recoveries": lambda turn, n: turn.charge(context_recoveries=n),
}


@pytest.mark.parametrize("budget", SPEND)
def test_a_reported_budget_warns_once_at_80_percent_and_allows_its_limit(guard, budget):
    run = start(guard, **{f"max_{budget}": 10})
    turn, warnings = run.begin(), []
    for amount in (7, 1, 2):
        SPEND[budget](turn, amount)
        warnings.append(story(run, "warning"))
    assert warnings == [[], [f"warning/{budget}"], [f"warning/{budget}"]]
    verdict = stopped(SPEND[budget], turn, 1)
    assert (str(verdict), getattr(verdict, budget)) == (f"budget_exhausted/{budget}", 11)


@pytest.mark.parametrize("budget", ["tokens", "cost"])
def test_no_turn_is_admitted_with_nothing_left(guard, budget):
    run = start(guard, **{f"max_{budget}": 10})
    run.begin().end(usage=Usage(10, cost=10))
    verdict = stopped(run.begin)
    assert (verdict.reason, verdict.turns) == (budget, 1)


@pytest.mark.parametrize("budget", ["provider_retries", "context_recoveries"])
def test_a_limit_of_zero_admits_turns_and_stops_at_the_first_report(guard, budget):
    turn = start(guard, **{f"max_{budget}": 0}).begin().next()
    assert stopped(SPEND[budget], turn, 1).reason == budget


def test_the_turn_ceiling_is_shared_by_lanes_and_announces_the_last_turn(guard):
    run = start(guard, max_turns=5)
    turns = [run.begin(lane=lane) for lane in ("a", "b", "a", "c", "main")]
    assert [turn.last for turn in turns] == [False, False, False, False, True]
    assert [(event.reason, event.lane) for event in run.events()[1:]] == [("turns", "c")]
    verdict = stopped(run.begin)
    assert (str(verdict), verdict.turns) == ("budget_exhausted/turns", 5)


def test_a_run_can_complete_on_the_last_of_everything(guard):
    turn = start(guard, max_turns=1, max_tokens=10, max_cost=0.3).begin()
    turn.charge(Usage(1, 2, cost=0.1))
    verdict = turn.finish(usage=Usage(cache_read_tokens=3, cache_write_tokens=4, cost=0.2))
    assert (verdict.outcome, verdict.tokens, verdict.cost) == ("completed", 10, 0.3)


def test_attempts_are_limited_for_each_turn(guard):
    run = start(guard, max_attempts=3)
    assert [run.begin(number).attempt for number in (1, 2) * 3] == [1, 1, 2, 2, 3, 3]
    assert stopped(run.begin, 1).reason == "attempts"
    assert story(run, "warning") == ["warning/attempts"]


WORKER_CALLS = {
    "begin": lambda run, turn: run.begin(),
    "begin again": lambda run, turn: run.begin(1),
    "hand_off": lambda run, turn: run.hand_off(1),
    "run.charge": lambda run, turn: run.charge(Usage()),
    "steer": lambda run, turn: run.steer(),
    "pause": lambda run, turn: run.pause(),
    **{
        name: lambda run, turn, name=name: getattr(turn, name)()
        for name in ("charge", "end", "next", "finish", "renew", "release")
    },
}


@pytest.mark.parametrize("call", WORKER_CALLS)
def test_time_is_checked_on_every_call_of_a_worker_and_on_no_read(guard, store, call):
    run = start(guard, max_wall_time=1000)
    turn = run.begin(1).next()
    pass_time(store, 1001)
    assert run.snapshot().verdict is None
    verdict = stopped(WORKER_CALLS[call], run, turn)
    assert (str(verdict), verdict.elapsed > timedelta(seconds=1000)) == ("budget_exhausted/wall_time", True)


def test_limits_can_be_switched_off(guard, store):
    run = start(guard, max_wall_time=None, **{f"max_{budget}": None for budget in SPEND})
    turn = run.begin()
    pass_time(store, 10**6)
    turn.charge(Usage(10**9, cost=1000), retries=99, context_recoveries=99)
    assert turn.next().number == 2
    assert story(run) == ["started"]


@pytest.mark.parametrize("first", range(4))
def test_reported_budgets_have_an_order_of_precedence(guard, first):
    reasons = list(SPEND)[first:]
    turn = start(guard, **{f"max_{budget}": 1 if budget in reasons else None for budget in SPEND}).begin()
    assert stopped(turn.charge, Usage(2, cost=2), retries=2, context_recoveries=2).reason == reasons[0]


@pytest.mark.parametrize(
    ("number", "seconds", "tokens", "reason"),
    [(2, 1001, 5, "turns"), (1, 1001, 5, "wall_time"), (1, 0, 5, "tokens"), (1, 0, 0, "attempts")],
)
def test_admission_has_an_order_of_precedence(guard, store, number, seconds, tokens, reason):
    run = start(guard, max_turns=1, max_wall_time=1000, max_tokens=5, max_attempts=1)
    run.begin(1).charge(Usage(tokens))
    pass_time(store, seconds)
    assert stopped(run.begin, number).reason == reason


@pytest.mark.parametrize(("tokens", "reason"), [(6, "tokens"), (5, "repeated_root_cause")])
def test_next_judges_spending_then_stalls_then_its_begin(guard, tokens, reason):
    run = start(guard, max_turns=3, max_tokens=5)
    play(run, [failure(), failure()])
    assert stopped(run.begin().next, [failure()], usage=Usage(tokens)).reason == reason


def test_tokens_without_a_cost_fail_a_run_with_a_dollar_budget(guard):
    turn = start(guard, max_cost=1).begin().next(usage=Usage()).next(usage=Usage(5, cost=0))
    verdict = stopped(turn.end, usage=Usage(5))
    assert (str(verdict), verdict.tokens) == ("failed/unpriced", 10)


def test_spending_without_a_turn_is_held_to_the_budget_and_takes_no_attempt(guard):
    run = start(guard, max_tokens=10, max_attempts=2)
    run.begin(1)
    for _ in range(9):
        run.charge(Usage(1, cost=0.5))
    assert (run.begin(1).attempt, story(run, "warning")[0]) == (2, "warning/tokens")
    verdict = stopped(run.charge, Usage(2), lane="sub")
    assert (verdict.reason, verdict.lane, verdict.turns, verdict.cost) == ("tokens", "sub", 1, 4.5)
    assert (stopped(run.charge, Usage(5)), verdict.tokens, run.snapshot().tokens) == (verdict, 11, 16)


def test_spending_without_a_turn_needs_a_price_under_a_dollar_budget(guard):
    run = start(guard, max_cost=1)
    run.charge(Usage(5, cost=0))
    assert str(stopped(run.charge, Usage(5))) == "failed/unpriced"


def test_a_reserve_waits_for_other_holds_and_stops_if_it_can_never_fit(guard):
    run = start(guard, max_tokens=100)
    holder = run.begin(reserve=Usage(60))
    with pytest.raises(TurnBusy):
        run.begin(reserve=Usage(60))
    holder.end(usage=Usage(40))
    assert run.begin(reserve=Usage(60)).number == 2
    assert stopped(run.begin, reserve=Usage(61)).reason == "tokens"


def test_each_budget_warns_whatever_the_others_did_and_the_model_is_not_told(guard, store):
    run = start(guard, max_wall_time=1000, max_tokens=10, max_cost=10, warn_at=0.5)
    turn = run.begin().next([fresh()], usage=Usage(5, cost=5))
    pass_time(store, 500)
    assert turn.advice == turn.next([fresh()]).advice == []
    assert story(run) == ["started", "warning/tokens", "warning/cost", "warning/wall_time"]
    assert set(run.snapshot().warnings) == {"tokens", "cost", "wall_time"}


@pytest.mark.parametrize(("call", "tokens"), [("next", 10), ("end", 11), ("finish", 11)])
def test_a_call_that_stops_the_run_gives_no_warning(guard, call, tokens):
    run = start(guard, max_tokens=10, max_cost=10)
    stopped(getattr(run.begin(), call), usage=Usage(tokens, cost=9))
    assert story(run) == ["started", "terminated/tokens"]


def test_warnings_can_be_switched_off(guard):
    run = start(guard, max_tokens=10, warn_at=None)
    run.begin().end(usage=Usage(10))
    assert story(run) == ["started"]


def test_the_model_is_told_of_a_budget_once_on_request(guard):
    turn = start(guard, max_tokens=100, remind_on_budget=True).begin().next([read()], usage=Usage(85))
    assert [(item.kind, item.budget, item.count) for item in turn.advice] == [("budget", "tokens", 85)]
    assert turn.next([fresh()], usage=Usage(5)).advice == []


def test_extend_raises_limits(guard, store):
    run = start(guard, max_turns=1, max_wall_time=1000)
    turn = run.begin()
    run.extend(max_turns=2, max_wall_time=timedelta(hours=1))
    pass_time(store, 2000)
    assert turn.next().last
    policy = run.snapshot().policy
    assert (policy.max_turns, policy.max_wall_time) == (2, timedelta(hours=1))
    assert story(run, "extended") == ["extended"]


@pytest.mark.parametrize("lower", [{"max_tokens": 9}, {"max_cost": 5}], ids=["lower", "unlimited"])
def test_extend_refuses_a_lower_limit_and_then_changes_none(guard, lower):
    run = start(guard, max_turns=5, max_tokens=10)
    with pytest.raises(ValueError, match=next(iter(lower))):
        run.extend(max_turns=50, **lower)
    assert (run.snapshot().policy.max_turns, story(run)) == (5, ["started"])


def test_a_budget_warns_again_only_if_extend_takes_it_under_80_percent(guard):
    run = start(guard, max_tokens=100, max_cost=100)
    turn = run.begin()
    turn.charge(Usage(90, cost=90))
    run.extend(max_tokens=200, max_cost=110)
    assert run.snapshot().warnings == ["cost"]
    turn.charge(Usage(70, cost=1))
    assert story(run, "warning") == ["warning/tokens", "warning/cost", "warning/tokens"]


def test_a_budget_that_warns_as_another_is_extended_warns_only_once(guard, store):
    run = start(guard, max_tokens=10, max_wall_time=1000)
    turn = run.begin()
    turn.charge(Usage(8))
    pass_time(store, 800)
    run.extend(max_tokens=100)
    turn.end()
    assert story(run, "warning") == ["warning/tokens", "warning/wall_time"]


@pytest.mark.parametrize(("more", "counts"), [(0, []), (100, [90])])
def test_the_model_is_not_told_of_a_limit_that_has_been_raised_since(guard, more, counts):
    run = start(guard, max_tokens=100, remind_on_budget=True)
    turn = run.begin(lane="sub")
    turn.charge(Usage(80))
    run.extend(max_tokens=200)
    turn = turn.next([fresh()], usage=Usage(more))
    assert [item.count for item in turn.advice] == counts
    assert kinds(turn.next([fresh()])) == []
