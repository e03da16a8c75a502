"""Write a turn's identity as short text, and read it back."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import Field, StringConstraints, TypeAdapter
from pydantic_core import to_json

from guard._models.fields import Positive
from guard.limits import ID_BYTES, checked_text

_PREFIX = "tg2."
_MOST_BYTES = 8192

_Name = Annotated[str, Field(min_length=1, max_length=ID_BYTES)]
_Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


class Token(NamedTuple):
    """All that another process needs to go on with an attempt. It holds no arguments, results or usage."""

    run_id: _Name
    epoch: _Name | None
    lane: _Name
    number: Positive
    attempt: Positive
    attempt_id: _Digest
    rules: _Digest | None
    lease_ms: Positive | None
    is_held: bool
    is_numbered: bool
    is_last: bool

    def __str__(self) -> str:
        return encode_token(_PREFIX, self)


def read_token(text: str) -> Token:
    text = checked_text("token", text, _MOST_BYTES).strip()
    try:
        return decode_token(_PREFIX, text, Token)
    except ValueError:
        raise ValueError("this is not the whole text of a `turn.token`") from None


def encode_token(prefix: str, fields: tuple[object, ...]) -> str:
    return prefix + urlsafe_b64encode(to_json(fields)).decode().rstrip("=")


def decode_token[T](prefix: str, text: str, kind: type[T]) -> T:
    """Read what `encode_token` wrote, or raise `ValueError`."""
    if not text.startswith(prefix):
        raise ValueError(f"it does not begin with {prefix}")
    adapter: TypeAdapter[T] = _adapter(kind)
    return adapter.validate_json(urlsafe_b64decode(text.strip().removeprefix(prefix) + "=="))


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
