"""What a stop leaves of a Pydantic AI agent's work, and how a stuck sub-agent reaches its parent."""

import asyncio

import pytest
from pydantic_ai import Agent, ModelRetry, RunContext, Tool, ToolReturnPart

from guard import LaneStopped, Policy, RunStopped, admin
from guard.integrations import guarded
from guard.integrations._core import NOT_RUN
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.billing.on_pydantic_ai import drain
from tests.integrations.frameworks.on_pydantic_ai import Answer, Scripted, ShowErrors, seen
from tests.integrations.frameworks.script import Reply, call, only, playing, read, stall
from tests.integrations.frameworks.test_pydantic_ai import Apologize

ONE_REPLY = Policy(max_tokens=150, cache_read_weight=1)
once = playing(Reply([call("read", "a")]))


async def whole(agent, prompt="Go.", **options):
    return (await agent.run(prompt, **options)).output


async def with_events(agent):
    return await whole(agent, event_stream_handler=drain)


async def streamed(agent):
    async with agent.run_stream("Go.") as stream:
        return await stream.get_output()


async def stepped(agent):
    async with agent.iter("Go.") as run:
        async for _ in run:
            pass


in_every_way = pytest.mark.parametrize("invoke", [whole, with_events, streamed, stepped])


@pytest.fixture
def agent(guard):
    def build(model, policy=None, *others, tool=read, **options):
        capabilities = [GuardCapability(guard, policy), *others]
        return Agent(Scripted(model), tools=[Tool(tool, name="read")], capabilities=capabilities, **options)

    return build


def stop_of(invocation, kind=RunStopped):
    with pytest.raises(kind) as stop:
        asyncio.run(invocation)
    return stop.value


def roles(messages):
    return [message.role for message in seen(messages)]


def assert_resumable(agent, stop):
    """A new run takes the history with or without a prompt, and sends it with every call answered."""

    def answer(sent):
        assert sent[: len(history)] == history
        return Reply()

    history = seen(stop.messages)
    calls = sum(len(each.tool_calls) for each in stop.messages if each.kind == "response")
    assert roles(stop.messages).count("tool") == calls
    for prompt in None, "Sum up.":
        with guarded(f"after {prompt}"):
            assert asyncio.run(whole(agent(answer), prompt, message_history=stop.messages)) == "Done."


@in_every_way
def test_a_stall_leaves_the_history_with_its_last_results(agent, guard, invoke):
    stop = stop_of(invoke(agent(stall, None, Apologize())))
    steps = [role for role in roles(stop.messages) if role != "user"]
    assert (steps, stop.output) == (["assistant", "tool"] * only(guard).turns, None)
    assert_resumable(agent, stop)


@in_every_way
@pytest.mark.parametrize(("kind", "answer"), [(str, "Done."), (Answer, Answer(text="Done."))])
def test_the_answer_that_spends_the_budget_is_kept(agent, invoke, kind, answer):
    stop = stop_of(invoke(agent(once, ONE_REPLY, output_type=kind)))
    assert (stop.verdict.reason, stop.output) == ("tokens", answer)
    assert roles(stop.messages)[:4] == ["user", "assistant", "tool", "assistant"]


@in_every_way
def test_the_reply_that_spends_the_budget_is_kept_and_its_tools_do_not_run(agent, invoke):
    ran, model = [], playing(Reply([call("read", "a")]), Reply([call("read", "b"), call("missing", "c")]))
    stop = stop_of(invoke(agent(model, ONE_REPLY, tool=lambda path: ran.append(path))))
    assert (ran, roles(stop.messages).count("assistant"), stop.output) == (["a"], 2, None)
    assert_resumable(agent, stop)


def test_no_output_function_runs_after_a_stop(agent):
    def send(text: str):
        pytest.fail("it ran")

    stop = stop_of(whole(agent(once, ONE_REPLY, output_type=send)))
    assert (roles(stop.messages).count("assistant"), stop.output) == (2, None)
    assert_resumable(agent, stop)


@pytest.mark.parametrize("retries", [0, 1])
def test_an_answer_that_a_validator_rejects_is_no_output(agent, retries):
    picky = agent(once, ONE_REPLY, retries=retries)

    @picky.output_validator
    def reject(answer):
        raise ModelRetry("Again.")

    assert stop_of(whole(picky)).output is None


def test_the_result_of_the_tool_that_spends_the_budget_is_kept(agent):
    async def consult(ctx: RunContext, path: str):
        return await whole(Agent(Scripted(playing())), usage=ctx.usage)

    stop = stop_of(whole(agent(once, ONE_REPLY, tool=consult)))
    assert seen(stop.messages)[-1] == ("tool", "Done.")


def test_a_stop_in_a_sub_agent_leaves_the_parents_work(agent):
    async def delegate(path: str):
        return await whole(agent(playing()), "sub")

    stop = stop_of(whole(agent(once, ONE_REPLY, tool=delegate)))
    assert (seen(stop.messages), stop.output) == (
        [("user", "Go."), ("assistant", ""), ("tool", NOT_RUN)],
        None,
    )
    assert_resumable(agent, stop)


def test_a_run_that_has_ended_leaves_the_question(agent, guard):
    guard.start("r").fail()
    with guarded("r"):
        assert seen(stop_of(whole(agent(once))).messages) == [("user", "Go.")]


@pytest.mark.parametrize("others", [(), (ShowErrors(),), (Apologize(),)])
def test_a_stuck_sub_agent_is_a_failed_call_of_its_parent(agent, guard, others):
    async def delegate(path: str):
        return await whole(agent(stall), "sub")

    result = asyncio.run(agent(once, Policy(on_lane_stuck="stop_lane"), *others, tool=delegate).run("Go."))
    [failure] = [p for each in result.all_messages() for p in each.parts if isinstance(p, ToolReturnPart)]
    assert (failure.outcome, "stuck" in failure.content, str(only(guard).verdict)) == (
        "failed",
        True,
        "completed",
    )
    assert [entry.error for entry in admin.evidence(guard.run(only(guard).id)) if entry.error] == [
        "lane_stuck"
    ]


def test_a_stuck_lane_without_a_parent_reaches_the_caller(agent):
    with guarded("r", lane="side"):
        stop = stop_of(whole(agent(stall, Policy(on_lane_stuck="stop_lane"), Apologize())), LaneStopped)
    assert (stop.lane, roles(stop.messages)[-1]) == ("side", "tool")
