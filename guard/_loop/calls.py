"""Describes how a tool call or an agent has ended, in terms that no framework owns."""

from collections.abc import Iterator
from hashlib import blake2b
from http import HTTPStatus

from pydantic_core import to_json


def failure_code(error: BaseException | None) -> str:
    """Return the code of a call that raised: `rate_limited` if HTTP status 429 is behind the exception."""
    status = next(filter(None, map(_http_status, _causes(error))), None)
    return "rate_limited" if status == HTTPStatus.TOO_MANY_REQUESTS else "tool_error"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the exception and those that led to it, as a tool often wraps its client's in its framework's."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        response = response.get("ResponseMetadata")
        return response.get("HTTPStatusCode") if isinstance(response, dict) else None
    found = (
        getattr(each, name, None) for each in (error, response) for name in ("status_code", "status", "code")
    )
    return next((status for status in found if isinstance(status, int) and 100 <= status <= 599), None)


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
