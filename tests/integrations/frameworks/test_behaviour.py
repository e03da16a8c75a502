"""One suite for all the frameworks. tests/integrations/frameworks/script.py says what each harness offers."""

import pickle
from itertools import count

import pytest
from celery import Celery

from guard import Policy, RunNotFound, admin, is_reminder
from guard.integrations import guarded
from tests.integrations.frameworks import script
from tests.integrations.frameworks.script import Reply, call, only, playing, reading, responses, stall
from tests.support.fleet import Fleet
from tests.support.servers import wait_until
from tests.support.turns import stopped


def travelled(result):
    return pickle.loads(pickle.dumps(result.thread))


@pytest.mark.parametrize("stream", [False, True])
def test_a_stall_is_reminded_and_stopped_after_ten_model_calls(agent, guard, stream):
    sent = []
    verdict = stopped(agent(lambda seen: sent.append(seen) or stall(seen)).run, "Go.", stream=stream)
    assert (str(verdict), verdict.turns, len(sent), verdict.tokens) == ("stuck/no_progress", 10, 10, 1100)
    assert [number for number, seen in enumerate(sent, 1) if is_reminder(seen[-1].text)] == [6, 7]
    kept = [index for index, message in enumerate(sent[-1]) if is_reminder(message.text)]
    assert [(sent[-1][index - 1].role, sent[-1][index + 1].role) for index in kept] == [
        ("tool", "assistant")
    ] * 2
    assert "steered" not in [event.kind for event in guard.run(only(guard).id).events()]


def test_a_reminder_comes_after_all_the_results_of_parallel_calls(agent):
    sent, both = [], Reply([call("read", "slow"), call("read", "b")])
    agent(lambda seen: sent.append(seen) or playing(both, both, both)(seen)).run("Go.")
    assert [message.role for message in sent[-1][-4:]] == ["assistant", "tool", "tool", "user"]
    assert is_reminder(sent[-1][-1].text)


@pytest.mark.parametrize("structured", [False, True])
def test_a_final_answer_completes_the_run_unless_a_warning_stands(agent, guard, structured):
    assert agent(reading("a", "b"), structured=structured).run("Go.").text == "Done."
    assert (str(only(guard).verdict), only(guard).turns, only(guard).tokens) == ("completed", 3, 330)
    assert str(stopped(agent(reading(*"aaaaa"), structured=structured).run, "Go.")) == "stuck/no_progress"


def test_every_outcome_of_a_tool_is_seen_with_its_code(agent, guard):
    calls = [call("read", "a"), call("boom", "b"), ("read", {"wrong": 1}), call("made_up", "c")]
    agent(playing(Reply(calls))).run("Go.")
    assert {(entry.tool, entry.error) for entry in admin.evidence(guard.run(only(guard).id))} == {
        ("read", None),
        ("boom", "tool_error"),
        ("read", "invalid_arguments"),
        ("made_up", "unknown_tool"),
    }


def test_different_exceptions_are_different_causes(agent):
    def failing(*paths):
        return playing(*(Reply([call("boom", path)]) for path in paths), Reply([call("read", "a")]))

    assert agent(failing("a", "b", "c")).run("Go.").text == "Done."
    assert stopped(agent(failing("a", "a", "a")).run, "Go.").reason == "repeated_root_cause"


def test_results_pair_with_their_calls_in_any_order(agent, guard):
    calls = [call("read", "slow"), call("read", "b")]
    agent(playing(Reply(calls), Reply(calls[::-1]))).run("Go.")
    assert [entry.count for entry in admin.evidence(guard.run(only(guard).id))] == [2, 2]


@pytest.mark.parametrize("stream", [False, True])
def test_dollars_are_counted_with_cached_tokens_at_their_rate(agent, stream):
    # 40 plain at $2.50 a million, 60 cached at $1.25, 10 out at $10.
    verdict = stopped(agent(stall, Policy(max_cost=0.0005)).run, "Go.", stream=stream)
    assert (verdict.reason, verdict.turns, verdict.cost) == ("cost", 2, 0.00055)


def test_a_reply_without_usage_is_estimated(agent, guard):
    agent(playing(Reply([call("read", "a")], usage=None))).run("Go.")
    assert only(guard).tokens - 110 == only(guard).estimated_tokens > 0


def test_the_caller_names_the_run_and_its_labels(agent, guard):
    with guarded("ticket-42", labels={"tenant": "acme"}):
        agent(reading("a")).run("Go.")
    assert (only(guard).id, only(guard).labels, only(guard).turns) == ("ticket-42", {"tenant": "acme"}, 2)


def test_a_second_question_on_a_thread_is_a_new_run(agent, guard):
    first = agent(reading("a")).run("Go.")
    agent(reading("a")).run("And now?", travelled(first))
    assert sorted((run.turns, str(run.verdict)) for run in guard.runs()) == [
        (1, "completed"),
        (2, "completed"),
    ]


