"""What the provider is asked, what a test has it reply, and what that costs."""

from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

MODELS = {"chat": "gpt-4o", "responses": "gpt-4o", "messages": "claude-sonnet-4-5"}
"""A model to ask each API for."""
OTHER_MODELS = {"gemini": "gemini-2.5-flash", "bedrock": "global.anthropic.claude-sonnet-4-5-20250929-v1:0"}

RATES = {
    "gpt-4o": ("2.5", "1.25", "10"),
    "gpt-4o-mini": ("0.15", "0.075", "0.6"),
    "claude-sonnet-4-5": ("3", "0.3", "15"),
    "claude-haiku-4-5": ("1", "0.1", "5"),
    "gemini-2.5-flash": ("0.3", "0.03", "2.5"),
    OTHER_MODELS["bedrock"]: ("3", "0.3", "15"),
}
"""Dollars for a million plain, cached and output tokens."""


class Request(NamedTuple):
    api: str
    body: dict

    @property
    def messages(self):
        given = self.body.get("messages") or self.body.get("contents") or self.body["input"]
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def prompt(self):
        """The text of the first user message."""
        content = next(each["content"] for each in self.messages if each.get("role") == "user")
        return content if isinstance(content, str) else content[0]["text"]

    @property
    def replies(self):
        """How many times the model has replied in this history."""
        return sum(is_models for is_models, _ in groupby(self.messages, _is_models))


def _is_models(message):
    return message.get("role") in ("assistant", "model") or message.get("type") == "function_call"


@dataclass
class Reply:
    """`calls` are (tool, arguments). Every reply has the same token counts, unless a test gives others."""

    calls: tuple = ()
    text: str = "Done."
    plain: int = 400
    cached: int = 600
    output: int = 50
    refusals: tuple = ()
    """The HTTP statuses that the request gets, unbilled, before this reply."""
    is_cut_off: bool = False
    """The connection drops after a stream's content, before its last usage. It is billed in full."""
    usage: dict = field(default_factory=dict)
    """Fields to set in the API's usage object, such as `iterations`."""
    fields: dict = field(default_factory=dict)
    """Fields to set in the API's reply, such as `service_tier` or `stop_reason`."""
    billed: tuple | None = None
    """Tokens and dollars (as text), where those fields change them."""

    def bill(self, model):
        if self.billed:
            return self.billed[0], Decimal(self.billed[1])
        counts = self.plain, self.cached, self.output
        return sum(counts), sum(
            n * Decimal(rate) for n, rate in zip(counts, RATES[model], strict=True)
        ) / 10**6
