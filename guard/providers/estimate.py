"""Estimate tokens from the size of a request or a reply, for usage that a server leaves out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from math import ceil
from types import SimpleNamespace
from typing import Any

from guard.providers._fields import text

BYTES_IN_A_TOKEN = 4
ATTACHMENT_TOKENS = 1600
"""About what a large image costs. Its size in bytes says little."""

_ATTACHMENT = re.compile(r"data:[\w/.+-]+;base64,|(?=.{0,999}[a-z])(?=.{0,999}[A-Z])[\w+/-]{1000}", re.ASCII)
# What a framework keeps beside a message, or repeats from it.
_UNSENT = {
    "additional_kwargs",
    "artifact",
    "logprobs",
    "provider_details",
    "response_metadata",
    "snapshot",
    "tool_call_chunks",
    "usage",
    "usage_metadata",
}
_WRITTEN_TEXT = {"content", "delta", "reasoning", "reasoning_content", "refusal", "text", "thinking"}
_WRITTEN_ARGUMENTS = {"args", "arguments", "input", "partial_json"}


def request_tokens(request: object) -> int:
    """Count all its text, and a token for each value, as roles and punctuation take some."""
    return max(1, round(sum(1 + _tokens(value) for _, value in _values(request))))


def reply_tokens(reply: object) -> int:
    """Count only what the model wrote, since a stream repeats ids and names in every event."""
    if isinstance(reply, str):
        reply = {"text": reply}
    elif isinstance(reply, list | tuple):  # other events repeat what the deltas brought
        reply = [event for event in reply if text(event, "type").endswith("delta")] or reply
    written = _WRITTEN_TEXT | _WRITTEN_ARGUMENTS
    return ceil(sum(_tokens(value) for name, value in _values(reply) if name in written))


def _tokens(value: object) -> float:
    if isinstance(value, bytes) or _ATTACHMENT.match(str(value)):
        return ATTACHMENT_TOKENS
    return len(str(value).encode(errors="replace")) / BYTES_IN_A_TOKEN


def _values(whole: object) -> Iterator[tuple[str, object]]:
    """Yield each plain value with its field's name, which within a call's arguments is theirs."""
    within: set[int] = set()  # against cycles; a message that is sent twice counts twice
    stack: list[tuple[int, Iterator[tuple[str, object]]]] = [(0, iter([("", whole)]))]
    while stack:
        for name, value in stack[-1][1]:
            if isinstance(value, str | bytes | int | float):
                yield name, value
            elif id(value) not in within:
                within.add(id(value))
                stack.append((id(value), _parts(name, value)))
                break
        else:
            within.discard(stack.pop()[0])


def _parts(name: str, whole: Any) -> Iterator[tuple[str, object]]:
    if isinstance(whole, list | tuple):
        yield from ((name, part) for part in whole)
    for key, part in _fields_of(whole).items():
        if name in _WRITTEN_ARGUMENTS:
            yield name, part
        elif key not in _UNSENT:
            yield key, part


def _fields_of(whole: Any) -> Mapping[Any, object]:
    """Open only data. Any other object, such as a client or a function, is not sent."""
    if isinstance(whole, Mapping):
        return whole
    if is_dataclass(type(whole)):
        return {each.name: getattr(whole, each.name, None) for each in fields(whole)}
    if isinstance(whole, SimpleNamespace) or hasattr(type(whole), "model_fields"):
        return {**vars(whole), **(getattr(whole, "model_extra", None) or {})}
    return {}
