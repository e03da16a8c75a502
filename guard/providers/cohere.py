"""Read Cohere's chat, in both versions. It bills its `billed_units`, not the larger counts beside them."""

from collections.abc import Sequence

from guard.providers._fields import count, field, has, latest, text
from guard.providers.bill import Bill, Tokens


def is_reply(reply: object) -> bool:
    return has(_billed(reply), "input_tokens", "output_tokens")


def is_event(event: object) -> bool:
    return text(event, "type") == "message-end" or text(event, "event_type") == "stream-end"


def assemble(events: Sequence[object]) -> object:
    return {"usage": latest(events, "delta", "usage"), "meta": latest(events, "response", "meta")}


def bill(reply: object) -> Bill:
    billed = _billed(reply)
    tokens = Tokens(count(billed, "input_tokens"), count(billed, "output_tokens"))
    return Bill(tokens if is_reply(reply) else None, provider="cohere")


def _billed(reply: object) -> object:
    return field(reply, "usage", "billed_units") or field(reply, "meta", "billed_units")
