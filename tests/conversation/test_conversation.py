"""A conversation's options, and its less usual paths."""

import subprocess
import sys
import time
from base64 import urlsafe_b64decode
from collections import deque

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from guard import (
    AsyncConversation,
    BudgetSpent,
    Conversation,
    Guard,
    GuardUnavailable,
    Policy,
    RunStopped,
    SharedBudget,
    Turn,
    TurnBusy,
    Usage,
    is_reminder,
)
from guard._models.reminders import HEADING
from guard.integrations.celery import End, Finish, Pause
from tests.conversation.loops import LOOPS, Anthropic, Bedrock, Chat, Gemini, LangChain, Responses
from tests.conversation.test_formats import CUT_OFF, both_faces, order
from tests.support.provider import Reply
from tests.support.proxy import Proxy


def stall(request):
    return order(request.replies % 2)


def kinds(loop):
    return [event.kind for event in loop.guarded.events()]


def stopped(step):
    with pytest.raises(RunStopped) as stop:
        [step() for _ in range(60)]
    return str(stop.value.verdict), stop.value.verdict.turns


def test_importing_it_loads_no_sdk():
    names = "{'openai', 'anthropic', 'google', 'langchain_core', 'celery'}"
    program = f"import sys; from guard import Conversation; print({names} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("kind", LOOPS)
def test_the_provider_refuses_a_message_between_a_call_and_its_result(start, provider, kind):
    provider.play = stall
    loop = start(kind)
    loop.step()
    loop.messages.insert(-1, loop.user("Hurry."))
    with pytest.raises(Exception, match="must follow"):
        loop.call()


@both_faces
@pytest.mark.parametrize("has_token", [True, False])
@pytest.mark.parametrize("kind", [Chat, Gemini, Bedrock])
def test_each_turn_may_have_a_conversation_of_its_own(start, provider, kind, has_token):
    provider.play = stall
    loop = start(kind)
    step = lambda: loop.start(loop.guard.run("r"), resume=loop.chat.token if has_token else None).step()  # noqa: E731
    assert stopped(step) == ("stuck/no_progress", 10)
    assert loop.guarded.snapshot().tokens == provider.tokens


@pytest.mark.parametrize("resumes", [False, True])
def test_only_the_new_items_are_enough(start, provider, resumes):
    provider.play = lambda request: order(f"secret-{len(provider.requests) % 2}")
    loop = start(Responses)
    loop.tool, stored = lambda arguments: "nothing", {}

    def step():
        loop.before()
        loop.chat.after(reply := loop.call(**stored))
        stored["previous_response_id"] = reply.id
        loop.messages = loop.results([(id, "nothing") for id, _ in loop.calls(reply)])
        assert b"secret" not in urlsafe_b64decode(loop.chat.token[5:] + "==")
        if resumes:
            loop.start(loop.guarded, resume=loop.chat.token)

    assert stopped(step) == ("stuck/no_progress", 10)
    assert sum(HEADING in str(request.messages) for request in provider.requests) == 2


def test_a_reply_may_reach_another_process(start):
    loop = start()
    loop.before()
    assert loop.start(loop.guarded, resume=loop.chat.token).ask()
    assert (loop.chat.verdict.turns, loop.chat.verdict.tokens) == (1, 1050)


def test_only_the_end_of_a_history_is_read(start, provider):
    provider.play = stall
    loop = start()
    for _ in range(5):
        loop.step()
    history = deque([object(), *loop.messages])
    [added] = loop.chat.before(history)
    assert (is_reminder(added["content"]), len(history)) == (True, len(loop.messages) + 1)


@pytest.mark.parametrize(
    ("steer", "verdict"), [(True, "budget_exhausted/turns"), (False, "stuck/no_progress")]
)
def test_a_person_steers(start, provider, steer, verdict):
    provider.play = stall
    loop = start(policy=Policy(max_turns=12))

    def step():
        loop.step(steer=steer)
        loop.messages.append(loop.user("Look again."))

    assert stopped(step)[0] == verdict


def test_an_old_question_does_not_steer_again_when_a_reply_is_dropped(start, provider):
    provider.play = lambda request: Reply(fields=CUT_OFF["chat"])
    loop = start()
    assert stopped(lambda: (loop.before(), loop.ask()))[0] == "stuck/no_progress"


