"""`on_unavailable="allow"`, against a Redis that is killed or frozen and then comes back."""

import multiprocessing
import signal
from contextlib import contextmanager

import pytest

from guard import Guard, GuardUnavailable, Policy, RunStopped, ToolRule, TurnDone, Usage, admin
from tests.support.servers import RedisServer, wait_until
from tests.support.turns import fresh, play, read, stopped

fork = multiprocessing.get_context("fork")


@pytest.fixture
def durable(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as server:
        yield server


@pytest.fixture(params=["killed", "frozen"])
def away(durable, request):
    @contextmanager
    def away():
        if request.param == "killed":
            durable.kill()
            yield
            durable.start()
        else:
            durable.process.send_signal(signal.SIGSTOP)
            yield
            durable.process.send_signal(signal.SIGCONT)

    return away


@pytest.fixture
def lenient(durable, connect):
    return connect(durable.url, timeout=0.3, on_unavailable="allow", max_unguarded_turns=3)


@pytest.fixture
def other(durable):
    with Guard.from_url(durable.url) as guard:
        yield guard.run("r")


def test_a_few_turns_go_ahead_and_are_counted_once_afterwards(lenient, away, other, caplog):
    run = lenient.start("r")
    turn = run.begin()
    with away():
        turn.charge(Usage(1))
        turn = turn.next([fresh()], usage=Usage(10))
        turn.end([fresh()], usage=Usage(100), checkpoint="two")
        turn = run.begin()
        assert (turn.number, turn.guarded, turn.checkpoint) == (3, False, "two")
        turn = turn.next([fresh()], usage=Usage(1000))
        with pytest.raises(GuardUnavailable) as past_the_bound:
            turn.next([fresh()], usage=Usage(10_000))
    turn = past_the_bound.value.retry()
    assert (turn.number, turn.guarded, turn.checkpoint) == (5, True, "two")
    assert (other.snapshot().turns, other.snapshot().tokens) == (5, 11_111)
    assert sum("is unguarded" in message for message in caplog.messages) == 3


def test_usage_is_reported_with_no_further_call(lenient, away, other):
    turn = lenient.start("r").begin()
    with away(), pytest.raises(GuardUnavailable):
        turn.next(usage=Usage(10)).finish(usage=Usage(5))
    verdict = wait_until(lambda: other.snapshot().verdict, "the backlog")
    assert (verdict.outcome, verdict.turns, verdict.tokens) == ("completed", 2, 15)


def test_only_the_answer_in_main_waits_for_redis(lenient, away, other):
    run = lenient.start("r")
    lead, helper = run.begin(), run.begin(lane="helper")
    with away():
        run.charge(Usage(1))
        assert helper.finish(usage=Usage(10)) is None
    assert (lead.finish().tokens, other.snapshot().lanes["helper"].finished) == (11, True)


def test_a_lane_that_answers_under_a_warning_in_an_outage_still_stops_the_run(lenient, away):
    run = lenient.start("r")
    play(run, [read()] * 5, lane="helper")
    lead, helper = run.begin(), run.begin(lane="helper")
    with away():
        helper.finish()
    verdict = stopped(lead.finish)
    assert (str(verdict), verdict.lane) == ("stuck/no_progress", "helper")


def test_unguarded_spending_still_exhausts_the_budget_and_is_all_counted(lenient, away, other):
    run = lenient.start("r", Policy(max_tokens=100))
    turn = run.begin()
    with away():
        for _ in range(3):
            turn = turn.next(usage=Usage(70))
    assert stopped(turn.next, usage=Usage(70)).reason == "tokens"
    assert other.snapshot().tokens == 280


def test_a_refused_turn_is_counted_though_its_number_was_guessed_wrong(lenient, away, other):
    turn = lenient.start("r", Policy(max_tokens=1000)).begin()
    other.begin()
    with away():
        turn.next(usage=Usage(100)).next(usage=Usage(1000)).end(usage=Usage(700))
    stopped(lenient.run("r").begin)
    assert other.snapshot().tokens == 1800


def test_a_turn_learns_its_true_number_and_the_rules_of_its_run(lenient, away, other):
    run = lenient.start("r", Policy(tools={"read": ToolRule(poll=True)}))
    other.begin().next([fresh()]).end([fresh()])
    with away():
        turn = run.begin()
    for _ in range(9):
        turn = turn.next([read()], usage=Usage(1))
    assert (turn.number, turn.advice, other.snapshot().tokens) == (12, [], 9)


@pytest.mark.parametrize(
    "hear",
    [
        lambda guard: guard.run("r").snapshot(),
        lambda guard: stopped(guard.run("r").begin),
        lambda guard: list(guard.runs()),
    ],
)
def test_no_turn_goes_past_a_verdict_that_was_heard(lenient, away, other, hear):
    turn = lenient.start("r").begin()
    verdict = other.stop()
    hear(lenient)
    with away():
        assert stopped(lenient.run("r").begin) == stopped(turn.next, usage=Usage(5)) == verdict
    with pytest.raises(RunStopped):
        turn.charge()
    assert other.snapshot().tokens == 5


@pytest.mark.parametrize("end", [lambda run: run.begin().finish(), lambda run: run.stop()])
@pytest.mark.parametrize(
    "hear", [lambda guard: guard.start("r"), lambda guard: guard.run("r").begin(), lambda g: list(g.runs())]
)
def test_a_verdict_is_forgotten_once_its_id_is_heard_to_be_started_anew(durable, lenient, other, end, hear):
    end(lenient.start("r"))
    admin.delete(other)
    with Guard.from_url(durable.url) as producer:
        producer.start("r")
    hear(lenient)
    durable.kill()
    assert not lenient.run("r").begin().guarded
    durable.start()


def test_a_verdict_whose_run_may_have_expired_is_neither_told_nor_passed(durable, lenient):
    lenient.start("r", Policy(ttl=0.1)).stop()
    durable.kill()
    with pytest.raises(GuardUnavailable):  # after a timeout that is longer than the TTL
        lenient.run("r").begin()


def test_the_turn_after_a_leased_one_may_go_on(lenient, away):
    turn = lenient.start("r").begin(lease=30).next()
    with away():
        assert not turn.next().guarded


def test_what_only_redis_can_promise_is_not_allowed(lenient, away):
    run = lenient.start("r", Policy(max_turns=2))
    leased, last = run.begin(lease=30), run.begin()
    new = lenient.start("new")
    with away():
        for call in (leased.end, last.next, run.stop, lambda: new.begin(reserve=Usage(1))):
            with pytest.raises(GuardUnavailable):
                call()


@pytest.mark.parametrize("option", [{"on_unavailable": "ignore"}, {"max_unguarded_turns": 0}])
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Guard.from_url("memory://", **option)


def test_an_unguarded_loser_is_charged_and_takes_nothing_from_the_winner(lenient, away, other):
    loser = lenient.start("r").begin(1)
    winner = other.begin(1).next()
    winner.charge(Usage(100))
    with away():
        turn = loser.next(usage=Usage(1))
        turn.end(usage=Usage(100), checkpoint="loser")
    with pytest.raises(TurnDone):
        turn.next()
    assert (winner.next().checkpoint, other.snapshot().tokens) == (None, 201)


def test_a_verdict_given_by_a_hook_is_heard(durable, away):
    def stop_at_a_warning(event):
        if event.kind == "warning":
            run.stop()

    with Guard.from_url(
        durable.url, timeout=0.3, on_event=stop_at_a_warning, on_unavailable="allow"
    ) as guard:
        run = guard.start("r", Policy(max_tokens=100))
        turn = run.begin().next(usage=Usage(90))
        with away():
            assert stopped(turn.next).outcome == "cancelled"


def test_a_copy_numbers_its_next_turn_from_its_token(lenient, away, other):
    lenient.start("r")
    token = other.begin().next([fresh()]).token
    with away():
        following = lenient.turn(token).next([fresh()])
        assert (following.number, following.guarded) == (3, False)
        token = following.token
    assert lenient.turn(token).finish().turns == 3


def test_a_fork_does_not_announce_the_charges_that_it_inherits(durable):
    heard, is_back = fork.Value("i"), fork.Event()

    def hear(charge):
        with heard.get_lock():
            heard.value += charge.tokens

    with Guard.from_url(durable.url, timeout=0.3, on_unavailable="allow", on_charge=hear) as guard:
        turn = guard.start("r").begin()
        durable.kill()
        turn.charge(Usage(100))
        child = fork.Process(target=lambda: is_back.wait() and turn.charge(Usage(10)), daemon=True)
        child.start()
        durable.start()
        is_back.set()
        child.join()
        assert turn.finish(usage=Usage(1)).tokens == 111
    assert wait_until(lambda: heard.value >= 111 and heard.value, "the hook") == 111


def test_a_fork_goes_on_though_another_thread_was_in_a_call(durable):
    with Guard.from_url(durable.url, on_unavailable="allow") as guard:
        turn = guard.start("r").begin()
        child = fork.Process(target=turn.charge, args=[Usage(10)], daemon=True)
        with guard._dispatcher._lock:  # as that thread would hold it
            child.start()
        child.join(10)
        assert (child.exitcode, turn.finish().tokens) == (0, 10)
