"""The OpenAI Agents SDK's own ways to spend, against the provider's bill, and what a stop keeps."""

import asyncio
import threading
from contextvars import copy_context

import agents
import openai
import pytest

from guard import AsyncGuard, BudgetSpent, LaneStopped, Policy, RunStopped, SharedBudget, is_reminder
from guard.integrations import guarded
from guard.integrations._core import NOT_RUN
from guard.integrations.openai_agents import GuardedRunner
from tests.integrations.billing.on_openai_agents import APIS, ask, model
from tests.integrations.billing.script import playing, reads
from tests.integrations.frameworks.on_openai_agents import Answer, deploy, read
from tests.integrations.frameworks.script import only
from tests.support.provider import Reply
from tests.support.turns import stopped

on_both_apis = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
ASK = "ask", {"input": "sub"}


@pytest.fixture
def api():
    return "chat"


@pytest.fixture
def stream():
    return False


@pytest.fixture
def loop():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def agent(provider, api, loop):
    models = []

    def make(*tools, name="gpt-4o", max_retries=2, **options):
        models.append(model(provider.url, api, name, max_retries=max_retries))
        return agents.Agent(name.replace("-", "_"), model=models[-1], tools=[read, deploy, *tools], **options)

    yield make
    for each in models:
        loop.run(each._client.close())


@pytest.fixture
def run(guard, stream, loop):
    def run(agent, given="lead", policy=None, **options):
        return loop.run(
            ask(GuardedRunner(guard, policy), agent, given, stream, **options), context=copy_context()
        )

    return run


def counted(guard):
    return only(guard).tokens, only(guard).cost


@on_both_apis
@streamed_or_not
@pytest.mark.parametrize(("served", "cost"), [("priority", "0.00595"), ("default", "0.0035")])
def test_the_price_is_that_of_the_tier_that_served(agent, run, guard, provider, served, cost):
    reply = Reply(plain=1000, cached=0, output=100, fields={"service_tier": served})
    reply.billed, provider.play = (1100, cost), lambda request: reply
    run(agent(model_settings=agents.ModelSettings(extra_args={"service_tier": "priority"})))
    assert counted(guard) == provider.bill


@on_both_apis
@streamed_or_not
def test_a_stated_cost_wins(agent, run, guard, provider):
    provider.play = lambda request: Reply(usage={"cost": 0.5}, billed=(1050, "0.5"))
    run(agent())
    assert counted(guard) == provider.bill


@on_both_apis
@streamed_or_not
@pytest.mark.parametrize(("asked", "served"), [("my-deployment", "gpt-4o"), ("gpt-4o", "route-7")])
def test_the_price_is_that_of_the_name_that_is_known(agent, run, guard, provider, asked, served):
    provider.play = lambda request: Reply(fields={"model": served}, billed=(1050, "0.00225"))
    run(agent(name=asked), policy=Policy(max_cost=1))
    assert counted(guard) == provider.bill


