"""Read Anthropic's messages."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from guard.providers import openai_chat
from guard.providers._fields import count, data, field, has, items, latest, parsed, put, rebuilt, text
from guard.providers.bill import Bill, Iteration, Modes, Tokens, modes, units
from guard.providers.message import (
    Call,
    Message,
    Reply,
    Result,
    blocks_of,
    check_not_a_call,
    error_if,
    flattened,
    media_of,
    named,
    prose,
    role_of,
    stop_of,
    with_text,
)

_USAGE_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cache_creation",
    "iterations",
    "server_tool_use",
    "service_tier",
    "speed",
    "inference_geo",
    "cost",
    "cost_details",
    "is_byok",
)


def is_reply(reply: object) -> bool:
    return has(field(reply, "usage"), "input_tokens", "output_tokens") and not is_event(reply)


def is_event(event: object) -> bool:
    return text(event, "type") in ("message_start", "message_delta", "message_stop")


def assemble(events: Sequence[object]) -> object:
    """Keep the latest of each figure, as a delta has running totals and leaves some out."""
    usage: dict[str, object] = {}
    for event in filter(is_event, events):
        figures = field(event, "usage") or field(event, "message", "usage")
        usage |= {name: value for name in _USAGE_FIELDS if (value := field(figures, name)) is not None}
    has_ended = any(text(event, "type") in ("message_delta", "message_stop") for event in events)
    return {
        "model": latest(events, "message", "model"),
        "usage": usage,
        "is_partial": not has_ended or "input_tokens" not in usage,
    }


def bill(reply: object) -> Bill:
    usage = field(reply, "usage")
    # The top figures leave some iterations out and repeat the others, so the bill is the iterations alone.
    iterations = tuple(map(iteration, items(usage, "iterations")))
    whole = Iteration(Tokens.sum(each.tokens for each in iterations)) if iterations else iteration(usage)
    return Bill(
        whole.tokens if iterations or has(usage, "input_tokens", "output_tokens") else None,
        text(reply, "model"),
        units=whole.units + units(web_searches=count(usage, "server_tool_use", "web_search_requests")),
        modes=served(usage),
        iterations=iterations,
        cost=openai_chat.stated_cost(usage),
        is_partial=field(reply, "is_partial") is True,
    )


def iteration(usage: object) -> Iteration:
    tokens = Tokens(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(usage, "cache_read_input_tokens"),
        count(usage, "cache_creation_input_tokens"),
    )
    # A stream can lower its count of writes without sending their lifetimes again.
    for_an_hour = min(tokens.cache_write, count(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    return Iteration(tokens, units(cache_write_1h_tokens=for_an_hour), text(usage, "model"))


def served(usage: object) -> Modes:
    return modes(
        service_tier=text(usage, "service_tier"),
        speed=text(usage, "speed"),
        region=text(usage, "inference_geo"),
    )


def is_message(message: object) -> bool:
    if not has(message, "role") or field(message, "tool_calls") or has(message, "tool_call_id"):
        return False
    kinds = (text(block, "type").lower() for block in blocks_of(field(message, "content")))
    return has(message, "stop_reason") or any(kind.endswith(("tool_use", "tool_result")) for kind in kinds)


def read_message(message: object) -> Message:
    content = field(message, "content")
    calls, results = [], []
    for block in blocks_of(content):
        match read_block(block):
            case Call() as call:
                calls.append(call)
            case Result() as result:
                results.append(result)
            case None:
                check_not_a_call(block)
    return Message(
        role := role_of(text(message, "role"), results),
        prose(content),
        calls,
        results,
        stop_of(text(message, "stop_reason")),
        text(message, "id"),
        billed=message if field(message, "usage") else None,
        media=() if role == "model" else media_of(content),
    )


def read_block(block: object) -> Call | Result | None:
    kind = text(block, "type").lower()
    if kind.endswith("tool_use"):
        return Call(text(block, "id"), named(block), field(block, "input"), by_server=kind != "tool_use")
    if not kind.endswith("tool_result"):
        return None
    content = field(block, "content")
    is_servers_error = kind != "tool_result" and text(content, "type").endswith("_error")
    error = error_if(is_servers_error or field(block, "is_error"))
    return Result(text(block, "tool_use_id"), flattened(content), error)


def read_reply(reply: object) -> Reply | None:
    if not (has(reply, "content") and (has(reply, "stop_reason") or text(reply, "type") == "message")):
        return None
    message = {"role": "assistant", "content": field(reply, "content")}
    return Reply([message], stop_of(text(reply, "stop_reason")))


def whole_reply(events: Sequence[object]) -> object:
    start = next((field(it, "message") for it in events if text(it, "type") == "message_start"), None)
    reply: dict[str, Any] = {"type": "message", "role": "assistant", "usage": {}} | data(start)
    blocks = dict(enumerate(reply.get("content") or ()))
    arguments: dict[int, list[str]] = defaultdict(list)
    for event in events:
        index = field(event, "index")
        match text(event, "type"):
            case "content_block_start":
                blocks[index] = data(field(event, "content_block"))
            case "content_block_delta" if has(field(event, "delta"), "partial_json"):
                arguments[index].append(text(event, "delta", "partial_json"))
            case "content_block_delta":
                _extend(blocks[index], data(field(event, "delta")))
            case "content_block_stop" if field(event, "incomplete"):
                del blocks[index]
            case "message_delta":
                ending = data(event)
                reply["usage"] |= {name: it for name, it in ending.pop("usage", {}).items() if it is not None}
                reply |= ending.pop("delta", {}) | ending | {"type": "message"}
    for index in blocks.keys() & arguments.keys():
        blocks[index]["input"] = parsed("".join(arguments[index])) or blocks[index].get("input", {})
    return rebuilt(start, reply | {"content": list(blocks.values())})


def _extend(block: dict[str, Any], delta: dict[str, Any]) -> None:
    match delta.pop("type"):
        case "citations_delta":
            block["citations"] = [*items(block, "citations"), delta["citation"]]
        case "text_delta" | "thinking_delta" as kind:
            name = kind.removesuffix("_delta")
            block[name] = text(block, name) + delta[name]
        case _:  # a signature or a compaction comes whole
            block |= delta


user_message = openai_chat.user_message


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    results = [
        {"type": "tool_result", "tool_use_id": it.id, "content": words, "is_error": True} for it in calls
    ]
    return [{"role": "user", "content": results}]


def add_to_result(message: object, words: str) -> None:
    blocks = list(items(message, "content"))
    last = max(index for index, block in enumerate(blocks) if isinstance(read_block(block), Result))
    blocks[last] = data(blocks[last]) | {"content": with_text(field(blocks[last], "content"), words)}
    put(message, "content", blocks)
