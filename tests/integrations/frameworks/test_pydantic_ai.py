"""What is particular to Pydantic AI. The rest is in test_behaviour.py."""

import asyncio
from decimal import Decimal

import pytest
from pydantic_ai import (
    Agent,
    AgentRunResult,
    ApprovalRequired,
    DeferredToolRequests,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    TextPart,
    Tool,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    HandleDeferredToolCalls,
    ModelFallback,
    ProcessHistory,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from guard import Policy, RunStopped, admin
from guard.integrations import guarded
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.frameworks.on_pydantic_ai import Scripted, ShowErrors
from tests.integrations.frameworks.script import Reply, boom, call, only, playing, read, responses, stall
from tests.support.turns import stopped


@pytest.fixture
def agent(guard):
    def build(model, *others, tool=read, policy=None):
        capabilities = [GuardCapability(guard, policy), *others]
        return Agent(Scripted(model), tools=[Tool(tool, name="read")], capabilities=capabilities)

    return build


def ask(agent, prompt="Go.", **options):
    return asyncio.run(agent.run(prompt, **options))


def codes(guard):
    return [entry.error for entry in admin.evidence(guard.run(only(guard).id))]


def busy(seen):
    return Reply([call("read", str(responses(seen)))])


once = playing(Reply([call("read", "a")]))


class Apologize(AbstractCapability):
    async def on_tool_execute_error(self, ctx, **_):
        return "Sorry."

    async def on_run_error(self, ctx, *, error):
        return AgentRunResult("Sorry.")


def test_a_tools_exception_still_ends_the_invocation(agent):
    with pytest.raises(OSError, match="a is broken"):
        ask(agent(once, tool=boom))


def test_an_exception_passed_off_as_a_result_is_a_failure(agent, guard):
    ask(agent(once, Apologize(), tool=boom))
    assert codes(guard) == ["tool_error"]


def test_a_tool_that_asks_for_a_retry_has_failed(agent, guard):
    def refuse(path):
        raise ModelRetry("not that one")

    ask(agent(once, tool=refuse))
    assert codes(guard) == ["tool_error"]


def test_no_hook_turns_a_stop_into_an_answer(agent):
    assert stopped(ask, agent(stall, Apologize())).reason == "no_progress"


@pytest.mark.parametrize("others", [[], [ShowErrors()], [Apologize()]])
def test_a_guard_error_in_one_of_several_tools_reaches_the_caller(agent, others):
    async def delegate(path):
        return path if path == "b" else await agent(stall).run("sub")

    model = playing(Reply([call("read", "a"), call("read", "b")]))
    assert stopped(ask, agent(model, *others, tool=delegate)).turns == 11


def test_content_that_a_tool_attaches_is_evidence_and_not_steering(agent):
    same = agent(stall, tool=lambda path: ToolReturn("ok", content="a screenshot"))
    assert stopped(ask, same).turns == 10

    screens = iter(range(99))
    model = playing(*[Reply([call("read", "a")])] * 12)
    changing = agent(model, tool=lambda path: ToolReturn("ok", content=f"screenshot {next(screens)}"))
    assert ask(changing).output == "Done."


@pytest.mark.parametrize("kept", [slice(-2, None), slice(1)])
def test_a_trimmed_history_stays_one_run(agent, guard, kept):
    paths = iter(range(99))
    trim = ProcessHistory(lambda messages: messages[kept])
    trimmed = agent(lambda seen: Reply([call("read", str(next(paths)))]), trim, policy=Policy(max_turns=12))
    assert (stopped(ask, trimmed).reason, only(guard).turns, len(codes(guard))) == ("turns", 12, 12)


def test_a_rejected_answer_stays_in_its_run(agent, guard):
    picky = agent(playing(Reply(text="Maybe.")))

    @picky.output_validator
    def be_sure(text):
        if text == "Maybe.":
            raise ModelRetry("be sure")
        return text

    ask(picky)
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 2)


