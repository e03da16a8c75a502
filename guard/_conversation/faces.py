"""Give a conversation its blocking face and its asyncio one."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from guard._client.asynchronous import AsyncRun, AsyncTurn
from guard._client.blocking import Run, Turn, blocking, drain
from guard._conversation.after import after, ending, finish, open_stream, pass_through
from guard._conversation.before import before
from guard._conversation.state import BaseConversation


class Conversation(BaseConversation[Turn]):
    """Guard a loop of model calls: `before` each with its messages, and `after` it with its reply.

    `lane` and `reserve` are as for `Run.begin`, and `model` is for replies that name none. With
    `finish=False` an answer only pauses the run. Results that start with `error_prefixes` are failures.
    """

    _run_class = Run

    before = blocking(before)
    after = blocking(after)
    finish = blocking(finish)
    ending = blocking(ending)

    def stream[T](self, events: Iterable[T]) -> Iterator[T]:
        """Pass a stream's events through, and do `after` as it ends. `reply` is then the whole reply."""
        stream = open_stream(self, events)
        return drain(pass_through(self, stream, _without_suspending(_events_of(events))))


class AsyncConversation(BaseConversation[AsyncTurn]):
    """A `Conversation` over an `AsyncRun`."""

    _run_class = AsyncRun

    before = before
    after = after
    finish = finish
    ending = ending

    def stream[T](self, events: AsyncIterable[T]) -> AsyncIterator[T]:
        """Pass a stream's events through, and do `after` as it ends. `reply` is then the whole reply."""
        return pass_through(self, open_stream(self, events), _events_of(events))


def _events_of(stream: Any) -> Any:
    """Return a stream's events, which Bedrock's `converse_stream` puts in a dict."""
    return stream["stream"] if isinstance(stream, Mapping) else stream


async def _without_suspending[T](events: Iterable[T]) -> AsyncGenerator[T]:
    for event in events:
        yield event
