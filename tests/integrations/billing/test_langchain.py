"""What is particular to LangChain's real models, and to deepagents, against the provider's bill."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace

import openai
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent, before_model
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from guard import BudgetSpent, Guard, Policy, RunStopped, SharedBudget
from guard.integrations import guarded
from guard.integrations.langchain import GuardMiddleware
from tests.integrations.billing.on_langchain import THREAD, chat_model
from tests.integrations.billing.script import asks, playing, reads
from tests.integrations.frameworks.on_langchain_sync import question, read, tool
from tests.integrations.frameworks.script import only
from tests.support.provider import Reply
from tests.support.servers import RedisServer
from tests.support.turns import stopped, story

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|stream_events)")

READ = tool("read", read)


def counted(guard):
    return only(guard).tokens, only(guard).cost


@pytest.fixture
def model(provider):
    return chat_model(provider.url, "chat")


@pytest.fixture
def agent(guard):
    def agent(model, *tools, before=(), policy=None, **options):
        middleware = [*before, GuardMiddleware(guard, policy)]
        return create_agent(model, [READ, *tools], middleware=middleware, **options)

    return agent


async def astream(graph, given):
    return [part async for part in graph.astream(given, stream_mode="messages")]


async def astream_events(graph, given):
    return [event async for event in graph.astream_events(given, version="v2")]


STREAMS = {
    "stream": lambda graph, given: list(graph.stream(given, stream_mode="messages")),
    "astream": lambda graph, given: asyncio.run(astream(graph, given)),
    "astream_events": lambda graph, given: asyncio.run(astream_events(graph, given)),
    "protocol events": lambda graph, given: list(graph.stream_events(given, version="v3")),
}


def usage_asked(provider):
    return [request.body.get("stream_options", {}).get("include_usage") for request in provider.requests]


@pytest.mark.parametrize("how", STREAMS)
def test_every_kind_of_stream_is_asked_for_its_usage(agent, model, guard, provider, how):
    provider.play = playing(lead=[reads("a")])
    STREAMS[how](agent(model), question("lead"))
    assert (counted(guard), usage_asked(provider)) == (provider.bill, [True, True])


@pytest.mark.parametrize("how", STREAMS)
def test_every_kind_of_stream_is_estimated_if_it_is_cut_off(agent, model, guard, provider, how):
    provider.play = lambda request: Reply(
        text="word " * 2000, plain=50, cached=0, output=2000, is_cut_off=True
    )
    with pytest.raises(Exception, match=r"(?i)connection"):
        STREAMS[how](agent(model), question("lead"))
    assert only(guard).estimated_tokens == pytest.approx(provider.tokens, rel=0.5)


@pytest.mark.parametrize("how", ["stream", "astream"])
def test_a_server_that_refuses_is_asked_once(agent, model, guard, provider, how):
    provider.accepts_stream_options, provider.play = False, playing(lead=[reads("a")])
    STREAMS[how](agent(model), question("lead"))
    provider.accepts_stream_options = True
    STREAMS[how](agent(model), question("lead"))
    assert usage_asked(provider) == [None] * 4


def test_another_bad_request_is_not_taken_for_a_refusal(agent, model, provider):
    provider.play = playing(bad=[Reply(refusals=(400, 400))])
    with pytest.raises(openai.BadRequestError):
        STREAMS["stream"](agent(model), question("bad"))
    STREAMS["stream"](agent(model), question("good"))
    assert usage_asked(provider) == [True]


def test_a_stream_is_not_asked_if_it_is_unguarded_or_its_user_said_no(agent, model, guard, provider):
    STREAMS["stream"](agent(chat_model(provider.url, "chat", stream_usage=False)), question("lead"))
    STREAMS["stream"](create_agent(model), question("lead"))
    list(model.stream("lead"))
    assert usage_asked(provider) == [None] * 3
    assert only(guard).estimated_tokens == only(guard).tokens > 0


HOUR = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 10_000}
ITERATIONS = [
    {"type": "compaction", "input_tokens": 50_000, "output_tokens": 1000},
    {"type": "message", "input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 50},
]
# The plain reply costs $0.00213 at Anthropic, and $0.00225 at OpenAI.
SURCHARGES = {
    "an hour's cache": (
        "messages",
        Reply(
            usage={"cache_creation_input_tokens": 10_000, "cache_creation": HOUR}, billed=(11_050, "0.06213")
        ),
    ),
    "web searches": (
        "messages",
        Reply(usage={"server_tool_use": {"web_search_requests": 14}}, billed=(1050, "0.14213")),
    ),
    "compaction": ("messages", Reply(usage={"iterations": ITERATIONS}, billed=(52_050, "0.16713"))),
    "a gateway's cost": ("chat", Reply(usage={"cost": 0.5}, billed=(1050, "0.5"))),
    "priority, chat": ("chat", Reply(fields={"service_tier": "priority"}, billed=(1050, "0.003825"))),
    "priority, responses": (
        "responses",
        Reply(fields={"service_tier": "priority"}, billed=(1050, "0.003825")),
    ),
}


@pytest.mark.parametrize("how", ["invoke", "stream", "astream"])
@pytest.mark.parametrize("case", SURCHARGES)
def test_surcharges_are_charged(agent, guard, provider, case, how):
    api, reply = SURCHARGES[case]
    provider.play = lambda request: replace(reply, refusals=(500,))
    STREAMS.get(how, Pregel.invoke)(agent(chat_model(provider.url, api)), question("lead"))
    assert (counted(guard), only(guard).provider_retries) == (provider.bill, 1)


def test_the_retries_of_a_call_that_fails_are_counted(agent, model, guard, provider):
    provider.play = lambda request: Reply(refusals=(500,) * 3)
    with pytest.raises(openai.InternalServerError):
        agent(model, policy=Policy(max_cost=1)).invoke(question("lead"))
    assert (only(guard).provider_retries, only(guard).tokens, only(guard).verdict) == (2, 0, None)


def consulting(provider, function=None, **options):
    provider.play = playing(lead=[asks("consult", "sub")], long=[Reply(text="word " * 100)])
    return tool("consult", function, **options)


def test_calls_beside_a_stream_or_in_a_batch_are_each_charged(agent, model, guard, provider):
    def consult(task: str):
        for _ in model.stream(task):
            model.invoke(task)
        model.generate([[AIMessage("Hello."), *model._convert_input(task).to_messages()]] * 3)

    agent(model, consulting(provider, consult)).invoke(question("lead"))
    assert (counted(guard), len(provider.requests) > 6) == (provider.bill, True)


def test_a_stream_that_a_tool_abandons_is_estimated(agent, model, guard, provider):
    def consult(task: str):
        return next(model.stream("long")).text

    agent(model, consulting(provider, consult)).invoke(question("lead"))
    assert only(guard).tokens - 2100 == only(guard).estimated_tokens >= 100


def test_a_stream_is_estimated_if_the_agent_is_cancelled_during_it(agent, guard, provider):
    provider.play = lambda request: Reply(text="word " * 100)

    class Slow(type(chat_model(provider.url, "chat"))):
        async def _astream(self, *arguments, **options):
            async for chunk in super()._astream(*arguments, **options):
                yield chunk
                has_streamed.set()
                await asyncio.Event().wait()

    async def cancel():
        slow = Slow(model="gpt-4o", base_url=f"{provider.url}/v1", api_key="-", streaming=True)
        job = asyncio.create_task(agent(slow).ainvoke(question("lead")))
        await has_streamed.wait()
        job.cancel()
        await asyncio.wait([job])

    has_streamed = asyncio.Event()
    asyncio.run(cancel())
    assert only(guard).tokens == only(guard).estimated_tokens >= 100


def test_a_request_is_estimated_if_the_agent_is_cancelled_before_its_reply(agent, model, guard, provider):
    has_arrived, is_over = threading.Event(), threading.Event()
    provider.play = lambda request: has_arrived.set() or (is_over.wait(30) and Reply())

    async def cancel():
        job = asyncio.create_task(agent(model).ainvoke(question("word " * 2000)))
        await asyncio.to_thread(has_arrived.wait, 30)
        job.cancel()
        await asyncio.wait([job])

    asyncio.run(cancel())
    is_over.set()
    assert only(guard).tokens == only(guard).estimated_tokens == pytest.approx(2500, rel=0.1)


def test_a_reply_that_the_sdk_cannot_parse_is_charged(agent, model, guard, provider):
    class Place(BaseModel):
        city: str

    def consult(task: str):
        with pytest.raises(ValueError, match="Invalid JSON"):
            model.with_structured_output(Place).invoke(task)

    agent(model, consulting(provider, consult)).invoke(question("lead"))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


def test_a_call_that_a_tool_leaves_for_later_is_charged(agent, model, guard, provider):
    has_answered, jobs = asyncio.Event(), []

    async def later(task):
        await has_answered.wait()
        await model.ainvoke(task)

    async def consult(task: str):
        jobs.append(asyncio.create_task(later(task)))

    async def main():
        await agent(model, consulting(provider, coroutine=consult)).ainvoke(question("lead"))
        has_answered.set()
        await jobs[0]

    asyncio.run(main())
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


def test_a_check_that_ends_the_agent_before_its_first_turn_is_charged(agent, model, guard, provider):
    @before_agent(can_jump_to=["end"])
    def screen(state, runtime):
        return {"messages": [AIMessage(model.invoke("screen").text)], "jump_to": "end"}

    agent(model, before=[screen]).invoke(question("lead"))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 1)


def test_a_summary_before_a_turn_that_is_refused_is_charged(agent, model, guard, provider):
    @before_model
    def summarize(state, runtime):
        model.invoke("summary")

    guard.start("ticket").stop()
    with guarded("ticket"):
        stopped(agent(model, before=[summarize]).invoke, question("lead"))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 1)


TENANTS = Policy(shared=[SharedBudget("tenant", "total", max_runs=1, name="plan")])
INVOKES = {"invoke": Pregel.invoke, "ainvoke": lambda *given: asyncio.run(Pregel.ainvoke(*given))}


@pytest.mark.parametrize("how", INVOKES)
@pytest.mark.parametrize("run_id", [None, "ticket"])
def test_a_summary_before_a_start_that_is_refused_is_charged(agent, model, guard, provider, run_id, how):
    @before_model
    def summarize(state, runtime):
        list(model.stream("summary"))

    guard.start("earlier", TENANTS, {"tenant": "acme"})
    with guarded(run_id, labels={"tenant": "acme"}), pytest.raises(BudgetSpent):
        INVOKES[how](agent(model, before=[summarize], policy=TENANTS), question("lead"))
    assert (guard.budget("plan", "acme").status().cost, len(provider.requests)) == (provider.bill[1], 1)
    [run] = [run for run in guard.runs() if run.id != "earlier"]
    assert (run.id != run_id, run.verdict.outcome, run.estimated_tokens) == (True, "failed", 0)


@pytest.mark.parametrize("how", INVOKES)
@pytest.mark.parametrize("run_id", [None, "ticket"])
@pytest.mark.parametrize("ending", [lambda: 1 / 0, lambda: interrupt("Sure?")], ids=["fails", "waits"])
def test_a_check_is_charged_though_no_hook_of_the_guard_follows(
    agent, model, guard, provider, ending, run_id, how
):
    @before_agent
    def screen(state, runtime):
        model.invoke("screen")
        ending()

    with guarded(run_id), suppress(ZeroDivisionError):
        INVOKES[how](agent(model, before=[screen], checkpointer=InMemorySaver()), question("lead"), THREAD)
    assert (counted(guard), len(provider.requests)) == (provider.bill, 1)
    assert (only(guard).verdict is None) == bool(run_id)  # a named run may be resumed


@pytest.mark.parametrize("how", INVOKES)
@pytest.mark.parametrize(
    "breakpoint",
    [{"interrupt_before": ["tools"]}, {"interrupt_after": ["model"]}, {"interrupt_after": ["tools"]}],
    ids=str,
)
def test_a_breakpoint_pauses(agent, model, guard, provider, breakpoint, how):
    provider.play = playing(lead=[reads("a"), reads("b")])
    lead = agent(model, policy=Policy(max_attempts=1), checkpointer=InMemorySaver(), **breakpoint)
    INVOKES[how](lead, question("lead"), THREAD)
    while lead.get_state(THREAD).next:
        assert only(guard).paused
        INVOKES[how](lead, None, THREAD)
    run = only(guard)
    assert (counted(guard), str(run.verdict), run.turns) == (provider.bill, "completed", 3)


def test_an_allowed_outage_does_not_fail_a_breakpoint(model, provider, tmp_path):
    provider.play = playing(lead=[asks("unplug", "redis")])
    with RedisServer(tmp_path) as server, Guard.from_url(server.url, on_unavailable="allow") as guard:
        unplug = tool("unplug", lambda task: server.kill())
        lead = create_agent(model, [unplug], middleware=[GuardMiddleware(guard)], interrupt_after=["tools"])
        assert lead.invoke(question("lead"))["messages"][-1].name == "unplug"


def test_a_breakpoint_after_the_answer_is_no_stop(agent, model, guard):
    lead = agent(model, checkpointer=InMemorySaver(), interrupt_after="*")
    lead.invoke(question("lead"), THREAD)
    assert lead.invoke(None, THREAD)["messages"][-1].text == "Done."
    assert str(only(guard).verdict) == "completed"


def test_a_breakpoint_before_a_new_questions_first_turn_is_no_stop(agent, model, guard):
    lead = agent(model, checkpointer=InMemorySaver(), interrupt_before=["model"])
    for _ in range(2):
        lead.invoke(question("lead"), THREAD)
        lead.invoke(None, THREAD)
    assert [str(run.verdict) for run in guard.runs()] == ["completed"] * 2


def test_a_breakpoint_after_a_sub_agents_answer_does_not_leave_the_run_paused(agent, model, guard, provider):
    provider.play = playing(lead=[asks("delegate", "sub"), asks("look", "clock")])
    sub_agent, paused = agent(model, interrupt_after=["model"]), []
    delegate = tool("delegate", lambda task: sub_agent.invoke(question(task))["messages"][-1].text)
    look = tool("look", lambda task: paused.append(only(guard).paused))
    lead = agent(model, delegate, look, checkpointer=InMemorySaver())
    lead.invoke(question("lead"), THREAD)
    assert only(guard).paused
    lead.invoke(None, THREAD)
    assert (paused, str(only(guard).verdict)) == ([False], "completed")


@pytest.mark.parametrize("how", INVOKES)
@pytest.mark.parametrize("is_breakpoint", [False, True], ids=["interrupt", "breakpoint"])
def test_a_run_that_a_check_has_started_is_paused_by_a_wait(agent, model, guard, is_breakpoint, how):
    @before_agent
    def screen(state, runtime):
        model.invoke("screen")
        if not is_breakpoint:
            interrupt("Sure?")

    breakpoints = ["model"] if is_breakpoint else []
    lead = agent(model, before=[screen], checkpointer=InMemorySaver(), interrupt_before=breakpoints)
    with guarded("ticket"):
        INVOKES[how](lead, question("lead"), THREAD)
        assert only(guard).paused
        INVOKES[how](lead, None if is_breakpoint else Command(resume="Yes."), THREAD)
    assert story(guard.run("ticket")) == ["started", "paused", "resumed", "terminated"]


def test_a_sub_agent_that_waited_for_a_person_goes_on_in_its_lane(agent, model, guard, provider):
    provider.play = playing(lead=[asks("delegate", "sub")], sub=[asks("confirm", "it")])
    sub_agent = agent(model, tool("confirm", lambda task: interrupt(task)))
    delegate = tool("delegate", lambda task: sub_agent.invoke(question(task))["messages"][-1].text)
    lead = agent(model, delegate, policy=Policy(max_attempts=1), checkpointer=InMemorySaver())
    lead.invoke(question("lead"), THREAD)
    assert only(guard).paused
    lead.invoke(Command(resume="Yes."), THREAD)
    run = only(guard)
    assert (counted(guard), str(run.verdict), run.paused) == (provider.bill, "completed", False)
    assert [lane.turn for lane in run.lanes.values()] == [2, 2]


def test_a_sub_agent_that_middleware_invokes_joins_the_run(agent, model, guard, provider):
    @before_model
    def review(state, runtime):
        if len(state["messages"]) > 1:
            agent(model).invoke(question("review"))

    provider.play = playing(lead=[reads("a")])
    with guarded("ticket"):
        agent(model, before=[review]).invoke(question("lead"))
    assert (counted(guard), str(only(guard).verdict), only(guard).turns) == (provider.bill, "completed", 3)


def test_a_stop_that_passes_through_before_the_first_turn_has_the_agents_messages(agent, model):
    @before_agent
    def screen(state, runtime):
        agent(model, policy=Policy(max_tokens=1)).invoke(question("screen"))

    with pytest.raises(RunStopped) as stop:
        agent(model, before=[screen]).invoke(question("lead"))
    assert [message.text for message in stop.value.messages] == ["lead"]


def task(kind):
    return Reply([("task", {"description": "sub", "subagent_type": kind})])


@pytest.fixture
def deep_agent(guard, model):
    def deep_agent(policy=None):
        middleware = [GuardMiddleware(guard, policy)]
        subagents = [
            {"name": "watched", "description": "-", "system_prompt": "-", "middleware": middleware},
            {"name": "fork", "description": "-", "mode": "fork"},
        ]
        return create_deep_agent(model, [READ], middleware=middleware, subagents=subagents)

    return deep_agent


@pytest.mark.parametrize(("kind", "turns"), [("general-purpose", 2), ("watched", 4), ("fork", 4)])
def test_a_deep_agents_sub_agents_are_inside_its_run(deep_agent, guard, provider, kind, turns):
    replies = iter([Reply(task(kind).calls * 2), *[Reply()] * 3])
    provider.play = lambda request: next(replies)
    with guarded(labels={"tenant": "acme"}):
        STREAMS["stream"](deep_agent(), question("lead"))
    run = only(guard)
    assert (counted(guard), len(provider.requests)) == (provider.bill, 4)
    assert (str(run.verdict), run.turns, run.labels) == ("completed", turns, {"tenant": "acme"})


@pytest.mark.parametrize("kind", ["general-purpose", "watched", "fork"])
def test_a_deep_agents_endless_sub_agent_ends_at_its_budget(deep_agent, guard, provider, kind):
    provider.play = lambda request: reads(str(len(provider.requests))) if provider.requests else task(kind)
    assert stopped(deep_agent(Policy(max_cost=0.01)).invoke, question("lead")).reason == "cost"
    assert (counted(guard), len(provider.requests)) == (provider.bill, 5)
