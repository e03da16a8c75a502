from functools import wraps

import pytest
from celery import Celery, chord

from guard import BudgetSpent, Guard, GuardUnavailable, LaneStopped, RunNotFound, RunStopped, TurnBusy
from guard.integrations.celery import TurnTask, wait_for_verdict
from tests.integrations.celery.site import Order, body
from tests.support.servers import wait_until


def test_each_turn_runs_once_and_is_given_the_last_checkpoint(site):
    run = site.run()
    verdict = site.plain.start(run, 4).wait(30)
    assert (str(verdict), verdict.turns, verdict.tokens, verdict.checkpoint) == ("completed", 4, 40, "4.1")
    assert [seen["checkpoint"] for seen in site.bodies(run)] == [None, "1.1", "2.1", "3.1"]


def test_pydantic_models_reach_every_turn(site):
    verdict = site.typed.start(site.run(), Order(turns=1), second=Order(turns=2)).wait(30)
    assert (str(verdict), verdict.turns) == ("completed", 3)


def test_a_stall_is_reminded_and_stopped(site):
    run = site.run()
    assert str(site.retrying.start(run, None).wait(30)) == "stuck/no_progress"
    assert [seen["number"] for seen in site.bodies(run) if seen["reminder"]] == [4, 6, 9]


@pytest.mark.parametrize(("fault", "turns"), [("", 3), ("delay-briefly", 5)])
def test_a_delay_counts_as_waiting(site, fault, turns):
    run = site.run(no_progress_warn=1, no_progress_stop=2, wait_seconds=0.02, max_waits=2)
    verdict = site.plain.start(run, None, dict.fromkeys("123456", fault)).wait(30)
    assert (str(verdict), verdict.turns) == ("stuck/no_progress", turns)


def test_the_text_of_a_finish_reaches_the_guard(site):
    run = site.run(nothing_new_warn=None, nothing_new_stop=1)
    site.plain.start(run, None, {"1": "thank"}, lane="sub")
    wait_until(lambda: site.bodies(run) and site.is_idle(), "the answer")
    with pytest.raises(RunStopped, match="nothing_new"):
        run.begin(lane="sub").finish(text="Thanks.")


def test_a_text_of_the_wrong_type_fails_the_run_and_is_charged(site):
    verdict = site.plain.start(site.run(), None, {"1": "bad-text"}).wait(30)
    assert (verdict.outcome, verdict.tokens) == ("failed", 10)


def test_a_stopped_lane_is_neither_retried_nor_put_off_and_the_run_goes_on(site):
    run = site.run(on_lane_stuck="stop_lane")
    site.retrying.start(run, None, lane="sub")
    wait_until(
        lambda: site.is_idle() and site.bodies(run) and run.snapshot().lanes["sub"].stopped, "the stop", 60
    )
    with pytest.raises(LaneStopped, match=r"'sub'.*no_progress"):
        site.retrying.delay(run.id, run.snapshot().epoch, "sub", 10, None).get(timeout=30)
    site.retrying.start(run, None, lane="sub")
    site.assert_completed(site.plain.start(run, 1), turns=10, tokens=100)


def test_lanes_that_reserve_never_overshoot(site):
    run = site.run(max_tokens=55)
    for lane in "abc":
        site.reserving.start(run, 100, {"1": "0.2", "2": "0.2"}, lane=lane)
    assert str(wait_for_verdict(run, 30)) == "budget_exhausted/tokens"
    wait_until(site.is_idle, "the queue to empty")
    assert run.snapshot().tokens == 50


@pytest.mark.parametrize(
    ("task", "fault"), [("retrying", "raise"), ("plain", "retry"), ("retrying", "retry")]
)
def test_a_retry_is_charged_and_each_turn_has_its_own_count(site, task, fault):
    run = site.run()
    verdict = (
        getattr(site, task).start(run, 2, {"1.1": f"charge {fault}", "1.2": fault, "2.1": fault}).wait(30)
    )
    assert (str(verdict), verdict.turns, verdict.tokens, verdict.provider_retries) == ("completed", 2, 30, 3)
    assert [seen["retries"] for seen in site.bodies(run)] == [0, 1, 2, 0, 1]


def test_a_retry_releases_the_lease(site):
    run = site.run()
    assert str(site.long_leased.start(run, 1, {"1.1": "retry"}).wait(30)) == "completed"


def test_a_retry_may_change_the_arguments(site):
    verdict = site.plain.start(site.run(), 9, {"2.1": "retry-as-last"}).wait(30)
    assert (str(verdict), verdict.turns) == ("completed", 2)


def test_retries_exhaust_their_budget(site):
    run = site.run(max_provider_retries=1)
    assert str(site.plain.start(run, 1, {"1": "retry"}).wait(30)) == "budget_exhausted/provider_retries"


@pytest.mark.parametrize(
    ("task", "fault", "note", "tokens", "retries"),
    [
        ("plain", "charge raise", "KeyError", 10, 0),
        ("retrying", "raise", "KeyError", 0, 2),
        ("retrying", "charge cancel", "CancelledError", 10, 0),
        ("plain", "ignore", "Ignore", 0, 0),
        ("plain", "no-ending", "TypeError", 0, 0),
        ("plain", "long-checkpoint", "ValueError", 10, 0),
    ],
)
def test_a_body_that_fails_for_good_fails_the_run(site, task, fault, note, tokens, retries):
    verdict = getattr(site, task).start(site.run(), 2, {"1": fault}).wait(30)
    assert (str(verdict), verdict.note) == ("failed", note)
    assert (verdict.tokens, verdict.provider_retries) == (tokens, retries)


