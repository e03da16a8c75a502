"""Read Gemini's `generateContent`, in the camel case of its JSON or the snake case of its SDK."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

lazy from google.genai.types import Content, Part

from guard.providers._fields import count, data, field, has, items, text
from guard.providers.bill import Bill, Tokens, Units, modes, units
from guard.providers.message import (
    Call,
    Message,
    Reply,
    Result,
    blocks_of,
    error_if,
    listed,
    media_of,
    named,
    prose,
    role_of,
    stop_of,
)

_TRAFFIC_PREFIXES = re.compile("^(TRAFFIC_TYPE|ON_DEMAND)_")
_PARTS = ("text", "function_response", "function_call", "inline_data", "file_data", "mime_type")
_CALL_KEY = re.compile("tool|call|function", re.IGNORECASE)
_OWN_LOOP = (
    "Gemini's SDK has run tools in a loop of its own, which the guard can neither judge nor count: pass "
    "automatic_function_calling={'disable': True} in the config, and run the calls yourself"
)
_BILLS_SEARCH_BY_PROMPT = re.compile(r"gemini-[12]\b")


def is_reply(reply: object) -> bool:
    return has(reply, "usage_metadata", "usageMetadata", "candidates")


is_event = is_reply


def assemble(events: Sequence[object]) -> object:
    """Take the last usage that has counts, as each chunk is a reply with running totals."""
    usages = [usage for event in events if _has_counts(usage := _field(event, "usage_metadata"))]
    candidates = [candidate for event in events for candidate in items(event, "candidates")]
    return {
        "usage_metadata": usages[-1] if usages else None,
        "model_version": next(filter(None, (_field(event, "model_version") for event in events)), None),
        "candidates": candidates,
        "is_partial": bool(candidates) and not any(_field(each, "finish_reason") for each in candidates),
    }


def bill(reply: object) -> Bill:
    usage, model = _field(reply, "usage_metadata"), _text(reply, "model_version")
    prompt, cached = _count(usage, "prompt_token_count"), _count(usage, "cached_content_token_count")
    if cached > prompt:  # seen with grounding, and not to be trusted
        cached = 0
    tokens = Tokens.from_prompt(
        prompt + _count(usage, "tool_use_prompt_token_count"),
        _count(usage, "candidates_token_count") + _count(usage, "thoughts_token_count"),
        cached,
        0,
        _count(usage, "total_token_count"),
    )
    media = units(
        input_audio_tokens=_of_modality(usage, "prompt_tokens_details", "AUDIO"),
        cache_audio_read_tokens=min(cached, _of_modality(usage, "cache_tokens_details", "AUDIO")),
        output_audio_tokens=_of_modality(usage, "candidates_tokens_details", "AUDIO"),
        output_image_tokens=_of_modality(usage, "candidates_tokens_details", "IMAGE"),
        output_video_tokens=_of_modality(usage, "candidates_tokens_details", "VIDEO"),
    )
    groundings = (_field(candidate, "grounding_metadata") for candidate in items(reply, "candidates"))
    return Bill(
        tokens if _has_counts(usage) else None,
        model,
        "google",
        media + search_units(groundings, model),
        modes(service_tier=tier_of(_text(usage, "traffic_type")) or _text(usage, "service_tier")),
        is_partial=field(reply, "is_partial") is True,
    )


def tier_of(traffic_type: str) -> str:
    """Name Vertex AI's kind of traffic as a service tier."""
    return _TRAFFIC_PREFIXES.sub("", traffic_type)


def search_units(groundings: Iterable[object], model: str) -> Units:
    """Count the billed searches: each distinct query from Gemini 3 on, and before it each grounded prompt."""
    queries = {query for each in groundings for query in _field(each, "web_search_queries") or () if query}
    return units(web_searches=min(1, len(queries)) if _BILLS_SEARCH_BY_PROMPT.search(model) else len(queries))


def _has_counts(usage: object) -> bool:
    names = "prompt_token_count", "candidates_token_count", "total_token_count"
    return any(_field(usage, name) is not None for name in names)


def _of_modality(usage: object, details: str, modality: str) -> int:
    parts = _field(usage, details) or ()
    return sum(_count(part, "token_count") for part in parts if text(part, "modality") == modality)


def _field(whole: object, name: str) -> Any:
    value = field(whole, name)
    return field(whole, _camel_case(name)) if value is None else value


def _text(whole: object, name: str) -> str:
    return text(whole, _spelled(whole, name))


def _count(whole: object, name: str) -> int:
    return count(whole, _spelled(whole, name))


def _spelled(whole: object, name: str) -> str:
    return _camel_case(name) if field(whole, name) is None else name


