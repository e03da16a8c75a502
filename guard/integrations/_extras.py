"""A missing optional dependency, named by the extra that brings it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}. Install turnguard's `{extra}` extra: pip install '.[{extra}]' in its clone"
        raise ModuleNotFoundError(message, name=error.name) from error
