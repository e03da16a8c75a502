"""Lanes that a task queue drives."""

import sys
import time

import pytest

from guard import Guard, Policy, RunStopped, TurnDone, queues
from tests.support.turns import fresh, lane_of, play, read, story

SOON = 0.03


@pytest.fixture
def face():
    return "sync"


def due(guard, after=2 * SOON, tasks=("agent",)):
    time.sleep(after)
    messages = []
    queues.sweep(guard, tasks, messages.append)
    return [(message.lane, message.number) for message in messages]


def driven(guard, lane="main", resend_after=SOON, **policy):
    run = guard.start("r", Policy(**policy))
    message = queues.register(run, lane, "agent", "secret", resend_after)
    assert (message.number, message.payload) == (1, resend_after and "secret")
    return run


def test_a_silent_lane_is_published_again_at_its_open_or_next_turn(guard):
    run = driven(guard)
    assert due(guard, tasks=["another"]) == []
    assert due(guard, 0.005) == [("main", 1)]
    turn = run.begin(1)
    assert due(guard) == [("main", 1)]
    turn.end([fresh()])
    run.hand_off(1)
    assert due(guard) == [("main", 2)]
    assert story(run, "republished") == ["republished"] * 3
    assert "secret" not in run.snapshot().model_dump_json() + repr(run.events())


def test_registering_again_replaces_the_task(guard):
    run = driven(guard)
    message = queues.register(run, "main", "heir", "new", SOON)
    assert (message.task, message.payload) == ("heir", "new")
    assert (due(guard), due(guard, tasks=["heir"])) == ([], [("main", 1)])


def test_the_runs_of_a_sweep_that_was_cut_short_are_due_when_its_claim_lapses(guard):
    driven(guard)
    time.sleep(2 * SOON)
    with pytest.raises(SystemExit):
        queues.sweep(guard, ["agent"], sys.exit, claim=SOON)
    assert due(guard, 4 * SOON) == [("main", 1)]


def test_the_wait_doubles_until_a_turn_begins(guard, store):
    run = driven(guard)
    began, count = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < 20 * SOON:
        count += len(due(guard, SOON / 3))
    assert count >= 1
    assert SOON * (2**count - 1) <= elapsed + 5 * SOON
    run.begin(1)
    assert due(guard) == [("main", 1)]


@pytest.mark.parametrize(
    "excuse",
    [
        lambda run: run.begin(1, lease=60),
        lambda run: run.begin(1, lease=60).release(delay=60),
        lambda run: (run.begin(1).end(), run.hand_off(1, delay=60)),
        lambda run: run.begin(1).pause(),
        lambda run: run.begin(1).finish(),
    ],
)
def test_what_excuses_silence(guard, excuse):
    excuse(driven(guard))
    assert due(guard) == []


def test_an_operators_pause_excuses_nothing(guard):
    driven(guard).pause()
    assert due(guard) == [("main", 1)]


@pytest.mark.parametrize("lane", [None, "sub"])
def test_a_parked_lane_waits_for_its_resume(guard, lane):
    run = driven(guard, "sub", resend_after=60)
    assert run.begin(1, lane="sub").pause(checkpoint="c") is True
    assert lane_of(run, "sub").paused
    assert queues.register(run, "sub", "agent", "secret", 60) is None
    with pytest.raises(TurnDone) as done:
        run.begin(1, lane="sub")
    assert done.value.paused
    run.resume(lane)
    run.resume(lane)
    assert (due(guard, 0.005), due(guard, 0.005)) == ([("sub", 2)], [])
    assert (run.snapshot().paused, story(run, "republished")) == (False, [])


def test_a_caller_that_resumes_may_publish_in_place_of_the_sweep(guard):
    run = driven(guard, resend_after=60)
    run.begin(1).pause()
    assert queues.resume(run, "main").number == queues.resume(run, "main").number == 2
    assert due(guard, 0.005) == []
    run.begin(2)
    assert queues.resume(run, "main") is None


@pytest.mark.parametrize("lane", [None, "main"])
def test_a_resume_during_the_turn_cancels_its_pause_and_no_later_one(guard, lane):
    run = driven(guard)
    turn = run.begin(1)
    run.resume(lane)
    assert (turn.pause(), run.snapshot().paused) == (False, False)
    assert run.begin(2).pause() is True


def test_approvals_are_no_stall(guard):
    run = driven(guard)
    for number in range(1, 12):
        run.begin(number).pause()
        run.resume()
    assert lane_of(run).no_progress == 0


def test_arguments_are_kept_until_their_lane_or_the_run_ends(guard, store):
    run = driven(guard, "sub")
    queues.register(run, "main", "agent", "main's", SOON)
    run.begin(1, lane="sub").finish()
    assert store.hgetall("guard:{r}:tasks") == {"main": "main's"}
    assert queues.register(run, "sub", "agent", "secret", SOON) is None
    run.stop()
    assert store.exists("guard:{r}:tasks", "guard:{r}:due") == 0
    with pytest.raises(RunStopped):
        queues.register(run, "main", "agent", "secret", SOON)


@pytest.mark.parametrize("resend_after", [SOON, None])
def test_main_waits_for_a_driven_lane_without_limit(guard, resend_after):
    run = driven(guard, "sub", resend_after, max_waits=1)
    play(run, [read()] * 12)
    assert (lane_of(run).no_progress, lane_of(run).waits) == (0, 0)
    run.begin(1, lane="sub").finish()
    play(run, [read()] * 2)
    assert lane_of(run).no_progress == 2


def test_every_lane_of_a_wide_run_is_reached(server):
    with Guard.from_url(server.url) as guard:
        run = guard.start("r")
        for number in range(250):
            queues.register(run, str(number), "agent", "", SOON)
        assert len(set(due(guard))) == 250


def test_one_caller_takes_each_sweep(guard):
    assert [queues.take_sweep(guard, name, 60) for name in "aab"] == [True, False, True]


def test_work_that_starts_over_has_a_new_context_once(guard):
    run = guard.start("r")
    play(run, [read("a"), read("b")])
    with queues.restarted():
        play(run, [read("a"), read("b"), read("a")])
    assert lane_of(run).no_progress == 1
