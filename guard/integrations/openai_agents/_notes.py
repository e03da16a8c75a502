"""Keeps the guard's notes beside the SDK's history, and reads that history's tail."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

import agents
from agents import ModelBehaviorError, RunContextWrapper, RunState
from agents.tool import default_tool_error_function
from pydantic import BaseModel, PrivateAttr

from guard import ToolResult, is_reminder
from guard.integrations._core import (
    LANE_STUCK,
    Bookmark,
    HistoryTail,
    digest,
    failure_code,
    is_lane_stuck,
    make_mark,
)
from guard.providers.openai_responses import error_code, tool_and_arguments, user_message

# A `RunState` has no field for extensions. Its tool-use table is saved whole, and unknown keys are ignored.
STATE_KEY = "turnguard:memo"
HIDDEN_FAILURE = default_tool_error_function(RunContextWrapper(None), Exception())
_NATIVE_CALLS = {
    agents.ShellTool: "shell_call",
    agents.LocalShellTool: "local_shell_call",
    agents.ComputerTool: "computer_call",
    agents.ApplyPatchTool: "apply_patch_call",
}


class HistoryNotes(BaseModel):
    """Holds what the guard must know beyond the SDK's items. Its fields are saved in a `RunState`.

    `token`, `mark`, `calls`, `failures` and `seconds` describe the last response; the last three, by call id.
    """

    run_id: str | None = None
    is_named: bool = False
    lane: str = "main"
    token: str | None = None
    responses: int = 0
    mark: str | None = None
    calls: dict[str, tuple[str, Any]] = {}
    failures: dict[str, tuple[str, str]] = {}
    """This gives a code, and a digest of the exception if the output may hide which it was."""
    seconds: dict[str, float] = {}
    reminders: dict[int, tuple[str | None, str]] = {}
    """This maps a position in the history to the id of the call before it and the reminder's text."""
    _causes: dict[str, str] = PrivateAttr(default_factory=dict)
    """The SDK takes care to keep an exception's text out of a saved state, so only this process has it."""
    _added: list[str] = PrivateAttr(default_factory=list)
    _started: dict[str | None, float] = PrivateAttr(default_factory=dict)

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
        self.calls = {item["call_id"]: tool_and_arguments(item) for item in items if _is_call(item)}
        self.failures, self.seconds, self._causes = {}, {}, {}
        self.responses += 1
        self.mark = make_mark(self.responses, list(self.calls) or [item.get("id") for item in items])

    def note_start(self, context: object, tool: agents.Tool) -> None:
        self._started[self._call_id(context, tool)] = monotonic()

    def note_end(self, context: object, tool: agents.Tool) -> None:
        if (call_id := self._call_id(context, tool)) and call_id in self._started:
            self.seconds[call_id] = round(monotonic() - self._started.pop(call_id), 3)

    def _call_id(self, context: object, tool: agents.Tool) -> str | None:
        """Return the id of the running call. The SDK gives none for its own tools, but runs them in order."""
        if not (name := next((name for kind, name in _NATIVE_CALLS.items() if isinstance(tool, kind)), None)):
            return getattr(context, "tool_call_id", None)
        return next(
            (id for id, call in self.calls.items() if call[0] == name and id not in self.seconds), None
        )

    def note_failure(self, call_id: str, error: BaseException | None = None, code: str | None = None) -> None:
        """Note that a call has failed. Without an exception, its output says how."""
        if call_id not in self.calls:  # it is an unguarded agent's, within a tool
            return
        code = code or ("invalid_arguments" if isinstance(error, ModelBehaviorError) else failure_code(error))
        if error is not None:
            self._causes[call_id] = f"{type(error).__name__}: {error}"
        self.failures[call_id] = code, "" if error is None else digest(self._causes[call_id])

    def note_added(self, text: str) -> None:
        self._added.append(text)

    def _is_steering(self, item: Any) -> bool:
        content = item.get("content")
        return item.get("role") == "user" and not is_reminder(content) and content not in self._added

    def read(self, items: Sequence[Any]) -> HistoryTail:
        start = len(items)
        while start and (_is_output(items[start - 1]) or _is_prompt(items[start - 1])):
            start -= 1
        tail = items[start:]
        outputs = {item.get("call_id"): item for item in tail if _is_output(item)}
        if outputs and self.mark is None:
            self._adopt_response(items, start)
        results = [self._result(call_id, outputs[call_id]) for call_id in self.calls if call_id in outputs]
        # A handoff's filter may cut the history back to an old question, which is no new direction.
        is_cut = bool(self.calls) and not outputs
        return HistoryTail(results, not is_cut and any(map(self._is_steering, tail)), self.mark)

    def _adopt_response(self, items: Sequence[Any], end: int) -> None:
        """Rebuild the notes on the last response, for a plain list of items that came without them."""
        start = end
        while start and not (_is_output(items[start - 1]) or _is_prompt(items[start - 1])):
            start -= 1
        self.responses = end
        self.note_response(items[start:end])

    def _result(self, call_id: str, item: Any) -> ToolResult:
        tool, arguments = self.calls[call_id]
        output, code = item.get("output"), error_code(item)
        if is_lane_stuck(output):
            code = LANE_STUCK
        elif call_id in self.failures:
            code, cause = self.failures[call_id]
            output = self._causes.get(call_id) or cause or output
        elif output == HIDDEN_FAILURE:  # the cause is unknown, so only the same call counts as the same
            code, output = "tool_error", arguments
        return ToolResult(tool, arguments, output, code, seconds=self.seconds.get(call_id))

    def note_reminder(self, items: Sequence[Any], reminder: str | None) -> list[Any]:
        """Record a reminder, and return the items that it adds: none if a repeated call already has it."""
        self.reminders = self._reminders_in_place(items)
        if not reminder:
            return []
        before = self.reminders.get(len(items))
        self.reminders[len(items)] = _call_before(items, len(items)), reminder
        return [] if before == self.reminders[len(items)] else [user_message(reminder)]

    def with_reminders(self, items: Sequence[Any]) -> list[Any]:
        """Return the history with each reminder so far, unless it was rewritten where that one stood."""
        sent = list(items)
        for position, (_, text) in reversed(self._reminders_in_place(items).items()):
            sent.insert(position, user_message(text))
        return sent

    def _reminders_in_place(self, items: Sequence[Any]) -> dict[int, tuple[str | None, str]]:
        return {
            position: kept
            for position, kept in sorted(self.reminders.items())
            if position <= len(items) and _call_before(items, position) == kept[0]
        }


def _call_before(items: Sequence[Any], position: int) -> str | None:
    return items[position - 1].get("call_id") if position else None


def _is_call(item: Any) -> bool:
    return bool(item.get("call_id")) and not _is_output(item)


def _is_output(item: Any) -> bool:
    return str(item.get("type")).endswith("_output")


def _is_prompt(item: Any) -> bool:
    return item.get("role") in ("user", "system", "developer")
