"""Follows an agent's history, which LangGraph does not return when the agent raises."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from guard.integrations._core import NOT_RUN
from guard.integrations.langchain._messages import has_answer, outcomes, tail
from guard.integrations.langchain._updates import messages_in


@dataclass
class Work:
    messages: Sequence[BaseMessage] = ()
    structured_response: Any = None
    results: dict[str | None, ToolMessage] = field(default_factory=dict)
    """These answer the last reply, and may not have reached the agent's state yet."""

    def add_reply(self, messages: Sequence[BaseMessage], structured_response: Any) -> None:
        self.messages = [*self.messages, *messages]
        self.structured_response, self.results = structured_response, {}

    def add_result(self, result: object) -> None:
        """Keep the messages in what a tool has returned."""
        self.results |= {
            each.tool_call_id: each for each in messages_in(result) if isinstance(each, ToolMessage)
        }

    def read(self) -> tuple[list[BaseMessage], Any]:
        """Return the history, with a result for each call, and the answer if there is one."""
        reply, rest = tail(self.messages)
        answered, calls = outcomes(rest), (*reply.tool_calls, *reply.invalid_tool_calls)
        missing = [
            self.results.get(id) or ToolMessage(NOT_RUN, tool_call_id=id, name=call["name"], status="error")
            for call in calls
            if (id := call["id"]) and id not in answered
        ]
        after_reply = len(self.messages) - len(rest)
        history = [*self.messages[:after_reply], *missing, *rest]
        if self.structured_response is not None:
            return history, self.structured_response
        return history, str(reply.text) if has_answer(self.messages) and not calls else None
