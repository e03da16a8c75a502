"""What only Pydantic AI bills in this way: paused replies, fallbacks, background jobs and shared totals."""

import asyncio
import pickle
import socket
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import openai
import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    ModelRequest,
    ModelResponse,
    PendingModelResponse,
    RequestUsage,
    RunContext,
    RunUsage,
    TextPart,
    UnexpectedModelBehavior,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    HandleDeferredToolCalls,
    ModelFallback,
    RetryOnModelErrors,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from guard import BudgetSpent, Guard, Policy, RunStopped, SharedBudget, admin
from guard.integrations import guarded
from guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.billing.on_pydantic_ai import drain, model_at
from tests.integrations.billing.script import asks, playing
from tests.integrations.frameworks.script import only
from tests.support.provider import Reply
from tests.support.servers import RedisServer
from tests.support.turns import stopped

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def stream():
    return False


@pytest.fixture
def ask(guard, provider, stream):
    def ask(model, *others, policy=None, tools=(), prompt="lead"):
        model = model_at(provider.url, model) if isinstance(model, str) else model
        agent = Agent(model, tools=tools, capabilities=[GuardCapability(guard, policy), *others])
        return asyncio.run(agent.run(prompt, event_stream_handler=drain if stream else None))

    return ask


def counted(guard):
    return only(guard).tokens, only(guard).cost


def pausing(provider, times, text="Search {}."):
    def play(request):
        number = len(provider.requests)
        reason = "pause_turn" if number < times else "end_turn"
        return Reply(text=text.format(number), fields={"id": f"msg_{number}", "stop_reason": reason})

    return play


@streamed_or_not
def test_each_continuation_is_a_turn_and_is_charged_once(ask, guard, provider):
    provider.play = pausing(provider, 9)
    assert ask("messages").usage.total_tokens == provider.tokens
    assert (counted(guard), only(guard).turns, str(only(guard).verdict)) == (provider.bill, 10, "completed")


@streamed_or_not
@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_turns": 3}, "turns"), ({"max_cost": 0.005}, "cost")], ids=["turns", "cost"]
)
def test_no_continuation_follows_the_limit(ask, guard, provider, limit, reason):
    provider.play = pausing(provider, 8)
    assert stopped(lambda: ask("messages", policy=Policy(**limit))).reason == reason
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


def test_a_paused_reply_that_is_resumed_is_its_turns_evidence(guard):
    paused = ModelResponse([TextPart("Searching.")], state="suspended")
    saved = guard.start("r").begin().token
    paused.metadata = {
        "turnguard": {"run_id": "r", "lane": "main", "token": saved, "raised": [], "attached": []}
    }
    agent = Agent(
        FunctionModel(lambda *_: ModelResponse([TextPart("Done.")])), capabilities=[GuardCapability(guard)]
    )
    asyncio.run(agent.run(message_history=[ModelRequest.user_text_prompt("lead"), paused]))
    assert [entry.tool for entry in admin.evidence(guard.run("r"))] == ["pause_turn"]


@streamed_or_not
def test_a_stop_keeps_the_paused_replies(ask, provider):
    provider.play = pausing(provider, 8)
    with pytest.raises(RunStopped) as stop:
        ask("messages", policy=Policy(max_turns=3))
    _, paused = stop.value.messages
    assert [part.content for part in paused.parts] == ["Search 0.", "Search 1.", "Search 2."]
    assert paused.metadata["turnguard"]["run_id"] == stop.value.run_id


def test_the_same_paused_reply_for_ever_is_stuck(ask, provider):
    provider.play = pausing(provider, 99, text="Searching.")
    assert stopped(ask, "messages").reason == "no_progress"


def iteration(kind, input, output, **more):
    cached = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    return {"type": kind, "input_tokens": input, "output_tokens": output, **cached, **more}


OWN = iteration("message", 400, 50)
SURCHARGES = {
    "compaction": ({"iterations": [iteration("compaction", 50_000, 1000), OWN]}, 51_450, "0.16695"),
    "advisor": (
        {"iterations": [OWN, iteration("advisor_message", 1000, 200, model="claude-haiku-4-5")]},
        1650,
        "0.00395",
    ),
    "searches": ({"server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 0}}, 450, "0.03195"),
    "hour": (
        {
            "cache_creation_input_tokens": 1000,
            "cache_creation": {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 0},
        },
        1450,
        "0.00795",
    ),
}


@streamed_or_not
@pytest.mark.parametrize("kind", SURCHARGES)
def test_anthropics_iterations_and_surcharges_are_charged(ask, guard, provider, kind):
    usage, *billed = SURCHARGES[kind]
    provider.play = lambda request: Reply(cached=0, usage=usage, billed=billed)
    ask("messages")
    assert counted(guard) == provider.bill


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", Reply(usage={"cost": 0.5}, billed=(1050, "0.5"))),
        ("chat", Reply(cached=0, fields={"service_tier": "priority"}, billed=(450, "0.00255"))),
        ("responses", Reply(cached=0, fields={"service_tier": "priority"}, billed=(450, "0.00255"))),
    ],
)
def test_a_stated_cost_or_a_tier_sets_the_price(ask, guard, provider, api, reply):
    provider.play = lambda request: reply
    ask(api)
    assert counted(guard) == provider.bill