def test_a_resumed_stall_continues_its_run_with_the_same_reminders(agent, guard):
    sent = []

    def step(*arguments):
        return agent(lambda seen: sent.append(seen) or stall(seen)).step(*arguments)

    def go_on():
        result = step(None, "Go.")
        for _ in range(10):
            result = step(travelled(result))

    assert (str(stopped(go_on)), only(guard).turns, only(guard).tokens) == ("stuck/no_progress", 10, 1100)
    assert sum(is_reminder(message.text) for message in sent[-1]) == 2


def test_a_resume_does_not_revive_an_expired_run(agent, guard):
    result = agent(stall).step(None, "Go.")
    admin.delete(guard.run(only(guard).id))
    with pytest.raises(RunNotFound):
        agent(stall).step(travelled(result))


def test_a_persons_message_steers_a_live_run_and_follows_a_stopped_one(agent, guard):
    result = agent(stall).step(None, "Go.")
    for _ in range(4):
        result = agent(stall).step(travelled(result))
    result = agent(stall).step(travelled(result), "Try the other file.")
    run = guard.run(only(guard).id)
    assert (only(guard).lanes["main"].no_progress, [e.kind for e in run.events()].count("steered")) == (0, 1)
    run.stop()
    agent(stall).step(travelled(result), "Something else, then.")
    assert sorted(run.turns for run in guard.runs()) == [1, 6]


def test_a_wait_for_approval_pauses(agent, guard):
    model = playing(Reply([call("deploy", "a")]))
    waiting = agent(model).run("Go.")
    assert (waiting.text, only(guard).paused, only(guard).verdict) == (None, True, None)
    assert agent(model).approve(travelled(waiting)).text == "Done."
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 2)
    assert [(entry.tool, entry.error) for entry in admin.evidence(guard.run(only(guard).id))] == [
        ("deploy", None)
    ]


def test_an_approved_tool_does_not_run_if_the_run_was_stopped_during_the_wait(agent, guard, monkeypatch):
    model, deployed = playing(Reply([call("deploy", "a")])), []
    monkeypatch.setattr(script, "deploy", deployed.append)
    waiting = agent(model).run("Go.")
    guard.run(only(guard).id).stop()
    assert (str(stopped(agent(model).approve, travelled(waiting))), deployed) == ("cancelled", [])


def delegating(lane, sub_agent):
    lead = playing(Reply([("delegate", {"lane": lane})]))
    return lambda seen: (sub_agent if seen[0].text == "sub" else lead)(seen)


def test_a_sub_agent_in_a_lane_spends_its_parents_budget(agent, guard):
    agent(delegating("research", reading("a", "b"))).run("Go.")
    run = only(guard)
    assert (str(run.verdict), run.tokens, run.lanes["research"].turn, run.lanes["main"].turn) == (
        "completed",
        550,
        3,
        2,
    )


def test_a_stuck_sub_agent_stops_its_parent(agent):
    assert stopped(agent(delegating("research", stall)).run, "Go.").lane == "research"


def test_a_sub_agent_without_a_lane_joins_its_parents_run_in_one_of_its_own(agent, guard):
    with guarded("parent"):
        assert agent(delegating("", reading("a", "b"))).run("Go.").text == "Done."
    run = only(guard)
    assert (run.id, str(run.verdict), run.tokens) == ("parent", "completed", 550)
    assert sorted(lane.turn for lane in run.lanes.values()) == [2, 3]


@pytest.mark.parametrize(
    ("run_id", "runs"),
    [(None, {"parent": 5}), ("parent", {"parent": 5}), ("other", {"parent": 2, "other": 3})],
)
def test_only_another_id_makes_a_sub_agent_a_separate_run(agent, guard, monkeypatch, run_id, runs):
    monkeypatch.setattr(script, "delegate", lambda lane: guarded(run_id, labels={"team": "research"}))
    with guarded("parent"):
        agent(delegating("", reading("a", "b"))).run("Go.")
    assert {run.id: run.turns for run in guard.runs() if str(run.verdict) == "completed"} == runs


def test_one_agent_serves_concurrent_runs_apart(agent, guard):
    def model(seen):
        done = responses(seen)
        return Reply([call("read", f"slow {done}")]) if done < int(seen[0].text) else Reply()

    agent(model).run_together(["1", "2", "3", "4", "5"])
    assert sorted((run.turns, run.tokens, str(run.verdict)) for run in guard.runs()) == [
        (n, 110 * n, "completed") for n in range(2, 7)
    ]


