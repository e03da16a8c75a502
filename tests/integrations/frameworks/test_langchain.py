"""What is particular to LangChain: other middleware, interrupts, and its own shapes of reply."""

import asyncio
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain.agents.structured_output import StructuredOutputValidationError, ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from redis import Redis

from guard import AsyncGuard, Policy, RunStopped, ToolResult, admin
from guard.integrations import guarded
from guard.integrations.langchain import GuardMiddleware
from guard.integrations.langchain._spans import spans
from tests.integrations.frameworks import script
from tests.integrations.frameworks.on_langchain_sync import Answer, Scripted, question, read, tool
from tests.integrations.frameworks.script import Reply, call, only, playing, stall
from tests.support.turns import stopped


@pytest.fixture(params=["invoke", "ainvoke"])
def ask(request, guard):
    def ask(model, *tools, before=(), after=(), policy=None, history=(), **options):
        middleware = [*before, GuardMiddleware(guard, policy), *after]
        chat = model if isinstance(model, Scripted) else Scripted(play=model)
        agent = create_agent(chat, [tool("read", read), *tools], middleware=middleware, **options)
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
    kept = len(spans.open)
    ask(playing(Reply([call("read", "a")])))
    stopped(ask, stall, policy=Policy(max_turns=2))
    assert len(spans.open) == kept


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


class Wrapper(Scripted):
    """`play` gets the reply of other models."""

    def _reply(self, messages):
        return self.play(messages)


class Relay(Scripted):
    def _stream(self, messages, *_, **__):
        return (ChatGenerationChunk(message=chunk) for chunk in aside.stream(messages))


def rebuilt(tokens, calls=1):
    def play(messages):
        for _ in range(calls):
            aside.invoke(messages)
        usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        return AIMessage("Done.", usage_metadata=usage)

    return Wrapper(play=play)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        (Wrapper(play=aside.invoke), 1000),
        (Wrapper(play=Wrapper(play=aside.invoke).invoke), 1000),
        (Wrapper(play=lambda messages: [aside.invoke(messages) for _ in "ab"][-1]), 2000),
        (Wrapper(play=lambda messages: aside.invoke(messages).model_copy(deep=True)), 1000),
        (Wrapper(play=lambda messages: AIMessage(aside.invoke(messages).text)), 1000),
        (rebuilt(1000), 2000),
        (rebuilt(2000, calls=2), 4000),
        (rebuilt(7), 1007),
    ],
)
def test_a_model_that_passes_on_the_usage_of_others_is_not_charged_for_it_again(ask, guard, model, tokens):
    ask(model)
    assert only(guard).tokens == tokens


consults = playing(Reply([call("consult", "a")]))


def in_threads(pool, config=None):
    with pool(2) as threads:
        list(threads.map(lambda prompt: aside.invoke(prompt, config), "ab"))


def cached():
    model = Scripted(play=aside.play, cache=InMemoryCache())
    for _ in range(3):
        model.invoke("Well?")


