"""Keeps what an invocation has to show for itself, in case it is stopped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart

from guard.integrations._core import NOT_RUN
from guard.integrations.pydantic_ai._messages import continued, tail


@dataclass(slots=True)
class Work:
    messages: Sequence[ModelMessage] = ()
    """This is Pydantic AI's own list, which grows."""
    suspended: ModelResponse | None = None
    """Pydantic AI keeps a response out of that list while it is being continued."""
    output: Any = None

    def history(self) -> list[ModelMessage]:
        if self.suspended and not continued(self.messages):
            return [*self.messages, self.suspended]
        return [*self.messages]

    def kept(self) -> tuple[list[ModelMessage], Any]:
        """Return the history, with a result for each call that is still open, and the output."""
        history = self.history()
        response, parts = tail(history)
        answered = {part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)}
        closing = [
            ToolReturnPart(call.tool_name, NOT_RUN, call.tool_call_id, outcome="interrupted")
            for call in (response.tool_calls if response else ())
            if call.tool_call_id not in answered
        ]
        return [*history, ModelRequest(closing)] if closing else history, self.output