@both_faces
def test_a_chat_of_many_questions_pauses_between_them(start, provider):
    loop = start(finish=False, policy=Policy(max_turns=12))
    for _ in range(12):
        loop.run()
        assert loop.guarded.snapshot().paused
        loop.messages.append(loop.user("And another?"))
    verdict = loop.wait(loop.chat.finish())
    assert (str(verdict), verdict.turns, verdict.tokens) == ("completed", 12, provider.tokens)
    assert loop.wait(loop.chat.finish()) == loop.chat.verdict == verdict


@pytest.mark.parametrize("kind", LOOPS)
def test_a_chat_that_is_told_to_go_on_after_each_same_answer_is_stopped(start, provider, kind):
    loop = start(kind, finish=False)
    assert stopped(lambda: (loop.step(steer=False), loop.messages.append(loop.user("Go on.")))) == (
        "stuck/nothing_new",
        18,
    )
    assert str(provider.requests[-1].body).count(HEADING) == 1


@pytest.mark.parametrize(
    ("says", "steer", "turns"), [("Yes.", True, 20), ("Check item {}.", False, 20), ("Go on.", False, 12)]
)
def test_a_chat_with_one_answer_may_be_healthy_and_can_finish_under_a_warning(start, says, steer, turns):
    loop = start(finish=False)
    for n in range(turns):
        loop.step(steer=steer)
        loop.messages.append(loop.user(says.format(n)))
    assert ("warning" in kinds(loop), str(loop.chat.finish())) == (says == "Go on.", "completed")


def test_a_person_steers_a_chat_that_has_neither_token_nor_history(start):
    loop = start()
    for _ in range(20):
        loop.messages = [loop.user("Yes.")]
        loop.start(loop.guarded, finish=False).step()
    assert (kinds(loop).count("steered"), "warning" in kinds(loop)) == (19, False)


@pytest.mark.parametrize("finish", [True, False])
def test_a_lane_that_repeats_its_answer_is_stopped(start, finish):
    loop = start(lane="critic", finish=finish)
    assert stopped(lambda: loop.step(steer=False))[0] == "stuck/nothing_new"


def test_a_retry_is_counted_and_repeats_no_reminder(start, provider):
    provider.play = stall
    loop = start(policy=Policy(max_provider_retries=2))
    for _ in range(5):
        loop.step()
    without = list(loop.messages)
    assert (len(loop.before()), loop.before(), len(loop.chat.before(without))) == (1, [], 1)
    assert (loop.chat.turn.number, loop.guarded.snapshot().provider_retries) == (6, 2)
    assert stopped(loop.before) == ("budget_exhausted/provider_retries", 6)


@both_faces
@pytest.mark.parametrize("streams", [False, True])
def test_the_retries_of_an_sdk_are_counted_where_it_shows_them(start, provider, streams):
    provider.play = lambda request: Reply(refusals=(503, 429))
    loop = start(streams=streams)
    if not streams:
        loop.call = lambda: loop.client.chat.completions.with_raw_response.create(
            model="gpt-4o", messages=loop.messages
        )
    loop.run()
    assert loop.guarded.snapshot().provider_retries == 2


def test_a_reply_that_after_never_saw_is_estimated(start, provider):
    provider.play = stall
    loop = start()

    def step():
        loop.before()
        reply = loop.call()
        loop.messages += [*loop.said(reply), *loop.results([(id, "no") for id, _ in loop.calls(reply)])]

    assert stopped(step) == ("stuck/no_progress", 10)
    assert loop.guarded.snapshot().estimated_tokens > 100


@both_faces
@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("play", [stall, lambda request: Reply()], ids=["calls", "answers"])
def test_a_second_reply_without_before_is_charged_and_refused(start, provider, streams, play):
    provider.play = play
    loop = start(streams=streams, finish=False)
    loop.step()
    with pytest.raises(RuntimeError, match="call `before` before each model call, inside the loop"):
        loop.ask()
    assert loop.guarded.snapshot().tokens == provider.tokens == 2100
    loop.step()
    assert loop.chat.turn.number == 2


def test_every_turn_holds_its_reserve(start, provider):
    provider.play = lambda request: order(request.replies)
    loop = start(reserve=Usage(2000), policy=Policy(max_tokens=5000, cache_read_weight=1))
    loop.step()
    loop.before()
    with pytest.raises(TurnBusy):
        loop.guarded.begin(lane="other", reserve=Usage(2000))
    loop.ask()
    assert stopped(lambda: (loop.messages.append(loop.user("Go on.")), loop.step())) == (
        "budget_exhausted/tokens",
        3,
    )
    assert provider.tokens < 5000


