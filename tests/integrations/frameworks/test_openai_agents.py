"""What is particular to the OpenAI Agents SDK. Its harness switches tracing off on import."""

import asyncio
import signal
import threading
from contextlib import suppress

import agents
import pytest

from guard import (
    AsyncGuard,
    Guard,
    GuardUnavailable,
    Policy,
    RunNotFound,
    RunStopped,
    Usage,
    admin,
    is_reminder,
)
from guard.integrations import guarded
from guard.integrations.openai_agents import GuardedRunner
from tests.integrations.frameworks import script
from tests.integrations.frameworks.on_openai_agents import Model, boom, deploy, read, seen
from tests.integrations.frameworks.script import Reply, call, only, playing, responses, stall
from tests.support.servers import RedisServer
from tests.support.turns import stopped


@pytest.fixture
def guard(guard):
    loop = asyncio.new_event_loop()  # `run_sync` would leave one of its own open
    asyncio.set_event_loop(loop)
    yield guard
    asyncio.set_event_loop(None)
    loop.close()


def agent(model, *tools, name="worker", priced_as=script.MODEL, **options):
    return agents.Agent(name, model=Model(model, priced_as), tools=[read, boom, deploy, *tools], **options)


async def streamed(runner, *arguments):
    async for _ in runner.run_streamed(*arguments).stream_events():
        pass


def summary(guard):
    run = only(guard)
    return run.verdict and str(run.verdict), run.turns, run.tokens


def test_every_hook_of_the_user_still_runs_and_a_handoff_stays_in_the_run(guard):
    names, called = {name for name in dir(agents.lifecycle.RunHooksBase) if name.startswith("on_")}, set()
    hooks = agents.RunHooks()
    for name in names:

        async def record(*_, name=name, **__):
            called.add(name)

        setattr(hooks, name, record)
    expert = agent(playing(None, Reply([call("read", "a")])), name="expert")
    lead = agent(playing(Reply([("transfer_to_expert", {})])), handoffs=[expert])
    assert GuardedRunner(guard).run_sync(lead, "Go.", hooks=hooks).last_agent is expert
    assert (called, summary(guard)) == (names, ("completed", 3, 330))


@pytest.mark.parametrize("cut", [None, lambda data: data.clone(pre_handoff_items=(), new_items=())])
def test_agents_that_hand_off_to_each_other_for_ever_are_stopped(guard, cut):
    a = agent(lambda seen: Reply([("transfer_to_b", {})]), name="a")
    b = agent(lambda seen: Reply([("transfer_to_a", {})]), name="b", handoffs=[a])
    a.handoffs.append(b)
    verdict = stopped(GuardedRunner(guard).run_sync, a, "Go.", run_config={"handoff_input_filter": cut})
    assert str(verdict) == "stuck/no_progress"


def test_the_users_filter_and_formatter_still_run_and_do_not_steer(guard):
    def add_note(data):
        data.model_data.input.append({"role": "user", "content": "Be brief."})
        return data.model_data

    sent = []
    config = agents.RunConfig(call_model_input_filter=add_note, tool_error_formatter=lambda _: "Sorry.")
    failing = agent(lambda seen: sent.append(seen) or Reply([call("boom", "a")]))
    verdict = stopped(GuardedRunner(guard).run_sync, failing, "Go.", run_config=config)
    result, reminder, note = (message.text for message in sent[-1][-3:])
    assert (verdict.reason, result, note) == ("repeated_root_cause", "Sorry.", "Be brief.")
    assert is_reminder(reminder)
    assert config.call_model_input_filter is add_note


def test_a_queued_message_after_an_answer_continues_the_run(guard):
    queue = agents.RunInputQueue()

    def model(seen):
        if not responses(seen):
            queue.add_input("One more thing.")
        return Reply()

    GuardedRunner(guard).run_sync(agent(model), "Go.", run_config={"input_queue": queue})
    assert summary(guard) == ("completed", 2, 220)


def test_the_sdks_max_turns_applies_only_if_given(guard):
    runner = GuardedRunner(guard, Policy(max_turns=12))
    busy = agent(lambda seen: Reply([call("read", str(len(seen)))]))
    with pytest.raises(agents.MaxTurnsExceeded):
        runner.run_sync(busy, "Go.", max_turns=3)
    assert summary(guard) == (None, 3, 330)
    assert stopped(runner.run_sync, busy, "Go.").turns == 12


