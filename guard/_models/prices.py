"""Price a bill at list prices. Amounts are whole attodollars (10^-18), so that any rate is exact."""

import logging
import time
from bisect import bisect_left
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

lazy import genai_prices
lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelInfo, ModelPrice

from guard._models.listings import listings
from guard.providers.bill import Bill, Modes, Tokens, Units

ATTODOLLARS = 10**18
MODEL_CHARACTERS = 512

# These cost no more than the standard tier, whose price stands where theirs is not listed.
_NO_DEARER = {"batch", "flex", "offpeak", "provisioned_throughput", "reserved", "scale"}
# These are ordinary tokens, unless the model has a rate for them. Any other unit needs one.
_PLAIN_UNITS = {
    "cache_audio_read_tokens",
    "input_audio_tokens",
    "input_image_tokens",
    "output_reasoning_tokens",
}
_BY_TOKEN_OR_REQUEST = {"input_mtok", "requests_kcount"}
_HOUR_WRITES = "cache_write_1h_tokens"
_US_ONLY = ("region", "us")  # Anthropic adds a tenth to the tokens' price, which genai-prices leaves out


class _Rates:
    """One provider's prices for a model. The usual bill is summed here, as genai-prices is slow at it."""

    def __init__(self, prices: ModelPrice, is_us_only: bool) -> None:
        self._prices, self._is_us_only = prices, is_us_only
        self._listed = {key: price for key, price in vars(prices).items() if price is not None}
        self._is_not_by_token = bool(self._listed) and _BY_TOKEN_OR_REQUEST.isdisjoint(self._listed)
        self._per_request = int(self._listed.get("requests_kcount", 0) * ATTODOLLARS / 1000)
        starts = {tier.start for price in self._listed.values() for tier in getattr(price, "tiers", ())}
        self._starts = sorted(starts)
        self._tiers = [self._per_token(start + 1) for start in (-1, *self._starts)]

    def price(self, tokens: Tokens, units: Units, given: dict[str, Any]) -> int | None:
        """Return `None` if one of the reply's `units` has no rate. The caller answers for those `given`."""
        hour_writes = 0
        needs_library = given or self._is_us_only
        for unit, count in units:
            if _price_key(unit) not in self._listed:
                if unit not in _PLAIN_UNITS:
                    return None
            elif unit == _HOUR_WRITES:
                hour_writes = count
            else:
                needs_library = True
        if needs_library:
            return self._calculate(tokens, dict(units) | given)
        if self._is_not_by_token:
            return None
        input, output, read, written, for_an_hour = self._tiers[bisect_left(self._starts, tokens.prompt)]
        return (
            tokens.input * input
            + tokens.output * output
            + tokens.cache_read * read
            + tokens.cache_write * written
            + hour_writes * (for_an_hour - written)
            + self._per_request
        )

    def is_outpriced_by(self, other: _Rates) -> bool:
        """Say whether plain tokens cost at least as much there, whatever their mix."""
        pairs = zip(chain(*self._tiers), chain(*other._tiers), strict=True)
        return (
            self._starts == other._starts
            and not other._is_not_by_token
            and self._per_request <= other._per_request
            and all(ours <= theirs for ours, theirs in pairs)
        )

    def _per_token(self, prompt: int) -> tuple[int, ...]:
        def rate(key: str, otherwise: int = 0) -> int:
            if (price := self._listed.get(key)) is None:
                return otherwise
            if not isinstance(price, Decimal):  # a long prompt makes all of the call's tokens dearer
                price = [price.base, *(tier.price for tier in price.tiers if prompt > tier.start)][-1]
            return int(price * ATTODOLLARS / 10**6)

        input = rate("input_mtok")
        read, written = rate("cache_read_mtok", input), rate("cache_write_mtok", input)
        return input, rate("output_mtok"), read, written, rate("cache_write_1h_mtok", written)

    def _calculate(self, tokens: Tokens, units: dict[str, Any]) -> int | None:
        try:
            price = self._prices.calc_price(
                genai_prices.Usage(
                    input_tokens=tokens.prompt,
                    output_tokens=tokens.output,
                    cache_read_tokens=tokens.cache_read,
                    cache_write_tokens=tokens.cache_write,
                    **units,
                )
            )
        except ValueError:  # the counts contradict each other
            return None
        regional = (price["input_price"] + price["output_price"]) / 10 if self._is_us_only else 0
        return int((price["total_price"] + regional) * ATTODOLLARS)


