"""Turns an answer or a result into text, or into a short digest of that text."""

from hashlib import blake2b

from pydantic_core import to_json


def as_text(value: object) -> str:
    """Return an answer or a message's content as text, whether it is prose or structured."""
    if isinstance(value, str):
        return value
    try:
        return to_json(value, bytes_mode="base64", serialize_unknown=True).decode()
    except ValueError:  # a cycle, or a lone surrogate
        return repr(value)


def digest(value: object) -> str:
    """Return what stands for part of a result in a saved history, which can't or mustn't hold that part."""
    return blake2b(as_text(value).encode(errors="backslashreplace"), digest_size=8).hexdigest()
