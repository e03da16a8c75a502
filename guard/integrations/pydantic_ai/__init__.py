"""Guards a Pydantic AI agent: `Agent(model, capabilities=[GuardCapability(guard)])`."""

from guard.integrations._extras import needs_extra

with needs_extra("pydantic-ai"):
    from guard.integrations.pydantic_ai._capability import GuardCapability

__all__ = ["GuardCapability"]