@on_both_apis
@streamed_or_not
def test_a_reply_that_the_sdk_rejects_is_charged(agent, run, guard, provider, api):
    empty = {"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "length"}
    fields = {"choices": [empty]} if api == "chat" else {"status": "failed"}
    provider.play = lambda request: Reply(fields=fields)
    with pytest.raises(agents.ModelBehaviorError):
        run(agent())
    assert (counted(guard), only(guard).estimated_tokens) == (provider.bill, 0)


@streamed_or_not
def test_a_model_that_is_given_by_name_is_charged(agent, run, guard, provider):
    models = agents.OpenAIProvider(openai_client=agent().model._client, use_responses=False)
    run(agents.Agent("named", model="gpt-4o"), run_config=agents.RunConfig(model_provider=models))
    assert (counted(guard), only(guard).estimated_tokens) == (provider.bill, 0)


def test_a_stream_is_not_asked_for_usage_if_the_user_says_so(agent, guard, provider, loop):
    unasking = agent(model_settings=agents.ModelSettings(include_usage=False))
    loop.run(ask(GuardedRunner(guard), unasking, "lead", stream=True))
    assert provider.requests[0].body["stream_options"] == {"include_usage": False}
    assert only(guard).estimated_tokens == only(guard).tokens > 0


@on_both_apis
@pytest.mark.parametrize("how", ["cancel", "close"])
def test_an_abandoned_stream_is_estimated(agent, guard, server, provider, loop, how):
    provider.play = lambda request: Reply(text="word " * 500, plain=2000, cached=0, output=500)
    worker, is_read = agent(), asyncio.Event()
    whole = worker.model.stream_response

    async def stalling(*arguments, **named):
        async for event in whole(*arguments, **named):
            yield event
            if event.type == "response.output_text.delta":
                is_read.set()
                await asyncio.Event().wait()

    async def abandon():
        own = AsyncGuard.from_url(server.url)
        result = GuardedRunner(own).run_streamed(worker, "word " * 2000)
        reader = asyncio.ensure_future(read_all(result))
        await is_read.wait()
        (result if how == "cancel" else reader).cancel()
        await asyncio.wait([reader, result.run_loop_task])
        await own.aclose()

    async def read_all(result):
        return [event async for event in result.stream_events()]

    worker.model.stream_response = stalling
    loop.run(abandon())
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(provider.tokens, rel=0.5)


@streamed_or_not
def test_a_request_that_times_out_is_charged_for_its_input(agent, run, guard, provider):
    is_over = threading.Event()
    provider.play = lambda request: is_over.wait(10) and Reply()
    with pytest.raises(agents.ModelTimeoutError):
        run(agent(model_settings=agents.ModelSettings(timeout=0.2)), "word " * 2000)
    is_over.set()
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(2000, rel=0.5)


@streamed_or_not
def test_the_runners_own_retries_are_counted(agent, run, guard, provider):
    provider.play = lambda request: Reply(refusals=(500, 500))
    retry = agents.ModelRetrySettings(max_retries=2, policy=lambda _: agents.RetryDecision(True, delay=0))
    run(agent(max_retries=0, model_settings=agents.ModelSettings(retry=retry)))
    assert (counted(guard), only(guard).provider_retries) == (provider.bill, 2)


def test_a_call_that_is_refused_to_the_end_costs_only_its_retries(agent, run, guard, provider):
    provider.play = lambda request: Reply(refusals=(500,) * 3)
    with pytest.raises(openai.InternalServerError):
        run(agent())
    assert (only(guard).tokens, only(guard).provider_retries) == (0, 2)


@streamed_or_not
def test_each_agent_of_a_handoff_has_its_own_price(agent, run, guard, provider):
    provider.play = playing(lead=[Reply([("transfer_to_gpt_4o_mini", {})]), reads("a")])
    run(agent(handoffs=[agent(name="gpt-4o-mini")]))
    assert [request.body["model"] for request in provider.requests] == ["gpt-4o", *["gpt-4o-mini"] * 2]
    assert counted(guard) == provider.bill


@streamed_or_not
@pytest.mark.parametrize("options", [{}, {"run_config": agents.RunConfig()}, {"on_stream": lambda _: None}])
def test_agents_used_as_tools_are_watched_and_priced_at_any_depth(agent, run, guard, provider, options):
    deeper = "ask", {"input": "deepest"}
    provider.play = playing(lead=[Reply([ASK] * 2)], sub=[Reply([deeper])], deepest=[reads("a")])
    middle = agent(agent().as_tool("ask", "Ask.", **options), name="gpt-4o-mini")
    result = run(agent(middle.as_tool("ask", "Ask.", **options)))
    assert (counted(guard), only(guard).turns, len(only(guard).lanes)) == (provider.bill, 10, 5)
    assert result.context_wrapper.usage.total_tokens == provider.tokens


@streamed_or_not
def test_an_agent_used_as_a_tool_resumes_its_own_turn(agent, run, guard, provider, loop):
    provider.play = playing(lead=[Reply([ASK])], sub=[Reply([("deploy", {"path": "a"})]), reads("a")])
    lead = agent(agent(name="gpt-4o-mini").as_tool("ask", "Ask."))
    saved = run(lead, policy=Policy(max_attempts=1)).to_state().to_string()
    state = loop.run(agents.RunState.from_string(lead, saved))
    state.approve(*state.get_interruptions())
    assert run(lead, state).final_output == "Done."
    assert (counted(guard), only(guard).turns, len(only(guard).lanes)) == (provider.bill, 5, 2)


@streamed_or_not
@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize("in_parallel", [False, True])
def test_guardrail_agents_are_charged(agent, run, guard, provider, is_guarded, in_parallel):
    checker, runner = agent(name="gpt-4o-mini"), GuardedRunner(guard) if is_guarded else agents.Runner

    async def check(context, *_):
        await runner.run(checker, "check", context=context.context)
        return agents.GuardrailFunctionOutput(None, False)

    before, after = agents.InputGuardrail(check, run_in_parallel=in_parallel), agents.OutputGuardrail(check)
    run(agent(input_guardrails=[before], output_guardrails=[after]))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 3 if is_guarded else 1)


