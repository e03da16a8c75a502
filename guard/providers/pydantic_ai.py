"""Read Pydantic AI's `ModelRequest` and `ModelResponse`, as objects or as JSON."""

from decimal import Decimal

from guard.providers import anthropic, gemini, openai_chat
from guard.providers._fields import count, field, has, items, text
from guard.providers.bill import UNNAMED_MODEL, Bill, Iteration, Tokens, modes, shown_provider, units
from guard.providers.message import (
    TOOL_ERROR,
    Call,
    Message,
    Result,
    listed,
    named,
    prose,
    stop_of,
)

_UNITS = (
    "cache_write_1h_tokens",
    "input_audio_tokens",
    "cache_audio_read_tokens",
    "output_audio_tokens",
    "output_image_tokens",
    "output_video_tokens",
    "web_searches",
)
_RESULTS = ("tool-return", "builtin-tool-return", "retry-prompt")
_ERROR_CODES = {
    "validation_error": "invalid_arguments",
    "unknown_tool": "unknown_tool",
    "unavailable_tool": "unknown_tool",
    "denied": "denied",
    "interrupted": "interrupted",
}
_OPENAI_TOOLS = {
    "file_search": "storage_searches",
    "code_execution": "code_executions",
    "image_generation": "image_generations",
}


def is_reply(reply: object) -> bool:
    return text(reply, "kind") == "response" and has(reply, "parts")


def bill(reply: object) -> Bill:
    usage, details = field(reply, "usage"), field(reply, "provider_details")
    provider = text(reply, "provider_name")
    own = Tokens.from_prompt(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(usage, "cache_read_tokens"),
        count(usage, "cache_write_tokens"),
    )
    # Its totals include compaction, but not an advisor.
    compaction, advisor = _iteration(usage, "compaction"), _iteration(usage, "advisor", UNNAMED_MODEL)
    tokens = Tokens.sum([own, advisor.tokens])
    dearer = {name: count(usage, name) for name in _UNITS}
    compactions_writes = sum(dict(compaction.units).values())
    dearer["cache_write_1h_tokens"] = max(0, dearer["cache_write_1h_tokens"] - compactions_writes)
    if provider in ("openai", "azure"):
        parts = items(reply, "parts")
        calls = [text(part, "tool_name") for part in parts if text(part, "part_kind") == "builtin-tool-call"]
        dearer |= {unit: calls.count(tool) for tool, unit in _OPENAI_TOOLS.items()}
    tier = gemini.tier_of(text(details, "traffic_type"))
    # It prices a reply without usage at nothing.
    own_cost = Decimal(str(field(usage, "cost"))) if any(tokens) and has(usage, "cost") else None
    return Bill(
        tokens if any(tokens) else None,  # it writes zeros for none
        text(reply, "model_name"),
        shown_provider(provider),
        units(**dearer),
        modes(service_tier=tier) or anthropic.served(details),
        tuple(each for each in (compaction, advisor) if any(each.tokens)),
        _stated_cost(own_cost, details),
        own_cost,
        is_partial=text(reply, "state") in ("incomplete", "interrupted"),
    )


def _iteration(usage: object, kind: str, model: str = "") -> Iteration:
    """Read Anthropic's iterations of one kind, whose sums are details under a prefix."""
    figures = {
        name.removeprefix(f"{kind}_"): value
        for name, value in (field(usage, "details") or {}).items()
        if name.startswith(kind)
    }
    return anthropic.iteration({**figures, "cache_creation": figures, "model": model})


def _stated_cost(own_cost: Decimal | None, details: object) -> float | Decimal | None:
    if own_cost == 0 and not field(details, "is_byok"):  # how a gateway marks a cached reply
        return 0
    stated = {"cost": field(details, "cost"), "is_byok": field(details, "is_byok"), "cost_details": details}
    if stated["is_byok"]:  # a fee of nothing is left out
        stated["cost"] = stated["cost"] or 0
    return openai_chat.stated_cost(stated)


def is_message(message: object) -> bool:
    return text(message, "kind") in ("request", "response") and has(message, "parts")


def read_message(message: object) -> Message:
    words, calls, results = [], [], []
    is_prompt = False
    for part in listed(message, "parts"):
        kind, id = text(part, "part_kind"), text(part, "tool_call_id")
        if kind in ("text", "user-prompt"):
            words.append(prose(field(part, "content")))
            is_prompt = True
        elif kind in ("tool-call", "builtin-tool-call"):
            calls.append(Call(id, named(part, "tool_name"), field(part, "args"), kind != "tool-call"))
        elif result := read_result(part):
            results.append(result)
        elif kind not in _RESULTS and (not kind or kind.endswith(("-call", "-return"))):
            raise ValueError(f"a part of an unknown kind: {kind!r:.60}")
    if not is_reply(message):
        return Message("user" if is_prompt and not results else "tool", "\n".join(words), calls, results)
    state = text(message, "state")
    stop = stop_of(text(message, "finish_reason") if state in ("", "complete") else state)
    has_usage = field(message, "usage", "input_tokens") or field(message, "usage", "output_tokens")
    return Message("model", "\n".join(words), calls, results, stop, billed=message if has_usage else None)


def read_result(part: object) -> Result | None:
    """Return `None` for a part that answers no call, or one that never ran."""
    tool = field(part, "tool_name")
    if text(part, "part_kind") not in _RESULTS or tool is None or text(part, "outcome") == "skipped":
        return None
    return Result(text(part, "tool_call_id"), field(part, "content"), _error_code(part), tool)


def _error_code(part: object) -> str | None:
    outcome = text(part, "outcome")
    if outcome in ("", "success") and text(part, "part_kind") != "retry-prompt":
        return None
    return _ERROR_CODES.get(text(part, "retry", "cause") or outcome, TOOL_ERROR)
