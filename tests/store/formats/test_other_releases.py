"""Runs that an older or a newer release has written."""

import json
import pickle

import pytest

from guard import GuardError, Policy, Reason, ToolRule, Usage, Verdict
from guard._store.state import POLICY_FIELDS
from tests.support.servers import dump
from tests.support.turns import failure, fresh, play, read, start, stopped

STATE = "guard:{r}:state"


def test_a_newer_format_is_read_but_never_written(guard, store):
    run = start(guard)
    turn = run.begin()
    store.hset(STATE, "format", 99)
    before = dump(store)
    for call in (lambda: start(guard), run.begin, run.stop, run.pause, turn.end, turn.renew):
        with pytest.raises(GuardError, match=r"format 99.*upgrade"):
            call()
    assert dump(store) == before
    assert run.snapshot().turns == 1
    assert [event.kind for event in run.events()] == ["started"]
    assert [found.id for found in guard.runs()] == ["r"]


def test_an_older_format_is_not_called_newer(guard, store):
    run = start(guard)
    store.hset(STATE, "format", 0)
    assert run.begin().finish().outcome == "completed"


def test_a_run_plays_on_without_any_one_of_its_fields(guard, store):
    start(guard).begin().end([fresh()], usage=Usage(5, cost=0.1))
    whole = store.hgetall(STATE)
    for field in whole.keys() - {"format", "epoch"}:
        store.flushall()
        run = start(guard)
        store.hset(STATE, mapping=whole)
        store.hdel(STATE, field)
        run.snapshot()
        turn = run.begin().next([read(), read(), failure()], usage=Usage(5, cost=0.1))
        run.pause()
        run.resume()
        assert turn.finish().outcome == "completed", field
        assert run.snapshot().verdict.outcome == "completed"


def test_a_missing_limit_is_off_and_a_missing_shadow_leaves_enforcement_on(guard, store):
    run = start(guard, max_tokens=1, max_turns=20)
    store.hdel(STATE, "shadow", "max_tokens", "no_progress_stop", "no_progress_warn", "nothing_new_stop")
    policy = run.snapshot().policy
    assert (policy.shadow, policy.max_tokens, policy.no_progress_stop) == (False, None, None)
    run.begin().end(usage=Usage(1000))
    play(run, [read()] * 19)
    assert str(stopped(run.begin)) == "budget_exhausted/turns"


def test_python_and_lua_agree_on_what_cannot_be_switched_off(guard, store):
    run = start(guard, max_turns=1, ttl=60, ledger_size=1)
    store.hdel(STATE, *POLICY_FIELDS.values())
    policy, default = run.snapshot().policy, Policy()
    assert (policy.max_turns, policy.ttl, policy.ledger_size) == (500, default.ttl, default.ledger_size)
    assert default.max_turns == 500
    store.hset(STATE, "turns", 499)
    turn = run.begin()
    turn.end([fresh() for _ in range(default.ledger_size + 1)])
    assert turn.last
    assert store.hlen("guard:{r}:ledger") == default.ledger_size + 1  # and the field of their order
    assert store.ttl(STATE) == pytest.approx(default.ttl.total_seconds(), abs=60)


def test_unknown_fields_and_names_do_not_stop_a_reading(guard, store):
    run = start(guard)
    run.begin().end()
    lane = {
        "turn": 1,
        "warnings": {"moon_phase": 1},
        "advice": [{"kind": "moon_phase"}],
        "new": 1,
    }
    later = {
        "added_later": "x",
        "warned": "carbon",
        "tools": json.dumps({"poll_*": {"poll": True, "added_later": 1}, "x": {"progress": "maybe"}}),
        "error_scopes": json.dumps({"timeout": "added_later"}),
        "lane:main": json.dumps(lane),
    }
    store.hset(STATE, mapping=later)
    event = {"sequence": 2, "kind": "eclipsed", "reason": "moon_phase", "at_ms": 1, "worker": "w", "new": 1}
    store.rpush("guard:{r}:events", json.dumps(event))

    snapshot = run.snapshot()
    assert snapshot.warnings == ["carbon", "moon_phase"]
    assert snapshot.policy.tools["poll_*"] == ToolRule(poll=True)
    assert (run.events()[-1].kind, run.events()[-1].reason) == ("eclipsed", "moon_phase")
    assert "repeating itself" in run.begin().reminder

    run.stop()
    store.hset(STATE, mapping={"verdict": "evicted", "verdict_reason": "moon_phase"})
    verdict = stopped(run.begin)
    assert str(verdict) == "evicted/moon_phase"
    assert isinstance(verdict.reason, Reason)
    assert (
        Verdict.model_validate_json(verdict.model_dump_json())
        == pickle.loads(pickle.dumps(verdict))
        == verdict
    )
    with pytest.raises(ValueError, match="moon_phase"):
        Reason("moon_phase")
