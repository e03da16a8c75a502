"""`guarded` names a run but guards nothing by itself, and says so."""

import asyncio
import pickle
from itertools import repeat

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.graph import START, MessagesState, StateGraph

from guard import AsyncGuard, Conversation, Guard, Unguarded
from guard.integrations import guarded
from guard.integrations.langchain import GuardMiddleware

QUESTION = {"messages": [("user", "Where is my order?")]}


@pytest.fixture
def model():
    return GenericFakeChatModel(messages=repeat("It has shipped."))


def graph(node):
    return StateGraph(MessagesState).add_node("model", node).add_edge(START, "model").compile()


@pytest.mark.parametrize("call", ["invoke", "ainvoke", "stream"])
def test_a_graph_that_no_guard_saw_raises_and_keeps_its_answer(model, call):
    plain = graph(lambda state: {"messages": [model.invoke(state["messages"])]})
    finish = {"invoke": dict, "ainvoke": asyncio.run, "stream": list}[call]
    with pytest.raises(Unguarded, match=r"1 model call.*Conversation") as error, guarded("r"):
        finish(getattr(plain, call)(QUESTION))
    assert error.value.output.text == "It has shipped."
    assert pickle.loads(pickle.dumps(error.value)).output is None


def test_a_conversation_in_a_node_is_a_guard(model):
    chat = Conversation(Guard.from_url("memory://").start("r"))

    def node(state):
        chat.before(state["messages"])
        chat.after(reply := model.invoke(state["messages"]))
        return {"messages": [reply]}

    with guarded("outer"), guarded("r"):
        graph(node).invoke(QUESTION)
    assert chat.verdict.outcome == "completed"


@pytest.mark.parametrize("kind", [Guard, AsyncGuard])
def test_one_guarded_agent_is_enough(model, kind):
    agent = create_agent(model, middleware=[GuardMiddleware(kind.from_url("memory://"))])
    with guarded("r"):
        model.invoke("A title, please.")
        assert agent.invoke(QUESTION)["messages"][-1].text == "It has shipped."


def test_another_error_is_not_hidden(model):
    with pytest.raises(ZeroDivisionError), guarded("r"):
        len(model.invoke("Hello.").text) / 0
