"""Read OpenAI's chat completions, and those of the many servers and gateways that speak that API."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

lazy from openai.types.chat import ChatCompletion

from guard.providers._fields import count, data, field, has, items, latest, put, text
from guard.providers.bill import Bill, Tokens, audio_units, modes, units
from guard.providers.message import (
    Call,
    Message,
    Reply,
    Result,
    blocks_of,
    check_not_a_call,
    error_if,
    flattened,
    listed,
    media_of,
    named,
    prose,
    role_of,
    stop_of,
    with_text,
)

_TICKS_IN_A_DOLLAR = 10**10  # xAI's unit
_SENT_WHOLE = ("role", "type", "id", "name", "format")  # a stream may repeat these


def is_reply(reply: object) -> bool:
    return has(field(reply, "usage"), "prompt_tokens", "completion_tokens")


def is_event(event: object) -> bool:
    chunk = field(event, "chunk") or event
    if choices := items(chunk, "choices"):
        return has(choices[0], "delta")
    return text(chunk, "object") != "chat.completion" and (has(chunk, "choices") or is_reply(chunk))


def assemble(events: Sequence[object]) -> object:
    chunks = [field(event, "chunk") or event for event in events]  # the SDK's `stream` helper wraps them
    choices = (choice for chunk in chunks for choice in items(chunk, "choices"))
    reply = {name: latest(chunks, name) for name in ("model", "service_tier", "x_groq")}
    # Each figure is a running total. Groq and Moonshot have places of their own for it.
    usage = latest(chunks, "usage") or latest(chunks, "x_groq", "usage") or latest(choices, "usage")
    return {**reply, "usage": usage}


def bill(reply: object) -> Bill:
    usage, model = field(reply, "usage"), text(reply, "model")
    served = modes(service_tier=text(reply, "service_tier"))
    if not is_reply(reply):
        return Bill(model=model, modes=served)
    prompt, completion = field(usage, "prompt_tokens_details"), field(usage, "completion_tokens_details")
    tokens = Tokens.from_prompt(
        count(usage, "prompt_tokens"),
        count(usage, "completion_tokens"),
        count(prompt, "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens")  # DeepSeek
        or count(usage, "num_cached_tokens")  # Mistral
        or count(usage, "cached_tokens")  # Moonshot
        or count(usage, "cache_read_input_tokens"),  # gateways to Anthropic
        count(prompt, "cache_write_tokens") or count(usage, "cache_creation_input_tokens"),
        count(usage, "total_tokens"),
    )
    dearer = audio_units(tokens, count(prompt, "audio_tokens"), count(completion, "audio_tokens")) + units(
        input_image_tokens=min(tokens.input, count(prompt, "image_tokens")),
        output_image_tokens=count(completion, "image_tokens"),
        output_reasoning_tokens=min(tokens.output, count(completion, "reasoning_tokens")),
        cache_write_1h_tokens=count(prompt, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
        cache_write_12h_tokens=count(prompt, "cache_write_tokens_details", "ttl_12h_tokens"),
        web_searches=count(usage, "server_tool_use", "web_search_requests"),
    )
    provider = "groq" if has(reply, "x_groq") else "cerebras" if has(reply, "time_info") else ""
    return Bill(tokens, model, provider, dearer, served, cost=stated_cost(usage))


def stated_cost(usage: object) -> float | Decimal | None:
    """Return the dollars that OpenRouter, Perplexity or xAI put in a reply's usage."""
    if ticks := count(usage, "cost_in_usd_ticks"):
        return Decimal(ticks) / _TICKS_IN_A_DOLLAR
    cost = field(usage, "cost", "total_cost") or field(usage, "cost")
    if not isinstance(cost, int | float | Decimal):
        return None
    if not field(usage, "is_byok"):
        return cost
    # With the user's own key, `cost` is only the gateway's fee.
    upstream = field(usage, "cost_details", "upstream_inference_cost")
    return None if upstream is None else Decimal(str(cost)) + Decimal(str(upstream))


def is_message(message: object) -> bool:
    return has(message, "role")


