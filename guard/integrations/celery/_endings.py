"""What the body of a turn returns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from guard import ToolResult, Usage
from guard.integrations.celery._patience import check_seconds


@dataclass(frozen=True, slots=True)
class End:
    """The model called tools. The lane's next turn follows, after `delay` seconds."""

    results: Sequence[ToolResult] = ()
    _: KW_ONLY
    usage: Usage | None = None
    checkpoint: str | None = None
    delay: float = 0

    def __post_init__(self) -> None:
        check_seconds("delay", self.delay, may_be_zero=True)
        # A generator would be empty by the time of a resend.
        object.__setattr__(self, "results", tuple(self.results))


@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """The model has answered. No turn follows, and in `main` the run is complete."""

    usage: Usage | None = None
    checkpoint: str | None = None