ASK = "ask", {"input": "sub"}


def lead(sub_agent, *replies, **options):
    return agent(playing(*replies or [Reply([ASK])]), sub_agent.as_tool("ask", "Ask.", **options))


def lanes(guard):
    return sorted((stem(name), lane.turn) for name, lane in only(guard).lanes.items())


def stem(lane):
    return lane.partition("-")[0]


def test_an_agent_used_as_a_tool_is_charged_and_held_to_the_budget(guard):
    GuardedRunner(guard).run_sync(lead(agent(playing(Reply([call("read", "a")])))), "Go.")
    assert (summary(guard), lanes(guard)) == (("completed", 4, 440), [("ask", 2), ("main", 2)])
    verdict = stopped(
        GuardedRunner(guard, Policy(max_tokens=400, cache_read_weight=1)).run_sync, lead(agent(stall)), "Go."
    )
    assert (verdict.reason, verdict.tokens) == ("tokens", 440)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_turns": 30},
        {"max_turns": 30, "failure_error_function": None},
        {"on_stream": lambda _: None},
        {"run_config": agents.RunConfig()},
    ],
)
def test_an_agent_used_as_a_tool_is_reminded_and_its_stall_stops_the_run(guard, options):
    sent = []
    stalling = lead(agent(lambda seen: sent.append(seen) or stall(seen)), **options)
    verdict = stopped(GuardedRunner(guard).run_sync, stalling, "Go.")
    assert (str(verdict), stem(verdict.lane), summary(guard)[1:]) == ("stuck/no_progress", "ask", (11, 1210))
    assert [number for number, seen in enumerate(sent, 1) if is_reminder(seen[-1].text)] == [6, 7]
    assert sum(is_reminder(message.text) for message in sent[-1]) == 2


def test_the_failures_of_an_agent_used_as_a_tool_have_their_causes(guard):
    def failing(*paths):
        return lead(
            agent(playing(*(Reply([call("boom", path)]) for path in paths), Reply([call("read", "a")])))
        )

    assert GuardedRunner(guard).run_sync(failing("a", "b", "c"), "Go.").final_output == "Done."
    verdict = stopped(GuardedRunner(guard).run_sync, failing("a", "a", "a"), "Go.")
    assert (verdict.reason, stem(verdict.lane)) == ("repeated_root_cause", "ask")


def test_the_failure_of_the_tool_itself_is_its_callers(guard):
    with guarded("ticket"):
        GuardedRunner(guard).run_sync(lead(agent(stall), max_turns=1), "Go.")
    assert [(entry.tool, entry.error) for entry in admin.evidence(guard.run("ticket"))] == [
        ("ask", "tool_error")
    ]


def test_parallel_and_later_calls_of_an_agent_may_read_the_same(guard):
    reader = agent(playing(*(Reply([call("read", path)]) for path in "abcde")))
    GuardedRunner(guard).run_sync(lead(reader, Reply([ASK] * 2), Reply([ASK])), "Go.")
    assert (summary(guard)[0], lanes(guard)) == ("completed", [*[("ask", 6)] * 3, ("main", 3)])


@pytest.mark.parametrize("task", ["deeper", "sub"])
def test_an_agent_two_tools_deep_has_a_lane_of_its_own(guard, task):
    deepest = agent(playing(*(Reply([call("read", path)]) for path in "abc")))
    GuardedRunner(guard).run_sync(lead(lead(deepest, Reply([("ask", {"input": task})]))), "Go.")
    assert (summary(guard), lanes(guard)) == (("completed", 8, 880), [("ask", 2), ("ask", 4), ("main", 2)])


def test_an_agent_used_as_a_tool_is_watched_across_a_handoff(guard):
    first = agent(playing(Reply([("transfer_to_expert", {})])), handoffs=[agent(stall, name="expert")])
    assert stem(stopped(GuardedRunner(guard).run_sync, lead(first), "Go.").lane) == "ask"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_stopped", [False, True])
