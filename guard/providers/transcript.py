"""Group messages into replies, and pair each result with its call."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from guard.providers.message import Call, Message, Result


class WithMedia(NamedTuple):
    """Hold a result with the images that follow it, as some APIs take none inside a result."""

    content: object
    media: Sequence[object] = ()


@dataclass(slots=True)
class Pair:
    call: Call
    result: Result | None = None


@dataclass(slots=True)
class Exchange:
    """Hold one reply of the model, and what came of it."""

    reply: list[Message] = field(default_factory=list)
    """Some formats write a reply as several messages."""
    pairs: list[Pair] = field(default_factory=list)
    prompts: list[Message] = field(default_factory=list)
    """The user's own messages after the reply. The guard's reminders are among them."""

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.reply if piece.text)

    @property
    def billed(self) -> object:
        """Pieces of a reply repeat its usage, and the last has the most."""
        return next((piece.billed for piece in reversed(self.reply) if piece.billed is not None), None)


class Transcript:
    """Take a history's messages in order. Prompts before the first reply belong to no exchange.

    A result that answers no call is an error. With `is_excerpt`, its call is taken to be an earlier one.
    With `has_unique_ids`, pieces that share an id are one reply even with results between them.
    """

    def __init__(self, *, is_excerpt: bool = False, has_unique_ids: bool = False) -> None:
        self.exchanges = [Exchange()] if is_excerpt else []
        self._is_excerpt, self._has_unique_ids = is_excerpt, has_unique_ids
        self._last: Message | None = None
        self._answered: Pair | None = None
        """The call of the last result, while nothing but media has followed that."""
        self._waiting: dict[tuple[str, str], tuple[Exchange, deque[Pair]]] = {}

    def add(self, message: Message) -> None:
        if message.role == "other":
            return
        if message.role == "model":
            if not self._continues_reply(message):
                self.exchanges.append(Exchange())
            self.exchanges[-1].reply.append(message)
        elif message.calls:
            raise ValueError("only the model can make a call")
        elif message.role == "user" and self.exchanges and not (message.media and self._answered):
            self.exchanges[-1].prompts.append(message)
        self._last = message
        for call in message.calls:
            self._open(call)
        for result in message.results:
            self._answered = pair = self._pair_of(result)
            pair.result = result
        if message.media:
            self._attach(message.media)
        elif message.role != "tool":
            self._answered = None

    def _attach(self, media: Sequence[object]) -> None:
        """Make media part of the result just before. Their caption is not, as it often has a step number."""
        if (pair := self._answered) and (result := pair.result):
            earlier = result.content if isinstance(result.content, WithMedia) else WithMedia(result.content)
            pair.result = result._replace(content=WithMedia(earlier.content, (*earlier.media, *media)))

    def _continues_reply(self, message: Message) -> bool:
        if self._has_unique_ids and message.id and self.exchanges:
            return any(piece.id == message.id for piece in self.exchanges[-1].reply[:1])
        return self._last is not None and is_one_reply(self._last, message)

    def _open(self, call: Call) -> None:
        exchange, pair = self.exchanges[-1], Pair(call)
        exchange.pairs.append(pair)
        for key in ("id", call.id), ("tool", call.tool), ("any", ""):
            if key not in self._waiting or self._waiting[key][0] is not exchange:  # ids recur
                self._waiting[key] = exchange, deque()
            self._waiting[key][1].append(pair)

    def _pair_of(self, result: Result) -> Pair:
        """Find the call by its id, or else by its name and order."""
        pair = self._first("id", result.id) if result.id else None
        if not pair and result.tool:
            pair = self._first("tool", result.tool)
        elif not pair:
            pair = self._first("id", "") if result.id else self._first("any", "")
        if pair:
            return pair
        if not self._is_excerpt:
            raise ValueError(f"the result for {result.id or result.tool!r:.80} answers no call")
        self.exchanges[-1].pairs.append(pair := Pair(Call(result.id, result.tool, None)))
        return pair

    def _first(self, by: str, value: str) -> Pair | None:
        _, pairs = self._waiting.get((by, value), (None, deque()))
        while pairs and pairs[0].result:
            pairs.popleft()
        return pairs[0] if pairs else None


def is_one_reply(earlier: Message, later: Message) -> bool:
    """Say whether two messages in a row are pieces of one reply."""
    is_joined = earlier.joins_next or later.joins_last or (later.id != "" and later.id == earlier.id)
    return earlier.role == later.role == "model" and is_joined


def tail(history: Sequence[object], read: Callable[[object], Message], since: int = 0) -> list[Message]:
    """Read a history back to the start of its last reply, or to `since`. Return those messages in order."""
    found: list[Message] = []
    for message in map(read, islice(reversed(history), len(history) - since)):
        if message.role == "other":
            continue
        if found and found[-1].role == "model" and not is_one_reply(message, found[-1]):
            break
        found.append(message)
        if message.calls and not (message.joins_last or message.id):  # it is the whole reply
            break
    return found[::-1]


def last_exchange(messages: Sequence[Message]) -> Exchange:
    """Pair up the end of a history. Its `reply` is empty if the messages have none."""
    transcript = Transcript(is_excerpt=True)
    for message in messages:
        transcript.add(message)
    return transcript.exchanges[-1]
