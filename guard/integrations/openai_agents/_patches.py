"""Lets the guard see what is spent in a guarded invocation by agents that have none of its hooks.

The SDK has no hook for that, nor one that hears of every tool's failure, so some of its functions are
wrapped. Outside a guarded invocation, the wrappers change nothing.
"""

from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

import agents
from agents.mcp._compat import result_is_error
from agents.mcp.util import MCPUtil
from agents.run_internal import model_retry, run_loop, tool_execution, turn_preparation
from agents.tool_context import ToolContext

from guard import Usage
from guard.integrations._core import Charge
from guard.integrations.openai_agents._account import Account, current_account
from guard.integrations.openai_agents._model import metered

_sdk_record_model_usage, _sdk_add = model_retry.record_model_usage, agents.Usage.add
_sdk_word_failure = agents.tool.maybe_invoke_function_tool_failure_error_function
_sdk_invoke_tool = agents.tool._invoke_function_tool_with_metadata
_sdk_add_input = agents.RunInputQueue.add_input
_sdk_read_mcp_result = MCPUtil._extract_custom_data

_running_call = ContextVar("turnguard_running_call", default="")
_charged: WeakValueDictionary[int, agents.Usage] = WeakValueDictionary()
"""This holds, by identity, the SDK's figures for each charged reply and the running totals of them."""


def install() -> None:
    vars(run_loop).update(get_model=_get_model, record_model_usage=_record_model_usage)
    vars(model_retry).update(record_model_usage=_record_model_usage)
    vars(agents.tool).update(maybe_invoke_function_tool_failure_error_function=_word_failure)
    vars(agents.tool).update(ToolTimeoutError=_timeout_error)
    vars(tool_execution).update(_invoke_function_tool_with_metadata=_invoke_tool)
    MCPUtil._extract_custom_data = staticmethod(_read_mcp_result)  # type: ignore[method-assign]
    agents.RunInputQueue.add_input = _add_input  # type: ignore[method-assign]
    agents.Usage.add = _add  # type: ignore[method-assign]


def watch_total(total: agents.Usage) -> None:
    """Charge whatever is added to this running total, unless it has been charged."""
    _charged[id(total)] = total


def _get_model(agent: agents.Agent[Any], run_config: agents.RunConfig) -> Any:
    model = turn_preparation.get_model(agent, run_config)
    if not (account := current_account.get()):
        return model
    names = getattr(model, "model", None), turn_preparation.get_model_selection(agent, run_config)
    return metered(model, next((name for name in names if isinstance(name, str)), None), account)


async def _word_failure(*, error: BaseException, context: Any, **named: Any) -> str | None:
    """Note a tool's exception, and tell the model of a stuck sub-agent, however the tool words its errors."""
    if (account := current_account.get()) and isinstance(context, ToolContext):
        account.notes.note_failure(context.tool_call_id, error)
    text = await _sdk_word_failure(error=error, context=context, **named)
    return (account and account.stuck_sub_agent(error)) or text


async def _invoke_tool(*, context: ToolContext[Any], **named: Any) -> Any:
    with _running_call.set(context.tool_call_id):
        return await _sdk_invoke_tool(context=context, **named)


def _timeout_error(**named: Any) -> agents.ToolTimeoutError:
    """Note a tool's timeout, which the SDK gives to the model as an ordinary result."""
    if account := current_account.get():
        account.notes.note_failure(_running_call.get(), code="timeout")
    return agents.ToolTimeoutError(**named)


async def _read_mcp_result(*, result: Any, context: Any, **named: Any) -> dict[str, Any] | None:
    """Note MCP's `isError`, which the SDK leaves out of a tool's output."""
    if (account := current_account.get()) and isinstance(context, ToolContext) and result_is_error(result):
        account.notes.note_failure(context.tool_call_id)
    return await _sdk_read_mcp_result(result=result, context=context, **named)


def _add_input(self: agents.RunInputQueue, text: str) -> None:
    """Note a message that a tool or a hook queues, as it would pass for a person's."""
    _sdk_add_input(self, text)
    if account := current_account.get():
        account.notes.note_added(text)


def _record_model_usage(run_usage: agents.Usage, usage: agents.Usage) -> None:
    if current_account.get():
        watch_total(run_usage)
        _charged[id(usage)] = usage
    _sdk_record_model_usage(run_usage, usage)


def _add(self: agents.Usage, other: agents.Usage) -> None:
    """Add as the SDK does. A session's compaction, or the application, may bring new spend this way."""
    _sdk_add(self, other)
    if (account := current_account.get()) and id(self) in _charged and id(other) not in _charged:
        account.unpaid += [Charge(_dearest(part, account)) for part in _by_request(other)]


def _by_request(usage: agents.Usage) -> list[Any]:
    """Split a sum into its requests if it lists them all. As one, they may have a long prompt's price."""
    parts = usage.request_usage_entries
    return parts if parts and sum(part.input_tokens for part in parts) == usage.input_tokens else [usage]


def _dearest(figures: object, account: Account) -> Usage:
    """Read figures that name no model as those of the agent's model or the session's."""
    models = {account.model, account.session_model or account.model}
    usages = [Usage.of({"usage": figures}, model=model) for model in models]
    return max(usages, key=lambda usage: (usage.nanodollars() is None, usage.nanodollars()))