@both_faces
@pytest.mark.parametrize("reserve", [None, Usage(1)])
def test_it_goes_on_once_a_shared_budget_has_room(start, provider, reserve):
    provider.play = stall
    loop = start(policy=Policy(shared=[SharedBudget(period="total", max_tokens=1000)]), reserve=reserve)
    for _ in range(2):
        with pytest.raises(BudgetSpent) as spent:
            loop.run()
    assert (spent.value.messages, loop.chat.verdict) == (loop.messages, None)
    loop.guard.budget("all/total").set(max_tokens=10**6)
    assert stopped(loop.step) == ("stuck/no_progress", 10)
    assert (len(provider.requests), loop.guarded.snapshot().provider_retries) == (10, 0)


def test_either_call_may_be_repeated_after_a_lost_reply(start, provider, server):
    provider.play = stall
    loop, is_losing = start(), False

    def twice(call, argument):
        nonlocal is_losing
        is_losing = True
        with pytest.raises(GuardUnavailable):
            call(argument)
        is_losing = False
        return call(argument)

    with Proxy(server.port, lambda: is_losing) as proxy, Guard.from_url(proxy.url, timeout=0.3) as guard:
        loop.start(guard.run("r")).step()
        twice(loop.chat.before, loop.messages)
        provider.play = lambda request: Reply()
        assert twice(loop.chat.after, loop.call())
    run = loop.guarded.snapshot()
    assert (str(run.verdict), run.turns, run.tokens, run.provider_retries) == ("completed", 2, 2100, 0)


def test_the_time_since_a_reply_is_divided_among_its_calls(start, provider, monkeypatch):
    provider.play = lambda request: order(1, 2)
    loop, reported, follow = start(), [], Turn.next
    monkeypatch.setattr(
        Turn, "next", lambda turn, results, **more: follow(turn, reported.__iadd__(results), **more)
    )
    loop.step()
    later = time.time() + 30
    monkeypatch.setattr(time, "time", lambda: later)
    loop.start(loop.guarded, resume=loop.chat.token).before()
    assert [result.seconds for result in reported] == pytest.approx([15, 15], abs=2)


def test_a_reminder_waits_while_a_reply_is_paused(start, provider):
    def play(request):
        n = len(provider.requests)
        found = [{"type": "web_search_tool_result", "tool_use_id": f"s{n - 1}", "content": []}] * bool(n)
        search = {"type": "server_tool_use", "id": f"s{n}", "name": "web_search", "input": {"query": "it"}}
        if n < 5:
            return Reply(fields={"content": [*found, search], "stop_reason": "pause_turn"})
        call = {"type": "tool_use", "id": "c", "name": "order", "input": {}}
        return Reply(fields={"content": [*found, search, call], "stop_reason": "tool_use"})

    provider.play = play
    loop = start(Anthropic, streams=True)
    assert [loop.step() for _ in range(7)] == [False] * 7
    [result] = provider.requests[-1].messages[-1]["content"]
    assert (HEADING in result["content"], HEADING in str(provider.requests[-2].messages)) == (True, False)


def test_mistral_gets_its_reminder_inside_the_result(start, provider):
    provider.play = lambda request: Reply(stall(request).calls, billed=(1050, "0"))
    loop = start()
    loop.model = "mistral-large-latest"
    assert stopped(loop.step) == ("stuck/no_progress", 10)
    assert str(provider.requests[-1].messages).count(HEADING) == 2


@pytest.mark.parametrize(
    ("kind", "has_token", "model"),
    [(Chat, True, None), (LangChain, False, None), (Chat, False, "mistral-large")],
)
def test_a_new_conversation_knows_mistral_by_its_token_its_history_or_its_option(
    start, provider, kind, has_token, model
):
    provider.play = lambda request: Reply(stall(request).calls, billed=(1050, "0"))
    loop = start(kind)
    loop.model = "mistral-large"
    if kind is LangChain:
        loop.client.model_name = loop.model

    def step():
        loop.start(loop.guarded, resume=loop.chat.token if has_token else None, model=model).step()

    assert stopped(step) == ("stuck/no_progress", 10)
    assert str(provider.requests[-1].messages).count(HEADING) == 2


