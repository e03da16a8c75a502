"""One call of the SDK's runner: the guard's hooks, each followed by the user's own."""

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

from guard import GuardError
from guard.integrations._bridge import done
from guard.integrations._scope import Scope, current_scope, inside_tool
from guard.integrations._steward import Admission, Bill, Steward
from guard.integrations.openai_agents._agent_tool import AgentTool
from guard.integrations.openai_agents._billing import Account, counts, is_agent, model_name
from guard.integrations.openai_agents._memo import Memo

Context = RunContextWrapper[Any]


class Invocation(RunHooks[Any]):
    def __init__(self, steward: Steward, agent: Agent[Any], input: object, options: dict[str, Any]) -> None:
        self._steward, self._scope = steward, current_scope()
        self._hooks = options.get("hooks") or RunHooks()
        if not isinstance(self._hooks, RunHooksBase):
            raise TypeError(f"hooks must be RunHooks, not {type(self._hooks).__name__}")
        config = options.get("run_config") or {}
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        ours = self._guarded(self._config)
        self.options: dict[str, Any] = {"max_turns": None, **options, "hooks": self, "run_config": ours}

        self._session = options.get("session")
        self._state = input if isinstance(input, RunState) else None
        self._memo = memo = Memo.load(self._state) if self._state else Memo()
        if memo.run_id and not self._scope.run_id:
            self._scope = self._scope._replace(run_id=memo.run_id if memo.is_named else None, lane=memo.lane)
        self._agent = (self._state and self._state._current_agent) or agent
        self._admission: Admission | None = None
        self._resumed = Admission(memo.run_id, memo.lane) if memo.run_id else None
        self._account: Account | None = None
        self._error: GuardError | None = None
        self._has_answer = False
        self._agent_tools: dict[str, AgentTool] = {}
        """Those that are running, by call id."""

    @property
    def _payer(self) -> Admission | None:
        return self._admission or self._resumed

    def run_to_check(self) -> str | None:
        """If an agent used as a tool has waited for approval, no hook comes before the approved tool."""
        waiting = self._state.get_interruptions() if self._state else ()
        return self._memo.run_id if any(each.call_id not in self._memo.calls for each in waiting) else None

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._state and self._state._context:  # a resumed tool may spend before any hook is called
            self._account = Account(self._state._context.usage, self._agent, self._config)
        with inside_tool(lambda: self._memo.run_id), self.ending():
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
                self._memo.save(self._state)

    def attach(self, result: RunResult | RunResultStreaming) -> None:
        to_state, to_list = result.to_state, result.to_input_list
        result.to_input_list = lambda **how: self._memo.reminded(to_list(**how))  # type: ignore[method-assign]
        result.to_state = lambda: self._memo.save(to_state())  # type: ignore[method-assign]

    async def close(self) -> None:
        """Charge what is left, however the invocation has ended. To be called through the steward."""
        accounts = [self._account, *(tool.account for tool in self._agent_tools.values())]
        self._account, self._agent_tools = None, {}
        await self._close(*filter(None, accounts))

    async def _close(self, *accounts: Account) -> None:
        bills = [bill for account in accounts for bill in account.take_bills()]
        for account in accounts:
            account.meter.leave()
        if self._payer:
            await self._steward.charge(self._payer, *bills)

    async def settle(self, result: RunResult | RunResultStreaming) -> None:
        """Not in `on_agent_end`, as an output guardrail or a queued message may yet undo that answer."""
        steward, memo = self._steward, self._memo
        try:
            await steward.awaited(self.close)
            self._raise_guard_error()
            if memo.run_id and result.interruptions:
                await steward.awaited(steward.pause, memo.run_id, memo.lane)
            elif memo.run_id and self._has_answer:
                self._has_answer = False
                await steward.awaited(steward.finish, memo.run_id, memo.lane, memo.mark)
        except GuardError:
            result.final_output = None
            raise

    def _guarded(self, config: RunConfig, tool: AgentTool | None = None) -> RunConfig:
        admit, failed = partial(self._admit, tool=tool), partial(self._failed, tool=tool)
        return replace(config, call_model_input_filter=admit, tool_error_formatter=failed)

    async def _admit(self, data: CallModelData[Any], tool: AgentTool | None) -> Any:
        """An agent used as a tool comes here too, as it inherits the run config, but not the hooks."""
        sent, account = data.model_data, tool.account if tool else self._account
        try:
            await self._catch_up(account)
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
        return await _ask(self._config.call_model_input_filter, replace(data, model_data=sent), sent)

    async def _admit_own(self, items: list[Any]) -> list[Any]:
        """The input with its reminders."""
        memo, steward, self._has_answer = self._memo, self._steward, False
        self._admission = admission = await steward.awaited(
            steward.before_model, self._scope, memo.run_id, memo.read(items), not self._admission
        )
        memo.run_id, memo.lane, memo.is_named = admission.run_id, admission.lane, bool(self._scope.run_id)
        if self._account:
            self._account.restart(self._agent, self._config)
        if (added := memo.note_reminder(items, admission.reminder)) and self._session is not None:
            await self._session.add_items(added)
        return memo.reminded(items)

    async def _failed(self, failure: agents.ToolErrorFormatterArgs[Any], tool: AgentTool | None) -> Any:
        if isinstance(failure.error, GuardError):
            self._error = failure.error  # the SDK would swallow it here
            return None
        (tool.memo if tool else self._memo).note_failure(failure)
        return await _ask(self._config.tool_error_formatter, failure, None)

    async def _catch_up(self, account: Account | None) -> None:
        """Charge what agents used as tools have spent, and raise a guard's error that a tool met."""
        if account and self._payer:
            await self._charge(*account.take_bills())
        self._raise_guard_error()

    def _raise_guard_error(self) -> None:
        if self._error:
            raise self._error

    async def _charge(self, *bills: Bill) -> None:
        if bills and self._payer:
            await self._steward.awaited(self._steward.charge, self._payer, *bills)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        assert self._admission, "a reply to a request that was never admitted"
        self._steward.keep(self._admission, self._memo.note_response(response.to_input_items()))
        spent = counts(response.usage)
        if self._account:  # or else the caller has left the stream
            self._account.meter.count(spent)
        await self._charge((spent.usage(), [model_name(agent, self._config)]))
        await self._hooks.on_llm_end(context, agent, response)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._agent = agent
        await self._hooks.on_agent_start(context, agent)

    async def on_handoff(self, context: Context, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._agent = to_agent
        await self._hooks.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._catch_up(self._account)
        self._has_answer = True
        await self._hooks.on_agent_end(context, agent, output)

    async def on_llm_start(self, context: Context, *arguments: Any, **named: Any) -> None:
        self._account = self._account or Account(context.usage, self._agent, self._config)
        await self._hooks.on_llm_start(context, *arguments, **named)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        memo = self._memo
        if memo.run_id and not self._admission:  # an earlier invocation called it
            await self._steward.awaited(self._steward.check, memo.run_id)
        if (
            self._account
            and is_agent(tool)
            and isinstance(context, ToolContext)
            and (call_id := context.tool_call_id) in memo.calls
        ):
            scope = Scope(memo.run_id, lane=memo.lane_of(call_id), is_joining=True)
            watch = AgentTool(self._steward, scope, self._account.for_tool(context, tool, self._config))
            self._agent_tools[call_id] = watch
            context.run_config = self._guarded(context.run_config or self._config, watch)
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Context, *arguments: Any, **named: Any) -> None:
        if isinstance(context, ToolContext) and (tool := self._agent_tools.pop(context.tool_call_id, None)):
            await self._steward.awaited(self._close, tool.account)
            self._raise_guard_error()
            await tool.finish()
        await self._hooks.on_tool_end(context, *arguments, **named)


async def _ask(callback: Any, argument: object, default: object) -> Any:
    return await done(callback(argument)) if callback else default
