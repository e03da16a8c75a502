"""Celery, the agent frameworks and observability, one module each. This package imports none of them."""

from guard.integrations._scope import guarded

__all__ = ["guarded"]
