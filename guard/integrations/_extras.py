"""Explains which extra to install when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the name of the extra to a `ModuleNotFoundError` that the block raises."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}. Install turnguard's `{extra}` extra: pip install '.[{extra}]' in its clone"
        raise ModuleNotFoundError(message, name=error.name) from error