def test_a_stream_of_bare_text_is_refused_with_the_cause(start):
    loop = start()
    loop.before()
    with pytest.raises(ValueError, match="stream itself, and not only its text"):
        list(loop.chat.stream(["Do", "ne."]))


def test_a_gemini_chat_takes_bare_parts(start, provider):
    provider.play = stall
    loop = start(Gemini)
    session, parts = loop.client.chats.create(model=loop.model), ["Where is my order?"]

    def step():
        loop.chat.before(parts)
        loop.chat.after(reply := session.send_message(parts))
        parts[:] = loop.results([(name, "nothing") for name, _ in loop.calls(reply)])[0].parts

    assert stopped(step) == ("stuck/no_progress", 10)


@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_that_geminis_sdk_ran_is_refused(start, provider, streams):
    def order(id: int) -> str:
        return "shipped"

    provider.play = lambda request: Reply() if request.replies else stall(request)
    loop = start(Gemini, streams)
    loop.call = lambda: Gemini.call(loop, tools=[order])
    with pytest.raises(ValueError, match=r"automatic_function_calling={'disable': True}"):
        loop.run()
    assert (loop.guarded.snapshot().tokens, loop.guarded.snapshot().verdict) == (1050, None)


def test_a_tasks_turn_is_adopted(start, provider):
    provider.play = lambda request: stall(request) if request.replies < 6 else Reply()
    loop = start(Anthropic)
    for number in range(1, 7):
        turn = loop.guarded.begin()
        loop.start(turn).step()
        ending = loop.chat.ending(loop.messages, checkpoint=str(number))
        assert (type(ending), ending.checkpoint, loop.chat.turn) == (End, str(number), turn)
        turn.end(ending.results)
    assert HEADING in str(provider.requests[-1].messages[-1])
    turn = loop.guarded.begin()
    assert loop.start(turn).step()
    assert loop.chat.ending(loop.messages) == Finish(text="Done.")
    assert loop.start(turn, finish=False).step()
    assert loop.chat.ending(loop.messages) == Pause([])
    run = loop.guarded.snapshot()
    assert (run.turns, run.tokens, run.verdict) == (7, provider.tokens, None)


def test_a_node_of_a_state_graph(start, provider):
    class State(MessagesState):
        token: str

    provider.play = stall
    loop = start(LangChain)

    def model(state):
        chat = Conversation(loop.guarded, resume=state.get("token"))
        added = chat.before(state["messages"])
        chat.after(reply := loop.client.invoke(state["messages"]))
        return {"messages": [*added, reply], "token": chat.token}

    def tools(state):
        return {
            "messages": [ToolMessage("no", tool_call_id=it["id"]) for it in state["messages"][-1].tool_calls]
        }

    graph = StateGraph(State).add_sequence([model, tools]).add_edge(START, "model").add_edge("tools", "model")
    with pytest.raises(RunStopped, match="no_progress") as stop:
        graph.compile(InMemorySaver()).invoke({"messages": ["Where?"]}, {"configurable": {"thread_id": "t"}})
    assert (len(provider.requests), sum(is_reminder(it.content) for it in stop.value.messages)) == (10, 2)


def test_mistakes_are_named(start):
    loop = start()
    chat, run = loop.chat, loop.guarded
    with pytest.raises(RuntimeError, match="call `before` first"):
        chat.after({})
    with pytest.raises(ValueError, match="unknown format: 'object'"):
        chat.before([object()])
    loop.before()
    with (
        pytest.raises(TypeError, match=r"goes through `chat.stream`"),
        Chat.call(start(streams=True)) as stream,
    ):
        chat.after(stream)
    with pytest.raises(TypeError, match=r"takes an? AsyncRun or AsyncTurn, not Run"):
        AsyncConversation(run)
    with pytest.raises(ValueError, match="format must be one of anthropic"):
        Conversation(run, format="openai")
    with pytest.raises(ValueError, match=r"whole text of a `chat.token`"):
        Conversation(run, resume=chat.token[:-9])
    with pytest.raises(ValueError, match="in run 'r'"):
        Conversation(loop.guard.start("other"), resume=chat.token)
    assert (run.snapshot().turns, run.snapshot().tokens) == (1, 0)


def test_format_settles_what_shows_none(start):
    chat = start(format="gemini").chat
    assert chat.before(["What is in this picture?", object()]) == []
