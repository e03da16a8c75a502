"""Keeps the guard's notes beside the SDK's history, and reads that history's tail."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from agents import ModelBehaviorError, RunContextWrapper, RunState, ToolErrorFormatterArgs
from agents.tool import default_tool_error_function
from pydantic import BaseModel

from guard import ToolResult, is_reminder
from guard.integrations._core import LANE_STUCK, Bookmark, HistoryTail, is_lane_stuck, make_mark

# A `RunState` has no field for extensions. Its tool-use table is saved whole, and unknown keys are ignored.
STATE_KEY = "turnguard:memo"
HIDDEN_FAILURE = default_tool_error_function(RunContextWrapper(None), Exception())


class HistoryNotes(BaseModel):
    """Holds what the guard must know beyond the SDK's items. Its fields are saved in a `RunState`.

    `token`, `mark`, `calls` and `failures` describe the model's last response; the last two, by call id.
    """

    run_id: str | None = None
    is_named: bool = False
    lane: str = "main"
    token: str | None = None
    responses: int = 0
    mark: str | None = None
    calls: dict[str, tuple[str, Any]] = {}
    failures: dict[str, tuple[str, str]] = {}
    reminders: dict[int, tuple[str | None, str]] = {}
    """This maps a position in the history to the id of the call before it and the reminder's text."""

    @property
    def bookmark(self) -> Bookmark | None:
        return Bookmark(self.run_id, self.lane, self.token) if self.run_id else None

    @classmethod
    def load(cls, state: RunState[Any]) -> HistoryNotes:
        saved = state.get_tool_use_tracker_snapshot().get(STATE_KEY)
        return cls.model_validate_json(saved[0]) if saved else cls()

    def save(self, state: RunState[Any]) -> RunState[Any]:
        table = state.get_tool_use_tracker_snapshot()
        state.set_tool_use_tracker_snapshot(table | {STATE_KEY: [self.model_dump_json()]})
        return state

    def note_response(self, items: Sequence[Any]) -> None:
        self.calls = {item["call_id"]: _call(item) for item in items if _is_call(item)}
        self.failures = {}
        self.responses += 1
        self.mark = make_mark(self.responses, list(self.calls) or [item.get("id") for item in items])

    def note_failure(self, failure: ToolErrorFormatterArgs[Any]) -> None:
        code = {"tool_not_found": "unknown_tool", "tool_exception": "tool_error"}.get(failure.kind)
        if isinstance(failure.error, ModelBehaviorError):
            code = "invalid_arguments"
        # Only a digest, since the SDK takes care to keep an exception's text out of a saved state.
        cause = f"{type(failure.error).__name__}: {failure.error}".encode(errors="backslashreplace")
        self.failures[failure.call_id] = code or failure.kind, blake2b(cause, digest_size=8).hexdigest()

    def read(self, items: Sequence[Any]) -> HistoryTail:
        start = len(items)
        while start and (_is_output(items[start - 1]) or _is_prompt(items[start - 1])):
            start -= 1
        tail = items[start:]
        outputs = {item.get("call_id"): item.get("output") for item in tail if _is_output(item)}
        if outputs and self.mark is None:
            self._adopt_response(items, start)
        results = [self._result(call_id, outputs[call_id]) for call_id in self.calls if call_id in outputs]
        # A handoff's filter may cut the history back to an old question, which is no new direction.
        is_cut = bool(self.calls) and not outputs
        return HistoryTail(results, not is_cut and any(map(_is_steering, tail)), self.mark)

    def _adopt_response(self, items: Sequence[Any], end: int) -> None:
        """Rebuild the notes on the last response, for a plain list of items that came without them."""
        start = end
        while start and not (_is_output(items[start - 1]) or _is_prompt(items[start - 1])):
            start -= 1
        self.responses = end
        self.note_response(items[start:end])

    def _result(self, call_id: str, output: Any) -> ToolResult:
        tool, arguments = self.calls[call_id]
        if is_lane_stuck(output):
            return ToolResult(tool, arguments, output, LANE_STUCK)
        if call_id in self.failures:
            code, cause = self.failures[call_id]
            return ToolResult(tool, arguments, cause, code)
        if output == HIDDEN_FAILURE:  # the cause is unknown, so only the same call counts as the same
            return ToolResult(tool, arguments, arguments, True)
        return ToolResult(tool, arguments, output)

    def note_reminder(self, items: Sequence[Any], reminder: str | None) -> list[Any]:
        """Record a reminder, and return the items that it adds: none if a repeated call already has it."""
        self.reminders = self._reminders_in_place(items)
        if not reminder:
            return []
        before = self.reminders.get(len(items))
        self.reminders[len(items)] = _call_before(items, len(items)), reminder
        return [] if before == self.reminders[len(items)] else [_message(reminder)]

    def with_reminders(self, items: Sequence[Any]) -> list[Any]:
        """Return the history with each reminder so far, unless it was rewritten where that one stood."""
        sent = list(items)
        for position, (_, text) in reversed(self._reminders_in_place(items).items()):
            sent.insert(position, _message(text))
        return sent

    def _reminders_in_place(self, items: Sequence[Any]) -> dict[int, tuple[str | None, str]]:
        return {
            position: kept
            for position, kept in sorted(self.reminders.items())
            if position <= len(items) and _call_before(items, position) == kept[0]
        }


def _message(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def _call(item: Any) -> tuple[str, Any]:
    name = ".".join(filter(None, [item.get("namespace"), item.get("name")])) or item["type"]
    keys = "arguments", "input", "action", "actions", "operation"
    return name, next((item[key] for key in keys if item.get(key) is not None), None)


def _call_before(items: Sequence[Any], position: int) -> str | None:
    return items[position - 1].get("call_id") if position else None


def _is_call(item: Any) -> bool:
    return bool(item.get("call_id")) and not _is_output(item)


def _is_output(item: Any) -> bool:
    return str(item.get("type")).endswith("_output")


def _is_prompt(item: Any) -> bool:
    return item.get("role") in ("user", "system", "developer")


def _is_steering(item: Any) -> bool:
    return item.get("role") == "user" and not is_reminder(item.get("content"))