@cache
def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def is_message(message: object) -> bool:
    """Recognise a message, or a bare part or a list of them, which the SDK takes for one."""
    if isinstance(message, list):
        return any(map(is_message, message))
    if has(message, "role", "type", "content"):
        return has(message, "parts") or (hasattr(message, "parts") and not has(message, "content"))
    return has(message, "parts") or any(_field(message, name) is not None for name in _PARTS)


def read_message(message: object) -> Message:
    if has(message, "parts", "role"):
        parts = listed(message, "parts")
    else:
        parts = message if isinstance(message, list) else [message]
    found = list(map(_read_part, parts))
    calls = [each for each in found if isinstance(each, Call)]
    results = [each for each in found if isinstance(each, Result)]
    role = role_of(text(message, "role") or ("model" if calls else "user"), results)
    media = () if role == "model" else media_of(parts)
    # The SDK's chats keep each chunk of a stream as a message.
    return Message(role, prose(parts), calls, results, joins_last=True, media=media)


def _read_part(part: object) -> Call | Result | None:
    if (call := _field(part, "function_call")) is not None:
        return Call(text(call, "id"), named(call), field(call, "args"))
    if (result := _field(part, "function_response")) is not None:
        response, media = field(result, "response"), field(result, "parts")
        error = error_if(bool(field(response, "error")))
        return Result(
            text(result, "id"), [response, media] if media else response, error, text(result, "name")
        )
    if code := _field(part, "executable_code"):
        return Call(text(code, "id"), "code_execution", field(code, "code"), by_server=True)
    if result := _field(part, "code_execution_result"):
        error = error_if(text(result, "outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED"))
        return Result(text(result, "id"), field(result, "output"), error, "code_execution")
    if call := _field(part, "tool_call"):
        return Call(text(call, "id"), _text(call, "tool_type"), field(call, "args"), by_server=True)
    if result := _field(part, "tool_response"):
        return Result(text(result, "id"), field(result, "response"), None, _text(result, "tool_type"))
    if isinstance(part, dict) and any(_CALL_KEY.search(key) for key in part if part[key] is not None):
        raise ValueError(f"a part of an unknown format: {list(part)!r:.60}")
    return None


def read_reply(reply: object) -> Reply | None:
    if not (is_reply(reply) or _field(reply, "prompt_feedback")):
        return None
    fault = _OWN_LOOP if _field(reply, "automatic_function_calling_history") else ""
    if not (candidates := items(reply, "candidates")):
        return Reply([], "filtered" if _field(reply, "prompt_feedback") else "failed", fault)
    content = field(candidates[0], "content")
    return Reply(
        [content] if items(content, "parts") else [], stop_of(_text(candidates[0], "finish_reason")), fault
    )


def whole_reply(events: Sequence[object]) -> object:
    reply: dict[str, Any] = {}
    candidates: dict[int, dict[str, Any]] = {}
    for chunk in map(data, events):
        for piece in chunk.pop("candidates", None) or ():
            blank: dict[str, Any] = {"content": {"role": "model", "parts": []}}
            candidate = candidates.setdefault(count(piece, "index"), blank)
            for part in items(piece.pop("content", None), "parts"):
                _append(candidate["content"]["parts"], part)
            candidate |= {name: value for name, value in piece.items() if value is not None}
        if not _has_counts(_field(chunk, "usage_metadata")):
            chunk.pop(_spelled(chunk, "usage_metadata"), None)
        reply |= {name: value for name, value in chunk.items() if value is not None}
    reply["candidates"] = [candidates[index] for index in sorted(candidates)]
    validate = getattr(events[0], "model_validate", dict)
    return validate(reply)


def _append(parts: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Join plain text to the text before it. A part with a signature must go back as it came."""
    both = [*parts[-1:], part]
    is_plain = all(
        has(it, "text") and {name for name in it if it[name]} <= {"text", "thought"} for it in both
    )
    if parts and is_plain and bool(parts[-1].get("thought")) == bool(part.get("thought")):
        parts[-1]["text"] += part["text"]
    else:
        parts.append(part)


def user_message(words: str, like: object = None) -> object:
    if has(like, "function_response") and not isinstance(like, dict):
        return Part(text=words)  # it goes among the bare parts that a chat takes
    return _content([{"text": words}], like)


def failed_results(calls: Sequence[Call], words: str, like: object = None) -> list[object]:
    results = (
        {"name": it.tool, "response": {"error": words}} | ({"id": it.id} if it.id else {}) for it in calls
    )
    return [_content([{"functionResponse": result} for result in results], next(iter(blocks_of(like)), None))]


def _content(parts: list[Any], like: object) -> object:
    fields: dict[str, Any] = {"role": "user", "parts": parts}
    return Content(**fields) if type(like).__module__.startswith("google.genai") else fields
