"""Remember the last request, to tell what is new in the next and to estimate its usage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from guard._models.usage import Usage
from guard.providers import read_bill


@dataclass(slots=True)
class Request:
    """Refer to the messages that `before` was given. A copy would cost more as the history grows."""

    messages: Sequence[object] = ()
    size: int = 0
    last: object = None
    added: Sequence[object] = ()
    earlier_tokens: int = 0
    """The size of a history that the provider keeps, if the messages are only its new items."""

    def shared_with(self, messages: Sequence[object]) -> int:
        """Count the leading messages that this request had too."""
        return self.size if 0 < self.size <= len(messages) and messages[self.size - 1] is self.last else 0

    def sent(self) -> list[object]:
        return [*islice(self.messages, self.size), *self.added]

    def usage(self, reply: object, model: str | None) -> Usage:
        """Read the usage of a reply or of a stream's events, and estimate what it leaves out."""
        usage = Usage.of_call(reply, (), model=model)
        if not usage.estimated:
            return usage
        usage, told = Usage.of_call(reply, self.sent(), model=model), read_bill(reply).tokens
        if told and told.prompt:
            return usage
        return replace(usage, input_tokens=usage.input_tokens + self.earlier_tokens)
