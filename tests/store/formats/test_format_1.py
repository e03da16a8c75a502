"""Runs that release 0.1.0 stored, in format_1.json, are read whole and go on."""

import json
import re
import time
from datetime import datetime
from pathlib import Path

import pytest

from guard import ToolResult, TurnBusy, TurnDone, Usage, queues
from tests.store.formats.record import DENIED, READ, ROWS
from tests.support.servers import wait_until
from tests.support.turns import fresh, kinds, play, stopped

TEXT = Path(__file__).with_name("format_1.json").read_text()
RUNS = json.loads(TEXT)["runs"]


def restore(store, text):
    for key, saved in json.loads(text)["keys"].items():
        match saved["type"]:
            case "hash":
                store.hset(key, mapping=saved["content"])
            case "list":
                store.rpush(key, *saved["content"])
            case "zset":
                store.zadd(key, dict(saved["content"]))
        store.expire(key, 600)


@pytest.fixture
def released(guard, store):
    """Joins a stored run, whose times are moved as if it had been stored just now."""
    age = round(
        1000 * (time.time() - datetime.fromisoformat(RUNS["live"]["snapshot"]["taken_at"]).timestamp())
    )
    restore(store, re.sub(r"\b1\d{12}\b", lambda time_ms: str(int(time_ms[0]) + age), TEXT))
    return guard.run


def as_far_as(known, now):
    """`now`, less the fields that were added after `known` was read."""
    if isinstance(known, dict):
        return {name: as_far_as(known[name], now[name]) for name in known}
    return now


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reads_as_it_did(guard, store, name):
    restore(store, TEXT)
    known = dict(RUNS[name]["snapshot"])
    del known["taken_at"]
    if not (known["verdict"] or known["paused"]):
        del known["elapsed"]
    listed = next(snapshot for snapshot in guard.runs() if snapshot.id == name)
    for snapshot in (guard.run(name).snapshot(), listed):
        assert as_far_as(known, snapshot.model_dump(mode="json")) == known
    for known, event in zip(RUNS[name]["events"], guard.run(name).events(), strict=True):
        assert as_far_as(known, event.model_dump(mode="json")) == known


def test_a_live_run_keeps_its_ledger_strikes_and_spend(released):
    run = released("live")
    turn = run.begin(3)
    assert (turn.attempt, turn.checkpoint) == (2, "live/1")
    turn = turn.next([DENIED], usage=Usage(50, cost=0.125))
    assert kinds(turn) == ["repeated_root_cause"]
    same_rows = ToolResult("query", {"table": "orders"}, ROWS.result | {"took": 99})
    turn = turn.next([READ, same_rows])
    assert run.snapshot().lanes["main"].no_progress == 3
    verdict = turn.next([fresh(), fresh()]).finish()
    assert (verdict.outcome, verdict.turns, verdict.tokens) == ("completed", 7, 1400)
    assert (verdict.cost, verdict.provider_retries) == (1, 1)


def test_a_warned_run_delivers_its_advice_and_stops_on_time(released):
    turn = released("warned").begin()
    assert kinds(turn) == ["repeated_call", "no_progress"]
    verdict = stopped(turn.next([READ]).next([READ]).next([READ]).next, [READ])
    assert (str(verdict), verdict.turns) == ("stuck/no_progress", 9)
    warnings = [event.reason for event in released("warned").events() if event.kind == "warning"]
    assert warnings == ["tokens", "no_progress"]


def test_a_paused_run_goes_on_with_its_next_turn(released):
    run = released("paused")
    assert run.begin().checkpoint == "paused/1"
    assert not run.snapshot().paused


def test_a_lease_and_a_hand_off_stand(released):
    with pytest.raises(TurnDone) as done:
        released("leased").begin(1)
    assert done.value.handed_off
    with pytest.raises(TurnBusy) as busy:
        released("leased").begin(2)
    assert 500 < busy.value.retry_after <= 601


def test_a_hold_keeps_its_room(released):
    with pytest.raises(TurnBusy):
        released("holding").begin(lane="other", reserve=Usage(301))
    assert released("holding").begin(lane="other", reserve=Usage(300)).number == 1


def test_a_shadow_run_is_not_stopped(released):
    run = released("shadow")
    assert run.begin().finish().outcome == "completed"
    assert run.events()[-1].details["shadow_reason"] == "turns"


def test_an_ended_run_keeps_its_verdict_and_counts_late_spend(released):
    run = released("ended")
    verdict = stopped(run.charge, Usage(5))
    assert (str(verdict), verdict.tokens, run.snapshot().tokens) == ("stuck/repeated_root_cause", 30, 35)
    assert run.stop() == verdict


@pytest.mark.parametrize("face", ["sync"])
def test_a_lost_message_leaves_no_event_that_the_release_cannot_read(guard, released):
    run, published = released("live"), []
    before = run.events()
    queues.register(run, "main", "agent", "arguments", resend_after=0.001)
    wait_until(lambda: queues.sweep(guard, ["agent"], published.append) or published, "the sweep")
    assert ([message.payload for message in published], run.events()) == (["arguments"], before)


def test_a_live_run_gets_none_of_the_later_rules(released, store):
    turn = released("paused").begin()
    for n in range(20):
        turn = turn.next([ToolResult("status", {}, f"clean in {n} ms", progress=False)])
        assert [item.firm for item in turn.advice] == {2: [False], 4: [True], 7: [True]}.get(n, [])
    turn.end([fresh()])
    for _ in range(20):
        released("paused").begin(lane="sub").finish(text="Thanks.")
    assert not [field for field in store.hkeys("guard:{paused}:ledger") if "gist" in field]
    slow = ToolResult("wait", {}, "queued", seconds=60)
    verdict = stopped(play, released("paused"), [slow] * 9)
    assert (str(verdict), verdict.explanation) == ("stuck/no_progress", "")
