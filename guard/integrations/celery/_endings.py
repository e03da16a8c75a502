"""Defines what the body of a turn returns."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from guard import ToolResult, Usage


@dataclass(frozen=True, slots=True)
class End:
    """The model called tools. The lane's next turn follows, after `delay` seconds."""

    results: Iterable[ToolResult] = ()
    _: KW_ONLY
    usage: Usage | None = None
    checkpoint: str | None = None
    delay: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """The model has answered. No turn follows, and in `main` the run is complete."""

    usage: Usage | None = None
    checkpoint: str | None = None
