"""Amazon Bedrock's Converse API."""

from collections.abc import Sequence

from guard.providers._fields import count, field, has, items, latest, text
from guard.providers.bill import Bill, Tokens, modes, units
from guard.providers.message import (
    Call,
    Message,
    Result,
    check_not_a_call,
    error_if,
    flattened,
    listed,
    named,
    prose,
    role_of,
    stop_of,
)

_BLOCKS = (
    "text",
    "toolUse",
    "toolResult",
    "reasoningContent",
    "citationsContent",
    "image",
    "document",
    "video",
    "audio",
    "guardContent",
    "cachePoint",
    "searchResult",
    "toolAddition",
    "toolRemoval",
)


def is_reply(reply: object) -> bool:
    return has(field(reply, "usage"), "inputTokens", "outputTokens")


def is_event(event: object) -> bool:
    return has(event, "messageStart") or is_reply(field(event, "metadata"))


def assemble(events: Sequence[object]) -> object:
    return latest(events, "metadata")


def bill(reply: object) -> Bill:
    usage = field(reply, "usage")
    tokens = Tokens(
        count(usage, "inputTokens"),
        count(usage, "outputTokens"),
        count(usage, "cacheReadInputTokens"),
        count(usage, "cacheWriteInputTokens"),
    )
    writes = items(usage, "cacheDetails")
    for_an_hour = sum(count(write, "inputTokens") for write in writes if text(write, "ttl") == "1h")
    return Bill(
        tokens if is_reply(reply) else None,
        text(reply, "trace", "promptRouter", "invokedModelId"),  # only a router names the model
        "aws",
        units(cache_write_1h_tokens=for_an_hour),
        modes(
            service_tier=text(reply, "serviceTier", "type"), speed=text(reply, "performanceConfig", "latency")
        ),
    )


def is_message(message: object) -> bool:
    if text(message, "role") not in ("user", "assistant") or has(message, "tool_calls"):
        return False
    return any(not has(block, "type") and has(block, *_BLOCKS) for block in items(message, "content")[:1])


def read_message(message: object) -> Message:
    blocks, calls, results = listed(message, "content"), [], []
    for block in blocks:
        if (use := field(block, "toolUse")) is not None:
            by_server = text(use, "type") == "server_tool_use"
            calls.append(Call(text(use, "toolUseId"), named(use), field(use, "input"), by_server))
        elif (result := field(block, "toolResult")) is not None:
            error = error_if(text(result, "status") == "error")
            results.append(Result(text(result, "toolUseId"), flattened(field(result, "content")), error))
        elif not has(block, *_BLOCKS):
            check_not_a_call(block)
    return Message(
        role_of(text(message, "role"), results),
        prose(blocks),
        calls,
        results,
        stop_of(text(message, "stopReason")),
        billed=message if field(message, "usage") else None,
    )