@streamed_or_not
def test_a_guardrail_that_trips_before_the_first_turn_is_charged(agent, run, guard, provider):
    async def check(*_):
        await agents.Runner.run(agent(), "check")
        return agents.GuardrailFunctionOutput(None, True)

    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        run(agent(input_guardrails=[agents.InputGuardrail(check, run_in_parallel=False)]))
    assert (counted(guard), len(provider.requests), only(guard).turns) == (provider.bill, 1, 0)


def test_an_agent_that_writes_the_instructions_is_charged(agent, run, guard, provider):
    async def instructions(context, worker):
        return (await agents.Runner.run(agent(), "write")).final_output

    run(agent(instructions=instructions))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 2)


def test_an_unguarded_agent_is_held_to_the_budget(agent, run, guard, provider):
    @agents.function_tool
    async def consult(context: agents.tool_context.ToolContext):
        await agents.Runner.run(agent(), "sub", run_config=context.run_config)

    provider.play = playing(lead=[Reply([("consult", {})])], sub=[reads(path) for path in "abcdefgh"])
    assert stopped(run, agent(consult), policy=Policy(max_cost=0.005)).reason == "cost"
    assert (counted(guard), len(provider.requests), only(guard).turns) == (provider.bill, 3, 1)


@pytest.mark.parametrize("how", ["shared context", "total", "reply"])
def test_figures_that_a_sub_agent_passes_on_count_once(agent, run, guard, provider, how):
    @agents.function_tool
    async def consult(context: agents.RunContextWrapper):
        result = await agents.Runner.run(agent(), "sub", context=context if "shared" in how else None)
        if "shared" not in how:
            context.usage.add((result.context_wrapper if how == "total" else result.raw_responses[0]).usage)

    provider.play = playing(lead=[Reply([("consult", {})])])
    assert run(agent(consult)).context_wrapper.usage.total_tokens == provider.tokens
    assert counted(guard) == provider.bill


def test_a_model_that_a_tool_calls_itself_is_charged_once_its_usage_is_added(agent, run, guard, provider):
    @agents.function_tool
    async def consult(context: agents.RunContextWrapper):
        request = None, "sub", agents.ModelSettings(), [], None, [], agents.ModelTracing.DISABLED
        context.usage.add((await agent().model.get_response(*request)).usage)

    provider.play = playing(lead=[Reply([("consult", {})])])
    run(agent(consult))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


def test_figures_that_a_tool_adds_by_hand_are_charged(agent, run, guard, provider):
    @agents.function_tool
    def consult(context: agents.RunContextWrapper):
        context.usage.add(agents.Usage(requests=1, input_tokens=100_000, total_tokens=100_000))

    provider.play = playing(lead=[Reply([("consult", {})])])
    run(agent(consult))
    assert counted(guard) == (provider.tokens + 100_000, pytest.approx(provider.bill[1] + 0.25))


