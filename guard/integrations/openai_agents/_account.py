"""Holds an invocation's place in its run, and charges there all that is spent while it runs."""

from asyncio import CancelledError
from contextvars import ContextVar
from secrets import token_hex

from guard import GuardError, Outcome, RunStopped
from guard.integrations._core import Admission, Charge, HistoryTail, Scope, TurnDriver, stuck_sub_agent
from guard.integrations.openai_agents._notes import HistoryNotes


class Account:
    def __init__(
        self, driver: TurnDriver, scope: Scope, restored: Admission | None, notes: HistoryNotes
    ) -> None:
        self.driver, self.scope, self.notes = driver, scope, notes
        self.admission = restored
        """This is the latest model call that was admitted."""
        self.payer = restored
        """Charges go here: to that call, or before it to the lane that `open` has made ready."""
        self.error: GuardError | None = None
        """This is kept until it can be raised where the SDK neither swallows nor retries it."""
        self.model: str | None = None
        """This is the model that was called last."""
        self.session_model: str | None = None
        """This is the model with which the session compacts itself."""
        self.unpaid: list[Charge] = []

    async def open(self) -> Admission:
        """Start the run if need be, as a guardrail or a hook may spend before the first turn."""
        return self.payer or await self.driver.call_async(self.start)

    async def start(self) -> Admission:
        """Start the run and choose a lane, once. It may block, so call it through the driver."""
        if not self.payer:
            self.payer = payer = await self.driver.open(self.scope)
            self.scope = self.scope._replace(run_id=payer.run_id, lane=payer.lane)
        return self.payer

    async def admit(self, last: Admission | None, history: HistoryTail) -> Admission:
        await self.check()
        admission = await self.driver.call_async(self.driver.before_model, self.scope, last, history)
        self.admission = self.payer = admission
        return admission

    async def pay(self, *charges: Charge) -> None:
        """Charge these and what is unpaid. The guard's error is kept for `check`."""
        due = [each._replace(key=each.key or token_hex(8)) for each in (*self.unpaid, *charges)]
        self.unpaid = []
        if not due:
            return
        try:
            await self.driver.call_async(self.driver.charge, await self.open(), *due)
        except CancelledError:
            self.unpaid += due  # their keys make it safe to send them again
            raise
        except GuardError as error:
            if not self.payer:  # the run's start was refused
                await self.driver.call_async(self.driver.charge_unadmitted, self.scope, None, *due)
            # An agent that a tool has left running in the background may outlast a completed run.
            if not (isinstance(error, RunStopped) and error.verdict.outcome == Outcome.COMPLETED):
                self.error = error

    def stuck_sub_agent(self, error: BaseException) -> str | None:
        """Return the text of the failed call, if a tool's error says only that a sub-agent is stuck."""
        return stuck_sub_agent(error, self.payer) if self.payer else None

    def note_tool_error(self, error: GuardError) -> None:
        if not self.stuck_sub_agent(error):
            self.error = error

    async def check(self) -> None:
        """Charge what is unpaid, and raise the guard's error if there has been one."""
        await self.pay()
        if self.error:
            raise self.error


current_account: ContextVar[Account | None] = ContextVar("turnguard_account", default=None)
