"""Read a Codex rollout, which wraps Responses items and counts tokens on lines of their own."""

import json
import re
from collections import defaultdict
from typing import Any

from guard import Usage
from guard.providers import read_message
from guard.providers.message import Result, error_if
from guard.replay._history import History
from guard.replay._recorded import RecordedTurn, an_object
from guard.replay._timing import Stopwatch

_NOTICE = re.compile(r"\s*(<\w+>|# AGENTS\.md instructions|Warning: )")
_HEADER = re.compile(r"((?:.+\n){1,8}?)Output:(?:\n|\Z)")
_WALL_TIME = re.compile(r"^Wall time:? (\d+\.?\d*) seconds", re.MULTILINE)
_FAILURE = re.compile(r"^(Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)
_KINDS = ("session_meta", "response_item", "turn_context", "event_msg")


class Rollout(History):
    def __init__(self) -> None:
        super().__init__()
        self._stopwatch = Stopwatch()
        self._model: str | None = None
        self._total = 0.0
        self._usages: dict[int, list[Usage]] = defaultdict(list)  # by the index of their reply

    @staticmethod
    def is_line(entry: object) -> bool:
        return isinstance(entry, dict) and entry.get("type") in _KINDS and "payload" in entry

    def read(self, entry: object) -> None:
        line = an_object(entry, "a line")
        match line.get("type"), line.get("payload"):
            case "response_item", item:
                self._read_item(item, line.get("timestamp"))
            case "turn_context", {"model": str(model)}:
                self._model = model
            case "event_msg", {"type": "token_count", "info": dict(info)}:
                self._count(info)

    def turns(self) -> list[RecordedTurn]:
        turns = super().turns()
        self._usages[len(turns) - 1] += self._usages.pop(len(turns), [])
        for index, usages in self._usages.items():
            turns[index].usage = _total(usages)
        return turns

    def _read_item(self, item: object, timestamp: object) -> None:
        message = self._stopwatch.timed(read_message(item), timestamp)
        if message.role == "user" and _NOTICE.match(message.text):
            message = message._replace(role="tool")
        self.add(message._replace(results=list(map(_unwrapped, message.results))), item)

    def _count(self, info: dict[str, Any]) -> None:
        """Take each count once. It follows its reply, or in older rollouts comes just before it."""
        total = an_object(info.get("total_token_usage"), "total_token_usage").get("total_tokens")
        if not isinstance(total, int | float):
            raise ValueError("a token_count has no total_tokens, by which its repeats are known")
        if total != self._total:
            self._total = total
            last = an_object(info.get("last_token_usage"), "last_token_usage")
            usage = {name: last.get(name) for name in ("input_tokens", "output_tokens")}
            usage["input_tokens_details"] = {"cached_tokens": last.get("cached_input_tokens")}
            latest = len(self.replies) - 1
            index = latest + 1 if latest < 0 or latest in self._usages else latest
            self._usages[index].append(Usage.of({"usage": usage}, model=self._model))


def _total(usages: list[Usage]) -> Usage:
    """Add to a reply's usage that of any calls beside it, such as a compaction."""
    return Usage(
        sum(usage.input_tokens for usage in usages),
        sum(usage.output_tokens for usage in usages),
        sum(usage.cache_read_tokens for usage in usages),
        model=usages[0].model if usages else None,
    )


def _unwrapped(result: Result) -> Result:
    """Take a command's output out of its wrapping, which changes every time and would hide a loop."""
    if not isinstance(text := result.content, str):
        return result
    if (header := _HEADER.match(text)) and (time := _WALL_TIME.search(header[1])):
        error = result.error or error_if(bool(_FAILURE.search(header[1])))
        return result._replace(content=text[header.end() :], error=error, seconds=float(time[1]))
    match _parsed(text):
        case {"output": output, "metadata": {"exit_code": code} as metadata}:
            error = result.error or error_if(bool(code))
            return result._replace(content=output, error=error, seconds=metadata.get("duration_seconds"))
    return result


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None