@pytest.mark.parametrize("api", ["responses"])
def test_a_sessions_compaction_is_charged_at_its_models_price(agent, run, guard, provider):
    async def compact(**_):
        usage = {"input_tokens": 100_000, "output_tokens": 0, "total_tokens": 100_000}
        return openai.types.responses.CompactedResponse.construct(output=[], usage=usage)

    worker, stored = agent(name="gpt-4o-mini"), agents.SQLiteSession("chat")
    client = worker.model._client
    client.responses.compact = compact
    session = agents.OpenAIResponsesCompactionSession(
        "chat", stored, client=client, model="gpt-4o", should_trigger_compaction=lambda _: True
    )
    run(worker, session=session)
    stored.close()
    assert counted(guard) == (provider.tokens + 100_000, pytest.approx(provider.bill[1] + 0.25))


def test_an_agent_outside_a_guarded_invocation_is_left_alone(agent, run, guard, provider, loop):
    worker = agent()
    run(worker)
    result = loop.run(ask(agents.Runner, worker, "lead", stream=True))
    assert "stream_options" not in provider.requests[-1].body
    assert (only(guard).tokens, result.final_output) == (provider.tokens / 2, "Done.")


def stop_of(run, *arguments, **options):
    with pytest.raises(RunStopped) as raised:
        run(*arguments, **options)
    return raised.value


