"""LangChain's `AIMessage`, and the chunks of one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from guard.providers import anthropic, gemini, openai_chat, openai_responses
from guard.providers._fields import count, field, has, items, text
from guard.providers.bill import Bill, Tokens, Units, audio_units, fuller, modes, shown_provider, units

_REPEATED = re.compile(r"(.{4,200}?)\1+")
_OPENAI_TOOLS = ("file_search", "code_interpreter", "image_generation")


def is_reply(reply: object) -> bool:
    return has(reply, "response_metadata") or has(field(reply, "usage_metadata"), "input_tokens")


is_event = is_reply


def assemble(events: Sequence[object]) -> object:
    """Unlike a provider's figures, those of LangChain's chunks add up."""
    usage: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    for event in events:
        _add(usage, field(event, "usage_metadata") or {})
        metadata |= {name: it for name, it in (field(event, "response_metadata") or {}).items() if it}
    content = [block for event in events for block in items(event, "content")]
    return {"usage_metadata": usage, "response_metadata": metadata, "content": content}


def bill(reply: object) -> Bill:
    usage, metadata = field(reply, "usage_metadata"), field(reply, "response_metadata")
    model = _once(text(metadata, "model_name") or text(metadata, "model") or text(metadata, "model_id"))
    if field(usage, "total_cost") == 0:  # how it marks a reply from its own cache
        return Bill(Tokens(), model, cost=0)
    own = _own_bill(usage)
    chosen = fuller(own, _providers_bill(metadata))
    tools = _tool_units(reply) + gemini.search_units([field(metadata, "grounding_metadata")], model)
    served = modes(
        service_tier=_once(text(metadata, "service_tier")) or text(metadata, "serviceTier", "type"),
        speed=text(metadata, "performanceConfig", "latency"),
    )
    return chosen._replace(
        model=model,
        provider=shown_provider(text(metadata, "model_provider")),
        units=tuple(dict(tools + chosen.units).items()),
        modes=tuple(dict(own.modes + served + chosen.modes).items()),
        cost=openai_chat.stated_cost(metadata) if chosen.cost is None else chosen.cost,
    )


def _own_bill(usage: object) -> Bill:
    """Read LangChain's usage, which names cached tokens by tier or by lifetime."""
    prompt = field(usage, "input_token_details")
    tier = next((tier for tier in ("priority", "flex") if has(prompt, tier)), "")
    for_an_hour = count(prompt, "ephemeral_1h_input_tokens")
    tokens = Tokens.from_prompt(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        sum(count(prompt, name) for name in prompt or () if name.endswith("cache_read")),
        sum(count(prompt, name) for name in prompt or () if name.endswith("cache_creation"))
        or count(prompt, "ephemeral_5m_input_tokens") + for_an_hour,
        count(usage, "total_tokens"),
    )
    audio = audio_units(tokens, count(prompt, "audio"), count(usage, "output_token_details", "audio"))
    return Bill(
        tokens, units=audio + units(cache_write_1h_tokens=for_an_hour), modes=modes(service_tier=tier)
    )


def _providers_bill(metadata: object) -> Bill:
    """Read the provider's own usage, which a reply keeps unless it was streamed."""
    raw = {"usage": field(metadata, "token_usage") or field(metadata, "usage")}
    for format in (openai_chat, openai_responses, anthropic):
        if format.is_reply(raw):
            found: Bill = format.bill(raw)
            return found
    return Bill()


def _tool_units(reply: object) -> Units:
    """Count the provider's own tool calls, in its blocks or in LangChain's standard ones."""
    is_openai = text(reply, "response_metadata", "model_provider") == "openai"
    calls = []
    for block in (*items(reply, "content"), *items(reply, "additional_kwargs", "tool_outputs")):
        name = text(block, "name")
        if text(block, "type") not in ("server_tool_use", "server_tool_call", "server_tool_call_chunk"):
            calls.append(block)
        elif name == "web_search" or (is_openai and name in _OPENAI_TOOLS):
            calls.append({"type": f"{name}_call", "action": field(block, "args")})
    return openai_responses.tool_units(calls)


def _once(name: str) -> str:
    """Undo the merging of chunks, which joins a name to itself each time it is sent."""
    return found[1] if (found := _REPEATED.fullmatch(name)) else name


def _add(total: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if isinstance(value, Mapping):
            _add(total.setdefault(name, {}), value)
        elif value is not None:
            total[name] = total.get(name, 0) + value
