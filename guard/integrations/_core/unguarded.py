"""Notices a block whose LangChain model calls pass no guard, as in a `StateGraph`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from guard import Unguarded
from guard._loop.watch import watching
lazy from guard.integrations._core.langchain_replies import collecting_replies


@contextmanager
def refusing_unguarded_calls() -> Iterator[None]:
    """Raise `Unguarded` as the block ends, if models replied in it and no guard heard of any turn."""
    if "langchain_core" not in sys.modules:  # so nothing can call its models
        yield
        return
    with watching() as watch, collecting_replies() as replies:
        yield
    if replies.count and not watch.has_seen_guard:
        error = Unguarded(replies.count)
        error.output = replies.last
        raise error