def test_a_reply_that_cannot_be_read_is_charged(ask, guard, provider):
    provider.play = lambda request: Reply(fields={"choices": []})
    with pytest.raises(UnexpectedModelBehavior):
        ask("chat")
    assert counted(guard) == provider.bill


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_abandoned_stream_is_estimated(guard, provider, api):
    provider.play = lambda request: Reply(
        text="word " * 500, plain=2000, cached=0, output=500, is_cut_off=True
    )
    agent = Agent(model_at(provider.url, api), capabilities=[GuardCapability(guard)])

    async def hang_up():
        async with agent.run_stream("word " * 2000) as streamed:
            async for _ in streamed.stream_text(debounce_by=None):
                raise ConnectionError

    with pytest.raises(ConnectionError):
        asyncio.run(hang_up())
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(provider.tokens, rel=0.3)
    assert only(guard).tokens >= provider.tokens


def test_a_cancelled_request_is_estimated(guard):
    async def cancel(messages, info):
        running.cancel()
        await asyncio.Event().wait()

    async def main():
        nonlocal running
        running = asyncio.current_task()
        await Agent(FunctionModel(cancel), capabilities=[GuardCapability(guard)]).run("word " * 800)

    running = None
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(1000, rel=0.1)


def is_poor(response: ModelResponse):
    return response.model_name == "gpt-4o"


FALLBACKS = {
    "model": lambda first, second, **on: [FallbackModel(first, second, **on)],
    "wrapped": lambda first, second, **on: [WrapperModel(FallbackModel(first, second, **on))],
    "capability": lambda first, second, **on: [first, ModelFallback(second, **on)],
}


@pytest.mark.parametrize("kind", FALLBACKS)
def test_a_rejected_reply_is_priced_by_its_own_model(ask, guard, provider, kind):
    models = model_at(provider.url, "chat"), model_at(provider.url, "messages")
    ask(*FALLBACKS[kind](*models, fallback_on=is_poor))
    assert (counted(guard), len(provider.requests), only(guard).turns) == (provider.bill, 2, 1)


@pytest.mark.parametrize("kind", ["model", "capability"])
def test_no_fallback_follows_the_reply_that_spends_the_budget(ask, guard, provider, kind):
    models = model_at(provider.url, "chat"), model_at(provider.url, "messages")
    given = FALLBACKS[kind](*models, fallback_on=[is_poor, Exception])
    assert stopped(lambda: ask(*given, policy=Policy(max_cost=0.001))).reason == "cost"
    assert (counted(guard), len(provider.requests)) == (provider.bill, 1)


@streamed_or_not
@pytest.mark.parametrize("kind", FALLBACKS)
def test_a_refused_request_costs_nothing(ask, guard, provider, kind):
    provider.play = lambda request: Reply(refusals=(400,) if request.api == "chat" else ())
    ask(*FALLBACKS[kind](model_at(provider.url, "chat"), model_at(provider.url, "messages")))
    assert (counted(guard), provider.refused, only(guard).provider_retries) == (provider.bill, 1, 0)


@streamed_or_not
def test_the_frameworks_own_retries_are_counted(ask, guard, provider):
    provider.play = lambda request: Reply(refusals=(429, 500))
    ask("chat", RetryOnModelErrors(initial_delay=0))
    assert (counted(guard), only(guard).provider_retries) == (provider.bill, 2)


def test_a_model_that_asks_twice_is_charged_twice(ask, guard, provider):
    class BestOfTwo(WrapperModel):
        async def request(self, *arguments):
            await super().request(*arguments)
            return await super().request(*arguments)

    ask(BestOfTwo(model_at(provider.url, "chat")))
    assert (counted(guard), len(provider.requests)) == (provider.bill, 2)


class Background(FunctionModel):
    """Has its answer at the twelfth request."""

    def __init__(self):
        super().__init__(lambda *_: None, model_name="gpt-4o")
        self.requests = 0

    def continuation_delay(self, response):
        return 0

    async def request(self, *_):
        self.requests += 1
        job = ModelResponse([], model_name="gpt-4o", provider_response_id="job", state="suspended")
        done = {"parts": [TextPart("Done.")], "usage": RequestUsage(input_tokens=100), "state": "complete"}
        return job if self.requests < 12 else replace(job, **done)


def test_asking_after_a_background_job_is_not_a_model_call(ask, guard):
    ask(Background(), policy=Policy(max_turns=1))
    assert (only(guard).tokens, only(guard).estimated_tokens, str(only(guard).verdict)) == (
        100,
        0,
        "completed",
    )


def test_asking_after_a_background_job_in_vain_spends_nothing(ask, guard):
    class Slow(Background):
        async def request(self, *_):
            with suppress(openai.APITimeoutError):
                if self.requests == 11:
                    await self.client.responses.retrieve("job", timeout=0.2)
            return await super().request()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        model, url = Slow(), f"http://127.0.0.1:{silent.getsockname()[1]}"
        model.client = openai.AsyncOpenAI(base_url=url, api_key="-", max_retries=0)
        ask(model)
    assert (only(guard).tokens, only(guard).estimated_tokens) == (100, 0)


