"""Describe what a model call spent."""

from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from guard._models.prices import ATTODOLLARS, list_price
from guard.limits import REPORT_DOLLARS, check_amount, checked_count
from guard.providers.bill import Bill, Tokens
lazy from guard.providers import read_bill
lazy from guard.providers.estimate import reply_tokens, request_tokens

NANODOLLARS = 10**9


def nanodollars(dollars: float | Decimal) -> int:
    return round(dollars * NANODOLLARS)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, charged as their sum, and their `cost` in dollars. `input_tokens` leaves out cached ones.

    With a `model` and no `cost`, it is charged at that model's list price.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | Decimal | None = None
    _: KW_ONLY
    model: str | None = None
    estimated: bool = False
    _bill: Bill = field(default=Bill(), repr=False, compare=False)  # the reply's surcharges, for its price

    def __post_init__(self) -> None:
        checked_count("input_tokens", self.input_tokens)
        checked_count("output_tokens", self.output_tokens)
        checked_count("cache_read_tokens", self.cache_read_tokens)
        checked_count("cache_write_tokens", self.cache_write_tokens)
        if self.cost is not None:
            check_amount("cost", self.cost, REPORT_DOLLARS, "dollars")
        if self.model is not None and not isinstance(self.model, str):
            raise TypeError(f"model must be a str, not {type(self.model).__name__}")
        if type(self._bill) is not Bill:  # it has been through `asdict` and JSON
            object.__setattr__(self, "_bill", TypeAdapter(Bill).validate_python(self._bill))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @classmethod
    def of(
        cls,
        response: object,
        *,
        model: str | None = None,
        cost: float | Decimal | None = None,
        price: bool = False,
    ) -> Usage:
        """Read a provider's or a framework's reply, or a list of a stream's events, as objects or dicts.

        `model` and `cost` replace the reply's own. `price=True` fills in the cost now, as `priced` does.
        """
        bill = read_bill(response)
        if bill.tokens is None:
            raise ValueError(f"this {type(response).__name__} has no usage; a stream has it only on request")
        if bill.is_partial and not bill.tokens.prompt:
            raise ValueError(
                "this part of a stream has no usage for the input; give a list of all its events"
            )
        tokens = _with_output(bill.tokens, response) if bill.is_partial else bill.tokens
        cost = bill.cost if cost is None else cost
        usage = cls(*tokens, cost, model=model or bill.model or None, estimated=bill.is_partial, _bill=bill)
        return usage.priced(usage.model or "") if price and cost is None else usage

    @classmethod
    def of_call(cls, reply: object, request: object, *, model: str | None = None) -> Usage:
        """Read a reply as `of` does, and estimate what it leaves out from its size and that of `request`.

        `reply` may be `None`, or a stream's events so far. `model` is for a reply that names none.
        """
        bill = read_bill(reply)
        tokens = told = bill.tokens or Tokens()
        if bill.cost != 0 or any(told):  # a reply from a cache has no tokens, rightly
            if not told.prompt:
                tokens = tokens._replace(input=request_tokens(request))
            if bill.is_partial or not any(told):
                tokens = _with_output(tokens, reply)
        is_estimated = tokens != told or bill.is_partial
        return cls(*tokens, bill.cost, model=bill.model or model or None, estimated=is_estimated, _bill=bill)

    def priced(self, model: str, provider: str | None = None, **units: Any) -> Usage:
        """Return it with its cost at list prices, from genai-prices, which also names any further `units`.

        A cost that its reply stated stands. For an unknown model or surcharge it is returned as it is.
        """
        if self._bill.cost is not None:
            return self
        bill = self._bill._replace(provider=provider) if provider else self._bill
        price = list_price(self._counts(), model, bill, **units)
        return self if price is None else replace(self, cost=Decimal(price) / ATTODOLLARS, model=model)

    def nanodollars(self) -> int | None:
        """Return its cost, or else the list price of its model, or `None` if it is unpriced."""
        if self.cost is not None:
            return nanodollars(self.cost)
        if not self.model or (price := list_price(self._counts(), self.model, self._bill)) is None:
            return None
        if price > REPORT_DOLLARS * ATTODOLLARS:
            raise ValueError(f"the list price of this usage is over the limit of {REPORT_DOLLARS:,} dollars")
        return round(price / (ATTODOLLARS // NANODOLLARS))

    def _counts(self) -> Tokens:
        return Tokens(self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)


def _with_output(tokens: Tokens, reply: object) -> Tokens:
    """Raise the output to an estimate of what the model wrote."""
    return tokens._replace(output=max(tokens.output, reply_tokens(reply)))
