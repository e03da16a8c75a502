"""What a model call spent."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from guard._limits import REPORT_DOLLARS, check_amount, checked_count

NANODOLLARS = 10**9


def nanodollars(dollars: float | Decimal) -> int:
    return round(dollars * NANODOLLARS)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, charged as their sum, and their `cost` in dollars. `input_tokens` leaves out cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | Decimal | None = None

    def __post_init__(self) -> None:
        checked_count("input_tokens", self.input_tokens)
        checked_count("output_tokens", self.output_tokens)
        checked_count("cache_read_tokens", self.cache_read_tokens)
        checked_count("cache_write_tokens", self.cache_write_tokens)
        if self.cost is not None:
            check_amount("cost", self.cost, REPORT_DOLLARS, "dollars")

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @classmethod
    def of(cls, response: object, *, cost: float | Decimal | None = None) -> "Usage":
        """Read an OpenAI chat, OpenAI responses or Anthropic reply, as an object or a dict."""
        usage = _part(response, "usage")
        is_chat = _part(usage, "prompt_tokens") is not None
        prompt, output = (
            ("prompt_tokens", "completion_tokens") if is_chat else ("input_tokens", "output_tokens")
        )
        input_tokens, output_tokens = _part(usage, prompt), _part(usage, output)
        if input_tokens is None and output_tokens is None:
            raise ValueError(f"this {type(response).__name__} has no usage; a stream has it only on request")
        # Some compatible servers count reasoning tokens in the total alone.
        total = _part(usage, "total_tokens") if is_chat else None
        output_tokens = max(output_tokens or 0, (total or 0) - (input_tokens or 0))
        # OpenAI counts cached tokens inside its input figure; Anthropic reports them beside it.
        details = _part(usage, f"{prompt}_details")
        read, written = _part(details, "cached_tokens") or 0, _part(details, "cache_write_tokens") or 0
        input_tokens = (input_tokens or 0) - read - written
        if details is None and not is_chat:
            read = _part(usage, "cache_read_input_tokens") or 0
            written = _part(usage, "cache_creation_input_tokens") or 0
        return cls(input_tokens, output_tokens, read, written, cost)


def _part(whole: object, name: str) -> Any:
    return whole.get(name) if isinstance(whole, Mapping) else getattr(whole, name, None)
