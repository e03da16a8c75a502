"""Describe what a message says, in the same terms for every format."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from guard.providers._fields import field, has, text

type Role = Literal["model", "user", "tool", "other"]
"""Who speaks. A message of results is a `tool`'s, with any text beside them. Instructions are `other`."""
type Stop = Literal["done", "calls", "cut_off", "paused", "filtered", "failed", "broken"]
"""Why a reply stopped. It is `broken` if its stream ended before it said why."""

TOOL_ERROR = "tool_error"
_ROLES: dict[str, Role] = {
    "assistant": "model",
    "model": "model",
    "user": "user",
    "tool": "tool",
    "function": "tool",
    "system": "other",
    "developer": "other",
}
# The providers' words don't clash, and gateways and frameworks pass them on as they are.
_STOP_WORDS: dict[Stop, str] = {
    "done": "stop end_turn stop_sequence completed complete eos eos_token end",
    "calls": "tool_calls tool_call tool_use function_call",
    "cut_off": "length max_tokens max_output_tokens model_context_window_exceeded incomplete interrupted",
    "paused": "pause_turn compaction continuation suspended queued in_progress",
    "filtered": "content_filter content_filtered refusal guardrail_intervened safety recitation blocklist "
    "prohibited_content spii",
}
_STOPS = {word: stop for stop, words in _STOP_WORDS.items() for word in words.split()}
_TEXT_TYPES = ("", "text", "input_text", "output_text")
_TOOL_TYPE = re.compile(
    r"^tool|^function|(call|tool.?use|tool.?result|call.?(output|response))$", re.IGNORECASE
)
_MEDIA_TYPE = re.compile(r"image|audio|video|file|document|media")
_MEDIA_FIELDS = ("image", "video", "document", "inline_data", "inlineData", "file_data", "fileData")
_FILE_FIELDS = ("uri", "size")  # Gemini's SDK also takes its own files, and PIL's images
_NOT_CALLS = ("tool_reference", "tool_addition", "tool_removal", "tool_definition")


class Result(NamedTuple):
    id: str
    """Its call's id, or "" if it has none."""
    content: object
    error: str | None = None
    """An error code, if the format's own signal says that the call failed."""
    tool: str = ""
    seconds: float | None = None
    """How long the call took, if a log says."""


class Call(NamedTuple):
    id: str
    tool: str
    arguments: object
    by_server: bool = False
    """Whether the provider runs it, so that the caller owes it no result."""


class Message(NamedTuple):
    role: Role
    text: str = ""
    calls: Sequence[Call] = ()
    results: Sequence[Result] = ()
    """A model's message has those of the tools that the provider ran."""
    stop: Stop | None = None
    id: str = ""
    """Pieces of one reply may share it."""
    joins_last: bool = False
    """Whether it is part of the same reply as a model's message just before it."""
    joins_next: bool = False
    billed: object = None
    """What `read_bill` takes, if the message has usage."""
    media: Sequence[object] = ()
    """The images and files of a message in the user's role, outside its results."""


class Reply(NamedTuple):
    items: Sequence[object]
    """What it adds to a history, in the format's own types."""
    stop: Stop | None
    fault: str = ""
    """Why it can't be guarded, if it can't."""


def role_of(name: str, results: Sequence[Result] = ()) -> Role:
    if not (role := _ROLES.get(name.lower())):
        raise ValueError(f"{name!r:.60} is not a known role")
    return "tool" if results and role != "model" else role


def stop_of(word: str) -> Stop | None:
    """Read a provider's word for why a reply stopped. One that is unknown is no normal stop."""
    return _STOPS.get(word.lower(), "failed") if word else None


def error_if(has_failed: object) -> str | None:
    if not isinstance(has_failed, bool | None):
        raise ValueError("is_error must be true or false")
    return TOOL_ERROR if has_failed else None


def named(call: object, key: str = "name") -> str:
    """Return a call's tool. A model may leave the name empty, but no format leaves it out."""
    if not has(call, key):
        raise ValueError(f"a call has no {key!r}")
    return text(call, key)


def listed(whole: object, key: str) -> Sequence[object]:
    """Return a list of calls or parts. Anything else in its place is an error, as it may hide calls."""
    value = field(whole, key)
    if value is None:
        return ()
    if not isinstance(value, list | tuple) or any(isinstance(it, str | int | float | None) for it in value):
        raise ValueError(f"{key} must be a list of objects")
    return value


def blocks_of(content: object) -> Sequence[object]:
    if isinstance(content, list | tuple):
        return content
    return [content] if isinstance(content, Mapping) else ()


def prose(content: object) -> str:
    """Return the text of a string or of a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(words for block in blocks_of(content) if (words := _words(block)))


def media_of(content: object) -> Sequence[object]:
    """Return the images, sound and files among a message's blocks."""
    return () if isinstance(content, str) else tuple(filter(_is_media, blocks_of(content)))


def _is_media(block: object) -> bool:
    if kind := text(block, "type"):
        return bool(_MEDIA_TYPE.search(kind))
    return has(block, *_MEDIA_FIELDS, *_FILE_FIELDS)


def flattened(content: object) -> object:
    """Join a list of text blocks into one string, and return anything else as it is."""
    if isinstance(content, list | tuple) and all(isinstance(field(it, "text"), str) for it in content):
        return "\n".join(text(block, "text") for block in content)
    return content


def with_text(content: object, words: str) -> object:
    """Return a copy of a string or of a list of typed blocks, with more text at its end."""
    if isinstance(content, str):
        return f"{content}\n{words}"  # as `flattened` joins blocks, so that one cut undoes either
    return [*blocks_of(content), {"type": "text", "text": words}]


def check_not_a_call(block: object) -> None:
    """Refuse a block that no reader took, if it looks like a call or a result.

    Taken for prose, another format's calls would make any run look healthy.
    """
    kind = text(block, "type")
    if has(block, "toolCallId"):
        raise ValueError("these are Vercel AI SDK messages, whose format is not read")
    if (_TOOL_TYPE.search(kind) and kind not in _NOT_CALLS) or has(block, "tool_call_id", "call_id"):
        raise ValueError(f"a content block of an unknown format: {kind!r:.60}")
    if not kind and isinstance(block, Mapping) and "text" not in block:
        raise ValueError(f"a content block of an unknown format: {list(block)!r:.60}")


def _words(block: object) -> str:
    if isinstance(block, str):
        return block
    return text(block, "text") if text(block, "type") in _TEXT_TYPES and not field(block, "thought") else ""
