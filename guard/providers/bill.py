"""Describe what a reply is billed for, in the same terms for every provider."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

type Units = tuple[tuple[str, int], ...]
"""Counts that may have a rate of their own, such as `web_searches`, under their names in genai-prices."""
type Modes = tuple[tuple[str, str], ...]
"""How a call was served, where that is not the standard way: its `service_tier`, `speed` or `region`."""

UNNAMED_MODEL = "(not named)"
_STANDARD = {"", "auto", "default", "global", "not_available", "on_demand", "standard", "unspecified"}


class Tokens(NamedTuple):
    """Token counts that don't overlap: `input` leaves out the cached tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @classmethod
    def from_prompt(cls, prompt: int, output: int, read: int, written: int, total: int = 0) -> Tokens:
        """Split a prompt that includes its cached tokens. What only the total shows is reasoning."""
        if read + written > prompt:  # this server reports them beside the prompt after all
            prompt += read + written
        return cls(prompt - read - written, max(output, total - prompt), read, written)

    @classmethod
    def sum(cls, parts: Iterable[Tokens]) -> Tokens:
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Iteration(NamedTuple):
    """A request that the provider made within a call, and prices by itself, perhaps for another model."""

    tokens: Tokens
    units: Units = ()
    model: str = ""


class Bill(NamedTuple):
    tokens: Tokens | None = None
    """All that was billed, the iterations too, or `None` if the reply has no usage."""
    model: str = ""
    provider: str = ""
    units: Units = ()
    modes: Modes = ()
    iterations: tuple[Iteration, ...] = ()
    cost: float | Decimal | None = None
    """The dollars that the provider stated."""
    framework_cost: float | Decimal | None = None
    """A framework's own figure, which serves only for a model that has no list price."""
    is_partial: bool = False
    """Whether its stream was cut off before the last of its usage."""


def units(**counts: int) -> Units:
    return tuple((name, count) for name, count in counts.items() if count)


def modes(**values: str) -> Modes:
    return tuple((name, value.lower()) for name, value in values.items() if value.lower() not in _STANDARD)


def audio_units(tokens: Tokens, heard: int, spoken: int) -> Units:
    """Count a reply's audio. It does not say how much was cached, so take as little as can be."""
    return units(
        input_audio_tokens=heard,
        cache_audio_read_tokens=min(tokens.cache_read, max(0, heard - tokens.input)),
        output_audio_tokens=spoken,
    )


def shown_provider(name: str) -> str:
    """Drop the name "openai", which a framework gives to any server that speaks that API."""
    return "" if name == "openai" else name


def fuller(frameworks: Bill, providers: Bill) -> Bill:
    """Choose the provider's own figures, which say more, unless the framework has counted more than they."""
    counted = sum(frameworks.tokens or ())
    if providers.tokens and sum(providers.tokens) >= counted:
        return providers
    return frameworks if counted else frameworks._replace(tokens=None)  # frameworks write zeros for none
