"""Defines a recorded run, whatever format it came in, and the helpers that the formats share."""

from dataclasses import dataclass, field
from typing import Any

from guard import ToolResult, Usage


@dataclass(slots=True)
class RecordedTurn:
    """Holds one model response. `steered` is true if a person's message came before it.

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
    """Holds a run's turns. `success` is the record's own label, if it has one."""

    id: str
    source: str
    success: bool | None
    turns: list[RecordedTurn]


@dataclass(frozen=True, slots=True)
class BadRecord:
    """Says where a record could not be read, and why."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def objects(value: object, name: str) -> list[dict[str, Any]]:
    """Checks that the value is a list of JSON objects and returns it. An absent list is empty."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{name} must be a list of objects")
    return value


def content(value: object) -> object:
    """Joins a list of text blocks into one string, and returns anything else as it is."""
    if isinstance(value, list) and all(
        isinstance(block, dict) and isinstance(block.get("text"), str) for block in value
    ):
        return "\n".join(block["text"] for block in value)
    return value