def read_message(message: object) -> Message:
    role, content = role_of(text(message, "role")), field(message, "content")
    if role == "tool":
        error = error_if(field(message, "is_error"))
        result = Result(text(message, "tool_call_id"), flattened(content), error, text(message, "name"))
        return Message(role, results=[result])
    if not (calls := calls_of(message)):  # gateways repeat calls among the blocks
        for block in blocks_of(content):
            check_not_a_call(block)
        if has(message, "toolCalls", "toolInvocations", "functionCall"):
            raise ValueError("this message has calls in an unknown format")
    return Message(
        role,
        prose(content),
        calls,
        stop=stop_of(text(message, "finish_reason")),
        id=text(message, "id"),
        billed=message if field(message, "usage") else None,
        media=media_of(content) if role == "user" else (),
    )


def calls_of(message: object) -> list[Call]:
    calls = list(map(_call, listed(message, "tool_calls")))
    if not calls and (legacy := field(message, "function_call")):
        return [Call("", named(legacy), field(legacy, "arguments"))]
    return calls


def _call(call: object) -> Call:
    if custom := field(call, "custom"):
        return Call(text(call, "id"), named(custom), field(custom, "input"))
    if not (function := field(call, "function")):
        raise ValueError("a call has no 'function'")
    return Call(text(call, "id"), named(function), field(function, "arguments"))


def read_reply(reply: object) -> Reply | None:
    if not has(reply, "choices"):
        return None
    choice = next(iter(items(reply, "choices")), None)
    if not (message := field(choice, "message")):
        return None if has(choice, "delta") else Reply([], "failed")
    return Reply(
        [message], "filtered" if text(message, "refusal") else stop_of(text(choice, "finish_reason"))
    )


def whole_reply(events: Sequence[object]) -> object:
    chunks = [chunk for event in events if has(chunk := field(event, "chunk") or event, "choices")]
    choices: dict[int, dict[str, Any]] = {}
    for piece in (piece for chunk in chunks for piece in items(chunk, "choices")):
        index = count(piece, "index")
        blank = {"index": index, "message": {"role": "assistant", "content": None}, "finish_reason": None}
        choice = choices.setdefault(index, blank)
        _merge(
            choice,
            {"message": data(field(piece, "delta")), "logprobs": data(field(piece, "logprobs")) or None},
        )
        choice["finish_reason"] = field(piece, "finish_reason") or choice["finish_reason"]
    for choice in choices.values():
        for call in items(choice, "message", "tool_calls"):
            call.pop("index", None)  # some servers refuse it in a request
    reply = {
        name: latest(chunks, name)
        for name in ("id", "created", "model", "service_tier", "system_fingerprint")
    }
    reply |= {"object": "chat.completion", "choices": [choices[index] for index in sorted(choices)]}
    reply["usage"] = data(field(assemble(events), "usage")) or None
    is_from_sdk = any(type(chunk).__module__.startswith("openai.") for chunk in chunks[:1])
    return ChatCompletion.model_construct(**reply) if is_from_sdk else reply


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for name, value in delta.items():
        if value is None:
            continue
        if isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            for entry in value:
                _merge_entry(whole.setdefault(name, []), entry)
        elif isinstance(value, str) and name not in _SENT_WHOLE:
            whole[name] = (whole.get(name) or "") + value
        elif value != "" or name not in whole:
            whole[name] = value


def _merge_entry(entries: list[Any], entry: Any) -> None:
    """Continue the entry with the same index. Some servers number no calls, or all alike."""
    index, id, kind = field(entry, "index"), field(entry, "id"), field(entry, "type")
    if index is not None or (has(entry, "function") and not id):
        for earlier in reversed(entries):
            is_same = field(earlier, "index") == index and (not id or field(earlier, "id") in (id, None))
            if is_same and (not kind or field(earlier, "type") in (kind, None)):
                return _merge(earlier, entry)
    return entries.append(entry)


def user_message(words: str, like: object = None) -> object:
    return {"role": "user", "content": words}


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    return [
        {"role": "tool", "tool_call_id": call.id, "content": words}
        if call.id
        else {"role": "function", "name": call.tool, "content": words}
        for call in calls
    ]


def add_to_result(message: object, words: str) -> None:
    put(message, "content", with_text(field(message, "content"), words))
