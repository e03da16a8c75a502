"""Watches one call of an `Agent.as_tool()`, in a lane of its own.

That agent inherits the run config but no hooks, so all is read from the input of its model calls.
"""

from collections.abc import Sequence
from typing import Any

from agents import Agent

from guard.integrations._core import Admission, Scope, TurnDriver
from guard.integrations.openai_agents._billing import Account, handoff_agents
from guard.integrations.openai_agents._notes import HistoryNotes


class AgentTool:
    def __init__(self, driver: TurnDriver, scope: Scope, account: Account) -> None:
        self._driver, self._scope, self.account = driver, scope, account
        self._agent: Agent[Any] | None = None
        self.notes = HistoryNotes()
        self._admission: Admission | None = None
        self._seen: Sequence[Any] = ()

    def is_own(self, agent: Agent[Any], items: list[Any]) -> bool:
        """Say whether a model call continues this agent's history.

        It does not if it comes from an agent that this one uses as a tool, or a handoff rewrote the history.
        """
        if not self._agent:
            return True
        known = len(self._seen)
        is_next = any(agent is each for each in [self._agent, *handoff_agents(self._agent)])
        return is_next and len(items) > known and items[:known] == self._seen

    async def admit(self, agent: Agent[Any], items: list[Any]) -> list[Any]:
        """Admit a model call, and return its input with the reminders."""
        driver, notes, known = self._driver, self.notes, len(self._seen)
        if self._admission:
            failures = notes.failures
            notes.note_response(items[known:])
            notes.failures = failures
        self._agent, self._seen = agent, list(items)
        self._admission = await driver.call_async(
            driver.before_model, self._scope, self._admission, notes.read(items)
        )
        notes.failures = {}
        notes.note_reminder(items, self._admission.reminder)
        return notes.with_reminders(items)

    async def finish(self) -> None:
        """Finish the lane once the agent has answered or failed. Under a stall warning, the run stops."""
        if admission := self._admission:
            await self._driver.call_async(self._driver.finish, admission)
