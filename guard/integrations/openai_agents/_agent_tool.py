"""Watches one call of an `Agent.as_tool()`, in a lane of its own.

That agent inherits the run config but no hooks, so all is read from the input of its model calls.
"""

from collections.abc import Sequence
from typing import Any

from agents import Agent

from guard.integrations._scope import Scope
from guard.integrations._steward import Admission, Steward
from guard.integrations.openai_agents._billing import Account, handoff_agents
from guard.integrations.openai_agents._memo import Memo


class AgentTool:
    def __init__(self, steward: Steward, scope: Scope, account: Account) -> None:
        self._steward, self._scope, self.account = steward, scope, account
        self._agent: Agent[Any] | None = None
        self.memo = Memo()
        self._admission: Admission | None = None
        self._seen: Sequence[Any] = ()

    def is_own(self, agent: Agent[Any], items: list[Any]) -> bool:
        """False for an agent that this one uses as a tool, and after a handoff has rewritten the history."""
        if not self._agent:
            return True
        known = len(self._seen)
        is_next = any(agent is each for each in [self._agent, *handoff_agents(self._agent)])
        return is_next and len(items) > known and items[:known] == self._seen

    async def admit(self, agent: Agent[Any], items: list[Any]) -> list[Any]:
        """The input with its reminders."""
        steward, memo, known = self._steward, self.memo, len(self._seen)
        if self._admission:
            failures = memo.failures
            steward.keep(self._admission, memo.note_response(items[known:]))
            memo.failures = failures
        self._agent, self._seen = agent, list(items)
        self._admission = await steward.awaited(
            steward.before_model, self._scope, None, memo.read(items), False
        )
        memo.failures = {}
        memo.note_reminder(items, self._admission.reminder)
        return memo.reminded(items)

    async def finish(self) -> None:
        """It has answered or failed. Under a stall warning, either stops the run."""
        if admission := self._admission:
            self._steward.keep(admission, None)
            await self._steward.awaited(self._steward.finish, admission.run_id, admission.lane, None)
