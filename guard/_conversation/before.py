"""Report the results, admit a turn and place its reminder, before a model call."""

from collections.abc import Sequence
from typing import Any

from guard._conversation import reminding
from guard._conversation.after import settle_stream, take_reply
from guard._conversation.reading import has_reply, is_steered
from guard._conversation.request import Request
from guard._conversation.state import BaseConversation
from guard._loop.admission import Admission, Charge
from guard._loop.history import HistoryTail, make_mark
from guard._loop.stops import STOPS
from guard._models.reminders import is_reminder
from guard._models.usage import Usage
from guard.providers import CHAT_FORMATS, format_of, read_bill
from guard.providers.message import Message
from guard.providers.transcript import Exchange, last_exchange

type Chat = BaseConversation[Any]


async def before(self: Chat, messages: Sequence[Any], *, steer: bool = True) -> list[Any]:
    """Report the tool results at the end of `messages`, and admit a turn. Call it before each model call.

    It returns the messages that carry the turn's reminder, and appends them if `messages` is a list.
    A user message after the last reply steers the lane, unless `steer` is false.
    """
    if isinstance(messages, str):
        messages = (messages,)
    if not isinstance(messages, Sequence):
        raise TypeError(f"messages must be a sequence, not {type(messages).__name__}")
    sent = self._request.shared_with(messages)
    news = self._tail(messages, sent)
    try:
        await settle_stream(self)
        is_retry = self._phase == "asking" and not (sent and (has_reply(news) or is_steered(news)))
        if is_retry:
            self._admission = await _admit_retry(self)
        else:
            if self._phase == "asking" and has_reply(news) and self.reply is None:
                await _charge_missed_reply(self, last_exchange(news))
            exchange = self._exchange(news)
            self._admission = await _admit(self, exchange, steer, len(messages))
            self._prompt = "\n".join(it.text for it in exchange.prompts if not is_reminder(it.text))
    except STOPS as stop:
        self._note_stop(stop, list(messages))
        raise

    if self.turn.reminder or not (is_retry or self._is_reminder_owed):
        self._reminder = self.turn.reminder
    added = _remind(self, messages, is_sent=bool(sent and not news))
    if is_retry:
        earlier_tokens = self._request.earlier_tokens
    else:
        earlier_tokens = 0 if sent or has_reply(news) else self._usage.tokens
    self._request = Request(
        messages, len(messages), messages[-1] if messages else None, added, earlier_tokens
    )
    self._phase, self.reply, self.is_answer = "asking", None, False
    if isinstance(messages, list):
        messages += added
    return added


async def _admit(chat: Chat, exchange: Exchange, steer: bool, size: int) -> Admission:
    """Report what has come of the present turn, and admit the next."""
    last, steps, steered = chat._admission, chat._steps, steer and is_steered(exchange.prompts)
    if chat._is_adopted:
        if steered and exchange.reply:
            await steps.steer(last)
        return last
    if chat._phase == "answered":
        return await steps.admit(last, steered)
    if chat._phase != "new":
        return await steps.admit_next(last, HistoryTail(chat._results(exchange), steered))
    if (exchange.reply or exchange.pairs) and await steps.has_turns(last):  # another's, which left no token
        mark = make_mark(size, [pair.call.id for pair in exchange.pairs])
        return await steps.admit_next(last, HistoryTail(chat._results(exchange), steered, mark))
    return await steps.admit(last, steered and not chat._finishes and await steps.has_turns(last))


async def _admit_retry(chat: Chat) -> Admission:
    await chat._steps.charge(chat._admission, Charge(Usage(), retries=1))
    return chat._admission if chat._is_adopted else await chat._steps.admit_retry(chat._admission)


async def _charge_missed_reply(chat: Chat, missed: Exchange) -> None:
    """Charge a reply that is in the history though `after` never saw it."""
    arguments = [pair.call.arguments for pair in missed.pairs]
    await take_reply(chat, missed.billed or {"text": missed.text, "arguments": arguments}, None)


def _remind(chat: Chat, messages: Sequence[object], is_sent: bool) -> list[object]:
    chat._is_reminder_owed = False
    if not chat._reminder:
        return []
    ending = chat._tail(messages)
    last, exchange = ending[-1] if ending else Message("model"), chat._exchange(ending)
    if reminding.has_reminder(last, chat._reminder):
        return []
    format = _format(chat, messages)
    model = chat._usage.model or read_bill(exchange.billed).model or chat._model
    added = reminding.place(
        chat._reminder, messages, last, exchange, format=format, model=model, is_sent=is_sent
    )
    chat._is_reminder_owed = added is None
    return added or []


def _format(chat: Chat, messages: Sequence[object]) -> str:
    """Return the format that was given, or else that of the last message, or else that of the last reply."""
    shown = format_of(messages[-1]) if messages else None
    found = chat._format or shown or (chat._read and chat._read.format)
    return found if found in CHAT_FORMATS else "openai_chat"
