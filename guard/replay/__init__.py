"""Play recorded runs through the real scripts, to see what a policy would have stopped."""

from guard.replay._files import read_runs
from guard.replay._play import Replayed, Step, replay
from guard.replay._recorded import BadRecord, OnProgress, RecordedRun, RecordedTurn
from guard.replay._report import Culprit, Report

__all__ = [
    "BadRecord",
    "Culprit",
    "OnProgress",
    "RecordedRun",
    "RecordedTurn",
    "Replayed",
    "Report",
    "Step",
    "read_runs",
    "replay",
]
