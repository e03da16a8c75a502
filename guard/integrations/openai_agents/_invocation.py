"""Guards one call of the SDK's runner. Each of the guard's hooks is followed by the user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import agents
from agents import Agent, RunConfig, RunContextWrapper, RunHooks, RunResult, RunResultStreaming, RunState
from agents.lifecycle import RunHooksBase
from agents.run_config import CallModelData
from agents.tool_context import ToolContext

from guard import GuardError, Usage
from guard.integrations._core import (
    Admission,
    Bookmark,
    Charge,
    Scope,
    TurnDriver,
    current_scope,
    inside_tool,
    maybe_await,
)
from guard.integrations.openai_agents._agent_tool import AgentTool
from guard.integrations.openai_agents._billing import Account, counts, is_agent, model_name
from guard.integrations.openai_agents._notes import HistoryNotes

Context = RunContextWrapper[Any]


class Invocation(RunHooks[Any]):
    def __init__(self, driver: TurnDriver, agent: Agent[Any], input: object, options: dict[str, Any]) -> None:
        self._driver, self._scope = driver, current_scope()
        self._hooks = options.get("hooks") or RunHooks()
        if not isinstance(self._hooks, RunHooksBase):
            raise TypeError(f"hooks must be RunHooks, not {type(self._hooks).__name__}")
        config = options.get("run_config") or {}
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        ours = self._guarded(self._config)
        self.options: dict[str, Any] = {"max_turns": None, **options, "hooks": self, "run_config": ours}

        self._session = options.get("session")
        self._state = input if isinstance(input, RunState) else None
        self._notes = notes = HistoryNotes.load(self._state) if self._state else HistoryNotes()
        if notes.run_id and not self._scope.run_id:
            self._scope = self._scope._replace(
                run_id=notes.run_id if notes.is_named else None, lane=notes.lane
            )
        self._agent = (self._state and self._state._current_agent) or agent
        self._admission: Admission | None = None
        self._resumed = (
            driver.restore(Bookmark(notes.run_id, notes.lane, notes.token)) if notes.run_id else None
        )
        self._account: Account | None = None
        self._error: GuardError | None = None
        self._has_answer = False
        self._agent_tools: dict[str, AgentTool] = {}
        """This holds the agents that are running as tools, by call id."""

    @property
    def _payer(self) -> Admission | None:
        return self._admission or self._resumed

    def run_to_check(self) -> Admission | None:
        """Return the resumed call if its run must be checked for a stop before the SDK resumes.

        If an agent used as a tool has waited for approval, no hook comes before the approved tool.
        """
        waiting = self._state.get_interruptions() if self._state else ()
        return self._resumed if any(each.call_id not in self._notes.calls for each in waiting) else None

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._state and self._state._context:  # a resumed tool may spend before any hook is called
            self._account = Account(self._state._context.usage, self._agent, self._config)
        with inside_tool(lambda: self._payer), self.ending():
            yield

    @contextmanager
    def ending(self) -> Iterator[None]:
        try:
            yield
        except agents.UserError as error:  # how the SDK wraps what a tool lets through
            if isinstance(error.__cause__, GuardError):
                raise error.__cause__ from None
            raise
        finally:
            if self._state:  # the SDK updates a resumed state in place, and it may be tried again
                self._notes.save(self._state)

    def attach(self, result: RunResult | RunResultStreaming) -> None:
        to_state, to_list = result.to_state, result.to_input_list
        result.to_input_list = lambda **how: self._notes.with_reminders(to_list(**how))  # type: ignore[method-assign]
        result.to_state = lambda: self._notes.save(to_state())  # type: ignore[method-assign]

    async def close(self) -> None:
        """Charge what is left, however the invocation has ended. Call it through the driver."""
        accounts = [self._account, *(tool.account for tool in self._agent_tools.values())]
        self._account, self._agent_tools = None, {}
        await self._close(*filter(None, accounts))

    async def _close(self, *accounts: Account) -> None:
        bills = [bill for account in accounts for bill in account.take_bills()]
        for account in accounts:
            account.tracker.leave()
        if self._payer:
            await self._driver.charge(self._payer, *bills)

    async def settle(self, result: RunResult | RunResultStreaming) -> None:
        """Pause or finish the run, according to the result.

        `on_agent_end` is too early, as an output guardrail or a queued message may yet undo that answer.
        """
        driver, notes = self._driver, self._notes
        try:
            await driver.call_async(self.close)
            self._raise_guard_error()
            if notes.run_id and result.interruptions:
                await driver.call_async(driver.pause, self._payer)
            elif notes.run_id and self._has_answer:
                self._has_answer = False
                await driver.call_async(driver.finish, self._payer)
        except GuardError:
            result.final_output = None
            raise

    def _guarded(self, config: RunConfig, tool: AgentTool | None = None) -> RunConfig:
        admit, failed = partial(self._admit, tool=tool), partial(self._failed, tool=tool)
        return replace(config, call_model_input_filter=admit, tool_error_formatter=failed)

    async def _admit(self, data: CallModelData[Any], tool: AgentTool | None) -> Any:
        """Admit a model call. An agent used as a tool comes here too, as it inherits the run config."""
        sent, account = data.model_data, tool.account if tool else self._account
        try:
            await self._charge_unseen_usage(account)
            if data.agent is self._agent and not tool:
                sent = replace(sent, input=await self._admit_own(sent.input))
            elif account:
                if tool and tool.is_own(data.agent, sent.input):
                    sent = replace(sent, input=await tool.admit(data.agent, sent.input))
                    account.restart(data.agent, self._config)
                account.note_call(data.agent, self._config)
        except GuardError as error:
            self._error = error  # `as_tool` would turn it into a result
            raise
        return await _call_if_given(
            self._config.call_model_input_filter, replace(data, model_data=sent), sent
        )

    async def _admit_own(self, items: list[Any]) -> list[Any]:
        """Admit a model call of the main agent, and return its input with the reminders."""
        notes, driver, self._has_answer = self._notes, self._driver, False
        scope, history, last = self._scope, notes.read(items), self._payer
        if last and not self._admission and not scope.owns(last.bookmark):
            last = None
        if not last and history.mark and scope.run_id and (scope.lane or not scope.is_sub_agent):
            last = driver.restore(Bookmark(scope.run_id, scope.lane or "main"))
        self._admission = admission = await driver.call_async(driver.before_model, scope, last, history)
        notes.run_id, notes.lane, notes.is_named = admission.run_id, admission.lane, bool(self._scope.run_id)
        if self._account:
            self._account.restart(self._agent, self._config)
        if (added := notes.note_reminder(items, admission.reminder)) and self._session is not None:
            await self._session.add_items(added)
        return notes.with_reminders(items)

    async def _failed(self, failure: agents.ToolErrorFormatterArgs[Any], tool: AgentTool | None) -> Any:
        if isinstance(failure.error, GuardError):
            self._error = failure.error  # the SDK would swallow it here
            return None
        (tool.notes if tool else self._notes).note_failure(failure)
        return await _call_if_given(self._config.tool_error_formatter, failure, None)

    async def _charge_unseen_usage(self, account: Account | None) -> None:
        """Charge what agents used as tools have spent, and raise a guard's error that a tool met."""
        if account and self._payer:
            await self._charge(*account.take_bills())
        self._raise_guard_error()

    def _raise_guard_error(self) -> None:
        if self._error:
            raise self._error

    async def _charge(self, *bills: Charge) -> None:
        if bills and self._payer:
            await self._driver.call_async(self._driver.charge, self._payer, *bills)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        assert self._admission, "a reply to a request that was never admitted"
        self._notes.note_response(response.to_input_items())
        self._notes.token = self._admission.bookmark.token
        spent = counts(response.usage)
        if self._account:  # or else the caller has left the stream
            self._account.tracker.mark_charged(spent)
        usage, model = spent.usage(), model_name(agent, self._config) or None
        usage = replace(usage, model=model) if usage else Usage.of_call(response, (), model=model)
        await self._charge(Charge(usage))
        await self._hooks.on_llm_end(context, agent, response)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._agent = agent
        await self._hooks.on_agent_start(context, agent)

    async def on_handoff(self, context: Context, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._agent = to_agent
        await self._hooks.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._charge_unseen_usage(self._account)
        self._has_answer = True
        await self._hooks.on_agent_end(context, agent, output)

    async def on_llm_start(self, context: Context, *arguments: Any, **named: Any) -> None:
        self._account = self._account or Account(context.usage, self._agent, self._config)
        await self._hooks.on_llm_start(context, *arguments, **named)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        notes = self._notes
        if notes.run_id and not self._admission:  # an earlier invocation called it
            await self._driver.call_async(self._driver.raise_if_stopped, self._resumed)
        if (
            self._account
            and is_agent(tool)
            and isinstance(context, ToolContext)
            and (call_id := context.tool_call_id) in notes.calls
        ):
            scope = Scope(notes.run_id, lane=notes.lane_of(call_id), callers=(notes.lane,))
            watch = AgentTool(self._driver, scope, self._account.for_tool(context, tool, self._config))
            self._agent_tools[call_id] = watch
            context.run_config = self._guarded(context.run_config or self._config, watch)
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Context, *arguments: Any, **named: Any) -> None:
        if isinstance(context, ToolContext) and (tool := self._agent_tools.pop(context.tool_call_id, None)):
            await self._driver.call_async(self._close, tool.account)
            self._raise_guard_error()
            await tool.finish()
        await self._hooks.on_tool_end(context, *arguments, **named)


async def _call_if_given(callback: Any, argument: object, default: object) -> Any:
    return await maybe_await(callback(argument)) if callback else default
