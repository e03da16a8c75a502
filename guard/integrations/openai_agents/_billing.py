"""Finds what agents used as tools have spent, and on which model. No hook sees their replies."""

from collections.abc import Iterator
from copy import copy
from dataclasses import fields, replace
from typing import Any

import agents
from agents import Agent, Handoff, RunConfig
from agents.models import get_default_model
from agents.tool_context import ToolContext
from agents.usage import RequestUsage

from guard import Usage
from guard.integrations._core import Charge, TokenCounts, UsageTracker


class Account:
    """Pairs one of the SDK's running totals with the models that may be adding to it."""

    def __init__(self, total: agents.Usage, agent: Agent[Any], config: RunConfig) -> None:
        self._total, self.tracker = total, UsageTracker.join(total, counts)
        self.restart(agent, config)

    def restart(self, agent: Agent[Any], config: RunConfig) -> None:
        """Forget the calls seen so far. Until the next, any model that the agent can reach may spend."""
        self._root = agent, config
        self._running: set[str] = set()

    def note_call(self, agent: Agent[Any], config: RunConfig) -> None:
        self._running.add(model_name(agent, config))
        for inner, its_config in _tool_agents(agent, config):
            if its_config is not config:  # so its calls will not be seen
                self._running |= _reachable_models(inner, its_config)

    def for_tool(self, context: ToolContext[Any], tool: Any, config: RunConfig) -> Account:
        """Gives one call of an agent used as a tool a total of its own, which adds to this one."""
        context.usage = _ChildUsage(context.usage, self.tracker)
        return Account(context.usage, *_agent_of(tool, config))

    def take_bills(self) -> list[Charge]:
        if not (usage := self.tracker.take_uncharged()):
            return []
        models = self._running or _reachable_models(*self._root)
        return [Charge(_at_dearest(part, models)) for part in _by_request(usage, self._total)]


def _at_dearest(usage: Usage, models: set[str]) -> Usage:
    """Name the dearest of the models. One without a price may be dearer than any."""
    named = (replace(usage, model=model or None) for model in models)
    return max(named, key=lambda each: (each.nanodollars() is None, each.nanodollars() or 0))


def _by_request(usage: Usage, total: agents.Usage) -> list[Usage]:
    """Split `usage` into the latest requests, if they add up to it.

    Charged as one, they would have the price of a long prompt.
    """
    parts, left = [], usage.tokens
    for entry in reversed(total.request_usage_entries):
        if left <= 0:
            break
        if part := counts(entry).usage():
            parts.append(part)
            left -= part.tokens
    return [usage] if left else parts[::-1]


class _ChildUsage(agents.Usage):
    """Keeps a total of its own, and passes each addition on to its parent's total."""

    def __init__(self, parent: agents.Usage, tracker: UsageTracker) -> None:
        super().__init__(**{field.name: copy(getattr(parent, field.name)) for field in fields(parent)})

        def pass_on(more: agents.Usage) -> None:  # a function, which the SDK's deep copies don't follow
            tracker.mark_charged(counts(more))
            parent.add(more)

        self._pass_on = pass_on

    def add(self, other: agents.Usage) -> None:
        super().add(other)
        self._pass_on(other)


def counts(usage: agents.Usage | RequestUsage) -> TokenCounts:
    details = usage.input_tokens_details
    return TokenCounts(
        usage.input_tokens, usage.output_tokens, details.cached_tokens, details.cache_write_tokens or 0
    )


def model_name(agent: Agent[Any], config: RunConfig) -> str:
    model = config.model or agent.model or get_default_model()
    return model if isinstance(model, str) else getattr(model, "model", "")


def is_agent(tool: agents.Tool) -> bool:
    return getattr(tool, "_agent_instance", None) is not None


def _agent_of(tool: Any, config: RunConfig) -> tuple[Agent[Any], RunConfig]:
    return tool._agent_instance, tool._resolve_agent_tool_run_config(config)


def _tool_agents(agent: Agent[Any], config: RunConfig) -> Iterator[tuple[Agent[Any], RunConfig]]:
    return (_agent_of(tool, config) for tool in agent.tools if is_agent(tool))


def handoff_agents(agent: Agent[Any]) -> list[Agent[Any]]:
    found = (
        each._agent_ref and each._agent_ref() if isinstance(each, Handoff) else each
        for each in agent.handoffs
    )
    return [each for each in found if isinstance(each, Agent)]


def _reachable_models(agent: Agent[Any], config: RunConfig) -> set[str]:
    models, waiting = {}, [(agent, config)]
    while waiting:
        agent, config = waiting.pop()
        if (id(agent), id(config)) not in models:
            models[id(agent), id(config)] = model_name(agent, config)
            waiting += [*_tool_agents(agent, config), *((each, config) for each in handoff_agents(agent))]
    return set(models.values())
