"""Redis applies a call, and its reply never arrives."""

import itertools
import pickle

import pytest

from guard import GuardError, GuardUnavailable, Policy, RunStopped, ToolResult, Usage
from tests.support.proxy import Proxy


def every_other():
    return itertools.cycle([True, False]).__next__


def play(guard, id, between=lambda: None):
    """A run that makes every kind of call, and ends in an A,B,A,B stall. Returns all that it was told."""
    run, told = guard.start(id, Policy(max_tokens=10_000)), []
    for change in (run.pause, run.resume, run.steer, lambda: run.extend(max_tokens=20_000)):
        change()
    run.charge(Usage(30))
    helper = run.begin(1, lane="helper", lease=30, reserve=Usage(50))
    helper.renew()
    helper.finish(usage=Usage(7))
    turn = run.begin()
    try:
        for step in itertools.count():
            between()
            told.append((turn.number, turn.attempt, turn.reminder))
            turn.charge(Usage(100), retries=int(step == 0))
            results = [ToolResult("ab"[step % 2], {}, "same")]
            if step % 3:
                turn = turn.next(results, usage=Usage(output_tokens=10))
            else:
                turn.end(results, usage=Usage(output_tokens=10))
                turn = run.begin()
    except RunStopped as stop:
        verdict = stop.verdict
    events = [(event.kind, event.reason, event.turn) for event in run.events()]
    return told, str(verdict), (verdict.turns, run.snapshot().tokens, verdict.provider_retries), events


def test_a_run_that_loses_every_first_reply_goes_as_one_that_loses_none(server, connect):
    undisturbed = play(connect(server.url), "calm")
    with Proxy(server.port, every_other()) as proxy:
        assert play(connect(proxy.url), "stormy") == undisturbed
    assert undisturbed[1:3] == ("stuck/no_progress", (11, 1137, 1))
    assert proxy.lost >= 30


def test_scripts_flushed_before_every_turn(server, connect):
    guard = connect(server.url)
    with server.client() as client:
        assert play(guard, "flushed", client.script_flush) == play(guard, "calm")


def test_a_silent_connection_is_given_up_in_time_to_resend(server, connect):
    with Proxy(server.port, silently=True) as proxy:
        run = connect(proxy.url, timeout=1).start("r")
        turn = run.begin()
        proxy.loses = iter([True, False, False]).__next__
        turn.charge(Usage(5))
        assert (proxy.lost, run.snapshot().tokens) == (1, 5)


@pytest.fixture
def cut_off(server, connect):
    """A run, and a way to make one call on it whose every reply is lost."""
    with Proxy(server.port) as proxy:

        def lose(call):
            proxy.loses = lambda: True
            with pytest.raises(GuardUnavailable) as caught:
                call()
            proxy.loses = lambda: False
            return caught.value

        yield connect(proxy.url, timeout=0.5).start("r"), lose


def test_retry_gets_the_first_answer_whatever_came_between(cut_off):
    run, lose = cut_off
    error = lose(run.begin)
    assert run.begin().number == 2
    turn = error.retry()
    assert (turn.number, turn.attempt, run.snapshot().turns) == (1, 1, 2)


def test_a_turn_carries_unacknowledged_usage_into_its_next_call_once(cut_off):
    run, lose = cut_off
    turn = run.begin()
    error = lose(lambda: turn.charge(Usage(100)))
    turn.end(usage=Usage(10))
    error.retry()
    assert run.snapshot().tokens == 110


def test_repeating_a_lost_finish_returns_its_verdict(cut_off):
    run, lose = cut_off
    turn = run.begin()
    lose(lambda: turn.finish(usage=Usage(9)))
    assert turn.finish(usage=Usage(9)).tokens == run.snapshot().tokens == 9


def test_an_error_that_has_travelled_cannot_resend(cut_off):
    run, lose = cut_off
    error = lose(run.begin)
    copy = pickle.loads(pickle.dumps(error))
    assert str(copy) == str(error)
    with pytest.raises(GuardError, match="no longer has its request"):
        copy.retry()


def test_each_call_is_one_round_trip_and_carries_no_arguments_or_output(server, connect):
    with Proxy(server.port) as proxy:
        guard = connect(proxy.url)
        for id in ("loads the scripts", "counted"):
            proxy.sent.clear()
            turn = guard.start(id).begin()
            turn.charge(Usage(1))
            turn.next([ToolResult("read", {"path": "PRIVATE"}, "PRIVATE")]).finish()
        assert len([command for command in proxy.sent if b"guard:index" not in command]) == 5
        assert len(proxy.sent) == 7  # a run enters the index as it starts, and leaves it as it ends
        assert b"PRIVATE" not in b"".join(proxy.sent)
