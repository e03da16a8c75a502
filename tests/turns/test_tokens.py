"""Going on with an attempt in another process."""

import multiprocessing

import pytest

from guard import Guard, Policy, RunNotFound, ToolResult, ToolRule, TurnBusy, TurnDone, Usage
from guard._evidence.digests import stored_rules
from tests.support.turns import fresh, lane_of, read, start

fork = multiprocessing.get_context("fork")


def test_a_copy_is_the_same_attempt_and_their_charges_add_up(guard, make_guard):
    run = start(guard, max_attempts=1)
    turn = run.begin(lane="ü {x}")
    turn.charge(Usage(100, cost=1))
    copy = make_guard().turn(turn.token)
    assert (copy.run_id, copy.lane, copy.number, copy.attempt) == ("r", "ü {x}", 1, 1)
    copy.charge(Usage(20, cost=0.5))
    turn.charge(Usage(3))
    following = copy.next([fresh()], usage=Usage(1000))
    following.end(usage=Usage(5))
    snapshot = run.snapshot()
    assert (snapshot.turns, snapshot.tokens, snapshot.cost, snapshot.verdict) == (2, 1128, 1.5, None)
    assert len(turn.token) < 200


def test_results_are_judged_once_and_both_go_on_with_the_same_turn(guard):
    run = start(guard)
    turn = run.begin().next([read()])
    copy = guard.turn(turn.token)
    first, second = turn.next([read()]), copy.next([read()])
    assert (first.number, first.attempt) == (second.number, second.attempt) == (3, 1)
    first.charge(Usage(1))
    second.charge(Usage(1))
    assert (lane_of(run).no_progress, run.snapshot().tokens) == (1, 2)


def test_a_copy_finishes_the_run_and_loses_to_another_attempt(guard):
    run = start(guard)
    token = run.begin(1).token
    run.begin(1).end()
    with pytest.raises(TurnDone):
        guard.turn(token).end(usage=Usage(7))
    verdict = guard.turn(run.begin().token).finish(usage=Usage(1))
    assert (verdict.outcome, verdict.tokens) == ("completed", 8)


def test_a_copy_draws_on_the_hold_and_can_renew_and_release(guard, store):
    run = start(guard)
    turn = run.begin(1, lease=60, reserve=Usage(100))
    for _ in range(3):
        turn.renew()
    copy = guard.turn(turn.token)
    copy.charge(Usage(30))
    turn.charge(Usage(10), "k")
    copy.renew()
    assert store.hget("guard:{r}:state", "held_tokens") == "60"
    with pytest.raises(TurnBusy):
        run.begin(1)
    copy.release()
    assert (run.begin(1).attempt, store.hget("guard:{r}:state", "held_tokens")) == (2, "0")


def test_a_token_is_not_for_a_later_run_of_its_id(guard, store):
    token = start(guard).begin().token
    store.flushall()
    start(guard)
    with pytest.raises(RunNotFound):
        guard.turn(token).charge(Usage(1))


def test_a_process_that_has_only_the_token_uses_the_lanes_and_the_runs_rules(guard):
    run = start(guard, tools={"clock": ToolRule(ignore_result=["at"])})
    token = run.begin(lane="sub", tools={"*_job": ToolRule(ignore_result=["eta"])}).token
    for number in range(3):
        stored_rules.cache_clear()
        results = [ToolResult("clock", {}, {"at": number}), ToolResult("get_job", {}, {"eta": number})]
        token = guard.turn(token).next(results).token
    assert lane_of(run, "sub").no_progress == 2
    for number in range(3):
        run.begin().end([ToolResult("get_job", {}, {"eta": number})])
    assert lane_of(run).no_progress == 0


@pytest.mark.parametrize(
    "spoil", [lambda text: text[:-9], lambda text: text[4:], lambda _: "tg2.W10", str.upper]
)
def test_a_spoilt_token_is_refused(guard, spoil):
    with pytest.raises(ValueError, match=r"turn\.token"):
        guard.turn(spoil(start(guard).begin().token))


def test_forks_that_inherit_a_turn_all_count(server):
    with Guard.from_url(server.url) as guard:
        run = guard.start("r", Policy())
        turn = run.begin()
        turn.charge(Usage(1000))
        children = [
            fork.Process(target=lambda: [turn.charge(Usage(500)) for _ in range(2)]) for _ in range(20)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert turn.finish(usage=Usage(1)).tokens == 21_001