def results(items):
    """Return the tools' results, having checked that each call has one."""
    calls, outputs = (
        [item for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    assert sorted(item["call_id"] for item in calls) == sorted(item["call_id"] for item in outputs)
    return [item["output"] for item in outputs]


@on_both_apis
@streamed_or_not
@pytest.mark.parametrize(
    ("policy", "last"), [(Policy(max_turns=2), "the text of b"), (Policy(max_cost=0.003), NOT_RUN)]
)
def test_a_stop_keeps_a_history_that_can_be_sent_again(agent, run, provider, policy, last):
    provider.play = playing(lead=[reads("a"), reads("b")])
    stop = stop_of(run, agent(), policy=policy)
    assert (results(stop.messages), stop.output) == (["the text of a", last], None)
    assert run(agent(), stop.messages).final_output == "Done."
    assert (len(provider.requests), provider.requests[-1].replies) == (3, 2)


@pytest.mark.parametrize("policy", [Policy(max_turns=2), Policy(max_cost=0.003)])
def test_a_new_run_continues_a_stopped_one_from_its_history(agent, run, guard, provider, policy):
    provider.play = playing(lead=[reads("a"), reads("b")])
    stop = stop_of(run, agent(), policy=policy)
    again = guard.start("again", continues=stop.run_id)
    with guarded("again"):
        run(agent(), stop.messages)
    assert (str(again.snapshot().verdict), again.snapshot().turns) == ("completed", 1)


def test_a_stalls_history_has_its_reminders(agent, run, provider):
    provider.play = lambda request: reads("a")
    stop = stop_of(run, agent())
    assert len(results(stop.messages)) == len(provider.requests)
    assert any(is_reminder(item.get("content")) for item in stop.messages)


@streamed_or_not
@pytest.mark.parametrize(("text", "output"), [('{"text": "Paid."}', Answer(text="Paid.")), ("Paid.", None)])
def test_a_stop_keeps_the_answer_that_spent_the_budget(agent, run, provider, text, output):
    provider.play = lambda request: Reply(text=text)
    stop = stop_of(run, agent(output_type=Answer), policy=Policy(max_cost=0.001))
    assert (stop.output, stop.messages[-1]["content"][0]["text"]) == (output, text)


@streamed_or_not
def test_a_stop_keeps_an_answer_given_under_a_warning(agent, run, provider):
    provider.play = lambda request: Reply() if "nothing new" in str(request.body) else reads("a")
    stop = stop_of(run, agent())
    assert (stop.verdict.outcome, stop.output, stop.messages[-1]["role"]) == ("stuck", "Done.", "assistant")


@streamed_or_not
def test_a_stop_keeps_only_an_answer_that_the_guardrails_have_passed(agent, run):
    async def consult(*_):
        await agents.Runner.run(agent(), "check")

    def ask_with(check):
        return run(agent(output_guardrails=[agents.OutputGuardrail(check)]), policy=Policy(max_cost=0.001))

    assert stop_of(ask_with, lambda *_: agents.GuardrailFunctionOutput(None, False)).output == "Done."
    assert stop_of(ask_with, consult).output is None
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        ask_with(lambda *_: agents.GuardrailFunctionOutput(None, True))


@streamed_or_not
@pytest.mark.parametrize("options", [{}, {"failure_error_function": None}])
def test_a_sub_agents_stop_has_its_parents_history(agent, run, provider, options):
    provider.play = playing(lead=[Reply([("read", {"path": "a"}), ASK])], sub=[reads("b"), reads("c")])
    stop = stop_of(run, agent(agent().as_tool("ask", "Ask.", **options)), policy=Policy(max_turns=3))
    assert (stop.messages[0]["content"], stop.output) == ("lead", None)
    assert results(stop.messages)[:-1] == ["the text of a"]


@streamed_or_not
def test_a_stop_on_resuming_has_the_saved_history(agent, run, guard, provider, loop):
    provider.play, worker = playing(lead=[reads("a"), Reply([("deploy", {"path": "a"})])]), agent()
    with guarded("waiting"):
        state = loop.run(agents.RunState.from_string(worker, run(worker).to_state().to_string()))
    state.approve(*state.get_interruptions())
    guard.run("waiting").stop()
    stop = stop_of(run, worker, state)
    assert (stop.messages[0]["content"], results(stop.messages)) == ("lead", ["the text of a", NOT_RUN])


@streamed_or_not
@pytest.mark.parametrize("how", ["as_tool", "raising", "own words", "function"])
def test_a_stuck_sub_agent_is_a_failed_call_and_its_parent_goes_on(agent, run, guard, provider, how):
    @agents.function_tool
    async def ask(input: str):
        await GuardedRunner(guard).run(agent(), input)

    options = {"raising": None, "own words": lambda *_: "Sorry."}
    options = {"failure_error_function": options[how]} if how in options else {}
    provider.play = playing(lead=[Reply([ASK])], sub=[reads("a")] * 20)
    lead = agent(ask if how == "function" else agent().as_tool("ask", "Ask.", **options))
    result = run(lead, policy=Policy(on_lane_stuck="stop_lane"))
    [text] = results(result.to_input_list())
    assert (result.final_output, "stuck (no_progress)" in text) == ("Done.", True)
    assert (counted(guard), str(only(guard).verdict)) == (provider.bill, "completed")
    assert {lane.stopped for lane in only(guard).lanes.values()} == {None, "no_progress"}


def test_a_parent_whose_sub_agents_all_get_stuck_is_stopped_for_that(agent, run, provider):
    provider.play = playing(
        lead=[Reply([("ask", {"input": f"sub {n}"})]) for n in range(9)], sub=[reads("a")] * 20
    )
    stop = stop_of(run, agent(agent().as_tool("ask", "Ask.")), policy=Policy(on_lane_stuck="stop_lane"))
    assert (stop.verdict.reason, stop.verdict.lane) == ("repeated_root_cause", "main")
    assert "`ask` has failed with `lane_stuck`" in str(stop.messages)


def test_a_stopped_lane_keeps_its_work(agent, run, provider):
    provider.play = lambda request: reads("a")
    with guarded("shared", lane="side"), pytest.raises(LaneStopped) as raised:
        run(agent(), policy=Policy(on_lane_stuck="stop_lane"))
    assert len(results(raised.value.messages)) == len(provider.requests)


def test_what_a_hook_adds_before_a_start_that_is_refused_is_charged(agent, run, guard):
    class Screen(agents.RunHooks):
        async def on_agent_start(self, context, agent):
            context.usage.add(agents.Usage(requests=1, input_tokens=70, total_tokens=70))

    policy = Policy(shared=[SharedBudget("tenant", "total", max_runs=1, name="plan")])
    guard.start("earlier", policy, {"tenant": "acme"})
    with guarded(labels={"tenant": "acme"}), pytest.raises(BudgetSpent):
        run(agent(), policy=policy, hooks=Screen())
    assert guard.budget("plan", "acme").status().tokens == 70
