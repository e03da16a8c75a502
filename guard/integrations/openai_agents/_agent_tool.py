"""Watches one call of an `Agent.as_tool()`, in a lane of its own.

That agent inherits the run config but no hooks, so all is read from the input of its model calls.
"""

from collections.abc import Sequence
from typing import Any

from agents.tool import FunctionTool, Tool, ToolOriginType, get_function_tool_origin

from guard.integrations._scope import Scope
from guard.integrations._steward import Admission, Steward
from guard.integrations.openai_agents._memo import Memo


def is_agent(tool: Tool) -> bool:
    origin = get_function_tool_origin(tool) if isinstance(tool, FunctionTool) else None
    return origin is not None and origin.type == ToolOriginType.AGENT_AS_TOOL


class AgentTool:
    def __init__(self, steward: Steward, scope: Scope) -> None:
        self._steward, self._scope = steward, scope
        self.memo = Memo()
        self.admission: Admission | None = None
        self._seen: Sequence[Any] = ()

    async def admit(self, items: list[Any]) -> list[Any]:
        """The input with its reminders."""
        steward, memo, known = self._steward, self.memo, len(self._seen)
        if self.admission:
            if len(items) <= known or items[:known] != self._seen:
                return items  # of an agent that this one uses as a tool, or rewritten by a handoff
            failures = memo.failures
            steward.keep(self.admission, memo.note_response(items[known:]))
            memo.failures = failures
        self._seen = list(items)
        self.admission = await steward.awaited(
            steward.before_model, self._scope, None, memo.read(items), False
        )
        memo.failures = {}
        memo.note_reminder(items, self.admission.reminder)
        return memo.reminded(items)

    async def finish(self) -> None:
        """It has answered or failed. Under a stall warning, either stops the run."""
        if admission := self.admission:
            self._steward.keep(admission, None)
            await self._steward.awaited(self._steward.finish, admission.run_id, admission.lane, None)