def test_a_stop_in_a_body_is_not_retried_and_arrives_typed(site):
    run = site.run(max_tokens=5)
    with pytest.raises(RunStopped) as stop:
        site.retrying.delay(run.id, run.snapshot().epoch, "main", 1, 2, {"1": "charge"}).get(timeout=30)
    assert stop.value.verdict == run.snapshot().verdict
    assert (site.attempts(run), run.snapshot().provider_retries) == ([(1, 1)], 0)


def test_a_late_task_does_not_revive_a_run(site):
    with pytest.raises(RunNotFound):
        site.retrying.delay("expired", "epoch", "main", 1, 2).get(timeout=30)


def test_a_late_task_stays_out_of_a_new_run_of_the_same_id(site):
    run = site.run()
    with pytest.raises(RunNotFound):
        site.retrying.delay(run.id, "an earlier epoch", "main", 7, 7).get(timeout=30)
    assert run.snapshot().turns == 0


def test_a_stop_ends_a_chain_of_ordinary_tasks(site):
    run, task = site.run(max_turns=2), site.ordinary
    with pytest.raises(RunStopped) as stop:
        (task.s(run.id) | task.s() | task.s() | task.s()).delay().get(timeout=30)
    assert str(stop.value.verdict) == "budget_exhausted/turns"
    assert site.bodies(run) == [{"retries": 0}] * 3


@pytest.mark.parametrize(
    ("task", "fault", "verdict"),
    [
        ("looping", "raise", "completed"),
        ("looping", "die", "completed"),
        ("continuing", "raise", "stuck/no_progress"),
    ],
)
def test_a_loop_that_starts_over_in_an_ordinary_task_has_a_new_context(site, task, fault, verdict):
    run = site.run()
    getattr(site, task).delay(run.id, fault)
    assert str(wait_for_verdict(run, 60)) == verdict


def test_a_chord_of_ordinary_tasks_shares_a_run(site):
    run, task = site.run(), site.ordinary
    chord([task.s(run.id, lane) for lane in "abc"], task.si(run.id), app=site.app).delay().get(timeout=30)
    assert (run.snapshot().tokens, sorted(run.snapshot().lanes)) == (40, ["a", "b", "c", "main"])


def test_the_wait_times_out(site):
    with pytest.raises(TimeoutError, match="no verdict"):
        wait_for_verdict(site.run(), 0.1)


def test_start_refuses_bad_arguments_in_the_producer(site):
    with pytest.raises(TypeError, match="turns"):
        site.plain.start(site.run())
    with pytest.raises(ValueError, match="lane"):
        site.plain.start(site.run(), 1, lane="")
    with pytest.raises(RunNotFound):
        site.plain.start(site.guard.run("never started"), 1)


@pytest.mark.parametrize("options", [{}, {"autoretry_for": (KeyError,)}], ids=str)
def test_start_checks_arguments_against_the_body_as_it_was_decorated(options):
    def with_client(function):
        @wraps(function)
        def wrapper(turn, question):
            return function(turn, "client", question)

        return wrapper

    guard = Guard.from_url("memory://")
    with Celery(broker="memory://", set_as_current=False) as app:

        @app.task(base=TurnTask, guard=guard, shared=False, name="ask", **options)
        @with_client
        def ask(turn, client, question): ...

        assert ask.start(guard.start("r"), "Why?").run.id == "r"
        with pytest.raises(TypeError, match="task ask: too many"):
            ask.start(guard.run("r"), "client", "Why?")


@pytest.mark.parametrize(
    "option",
    [
        {"guard": None},
        {"lease": 0},
        {"resend_after": 0},
        {"reserve": 100},
        {"acks_late": False},
        {"expires": 60},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(option):
    options = {"guard": Guard.from_url("memory://"), "shared": False, "lazy": False, **option}
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        Celery(set_as_current=False).task(body, base=TurnTask, **options)


def annotated(**annotations):
    app = Celery(set_as_current=False, task_annotations={"*": annotations})
    return app.task(body, base=TurnTask, guard=Guard.from_url("memory://"), shared=False, lazy=False)


@pytest.mark.parametrize("option", [{"lease": 0}, {"acks_late": False}, {"expires": 60}], ids=str)
def test_a_bad_annotation_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.*task_annotations"):
        annotated(**option)


def test_a_good_annotation_takes_full_effect():
    task = annotated(lease=8, postpone_for=(KeyError,))
    assert task.renewer._interval == 2
    assert set(task.passing_errors) == {GuardUnavailable, TurnBusy, BudgetSpent, KeyError}


@pytest.mark.parametrize(("calls", "outcome", "turns"), [(3, "completed", 4), (99, "stuck", 9)])
def test_a_conversation_gives_a_body_its_ending(site, calls, outcome, turns):
    verdict = site.chatting.start(site.run(), calls).wait(timeout=20)
    assert (verdict.outcome, verdict.turns, verdict.tokens) == (outcome, turns, 10 * turns)
    assert "[turnguard]" in site.notes.get(verdict.checkpoint)
