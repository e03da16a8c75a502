"""Keeps what an invocation has to show for itself, in case it is stopped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse

from guard.integrations.pydantic_ai._messages import continued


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