def test_a_pending_answer_keeps_its_turn_through_resumes(guard):
    capabilities = [GuardCapability(guard, Policy(max_turns=1, max_attempts=1))]
    agent = Agent(Background(), output_type=[str, PendingModelResponse], capabilities=capabilities)
    result = asyncio.run(agent.run("lead"))
    for _ in range(11):
        assert only(guard).verdict is None
        result = asyncio.run(agent.run(message_history=result.all_messages()))
    assert (result.output, only(guard).tokens, str(only(guard).verdict)) == ("Done.", 100, "completed")


def test_an_abandoned_background_job_is_estimated(ask, guard):
    class Lost(Background):
        async def request(self, *_):
            if self.requests:
                raise ConnectionError
            return await super().request()

    with pytest.raises(ConnectionError):
        ask(Lost(), prompt="word " * 800)
    assert only(guard).estimated_tokens == only(guard).tokens == pytest.approx(1000, rel=0.1)


def test_an_allowed_outage_does_not_fail_a_wait_for_approval(provider, tmp_path):
    def deploy(ctx: RunContext, task: str):
        if not ctx.tool_call_approved:
            server.kill()
            raise ApprovalRequired

    provider.play = playing(lead=[asks("deploy", "it")])
    approve = HandleDeferredToolCalls(lambda ctx, requests: requests.build_results(approve_all=True))
    with RedisServer(tmp_path) as server, Guard.from_url(server.url, on_unavailable="allow") as guard:
        capabilities = [GuardCapability(guard), approve]
        agent = Agent(model_at(provider.url, "chat"), tools=[deploy], capabilities=capabilities)
        with guarded("r", lane="side"):  # in `main`, only Redis accepts an answer
            assert asyncio.run(agent.run("lead")).output == "Done."


def consulting(*models):
    async def consult(ctx: RunContext, task: str):
        return [(await Agent(model).run(task, usage=ctx.usage)).output for model in models]

    return consult


def test_unguarded_sub_agents_are_priced_by_their_own_models(ask, guard, provider):
    provider.play = playing(lead=[asks("consult", "sub")])
    cheap = (
        model_at(provider.url, "chat", "gpt-4o-mini"),
        model_at(provider.url, "messages", "claude-haiku-4-5"),
    )
    ask("chat", tools=[consulting(*cheap)])
    assert (counted(guard), len(provider.requests)) == (provider.bill, 4)


def test_an_unpriced_sub_agent_is_noticed_beside_a_priced_one(ask, provider):
    provider.play = playing(lead=[asks("consult", "sub")])
    unlisted = FunctionModel(lambda *_: ModelResponse([TextPart("Done.")]), model_name="unlisted")
    consult = consulting(model_at(provider.url, "chat"), unlisted)
    assert stopped(lambda: ask("chat", tools=[consult], policy=Policy(max_cost=1))).reason == "unpriced"


def test_what_another_capability_spends_around_the_invocation_is_charged(ask, guard, provider):
    consult = consulting(model_at(provider.url, "chat"))

    class Around(AbstractCapability):
        async def wrap_run(self, ctx, *, handler):
            await consult(ctx, "before")
            result = await handler()
            await consult(ctx, "after")
            return result

    agent = Agent(model_at(provider.url, "chat"), capabilities=[Around(), GuardCapability(guard)])
    assert asyncio.run(agent.run("lead")).output == "Done."
    assert (counted(guard), len(provider.requests)) == (provider.bill, 3)


def test_usage_looks_as_it_does_without_the_guard(ask):
    usage = RequestUsage(input_tokens=9, output_tokens=1, cost=Decimal(1), details={"odd": 2})
    model = FunctionModel(lambda *_: ModelResponse([TextPart("Done.")], usage=usage))
    result = ask(model)
    assert result.usage == RunUsage(requests=1) + usage
    assert repr(result.response.usage) == repr(usage)
    assert b"guard.integrations" not in pickle.dumps((result.usage, result.all_messages()))


@pytest.mark.parametrize("is_refused", [False, True], ids=["fails", "refused"])
def test_a_check_is_charged_though_no_turn_follows(ask, guard, provider, is_refused):
    class Screen(AbstractCapability):
        async def before_run(self, ctx):
            await Agent(model_at(provider.url, "chat")).run("screen", usage=ctx.usage)
            if not is_refused:
                raise PermissionError

    policy = Policy(shared=[SharedBudget("tenant", "total", max_runs=1, name="plan")])
    if is_refused:
        guard.start("earlier", policy, {"tenant": "acme"})
    with guarded(labels={"tenant": "acme"}), pytest.raises(BudgetSpent if is_refused else PermissionError):
        ask("chat", Screen(), policy=policy)
    assert (guard.budget("plan", "acme").status().cost, len(provider.requests)) == (provider.bill[1], 1)
