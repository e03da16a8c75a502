"""Write a conversation's place as short text, and read it back."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from guard._evidence.canonical import json_or_text
from guard._evidence.fingerprint import fingerprint
from guard._store.tokens import decode_token, encode_token
from guard.providers.message import Call

type Phase = Literal["new", "asking", "replied", "answered"]
"""A turn is `asking` from `before`, and `replied` from `after`, unless an answer has ended it."""

_PREFIX = "tgc1."


class Place(NamedTuple):
    """Hold what another process needs to go on with a conversation, but no arguments or results."""

    turn: str
    phase: Phase
    format: str | None
    calls: list[tuple[str, str, str]]
    """Each open call's id, tool and a digest of its arguments, for a history that lacks the reply."""
    replied_at: float | None
    context_tokens: int
    model: str | None
    """The last reply's, which decides where a reminder may go."""

    def __str__(self) -> str:
        return encode_token(_PREFIX, self)


def digested(calls: Iterable[Call]) -> list[tuple[str, str, str]]:
    return [
        (id, tool, fingerprint(json_or_text(arguments) if isinstance(arguments, str) else arguments))
        for id, tool, arguments, _ in calls
    ]


def read_place(token: str) -> Place:
    if not isinstance(token, str):
        raise TypeError(f"resume must be a str, not {type(token).__name__}")
    try:
        return decode_token(_PREFIX, token, Place)
    except ValueError:
        raise ValueError("resume is not the whole text of a `chat.token`") from None
