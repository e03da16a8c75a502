"""One call of the SDK's runner: the guard's hooks, each followed by the user's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import add, sub
from typing import Any

import agents
from agents import Agent, RunConfig, RunContextWrapper, RunHooks, RunResult, RunResultStreaming, RunState
from agents.lifecycle import RunHooksBase
from agents.models import get_default_model
from agents.run_config import CallModelData
from agents.tool_context import ToolContext

from guard import GuardError, Usage
from guard.integrations._bridge import done
from guard.integrations._scope import Scope, current_scope, inside_tool
from guard.integrations._steward import Admission, Steward
from guard.integrations.openai_agents._agent_tool import AgentTool, is_agent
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
        self._agent = self._tool_agent = (self._state and self._state._current_agent) or agent
        self._admission: Admission | None = None
        self._tool_admission: Admission | None = None
        """Pays for an agent that a resumed invocation uses as a tool before it has a turn of its own."""
        self._context: Context | None = None
        self._error: GuardError | None = None
        self._has_answer = False
        self._agent_tools: dict[str, AgentTool] = {}
        """Those that are running, by call id."""

    def run_to_check(self) -> str | None:
        """If an agent used as a tool has waited for approval, no hook comes before the approved tool."""
        waiting = self._state.get_interruptions() if self._state else ()
        return self._memo.run_id if any(each.call_id not in self._memo.calls for each in waiting) else None

    @contextmanager
    def running(self) -> Iterator[None]:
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

    async def settle(self, result: RunResult | RunResultStreaming) -> None:
        """Not in `on_agent_end`, as an output guardrail or a queued message may yet undo that answer."""
        steward, memo = self._steward, self._memo
        try:
            await self._catch_up()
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
        await self._catch_up()
        sent, memo, steward = data.model_data, self._memo, self._steward
        if data.agent is self._agent and not tool:
            self._has_answer = False
            admission = await steward.awaited(
                steward.before_model, self._scope, memo.run_id, memo.read(sent.input), not self._admission
            )
            self._admission, memo.run_id, memo.lane = admission, admission.run_id, admission.lane
            memo.is_named = bool(self._scope.run_id)
            if (added := memo.note_reminder(sent.input, admission.reminder)) and self._session is not None:
                await self._session.add_items(added)
            sent = replace(sent, input=memo.reminded(sent.input))
        else:  # an agent used as a tool inherits the run config, but not the hooks
            self._tool_agent = data.agent
            if tool:
                sent = replace(sent, input=await tool.admit(sent.input))
                self._tool_admission = tool.admission
        return await _ask(self._config.call_model_input_filter, replace(data, model_data=sent), sent)

    async def _failed(self, failure: agents.ToolErrorFormatterArgs[Any], tool: AgentTool | None) -> Any:
        if isinstance(failure.error, GuardError):
            self._error = failure.error  # the SDK would swallow it here
            return None
        memo = tool.memo if tool and failure.call_id not in self._agent_tools else self._memo
        memo.note_failure(failure)
        return await _ask(self._config.tool_error_formatter, failure, None)

    async def _catch_up(self) -> None:
        """Charge what agents used as tools have spent, and raise a guard's error that a tool met."""
        if self._context and (self._admission or self._tool_admission):
            unseen = tuple(map(sub, _counts(self._context.usage), self._memo.charged))
            if any(unseen) and min(unseen) >= 0:
                await self._charge(unseen, self._tool_agent)
        if self._error:
            raise self._error

    async def _charge(self, counts: tuple[int, ...], agent: Agent[Any]) -> None:
        self._memo.charged = tuple(map(add, self._memo.charged, counts))
        prompt, output, read, written = counts
        usage = Usage(max(prompt - read - written, 0), output, read, written) if any(counts) else None
        model = self._config.model or agent.model or get_default_model()
        name = model if isinstance(model, str) else getattr(model, "model", None)
        await self._steward.awaited(
            self._steward.charge, self._admission or self._tool_admission, usage, name
        )

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: agents.ModelResponse) -> None:
        assert self._admission, "a reply to a request that was never admitted"
        self._steward.keep(self._admission, self._memo.note_response(response.to_input_items()))
        await self._charge(_counts(response.usage), agent)
        await self._hooks.on_llm_end(context, agent, response)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._agent = agent
        await self._hooks.on_agent_start(context, agent)

    async def on_handoff(self, context: Context, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._agent = to_agent
        await self._hooks.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._catch_up()
        self._has_answer = True
        await self._hooks.on_agent_end(context, agent, output)

    async def on_llm_start(self, context: Context, *arguments: Any, **named: Any) -> None:
        if not (self._context or self._state):  # a reused context brings the usage of other runs
            self._memo.charged = _counts(context.usage)
        self._context = context
        await self._hooks.on_llm_start(context, *arguments, **named)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: agents.Tool) -> None:
        memo = self._memo
        if memo.run_id and not self._admission:  # an earlier invocation called it
            await self._steward.awaited(self._steward.check, memo.run_id)
        if is_agent(tool) and isinstance(context, ToolContext) and context.tool_call_id in memo.calls:
            watch = AgentTool(self._steward, Scope(memo.run_id, lane=memo.lane_of(context.tool_call_id)))
            self._agent_tools[context.tool_call_id], self._context = watch, self._context or context
            context.run_config = self._guarded(context.run_config or self._config, watch)
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Context, *arguments: Any, **named: Any) -> None:
        if isinstance(context, ToolContext) and (tool := self._agent_tools.pop(context.tool_call_id, None)):
            await self._catch_up()
            await tool.finish()
        await self._hooks.on_tool_end(context, *arguments, **named)


def _counts(usage: agents.Usage) -> tuple[int, ...]:
    details = usage.input_tokens_details
    return usage.input_tokens, usage.output_tokens, details.cached_tokens, details.cache_write_tokens or 0


async def _ask(callback: Any, argument: object, default: object) -> Any:
    return await done(callback(argument)) if callback else default