def test_an_approval_inside_an_agent_used_as_a_tool(guard, monkeypatch, is_stopped, stream):
    worker, deployed = lead(agent(playing(Reply([call("deploy", "a")])))), []
    monkeypatch.setattr(script, "deploy", deployed.append)
    with guarded("ticket"):
        saved = GuardedRunner(guard).run_sync(worker, "Go.").to_state().to_string()

    async def resume():
        state = await agents.RunState.from_string(worker, saved)
        state.approve(*state.get_interruptions())
        await (streamed if stream else GuardedRunner.run)(GuardedRunner(guard), worker, state)

    if is_stopped:
        guard.run("ticket").stop()
        assert (str(stopped(asyncio.run, resume())), deployed) == ("cancelled", [])
    else:
        asyncio.run(resume())
        assert (summary(guard), deployed) == (("completed", 4, 440), ["a"])


@pytest.mark.parametrize("options", [{}, {"failure_error_function": None}])
@pytest.mark.parametrize("behaviour", ["run_llm_again", "stop_on_first_tool"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_guards_error_in_a_tool_reaches_the_caller_as_itself(guard, options, behaviour, stream):
    error = GuardUnavailable("Redis is away")

    @agents.function_tool(**options)
    def nested():
        raise error

    worker = agent(playing(Reply([("nested", {})])), nested, tool_use_behavior=behaviour)
    with pytest.raises(GuardUnavailable) as raised:
        asyncio.run((streamed if stream else GuardedRunner.run)(GuardedRunner(guard), worker, "Go."))
    assert (raised.value, summary(guard)) == (error, (None, 1, 110))


def test_a_saved_state_keeps_failures_but_not_their_text_and_resumes_after_a_handoff(guard, server):
    expert = agent(playing(None, Reply([call("boom", "a"), call("deploy", "b")])), name="expert")
    lead = agent(playing(Reply([("transfer_to_expert", {})])), handoffs=[expert])
    with guarded("ticket"):
        saved = GuardedRunner(guard).run_sync(lead, "Go.").to_state().to_string()
    assert "is broken" not in saved

    async def resume():
        state = await agents.RunState.from_string(lead, saved)
        state.reject(*state.get_interruptions())
        other = AsyncGuard.from_url(server.url)
        await GuardedRunner(other).run(lead, state)
        await other.aclose()

    asyncio.run(resume())
    assert summary(guard) == ("completed", 3, 330)
    errors = {entry.error for entry in admin.evidence(guard.run("ticket"))}
    assert errors == {None, "tool_error", "approval_rejected"}


def test_a_named_run_goes_on_from_a_plain_list_of_items(guard):
    def go_on(items):
        for _ in range(11):
            with guarded("ticket"), pytest.raises(agents.MaxTurnsExceeded) as cut:
                GuardedRunner(guard).run_sync(agent(stall), items, max_turns=1)
            items = items + [item.to_input_item() for item in cut.value.run_data.new_items]

    verdict = stopped(go_on, [{"role": "user", "content": "Go."}])
    assert (str(verdict), verdict.turns) == ("stuck/no_progress", 10)


def test_a_reused_context_does_not_bring_its_earlier_usage(guard):
    context = agents.RunContextWrapper(None)
    for _ in range(2):
        GuardedRunner(guard).run_sync(agent(playing()), "Go.", context=context)
    assert ([run.tokens for run in guard.runs()], context.usage.total_tokens) == ([110, 110], 220)


def test_a_stall_is_caught_when_the_server_keeps_the_history(guard):
    sent = []
    worker = agent(lambda seen: sent.append(seen) or Reply([call("read", "ab"[len(sent) % 2])]))
    verdict = stopped(GuardedRunner(guard).run_sync, worker, "Go.", conversation_id="conversation")
    assert (str(verdict), verdict.turns) == ("stuck/no_progress", 10)
    assert [len(seen) for seen in sent] == [1, 1, 1, 1, 1, 2, 2, 1, 1, 1]  # each reminder is sent once


@pytest.mark.parametrize("stream", [False, True])
def test_reminders_are_kept_in_a_session_and_in_the_input_list(guard, stream):
    sent, session, runner = [], agents.SQLiteSession("chat"), GuardedRunner(guard)

    def model(seen):
        sent.append(seen)
        return Reply([call("read", "a")]) if len(sent) in (2, 3, 4) else Reply()

    async def ask(prompt):
        if not stream:
            return await runner.run(agent(model), prompt, session=session)
        result = runner.run_streamed(agent(model), prompt, session=session)
        async for _ in result.stream_events():
            pass
        return result

    asyncio.run(ask("Hello."))
    listed = list(seen(asyncio.run(ask("Go.")).to_input_list()))
    stored = list(seen(asyncio.run(session.get_items())))
    session.close()
    assert is_reminder(sent[-1][-1].text)
    assert stored[:-1] == listed[:-1] == sent[-1]


def test_a_queued_message_does_not_escape_a_stop(guard):
    queue = agents.RunInputQueue()

    @agents.function_tool
    def interject():
        guard.run(next(iter(guard.runs())).id).stop()
        queue.add_input("Keep going.")

    worker = agent(playing(Reply([("interject", {})])), interject)
    verdict = stopped(GuardedRunner(guard).run_sync, worker, "Go.", run_config={"input_queue": queue})
    assert str(verdict) == "cancelled"


def test_an_agent_that_was_approved_as_a_tool_is_held_to_the_budget(guard):
    runner, worker = (
        GuardedRunner(guard, Policy(max_tokens=400, cache_read_weight=1)),
        lead(agent(stall), needs_approval=True),
    )
    state = runner.run_sync(worker, "Go.").to_state()
    state.approve(*state.get_interruptions())
    verdict = stopped(runner.run_sync, worker, state)
    assert (verdict.reason, verdict.tokens) == ("tokens", 440)


def at_a_tools_start(action):
    class Hooks(agents.RunHooks):
        async def on_tool_start(self, *_):
            action()

    return Hooks()


def test_an_agent_used_as_a_tool_does_not_revive_a_deleted_run(guard):
    hooks = at_a_tools_start(lambda: admin.delete(guard.run(only(guard).id)))
    with pytest.raises(RunNotFound):
        GuardedRunner(guard).run_sync(lead(agent(playing())), "Go.", hooks=hooks)
    assert list(guard.runs()) == []


def test_an_outage_as_an_agent_used_as_a_tool_starts_reaches_the_caller(guard, monkeypatch):
    def refuse_once(*_, **__):
        monkeypatch.undo()
        raise GuardUnavailable("Redis is away")

    hooks = at_a_tools_start(lambda: monkeypatch.setattr(type(guard.run("any")), "begin", refuse_once))
    with pytest.raises(GuardUnavailable):
        GuardedRunner(guard).run_sync(lead(agent(playing())), "Go.", hooks=hooks)
    assert summary(guard) == (None, 1, 110)


def test_an_agent_used_as_a_tool_goes_ahead_in_an_allowed_outage_and_may_reread(guard, tmp_path):
    reading, calls = playing(*(Reply([call("read", path)]) for path in "abcdef")), []

    class Freeze(agents.RunHooks):
        async def on_tool_start(self, *_):
            if calls:
                redis.process.send_signal(signal.SIGSTOP)

    def reader(seen):
        calls.append(seen)
        redis.process.send_signal(signal.SIGCONT)
        return reading(seen)

    with (
        RedisServer(tmp_path) as redis,
        Guard.from_url(redis.url, timeout=0.5, on_unavailable="allow") as own,
    ):
        GuardedRunner(own).run_sync(lead(agent(reader), Reply([ASK]), Reply([ASK])), "Go.", hooks=Freeze())
        assert summary(own) == ("completed", 17, 1870)


@pytest.mark.parametrize(
    ("policy", "behaviour", "expected"),
    [
        (None, "stop_on_first_tool", ("completed", 7, 770)),
        (Policy(max_turns=2), "run_llm_again", ("budget_exhausted/turns", 2, 220)),
        (Policy(max_tokens=400, cache_read_weight=1), "run_llm_again", ("budget_exhausted/tokens", 4, 440)),
    ],
)
def test_what_an_agent_used_as_a_tool_spends_after_an_approval_is_charged(guard, policy, behaviour, expected):
    worker = lead(agent(playing(Reply([call("deploy", "a")]), *(Reply([call("read", p)]) for p in "abcd"))))
    worker.tool_use_behavior = behaviour
    saved = GuardedRunner(guard, policy).run_sync(worker, "Go.").to_state().to_string()

    async def resume():
        state = await agents.RunState.from_string(worker, saved)
        state.approve(*state.get_interruptions())
        await GuardedRunner(guard).run(worker, state)

    with suppress(RunStopped):
        asyncio.run(resume())
    assert summary(guard) == expected


def spender(model):
    """$0.25 as gpt-4o, and $0.015 as gpt-4o-mini."""
    return agent(lambda seen: Reply(usage=(100_000, 0, 0)), priced_as=model)


@pytest.mark.parametrize("options", [{}, {"run_config": agents.RunConfig()}])
@pytest.mark.parametrize("models", [("gpt-4o", "gpt-4o-mini"), ("gpt-4o-mini", "gpt-4o")])
def test_agents_used_as_tools_at_the_same_time_have_each_their_own_price(guard, models, options):
    tools = [spender(model).as_tool(f"ask{n}", "Ask.", **options) for n, model in enumerate(models)]
    worker = agent(playing(Reply([(tool.name, ASK[1]) for tool in tools])), *tools)
    result = GuardedRunner(guard, Policy(max_cost=9)).run_sync(worker, "Go.")
    assert only(guard).cost == pytest.approx(0.265 + 2 * 0.000275)
    assert result.context_wrapper.usage.total_tokens == only(guard).tokens == 200_220


def test_the_requests_of_an_agent_used_as_a_tool_are_not_priced_as_one_long_prompt(guard):
    replies = Reply([call("read", "a")], usage=(150_000, 0, 0)), Reply(usage=(150_000, 0, 0))
    worker = lead(agent(playing(*replies), priced_as="claude-sonnet-4-5"), run_config=agents.RunConfig())
    GuardedRunner(guard, Policy(max_cost=9)).run_sync(worker, "Go.")
    each, as_one = (Usage(tokens).priced("claude-sonnet-4-5").cost for tokens in (150_000, 300_000))
    assert only(guard).cost == pytest.approx(float(2 * each) + 2 * 0.000275)
    assert only(guard).cost < as_one


@pytest.mark.parametrize("hidden", ["handoff", "tool"])
def test_a_model_behind_a_run_config_of_its_own_has_its_own_price(guard, hidden):
    dear, own = spender("gpt-4o"), {"run_config": agents.RunConfig()}
    if hidden == "handoff":
        first = playing(Reply([("transfer_to_worker", {})]))
        worker = lead(
            agent(first, name="cheap", priced_as="gpt-4o-mini", handoffs=[agents.handoff(dear)]), **own
        )
    else:
        worker = lead(
            agent(playing(Reply([ASK])), dear.as_tool("ask", "Ask.", **own), priced_as="gpt-4o-mini")
        )
    GuardedRunner(guard, Policy(max_cost=9)).run_sync(worker, "Go.")
    assert only(guard).cost == pytest.approx(0.25, abs=0.002)


@pytest.mark.parametrize(("lane", "tokens"), [("sub", [880]), ("", [880])])
def test_guarded_sub_agents_that_share_their_parents_context_are_charged_once(guard, lane, tokens):
    runner = GuardedRunner(guard)

    @agents.function_tool
    async def delegate(context: agents.RunContextWrapper, path: str):
        with script.delegate(lane and path):
            await runner.run(agent(playing(Reply([call("read", "a")]))), "sub", context=context)

    runner.run_sync(agent(playing(Reply([call("delegate", path) for path in "abc"])), delegate), "Go.")
    assert [run.tokens for run in guard.runs()] == tokens


@pytest.mark.parametrize("how", ["run", "run_sync", "stream"])
def test_the_last_reply_of_an_agent_whose_failure_ends_its_caller_is_charged(guard, how):
    runner, worker = GuardedRunner(guard), lead(agent(stall), max_turns=2, failure_error_function=None)
    with pytest.raises(agents.MaxTurnsExceeded):
        asyncio.run(
            streamed(runner, worker, "Go.") if how == "stream" else getattr(runner, how)(worker, "Go.")
        )
    assert summary(guard) == (None, 3, 330)


def test_a_blocking_guard_holds_up_only_the_event_loop_of_run_sync(server):
    threads = []
    with Guard.from_url(server.url, on_charge=lambda _: threads.append(threading.current_thread())) as guard:
        runner, agent = GuardedRunner(guard), agents.Agent("main", model=Model(playing()))
        with asyncio.Runner() as loop:
            runner.run_sync(agent, "Go.")
            loop.run(runner.run(agent, "Go."))
    assert [each is threading.current_thread() for each in threads] == [True, False]
