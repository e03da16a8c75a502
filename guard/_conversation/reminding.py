"""Put a reminder where the provider accepts it."""

import re
from collections.abc import Sequence

from guard.providers import CHAT_FORMATS, anthropic, bedrock, langchain, openai_chat
from guard.providers.message import Message, prose
from guard.providers.transcript import Exchange

_ADD_TO_RESULT = {
    "anthropic": anthropic.add_to_result,
    "bedrock": bedrock.add_to_result,
    "langchain": langchain.add_to_result,
    "openai_chat": openai_chat.add_to_result,
}
_MISTRAL = re.compile(r"(mi|mini|magi|code|dev)stral|[mp]ixtral", re.IGNORECASE)


def has_reminder(last: Message, reminder: str) -> bool:
    texts = last.text, *(prose(result.content) for result in last.results)
    return any(text.endswith(reminder) for text in texts)


def place(
    reminder: str,
    history: Sequence[object],
    last: Message,
    exchange: Exchange,
    *,
    format: str,
    model: str | None,
    is_sent: bool,
) -> list[object] | None:
    """Return the messages to add: none if the reminder has gone inside the `last` one, unless that `is_sent`.

    Return `None` if there is no place for it yet.
    """
    is_waiting = any(not pair.result and pair.call.by_server for pair in exchange.pairs)
    if last.role == "model" and (is_waiting or last.calls):
        return None  # a paused reply must go back with nothing after it
    needs_inside = (
        (format == "bedrock" and last.role != "model")  # its roles alternate
        or (last.results and is_waiting)  # Anthropic takes only results until its own tool is done
        or (last.results and _MISTRAL.search(model or ""))  # which takes no user message after a tool's
    )
    if not (history and needs_inside and format in _ADD_TO_RESULT):
        return [CHAT_FORMATS[format].user_message(reminder, history[-1] if history else None)]
    if is_sent:
        return None
    _ADD_TO_RESULT[format](history[-1], reminder)
    return []