def test_rejected_replies_of_a_fallback_are_charged_once(agent, guard):
    def is_poor(response: ModelResponse):
        return response.text == "Poor."

    poor, good = Scripted(lambda seen: Reply(text="Poor.")), Scripted(playing())
    policy = Policy(max_cost=1)
    ask(agent(None, policy=policy), model=FallbackModel(poor, good, fallback_on=is_poor))
    ask(agent(poor.script, ModelFallback(good, fallback_on=is_poor), policy=policy))
    assert [(run.turns, run.tokens, run.cost) for run in guard.runs()] == [(1, 220, 0.00055)] * 2


def test_a_stream_that_breaks_off_is_charged(agent, guard):
    async def hang_up():
        async with agent(playing()).run_stream("Go."):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        asyncio.run(hang_up())
    assert (only(guard).tokens, only(guard).verdict) == (110, None)


def test_a_streamed_answer_under_a_warning_raises_as_the_block_ends(agent):
    async def stream():
        async with agent(playing(*[Reply([call("read", "a")])] * 5)).run_stream("Go.") as streamed:
            await streamed.get_output()

    with pytest.raises(RunStopped):
        asyncio.run(stream())


def test_a_thread_goes_on_under_another_name(agent, guard):
    with guarded("first"):
        messages = ask(agent(once)).all_messages()
    with guarded("second"):
        ask(agent(once), message_history=messages)
    assert {run.id: run.turns for run in guard.runs()} == {"first": 2, "second": 1}


def test_the_lower_of_the_request_limit_and_max_turns_applies(agent, guard):
    endless = agent(busy, policy=Policy(max_turns=52))
    with pytest.raises(UsageLimitExceeded):
        ask(endless)
    assert (only(guard).turns, only(guard).verdict) == (50, None)
    assert stopped(ask, endless, usage_limits=UsageLimits(request_limit=None)).turns == 52


def test_a_sub_agent_given_its_parents_messages_has_a_lane_of_its_own(agent, guard):
    async def consult(ctx: RunContext, path):
        if path == "b":
            await agent(playing()).run("sub", message_history=ctx.messages[:-1])

    ask(agent(playing(Reply([call("read", "a")]), Reply([call("read", "b")])), tool=consult))
    assert sorted(lane.turn for lane in only(guard).lanes.values()) == [1, 3]


def test_an_enqueued_message_does_not_escape_a_stop(agent, guard):
    def interject(ctx: RunContext, path):
        guard.run(only(guard).id).stop()
        ctx.enqueue("Keep going.")

    assert str(stopped(ask, agent(once, tool=interject))) == "cancelled"


def test_a_tool_approved_within_the_invocation_does_not_outlive_a_stop(agent, guard):
    deployed = []

    def deploy(ctx: RunContext, path):
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        deployed.append(path)

    def approve(ctx, requests):
        guard.run(only(guard).id).stop()
        return requests.build_results(approve_all=True)

    worker = agent(once, HandleDeferredToolCalls(approve), Apologize(), tool=deploy)
    assert (str(stopped(ask, worker)), deployed) == ("cancelled", [])


def test_a_wait_for_approval_within_the_invocation_pauses(agent, guard):
    paused = []

    def deploy(ctx: RunContext, path):
        if not ctx.tool_call_approved:
            raise ApprovalRequired

    def approve(ctx, requests):
        paused.append(only(guard).paused)
        return requests.build_results(approve_all=True)

    def model(seen):
        paused.append(only(guard).paused)
        return once(seen)

    ask(agent(model, HandleDeferredToolCalls(approve), tool=deploy))
    assert (paused, str(only(guard).verdict)) == ([False, True, False], "completed")


def test_an_invocation_that_fails_while_it_waits_leaves_no_pause(agent, guard):
    def deploy(ctx: RunContext, path):
        raise ApprovalRequired

    with pytest.raises(ZeroDivisionError):
        ask(agent(once, HandleDeferredToolCalls(lambda ctx, requests: 1 / 0), tool=deploy))
    assert (only(guard).paused, only(guard).verdict) == (False, None)