def list_price(tokens: Tokens, model: str, bill: Bill, **given: Any) -> int | None:
    """Price each of the bill's iterations by itself, and the rest of `tokens` at the rates of `model`."""
    total = 0
    for iteration in bill.iterations:
        price = _dearest(iteration.tokens, iteration.model or model, bill, iteration.units, {})
        if price is None:
            return None
        total += price
        tokens = Tokens(*(max(0, whole - part) for whole, part in zip(tokens, iteration.tokens, strict=True)))
    price = _dearest(tokens, model, bill, bill.units, given)
    return None if price is None else total + price


def _dearest(tokens: Tokens, model: str, bill: Bill, units: Units, given: dict[str, Any]) -> int | None:
    # Prices change with the date and the time of day, on the minute, and when they are updated.
    edition = int(time.time() // 60), get_snapshot().timestamp
    offers = (_offers if units or given else _contenders)(model, bill.provider, bill.modes, edition)
    dearest, at_least = None, 0
    for rates in offers or ():
        if (price := rates.price(tokens, units, given)) is None:
            # A provider that lists no such surcharge may still be the dearest, by its tokens alone.
            at_least = max(at_least, rates.price(tokens, (), {}) or 0)
        elif dearest is None or price > dearest:
            dearest = price
    if dearest is not None and dearest >= at_least:
        return dearest
    surcharges = (*map("=".join, bill.modes), *(unit for unit, _ in units if unit not in _PLAIN_UNITS))
    if offers is None and bill.framework_cost is not None and not (bill.iterations or surcharges):
        return int(bill.framework_cost * ATTODOLLARS)
    _warn_once(model, () if offers is None else surcharges)
    return None


@lru_cache(maxsize=1024)
def _offers(model: str, provider: str, modes: Modes, edition: tuple[int, object]) -> list[_Rates] | None:
    """Return the rates of each provider that serves the model in these modes, or `None` if it is unknown."""
    if not (found := listings(model, provider) if len(model) <= MODEL_CHARACTERS else []):
        return None
    now = datetime.fromtimestamp(edition[0] * 60, UTC)
    return [
        _Rates(listing.get_prices(now, _context(modes)), _US_ONLY in modes)
        for listing in found
        if all(_has_price(listing, mode, now) for mode in modes)
    ]


@lru_cache(maxsize=1024)
def _contenders(model: str, provider: str, modes: Modes, edition: tuple[int, object]) -> list[_Rates] | None:
    """Return only the offers that can be the dearest for plain tokens, as an open model may have dozens."""
    if (offers := _offers(model, provider, modes, edition)) is None:
        return None
    kept: list[_Rates] = []
    for rates in offers:
        if not any(map(rates.is_outpriced_by, kept)):
            kept = [*(each for each in kept if not each.is_outpriced_by(rates)), rates]
    return kept


def _context(modes: Modes) -> dict[str, str]:
    return {"processing" if value == "batch" else name: value for name, value in modes}


def _has_price(listing: ModelInfo, mode: tuple[str, str], now: datetime) -> bool:
    """Check for the mode's own rates, as genai-prices falls back on the standard ones without a word."""
    return (
        mode == _US_ONLY
        or mode[1] in _NO_DEARER
        or any(
            mode in variant.when.items() and (variant.constraint is None or variant.constraint.active(now))
            for variant in listing.price_variants or ()
        )
    )


def _price_key(unit: str) -> str:
    return unit.replace("_tokens", "_mtok") if unit.endswith("_tokens") else f"{unit}_kcount"


@lru_cache(maxsize=1024)
def _warn_once(model: str, surcharges: tuple[str, ...]) -> None:
    logging.getLogger("guard").warning(
        "no price is known for model %.200r%s, so its usage is unpriced",
        model,
        f" with {', '.join(surcharges)!r:.200}" if surcharges else "",
    )
