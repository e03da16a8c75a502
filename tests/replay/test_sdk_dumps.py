"""The conversation of `records`, as the frameworks' own code saves it."""

import asyncio
import json

import pytest
from google.genai import types
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tests.replay.records import EXPECTED, found_in, shape


@pytest.mark.parametrize("by_alias", [True, False])
def test_gemini_contents(tmp_path, by_alias):
    def call(name, path):
        return types.Part.from_function_call(name=name, args={"path": path})

    def result(name, **response):
        return types.Part.from_function_response(name=name, response=response)

    contents = [
        types.UserContent("Go."),
        types.ModelContent([call("read", "a"), call("read", "b")]),
        types.UserContent([result("read", output="text of a"), result("read", error="Error: é")]),
        *(types.ModelContent("Which?"), types.UserContent("c")),
        *(types.ModelContent([call("write", "c")]), types.UserContent([result("write", output="done")])),
        types.ModelContent("Done."),
    ]
    saved = {"contents": [content.model_dump(mode="json", by_alias=by_alias) for content in contents]}
    [run] = found_in(tmp_path / "r.json", json.dumps(saved))
    assert (shape(run), run.turns[-1].text) == (shape(EXPECTED), "Done.")


@pytest.mark.parametrize(
    "dump", [dumpd, messages_to_dict, lambda messages: [it.model_dump() for it in messages]]
)
def test_langchain_dumps(tmp_path, dump):
    def reply(text, *made):
        calls = [{"id": id, "name": name, "args": {"path": id}} for id, name in made]
        usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
        return AIMessage(text, tool_calls=calls, usage_metadata=usage)

    messages = [
        HumanMessage("Go."),
        reply("", ("a", "read"), ("b", "read")),
        ToolMessage("Error: é", tool_call_id="b", status="error"),
        ToolMessage("text of a", tool_call_id="a"),
        *(reply("Which?"), HumanMessage("c")),
        *(reply("", ("c", "write")), ToolMessage("done", tool_call_id="c")),
        reply("Done."),
    ]
    [run] = found_in(tmp_path / "r.json", json.dumps(dump(messages)))
    assert (shape(run), [turn.tokens for turn in run.turns]) == (shape(EXPECTED), [100] * 4)


def test_pydantic_ai_messages(tmp_path):
    replies = iter(
        [
            [ToolCallPart("read", {"path": "a"}), ToolCallPart("read", {"path": "b"})],
            [TextPart("Which?")],
            [ToolCallPart("write", {"path": "c"})],
            [TextPart("Done.")],
        ]
    )
    usage = RequestUsage(input_tokens=90, output_tokens=10)
    agent = Agent(FunctionModel(lambda messages, info: ModelResponse(next(replies), usage=usage)))

    @agent.tool_plain
    def read(path: str):
        if path == "b":
            raise ModelRetry("Error: é")
        return f"text of {path}"

    @agent.tool_plain
    def write(path: str):
        return "done"

    result = asyncio.run(agent.run("c", message_history=asyncio.run(agent.run("Go.")).all_messages()))
    [run] = found_in(tmp_path / "r.json", result.all_messages_json())
    assert (shape(run), [turn.tokens for turn in run.turns]) == (shape(EXPECTED), [100] * 4)
