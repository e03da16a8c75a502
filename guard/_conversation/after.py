"""Charge a model's reply, and end the turn if it is an answer."""

import time
from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from guard._conversation.reading import ModelReply
from guard._conversation.state import NO_TURN, BaseConversation, Stream
from guard._errors import GuardError
from guard._loop.admission import Charge
from guard._loop.endings import End, Finish, Pause
from guard._loop.steps import maybe_await
from guard._loop.stops import STOPS
from guard._models.records import Verdict
from guard.providers import read_bill, whole_reply
from guard.providers.sdks import is_raw_response, sdk_retries

type Chat = BaseConversation[Any]

_UNKNOWN_EVENTS = (
    "this stream's events don't make a reply of OpenAI, Anthropic, Gemini, Bedrock Converse or LangChain; "
    "give `chat.stream` the SDK's stream itself, and not only its text"
)
_NO_BEFORE = (
    "this turn has had its reply: call `before` before each model call, inside the loop, or no turn is "
    "counted and no loop detected. This reply has been charged"
)


async def after(self: Chat, reply: Any) -> bool:
    """Charge the model's reply, and return whether it is an answer, which ends the run.

    Repeating it with the same reply charges nothing more.
    """
    _check_is_admitted(self)
    retries = sdk_retries(reply)
    if is_raw_response(reply):
        reply = await maybe_await(reply.parse())
    with _keeping_work(self):
        await settle_stream(self)
        if _is_last_reply(self, reply):
            if self._phase != "answered":  # Redis may not have heard of its charge
                await self._steps.raise_if_stopped(self._admission)
        elif (read := ModelReply.of(reply)) or read_bill(reply).tokens:
            is_extra = _has_had_reply(self) and not _is_streamed_reply(self, reply)
            await take_reply(self, reply, read, retries=retries)
            if is_extra:
                raise RuntimeError(_NO_BEFORE)
        else:
            raise TypeError(_unknown(reply))
        return await _conclude(self)


def open_stream(chat: Chat, source: object) -> Stream:
    """Note a stream at once, as it is billed even if it is never read."""
    _check_is_admitted(chat)
    if chat._stream:
        raise RuntimeError("the last stream is still open: call `before` before each model call")
    chat._stream = Stream([], sdk_retries(source))
    return chat._stream


async def pass_through[T](chat: Chat, stream: Stream, events: AsyncIterable[T]) -> AsyncGenerator[T]:
    try:
        async for event in events:
            stream.events.append(event)
            yield event
    except BaseException:  # it broke off, or its reader has left
        if chat._stream is stream:
            with suppress(GuardError):  # the next call meets it again
                await settle_stream(chat)
        raise
    if chat._stream is stream:
        with _keeping_work(chat):
            is_extra = _has_had_reply(chat)
            await settle_stream(chat, has_ended=True)
            if is_extra:
                raise RuntimeError(_NO_BEFORE)
            if stream.events:
                await _conclude(chat)


async def settle_stream(chat: Chat, has_ended: bool = False) -> None:
    """Charge the stream that is open, if one is, by estimate if need be."""
    stream, chat._stream = chat._stream, None
    if not stream:
        return
    reply = None
    with suppress(LookupError, TypeError, ValueError):  # it is to be paid for, even if it can't be read
        reply = whole_reply(stream.events)
    read = ModelReply.of(reply)
    # Only LangChain's models may end a stream without saying why.
    if read and read.stop is None and not (has_ended and read.format == "langchain"):
        read = read._replace(stop="broken")
    await take_reply(chat, reply, read, stream.events, stream.retries)


async def take_reply(
    chat: Chat, reply: object, read: ModelReply | None, events: list[object] | None = None, retries: int = 0
) -> None:
    """Remember a reply and charge it. If Redis is away, the turn's next call carries the charge."""
    chat._usage = chat._request.usage(reply if events is None else events, chat._model)
    chat.reply, chat._read = reply, read
    chat._replied_at, chat._was_streamed = time.time(), events is not None
    chat.is_answer = bool(read and read.is_answer)
    if chat._phase == "asking" and read and read.stop != "broken":
        chat._phase = "replied"
    await chat._steps.charge(chat._admission, Charge(chat._usage, retries=retries))


