"""Notes what a tool's message does not say of its call, and saves that with the message."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, base

from guard.integrations._core import digest, failure_code
from guard.integrations.langchain._messages import STAMP, ToolStamp, stamp_as_added
from guard.integrations.langchain._updates import human_content, messages_in
from guard.providers.langchain import is_stub, result_content


@dataclass
class ToolCall:
    """Follows a call through all its attempts, as middleware around the guard may retry it."""

    started: float = field(default_factory=monotonic)
    seconds: float = 0
    code: str = "tool_error"
    """This is its code if its message says that it failed."""
    content: object = None
    """This is what the tool returned, before middleware around the guard could replace it."""
    attached: list[object] = field(default_factory=list)
    """These follow the result as a user's messages, which is how a tool shows an image to some models."""

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with _running.set(self):
                yield
        except Exception as error:
            self.code = failure_code(error)
            raise
        finally:
            self.seconds = monotonic() - self.started

    def note_result(self, result: object) -> None:
        messages = list(messages_in(result))
        self.content = next((each.content for each in messages if isinstance(each, ToolMessage)), None)
        self.attached = [result_content(content) for content in map(human_content, messages) if content]
        for message in messages:
            stamp_as_added(message)

    def stamp(self, message: ToolMessage) -> None:
        stamp = ToolStamp(seconds=round(self.seconds, 3))
        if message.status == "error":
            stamp["code"] = self.code
        if self.attached:
            stamp["attached"] = digest(self.attached)
        if is_stub(message.content) and self.content is not None:
            stamp["whole"] = digest(result_content(self.content))
        message.response_metadata = {**message.response_metadata, STAMP: stamp}


_running: ContextVar[ToolCall | None] = ContextVar("turnguard_tool_call", default=None)


def note_error(error: BaseException) -> None:
    """Note an exception of the running call, which something may yet turn into a message."""
    if call := _running.get():
        call.code = failure_code(error)


_langchain_handle_tool_error = base._handle_tool_error


def _handle_tool_error(error: ToolException, **named: Any) -> Any:
    """See the exception behind a tool's `handle_tool_error`, of which no callback hears."""
    note_error(error)
    return _langchain_handle_tool_error(error, **named)


vars(base).update(_handle_tool_error=_handle_tool_error)
