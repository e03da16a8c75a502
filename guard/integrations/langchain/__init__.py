"""Guard a LangChain agent: `create_agent(model, tools, middleware=[GuardMiddleware(guard)])`."""

from guard.integrations._extras import needs_extra

with needs_extra("langchain"):
    from guard.integrations.langchain._middleware import GuardMiddleware

__all__ = ["GuardMiddleware"]
