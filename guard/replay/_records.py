"""Tell the format of each JSON value, and build the recorded runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guard import limits
from guard.replay import _atif, _native
from guard.replay._claude_code import Session
from guard.replay._codex import Rollout
from guard.replay._history import History
from guard.replay._json import Values
from guard.replay._recorded import BadRecord, RecordedRun, RecordedTurn, flag
from guard.replay._unread import IN_PROSE, not_a_run

_RUN_KEYS = ("messages", "steps", "turns", "contents", "input")
_MESSAGE_KEYS = ("role", "type", "kind", "parts", "lc")
_FAULTS = (ValueError, TypeError, RecursionError)


def runs_among(values: Values, file: Path) -> Iterator[RecordedRun | BadRecord]:
    """Yield the runs among the values, and a `BadRecord` for each value that is not one.

    Messages with no run beside them make up one run, which is left out if any of them is unreadable.
    """
    log, start = _Log(), 0
    has_runs = has_errors = False
    for line, value in values:
        if isinstance(value, ValueError):
            has_errors = True
            yield BadRecord(str(file), line, str(value))
        elif _is_run(value):
            if start and not has_runs:
                yield BadRecord(str(file), start, not_a_run(None))
            has_runs = True
            yield from (_run(record, file, line) for record in (value if _are_runs(value) else [value]))
        elif not has_runs and (start or _is_message(value)):
            start = start or line
            log.add(value, line)
        else:
            has_errors = True
            yield BadRecord(str(file), line, not_a_run(value))
    if start and not (has_runs or has_errors):
        yield BadRecord(str(file), *log.fault) if log.fault else _run(log, file, start)


class _Log:
    """Take one run's messages, or the lines of an agent's log. `fault` has the first bad one's number."""

    def __init__(self) -> None:
        self.history = History()
        self.fault: tuple[int, str] | None = None

    def add(self, entry: object, number: int) -> None:
        if type(self.history) is History and not self.history.replies:
            for format in Session, Rollout:
                if format.is_line(entry):  # what came before was its bookkeeping
                    self.history, self.fault = format(), None
        try:
            if not self.fault:
                self.history.read(entry)
        except _FAULTS as error:
            self.fault = number, str(error)


def _is_run(value: object) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list)
    # A call can have an `input` too.
    keys = {key for key in _RUN_KEYS if key in value} - ({"input"} if _is_message(value) else set())
    return bool(keys) and "role" not in value


def _are_runs(value: object) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(_is_run(it) and not _is_message(it) for it in value)
    )


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and any(key in value for key in _MESSAGE_KEYS)


def _run(record: Any, file: Path, line: int) -> RecordedRun | BadRecord:
    facts = record if isinstance(record, dict) else {}
    id = next((facts[name] for name in ("id", "session_id") if facts.get(name) is not None), f"{file}:{line}")
    try:
        turns = record.history.turns() if isinstance(record, _Log) else _turns(record)
        for turn in turns:
            _check_limits(turn)
        source = facts.get("source") or file.name.partition(".")[0]
        return RecordedRun(str(id), str(source), flag(facts, "success"), turns)
    except KeyError as missing:
        return BadRecord(str(file), line, f"a step, turn or call has no {missing}")
    except _FAULTS as error:
        return BadRecord(str(file), line, str(error))


def _check_limits(turn: RecordedTurn) -> None:
    """Refuse now what the guard would refuse in the middle of a replay."""
    if len(turn.results) > limits.RESULTS:
        raise ValueError(f"a turn has more than {limits.RESULTS:,} calls")
    turn.usage.nanodollars()


def _turns(record: list[Any] | dict[str, Any]) -> list[RecordedTurn]:
    if isinstance(record, list):
        return _history(record).turns()
    match next((key for key in _RUN_KEYS if record.get(key) is not None), None):
        case None:
            raise ValueError("its messages, steps or turns are null")
        case "steps":
            return _atif.turns(record)
        case "turns":
            return _native.turns(record)
        case key if not isinstance(record[key], list):
            raise ValueError(f"{key} must be a list of objects")
        case key:
            output = record.get("output") if key == "input" else None  # a request logged with its response
            history = _history(record[key] + (output if isinstance(output, list) else []))
            if "trajectory_format" in record:
                history.doubt = IN_PROSE
            return history.turns()


def _history(messages: list[Any]) -> History:
    log = _Log()
    for number, message in enumerate(messages, 1):
        log.add(message, number)
    if log.fault:
        number, cause = log.fault
        if _are_runs([messages[number - 1]]):
            cause = "this is a whole run; put runs one a line, or in a list that holds nothing else"
        raise ValueError(f"message {number}: {cause}")
    return log.history
