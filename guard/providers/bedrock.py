"""Read Amazon Bedrock's Converse API."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from guard.providers._fields import count, data, field, has, items, latest, parsed, put, text
from guard.providers.bill import Bill, Tokens, modes, units
from guard.providers.message import (
    Call,
    Message,
    Reply,
    Result,
    check_not_a_call,
    error_if,
    flattened,
    listed,
    media_of,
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
    return has(event, "messageStart", "contentBlockDelta") or is_reply(field(event, "metadata"))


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
        role := role_of(text(message, "role"), results),
        prose(blocks),
        calls,
        results,
        stop_of(text(message, "stopReason")),
        billed=message if field(message, "usage") else None,
        media=() if role == "model" else media_of(blocks),
    )


def read_reply(reply: object) -> Reply | None:
    message = field(reply, "output", "message")
    return Reply([message], stop_of(text(reply, "stopReason"))) if message else None


def whole_reply(events: Sequence[object]) -> object:
    blocks: dict[int, dict[str, Any]] = defaultdict(dict)
    for event in events:
        if piece := field(event, "contentBlockStart") or field(event, "contentBlockDelta"):
            delta = data(field(piece, "start") or field(piece, "delta"))
            _extend(blocks[count(piece, "contentBlockIndex")], delta)
    message = {"role": "assistant", "content": [_block(blocks[index]) for index in sorted(blocks)]}
    ending = data(latest(events, "messageStop")) | data(latest(events, "metadata"))
    return {"output": {"message": message}, **ending}


def _extend(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for name, value in delta.items():
        if name == "citation":
            whole.setdefault("citations", []).append(value)
        elif name == "toolResult" and isinstance(value, list):
            whole.setdefault(name, {}).setdefault("content", []).extend(value)
        elif isinstance(value, dict):
            _extend(whole.setdefault(name, {}), value)
        else:
            whole[name] = whole[name] + value if name in whole else value


def _block(joined: dict[str, Any]) -> dict[str, Any]:
    """Give a block's joined deltas the shape that a request takes."""
    if "toolUse" in joined:
        return {"toolUse": joined["toolUse"] | {"input": parsed(text(joined, "toolUse", "input"))}}
    if "reasoningContent" in joined and not has(joined["reasoningContent"], "redactedContent"):
        return {"reasoningContent": {"reasoningText": {"text": ""} | joined["reasoningContent"]}}
    if "citations" in joined:
        return {
            "citationsContent": {
                "content": [{"text": text(joined, "text")}],
                "citations": joined["citations"],
            }
        }
    return joined


def user_message(words: str, like: object = None) -> object:
    return {"role": "user", "content": [{"text": words}]}


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    results = ({"toolUseId": call.id, "content": [{"text": words}], "status": "error"} for call in calls)
    return [{"role": "user", "content": [{"toolResult": result} for result in results]}]


def add_to_result(message: object, words: str) -> None:
    """Add to the message itself if it has no result."""
    blocks = list(items(message, "content"))
    if results := [index for index, block in enumerate(blocks) if has(block, "toolResult")]:
        result = blocks[results[-1]]["toolResult"]
        blocks[results[-1]] = {"toolResult": result | {"content": [*result["content"], {"text": words}]}}
    else:
        blocks.append({"text": words})
    put(message, "content", blocks)
