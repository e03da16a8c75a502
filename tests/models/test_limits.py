"""Bad arguments are refused by name, before anything is written."""

import itertools

import pytest

from guard import RunNotFound, ToolResult, Usage
from tests.support.servers import dump

RESULT = ToolResult("read", {}, "")
BAD_CALLS = [
    ("run id", lambda guard, run, turn: guard.start("é" * 129)),
    ("run id", lambda guard, run, turn: guard.start("")),
    ("run id", lambda guard, run, turn: guard.run(42)),
    ("run id", lambda guard, run, turn: guard.run("\ud800")),
    ("policy", lambda guard, run, turn: guard.start("new", {"max_turns": 5})),
    ("labels", lambda guard, run, turn: guard.start("new", labels={"tenant": 7})),
    ("labels", lambda guard, run, turn: guard.start("new", labels={str(n): "" for n in range(65)})),
    ("lane", lambda guard, run, turn: run.begin(lane="x" * 257)),
    ("lane", lambda guard, run, turn: run.steer("")),
    ("number", lambda guard, run, turn: run.begin(0)),
    ("number", lambda guard, run, turn: run.begin(True)),
    ("lease", lambda guard, run, turn: run.begin(lease=0)),
    ("lease", lambda guard, run, turn: run.begin(lease=float("nan"))),
    ("reserve", lambda guard, run, turn: run.begin(reserve=500)),
    ("max_tokens", lambda guard, run, turn: run.extend(max_tokens=1e9)),
    ("needs a limit", lambda guard, run, turn: run.extend()),
    ("note", lambda guard, run, turn: run.stop(None)),
    ("retries", lambda guard, run, turn: turn.charge(Usage(5), retries=-1)),
    ("usage", lambda guard, run, turn: turn.end(usage={"input_tokens": 5})),
    ("checkpoint", lambda guard, run, turn: turn.end(usage=Usage(5), checkpoint="x" * 1025)),
    ("checkpoint", lambda guard, run, turn: turn.finish(usage=Usage(5), checkpoint=b"x")),
    ("10,000", lambda guard, run, turn: turn.end([RESULT] * 10_001, usage=Usage(5))),
    ("10,000", lambda guard, run, turn: turn.next(itertools.repeat(RESULT))),
    ("results", lambda guard, run, turn: turn.next([{"tool": "read"}], usage=Usage(5))),
    ("results", lambda guard, run, turn: turn.next(RESULT)),
    ("tool", lambda guard, run, turn: ToolResult(None, {}, "")),
    ("error", lambda guard, run, turn: ToolResult("read", {}, "", error=404)),
]


def test_each_bad_call_is_refused_and_leaves_no_trace(guard, store):
    run = guard.start("r")
    turn = run.begin()
    before = dump(store)
    for name, call in BAD_CALLS:
        with pytest.raises((ValueError, TypeError), match=name):
            call(guard, run, turn)
        assert dump(store) == before, name
    assert turn.finish().tokens == 0


def test_the_limits_themselves_are_allowed(server, connect):
    run = connect(server.url, timeout=20).start("é" * 128)
    turn = run.begin(lane="x" * 256)
    turn.end([ToolResult("read", n, n, "not_found") for n in range(10_000)], checkpoint="é" * 512)
    assert run.begin(lane="x" * 256).checkpoint == "é" * 512


def test_the_largest_batch_can_bring_thousands_of_reminders(server, connect):
    run = connect(server.url, timeout=20).start("r")
    results = [ToolResult("read", n // 5, "the same") for n in range(10_000)]
    assert len(run.begin().next(results, usage=Usage(500)).advice) == 4000
    assert run.snapshot().tokens == 500


def test_a_stop_is_never_refused_over_its_note(guard):
    assert guard.start("r").stop("\ud800" + "x" * 5000).note == "?" + "x" * 1999


def test_a_loop_that_forgets_to_take_the_next_turn_is_told(guard):
    turn = guard.start("r").begin()
    assert {turn.next().number for _ in range(10)} == {2}
    with pytest.raises(ValueError, match="the turn that `next` returns"):
        turn.next()


def test_an_epoch_keeps_a_late_worker_out_of_a_new_run(guard, store):
    late = guard.run("r", epoch=guard.start("r").snapshot().epoch)
    assert late.begin().number == 1
    store.flushall()
    run = guard.start("r")
    with pytest.raises(RunNotFound):
        late.begin(7)
    assert run.snapshot().turns == 0


def test_lanes_that_differ_after_a_null_character_are_apart(guard):
    run = guard.start("r")
    run.begin(1, lane="a\0b").end()
    assert run.begin(1, lane="a\0c").attempt == 1
