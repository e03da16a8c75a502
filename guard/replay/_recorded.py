"""Define a recorded run, whatever format it came in, and the helpers that the formats share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from guard import ToolResult, Usage

type OnProgress = Callable[[int, int], object]
"""Hears how much is done, and the total."""


def ignore_progress(done: int, total: int) -> None:
    pass


@dataclass(slots=True)
class RecordedTurn:
    """Hold one model response. `steered` is true if a person's message came before it.

    With `finish` it is an answer, whose words are `text`. So is a run's last turn, if it has no results.
    """

    results: list[ToolResult] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    steered: bool = False
    lane: str = "main"
    finish: bool = False
    text: str | None = None

    @property
    def tokens(self) -> int:
        return self.usage.tokens


@dataclass(slots=True)
class RecordedRun:
    """Hold a run's turns. `success` is the record's own label, if it has one."""

    id: str
    source: str
    success: bool | None
    turns: list[RecordedTurn]


@dataclass(frozen=True, slots=True)
class BadRecord:
    """Say where a record could not be read, and why."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def objects(value: object, name: str) -> list[dict[str, Any]]:
    """Check that the value is a list of JSON objects and return it. An absent list is empty."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{name} must be a list of objects")
    return value


def an_object(value: object, name: str) -> dict[str, Any]:
    """Check that the value is a JSON object and return it. An absent one is empty."""
    if not isinstance(value, dict | None):
        raise ValueError(f"{name} must be an object")
    return value or {}


def flag(record: dict[str, Any], name: str) -> bool | None:
    if not isinstance(value := record.get(name), bool | None):
        raise ValueError(f"{name} must be true, false or null, not {value!r:.40}")
    return value


def mark_answers(turns: list[RecordedTurn]) -> list[RecordedTurn]:
    """Make the last turn of each lane its answer, if it has no calls."""
    for turn in {turn.lane: turn for turn in turns}.values():
        turn.finish = not turn.results
    return turns
