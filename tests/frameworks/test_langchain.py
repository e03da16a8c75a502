"""What is particular to LangChain: other middleware, interrupts, and its own shapes of reply."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain.agents.structured_output import StructuredOutputValidationError, ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from redis import Redis

from guard import AsyncGuard, Policy, admin
from guard.integrations import guarded
from guard.integrations.langchain import GuardMiddleware
from guard.integrations.langchain._watcher import watcher
from tests.frameworks import script
from tests.frameworks.on_langchain_sync import Answer, Scripted, question, read, tool
from tests.frameworks.script import Reply, call, only, playing, stall
from tests.support.turns import stopped


@pytest.fixture(params=["invoke", "ainvoke"])
def ask(request, guard):
    def ask(model, *tools, before=(), after=(), policy=None, history=(), **options):
        middleware = [*before, GuardMiddleware(guard, policy), *after]
        agent = create_agent(
            Scripted(play=model), [tool("read", read), *tools], middleware=middleware, **options
        )
        job = {"messages": [*history, ("user", "Go.")]}, {"configurable": {"thread_id": "1"}}
        return agent.invoke(*job) if request.param == "invoke" else asyncio.run(agent.ainvoke(*job))

    return ask


def test_an_async_guard_serves_a_blocking_agent_over_one_connection(server):
    middleware = GuardMiddleware(AsyncGuard.from_url(server.url))
    agent = create_agent(Scripted(play=stall), [tool("read", read)], middleware=[middleware])

    async def in_a_notebook():
        agent.invoke(question("Go."))

    with Redis.from_url(server.url) as client:
        before = client.info()["total_connections_received"]
        assert stopped(agent.invoke, question("Go.")).turns == 10
        assert client.info()["total_connections_received"] == before + 1
    assert stopped(asyncio.run, in_a_notebook()).turns == 10


@pytest.mark.parametrize("side", ["before", "after"])
def test_retry_middleware_does_not_turn_a_stop_into_prose(ask, side):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0)
    assert str(stopped(ask, stall, **{side: [retry]})) == "stuck/no_progress"


def test_another_middlewares_stop_is_no_completion(ask, guard):
    ask(stall, after=[ModelCallLimitMiddleware(run_limit=2)])
    assert (only(guard).turns, only(guard).verdict) == (2, None)


def test_a_tools_exception_still_ends_the_agent_and_its_turn_is_charged(ask, guard):
    def boom(path: str):
        script.boom(path)

    with pytest.raises(OSError, match="a is broken"):
        ask(playing(Reply([call("boom", "a")])), tool("boom", boom))
    assert (only(guard).tokens, only(guard).verdict) == (110, None)


def test_a_tool_that_returns_directly_completes_the_run(ask, guard):
    ask(playing(Reply([call("show", "a")])), tool("show", read, return_direct=True))
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 1)


def test_an_interrupt_in_a_tool_pauses(ask, guard):
    def confirm(path: str):
        return interrupt(path)

    ask(playing(Reply([call("confirm", "a")])), tool("confirm", confirm), checkpointer=InMemorySaver())
    assert only(guard).paused


def test_a_stopped_run_raises_rather_than_wait_for_approval(ask, guard):
    def confirm(path: str):
        guard.run(only(guard).id).stop()
        return interrupt(path)

    model = playing(Reply([call("confirm", "a")]))
    assert str(stopped(ask, model, tool("confirm", confirm), checkpointer=InMemorySaver())) == "cancelled"


def test_structured_output_that_never_fits_is_a_repeated_cause(ask):
    verdict = stopped(ask, lambda _: Reply([("Answer", {})]), response_format=ToolStrategy(Answer))
    assert (verdict.reason, verdict.turns) == ("repeated_root_cause", 3)


def test_structured_output_that_raises_is_charged(ask, guard):
    with pytest.raises(StructuredOutputValidationError):
        ask(lambda _: Reply([("Answer", {})]), response_format=ToolStrategy(Answer, handle_errors=False))
    assert only(guard).tokens == 110


def test_arguments_that_are_not_json_are_invalid(ask, guard):
    reply = AIMessage(
        "",
        tool_calls=[{"name": "read", "args": {"path": "a"}, "id": "1"}],
        invalid_tool_calls=[{"name": "read", "args": "{", "id": "2", "error": None}],
    )
    ask(playing(reply))
    assert {entry.error for entry in admin.evidence(guard.run(only(guard).id))} == {None, "invalid_arguments"}


def test_each_question_on_a_thread_can_have_a_name_of_its_own(ask, guard):
    with guarded("first"):
        history = ask(playing())["messages"]
    with guarded("second"):
        ask(playing(), history=history)
    assert {run.id: str(run.verdict) for run in guard.runs()} == {"first": "completed", "second": "completed"}


def test_nothing_is_kept_of_an_invocation_that_has_ended(ask):
    kept = len(watcher._spans)
    ask(playing(Reply([call("read", "a")])))
    stopped(ask, stall, policy=Policy(max_turns=2))
    assert len(watcher._spans) == kept


def test_a_message_within_an_invocation_does_not_escape_a_stop(ask, guard):
    @before_model
    def interject(state, runtime):
        if len(state["messages"]) == 3:
            guard.run(only(guard).id).stop()
            return {"messages": [("user", "Keep going.")]}
        return None

    assert str(stopped(ask, playing(Reply([call("read", "a")])), before=[interject])) == "cancelled"


@pytest.mark.parametrize("side", ["before", "after"])
def test_the_text_that_retry_middleware_gives_up_with_is_no_answer(ask, guard, side):
    def model(seen):
        raise OSError("the provider is away")

    ask(model, **{side: [ModelRetryMiddleware(max_retries=2, initial_delay=0)]})
    assert (only(guard).turns, only(guard).verdict) == (1, None)


aside = Scripted(play=lambda seen: Reply(usage=(1000, 0, 0)))


def test_summaries_are_charged_from_before_the_first_turn(ask, guard):
    replies = iter([Reply([call("read", "a")]), Reply()])
    summarize = SummarizationMiddleware(aside, trigger=("messages", 3), keep=("messages", 2))
    ask(lambda seen: next(replies), before=[summarize], history=[("user", "Hello."), ("ai", "Hello.")] * 2)
    assert (str(only(guard).verdict), only(guard).turns, only(guard).tokens) == ("completed", 2, 2220)


def consulting(hook):
    """Middleware that calls a model in this hook."""

    def blocking(self, given, handler=None, runtime=None):
        aside.invoke("Well?")
        return handler(given) if hook.startswith("wrap") else None

    async def awaited(self, given, handler=None, runtime=None):
        await aside.ainvoke("Well?")
        return await handler(given) if hook.startswith("wrap") else None

    return type("Consulting", (AgentMiddleware,), {hook: blocking, f"a{hook}": awaited})()


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("hook", "calls"),
    [
        ("before_agent", 1),
        ("wrap_model_call", 2),
        ("after_model", 2),
        ("wrap_tool_call", 1),
        ("after_agent", 1),
    ],
)
def test_the_model_calls_of_other_middleware_are_charged_once(ask, guard, side, hook, calls):
    ask(playing(Reply([call("read", "a")])), **{side: [consulting(hook)]})
    assert (str(only(guard).verdict), only(guard).tokens) == ("completed", 220 + 1000 * calls)


@pytest.mark.parametrize(("hook", "tokens"), [("before_model", 1000), ("after_model", 1110)])
def test_nothing_more_runs_once_other_middleware_has_spent_the_budget(ask, guard, hook, tokens):
    ran = []
    model, note = playing(Reply([call("note", "a")])), tool("note", lambda path: ran.append(path))
    verdict = stopped(ask, model, note, before=[consulting(hook)], policy=Policy(max_tokens=500))
    assert (verdict.reason, only(guard).tokens, ran) == ("tokens", tokens, [])


def test_a_tools_model_call_is_charged_though_the_tool_then_fails(ask, guard):
    def consult(path: str):
        script.boom(aside.invoke(path).text)

    with pytest.raises(OSError, match="is broken"):
        ask(playing(Reply([call("consult", "a")])), tool("consult", consult))
    assert only(guard).tokens == 1110


def test_a_reply_that_middleware_got_by_other_means_is_charged(ask, guard):
    class Direct(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return AIMessage(
                "Done.", usage_metadata={"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
            )

        async def awrap_model_call(self, request, handler):
            return self.wrap_model_call(request, handler)

    ask(None, after=[Direct()])
    assert only(guard).tokens == 7


def test_the_usage_of_an_unguarded_model_is_not_the_guards_to_refuse():
    assert Scripted(play=lambda seen: Reply(usage=(1, -1, 0))).invoke("Well?").text == "Done."
