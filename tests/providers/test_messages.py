"""Every format's messages are read into the same terms."""

import json

import pytest
from google.genai import types
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from pydantic_ai import messages as pai

from guard.providers import format_of, read_message
from guard.providers.transcript import Transcript, last_exchange, tail

A, B = {"id": "a"}, {"id": "b"}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(role, *parts):
    return {"role": role, "parts": list(parts)}


# In each, the model looks up two orders, the second of which fails, and a person then writes.
GEMINI = [
    parts("model", *({"functionCall": {"name": "order", "args": it}} for it in (A, B))),
    parts(
        "user",
        {"functionResponse": {"name": "order", "response": {"output": "shipped"}}},
        {"functionResponse": {"name": "order", "response": {"error": "lost"}}},
    ),
    parts("user", {"text": "Hurry."}),
]
LANGCHAIN = [
    AIMessage("", tool_calls=[{"name": "order", "args": it, **it} for it in (A, B)]),
    ToolMessage("lost", tool_call_id="b", status="error"),
    ToolMessage("shipped", tool_call_id="a"),
    HumanMessage("Hurry."),
]
PYDANTIC_AI = [
    pai.ModelResponse([pai.ToolCallPart("order", it, it["id"]) for it in (A, B)]),
    pai.ModelRequest(
        [
            pai.ToolReturnPart("order", "lost", "b", outcome="failed"),
            pai.ToolReturnPart("order", "shipped", "a"),
        ]
    ),
    pai.ModelRequest([pai.UserPromptPart("Hurry.")]),
]
HISTORIES = {
    "openai_chat": [
        said(
            "assistant",
            None,
            tool_calls=[{**it, "function": {"name": "order", "arguments": it}} for it in (A, B)],
        ),
        said("tool", "lost", tool_call_id="b", is_error=True),
        said("tool", [{"type": "text", "text": "shipped"}], tool_call_id="a"),
        said("user", "Hurry."),
    ],
    "openai_responses": [
        {"type": "function_call", "call_id": "a", "name": "order", "arguments": A},
        {"type": "not_invented_yet"},
        {"type": "custom_tool_call", "call_id": "b", "name": "order", "input": B},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "lost", "status": "failed"},
        {"type": "function_call_output", "call_id": "a", "output": "shipped"},
        said("user", [{"type": "input_text", "text": "Hurry."}]),
    ],
    "anthropic": [
        said("assistant", [{"type": "tool_use", "name": "order", "input": it, **it} for it in (A, B)]),
        said(
            "user",
            [
                {"type": "tool_result", "tool_use_id": "b", "content": "lost", "is_error": True},
                {"type": "tool_result", "tool_use_id": "a", "content": "shipped"},
                {"type": "text", "text": "Beside the results."},
            ],
        ),
        said("user", "Hurry."),
    ],
    "bedrock": [
        said(
            "assistant", [{"toolUse": {"toolUseId": it["id"], "name": "order", "input": it}} for it in (A, B)]
        ),
        said(
            "user",
            [
                {"toolResult": {"toolUseId": "b", "content": [{"text": "lost"}], "status": "error"}},
                {"toolResult": {"toolUseId": "a", "content": [{"text": "shipped"}]}},
            ],
        ),
        said("user", [{"text": "Hurry."}]),
    ],
    "opentelemetry": [
        parts(
            "assistant",
            *({"type": "tool_call", "id": "order", "name": "order", "arguments": it} for it in (A, B)),
        ),
        parts("tool", {"type": "tool_call_response", "id": "order", "response": "shipped"}),
        parts("user", {"type": "tool_call_response", "id": "order", "result": "lost", "is_error": True}),
        parts("user", {"type": "text", "content": "Hurry."}),
    ],
    "gemini": GEMINI,
    "gemini objects": [types.Content(**it) for it in GEMINI],
    "gemini model_dump": [types.Content(**it).model_dump() for it in GEMINI],
    "langchain": LANGCHAIN,
    "langchain model_dump": [it.model_dump() for it in LANGCHAIN],
    "langchain messages_to_dict": messages_to_dict(LANGCHAIN),
    "langchain dumpd": dumpd(LANGCHAIN),
    "pydantic_ai": PYDANTIC_AI,
    "pydantic_ai json": json.loads(pai.ModelMessagesTypeAdapter.dump_json(PYDANTIC_AI)),
}


def exchanges(history):
    transcript = Transcript()
    for message in history:
        transcript.add(read_message(message))
    return transcript.exchanges


@pytest.mark.parametrize("name", HISTORIES)
def test_forwards_and_backwards_alike(name):
    history = HISTORIES[name]
    assert format_of(history[0]) == name.split()[0]
    first, second = exchanges(history * 2)
    assert first == second == last_exchange(tail([object(), *history * 2], read_message))
    assert [(it.call.tool, it.call.arguments, it.result.error) for it in first.pairs] == [
        ("order", A, None),
        ("order", B, "tool_error"),
    ]
    assert "shipped" in str(first.pairs[0].result.content)
    assert [prompt.text for prompt in first.prompts] == ["Hurry."]


FAILED_SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "s",
        "content": {"type": "web_search_tool_result_error"},
    },
]


@pytest.mark.parametrize(
    "reply",
    [
        said("assistant", FAILED_SEARCH),
        AIMessage(FAILED_SEARCH),
        {"type": "web_search_call", "id": "s", "call_id": None, "status": "failed"},
        parts(
            "model",
            {"executableCode": {"code": "1/0"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}},
        ),
        said(
            "assistant",
            [
                {"toolUse": {"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use"}},
                {"toolResult": {"toolUseId": "s", "status": "error"}},
            ],
        ),
    ],
)
def test_a_server_tool_fails_within_its_reply(reply):
    [exchange] = exchanges([reply])
    assert [(it.call.by_server, it.result.error) for it in exchange.pairs] == [(True, "tool_error")]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (parts("assistant", {"type": "tool-order", "toolCallId": "c"}), "Vercel AI SDK"),
        (parts("assistant", {"type": "function_call"}), "unknown format"),
        (parts("model", {"invokeTool": {}}), "unknown format"),
        (said("assistant", [{"type": "tool-call"}]), "unknown format"),
        (said("assistant", [{"text": "Looking."}, {"invoke": {}}]), "unknown format"),
        (said("assistant", "", toolCalls=[{}]), "unknown format"),
        (said("assistant", "", tool_calls="order()"), "list of objects"),
        (said("assistant", "", tool_calls=[{"name": "order"}]), "no 'function'"),
        (said("narrator", ""), "not a known role"),
        ({"type": "tool_use", "name": "order"}, "unknown format"),
        ({"speaker": "model"}, "unknown format"),
        (said("tool", "", tool_call_id="x"), "answers no call"),
    ],
)
def test_calls_that_are_not_understood_are_refused(message, cause):
    with pytest.raises(ValueError, match=cause):
        exchanges([message])


def test_a_call_with_an_empty_name_is_still_a_call():
    history = [
        pai.ModelResponse([pai.ToolCallPart("", A, "a")]),
        pai.ModelRequest([pai.ToolReturnPart("", "no", "a")]),
    ]
    [exchange] = exchanges(history)
    assert [(it.call.tool, it.result.content) for it in exchange.pairs] == [("", "no")]
