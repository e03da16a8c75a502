"""A `Conversation`'s two calls, in standard turns, on the SDKs' own objects."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

from anthropic.types import Message
from google.genai.types import Content, GenerateContentResponse, Part
from langchain_core.messages import AIMessage, ToolMessage
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from benchmarks.timing import TEXT, Rows, Times, Work, new_run, turns
from guard import Conversation, Guard
from tests.support.provider import Reply
from tests.support.provider.apis import APIS

type Step = tuple[object, list[Any]]
"""A reply, and the messages that it and its result add."""

STEPS = 2000  # more than a ledger holds, so that each is new evidence


def _reply(api: str, model: str, number: int) -> Any:
    return APIS[api][0](Reply([("read_file", {"path": f"src/{number}.py"})]), model, True)


def _chat(number: int) -> Step:
    reply: Any = ChatCompletion.model_construct(**_reply("chat", "gpt-4o", number))
    message = reply.choices[0].message
    return reply, [
        message,
        {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": f"{number} {TEXT}"},
    ]


def _responses(number: int) -> Step:
    reply: Any = Response.model_construct(**_reply("responses", "gpt-4o", number))
    [call] = reply.output
    return reply, [
        call,
        {"type": "function_call_output", "call_id": call.call_id, "output": f"{number} {TEXT}"},
    ]


def _anthropic(number: int) -> Step:
    reply: Any = Message.model_construct(**_reply("messages", "claude-sonnet-4-5", number))
    result = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": f"{number} {TEXT}"}
    return reply, [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


def _gemini(number: int) -> Step:
    reply: Any = GenerateContentResponse(**_reply("gemini", "gemini-2.5-flash", number))
    result = Part.from_function_response(name="read_file", response={"output": f"{number} {TEXT}"})
    return reply, [reply.candidates[0].content, Content(role="user", parts=[result])]


def _bedrock(number: int) -> Step:
    reply = _reply("bedrock", "", number)
    message = reply["output"]["message"]
    result = {
        "toolUseId": message["content"][0]["toolUse"]["toolUseId"],
        "content": [{"text": f"{number} {TEXT}"}],
    }
    return reply, [message, {"role": "user", "content": [{"toolResult": result}]}]


def _langchain(number: int) -> Step:
    reply = AIMessage(
        "",
        tool_calls=[{"name": "read_file", "args": {"path": f"src/{number}.py"}, "id": "a"}],
        usage_metadata={"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050},
        response_metadata={"model_name": "gpt-4o", "token_usage": _reply("chat", "", number)["usage"]},
    )
    return reply, [reply, ToolMessage(f"{number} {TEXT}", tool_call_id="a")]


FORMATS: dict[str, Callable[[int], Step]] = {
    "OpenAI chat": _chat,
    "OpenAI responses": _responses,
    "Anthropic": _anthropic,
    "Gemini": _gemini,
    "Bedrock Converse": _bedrock,
    "LangChain": _langchain,
}


def two_calls(url: str) -> Rows:
    with Guard.from_url(url) as guard:
        for name, make_step in FORMATS.items():
            steps = list(map(make_step, range(STEPS)))
            works = {str(size): _loop(guard, steps, size) for size in (10, 5000)}
            times = Times({**works, "turn": turns(new_run(guard).begin())}, 25, rounds=60)
            ratios = " and ".join(f"{times.ratio(size, 'turn'):.2f}" for size in works)
            yield f"{name}: at 10 and 5,000 messages", f"{ratios} turns, {times.microseconds('5000'):.0f} µs"


def _loop(guard: Guard, steps: list[Step], size: int) -> Work:
    """Keep the history at its size, by replacing its last reply and result."""
    chat, following = Conversation(new_run(guard), model="claude-sonnet-4-5"), cycle(steps)
    history = steps[-1][1] * (size // 2)

    def work(times: int) -> None:
        for _ in range(times):
            chat.before(history)
            reply, history[size - 2 :] = next(following)
            chat.after(reply)

    return work
