"""Each API's reply, whole and as a stream of events.

Every reply has the same id, as on some gateways, except in the responses API, which stores them by it.
"""

import json
from uuid import uuid4


def chat(reply, model, has_usage):
    calls = [
        {"id": _call_id(), "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in reply.calls
    ]
    message = {"role": "assistant", "content": None if calls else reply.text}
    if calls:
        message["tool_calls"] = calls
    usage = {
        "prompt_tokens": reply.plain + reply.cached,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
        "completion_tokens": reply.output,
        "total_tokens": reply.plain + reply.cached + reply.output,
    }
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        **({"usage": usage | reply.usage} if has_usage else {}),
        **reply.fields,
    }


def chat_events(whole):
    [choice] = whole["choices"]
    chunk = {**whole, "object": "chat.completion.chunk", "usage": None}
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
    yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in whole:
        yield chunk | {"choices": [], "usage": whole["usage"]}


def responses(reply, model, has_usage):
    calls = [
        {"type": "function_call", "call_id": _call_id(), "name": name, "arguments": json.dumps(arguments)}
        for name, arguments in reply.calls
    ]
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    items = calls or [{"type": "message", "role": "assistant", "content": [text]}]
    usage = {
        "input_tokens": reply.plain + reply.cached,
        "input_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": 0},
        "output_tokens": reply.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.plain + reply.cached + reply.output,
    }
    return {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": [item | {"id": f"item_{uuid4().hex}", "status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        **({"usage": usage | reply.usage} if has_usage else {}),
        **reply.fields,
    }


def responses_events(whole):
    begun = {**whole, "status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            [part], empty = item["content"], {"content": []}
            place["content_index"] = 0
            filling = [
                {"type": "response.content_part.added", "part": part | {"text": ""}},
                {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []},
                {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
                {"type": "response.content_part.done", "part": part},
            ]
        else:
            empty = {"arguments": ""}
            filling = [{"type": "response.function_call_arguments.delta", "delta": item.get("arguments", "")}]
        added = {"type": "response.output_item.added", "item": item | empty}
        done = {"type": "response.output_item.done", "item": item}
        events += [event | place for event in (added, *filling, done)]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def messages(reply, model, has_usage):
    calls = [
        {"type": "tool_use", "id": _call_id(), "name": name, "input": arguments}
        for name, arguments in reply.calls
    ]
    usage = {
        "input_tokens": reply.plain,
        "cache_read_input_tokens": reply.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.output,
    }
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": calls or [{"type": "text", "text": reply.text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        # The SDKs need the object, so a gateway that counts nothing sends zeros.
        "usage": usage | reply.usage if has_usage else dict.fromkeys(usage, 0),
        **reply.fields,
    }


def messages_events(whole):
    usage = whole["usage"]
    at_first = {name: count for name, count in usage.items() if name not in ("iterations", "server_tool_use")}
    at_first["output_tokens"] = min(usage["output_tokens"], 1)
    yield {
        "type": "message_start",
        "message": whole | {"content": [], "stop_reason": None, "usage": at_first},
    }
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        elif "input" not in block:  # a server tool's result comes whole
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_stop", "index": index}
            continue
        else:
            empty, delta = (
                {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    only_at_first = "cache_creation", "service_tier", "speed"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {name: count for name, count in usage.items() if name not in only_at_first},
    }
    yield {"type": "message_stop"}


def gemini(reply, model, has_usage):
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    content = {"role": "model", "parts": calls or [{"text": reply.text}]}
    usage = {
        "promptTokenCount": reply.plain + reply.cached,
        "cachedContentTokenCount": reply.cached,
        "candidatesTokenCount": reply.output,
        "totalTokenCount": reply.plain + reply.cached + reply.output,
    }
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "modelVersion": model,
        **({"usageMetadata": usage | reply.usage} if has_usage else {}),
        **reply.fields,
    }


def gemini_events(whole):
    [candidate] = whole["candidates"]
    for part in candidate["content"]["parts"]:
        content = {"role": "model", "parts": [part]}
        yield {"candidates": [{"content": content}], "modelVersion": whole["modelVersion"]}
    yield whole | {"candidates": [{"finishReason": candidate["finishReason"]}]}


def bedrock(reply, model, has_usage):
    calls = [{"toolUse": {"toolUseId": _call_id(), "name": name, "input": it}} for name, it in reply.calls]
    usage = {"inputTokens": reply.plain, "cacheReadInputTokens": reply.cached, "outputTokens": reply.output}
    return {
        "output": {"message": {"role": "assistant", "content": calls or [{"text": reply.text}]}},
        "stopReason": "tool_use" if calls else "end_turn",
        **({"usage": usage | reply.usage} if has_usage else {}),
        **reply.fields,
    }


def bedrock_events(whole):
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place, delta = {"contentBlockIndex": index}, block
        if use := dict(block.get("toolUse", ())):
            delta = {"toolUse": {"input": json.dumps(use.pop("input"))}}
            yield {"contentBlockStart": place | {"start": {"toolUse": use}}}
        yield {"contentBlockDelta": place | {"delta": delta}}
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": whole["stopReason"]}}
    yield {"metadata": {"usage": whole["usage"]} if "usage" in whole else {}}


def _call_id():
    return f"call_{uuid4().hex}"


APIS = {
    "chat": (chat, chat_events),
    "responses": (responses, responses_events),
    "messages": (messages, messages_events),
    "gemini": (gemini, gemini_events),
    "bedrock": (bedrock, bedrock_events),
}