async def finish(self: Chat) -> Verdict | None:
    """Complete the run, as the chat is over. Outside `main`, end only the lane's turn and return `None`."""
    if self._is_adopted:
        raise RuntimeError("a task ends its own turn: return `chat.ending(messages)`, or `Finish()`")
    with _keeping_work(self):
        await settle_stream(self)
        if self._phase == "new":
            self._admission = await self._steps.admit(self._admission)
        self.verdict = await self._steps.finish(self._admission)
    self._phase = "answered"
    return self.verdict


async def ending(
    self: Chat, messages: Sequence[Any], *, checkpoint: str | None = None, delay: float = 0
) -> End | Pause | Finish:
    """Return what a `TurnTask`'s body returns, given the history with the turn's results."""
    if not self._is_adopted:
        raise RuntimeError("only a conversation over a task's turn has an ending: use Conversation(turn)")
    with _keeping_work(self):
        await settle_stream(self)
    if self._read and self.is_answer and self._finishes:
        return Finish(text=self._read.text, checkpoint=checkpoint)
    results = self._results(self._exchange(self._tail(messages, self._request.shared_with(messages))))
    if self.is_answer:
        return Pause(results, checkpoint=checkpoint)
    return End(results, checkpoint=checkpoint, delay=delay)


async def _conclude(chat: Chat) -> bool:
    """End the turn if its reply is an answer, and return whether it is."""
    if not chat._read or chat._read.fault:
        unknown = _UNKNOWN_EVENTS if chat._was_streamed else _unknown(chat.reply)
        raise ValueError(chat._read.fault if chat._read else unknown)
    if not chat.is_answer or chat._phase != "replied" or chat._is_adopted:
        return chat.is_answer
    admission = chat._admission
    if not chat._finishes and admission.lane == "main":  # where `finish` would end the run
        text = f"{chat._prompt}\0{chat._read.text}"  # one answer to different questions is no repeat
        await maybe_await(admission.turn.pause(chat._results(chat._exchange([])), text=text))
    else:
        chat.verdict = await chat._steps.finish(admission, chat._read.text)
        if not chat._finishes:
            await chat._steps.pause(admission)
    chat._phase = "answered"
    return True


@contextmanager
def _keeping_work(chat: Chat) -> Iterator[None]:
    """Give a stop the request's messages, the reply, and any answer."""
    try:
        yield
    except STOPS as stop:
        read = chat._read if chat.reply is not None else None
        history = [*chat._request.sent(), *(read.closed() if read else ())]
        chat._note_stop(stop, history, read.text if read and chat.is_answer else None)
        raise


def _check_is_admitted(chat: Chat) -> None:
    if chat._phase == "new":
        if not chat._is_adopted:
            raise RuntimeError(NO_TURN)
        chat._phase = "asking"


def _is_last_reply(chat: Chat, reply: object) -> bool:
    if chat.reply is None or reply is chat.reply:
        return chat.reply is not None
    return _is_streamed_reply(chat, reply) and not chat._usage.estimated


def _is_streamed_reply(chat: Chat, reply: object) -> bool:
    """An SDK's stream helper has an object of its own for the reply."""
    id = getattr(reply, "id", None)
    return bool(id) and id == getattr(chat.reply, "id", None) and chat._was_streamed


def _has_had_reply(chat: Chat) -> bool:
    """A task's turn may have many replies, as the task counts and ends it."""
    return chat._phase != "asking" and not chat._is_adopted


def _unknown(reply: object) -> str:
    return (
        f"this {type(reply).__name__} is not a whole reply of OpenAI, Anthropic, Gemini, Bedrock Converse or "
        "LangChain; a stream goes through `chat.stream`"
    )
