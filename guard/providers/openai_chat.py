"""OpenAI's chat completions, and the many servers and gateways that speak that API."""

from collections.abc import Sequence
from decimal import Decimal

from guard.providers._fields import count, field, has, items, latest, text
from guard.providers.bill import Bill, Tokens, audio_units, modes, units
from guard.providers.message import (
    Call,
    Message,
    Result,
    blocks_of,
    check_not_a_call,
    error_if,
    flattened,
    listed,
    named,
    prose,
    role_of,
    stop_of,
)

_TICKS_IN_A_DOLLAR = 10**10  # xAI's unit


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
