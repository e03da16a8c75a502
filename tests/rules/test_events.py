"""The record of a run, and `on_event`."""

import os

from guard import Policy, Usage
from tests.support.turns import failure, fresh, play, read, start, stopped, story


def test_ordinary_turns_write_no_event(guard):
    run = start(guard)
    play(run, [fresh(), fresh(), read(), read()])
    assert story(run) == ["started"]


def test_events_come_in_order_and_say_where_they_happened(guard):
    run = guard.start("r", Policy(no_progress_warn=1), labels={"team": "search"})
    play(run, [[], []], "sub")
    run.steer("sub")
    run.pause("sub")
    run.resume()
    run.extend(max_turns=600)
    run.stop()
    events = run.events()
    assert [(event.kind, event.reason, event.lane, event.turn) for event in events] == [
        ("started", None, None, None),
        ("warning", "no_progress", "sub", 1),
        ("advice", "no_progress", "sub", 2),
        ("steered", None, "sub", None),
        ("warning_cleared", "no_progress", "sub", None),
        ("paused", None, "sub", None),
        ("resumed", None, None, None),
        ("extended", None, None, None),
        ("terminated", None, None, None),
    ]
    assert [event.at for event in events] == sorted(event.at for event in events)
    for event in events:
        assert (event.run_id, event.labels) == ("r", {"team": "search"})
        assert event.worker.endswith(f":{os.getpid()}")


def test_on_event_hears_only_what_its_own_calls_caused_and_only_once(make_guard):
    produced, worked = [], []
    producer, worker = make_guard(on_event=produced.append), make_guard(on_event=worked.append)
    run = start(producer, max_tokens=10)
    turn = start(worker).begin()
    turn.end(usage=Usage(8))
    turn.end(usage=Usage(8))
    stopped(play, worker.run("r"), [failure() for _ in range(3)])
    run.stop()
    assert [event.kind for event in produced] == ["started"]
    assert produced + worked == run.events()
    assert worked[-1].kind == "terminated"


def test_a_failing_on_event_is_logged_and_harms_nothing(make_guard, caplog):
    def broken(event):
        raise RuntimeError(event.kind)

    turn = start(make_guard(on_event=broken)).begin().next([read()] * 3)
    assert turn.advice
    assert turn.finish().outcome == "completed"
    assert [str(record.exc_info[1]) for record in caplog.records] == ["started", "advice", "terminated"]


def test_the_log_is_capped_and_keeps_its_end(guard):
    run = start(guard, repeat_thresholds=(2,), ledger_size=1)
    run.begin().next([read("a"), read("a"), read("b"), read("b")] * 505).finish()
    events = run.events()
    assert (len(events), events[-1].kind, events[-1].sequence) == (1000, "terminated", 1012)
