"""OpenAI's responses API."""

from collections import Counter
from collections.abc import Iterable, Sequence

from guard.providers._fields import count, field, has, items, latest, text
from guard.providers.bill import Bill, Tokens, Units, modes, units
from guard.providers.openai_chat import stated_cost

_BILLED_CALLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "image_generations",
}
_FREE_ACTIONS = ("open_page", "find_in_page")


def is_reply(reply: object) -> bool:
    usage = field(reply, "usage")
    return (
        text(reply, "object") == "response"
        or has(usage, "input_tokens_details")
        or (
            has(usage, "input_tokens", "output_tokens")
            and (has(usage, "total_tokens") or has(reply, "output"))
            and not has(usage, "cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's
        )
    )


def is_event(event: object) -> bool:
    return text(event, "type").startswith("response.")


def assemble(events: Sequence[object]) -> object:
    response = latest(events, "response")
    reply = {name: field(response, name) for name in ("model", "service_tier", "usage", "tool_usage")}
    done = [field(event, "item") for event in events if text(event, "type") == "response.output_item.done"]
    return {**reply, "output": items(response, "output") or done}


def bill(reply: object) -> Bill:
    usage = field(reply, "usage")
    prompt = field(usage, "input_tokens_details")
    tokens = Tokens.from_prompt(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(prompt, "cached_tokens"),
        count(prompt, "cache_write_tokens"),
        count(usage, "total_tokens"),
    )
    dearer = dict(tool_units(items(reply, "output")))
    if has(searches := field(reply, "tool_usage", "web_search"), "num_requests"):
        dearer["web_searches"] = count(searches, "num_requests")
    dearer["cache_write_12h_tokens"] = count(prompt, "cache_write_tokens_details", "ttl_12h_tokens")
    return Bill(
        tokens if has(usage, "input_tokens", "output_tokens") else None,
        text(reply, "model"),
        units=units(**dearer),
        modes=modes(service_tier=text(reply, "service_tier")),
        cost=stated_cost(usage),
    )


def tool_units(output: Iterable[object]) -> Units:
    """Count the calls of tools that the provider runs and bills, which `usage` does not show."""
    kinds = (text(item, "type") for item in output if text(item, "action", "type") not in _FREE_ACTIONS)
    return tuple(Counter(_BILLED_CALLS[kind] for kind in kinds if kind in _BILLED_CALLS).items())
