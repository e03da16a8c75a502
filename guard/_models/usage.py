"""What a model call spent."""

import logging
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from decimal import Decimal
from typing import Any

from guard.limits import REPORT_DOLLARS, check_amount, checked_count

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
    _: KW_ONLY
    model: str | None = None
    estimated: bool = False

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

    def nanodollars(self) -> int | None:
        """Return the stated cost, or else the list price of its model, or `None` if it is unpriced."""
        cost = self.priced(self.model).cost if self.cost is None and self.model else self.cost
        return None if cost is None else nanodollars(cost)

    @classmethod
    def of_call(cls, reply: object, request: object, *, model: str | None = None) -> Usage:
        """Read a reply as `of` does, or estimate its usage from its size and that of the `request`."""
        try:
            return cls.of(reply, model=model)
        except ValueError:
            return cls(len(str(request)) // 4 + 1, len(str(reply or "")) // 4, model=model, estimated=True)

    @classmethod
    def of(
        cls,
        response: object,
        *,
        model: str | None = None,
        cost: float | Decimal | None = None,
        price: bool = False,
    ) -> Usage:
        """Read an OpenAI chat, OpenAI responses or Anthropic reply, as an object or a dict.

        Give its `cost`, or `price=True` to look that up by the reply's model, as `priced` does.
        """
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
        model = model or _part(response, "model")
        spent = cls(input_tokens, output_tokens, read, written, cost, model=model)
        return spent.priced(model or "", **_dearer_units(usage)) if price and cost is None else spent

    def priced(self, model: str, provider: str | None = None, **units: Any) -> Usage:
        """With its cost at list prices, from genai-prices, which also names any further `units`.

        For an unknown model it stays unpriced, so that its tokens still count and `max_cost` refuses it.
        """
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=self.tokens - self.output_tokens,
            output_tokens=self.output_tokens,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens,
            **units,
        )
        try:
            return replace(self, cost=genai_prices.calc_price(usage, model, provider_id=provider).total_price)
        except (LookupError, ValueError) as error:
            logging.getLogger("guard").warning(
                "no price is known for model %r, so its usage is unpriced: %s", model, error
            )
            return self


def _dearer_units(usage: object) -> dict[str, Any]:
    """The parts of a reply that cost more than its plain tokens."""
    prompt = _part(usage, "prompt_tokens_details")
    audio, cached = _part(prompt, "audio_tokens") or 0, _part(prompt, "cached_tokens") or 0
    return {
        # A reply does not say how much audio was cached, so as little as can be.
        "cache_audio_read_tokens": max(0, audio + cached - _part(usage, "prompt_tokens")) if audio else None,
        "cache_write_1h_tokens": _part(_part(usage, "cache_creation"), "ephemeral_1h_input_tokens"),
        "web_searches": _part(_part(usage, "server_tool_use"), "web_search_requests"),
        "input_audio_tokens": audio or None,
        "output_audio_tokens": _part(_part(usage, "completion_tokens_details"), "audio_tokens"),
    }


def _part(whole: object, name: str) -> Any:
    return whole.get(name) if isinstance(whole, Mapping) else getattr(whole, name, None)
