"""The rules of shared budgets, on each kind of server."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from guard import BudgetSpent, Guard, Policy, RunNotFound, SharedBudget, TurnBusy, Usage, admin, queues
from guard._client.delivery.dispatcher import Dispatcher
from tests.support.servers import wait_until
from tests.support.turns import fresh, kinds, read, stopped, story

NAME = "tenant/total"


def start(guard, id="r", tenant="acme", policy=None, **budget):
    shared = [SharedBudget(**{"per": "tenant", "period": "total", **budget})]
    return guard.start(id, Policy(shared=shared, **policy or {}), {"tenant": tenant})


def refused(call, *args, **kwargs):
    with pytest.raises(BudgetSpent) as spent:
        call(*args, **kwargs)
    return spent.value


def test_runs_share_a_counter_for_each_value_and_all_spend_is_counted_once(guard):
    policy = Policy(shared=[SharedBudget("tenant"), SharedBudget(period="month", zone="Asia/Tokyo")])
    for id, tenant in (("a", "acme"), ("b", "acme"), ("c", "x:*{y}")):
        run = guard.start(id, policy, {"tenant": tenant})
        turn = guard.run(id).begin()
        for _ in range(2):
            turn.charge(Usage(1000, model="gpt-4o"), "key")
            following = turn.next(usage=Usage(cache_read_tokens=100, cost=0.5))
        guard.turn(following.token).finish(usage=Usage(1, cost=0))
        stopped(run.charge, Usage(10, cost=1, model="late"))
    status = guard.budget("tenant/day", "acme").status()
    assert (status.tokens, status.weighted_tokens, status.cost, status.runs) == (2222, 2042, 3.005, 2)
    by_model = {model: (spent.tokens, spent.cost) for model, spent in status.by_model.items()}
    assert by_model == {"gpt-4o": (2000, 0.005), "(unnamed)": (202, 1), "late": (20, 2)}
    assert status.starts_at <= status.taken_at < status.resets_at == status.starts_at + timedelta(days=1)
    found = {(it.name, it.value): it.tokens for it in guard.budgets()}
    assert found == {("tenant/day", "acme"): 2222, ("tenant/day", "x:*{y}"): 1111, ("all/month", None): 3333}
    assert [it.value for it in guard.budgets("all/month")] == [None]


@pytest.mark.parametrize(
    ("limit", "unit", "amount"), [("max_tokens", "tokens", 100), ("max_cost", "cost", 2)]
)
def test_a_spent_budget_is_no_verdict_and_the_run_goes_on_when_it_is_raised(guard, limit, unit, amount):
    run, other = start(guard, **{limit: amount}), start(guard, "other", **{limit: amount})
    answering = other.begin()
    turn = run.begin().next([read()], usage=Usage(99, cost=1.99)).next([read()])
    spent = refused(turn.next, [read()], usage=Usage(1, cost=0.01), checkpoint="c")
    assert spent.args == (NAME, "acme", unit, amount, amount, None)
    assert "'acme' is spent" in str(BudgetSpent(*json.loads(json.dumps(spent.args))))
    refused(run.begin)
    refused(start, guard, "new", **{limit: amount})
    with pytest.raises(RunNotFound):
        guard.run("new").snapshot()
    assert answering.finish(usage=Usage(5, cost=0.1)).outcome == "completed"
    start(guard, "elsewhere", "globex", **{limit: amount}).begin()
    start(guard, "on a better plan", **{limit: 2 * amount}).begin()

    snapshot = run.snapshot()
    assert (snapshot.verdict, snapshot.paused, snapshot.waiting_for, snapshot.turns) == (None, True, NAME, 3)
    guard.budget(NAME, "acme").set(**{limit: 3 * amount})
    turn = run.begin()
    assert (turn.number, turn.attempt, turn.checkpoint, kinds(turn)) == (4, 1, "c", ["repeated_call"])
    assert (run.snapshot().paused, run.snapshot().waiting_for) == (False, None)
    assert story(run, "paused", "resumed")[:2] == ["paused/shared_budget_spent", "resumed"]


def test_a_repeated_attempt_waits_too(guard):
    run = start(guard, max_tokens=10)
    run.begin(1).charge(Usage(10))
    refused(run.begin, 1)
    guard.budget(NAME, "acme").set(max_tokens=11)
    assert (run.begin(1).attempt, run.snapshot().paused) == (2, False)


@pytest.mark.parametrize(("reserve", "still_waits"), [(None, False), (Usage(50), True)])
def test_a_turn_that_finds_room_ends_the_wait_of_other_lanes(guard, reserve, still_waits):
    run = start(guard, max_tokens=10)
    run.charge(Usage(10))
    refused(run.begin, lane="abandoned", reserve=reserve)
    refused(run.begin, lane="another", reserve=reserve)
    guard.budget(NAME, "acme").set(max_tokens=20)
    run.begin()
    assert run.snapshot().paused == still_waits


def test_max_runs_refuses_only_a_new_start(guard):
    runs = [start(guard, id, max_runs=2) for id in ("a", "a", "b", "b")]
    assert refused(start, guard, "c", max_runs=2).unit == "runs"
    runs[0].begin().next().finish()
    assert guard.budget(NAME, "acme").status().runs == 2


def test_an_override_of_zero_suspends_a_tenant_until_it_is_unset(guard):
    run, budget = start(guard, max_cost=5), guard.budget(NAME, "acme")
    budget.set(max_cost=0)
    budget.set(max_runs=7)
    status = budget.status()
    assert (status.max_cost, status.max_runs, status.overridden) == (0, 7, ["max_cost", "max_runs"])
    assert refused(run.begin).limit == 0
    budget.unset()
    assert (budget.status().max_cost, budget.status().max_runs, run.begin().number) == (5, None, 1)
    guard.budget(NAME, "unseen").set(max_runs=0)
    refused(start, guard, "x", "unseen")


def test_a_period_resets_by_itself_and_keeps_its_history(guard):
    run = start(guard, period=timedelta(seconds=1), max_tokens=10)
    budget = guard.budget("tenant/1s", "acme")
    charges = 0

    def is_refused():
        nonlocal charges
        charges += 1
        run.charge(Usage(10))
        try:
            run.begin().end([fresh()])
        except BudgetSpent as spent:
            return spent

    spent = wait_until(is_refused, "a refusal") or is_refused() or is_refused()
    time.sleep(max(0, (spent.resets_at - datetime.now(UTC)).total_seconds()) + 0.01)
    run.begin()
    assert sum(past.tokens for past in budget.history()) == 10 * charges
    assert (budget.status().tokens, budget.history()[-1].resets_at) == (0, spent.resets_at)


def test_a_reserve_holds_against_every_budget_or_none(guard):
    policy = Policy(shared=[SharedBudget(max_tokens=1500), SharedBudget("tenant", max_tokens=1000)])
    a, b, c = (guard.start(id, policy, {"tenant": tenant}) for id, tenant in zip("abc", "xxy", strict=True))
    held = a.begin(reserve=Usage(800))
    with pytest.raises(TurnBusy):
        b.begin(reserve=Usage(300))
    c.begin(reserve=Usage(700)).release()
    held.charge(Usage(500))
    with pytest.raises(TurnBusy):
        b.begin(reserve=Usage(201))
    assert "too little left" in str(refused(b.begin, reserve=Usage(501)))
    held.end(usage=Usage(100))
    assert (b.begin(reserve=Usage(400)).number, b.snapshot().turns) == (1, 1)


def test_a_lapsed_shared_hold_is_taken_again_only_if_there_is_room(guard):
    slow = start(guard, max_tokens=100).begin(lease=0.02, reserve=Usage(100))
    time.sleep(0.05)
    other = start(guard, "other", max_tokens=100).begin(reserve=Usage(100))
    with pytest.raises(TurnBusy):
        slow.renew()
    other.release()
    slow.renew()


def test_a_counter_warns_once_at_each_line_for_each_limit(guard):
    first, second = start(guard, max_tokens=100), start(guard, "second", max_tokens=100)
    for run, tokens in ((first, 79), (second, 1), (first, 10), (first, 10), (second, 5)):
        run.charge(Usage(tokens))
    guard.budget(NAME, "acme").set(max_tokens=200)
    second.begin().finish(usage=Usage(95))
    assert story(first, "warning") == ["warning/shared_budget_spent"]
    assert story(second, "warning") == [*["warning/shared_budget"] * 2, "warning/shared_budget_spent"]
    details = {"budget": NAME, "value": "acme", "unit": "tokens", "spent": 100, "limit": 100, "percent": 100}
    assert first.events()[-1].details == details


def test_unpriced_tokens_fail_a_run_under_a_shared_cost_limit(guard):
    assert str(stopped(start(guard, max_cost=1).charge, Usage(1))) == "failed/unpriced"


@pytest.mark.parametrize(
    "go_on",
    [
        lambda run, turn: turn.next([read()], usage=Usage(1)),
        lambda run, turn: (turn.charge(Usage(1)), turn.next([read()], usage=Usage(1, cost=0))),
        lambda run, turn: (turn.end([read()], usage=Usage(1)), run.begin()),
        lambda run, turn: (turn.end([read()], usage=Usage(1)), run.begin(reserve=Usage(1, cost=0.5))),
        lambda run, turn: (run.charge(Usage(1), lane="other"), turn.next([read()])),
    ],
    ids=["next", "charge", "begin", "reserve", "another-lane"],
)
def test_an_override_of_the_cost_fails_unpriced_tokens_before_the_next_turn(guard, go_on):
    run = start(guard)
    turn = run.begin().next([fresh()], usage=Usage(1))
    time.sleep(0.002)  # so that Redis's clock tells which came first
    guard.budget(NAME, "acme").set(max_cost=1)
    turn = turn.next([fresh()], usage=Usage(1, cost=0.25))  # what was unpriced before it is let be
    assert str(stopped(go_on, run, turn)) == "failed/unpriced"
    assert (run.snapshot().turns, run.events()[-1].kind) == (3, "terminated")
    start(guard, "other").begin(reserve=Usage(1, cost=0.75))  # so no hold is left


def test_a_resend_does_not_slip_unpriced_tokens_past_an_override(url, monkeypatch):
    evaluate = Dispatcher._evaluate

    async def twice(*call):
        await evaluate(*call)  # whose reply is lost
        return await evaluate(*call)

    with Guard.from_url(url) as guard:
        turn = start(guard, "resent", name="resent").begin()
        guard.budget("resent", "acme").set(max_cost=1)
        monkeypatch.setattr(Dispatcher, "_evaluate", twice)
        assert str(stopped(turn.next, [fresh()], usage=Usage(1))) == "failed/unpriced"


def test_in_shadow_mode_a_budget_counts_and_never_refuses(guard):
    for id in "ab":
        run = start(guard, id, policy={"shadow": True}, max_tokens=1, max_runs=1)
        run.begin(reserve=Usage(9)).next(usage=Usage(9))
    assert (guard.budget(NAME, "acme").status().tokens, run.snapshot().turns) == (18, 2)


def test_models_past_the_first_32_share_a_row(guard):
    run = start(guard)
    for number in (*range(35), 0):
        run.charge(Usage(1, cost=0, model=f"m{number}"))
    by_model = guard.budget(NAME, "acme").status().by_model
    assert (len(by_model), by_model["m0"].tokens, by_model["(other)"].tokens) == (33, 2, 3)


def test_bad_input_names_its_cause_and_writes_nothing(guard):
    start(guard, name="plan")
    calls = {
        "needs that label": lambda: guard.start("x", Policy(shared=[SharedBudget("tenant")])),
        "in use .* period='total'.* new name": lambda: start(guard, "x", name="plan", period="day"),
        "no run has used .* 'plna'": lambda: guard.budget("plna", "acme").set(max_cost=1),
        "no run has used .* 'pln'": lambda: list(guard.budgets("pln")),
        "say which tenant": guard.budget("plan").status,
        "needs a limit": guard.budget("plan", "acme").set,
        "max_cost": lambda: guard.budget("plan", "acme").set(max_cost=-1),
    }
    for cause, call in calls.items():
        with pytest.raises(ValueError, match=cause):
            call()
    assert [run.id for run in guard.runs()] == ["r"]
    assert [(it.name, it.runs, it.overridden) for it in guard.budgets()] == [("plan", 1, [])]


@pytest.mark.parametrize("face", ["sync"])
def test_a_tasks_lane_is_parked_until_there_is_room(guard):
    def due():
        time.sleep(0.05)
        messages = []
        queues.sweep(guard, ["agent"], messages.append)
        return [message.number for message in messages]

    run = start(guard, period="month", max_tokens=10)
    with pytest.raises(ValueError, match="resend_after"):
        queues.register(run, "main", "agent", None, None)
    queues.register(run, "main", "agent", "", 0.02)
    run.begin(1).end(usage=Usage(10))
    spent = refused(run.begin, 2)
    assert (due(), due()) == ([], [])
    assert min(admin.keys(run).values()) > spent.resets_at - datetime.now(UTC)
    guard.budget("tenant/month", "acme").set(max_tokens=20)
    assert (due(), story(run, "republished")) == ([2], [])
    assert run.begin(2).attempt == 1


@pytest.mark.parametrize("face", ["sync"])
def test_each_parked_lane_wakes_when_its_own_reserve_fits(guard):
    run, woken = start(guard, max_tokens=10), []
    run.charge(Usage(10))
    for lane, tokens in (("small", 5), ("large", 500)):
        queues.register(run, lane, "agent", "", 0.02)
        refused(run.begin, 1, lane=lane, reserve=Usage(tokens))
        assert queues.register(run, lane, "agent", "", 0.02) is None  # a repeated start
    guard.budget(NAME, "acme").set(max_tokens=15)
    time.sleep(0.05)
    queues.sweep(guard, ["agent"], woken.append)
    assert [message.lane for message in woken] == ["small"]


def test_a_refused_lane_that_never_comes_back_does_not_stop_the_clock_for_ever(guard):
    run = start(guard, max_tokens=10)
    run.charge(Usage(10))
    refused(run.begin, lane="sub-agent")
    refused(run.begin, lane="large", reserve=Usage(50))
    guard.budget(NAME, "acme").set(max_tokens=100)
    run.begin().end([fresh()])
    assert [name for name, lane in run.snapshot().lanes.items() if lane.paused] == ["large"]
    run.begin(reserve=Usage(50))
    assert not run.snapshot().paused


def test_of_several_spent_budgets_the_one_that_resets_last_is_named(guard):
    long = SharedBudget(period=timedelta(days=36_500), max_tokens=1, name="long")
    run = guard.start("r", Policy(shared=[SharedBudget(period="hour", max_tokens=1), long]))
    run.charge(Usage(1))
    assert refused(run.begin).budget == "long"


def test_a_next_is_judged_with_its_own_spending_while_its_lane_waits(guard):
    run = start(guard, max_tokens=10)
    turn = run.begin()
    turn.charge(Usage(10))
    refused(run.begin)
    guard.budget(NAME, "acme").set(max_tokens=20)
    assert refused(turn.next, usage=Usage(10)).spent == 20


def test_a_repeated_next_keeps_the_turn_that_it_has_given(guard):
    run = start(guard, max_tokens=10)
    first = run.begin()
    second = first.next([fresh()])
    run.charge(Usage(10))
    assert (first.next([fresh()]).number, second.finish().turns) == (2, 2)


def test_a_refused_turn_is_given_no_advice(guard):
    run = start(guard, max_tokens=10)
    turn = run.begin().next([read()]).next([read()])
    refused(turn.next, [read()], usage=Usage(10))
    assert story(run, "advice") == []


def test_a_deleted_run_counts_again_when_it_is_started_anew(url):
    with Guard.from_url(url) as guard:
        admin.delete(start(guard, max_runs=1))
        refused(start, guard, max_runs=1)


def test_any_model_name_makes_a_small_row(guard):
    start(guard).charge(Usage(1, cost=0, model="\ud800" + "m" * 100_000))
    assert list(guard.budget(NAME, "acme").status().by_model) == ["?" + "m" * 255]
