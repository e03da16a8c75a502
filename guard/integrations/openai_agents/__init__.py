"""Guards the OpenAI Agents SDK: use a `GuardedRunner` in place of its `Runner`."""

from guard.integrations._extras import needs_extra

with needs_extra("openai-agents"):
    from guard.integrations.openai_agents._runner import GuardedRunner

__all__ = ["GuardedRunner"]
