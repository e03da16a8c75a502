"""Any key but `state` can go, at any point of a run: no crash, no refund, no reopening."""

import pytest

from guard import Usage
from tests.support.turns import failure, fresh, read, start, stopped


@pytest.mark.parametrize("part", ["ledger", "turns", "events", "holds"])
@pytest.mark.parametrize("at", [*range(8), "every step"])
def test_a_run_outlives_a_key(guard, store, part, at):
    run, turns = start(guard, max_tokens=1000, ledger_size=2), {}
    steps = [
        (0, lambda: turns.update(held=run.begin(1, lane="sub", lease=30, reserve=Usage(300)))),
        (0, lambda: turns.update(main=run.begin().next([fresh(), failure(), read()]))),
        (100, lambda: turns["main"].charge(Usage(100))),
        (100, lambda: turns.update(main=turns["main"].next([read(), fresh()], usage=Usage(100)))),
        (0, lambda: turns["held"].renew()),
        (50, lambda: turns["held"].end([fresh()], usage=Usage(50), checkpoint="saved")),
        (0, lambda: run.begin(lane="sub", reserve=Usage(300)).release()),
        (1000, lambda: stopped(turns["main"].end, [fresh()], usage=Usage(1000))),
    ]
    reported = 0
    for index, (tokens, step) in enumerate(steps):
        step()
        reported += tokens
        if at in (index, "every step"):
            store.delete(f"guard:{{r}}:{part}")
        assert run.snapshot().tokens >= reported

    snapshot = run.snapshot()
    # Without its record, an open turn's earlier charge is counted again: the safe side.
    assert snapshot.tokens == 1250 + 100 * (part == "turns" and at in (2, "every step"))
    assert (snapshot.turns, snapshot.lanes["sub"].checkpoint) == (5, "saved")
    assert stopped(run.begin, 1) == stopped(guard.start("r").begin) == snapshot.verdict


def test_a_turn_repeated_after_its_record_is_lost_has_a_hold_of_its_own(guard, store):
    run = start(guard, max_tokens=1000)
    run.begin(1, reserve=Usage(500))
    store.delete("guard:{r}:turns")
    run.begin(1, reserve=Usage(500)).end()
    assert run.begin(2, reserve=Usage(500)).number == 2
    assert (store.hget("guard:{r}:state", "held_tokens"), store.zcard("guard:{r}:holds")) == ("1000", 2)


def test_a_turn_whose_begin_was_lost_in_a_failover_is_charged_once(guard, store):
    run = start(guard)
    before = store.hgetall("guard:{r}:state")
    turn = run.begin()
    store.delete("guard:{r}:state", "guard:{r}:turns")
    store.hset("guard:{r}:state", mapping=before)
    assert [turn.next(usage=Usage(5)).number for _ in range(2)] == [2, 2]
    assert run.snapshot().tokens == 5