class Rephrasing(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        aside.invoke(query, {"callbacks": run_manager.get_child()})
        return []

    async def _aget_relevant_documents(self, query, *, run_manager):
        await asyncio.Event().wait()


CONSULTATIONS = {
    "a retriever": (lambda _: Rephrasing().invoke("a"), 1000),
    "own callbacks": (lambda _: aside.invoke("a", {"callbacks": [BaseCallbackHandler()]}), 1000),
    "a chain's own callbacks": (lambda _: (aside | StrOutputParser()).invoke("a", {"callbacks": []}), 1000),
    "threads with the context": (lambda _: in_threads(ContextThreadPoolExecutor), 2000),
    "threads with the config": (lambda config: in_threads(ThreadPoolExecutor, config), 2000),
    "batch": (lambda _: aside.batch(["a", "b"]), 2000),
    "generate": (lambda _: aside.generate([[AIMessage("a")]] * 2), 2000),
    "agenerate": (lambda _: asyncio.run(aside.agenerate([[AIMessage("a")]] * 2)), 2000),
    "relayed stream": (lambda _: list(Relay(play=None).stream("a")), 1000),
    "calls beside a stream": (lambda _: [aside.invoke("a") for _ in aside.stream("a")], 4000),
    "cache hits": (lambda _: cached(), 1000),
}


@pytest.mark.parametrize("how", CONSULTATIONS)
def test_a_tools_model_calls_are_charged_what_they_spent(ask, guard, how):
    consultation, tokens = CONSULTATIONS[how]

    def consult(path: str, config: RunnableConfig):
        consultation(config)

    ask(consults, tool("consult", consult))
    assert only(guard).tokens == 220 + tokens


def test_middleware_may_wrap_the_guard_in_a_runnable(ask, guard):
    class Wrapping(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            aside.invoke("Well?")
            return RunnableLambda(handler).invoke(request)

        async def awrap_model_call(self, request, handler):
            await aside.ainvoke("Well?")
            return await RunnableLambda(handler).ainvoke(request)

    ask(consults, tool("consult", lambda path: aside.invoke(path).text), before=[Wrapping()])
    assert only(guard).tokens == 3220


@pytest.mark.parametrize("handle_errors", [False, True])
def test_a_tool_that_loops_on_a_model_is_stopped_at_the_budget(ask, guard, handle_errors):
    def consult(path: str):
        for _ in range(9):
            with suppress(*[Exception] * handle_errors):
                aside.invoke(path)

    async def aconsult(path: str):
        for _ in range(9):
            with suppress(*[Exception] * handle_errors):
                await aside.ainvoke(path)

    looping = tool("consult", consult, coroutine=aconsult)
    verdict = stopped(ask, consults, looping, policy=Policy(max_tokens=2000))
    assert (verdict.reason, only(guard).tokens) == ("tokens", 2110)


@pytest.mark.parametrize(
    ("is_direct", "policy", "options"),
    [(True, None, {}), (False, Policy(max_turns=1), {}), (False, None, {"interrupt_after": ["tools"]})],
)
def test_approved_tools_are_charged_though_no_turn_follows(ask, guard, is_direct, policy, options):
    many, saver = 25, InMemorySaver()
    model = playing(Reply([call("consult", str(n)) for n in range(many)]))
    consult = tool("consult", lambda path: aside.invoke(path).text, return_direct=is_direct)
    approval = HumanInTheLoopMiddleware({"consult": True})
    ask(model, consult, after=[approval], policy=policy, checkpointer=saver)
    middleware = [GuardMiddleware(guard), approval]
    other = create_agent(Scripted(play=model), [consult], middleware=middleware, checkpointer=saver)
    approved = Command(resume={"decisions": [{"type": "approve"}] * many})
    with suppress(RunStopped):
        other.invoke(approved, {"configurable": {"thread_id": "1"}, "max_concurrency": many}, **options)
    assert (only(guard).turns, only(guard).tokens) == (1, 110 + 1000 * many)


def test_a_tool_that_drafts_and_then_interrupts_is_charged_each_time(guard):
    def consult(path: str):
        while interrupt(aside.invoke(path).text) != "enough":
            pass

    tools, thread = [tool("consult", consult)], {"configurable": {"thread_id": "1"}}
    saver = InMemorySaver()
    for given in question("Go."), Command(resume="again"), Command(resume="again"), Command(resume="enough"):
        middleware = [GuardMiddleware(guard, Policy(max_attempts=2))]  # as in another process
        agent = create_agent(Scripted(play=consults), tools, middleware=middleware, checkpointer=saver)
        agent.invoke(given, thread)
    assert (str(only(guard).verdict), only(guard).tokens) == ("completed", 220 + 9000)


def test_an_unguarded_run_may_have_tags_that_are_not_text():
    assert RunnableLambda(len).invoke("ab", {"tags": [42]}) == 2


def test_the_replies_of_an_unguarded_job_do_not_pile_up():
    def job(calls):
        aside.invoke("Well?")
        tracemalloc.start()
        for _ in range(calls):
            aside.invoke("Well?")
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held / calls

    assert RunnableLambda(job).invoke(200) < 100


def test_nothing_is_kept_of_a_cancelled_retriever():
    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for((RunnableLambda(str) | Rephrasing()).ainvoke("a"), 0.1)

    kept = len(spans.open), len(spans.retrievers)
    asyncio.run(give_up())
    gc.collect()
    assert (len(spans.open), len(spans.retrievers)) == kept


def test_a_tools_background_work_may_outlast_the_answer(guard):
    has_begun, has_answered, jobs = asyncio.Event(), asyncio.Event(), []

    async def remember(path):
        has_begun.set()
        await has_answered.wait()
        return [(await aside.ainvoke(path)).text for _ in "ab"]

    async def consult(path: str):
        jobs.append(asyncio.create_task(RunnableLambda(remember).ainvoke(path)))
        await has_begun.wait()

    async def main():
        tools = [tool("consult", read, coroutine=consult)]
        agent = create_agent(Scripted(play=consults), tools, middleware=[GuardMiddleware(guard)])
        await agent.ainvoke(question("Go."))
        has_answered.set()
        return await jobs[0]

    assert asyncio.run(main()) == ["Done."] * 2
    assert (str(only(guard).verdict), only(guard).tokens) == ("completed", 2220)


@pytest.mark.parametrize("is_reported", [False, True])
def test_a_history_that_release_0_1_saved_goes_on(guard, is_reported):
    run = guard.start("saved")
    turn = run.begin()
    if is_reported:  # and the model call after that was lost
        turn.next([ToolResult("read", {"path": "a"}, "the text of a")], checkpoint="1:ab")
    stamp = {"turnguard": {"run": "saved", "lane": "main", "mark": "1:ab"}}
    reply = AIMessage(
        "", tool_calls=[{"name": "read", "args": {"path": "a"}, "id": "1"}], response_metadata=stamp
    )
    agent = create_agent(Scripted(play=playing()), middleware=[GuardMiddleware(guard)])
    agent.invoke({"messages": [("user", "Go."), reply, ToolMessage("the text of a", tool_call_id="1")]})
    assert (str(only(guard).verdict), only(guard).turns) == ("completed", 2)
    assert [entry.count for entry in admin.evidence(run)] == [1]


def test_a_resume_reads_no_snapshot(guard, server):
    def agent():
        middleware = [GuardMiddleware(guard)]
        return create_agent(Scripted(play=stall), [tool("read", read)], middleware=middleware)

    saved = agent().invoke(question("Go."), interrupt_after=["tools"])
    with server.client() as client:
        client.config_resetstat()
        agent().invoke(saved, interrupt_after=["tools"])
        assert client.info("commandstats")["cmdstat_evalsha"]["calls"] == 3  # `next`, `charge` and `pause`


def test_middleware_that_drops_the_last_reply_does_not_escape_the_run(ask, guard):
    @before_model
    def forget(state, runtime):
        return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][1:]]}

    assert stopped(ask, stall, before=[forget], policy=Policy(max_turns=3)).reason == "turns"