def test_a_stall_spread_over_celery_tasks_is_caught(harness, server, guard, tmp_path):
    fleet = Fleet("tests.integrations.frameworks.worker", tmp_path, TURNGUARD_URL=server.url, HARNESS=harness)
    with fleet, Celery(broker=server.url, set_as_current=False) as app:
        for queue in ("odd", "even"):
            fleet.launch(concurrency=1, options=[f"--queues={queue}"])
        app.send_task("step", queue="odd", serializer="pickle")
        [verdict] = wait_until(
            lambda: [run.verdict for run in guard.runs() if run.verdict], "a stop", seconds=90
        )
    assert (str(verdict), verdict.turns, verdict.tokens) == ("stuck/no_progress", 10, 1100)
    assert len({event.worker for event in guard.run(only(guard).id).events()}) > 1


def test_sub_agents_that_share_a_lane_at_the_same_time_all_answer(agent, guard):
    lead, tasks = playing(Reply([("delegate", {"lane": "research"})] * 3)), count()

    def model(seen):
        if seen[0].text != "sub":
            return lead(seen)
        return Reply([call("read", f"slow {next(tasks)}")]) if responses(seen) < 2 else Reply()

    assert agent(model).run("Go.").text == "Done."
    run = only(guard)
    assert (str(run.verdict), run.turns, run.tokens) == ("completed", 11, 1210)
    assert {entry.error for entry in admin.evidence(guard.run(run.id))} == {None}


def test_a_sub_agent_does_not_revive_its_parents_run(agent, guard, monkeypatch):
    def delete_and_delegate(lane):
        admin.delete(guard.run(only(guard).id))
        return guarded(lane=lane)

    monkeypatch.setattr(script, "delegate", delete_and_delegate)
    with pytest.raises(RunNotFound):
        agent(delegating("research", reading("a"))).run("Go.")
    assert list(guard.runs()) == []


def test_a_sub_agent_does_not_inherit_the_streak_of_the_last_in_its_lane(agent, guard):
    lead, sub_agent = playing(*[Reply([("delegate", {"lane": "research"})])] * 3), reading("a", "b")
    assert agent(lambda seen: (sub_agent if seen[0].text == "sub" else lead)(seen)).run("Go.").text == "Done."


def test_delegating_the_same_task_for_ever_is_the_parents_stall(agent):
    lead, sub_agent = Reply([("delegate", {"lane": "research"})]), reading("a")
    endless = agent(lambda seen: sub_agent(seen) if seen[0].text == "sub" else lead, Policy(max_waits=2))
    verdict = stopped(endless.run, "Go.")
    assert (str(verdict), verdict.lane, verdict.turns) == ("stuck/no_progress", "main", 33)


def test_the_same_task_may_be_delegated_several_times(agent):
    lead, sub_agent = playing(*[Reply([("delegate", {"lane": "research"})])] * 5), reading(*"abcd")
    assert agent(lambda seen: (sub_agent if seen[0].text == "sub" else lead)(seen)).run("Go.").text == "Done."


def test_a_model_call_that_was_never_saved_is_charged_and_its_turn_made_again(agent, guard):
    saved = agent(reading("a", "b")).step(None, "Go.")
    agent(reading("a", "b")).step(travelled(saved))
    agent(reading("a", "b")).step(travelled(saved))
    assert (only(guard).turns, only(guard).tokens, only(guard).lanes["main"].no_progress) == (2, 330, 0)


def test_only_a_resume_that_repeats_an_earlier_one_uses_an_attempt(agent, guard):
    saved = agent(reading("a", "b"), Policy(max_attempts=2)).step(None, "Go.")
    for _ in range(2):
        agent(reading("a", "b")).step(travelled(saved))
    assert stopped(agent(reading("a", "b")).step, travelled(saved)).reason == "attempts"


@pytest.mark.parametrize("ended", [1, 2])
def test_an_agent_goes_on_when_another_worker_has_ended_its_turn(agent, guard, ended):
    def model(seen):
        if responses(seen) + 1 == ended:
            guard.run(only(guard).id).begin(ended).end()
        return reading("a")(seen)

    assert agent(model).run("Go.").text == "Done."
    assert (str(only(guard).verdict), only(guard).tokens) == ("completed", 220)


def test_a_question_long_after_an_unfinished_one_is_a_new_run(agent, guard, server):
    left = agent(reading("a")).step(None, "Go.")
    with server.client() as client:
        client.hincrby(f"guard:{{{only(guard).id}}}:state", "started_at_ms", -3 * 3600 * 1000)
    assert agent(reading("a")).run("Something else.", travelled(left)).text == "Done."
    assert {str(run.verdict) for run in guard.runs()} == {"budget_exhausted/wall_time", "completed"}


def test_a_second_sub_agent_in_a_lane_may_reread_what_the_first_read(agent, guard):
    delegation = Reply([("delegate", {"lane": "research"})])
    lead, sub_agent = playing(delegation, Reply([call("boom", "a")]), delegation), reading(*"abcdef")
    assert agent(lambda seen: (sub_agent if seen[0].text == "sub" else lead)(seen)).run("Go.").text == "Done."
    assert (only(guard).lanes["research"].turn, only(guard).context_recoveries) == (14, 0)
