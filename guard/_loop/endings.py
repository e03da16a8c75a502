"""Defines what the body of a turn returns."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from guard._models.results import ToolResult
from guard._models.usage import Usage


@dataclass(frozen=True, slots=True)
class End:
    """The model called tools. The lane's next turn follows, after `delay` seconds, which count as waiting."""

    results: Iterable[ToolResult] = ()
    _: KW_ONLY
    usage: Usage | None = None
    checkpoint: str | None = None
    delay: float = 0


@dataclass(frozen=True, slots=True)
class Pause:
    """The agent waits for a person. The lane has no message, and holds no worker, until it is resumed."""

    results: Iterable[ToolResult] = ()
    _: KW_ONLY
    usage: Usage | None = None
    checkpoint: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """The model has answered. No turn follows, and in `main` the run is complete."""

    text: str | None = None
    """The answer, by which a lane that repeats itself is told. Only its digest reaches Redis."""
    usage: Usage | None = None
    checkpoint: str | None = None
