"""Read the OpenAI Agents SDK's `ModelResponse`, which names no model."""

from guard.providers import openai_chat, openai_responses
from guard.providers._fields import field, has
from guard.providers.bill import Bill, fuller


def is_reply(reply: object) -> bool:
    return has(field(reply, "usage"), "requests") and has(reply, "output")


def bill(reply: object) -> Bill:
    """Prefer the provider's own usage, which `preserve_raw_usage` keeps. The SDK's is zero for none."""
    raw = {"usage": field(reply, "raw_usage"), "output": field(reply, "output")}
    own = openai_responses.bill(reply)
    if not raw["usage"]:
        return fuller(own, Bill())
    return fuller(own, (openai_chat if openai_chat.is_reply(raw) else openai_responses).bill(raw))
