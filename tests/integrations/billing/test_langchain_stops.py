"""What LangChain hands over at a stop, and the way on, with its real models."""

import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from guard import LaneStopped, Policy, RunStopped, admin
from guard.integrations import guarded
from guard.integrations._core import NOT_RUN
from guard.integrations.langchain import GuardMiddleware
from tests.integrations.billing.on_langchain import APIS, THREAD, chat_model
from tests.integrations.billing.script import asks, playing, reads
from tests.integrations.frameworks.on_langchain_sync import Answer, question, read, tool
from tests.integrations.frameworks.script import only
from tests.support.provider import Reply

TWO_CALLS = Policy(max_tokens=1500, cache_read_weight=1)
ONE_LANE = Policy(on_lane_stuck="stop_lane")
STALL = [reads("a")] * 20


@pytest.fixture
def agent(guard, provider):
    def delegate(task: str):
        return agent().invoke(question(task))["messages"][-1].text

    def agent(policy=None, *tools, api="chat", before=(), after=(), **options):
        tools = [tool("read", read), tool("delegate", delegate), *tools]
        middleware = [*before, GuardMiddleware(guard, policy), *after]
        return create_agent(chat_model(provider.url, api), tools, middleware=middleware, **options)

    return agent


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    def invoke(graph, given):
        if request.param == "invoke":
            return graph.invoke(given, THREAD)
        return asyncio.run(graph.ainvoke(given, THREAD))

    return invoke


def stop_of(call, *arguments, error=RunStopped):
    with pytest.raises(error) as caught:
        call(*arguments)
    return caught.value


def results(messages):
    """Return the results' texts, having checked that each call has one, straight after its reply."""
    waiting = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
    assert not waiting
    return [message.text for message in messages if isinstance(message, ToolMessage)]


@pytest.mark.parametrize("api", APIS)
def test_a_stopped_history_goes_on_in_a_run_that_continues(agent, guard, provider, api):
    provider.play = playing(lead=[reads("a"), reads("b"), reads("c")])
    graph = agent(Policy(max_tokens=2500, cache_read_weight=1), api=api)
    stop = stop_of(graph.invoke, question("lead"))
    assert (results(stop.messages), stop.output) == ([read("a"), read("b"), NOT_RUN], None)
    assert stop_of(graph.invoke, {"messages": stop.messages}).run_id == stop.run_id

    run = guard.start("again", continues=stop.run_id)
    with guarded("again"):
        assert graph.invoke({"messages": stop.messages})["messages"][-1].text == "Done."
    assert (str(run.snapshot().verdict), run.snapshot().turns, len(provider.requests)) == ("completed", 1, 4)


@pytest.mark.parametrize("retries", [[], [ModelRetryMiddleware(initial_delay=0)]], ids=["plain", "retried"])
def test_an_answer_over_the_budget_is_kept(agent, invoke, provider, retries):
    provider.play = playing(lead=[reads("a")])
    stop = stop_of(invoke, agent(TWO_CALLS, before=retries), question("lead"))
    assert (stop.output, [each.text for each in stop.messages]) == ("Done.", ["lead", "", read("a"), "Done."])


def test_a_structured_answer_is_kept(agent, provider):
    provider.play = playing(lead=[reads("a"), Reply([("Answer", {"text": "Done."})])])
    stop = stop_of(agent(TWO_CALLS, response_format=ToolStrategy(Answer)).invoke, question("lead"))
    assert (stop.output, len(results(stop.messages))) == (Answer(text="Done."), 2)


def test_an_answer_under_a_warning_is_kept_and_can_be_accepted(agent, invoke, guard, provider):
    provider.play, graph = playing(lead=STALL[:5]), agent(checkpointer=InMemorySaver())
    stop = stop_of(invoke, graph, question("lead"))
    assert (stop.verdict.reason, stop.output, len(results(stop.messages))) == ("no_progress", "Done.", 5)
    run = guard.start("again", continues=stop.run_id)
    with guarded("again"):
        assert invoke(graph, None)["messages"] == stop.messages
    assert (str(run.snapshot().verdict), len(provider.requests)) == ("completed", 6)


