"""Guards one call of the SDK's runner. Each of the guard's hooks is followed by the user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import agents
from agents import Agent, RunConfig, RunContextWrapper, RunHooks, RunResult, RunResultStreaming, RunState
from agents.lifecycle import RunHooksBase
from agents.run_config import CallModelData
from agents.tool_context import ToolContext

from guard import GuardError
from guard.integrations._core import Bookmark, Scope, TurnDriver, inside_tool, keeping_work, maybe_await
from guard.integrations.openai_agents._account import Account, current_account
from guard.integrations.openai_agents._notes import HistoryNotes
from guard.integrations.openai_agents._patches import watch_total
from guard.integrations.openai_agents._work import Work

type Context = RunContextWrapper[Any]


class Invocation(RunHooks[Any]):
    def __init__(
        self,
        driver: TurnDriver,
        scope: Scope,
        agent: Agent[Any],
        input: object,
        options: dict[str, Any],
        caller: Account | None = None,
    ) -> None:
        """`caller` is the account of the agent that uses this one as a tool."""
        self._driver, self._caller = driver, caller
        self._hooks = options.get("hooks") or RunHooks()
        if not isinstance(self._hooks, RunHooksBase):
            raise TypeError(f"hooks must be RunHooks, not {type(self._hooks).__name__}")
        config = without_guard(options.get("run_config")) or {}
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        ours = replace(self._config, call_model_input_filter=self._admit, tool_error_formatter=self._failed)
        self.options: dict[str, Any] = {"max_turns": None, **options, "hooks": self, "run_config": ours}
        self.has_input_guardrails = bool(agent.input_guardrails or ours.input_guardrails)

        self._state = input if isinstance(input, RunState) else None
        self._notes = notes = HistoryNotes.load(self._state) if self._state else HistoryNotes()
        restored = None
        if (saved := notes.bookmark) and scope.owns(saved):
            restored = driver.restore(saved)
            scope = scope._replace(run_id=saved.run_id) if notes.is_named else scope
        self._scope, self.account = scope, Account(driver, scope, restored, notes)

        self._work = Work(input)
        self._session = options.get("session")
        if isinstance(self._session, agents.OpenAIResponsesCompactionSession):
            self.account.session_model = self._session.model
        self._has_called = self._awaits_reply = self._has_answer = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make all that is spent in this block, and each guarded agent invoked there, part of the run."""
        with current_account.set(self.account), inside_tool(lambda: self.account.payer):
            yield

    def attach(self, result: RunResult | RunResultStreaming) -> None:
        to_state, to_list = result.to_state, result.to_input_list
        result.to_input_list = lambda **how: self._notes.with_reminders(to_list(**how))  # type: ignore[method-assign]
        result.to_state = lambda: self._notes.save(to_state())  # type: ignore[method-assign]

    async def settle(self, result: RunResult | RunResultStreaming) -> None:
        """Pause or finish the run, according to the result.

        `on_agent_end` is too early, as an output guardrail or a queued message may yet undo that answer.
        """
        driver, admission = self._driver, self.account.admission
        self._update_state()
        self._work.output = result.final_output
        try:
            with self._leaving():
                await self.account.check()
                if admission and result.interruptions:
                    await driver.call_async(driver.pause, admission)
                elif admission and self._has_answer:
                    self._has_answer = False
                    await driver.call_async(driver.finish, admission, result.final_output)
        except GuardError:
            result.final_output = None
            raise

    async def fail(self, error: BaseException) -> None:
        """Charge what is left after an exception, and raise the guard's error if that was behind it."""
        driver, admission = self._driver, self.account.admission
        self._update_state()
        await self.account.pay()
        with self._leaving():
            if isinstance(error, GuardError):
                raise error
            if isinstance(error, agents.UserError) and isinstance(error.__cause__, GuardError):
                raise error.__cause__ from None  # the SDK wraps what a tool lets through
            if self.account.error and isinstance(error, agents.ModelBehaviorError | agents.ModelRefusalError):
                raise self.account.error from error  # the reply that spent the budget was no valid answer
            if self._caller and admission and isinstance(error, Exception):
                await driver.call_async(driver.finish, admission)  # as nobody will resume its lane

    @contextmanager
    def _leaving(self) -> Iterator[None]:
        """Give a stop the work so far, and tell the caller of the guard's error."""
        try:
            with keeping_work(lambda: (self._notes.with_reminders(self._work.history()), self._work.output)):
                yield
        except GuardError as error:
            if self._caller:
                self._caller.note_tool_error(error)  # `as_tool` would turn it into a result
            raise

    def _update_state(self) -> None:
        if self._state:  # the SDK updates a resumed state in place, and it may be tried again
            self._notes.save(self._state)

    async def _admit(self, data: CallModelData[Any]) -> Any:
        """Admit a model call, and return its input with the reminders."""
        notes, scope, items = self._notes, self._scope, data.model_data.input
        self._work.begin_turn(items)
        history, last = notes.read(items), self.account.admission
        if self._awaits_reply:  # the last call was interrupted, and these results were reported before it
            history = history._replace(results=())
        if not last and history.mark and scope.run_id and scope.lane:  # it goes on from a list of items
            last = self._driver.restore(Bookmark(scope.run_id, scope.lane))
        self._has_answer = False
        admission = await self.account.admit(last, history)
        self._has_called = self._awaits_reply = True
        notes.is_named = bool(scope.run_id)
        if (notes.run_id, notes.lane) != (admission.run_id, admission.lane):
            notes.run_id, notes.lane, notes.token = admission.run_id, admission.lane, None
        if (added := notes.note_reminder(items, admission.reminder)) and self._session is not None:
            await self._session.add_items(added)
        sent = replace(data.model_data, input=notes.with_reminders(items))
        own_filter = self._config.call_model_input_filter
        return await maybe_await(own_filter(replace(data, model_data=sent))) if own_filter else sent

    async def _failed(self, failure: agents.ToolErrorFormatterArgs[Any]) -> Any:
        if isinstance(failure.error, GuardError):
            self.account.note_tool_error(failure.error)  # the SDK would swallow it here
            return None
        code = {"tool_not_found": "unknown_tool", "tool_exception": None}.get(failure.kind, failure.kind)
        self._notes.note_failure(failure.call_id, failure.error, code)
        own_formatter = self._config.tool_error_formatter
        return await maybe_await(own_formatter(failure)) if own_formatter else None

    async def on_llm_start(self, *arguments: Any, **named: Any) -> None:
        await self._hooks.on_llm_start(*arguments, **named)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        assert self.account.admission, "a reply to a request that was never admitted"
        self._notes.note_response(reply := response.to_input_items())
        self._work.add_reply(reply)
        self._notes.token, self._awaits_reply = self.account.admission.bookmark.token, False
        if self._notes.calls:  # an answer is parsed first, so that a stop can keep it
            await self.account.check()
        await self._hooks.on_llm_end(context, agent, response)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        watch_total(context.usage)
        await self._hooks.on_agent_start(context, agent)

    async def on_handoff(self, *arguments: Any, **named: Any) -> None:
        await self._hooks.on_handoff(*arguments, **named)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        # A stop waits for the guardrails, or it would hand over an answer that they might have blocked.
        if not (self.has_input_guardrails or agent.output_guardrails or self._config.output_guardrails):
            self._work.output = output
            await self.account.check()
        self._has_answer = True
        await self._hooks.on_agent_end(context, agent, output)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        if not self._has_called:  # an earlier invocation called the tool
            watch_total(context.usage)
            await self._driver.call_async(self._driver.raise_if_stopped, await self.account.open())
        await self._hooks.on_tool_start(context, agent, tool)
        self._notes.note_start(context, tool)

    async def on_tool_end(self, context: Context, agent: Agent[Any], tool: agents.Tool, result: Any) -> None:
        self._notes.note_end(context, tool)
        if isinstance(context, ToolContext) and context.tool_call:
            self._work.add_result(context.tool_call, result)
        await self._hooks.on_tool_end(context, agent, tool, result)


def without_guard(config: Any) -> Any:
    """Return the user's own run config, if this is one that a tool has inherited from a guarded agent."""
    owner = getattr(getattr(config, "call_model_input_filter", None), "__self__", None)
    if not isinstance(owner, Invocation):
        return config
    own = owner._config
    return replace(
        config,
        call_model_input_filter=own.call_model_input_filter,
        tool_error_formatter=own.tool_error_formatter,
    )