def costly(seen):
    return Reply(usage=(1000, 0, 0))


async def consult(ctx: RunContext, path):
    return (await Agent(Scripted(costly)).run(path, usage=ctx.usage)).output


@pytest.mark.parametrize(("lane", "tokens"), [("sub", [3220]), ("", [3220])])
def test_sub_agents_that_share_their_parents_usage_are_charged_once(agent, guard, lane, tokens):
    async def delegate(ctx: RunContext, path):
        if path == "unguarded":
            return await consult(ctx, path)
        with guarded(lane=path) if lane else guarded():
            return (await agent(costly).run(path, usage=ctx.usage)).output

    ask(agent(playing(Reply([call("read", path) for path in ("a", "unguarded", "b")])), tool=delegate))
    assert sorted(run.tokens for run in guard.runs()) == tokens


def test_an_unguarded_sub_agent_is_held_to_the_budget_in_dollars(agent):
    verdict = stopped(ask, agent(busy, tool=consult, policy=Policy(max_cost=0.002)))
    assert (verdict.reason, verdict.turns, verdict.cost) == ("cost", 1, 0.002775)


def test_a_cancelled_sub_agent_does_not_hide_what_later_ones_spend(agent, guard):
    async def delegate(ctx: RunContext, path):
        async def hang(path):
            task.cancel()
            await asyncio.Event().wait()

        with guarded(lane="sub"):
            task = asyncio.create_task(agent(once, tool=hang).run(path, usage=ctx.usage))
        await asyncio.wait([task])
        return await consult(ctx, path)

    ask(agent(once, tool=delegate))
    assert only(guard).tokens == 1330


def test_what_an_approved_tool_spends_on_the_last_turn_is_charged(guard):
    def worker():
        return Agent(
            Scripted(once),
            tools=[Tool(consult, name="read", requires_approval=True)],
            output_type=[str, DeferredToolRequests],
            capabilities=[GuardCapability(guard, Policy(max_turns=1))],
        )

    waiting = ask(worker())
    approvals = waiting.output.build_results(approve_all=True)
    verdict = stopped(
        ask, worker(), None, message_history=waiting.all_messages(), deferred_tool_results=approvals
    )
    assert (verdict.reason, verdict.tokens) == ("turns", 1110)


@pytest.mark.parametrize(
    ("paths", "tokens"),
    [(["merged", "merged too"], 2220), (["merged", "apart"], 2220), (["unguarded"], 1220)],
)
def test_usage_that_a_tool_adds_afterwards_is_charged_once(agent, guard, paths, tokens):
    async def delegate(ctx: RunContext, path):
        with guarded(lane=path):
            result = await (Agent(Scripted(costly)) if path == "unguarded" else agent(costly)).run(path)
        if path != "apart":
            ctx.usage.incr(result.usage)

    ask(agent(playing(Reply([call("read", path) for path in paths])), tool=delegate))
    assert only(guard).tokens == tokens


def test_what_another_capability_spends_after_the_answer_is_charged_and_leaves_it_standing(agent, guard):
    class Entitle(AbstractCapability):
        async def after_run(self, ctx, *, result):
            await consult(ctx, "a title")
            return result

    assert (ask(agent(playing(), Entitle())).output, only(guard).tokens) == ("Done.", 1110)


@pytest.mark.parametrize("model", ["gpt-4o", "unlisted"])
def test_a_free_reply_is_neither_unpriced_nor_priced_anew(agent, guard, model):
    reply = ModelResponse([TextPart("Done.")], usage=RequestUsage(input_tokens=100_000, cost=Decimal(0)))
    ask(agent(None, policy=Policy(max_cost=0.1)), model=FunctionModel(lambda *_: reply, model_name=model))
    assert (str(only(guard).verdict), only(guard).cost) == ("completed", 0)
