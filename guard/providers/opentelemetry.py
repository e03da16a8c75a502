"""Read the messages of OpenTelemetry's GenAI conventions. They hold no usage."""

from guard.providers._fields import field, has, items, text
from guard.providers.message import (
    Call,
    Message,
    Result,
    check_not_a_call,
    error_if,
    listed,
    named,
    role_of,
    stop_of,
)


def is_message(message: object) -> bool:
    return any(has(part, "type") for part in items(message, "parts"))


def read_message(message: object) -> Message:
    words, calls, results = [], [], []
    for part in listed(message, "parts"):
        match kind := text(part, "type"):
            case "text":
                words.append(text(part, "content"))
            case "tool_call":
                calls.append(Call(_id(part), named(part), field(part, "arguments")))
            case "server_tool_call":
                calls.append(Call(_id(part), named(part), field(part, kind), by_server=True))
            case "tool_call_response" | "server_tool_call_response":
                content = field(part, next((it for it in ("response", "result") if has(part, it)), kind))
                results.append(
                    Result(_id(part), content, error_if(field(part, "is_error")), text(part, "name"))
                )
            case _:  # vendors add types of their own
                check_not_a_call(part)
    role = role_of(text(message, "role"), results)
    return Message(role, "\n".join(words), calls, results, stop_of(text(message, "finish_reason")))


def _id(part: object) -> str:
    """Return a part's id as text, as some vendors write a list."""
    return str(field(part, "id") or "")
