"""Keeps the turns and the spending of one invocation of an agent."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from anyio import CancelScope

from guard import GuardError, GuardUnavailable, Usage
from guard.integrations._core import Admission, Charge, HistoryTail, Scope, TurnDriver
from guard.integrations.pydantic_ai._messages import continued, paused_work
from guard.integrations.pydantic_ai._model_call import ModelCall, is_background_job
from guard.integrations.pydantic_ai._totals import Additions
from guard.integrations.pydantic_ai._work import Work


class Invocation:
    def __init__(self, driver: TurnDriver, scope: Scope, admission: Admission | None) -> None:
        self.driver, self.scope, self.admission = driver, scope, admission
        self.additions = Additions()
        self.work = Work()
        self.error: GuardError | None = None
        self.has_answered = False
        self._is_paused = False
        self.last_call: ModelCall | None = None
        """This is the latest call of the present turn."""
        self._job: ModelCall | None = None
        """This call's response is still being made in the background."""

    @property
    def caller(self) -> Admission | None:
        """Return the call whose tools are running. A history without a note has none, unless it is named."""
        if self.admission or not self.scope.run_id:
            return self.admission
        return Admission(self.scope.run_id, self.scope.lane or "main")

    async def ask[T](self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        """Call the driver, and keep the guard's error, as another capability may swallow it."""
        try:
            return await self.driver.call_async(work, *arguments)
        except GuardError as error:
            self.error = error
            raise

    def raise_if_refused(self) -> None:
        if self.error:
            raise self.error

    async def admit(self, history: HistoryTail) -> Admission:
        self._is_paused = False
        self.admission = await self.ask(self.driver.before_model, self.scope, self.admission, history)
        self.last_call = None
        return self.admission

    async def pause(self) -> None:
        """Stop the run's clock until the next model call. A refusal is kept for `raise_if_refused`."""
        if self.admission:
            self._is_paused = True
            try:
                await self.driver.call_async(self.driver.pause, self.admission)
            except GuardUnavailable:  # the next call knows whether an outage is allowed
                pass
            except GuardError as error:
                self.error = error

    async def cancel_pause(self) -> None:
        """Restart the clock as the invocation fails, since no model call will."""
        if self._is_paused:
            with CancelScope(shield=True), suppress(GuardError):
                await self.driver.call_async(self.driver.resume, self.admission)

    async def charge(self, *charges: Charge) -> None:
        """Charge these, and what has been added to `ctx.usage`. A refusal is kept for `raise_if_refused`."""
        if self.admission and (charges := (*charges, *map(Charge, self.additions.take()))):
            with CancelScope(shield=True), suppress(GuardError):
                await self.ask(self.driver.charge, self.admission, *charges)

    async def charge_the_rest(self) -> None:
        """Charge what is left as the invocation ends, which may be before its first turn."""
        if self.admission:
            await self.charge()
        elif charges := [*map(Charge, self.additions.take())]:
            with CancelScope(shield=True):
                await self.ask(self.driver.charge_unadmitted, self.scope, None, *charges)

    @asynccontextmanager
    async def admitted(self, call: ModelCall) -> AsyncGenerator[None]:
        """Let a call through if the run allows it, and charge it however it ends."""
        self.work.suspended = continued(call.messages)
        await self.charge()
        self.raise_if_refused()
        last = self.last_call
        if last and last.response and last.response.state == "suspended" and not self._job:
            await self.admit(HistoryTail([paused_work(last.response)]))
        is_retry = bool(last and not last.response and last.model is call.model)
        self.last_call = call
        try:
            yield
        finally:
            await self._settle(call, is_retry)

    async def abandon_job(self) -> None:
        """Charge an estimate for a background job whose usage will never be heard."""
        if job := self._job:
            self._job = job.response = None
            await self.charge(*map(Charge, job.take_usages()))

    async def _settle(self, call: ModelCall, is_retry: bool) -> None:
        if not call.is_refused:
            self._job = call if is_background_job(call.response, call.model) else None
        if not self._job:
            await self.charge(*call.take_charges(is_retry))
        elif retries := call.wire.retries + is_retry:  # asking after a job spends no tokens
            await self.charge(Charge(Usage(), retries=retries))
