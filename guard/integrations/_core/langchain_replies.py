"""Hears the replies of LangChain's models within a block. It needs only langchain-core."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook


class Replies(BaseCallbackHandler):
    """Counts the replies, and keeps the last."""

    run_inline = ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self.count = 0
        self.last: object = None

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Without this, LangChain would turn every history into text for `on_llm_start`."""

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for choices in filter(None, response.generations):
            self.count += 1
            self.last = getattr(choices[0], "message", choices[0].text)


_replies: ContextVar[Replies | None] = ContextVar("turnguard_replies", default=None)
register_configure_hook(_replies, inheritable=True)


@contextmanager
def collecting_replies() -> Iterator[Replies]:
    with _replies.set(replies := Replies()):
        yield replies
