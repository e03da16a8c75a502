"""Guards one call of an agent: admits its model calls, charges them, and judges its answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from guard import GuardError, GuardUnavailable, Outcome, RunNotFound, RunStopped
from guard.integrations._core import STOPS, Admission, HistoryTail, Scope, TurnDriver, current_scope
from guard.integrations.langchain._messages import answer, bookmark_of, has_answer, read_history
from guard.integrations.langchain._model_calls import Unpaid
from guard.integrations.langchain._tool_calls import ToolCall
from guard.integrations.langchain._updates import messages_in
from guard.integrations.langchain._work import Work


@dataclass
class Invocation:
    driver: TurnDriver
    parent: Admission | None = None
    """This is the turn of the guarded agent within which this one runs."""
    added: list[object] = field(default_factory=list)
    """This holds what the graph's nodes have written in the user's role."""
    admission: Admission | None = None
    calls: dict[str, ToolCall] = field(default_factory=dict)
    """These are the last reply's, by id."""
    is_awaiting_reply: bool = False
    seen: list[AIMessage] = field(default_factory=list)
    """This holds the reply of each model call that has ended since the turn began."""
    unpaid: list[Unpaid] = field(default_factory=list)
    """These replies came before a turn that was then refused."""
    waits_before_turn: bool = False
    """A node has called `interrupt` before any model call was admitted."""
    error: GuardError | None = None
    """The error is kept to be raised again, as retry middleware turns any exception into prose."""
    work: Work = field(default_factory=Work)

    def follow(self, messages: Sequence[BaseMessage]) -> None:
        """Note the agent's history, but not after a stop, as that prose would then be part of it."""
        if not isinstance(self.error, STOPS):
            self.work.messages = messages

    def stamp_results(self, update: object) -> None:
        """Save what is known of each call with its result, as that enters the history."""
        for message in messages_in(update):
            if isinstance(message, ToolMessage) and (call := self.calls.get(message.tool_call_id)):
                call.stamp(message)

    def _history(self, messages: Sequence[BaseMessage], last: Admission | None) -> HistoryTail:
        history = read_history(messages, self.added, {id: call.content for id, call in self.calls.items()})
        # A person writes only between invocations: even the answer to an interrupt starts another.
        return history if last and last.is_restored else history._replace(is_steered=False)

    def last_turn(self, messages: Sequence[BaseMessage]) -> Admission | None:
        """Return the latest turn: this invocation's, or else the one that its history has saved."""
        if self.admission:
            return self.admission
        saved = bookmark_of(messages)
        return self.driver.restore(saved) if saved and self._scope().owns(saved) else None

    def _scope(self) -> Scope:
        """Return where the agent belongs. One that middleware invokes is a sub-agent too."""
        scope, parent = current_scope(), self.parent
        if not parent or scope.run_id not in (None, parent.run_id) or parent.lane in scope.callers:
            return scope
        lane = None if scope.lane in ("main", parent.lane) else scope.lane
        return Scope(parent.run_id, lane=lane, callers=(*scope.callers, parent.lane))

    async def admit(self, messages: Sequence[BaseMessage], earlier: Sequence[Unpaid]) -> Admission:
        """Admit a model call, and charge the `earlier` replies, which had no turn to be charged to."""
        self.follow(messages)
        self.unpaid += earlier
        scope, last = self._scope(), self.last_turn(messages)
        if last and not last.turn:  # no later call makes up for a charge made without a turn
            self.raise_guard_error()
        self.error = None
        try:
            if last and self.is_awaiting_reply:  # middleware around ours is retrying
                self.admission = await self.driver.admit_retry(last)
            else:
                self.admission = await self.driver.before_model(scope, last, self._history(messages, last))
        except GuardError as error:
            self.error = error
            raise
        self.is_awaiting_reply = True
        self.seen.clear()
        self.calls.clear()
        earlier, self.unpaid = self.unpaid, []
        await self.charge(*earlier)
        self.raise_guard_error()
        return self.admission

    async def resume_tool(self, take_earlier: Callable[[], Sequence[Unpaid]]) -> Admission | None:
        """Return the caller of a tool that an earlier invocation asked for, or raise the run's stop."""
        if not self.admission:  # the reply belongs to no run, or to one that the named run continues
            scope = self._scope()
            return await self.driver.open(scope) if scope.run_id else None
        await self.charge(*take_earlier())
        await self.driver.raise_if_stopped(self.admission)
        return self.admission

    async def finish(self, messages: Sequence[BaseMessage], earlier: Sequence[Unpaid]) -> None:
        """Judge the agent's answer, if it has one."""
        self.follow(messages)
        scope, last, is_answered = self._scope(), self.last_turn(messages), has_answer(messages)
        if last and is_answered:
            self.admission = last
            await self.charge(*earlier)
        elif is_answered and scope.run_id and not scope.is_sub_agent:  # in a run that this one continues
            last = await self.admit(messages, earlier)
        elif earlier:  # middleware has called a model, and then ended the agent before its first turn
            await self.admit(messages, earlier)
        self.raise_guard_error()
        if last and is_answered:
            await self.driver.finish(last, answer(messages))

    async def leave(self, messages: Sequence[BaseMessage], is_waiting: bool) -> None:
        """Charge what no turn has paid for, as the graph ends, and pause if it waits for a person."""
        scope, last = self._scope(), self.last_turn(messages)
        unpaid, self.unpaid = self.unpaid, []
        await self.driver.charge_unadmitted(scope, last, *map(Unpaid.charge, unpaid))
        if not last and scope.run_id and not scope.is_sub_agent:  # that charge may have started its clock
            last = Admission(scope.run_id, scope.new_lane())
        if last and is_waiting:
            # The next hook tells a stop from a new question, and knows whether an outage is allowed.
            with suppress(RunNotFound, RunStopped, GuardUnavailable):
                await self.driver.pause(last)

    async def charge(self, *replies: Unpaid) -> None:
        """Charge the replies, and keep any error for the next hook.

        Raised inside a model call, the error would get that call retried.
        """
        assert self.admission, "a charge before any turn was admitted"
        try:
            await self.driver.charge(self.admission, *map(Unpaid.charge, replies))
        except GuardError as error:
            self.error = error

    def raise_guard_error(self) -> None:
        if self.error:
            raise self.error

    @property
    def is_completed(self) -> bool:
        return isinstance(self.error, RunStopped) and self.error.verdict.outcome == Outcome.COMPLETED
