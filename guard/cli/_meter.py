"""Work out rates of spending from repeated readings of runs."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from guard.admin import Summary
from guard.cli._budgets import idle

MINUTE = 60


class Reading(NamedTuple):
    at: float
    tokens: float
    cost: float


class Rate(NamedTuple):
    tokens: float
    cost: float
    run: Summary


class Meter:
    """What each live run has spent in the last minute. Redis keeps only totals, so this compares readings."""

    def __init__(self) -> None:
        self._readings: dict[str, deque[Reading]] = {}

    def rates(self, runs: Iterable[Summary]) -> Iterator[Rate]:
        live = {}
        for run in runs:
            now = Reading(run.taken_at.timestamp(), run.tokens, run.cost)
            readings = live[run.epoch] = self._readings.get(run.epoch) or _presumed(run, now)
            readings.append(now)
            while readings[1].at <= now.at - MINUTE:
                readings.popleft()
            yield Rate(*_since(now.at - MINUTE, readings), run)
        self._readings = live


def _presumed(run: Summary, now: Reading) -> deque[Reading]:
    """Make up the readings before the first, as if the run spent evenly from its start to its last call."""
    last_call = now._replace(at=now.at - idle(run).total_seconds())
    return deque([Reading(min(run.started_at.timestamp(), last_call.at), 0, 0), last_call])


def _since(start: float, readings: deque[Reading]) -> tuple[float, float]:
    first, second, last = readings[0], readings[1], readings[-1]
    share = (start - first.at) / (second.at - first.at) if start > first.at else 0
    tokens = last.tokens - first.tokens - share * (second.tokens - first.tokens)
    return tokens, max(0, last.cost - first.cost - share * (second.cost - first.cost))