def test_a_stream_keeps_its_history_at_a_stall(agent, provider):
    provider.play = playing(lead=STALL)
    stop = stop_of(list, agent().stream(question("lead"), stream_mode="messages"))
    assert (results(stop.messages), stop.output) == ([read("a")] * len(provider.requests), None)


def test_a_sub_agents_stop_has_its_parents_history_and_the_other_results(agent, invoke, provider):
    def note(id: Annotated[str, InjectedToolCallId]):
        return Command(update={"messages": [ToolMessage("Noted.", tool_call_id=id)]})

    calls = [*asks("delegate", "sub").calls, *reads("b").calls, ("note", {})]
    provider.play = playing(lead=[Reply(calls)], sub=STALL[:5])
    stop = stop_of(invoke, agent(None, tool("note", note)), question("lead"))
    assert (stop.messages[0].text, stop.output) == ("lead", None)
    assert results(stop.messages) == [NOT_RUN, read("b"), "Noted."]


def test_a_stop_during_a_wait_for_approval_keeps_the_history(agent, invoke, guard, provider):
    provider.play = playing(lead=[reads("a")])
    graph = agent(after=[HumanInTheLoopMiddleware({"read": True})], checkpointer=InMemorySaver())
    invoke(graph, question("lead"))
    guard.run(only(guard).id).stop()
    stop = stop_of(invoke, graph, Command(resume={"decisions": [{"type": "approve"}]}))
    assert results(stop.messages) == [NOT_RUN]


@pytest.mark.parametrize(("how", "turns"), [("checkpoint", 2), ("messages", 1)])
def test_a_checkpointed_thread_goes_on_from_a_stop_in_a_tool(agent, invoke, guard, provider, how, turns):
    provider.play = playing(lead=[asks("delegate", "sub")])
    graph = agent(Policy(max_turns=1), checkpointer=InMemorySaver())
    stop = stop_of(invoke, graph, question("lead"))
    run = guard.start("again", Policy(), continues=stop.run_id)
    with guarded("again"):
        messages = invoke(graph, {"messages": stop.messages} if how == "messages" else None)["messages"]
    assert (len(messages), results(messages)) == (4, [NOT_RUN if how == "messages" else "Done."])
    assert (str(run.snapshot().verdict), run.snapshot().turns) == ("completed", turns)


@pytest.mark.parametrize("replies", [5, 20], ids=["as it answers", "in its loop"])
def test_a_stuck_sub_agent_is_a_failed_call_of_its_parent(agent, invoke, guard, provider, replies):
    provider.play = playing(
        lead=[asks("delegate", "child")], child=[asks("delegate", "sub")], sub=STALL[:replies]
    )
    assert invoke(agent(ONE_LANE), question("lead"))["messages"][-1].text == "Done."
    run = only(guard)
    assert (str(run.verdict), (run.tokens, run.cost)) == ("completed", provider.bill)
    assert [lane.stopped for lane in run.lanes.values() if lane.stopped] == ["no_progress"]
    found = [entry.error for entry in admin.evidence(guard.run(run.id))]
    assert [code for code in found if code] == ["lane_stuck"]


def test_delegating_to_stuck_sub_agents_for_ever_is_one_cause(agent, provider):
    provider.play = playing(lead=[asks("delegate", f"sub {n}") for n in range(9)], sub=STALL[:5])
    verdict = stop_of(agent(ONE_LANE).invoke, question("lead")).verdict
    assert (verdict.reason, verdict.lane) == ("repeated_root_cause", "main")


def test_a_stopped_lane_without_a_parent_raises_with_its_history(agent, guard, provider):
    provider.play = playing(lead=STALL[:5])
    with guarded("ticket", lane="research"):
        stop = stop_of(agent(ONE_LANE).invoke, question("lead"), error=LaneStopped)
    assert (stop.output, len(results(stop.messages)), only(guard).verdict) == ("Done.", 5, None)
