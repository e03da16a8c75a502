"""A stuck verdict says what the run was stuck on."""

import pickle

import pytest

from guard import RunStopped, ToolResult, ToolRule
from guard.integrations.logs import log_event
from tests.support.turns import failure, fresh, play, read, start, stopped


def facts(verdict):
    return verdict.tool, verdict.error, verdict.count, verdict.first_turn, verdict.last_turn, verdict.preview


def test_the_error_the_event_and_the_log_line_tell_it(guard, caplog):
    run = start(guard, preview=14)
    with pytest.raises(RunStopped) as stop:
        play(run, [fresh(), *[failure(name="/etc/passwd")] * 3])
    why = "a streak of 3 in turns 2 to 4, ending in `write` failing with `policy_denied`"
    why += """, given '{"path":"/etc/'"""
    assert str(pickle.loads(pickle.dumps(stop.value))).endswith(f"stuck/repeated_root_cause: {why}")
    assert run.snapshot().verdict == stop.value.verdict
    event = run.events()[-1]
    assert (event.details["tool"], event.details["error"], event.details["count"]) == (
        "write",
        "policy_denied",
        3,
    )
    log_event(event)
    assert caplog.messages[-1].endswith(why)


def test_the_turns_are_those_of_the_cause_that_stopped_it(guard):
    first, second = failure("first"), failure("second")
    verdict = stopped(play, start(guard), [first, [first, second], second, [], second])
    assert facts(verdict) == ("write", "second", 3, 2, 5, None)


def test_an_answer_under_a_warning_tells_of_the_latest_streak(guard):
    run = start(guard)
    play(run, [read("old"), read("old"), *[read()] * 6, []])
    assert facts(stopped(run.begin().finish)) == ("read", None, 6, 4, 9, None)


def test_only_a_stuck_verdict_has_them_in_shadow_mode_too(guard):
    run = start(guard, shadow=True)
    play(run, [read()] * 5)
    assert facts(run.begin().finish()) == (None,) * 6
    assert facts(run.snapshot().shadow_verdict) == ("read", None, 4, 2, 5, None)


def test_no_text_reaches_redis_without_a_preview(guard, store):
    run = start(guard)
    run.begin(lane="sub").finish(text="secret")
    stopped(play, run, [failure(name="secret", result="secret 1s")] * 3)
    hashes = [store.hgetall(f"guard:{{r}}:{part}") for part in ("state", "ledger", "turns")]
    assert "secret" not in f"{hashes} {run.events()}"


def test_a_preview_stays_text_keeps_secrets_and_is_in_no_reminder(guard):
    run = start(guard, preview=100, tools={"*": ToolRule(mask=["sk-\\w+"])})
    call = ToolResult("shell", "curl\n\x1b[2J é https://me:hunt@r2@example.com sk-123", "", "policy_denied")
    turn = run.begin().next([call]).next([call])
    assert "curl" not in f"{turn.reminder} {turn.advice}"
    verdict = stopped(guard.turn(turn.token).end, [call])
    assert verdict.preview == "curl\n\x1b[2J é https://me:***@example.com "
    assert verdict.explanation.isprintable()
