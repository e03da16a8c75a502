"""Defines the capability, which gives each invocation its own hooks. Those of a turn are in `_turns.py`."""

from typing import Any

from pydantic_ai import (
    AgentRunResult,
    RunContext,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability

from guard import AsyncGuard, Guard, Policy, RunStopped
from guard.integrations._core import (
    TurnDriver,
    current_scope,
    keeping_work,
)
from guard.integrations.pydantic_ai._inbox import Inbox
from guard.integrations.pydantic_ai._invocation import Invocation
from guard.integrations.pydantic_ai._messages import (
    bookmark,
    inherited_note,
)
from guard.integrations.pydantic_ai._turns import Turns


class GuardCapability(AbstractCapability[Any]):
    """Makes each model call and its tools a turn. One instance serves any number of runs at once."""

    def __init__(self, guard: AsyncGuard | Guard, policy: Policy | None = None) -> None:
        self._driver = TurnDriver(guard, policy)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def durable_unsupported_reason(self, spec: Any) -> str:
        workflow, step = spec.durable_container_noun, spec.durable_unit_noun
        return (
            f"a replayed {workflow} would report its turns again. Leave the durability capability off this "
            f"agent, and invoke it inside one {step}, under `guarded(run_id)` with the {workflow}'s id"
        )

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        scope = current_scope()
        note = inherited_note(ctx.messages, scope)
        invocation = Invocation(self._driver, scope, self._driver.restore(bookmark(note)) if note else None)
        return CombinedCapability([_Outermost(invocation), Turns(invocation, note, Inbox(ctx.run_id))])


class _Outermost(AbstractCapability[Any]):
    """Runs outermost, to charge what other capabilities add to `ctx.usage`, and to pause before they wait."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def handle_deferred_tool_calls(self, ctx: RunContext[Any], **_: Any) -> None:
        """Stop the run's clock, as a handler may wait for a person. An error is raised after the step."""
        await self._invocation.pause()

    def _handles_deferred_tool_calls(self, ctx: RunContext[Any]) -> bool:
        return False  # or `run_stream` would expect that hook to answer them

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        invocation = self._invocation
        with (
            keeping_work(invocation.work.kept),
            invocation.additions.listening(ctx.usage),
        ):
            try:
                result: AgentRunResult[Any] = await handler()
            except BaseException:
                await invocation.abandon_job()
                await invocation.cancel_pause()
                raise
            finally:
                await invocation.charge_the_rest()
            # Another capability may spend after the answer has been judged.
            if not (invocation.has_answered and isinstance(invocation.error, RunStopped)):
                invocation.raise_if_refused()
        return result
