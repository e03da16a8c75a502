"""Gives an error code to the exception that a tool has raised."""

from collections.abc import Iterator
from http import HTTPStatus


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
